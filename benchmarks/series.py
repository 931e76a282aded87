"""Composites and maps of a series, beside a median that was tuned by hand.

python benchmarks/series.py WORK [composite] [classify] [memory] [remote]

WORK keeps the series that are made for timing: 0.6 GB, and 4 GB more for `memory`.
"""

import os
import subprocess
import sys
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from accuracy_cases import SHARED
from timing import LANDCOVER, print_header, print_machine, print_row, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.loopback import serving

SITE = SHARED / "data" / "sites" / "flanders_2018_s2"
SIDE = int(os.environ.get("SIDE", "2048"))  # a smaller one tries the script out
WHOLE_SCENE = SIDE * 15 // 4


def grown(work: Path, dates: int, side: int, site: Path = SITE) -> Path:
    folder = work / f"{site.name}-{dates}-{side}"
    if not folder.exists():
        words = [SHARED / "tools" / "grow_series.py", site, dates, side, side, folder]
        subprocess.run([sys.executable, *map(str, words)], check=True)
    return folder


def repeated(series: Path, dates: int) -> Path:
    """Return a longer series, whose files are links to those of `series`."""
    folder = series.with_name(f"{series.name}-as-{dates}")
    if not folder.exists():
        for kind in ("dates", "masks"):
            (folder / kind).mkdir(parents=True)
            files = sorted((series / kind).glob("*.tif"))
            for index in range(dates):
                day = date(2018, 1, 1) + timedelta(index)
                os.link(files[index % len(files)], folder / kind / f"{day}.tif")
    return folder


def run(command: str, series: Path, output: Path, *words: object, repeats: int = 1):
    inputs = (series / "dates", "--mask", series / "masks")
    return timed(*LANDCOVER, command, *inputs, "-o", output, "--overwrite", *words, repeats=repeats)


def composite(work: Path) -> None:
    series = grown(work, 20, SIDE)
    peer_words = (SHARED / "baseline" / "series_job.py", "numpy", series, work / "peer.tif")
    peer = timed(sys.executable, *peer_words, repeats=3)
    ours = run("composite", series, work / "composite.tif", repeats=3)
    print_header(f"A composite of 20 dates of {SIDE}²", ["", "Seconds", "MB", "Speed"])
    for name, timing in (("NumPy by hand", peer), ("`composite`", ours)):
        speed = f"{peer.seconds / timing.seconds:.2f}"
        print_row(name, f"{timing.seconds:.2f}", f"{timing.megabytes:.0f}", speed)


def classify(work: Path) -> None:
    series = grown(work, 20, SIDE)
    labels = ("--labels", SITE / "points.gpkg")
    stack = work / "seasons.tif"
    first = run("composite", series, stack, "--seasons", 6)
    second = timed(*LANDCOVER, "classify", stack, *labels, "-o", work / "map.tif", "--overwrite")
    direct = run("classify", series, work / "map.tif", "--seasons", 6, *labels)
    print_header(f"A map of 20 dates of {SIDE}² in six seasons", ["", "Seconds", "MB"])
    in_two_steps = first.seconds + second.seconds
    megabytes = max(first.megabytes, second.megabytes)
    print_row("`composite`, then `classify`", f"{in_two_steps:.1f}", f"{megabytes:.0f}")
    print_row("`classify` of the dates", f"{direct.seconds:.1f}", f"{direct.megabytes:.0f}")


def memory(work: Path) -> None:
    print_header("Larger composites", ["Dates", "Pixels", "Seconds", "MB"])
    cases = [
        (200, SIDE, repeated(grown(work, 20, SIDE), 200)),
        (20, WHOLE_SCENE, repeated(grown(work, 4, WHOLE_SCENE), 20)),
    ]
    for dates, side, series in cases:
        timing = run("composite", series, work / "composite.tif")
        print_row(dates, f"{side}²", f"{timing.seconds:.1f}", f"{timing.megabytes:.0f}")


def remote(work: Path) -> None:
    """Count what a server sends for a sixteenth of the ground, which cuts through blocks."""
    series = grown(work, 20, SIDE)
    files = sorted((series / "dates").glob("*.tif"))
    first = SIDE // 8 + 30
    last = first + SIDE // 4
    blocks = range(first // 256, (last - 1) // 256 + 1)
    needed = 0
    for file in files:
        with rasterio.open(file) as dataset:
            for band, row, col in np.ndindex(dataset.count, len(blocks), len(blocks)):
                needed += dataset.block_size(band + 1, blocks[row], blocks[col])
            corners = (*dataset.transform * (first, last), *dataset.transform * (last, first))
            area = geopandas.GeoSeries([shapely.box(*corners)], crs=dataset.crs)
    area.to_file(work / "area.gpkg")
    with serving(series / "dates") as server:
        addresses = [f"{server.url}/{file.name}" for file in files]
        words = ("--area", work / "area.gpkg", "-o", work / "composite.tif", "--overwrite")
        timed(*LANDCOVER, "composite", *addresses, *words)
        requests = server.requests
    sent = sum(request.sent for request in requests)
    most_requests = max(Counter(request.path for request in requests).values())
    print_header("20 remote dates with `--area`", ["MB needed", "MB sent", "Requests for a file"])
    print_row(f"{needed / 1e6:.1f}", f"{sent / 1e6:.1f}", most_requests)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (composite, classify, memory, remote)}
    folder, *names = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    print_machine()
    for name in names or parts:
        parts[name](Path(folder))
