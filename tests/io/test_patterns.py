"""Wildcards that the shell has left to the program."""

import shutil
from pathlib import Path

import pytest
import runs

from landcover.io.patterns import paths_matching


@pytest.mark.parametrize("pattern", ["*/*.tif", "a/b?.tif", "[ab]/b[0-9].tif"])
def test_brackets_in_a_folders_name_are_no_pattern(tmp_path, monkeypatch, pattern):
    for name in ("Scenes [12]", "Scenes 1"):
        (tmp_path / name / "a").mkdir(parents=True)
        (tmp_path / name / "a" / "b1.tif").touch()
    monkeypatch.chdir(tmp_path)
    for folder in (Path("Scenes [12]"), tmp_path / "Scenes [12]"):
        assert paths_matching(folder / pattern) == [folder / "a" / "b1.tif"]


def test_a_scene_is_found_by_a_pattern_in_such_a_folder(cli, tmp_path):
    folder = tmp_path / "Scenes [2020]"
    folder.mkdir()
    shutil.copy(runs.STACK, folder / "stack.tif")
    assert cli.json("info", folder / "*.tif") == cli.json("info", folder / "stack.tif")
