"""How quickly the QGIS panel answers a key, a click and the end of a round.

    python benchmarks/plugin.py WORK [--rows 8000 --columns 7000]

It needs QGIS and xvfb, as the plugin's tests do. The scene is grown from Raleigh to the size of a
whole one. plugin_in_qgis.py takes the times inside QGIS.
"""

import argparse
import json
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import matplotlib
from timing import print_header, print_machine, print_row

ROOT = Path(__file__).resolve().parents[1]
RALEIGH = ROOT / "sample_scenes" / "raleigh"
TARGETS = {
    "key": ("From a key to the next point, drawn", "under 0.2"),
    "patch": ("From the cursor to its patch", "under 1"),
    "click": ("From a click to the label, saved and drawn", "under 1"),
    "first patch": ("From opening the step Label to the first patch", ""),
    "round": ("From the end of a round to the map on screen, less the command", "at most 0.5"),
    "command": ("That command", ""),
}


def time_in_qgis(folder: Path, script: str) -> dict[str, Any]:
    """Build the plugin in `folder`, run a script in QGIS, and return the times that it wrote."""
    build = runpy.run_path(str(ROOT / "qgis_plugin" / "build.py"))["build"]
    build(folder / "landcover-qgis.zip")
    launch = runpy.run_path(str(ROOT / "tests" / "helpers" / "plugin_launch.py"))
    # QGIS gets an empty home folder, in which the first report would have to list all fonts.
    os.environ["MPLCONFIGDIR"] = matplotlib.get_cachedir()
    launch["write_programs"](folder)
    launch["run_qgis"](folder, ROOT / "benchmarks" / f"{script}.py")
    for outcome in json.loads((folder / f"{script}.json").read_text()).values():
        if outcome != "passed":
            sys.exit(outcome)
    return json.loads((folder / "times.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", default="8000")
    parser.add_argument("--columns", default="7000")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    print_machine()

    with tempfile.TemporaryDirectory(dir=arguments.work.resolve()) as name:
        folder = Path(name)
        grow = ROOT.parent / "shared" / "tools" / "grow_scene.py"
        size = (arguments.rows, arguments.columns)
        words = [sys.executable, grow, RALEIGH / "stack.tif", *size, folder / "scene.tif"]
        subprocess.run(words, check=True)
        shutil.copyfile(RALEIGH / "polygons.gpkg", folder / "labels.gpkg")
        times = time_in_qgis(folder, "plugin_in_qgis")

    header = ["Seconds", "Times", "Median", "Longest", "Target"]
    print_header(f"The panel, on a scene of {' × '.join(size)}", header)
    for name, (title, target) in TARGETS.items():
        seconds = times[name]
        median = statistics.median(seconds)
        print_row(title, len(seconds), f"{median:.3f}", f"{max(seconds):.3f}", target)


if __name__ == "__main__":
    main()
