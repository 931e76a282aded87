"""The speed benchmark: whole-process wall time and peak memory, with default settings, beside the
peer in one run.

    python benchmarks/speed.py WORK [SECTION ...]

The peer is a scikit-learn forest on every pixel. Scenes are made once and kept in WORK, which
needs about 6 GB. Models are trained anew. Use a quiet machine.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import rasterio
from accuracy_cases import SHARED, SITES, make_case
from speed_scenes import RALEIGH, Scenes, Shape
from timing import LANDCOVER, Timed, print_header, print_machine, print_row, timed

from landcover.config import Config
from landcover.core.tiles import count_workers

POLYGONS = ("--labels", RALEIGH / "polygons.gpkg", "--field", "id")
POINTS = ("--labels", RALEIGH / "points.gpkg", "--field", "id")
GEWATA = (
    SITES / "gewata" / "stack.tif",
    "--labels",
    SITES / "gewata" / "polygons.gpkg",
    "--field",
    "Class",
)
MEMORY_MB, WHOLE_SPEEDUP, VARIANT_SLACK = 1000, 10, 1.5
LABELS_SPEEDUP = 2.5
_NEAR_BORDER = 4


@dataclass
class Bench:
    """The measurements that several sections share, each made once."""

    scenes: Scenes
    scratch: Path
    square: Shape
    whole: Shape
    repeats: int  # of the jobs that take seconds; the others run once

    def run(self, *words: object, output: str = "map.tif", repeats: int = 1) -> Timed:
        return timed(
            *LANDCOVER,
            *words,
            "-o",
            self.scratch / output,
            "--overwrite",
            "--json",
            repeats=repeats,
        )

    def train(self, name: str, *inputs: object) -> Path:
        self.run("train", *inputs, output=name)
        return self.scratch / name

    def apply(
        self, scene: Path, *words: object, model: Path | None = None, **options: object
    ) -> Timed:
        return self.run("classify", scene, "--model", model or self.model, *words, **options)

    def warm_up(self) -> None:
        """Compile every kernel, so that no figure includes that."""
        scene = RALEIGH / "stack.tif"
        self.run("classify", scene, *POINTS, "--set", "search.iterations=1")
        self.run("features", scene, output="table.parquet")

    def speedup(self, run: Timed, shape: Shape) -> float:
        """Pixels a second, against the forest's on the square scene."""
        return np.prod(shape) / run.seconds / (np.prod(self.square) / self.peer.seconds)

    def forest(self, mode: str, labels: Path, scene: Path) -> Timed:
        job = SHARED / "baseline" / "forest_job.py"
        return timed(
            sys.executable,
            job,
            mode,
            labels,
            self.scratch / "peer.tif",
            scene,
            repeats=self.repeats,
        )

    @cached_property
    def peer(self) -> Timed:
        return self.forest("smoothed", RALEIGH / "points.gpkg", self.scenes.grown(self.square))

    @cached_property
    def model(self) -> Path:
        return self.train("points.model", self.scenes.grown(self.square), *POINTS)

    @cached_property
    def whole_run(self) -> Timed:
        return self.apply(self.scenes.grown(self.whole), output="whole.tif")


def show(
    job: str, run: Timed | None, figure: str = "", target: str = "", met: bool | None = None
) -> None:
    cost = (f"{run.seconds:.2f}", f"{run.megabytes:,.0f}") if run else ("", "")
    print_row(job, *cost, figure, target, {True: "met", False: "MISSED", None: ""}[met])


def show_ratio(
    job: str, run: Timed, ratio: float, wanted: float, memory: float | None = None
) -> None:
    target = f"{wanted:.2g} times" + (f", under {memory:,.0f} MB" if memory else "")
    show(
        job,
        run,
        f"{ratio:.2f} times as fast",
        target,
        bool(ratio >= wanted and run.megabytes < (memory or np.inf)),
    )


def size(shape: Shape) -> str:
    return f"{shape[1]} × {shape[0]}"


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as source:
        return source.read(1)


def peer(bench: Bench) -> None:
    """Beside the forest"""
    scene = bench.scenes.grown(bench.square)
    for kind, labels in (("points", POINTS), ("polygons", POLYGONS)):
        forest = bench.forest("smoothed", labels[1], scene)
        show(f"The `smoothed` forest from {kind}, {size(bench.square)}", forest)
        model = bench.scratch / f"{kind}.model"
        words = "classify", scene, *labels
        full = bench.run(*words, "--save-model", model, repeats=bench.repeats)
        show_ratio("`classify --labels`", full, forest.seconds / full.seconds, LABELS_SPEEDUP)

        like = bench.run(*words, "--like", model, repeats=bench.repeats)
        share = like.seconds / full.seconds
        show("`--like`", like, f"{share:.0%} of a full run", "at most 80%", share <= 0.8)

        whole = bench.apply(bench.scenes.grown(bench.whole), model=model)
        speedup = np.prod(bench.whole) / np.prod(bench.square) * forest.seconds / whole.seconds
        job = f"`classify --model`, {size(bench.whole)}"
        show_ratio(job, whole, speedup, WHOLE_SPEEDUP, MEMORY_MB)


