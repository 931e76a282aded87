"""Every job through the command, the Python API and the QGIS toolbox, on inputs of 1, 10 and 100
times a small scene's size.

    python benchmarks/interfaces.py WORK [SCALE ...] [--only TEXT]

For the command and the API, a figure is one whole process, start-up included. For the toolbox, it
is one `processing.run` in a QGIS that is already open, which needs QGIS and xvfb. The search is
short. Scenes are made once and kept in WORK.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import rasterio
from accuracy_cases import SITES
from deliverables import write_zones
from plugin import time_in_qgis
from series import grown as grown_series
from speed_scenes import Scenes, Shape
from timing import LANDCOVER, Timed, print_header, print_machine, print_row, timed

OLINDA, PARA = SITES / "olinda" / "L7_ETMs.tif", SITES / "para"
WET, DRY = (SITES / "chiapas" / f"{day}.tif" for day in ("1999-11-18", "2002-04-16"))
FLANDERS = SITES / "flanders_2019_s2"
BANDS = "blue,green,red,nir,swir1,swir2"
ROWS, POINTS = 100, 40  # of the table and of the sample, at scale 1
SETTINGS = """
search.iterations = 3
score = { folds = 2, iterations = 0 }
compare = { methods = ["none", "smote", "kmfos"], classifiers = ["naive_bayes"], repeats = 1 }
"""


class Job(NamedTuple):
    """In `command` and `call`, the names of `inputs` stand for their values, and OUT for a path
    with this `ending`.
    """

    name: str
    source: str  # the input that grows
    command: str
    call: str
    ending: str = ""

    def values(self, inputs: dict[str, object], outputs: Path) -> dict[str, object]:
        """Return what each name stands for, in a run that writes to the folder `outputs`."""
        values = inputs | {
            "OUT": outputs / f"out{self.ending}",
            "POINTS": outputs / "next.gpkg",
            "RASTER": outputs / "probabilities.tif",
        }
        return {
            name: str(value) if isinstance(value, Path) else value for name, value in values.items()
        }

    def words(self, values: dict[str, object]) -> list[object]:
        """Return the command's name, arguments and options."""
        return [values.get(word, word) for word in f"{self.command} --config CONFIG".split()]


