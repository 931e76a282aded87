"""The speed of `batch`: its pixel rate, its memory over time, and the scheduler's cost for a task.

    python benchmarks/batch_speed.py WORK [--tiny]

Scenes and tiles are made once and kept in WORK, which needs about 2 GB. Use a quiet machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import rasterio
from distributed import Client
from speed_scenes import RALEIGH, Scenes, Shape
from timing import LANDCOVER, print_header, print_machine, print_row, timed

from landcover.batch import run_batch
from landcover.config import Config
from landcover.core.grid import Grid
from landcover.core.tiles import count_workers, tiles_of
from landcover.io.outputs import replacing

LARGE, SMALL = 1024, 256
LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")


def tiled(scenes: Scenes, counts: Shape, side: int) -> tuple[Path, Path]:
    """A grown scene, and a folder of its tiles, stored as it is."""
    scene = scenes.grown((counts[0] * side, counts[1] * side))
    folder = scene.with_name(f"{scene.stem}-by-{side}")
    if not folder.exists():
        with replacing(folder) as scratch, rasterio.open(scene) as source:
            scratch.mkdir()
            for tile in tiles_of((grid := Grid.of(source)).window, side):
                profile = {**source.profile, **grid[tile].profile}
                with rasterio.open(
                    scratch / f"{tile.top}_{tile.left}.tif", "w", **profile
                ) as target:
                    target.descriptions = source.descriptions
                    target.write(source.read(window=tile.ranges))
    return scene, folder


def pixel_rate(scene: Path, tiles: Path, model: Path, scratch: Path, repeats: int) -> float:
    """Returns the seconds that `batch` takes for one tile."""
    common, count = ("--model", model, "--overwrite", "--json"), len(list(tiles.iterdir()))
    runs = {
        "`classify --model`, one scene": ("classify", scene, "-o", scratch / "map.tif", *common),
        f"`batch`, {count} tiles of {LARGE}²": ("batch", tiles, "-o", scratch / "large", *common),
        "`batch`, the one scene": ("batch", scene, "-o", scratch / "one", *common),
    }
    results = {name: timed(*LANDCOVER, *words, repeats=repeats) for name, words in runs.items()}
    alone, batch, _ = results.values()
    print_header("Pixel rate", ["Run", "Seconds", "Mpx/s", "Of `classify`", "Peak MB"])
    for name, (seconds, megabytes, _) in results.items():
        rate = count * LARGE**2 / 1e6 / seconds
        print_row(
            name,
            f"{seconds:.1f}",
            f"{rate:.2f}",
            f"{alone.seconds / seconds:.0%}",
            f"{megabytes:.0f}",
        )
    return batch.result["timings"]["maps"] / count


def memory(tiles: Path, model: Path, out: Path) -> float:
    """Return the seconds for one tile, with client, scheduler and workers in one process."""
    count, start, samples = len(list(tiles.iterdir())), time.perf_counter(), []
    with psutil.Popen([*LANDCOVER, "batch", tiles, "--model", model, "-o", out, "--quiet"]) as run:
        while run.poll() is None:
            samples.append((len(list(out.glob("*.tif"))), run.memory_info().rss / 1e6))
            time.sleep(0.5)
    if run.returncode:
        sys.exit("The batch of small tiles failed.")
    seconds = time.perf_counter() - start
    print_header(
        f"Memory over {count:,} tiles of {SMALL}², in {seconds:.0f} s",
        ["Maps done", "Peak MB so far"],
    )
    for done in (count * tenths // 10 for tenths in (1, 2, 4, 6, 8, 10)):
        print_row(
            f"{done:,}", f"{max(megabytes for maps, megabytes in samples if maps <= done):.0f}"
        )
    return seconds / count


@contextmanager
def cluster(scratch: Path) -> Iterator[tuple[str, psutil.Popen]]:
    """The address and the process of a scheduler with two workers."""
    with ExitStack() as stack:

        def start(*words: object) -> psutil.Popen:
            command = [sys.executable, "-m", "dask", *map(str, words), *LOOPBACK]
            process = stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        file = scratch / "scheduler.json"
        scheduler = start("scheduler", "--port", 0, "--scheduler-file", file)
        for _ in range(2):
            start("worker", "--scheduler-file", file, "--nthreads", 1, "--no-nanny")
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(file.read_text())["address"], scheduler


def task_cost(tiles: Path, model: Path, scratch: Path, tile_seconds: dict[int, float]) -> None:
    """At c seconds a task, a process can serve t / c cores whose tasks take t seconds."""
    with cluster(scratch) as (address, scheduler):
        processes = {"Scheduler": scheduler, "Client": psutil.Process()}
        before = [sum(process.cpu_times()[:2]) for process in processes.values()]
        result = run_batch(tiles, model, scratch / "remote", Config(), scheduler=address)
        spent = [
            sum(process.cpu_times()[:2]) - start
            for process, start in zip(processes.values(), before, strict=True)
        ]
    limits = [f"Cores that it can feed with {side}² tiles" for side in tile_seconds]
    print_header("Cost of a task, idling and planning included", ["Process", "CPU ms", *limits])
    for name, seconds in zip(processes, spent, strict=True):
        cost = seconds / len(result.outcomes)
        cores = [f"{wall * count_workers(None) / cost:,.0f}" for wall in tile_seconds.values()]
        print_row(name, f"{cost * 1000:.2f}", *cores)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    options = parser.parse_args()
    scenes = Scenes(options.work)
    scene, large = tiled(scenes, (1, 2) if options.tiny else (8, 8), LARGE)
    _, small = tiled(scenes, (4, 5) if options.tiny else (40, 50), SMALL)
    print_machine()
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        scratch, model = Path(folder), Path(folder) / "model"
        labels = (
            "--labels",
            RALEIGH / "polygons.gpkg",
            "--field",
            "id",
            "--set",
            "score.enabled=false",
        )
        timed(
            *LANDCOVER,
            "train",
            RALEIGH / "stack.tif",
            *labels,
            "-o",
            model,
            *["--set=search.iterations=2"] * options.tiny,
        )
        seconds = {LARGE: pixel_rate(scene, large, model, scratch, 1 if options.tiny else 3)}
        seconds[SMALL] = memory(small, model, scratch / "small")
        task_cost(small, model, scratch, seconds)


if __name__ == "__main__":
    main()
