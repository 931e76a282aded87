"""Cutting the work of a run into tasks, and gathering their results."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from landcover.batch.folder import Folder
from landcover.batch.jobs import Header, Job, Paths
from landcover.batch.pool import Pool, Task
from landcover.batch.results import InputResult
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.progress import display, track
from landcover.io.claims import scratch_for
from landcover.io.scenes.sources import is_archive
from landcover.mapping.classified_tile import TileCounts

_MOST_HEADERS_A_TASK = 32
# An input is split into tiles if it is over an eighth of one thread's work, so that the threads
# finish together.
_SHARES_PER_THREAD = 8


def read_headers(pool: Pool, paths: dict[str, Paths]) -> dict[str, Header | InputResult]:
    """Return each input's header, or its failure, in the order of `paths`."""
    # An archive is slow to open, so it has a task to itself.
    groups = [[name] for name in paths if is_archive(paths[name][0])]
    plain = [name for name in paths if not is_archive(paths[name][0])]
    size = min(_MOST_HEADERS_A_TASK, len(plain) // pool.threads + 1)
    groups += [plain[start : start + size] for start in range(0, len(plain), size)]

    def task_for(names: list[str]) -> Task:
        return Task(names, "read_headers", ([paths[name] for name in names],))

    headers: dict[str, Header | InputResult] = {}
    results = pool.run(map(task_for, groups))
    for names, result in track(results, "Opening the inputs", len(groups)):
        if not isinstance(result, Exception):
            headers.update(zip(names, result, strict=True))
        elif len(names) == 1:
            headers[names[0]] = InputResult.failure(result)
        else:  # try each alone, to find the one that fails
            for name in names:
                pool.follow_with(task_for([name]))
    return {name: headers[name] for name in paths}


def run_for_each(pool: Pool, method: str, jobs: Sequence[Job], stage: str) -> dict[str, Any]:
    """Call a method of the workers on each job. Return each result or exception, by input name."""
    if not jobs:
        return {}
    results = pool.run(Task(job.name, method, (job,)) for job in jobs)
    return dict(track(results, stage, len(jobs)))


def classify_jobs(
    pool: Pool, jobs: Sequence[Job], folder: Folder, config: Config
) -> dict[str, InputResult]:
    """Make the maps of `jobs`, and return the outcomes by input name.

    Most inputs are one task each. A large one has a task for each tile, and then one that assembles
    its map.
    """
    tile_counts = {job.name: len(job.tiles(config)) for job in jobs}
    all_tiles = sum(tile_counts.values())
    scratches = {job.name: scratch_for(folder.confidence(job.name)) for job in jobs}
    outcomes: dict[str, InputResult] = {}
    finished: dict[str, dict[Window, TileCounts]] = defaultdict(dict)

    def task(method: str, job: Job, *arguments: object) -> Task:
        return Task((job, method), method, (job, *arguments))

    def tasks() -> Iterator[Task]:
        for job in jobs:
            if tile_counts[job.name] <= max(1, all_tiles / pool.threads / _SHARES_PER_THREAD):
                yield task("map_input", job)
                continue
            for tile in job.tiles(config):
                if job.name not in outcomes:  # none of its tiles has failed
                    yield task("map_tile", job, tile, scratches[job.name])

    with display.get()("Classifying tiles", all_tiles) as advance:
        for (job, method), result in pool.run(tasks()):
            if method == "map_input":
                for _ in range(tile_counts[job.name]):
                    advance()
            elif method == "map_tile":
                advance()
            else:
                shutil.rmtree(scratches[job.name], ignore_errors=True)

            if isinstance(result, Exception):
                outcomes.setdefault(job.name, InputResult.failure(result))
            elif method == "map_tile":
                tile, counts = result
                finished[job.name][tile] = counts
                if len(finished[job.name]) == tile_counts[job.name]:
                    by_tile = finished.pop(job.name)
                    pool.follow_with(task("assemble", job, scratches[job.name], by_tile))
            else:
                outcomes[job.name] = result
    return outcomes