JOBS = (
    Job("info", "Olinda", "info OLINDA --bands BANDS", "info(OLINDA, bands=BANDS, config=CONFIG)"),
    Job(
        "prepare",
        "Olinda",
        "prepare OLINDA --bands BANDS -o OUT",
        "prepare(OLINDA, OUT, bands=BANDS, config=CONFIG)",
    ),
    Job(
        "segment",
        "Olinda",
        "segment OLINDA --bands BANDS -o OUT",
        "segment(OLINDA, OUT, bands=BANDS, config=CONFIG)",
        ".tif",
    ),
    Job(
        "features",
        "Olinda",
        "features OLINDA --bands BANDS -o OUT",
        "measure(OLINDA, output=OUT, bands=BANDS, config=CONFIG)",
        ".parquet",
    ),
    Job(
        "train",
        "Pará",
        "train PARA --labels LABELS -o OUT",
        "save_model(lc.train(PARA, LABELS, config=CONFIG), OUT)",
    ),
    Job(
        "classify --labels",
        "Pará",
        "classify PARA --labels LABELS -o OUT",
        "classify(PARA, lc.train(PARA, LABELS, config=CONFIG), OUT, config=CONFIG)",
        ".tif",
    ),
    Job(
        "classify --model",
        "Pará",
        "classify PARA --model MODEL -o OUT",
        "classify(PARA, MODEL, OUT, config=CONFIG)",
        ".tif",
    ),
    Job(
        "batch",
        "Pará",
        "batch PARA --model MODEL -o OUT",
        "classify_many(PARA, MODEL, OUT, config=CONFIG)",
    ),
    Job(
        "sample",
        "Pará's map",
        "sample MAP -n COUNT -o OUT",
        "sample(MAP, COUNT, OUT, config=CONFIG)",
        ".gpkg",
    ),
    Job(
        "assess",
        "Pará's map",
        "assess MAP --reference REFERENCE -o OUT",
        "assess(MAP, REFERENCE, OUT, config=CONFIG)",
        ".html",
    ),
    Job(
        "classify --like",
        "Pará",
        "classify PARA --labels LABELS --like MODEL -o OUT",
        "classify(PARA, labels=LABELS, like=MODEL, output=OUT, config=CONFIG)",
        ".tif",
    ),
    Job(
        "change", "Chiapas", "change WET DRY -o OUT", "change(WET, DRY, OUT, config=CONFIG)", ".tif"
    ),
    Job(
        "prepare --mask --fill-from",
        "Chiapas",
        "prepare DRY --mask CLOUD --fill-from WET -o OUT",
        "prepare(DRY, OUT, mask=CLOUD, fill_from=WET, config=CONFIG)",
    ),
    Job(
        "classify --labels --with",
        "Chiapas",
        "classify WET --with DRY --labels PLACES --field id -o OUT",
        "classify(WET, with_=DRY, labels=PLACES, field='id', output=OUT, config=CONFIG)",
        ".tif",
    ),
    Job(
        "classify --model, matched",
        "Chiapas",
        "classify DRY --mask CLOUD --model WET_MODEL -o OUT",
        "classify(DRY, WET_MODEL, OUT, mask=CLOUD, config=CONFIG)",
        ".tif",
    ),
    Job(
        "classify --suggest",
        "Pará",
        "classify PARA --model MODEL --suggest POINTS -o OUT",
        "classify(PARA, MODEL, OUT, suggest=POINTS, config=CONFIG)",
        ".tif",
    ),
    Job(
        "classify --probabilities",
        "Pará",
        "classify PARA --model MODEL --probabilities RASTER -o OUT",
        "classify(PARA, MODEL, OUT, probabilities=RASTER, config=CONFIG)",
        ".tif",
    ),
    Job(
        "composite",
        "Flanders",
        "composite DATES --mask MASKS -o OUT",
        "composite(DATES, OUT, mask=MASKS, config=CONFIG)",
        ".tif",
    ),
    Job(
        "classify DATES",
        "Flanders",
        "classify DATES --mask MASKS --labels CROPS -o OUT",
        "classify(DATES, mask=MASKS, labels=CROPS, output=OUT, config=CONFIG)",
        ".tif",
    ),
    Job(
        "change --labels, three dates",
        "Chiapas",
        "change WET DRY WET --labels PLACES --field id -o OUT",
        "change([WET, DRY, WET], output=OUT, labels=PLACES, field='id', config=CONFIG)",
        ".tif",
    ),
    Job(
        "refine",
        "Pará's map",
        "refine MAP --min-area 1 -o OUT",
        "refine(MAP, OUT, min_area=1, config=CONFIG)",
        ".tif",
    ),
    Job("areas", "Pará's map", "areas MAP --zones ZONES", "areas(MAP, zones=ZONES, config=CONFIG)"),
    Job(
        "select",
        "Pará's objects",
        "select TABLE --target class",
        "select(TABLE, 'class', config=CONFIG)",
    ),
    Job(
        "compare",
        "Pará's objects",
        "compare TABLE --target class -o OUT",
        "compare(TABLE, 'class', OUT, config=CONFIG)",
    ),
)


def scaled(raster: Path, scale: int) -> Shape:
    with rasterio.open(raster) as source:
        return round(source.height * scale**0.5), round(source.width * scale**0.5)


def write_cloud(shape: Shape, path: Path) -> Path:
    """The dry date's Fmask, mirrored out to `shape`."""
    with rasterio.open(DRY.with_stem(f"{DRY.stem}_fmask")) as source:
        profile, classes = source.profile | {"height": shape[0], "width": shape[1]}, source.read(1)
    with rasterio.open(path, "w", **profile) as target:
        target.write(
            np.pad(
                classes,
                [(0, new - old) for new, old in zip(shape, classes.shape, strict=True)],
                "symmetric",
            ),
            1,
        )
    return path


