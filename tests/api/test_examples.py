"""Every public name says what it takes, and has an example that runs as shown."""

import doctest
import inspect
import shutil
from contextlib import chdir

import pytest
import runs
from matplotlib import pyplot

import landcover as lc

NAMES = [name for name in lc.__all__ if not name.startswith("_")]


def run_examples(name):
    text = inspect.getdoc(getattr(lc, name))
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    report = []
    result = doctest.DocTestRunner().run(examples, out=report.append)
    pyplot.close("all")
    assert result.attempted > 1
    assert not result.failed, "".join(report)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A copy of the sample scenes, with the model that the example of `train` makes."""
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(runs.SITE, folder / "sample_scenes" / "raleigh")
    with chdir(folder):
        run_examples("train")
    return folder


# The example of `search` needs a server, and runs in tests/search.
@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("train", "search")])
def test_the_example_runs_as_shown(folder, name):
    with chdir(folder):
        run_examples(name)


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name not in ("Model", "LandcoverError")]
)
def test_every_parameter_is_described(name):
    public = getattr(lc, name)
    text = inspect.getdoc(public)
    entries = [line.partition(" :")[0] for line in text.splitlines() if " : " in line]
    described = {word for entry in entries for word in entry.split(", ")}
    assert set(inspect.signature(public).parameters) - {"options"} <= described
    assert inspect.isclass(public) or "Returns\n---" in text
