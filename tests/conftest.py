import json
import os
from pathlib import Path

import pytest
import runs
from click.testing import CliRunner
from hypothesis import settings

from landcover.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def raleigh():
    return ROOT / "sample_scenes" / "raleigh"


@pytest.fixture(scope="session")
def olinda():
    return ROOT / "sample_scenes" / "olinda" / "L7_ETMs.tif"


@pytest.fixture(scope="session")
def data():
    """Public test data that is too large, or not licensed, to ship with the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs the public test data in ../shared/data"
        )
    return folder


class CommandLine:
    def run(self, *words):
        return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)

    def json(self, *words):
        result = self.run(*words, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def error(self, *words):
        """The message of a run that must fail cleanly. Any other exception fails the test."""
        result = self.run(*words)
        assert result.exit_code != 0, result.output
        assert result.stderr.strip()
        return result.stderr


@pytest.fixture(scope="session")
def cli():
    return CommandLine()


@pytest.fixture(scope="session")
def polygon_run(cli, tmp_path_factory):
    """A short search on Raleigh's polygons: the map that changed inputs must give again."""
    return runs.train_and_map(
        cli, tmp_path_factory.mktemp("polygons"), runs.STACK, runs.POLYGONS, *runs.UNSCORED
    )


@pytest.fixture(scope="session")
def point_run(cli, tmp_path_factory):
    """The same on its points."""
    return runs.train_and_map(
        cli, tmp_path_factory.mktemp("points"), runs.STACK, runs.POINTS, *runs.UNSCORED
    )