def make_inputs(scenes: Scenes, folder: Path, scales: list[int]) -> dict[int, dict[str, object]]:
    """By scale. Making them also compiles the kernels."""
    config, model, labels, first = (
        folder / "short.toml",
        folder / "model.zip",
        PARA / "trainingPolygons.gpkg",
        folder / "map.tif",
    )
    config.write_text(SETTINGS, encoding="utf-8")
    timed(
        *LANDCOVER,
        "classify",
        PARA,
        "--labels",
        labels,
        "--save-model",
        model,
        "-o",
        first,
        "--config",
        config,
    )
    timed(*LANDCOVER, "features", PARA, "--labels", first, "-o", folder / "objects.parquet")
    objects, inputs = (
        pd.read_parquet(folder / "objects.parquet").dropna(subset="class").drop(columns="group"),
        {},
    )
    wet_model = folder / "wet.model"
    places = "--labels", WET.with_name("polygons.gpkg"), "--field", "id"
    timed(*LANDCOVER, "train", WET, *places, "-o", wet_model, "--config", config)
    for scale in scales:
        series = grown_series(scenes.folder, 12, round(128 * scale**0.5), FLANDERS)
        shape, table = scaled(first, scale), folder / f"table-{scale}.csv"
        objects.sample(ROWS * scale, replace=ROWS * scale > len(objects), random_state=0).to_csv(
            table, index=False
        )
        inputs[scale] = {
            "OLINDA": scenes.grown(scaled(OLINDA, scale), OLINDA),
            "PARA": scenes.product(shape, PARA),
            "WET": scenes.grown(scaled(WET, scale), WET),
            "DRY": scenes.grown(scaled(WET, scale), DRY),
            "CLOUD": write_cloud(scaled(WET, scale), folder / f"cloud-{scale}.tif"),
            "PLACES": WET.with_name("polygons.gpkg"),
            "MAP": folder / f"map-{scale}.tif",
            "REFERENCE": folder / f"reference-{scale}.tif",
            "TABLE": table,
            "WET_MODEL": wet_model,
            "DATES": series / "dates",
            "MASKS": series / "masks",
            "CROPS": FLANDERS / "points.gpkg",
            "COUNT": POINTS * scale,
        } | {"BANDS": BANDS, "LABELS": labels, "MODEL": model, "CONFIG": config}
        timed(
            *LANDCOVER,
            "classify",
            inputs[scale]["PARA"],
            "--model",
            model,
            "-o",
            inputs[scale]["MAP"],
        )
        inputs[scale]["ZONES"] = write_zones(inputs[scale]["MAP"], folder / f"zones-{scale}.gpkg")
        # Only the time matters here, so the map serves as its own reference.
        shutil.copyfile(inputs[scale]["MAP"], inputs[scale]["REFERENCE"])
    return inputs


def time_command(job: Job, inputs: dict[str, object], folder: Path) -> Timed:
    with tempfile.TemporaryDirectory(dir=folder) as outputs:
        return timed(*LANDCOVER, *job.words(job.values(inputs, Path(outputs))), "--quiet")


def time_api(job: Job, inputs: dict[str, object], folder: Path) -> Timed:
    with tempfile.TemporaryDirectory(dir=folder) as outputs:
        values = job.values(inputs, Path(outputs))
        script = f"import landcover as lc; globals().update({values!r}); lc.{job.call}"
        return timed(sys.executable, "-c", script)


def time_toolbox(jobs: list[Job], inputs: dict[str, object], folder: Path) -> dict[str, float]:
    """Return the seconds of each job that the toolbox has, by name. One QGIS runs them all."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        session = Path(name)
        commands = {job.name: job.words(job.values(inputs, session / "outputs")) for job in jobs}
        (session / "commands.json").write_text(json.dumps(commands))
        return time_in_qgis(session, "interfaces_in_qgis")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path, help="the folder that keeps the scenes")
    parser.add_argument(
        "scales", type=int, nargs="*", default=[1, 10, 100], help="by default 1 10 100"
    )
    parser.add_argument("--only", default="", help="run only the jobs with this in their name")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    print_machine()
    print(
        f"At 1×, Olinda has 349 × 352 pixels, Pará 287 × 310, "
        f"a series 12 dates of 128 × 128, the table {ROWS} rows and the sample {POINTS} points."
    )
    jobs = [job for job in JOBS if args.only in job.name]
    work = args.work.resolve()  # QGIS runs in another folder
    with tempfile.TemporaryDirectory(dir=work) as name:
        scratch = Path(name)
        inputs = make_inputs(Scenes(work), scratch, args.scales)
        time_toolbox(jobs, inputs[args.scales[0]], scratch)  # so that no figure includes compiling
        toolbox = {scale: time_toolbox(jobs, inputs[scale], scratch) for scale in args.scales}
        sizes = [f"{scale}×" for scale in args.scales]
        header = ["Job", "Input", *sizes, f"Command's peak MB at {sizes[-1]}"]
        print_header("Seconds for the command / the API / the toolbox", header)
        for job in jobs:
            cells = []
            for scale in args.scales:
                command = time_command(job, inputs[scale], scratch)
                api = time_api(job, inputs[scale], scratch)
                in_qgis = f"{toolbox[scale][job.name]:.1f}" if job.name in toolbox[scale] else "-"
                cells.append(f"{command.seconds:.1f} / {api.seconds:.1f} / {in_qgis}")
            print_row(f"`{job.name}`", job.source, *cells, f"{command.megabytes:,.0f}")


if __name__ == "__main__":
    main()
