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
import shlex
import shutil
import subprocess
import sys
import sysconfig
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

from landcover.version import VERSION

ROOT = Path(__file__).parents[2]
SESSIONS = Path(__file__).parent / "in_qgis"
QGIS = shutil.which(os.environ.get("LANDCOVER_QGIS", "qgis"))
DATA = "données d'été"
SHORT = "--set", "search.iterations=1", "--set", "score.iterations=1", "--set", "score.folds=2"
# These sessions carry on in the folder and the profile of another.
SESSION_BEFORE = {
    "restarted": "panel",
    "journey_killed": "journey_begun",
    "journey_ended": "journey_killed",
}
# With these settings, QGIS asks nothing of the network.
SETTINGS = r"""
[core]
NewsFeed\httpsfeedqgisorg\disabled=true
[app]
news-feed\items\httpsfeedqgisorg\disabled=true
[fonts]
downloadMissingFonts=false
[plugins]
automatically-check-for-updates=false
[plugin-manager]
automatically-check-for-updates=false
"""


def write_program(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)


def write_programs(folder):
    """Each folder holds programs that a session may put on its path."""
    python = shlex.quote(sys.executable)
    current = f'PYTHONPATH={shlex.quote(str(ROOT))} exec {python} -m landcover "$@"'
    write_program(folder / "current" / "landcover", current)
    write_program(folder / "outdated" / "landcover", 'echo "Error: No such option: $1" >&2; exit 2')
    # The set-up borrows the tests' libraries, so it must build on the tests' Python.
    write_program(folder / "python" / "python3.12", f'exec {python} "$@"')
    # Like that of QGIS on macOS, this Python reports success and makes nothing that runs.
    write_program(folder / "broken" / "python3.12", 'touch "$PLUGIN_SESSION/broken python ran"')
    write_program(
        folder / "broken" / "uv",
        'echo "$UV_PYTHON_PREFERENCE" > "$PLUGIN_SESSION/uv ran"',
        "for target; do :; done",  # the last argument
        f'{python} -m venv --without-pip "$target"',
        'cd "$target"/lib/*/site-packages && echo "$PLUGIN_LIBRARIES" > libraries.pth',
    )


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


def environment(folder, programs):
    path = [folder / programs, Path(QGIS).parent, "/usr/bin", "/bin"]
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return inherited | {
        "HOME": str(folder),
        "PATH": os.pathsep.join(map(str, path)),
        "QT_QPA_PLATFORM": "xcb",
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
        "PROJ_NETWORK": "OFF",
        "QGIS_CUSTOM_CONFIG_PATH": str(folder / "réglages de QGIS"),
        "PLUGIN_SESSION": str(folder),
        "PLUGIN_LIBRARIES": sysconfig.get_path("purelib"),
    }


def run_qgis(folder, session):
    (folder / "settings.ini").write_text(SETTINGS)
    (folder / "start.py").write_text(
        "import sys\n"
        "from qgis.PyQt.QtCore import QTimer\n"
        f"sys.path.append({str(ROOT / 'tests' / 'helpers')!a})\n"
        "from plugin_session import run_checks\n"
        f"QTimer.singleShot(0, lambda: run_checks({str(SESSIONS / f'{session}.py')!a}))\n"
    )
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"]
    options = ["--nologo", "--noversioncheck", "--globalsettingsfile", folder / "settings.ini"]
    ended = subprocess.run(
        [*screen, "timeout", "1800", QGIS, *options, "--code", folder / "start.py"],
        env=environment(folder, "python" if session == "set_up" else "current"),
        cwd=folder,
        check=False,
    )
    (folder / f"{session}.exit").write_text(str(ended.returncode))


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
                run_qgis(folder, session)
        else:
            run_qgis(folder, session)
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
