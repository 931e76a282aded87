"""The plugin in real QGIS, from its zip.

LANDCOVER_QGIS names the program `qgis`, by default that on the path. Each file of in_qgis/ is one
session of QGIS, which starts only if one of its checks is selected, as with `-k toolbox`.
"""

import ast
import configparser
import json
import os
import re
import runpy
import shutil
import subprocess
import zipfile
from functools import cache
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import runs
import shapely
from journey_site import write_site
from loopback import serving
from plugin_launch import QGIS, ROOT, environment, run_qgis, write_programs

from landcover.version import VERSION

SESSIONS = Path(__file__).parent / "in_qgis"
DATA = "données d'été"
SHORT = "--set", "search.iterations=1", "--set", "score.iterations=1", "--set", "score.folds=2"
# These sessions carry on in the folder and the profile of another.
SESSION_BEFORE = {
    "restarted": "panel",
    "journey_killed": "journey_begun",
    "journey_ended": "journey_killed",
}


def write_data(folder):
    folder.mkdir()
    shutil.copy(runs.STACK, folder / "scene.tif")
    shutil.copy(runs.POLYGONS, folder / "polygons.gpkg")
    shutil.copy(runs.POLYGONS, folder / "others.gpkg")
    later = runs.stack_values()
    later[:, 200:240, 200:240] = later[:, 100:140, 300:340]
    runs.write_like(folder / "later.tif", later)
    (folder / "settings.toml").write_text("seed = 3\n")
    with rasterio.open(runs.STACK) as scene:
        outlines = {
            "west": shapely.Point(scene.xy(300, 100)).buffer(500),
            "east": shapely.Point(scene.xy(300, 400)).buffer(500),
            "area": shapely.box(*scene.bounds).buffer(-1500),
        }
        for name, outline in outlines.items():
            polygons = geopandas.GeoSeries([outline], crs=scene.crs)
            polygons.to_file(folder / f"{name}.gpkg")
            polygons.to_file(folder / "outlines.gpkg", layer=name)


@pytest.fixture(scope="module")
def plugin_zip(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "landcover-qgis.zip"
    runpy.run_path(str(ROOT / "qgis_plugin" / "build.py"))["build"](path)
    return path


@pytest.fixture(scope="module")
def folder_after(plugin_zip, tmp_path_factory, request):
    """A function that runs a session, once, and returns its folder."""
    if not (QGIS and shutil.which("xvfb-run")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs QGIS and xvfb")

    @cache
    def run_session(session):
        if session in SESSION_BEFORE:
            folder = run_session(SESSION_BEFORE[session])
        else:
            folder = tmp_path_factory.mktemp(session)
            shutil.copy(plugin_zip, folder)
            write_data(folder / DATA)
            write_programs(folder)
        if session == "journey_begun":
            data = request.getfixturevalue("data")
            with serving(tmp_path_factory.mktemp("served")) as server:
                write_site(data, folder, server)
                run_qgis(folder, SESSIONS / f"{session}.py")
        else:
            run_qgis(folder, SESSIONS / f"{session}.py")
        return folder

    return run_session


CHECKS = [
    (path.stem, check)
    for path in sorted(SESSIONS.glob("*.py"))
    for check in re.findall(r"^def check_(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize(("session", "check"), CHECKS)
def test_in_qgis(folder_after, session, check):
    outcomes = json.loads((folder_after(session) / f"{session}.json").read_text())
    outcome = outcomes.get(f"check_{check}", "QGIS ended before this check did")
    if outcome != "passed":
        pytest.fail(outcome, pytrace=False)


def test_qgis_ends_cleanly_when_restarted_with_the_panel_open(folder_after):
    assert (folder_after("restarted") / "restarted.exit").read_text() == "0"


def test_the_maps_equal_the_commands(folder_after, cli, tmp_path):
    labels = "--labels", runs.POLYGONS, "--field", "label"
    cli.json("classify", runs.STACK, *labels, "-o", tmp_path / "map.tif", *SHORT)
    for path in (
        folder_after("panel") / DATA / "polygons-maps" / "map-1.tif",
        folder_after("toolbox") / "from_file.tif",
        # This one is from a layer in memory, in which only a class's name differs.
        folder_after("toolbox") / DATA / "my map.tif",
    ):
        np.testing.assert_array_equal(runs.read(path), runs.read(tmp_path / "map.tif"))


def test_qgis_process_runs_an_algorithm_of_the_toolbox(folder_after):
    folder = folder_after("toolbox")
    # Debian's script of this name hands the program an option that it refuses.
    program = max(Path(QGIS).parent.glob("qgis_process*"))
    variables = environment(folder, "current") | {"QT_QPA_PLATFORM": "offscreen"}
    enable = [program, "plugins", "enable", "landcover_qgis"]
    subprocess.run(enable, env=variables, capture_output=True, check=False)
    parameters = [f"MAP={runs.REFERENCE}", f"OUTPUT={folder / 'areas.csv'}"]
    words = [program, "--json", "run", "landcover:areas", "--", *parameters]
    done = subprocess.run(words, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    areas = json.loads(json.loads(done.stdout)["results"]["JSON"])["areas"]
    mapped_pixels = sum(land["pixels"] for land in areas if land["code"] is not None)
    assert mapped_pixels == (runs.read(runs.REFERENCE) >= 0).sum()


def test_the_zip_has_the_projects_version(plugin_zip):
    metadata = configparser.ConfigParser()
    with zipfile.ZipFile(plugin_zip) as archive:
        metadata.read_string(archive.read("landcover_qgis/metadata.txt").decode())
    assert metadata["general"]["version"] == VERSION


def test_the_code_suits_python_3_9_and_qt_6():
    # Qt 6 has `Qt.AlignmentFlag.AlignLeft`, but no `Qt.AlignLeft`. QGIS keeps QVariant's types.
    unscoped_enum = re.compile(r"\b(?!QVariant|\w+Renderer\.Class)Q\w+\.[A-Z]\w+\b(?![.(])")
    for path in (ROOT / "qgis_plugin" / "landcover_qgis").rglob("*.py"):
        code = path.read_text(encoding="utf-8")
        ast.parse(code, feature_version=(3, 9))
        for line in code.splitlines():
            if not re.fullmatch(r" *\w+ = Q[\w.]+", line):  # a short name for an enum's scope
                assert not unscoped_enum.search(line), (path, line)
