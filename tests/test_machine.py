"""What differs between users' computers: other installations, and kernels compiled by an earlier
release.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from runs import POINTS, POLYGONS, STACK

import landcover

pytestmark = pytest.mark.lowest


def python(*words, **variables):
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def foreign(tmp_path):
    """A PROJ database of another layout."""
    with closing(sqlite3.connect(tmp_path / "proj.db")) as database:
        database.execute("create table metadata (key text, value text)")
    return str(tmp_path)


@pytest.mark.parametrize("variable", ["PROJ_LIB", "PROJ_DATA"])
def test_the_command_ignores_the_proj_of_another_installation(cli, foreign, variable):
    command = "assess", STACK.with_name("reference.tif"), "--reference", POINTS, "--field", "id"
    found = json.loads(python("-m", "landcover", *command, "--json", **{variable: foreign}))
    assert found["kappa"] == cli.json(*command)["kappa"]


def test_the_library_names_a_foreign_proj(foreign):
    script = (
        f"import landcover as lc\ntry: lc.info({str(STACK)!r})\n"
        "except lc.LandcoverError as error: print(error)"
    )
    assert "Unset PROJ_DATA" in python("-c", script, PROJ_DATA=foreign)


def test_the_library_leaves_the_environment_and_the_warning_filters_alone(tmp_path):
    script = f"""
import os, warnings

def check():
    assert dict(os.environ) == before[0], os.environ.items() ^ before[0].items()
    assert warnings.filters == before[1], set(warnings.filters) ^ set(before[1])

before = dict(os.environ), list(warnings.filters)
import landcover as lc
check()

# These set filters and variables for their own use as they are imported, with or without landcover.
import dask.array, numba, rasterio, scipy.sparse, scipy.special, sklearn
before = dict(os.environ), list(warnings.filters)
scene, points, output = {str(STACK)!r}, {str(POINTS)!r}, {str(tmp_path / "map.tif")!r}
short = {{"search.iterations": 1, "score.enabled": False}}
training = lc.train(scene, points, field="id", workers=2, config=short)
lc.classify(scene, training, output, workers=2)
lc.sample(output, 50)
lc.assess(output, {str(POLYGONS)!r}, field="id")
lc.segment(scene, config={{"segmentation.method": "felzenszwalb"}})
check()
print("unchanged")
"""
    assert "unchanged" in python("-c", script)


def test_kernels_are_compiled_again_only_when_what_they_use_changes(tmp_path):
    package = tmp_path / "landcover"
    shutil.copytree(
        Path(landcover.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "constants.py").write_text("STEP = 1\n")
    (package / "probe.py").write_text(
        "from landcover.constants import STEP\nfrom landcover._numba.lanes import kernel\n"
        "@kernel\ndef step(): return STEP\n"
        "print(step(), 'cached' if step.stats.cache_hits else 'compiled')"
    )

    def run_after(file, addition):
        with (package / file).open("a") as source:
            source.write(addition)
        return python(
            "-P", "-m", "landcover.probe", PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path)
        ).split()

    assert run_after("constants.py", "") == ["1", "compiled"]
    assert run_after("constants.py", "UNUSED = 5\n") == ["1", "cached"]
    assert run_after("constants.py", "STEP = 2\n") == ["2", "compiled"]
    assert run_after("_numba/lanes.py", "# changed\n") == ["2", "compiled"]
