"""The plugin in real QGIS, from its zip. LANDCOVER_QGIS names the program `qgis`, by default that on the path."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import runs

ROOT = Path(__file__).parents[2]
SESSION = ROOT / "tests" / "helpers" / "plugin_session.py"
QGIS = shutil.which(os.environ.get("LANDCOVER_QGIS", "qgis"))
SHORT = "--set", "search.iterations=1", "--set", "score.iterations=1", "--set", "score.folds=2"
# With no news feed, QGIS asks nothing of the network.
SETTINGS = r"""
[core]
NewsFeed\httpsfeedqgisorg\disabled=true
[app]
news-feed\items\httpsfeedqgisorg\disabled=true
[plugins]
automatically-check-for-updates=false
[plugin-manager]
automatically-check-for-updates=false
"""


def write_program(path, line):
    path.parent.mkdir()
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def environment(folder, *programs):
    path = os.pathsep.join(map(str, [*programs, Path(QGIS).parent, "/usr/bin", "/bin"]))
    own = {"HOME": str(folder), "PATH": path, "QT_QPA_PLATFORM": "xcb", "PIP_NO_INDEX": "1"}
    own |= {
        "QGIS_CUSTOM_CONFIG_PATH": str(folder / "réglages de QGIS"),
        "PLUGIN_SESSION": str(folder),
    }
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return kept | own | {"PLUGIN_LIBRARIES": sysconfig.get_path("purelib")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where one QGIS has gone through every check of the session."""
    if not (QGIS and shutil.which("xvfb-run")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs QGIS and xvfb")
    folder = tmp_path_factory.mktemp("plugin")
    runpy.run_path(str(ROOT / "qgis_plugin" / "build.py"))["build"](folder / "landcover-qgis.zip")
    (data := folder / "données d'été").mkdir()
    shutil.copy(runs.STACK, data / "scene.tif")
    shutil.copy(runs.POLYGONS, data / "polygons.gpkg")
    later = runs.stack_values()
    later[:, 200:240, 200:240] = later[:, 100:140, 300:340]
    runs.write_like(data / "later.tif", later)

    python, root = shlex.quote(sys.executable), shlex.quote(str(ROOT))
    write_program(
        folder / "current" / "landcover", f'PYTHONPATH={root} exec {python} -m landcover "$@"'
    )
    write_program(folder / "outdated" / "landcover", 'echo "Error: No such option: $1" >&2; exit 2')
    # The set-up borrows the tests' libraries, so it must build on the tests' Python.
    write_program(folder / "python" / "python3.12", f'exec {python} "$@"')
    (folder / "settings.ini").write_text(SETTINGS)
    words = [
        "--nologo",
        "--noversioncheck",
        "--globalsettingsfile",
        folder / "settings.ini",
        "--code",
        SESSION,
    ]
    on_a_screen = ["xvfb-run", "--auto-servernum", "timeout", "900"]
    subprocess.run(
        [*on_a_screen, QGIS, *words],
        env=environment(folder, folder / "python"),
        cwd=folder,
        check=False,
    )
    assert (folder / "outcomes.json").exists(), "QGIS did not start the session"
    return folder


@pytest.mark.parametrize(
    "check", re.findall(r"^def check_(\w+)", SESSION.read_text(encoding="utf-8"), re.MULTILINE)
)
def test_in_qgis(folder, check):
    outcome = json.loads((folder / "outcomes.json").read_text()).get(
        f"check_{check}", "QGIS ended before this check"
    )
    if outcome != "passed":
        pytest.fail(outcome, pytrace=False)


def test_the_maps_equal_the_commands(folder, cli):
    cli.json(
        "classify",
        runs.STACK,
        "--labels",
        runs.POLYGONS,
        "--field",
        "label",
        "-o",
        folder / "own.tif",
        *SHORT,
    )
    # The third is of the layer in memory, in which only a class's name differs.
    for made in ("from_file.tif", "from_panel.tif", "données d'été/my map.tif"):
        np.testing.assert_array_equal(runs.read(folder / made), runs.read(folder / "own.tif"))


def test_qgis_process_runs_an_algorithm(folder):
    given = [f"MAP={runs.REFERENCE}", f"OUTPUT={folder / 'areas.csv'}"]
    # Debian's script of this name hands the program an option that it refuses.
    program = max(Path(QGIS).parent.glob("qgis_process*"))
    words = [program, "--json", "run", "landcover:areas", "--", *given]
    env = environment(folder, folder / "current") | {"QT_QPA_PLATFORM": "offscreen"}
    subprocess.run(
        [program, "plugins", "enable", "landcover_qgis"], env=env, capture_output=True, check=False
    )
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    areas = json.loads(json.loads(done.stdout)["results"]["JSON"])["areas"]
    assert (
        sum(one["pixels"] for one in areas if one["code"] is not None)
        == (runs.read(runs.REFERENCE) >= 0).sum()
    )