def many_labels(bench: Bench) -> None:
    """From many labels"""
    scene = bench.scenes.grown((min(bench.square[0], 1500),) * 2)
    labels = make_case("raleigh random-2580", 0, bench.scenes.folder).labels
    forest = bench.forest("context", labels, scene)
    show("The `context` forest, 2,580 points", forest)
    run = bench.run("classify", scene, "--labels", labels, "--field", "id", repeats=bench.repeats)
    show_ratio("`classify --labels`", run, forest.seconds / run.seconds, 1)

    scene = bench.scenes.grown(bench.square)
    labels = bench.scenes.class_raster(bench.square)
    run = bench.run("train", scene, "--labels", labels, output="raster.model")
    show(f"`train` from a class raster, {size(bench.square)}", run)


def memory(bench: Bench) -> None:
    """Memory on four times the pixels"""
    larger = 2 * bench.whole[0], 2 * bench.whole[1]
    show(size(bench.whole), bench.whole_run)
    run = bench.apply(bench.scenes.grown(larger))
    growth = run.megabytes / bench.whole_run.megabytes - 1
    show(size(larger), run, f"{growth:+.0%} memory", "at most +20%", growth <= 0.2)


def workers(bench: Bench) -> None:
    """One worker against two, on a whole scene"""
    scene, two_cores = bench.scenes.grown(bench.whole), count_workers(None) == 2
    one = bench.apply(scene, "--workers", 1, output="one.tif")
    two = bench.whole_run if two_cores else bench.apply(scene, "--workers", 2, output="two.tif")
    show("One worker", one)
    show_ratio("Two workers", two, one.seconds / two.seconds, 1.7)
    differing = np.count_nonzero(
        read(bench.scratch / "one.tif")
        != read(bench.scratch / ("whole.tif" if two_cores else "two.tif"))
    )
    show("Their maps", None, f"{differing:,} pixels differ", "none", not differing)


def variants(bench: Bench) -> None:
    """Other models and files, on a whole scene, against the forest's pixels a second"""
    scenes, shape = bench.scenes, bench.whole

    def show_variant(job: str, run: Timed) -> None:
        show_ratio(
            job,
            run,
            bench.speedup(run, shape),
            WHOLE_SPEEDUP / VARIANT_SLACK,
            MEMORY_MB * VARIANT_SLACK,
        )

    points = make_case("raleigh random-2580", 0, scenes.folder)
    model = bench.train("points.zip", points.stack, "--labels", points.labels, "--field", "id")
    show_variant("A model of 2,580 points", bench.apply(scenes.grown(shape), model=model))
    model = bench.scratch / "gewata.zip"
    show(
        "The real Gewata stack, `classify --labels`",
        bench.run("classify", *GEWATA, "--save-model", model),
    )
    show_variant(
        "Grown from Gewata, with its model", bench.apply(scenes.gewata(shape), model=model)
    )
    show_variant("Striped and tilted, with no-data corners", bench.apply(scenes.striped(shape)))
    show_variant("Stored in strips", bench.apply(scenes.strips(shape)))
    show_variant("Band files in a `.tar`", bench.apply(scenes.archive(shape, ".tar")))
    archive = scenes.archive(shape, ".tar.gz")
    run, unpacking = (
        bench.apply(archive),
        timed("tar", "-xzf", archive, "-C", bench.scratch).seconds,
    )
    job = f"Band files in a `.tar.gz`, less {unpacking:.2f} s for one unpacking by `tar`"
    show_variant(job, run._replace(seconds=run.seconds - unpacking))


def extremes(bench: Bench) -> None:
    """Whole scenes with no structure"""
    show("Real", bench.whole_run)
    for job, make in (("Flat", bench.scenes.flat), ("Pure noise", bench.scenes.noise)):
        # By default both are refused, as unlike the model's scene.
        run = bench.apply(make(bench.whole), "--set", "map.accept_unfamiliar=true")
        ratio = run.seconds / bench.whole_run.seconds
        show(job, run, f"{ratio:.2f} times as long", "at most 2", ratio <= 2)


