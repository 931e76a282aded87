"""The zip, by the conditions of the official plugin repository (qgis/QGIS-Plugins-Website).

The repository also asks each web address whether it answers, which no test can do here.
"""

import configparser
import os
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path, PurePosixPath

import pytest

BUILD = Path(__file__).parents[2] / "qgis_plugin" / "build.py"
ADDRESSES = {
    "repository": "https://127.0.0.1/land%20cover",
    "tracker": "https://127.0.0.1/issues?state=open#list",
    "homepage": "https://127.0.0.1",
    "author": "L'équipe des tests",
    "email": "tests@127.0.0.1",
}


def build(folder, addresses):
    """Return what the build prints, and the folder of the unpacked plugin."""
    variables = {name: text for name, text in os.environ.items() if not name.startswith("PLUGIN_")}
    variables |= {f"PLUGIN_{key.upper()}": text for key, text in addresses.items()}
    words = [sys.executable, BUILD, folder / "plugin.zip"]
    done = subprocess.run(words, env=variables, check=True, capture_output=True, text=True)
    with zipfile.ZipFile(folder / "plugin.zip") as archive:
        archive.extractall(folder)
    return done.stdout, folder / "landcover_qgis"


def metadata_of(plugin):
    parser = configparser.ConfigParser()
    parser.optionxform = str
    parser.read(plugin / "metadata.txt", encoding="utf-8")
    return dict(parser["general"])


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    printed, folder = build(tmp_path_factory.mktemp("published"), ADDRESSES)
    assert "is ready for the plugin repository" in printed
    return folder


def test_the_zip_is_one_small_package_with_no_hidden_or_compiled_files(plugin):
    path = plugin.with_name("plugin.zip")
    assert path.stat().st_size <= 25_000_000
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
    for entry in entries:
        name = PurePosixPath(entry.filename)
        assert entry.filename.startswith("landcover_qgis/") and ".." not in entry.filename
        assert not any(re.match(r"\.|__pycache__|__MACOSX", part) for part in name.parts)
        if not entry.is_dir():
            assert name.suffix in (
                "",
                ".py",
                ".txt",
                ".md",
                ".json",
                ".html",
                ".png",
                ".svg",
                ".whl",
            )
            assert not entry.external_attr >> 16 & 0o111, f"{name} is executable"
    with zipfile.ZipFile(next(plugin.glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if re.search(r"\.(pyc|so|nb.)$", name)]


def test_the_zip_has_its_documents(plugin):
    for name in ("__init__.py", "README.md", "CHANGELOG.md", metadata_of(plugin)["icon"]):
        assert (plugin / name).stat().st_size
    assert (plugin / "LICENSE").read_bytes() == (BUILD.parents[1] / "LICENSE").read_bytes()


def test_the_metadata_are_complete(plugin):
    metadata = metadata_of(plugin)
    for key in ("name", "description", "about", "version", "qgisMinimumVersion"):
        assert metadata[key]
    assert {key: metadata[key] for key in ADDRESSES} == ADDRESSES
    release, *changes = metadata["changelog"].splitlines()
    assert metadata["version"].startswith(release) and changes


def test_the_links_of_the_help_pages_lead_somewhere(plugin):
    links = 0
    for page in (plugin / "help").glob("*.html"):
        text = page.read_text(encoding="utf-8")
        for name, anchor in re.findall(r'(?:href|src)="(?!http)([^"#]*)#?([^"]*)"', text):
            target = page.with_name(name or page.name).read_bytes()
            assert not anchor or f'id="{anchor}"'.encode() in target, (page.name, name, anchor)
            links += 1
    assert links


def test_a_zip_without_addresses_has_no_placeholder_and_says_that_it_is_unfit(tmp_path):
    printed, plugin = build(tmp_path, {"homepage": ADDRESSES["homepage"]})
    assert "not fit to publish" in printed
    assert "PLUGIN_REPOSITORY, PLUGIN_TRACKER, PLUGIN_AUTHOR, PLUGIN_EMAIL." in printed
    assert metadata_of(plugin).keys() & ADDRESSES.keys() == {"homepage"}


@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("PLUGIN_REPOSITORY", "127.0.0.1/landcover", "must be a web address"),
        ("PLUGIN_TRACKER", "https://example.invalid/landcover/issues", "is the placeholder"),
        ("PLUGIN_HOMEPAGE", "https://www.Example.org", "is the placeholder"),
        ("PLUGIN_AUTHOR", "maps/tests", "must be a name"),
        ("PLUGIN_EMAIL", "tests", "must be an email address"),
        ("PLUGIN_EMAIL", "nobody@example.com", "is the placeholder"),
    ],
)
def test_a_wrong_address_stops_the_build(variable, value, complaint):
    read_addresses = runpy.run_path(str(BUILD))["read_addresses"]
    with pytest.raises(SystemExit, match=f"{variable} {complaint}"):
        read_addresses({variable: value})
