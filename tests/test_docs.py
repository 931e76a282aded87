"""The manual says what the code does: its tables are current, its links lead somewhere and its
commands run.
"""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from landcover.config import Config, load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


def commands(page):
    """The words of each line of a page's `sh` blocks that runs landcover or a sample script."""
    blocks = re.findall(r"```sh\n(.*?)```", text(page), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    starts = ("landcover ", "python sample_scenes/")
    return [shlex.split(line, comments=True) for line in lines if line.startswith(starts)]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_reference_tables_are_those_of_the_code():
    for path, current in runpy.run_path(str(ROOT / "docs" / "generate.py"))[
        "current_texts"
    ]().items():
        assert text(path) == current, "run python docs/generate.py"


def test_the_example_config_holds_the_defaults():
    assert load_config(ROOT / "configs" / "defaults.toml").model_dump() == Config().model_dump()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/(\w+\.md)", text(PAGES[0]))) == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem
)
def test_the_commands_of_a_page_run_as_shown(page, cli, tmp_path, monkeypatch):
    for folder in ("sample_scenes", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    for program, *words in commands(page):
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            runpy.run_path(words[0])
            continue
        assert words[0] != "search", "show a search in a `text` block, so that no service is asked"
        result = cli.run(*words)
        assert result.exit_code == 0, f"{words}\n{result.output}"