def seams(bench: Bench) -> None:
    """Tiled against untiled"""
    scene, tile = (
        bench.scenes.grown(bench.square),
        min(Config().map.tile_size, bench.square[0] // 2),
    )
    for output, tile_size in (("tiled.tif", tile), ("untiled.tif", max(bench.square))):
        run = bench.apply(scene, "--set", f"map.tile_size={tile_size}", output=output)
        show(f"Tiles of {tile_size}, {size(bench.square)}", run)
    tiled, untiled = read(bench.scratch / "tiled.tif"), read(bench.scratch / "untiled.tif")
    near, across, changes = np.zeros(tiled.shape, bool), [], []
    for classes, marks in ((tiled, near), (tiled.T, near.T)):
        borders, changed = np.arange(tile, len(classes), tile), classes[1:] != classes[:-1]
        for border in borders:
            marks[border - _NEAR_BORDER : border + _NEAR_BORDER] = True
        across.append(changed[borders - 1].mean(1))
        changes.append(np.delete(changed, borders - 1, 0).mean(1))
    for job, same, wanted in (
        ("All pixels", tiled == untiled, 0.995),
        ("Near a border", (tiled == untiled)[near], 0.99),
    ):
        show(job, None, f"{same.mean():.3%} agree", f"{wanted:.1%}", bool(same.mean() >= wanted))
    borders, others = np.concatenate(across), np.concatenate(changes)
    # Lines differ by chance, so a seam is an excess of more than two standard errors.
    limit = others.mean() + 2 * others.std() / np.sqrt(len(borders))
    figure = f"{borders.mean():.2%} across borders, {others.mean():.2%} elsewhere"
    show(
        "Class changes", None, figure, f"within chance, {limit:.2%}", bool(borders.mean() <= limit)
    )


def objects(bench: Bench) -> None:
    """`segment` and `features` on a whole scene, every pixel of which is valid"""
    scene, pixels, limit = (
        bench.scenes.grown(bench.whole),
        int(np.prod(bench.whole)),
        f"under {MEMORY_MB:,} MB",
    )
    run = bench.run("segment", scene, output="objects.tif")
    show("`segment`", run, f"{run.result['objects']:,} objects", limit, run.megabytes < MEMORY_MB)
    run = bench.run("features", scene, output="table.parquet")
    show("`features`", run, f"{run.result['objects']:,} objects", limit, run.megabytes < MEMORY_MB)
    ids, sizes = (
        column.to_numpy()
        for column in pq.read_table(
            bench.scratch / "table.parquet", columns=["object", "area"]
        ).columns
    )
    counted, total = (
        np.bincount(read(bench.scratch / "objects.tif").ravel()),
        int(sizes.sum(dtype=float)),
    )
    once = len(np.unique(ids)) == len(ids) == np.count_nonzero(counted)
    show(
        "Each object once, under one id",
        None,
        f"{total:,} pixels",
        f"{pixels:,}",
        once and total == pixels,
    )
    differing = np.count_nonzero(counted.take(ids, mode="clip") != sizes)
    show(
        "The raster's ids are the table's",
        None,
        f"{differing:,} ids differ in size",
        "none",
        not differing,
    )


def start(bench: Bench) -> None:
    """Starting up"""
    run = timed(*LANDCOVER, "--help", repeats=5)
    show("`--help`", run, "", "0.3 s", run.seconds <= 0.3)
    demo = (
        *LANDCOVER,
        "classify",
        RALEIGH / "stack.tif",
        *POINTS,
        "-o",
        bench.scratch / "map.tif",
        "--overwrite",
    )
    run = timed(*demo)
    show("The demo", run, "", "15 s", run.seconds <= 15)
    run = timed("env", f"NUMBA_CACHE_DIR={bench.scratch / 'kernels'}", *demo)
    show("The demo's first run, which compiles", run, "", "60 s", run.seconds < 60)


SECTIONS = {
    section.__name__: section
    for section in (
        peer,
        many_labels,
        memory,
        workers,
        variants,
        extremes,
        seams,
        objects,
        start,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path, help="the folder that keeps the scenes")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument(
        "--repeats", type=int, default=3, help="short jobs give the best of so many runs"
    )
    parser.add_argument(
        "--trial", action="store_true", help="tiny scenes, to see that the benchmark works"
    )
    args = parser.parse_intermixed_args()
    names = args.sections or list(SECTIONS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(
            f"no section is called {', '.join(unknown)}; choose from {', '.join(SECTIONS)}"
        )
    shapes = ((512, 512), (525, 600)) if args.trial else ((2048, 2048), (7000, 8000))
    args.work.mkdir(parents=True, exist_ok=True)
    print_machine()
    with tempfile.TemporaryDirectory(dir=args.work) as scratch:
        bench = Bench(Scenes(args.work), Path(scratch), *shapes, args.repeats)
        bench.warm_up()
        for name in names:
            print_header(
                SECTIONS[name].__doc__, ("Job", "Seconds", "Peak MB", "Figure", "Target", "Result")
            )
            SECTIONS[name](bench)


if __name__ == "__main__":
    main()
