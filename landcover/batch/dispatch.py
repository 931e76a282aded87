"""From inputs to jobs, and from jobs to tasks."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from landcover.batch.folder import Folder, digest, place_of
from landcover.batch.neighbours import Footprint, date_in_path, find_neighbours
from landcover.batch.pool import Pool, Task
from landcover.batch.results import InputResult
from landcover.batch.work import Header, Job, Paths, tiles_for
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.progress import display, track
from landcover.io.claims import scratch_for
from landcover.io.scenes.sources import is_archive
from landcover.mapping.classified_tile import TileCounts

_SURVEY_GROUP = 32
# An input is split into tiles if it exceeds an eighth of one thread's work, so that the threads finish together.
_SHARES_PER_THREAD = 8


def survey(pool: Pool, inputs: dict[str, Paths]) -> dict[str, Header | InputResult]:
    """Each input's header, or its failure."""
    archives = [[name] for name, paths in inputs.items() if is_archive(paths[0])]
    plain = [name for name, paths in inputs.items() if not is_archive(paths[0])]
    size = min(_SURVEY_GROUP, len(plain) // pool.threads + 1)
    groups = archives + [plain[start : start + size] for start in range(0, len(plain), size)]
    tasks = (Task(group, "survey", ([inputs[name] for name in group],)) for group in groups)
    found: dict[str, Header | InputResult] = {}
    for group, headers in track(pool.run(tasks), "Opening the inputs", len(groups)):
        if not isinstance(headers, Exception):
            found.update(zip(group, headers, strict=True))
        elif len(group) == 1:
            found[group[0]] = InputResult.failure(headers)
        else:  # find the one that is to blame
            for name in group:
                pool.follow_with(Task([name], "survey", ([inputs[name]],)))
    return {name: found[name] for name in inputs}


def plan(
    inputs: dict[str, Paths], headers: dict[str, Header], recipe: str, reach: int
) -> list[Job]:
    """A job for each input with ground to map. `recipe` stands for the model and the settings."""
    names = list(headers)
    footprints = [
        Footprint(name, header.grid, header.date or date_in_path(Path(str(inputs[name][0]))))
        for name, header in headers.items()
    ]
    jobs = []
    for (name, header), near in zip(
        headers.items(), find_neighbours(footprints, reach), strict=True
    ):
        if isinstance(header.crop, Window):
            seen = header.crop.pad(reach)
            used = [
                (place, names[index])
                for place, index in near.items()
                if not place.intersect(seen).empty
            ]
            key = digest(
                recipe,
                header.contents.stamp,
                [(place, headers[o].contents.stamp) for place, o in used],
            )
            origin = {"place": place_of(inputs[name]), "input": header.contents.identity}
            neighbours = tuple((place, inputs[other]) for place, other in used)
            jobs.append(Job(name, inputs[name], key, origin, header.crop, neighbours))
    return jobs


def recount(pool: Pool, jobs: Sequence[Job]) -> dict[str, InputResult]:
    """The outcomes of those finished maps that can still be read."""
    results = pool.run(Task(job.name, "recount", (job,)) for job in jobs)
    checked = track(results, "Checking finished maps" if jobs else None, len(jobs))
    return {name: outcome for name, outcome in checked if isinstance(outcome, InputResult)}


def reproduce(pool: Pool, jobs: Sequence[Job]) -> dict[str, bool | Exception]:
    """Whether each input gives the map that has its name."""
    results = pool.run(Task(job.name, "reproduces", (job,)) for job in jobs)
    return dict(track(results, "Checking maps of an earlier release" if jobs else None, len(jobs)))


def classify_jobs(
    pool: Pool, jobs: Sequence[Job], folder: Folder, config: Config
) -> dict[str, InputResult]:
    """Most inputs are one task each. A large one is a task for each tile, and then one that writes its map."""
    n_tiles = {job.name: len(tiles_for(job, config)) for job in jobs}
    total = sum(n_tiles.values())
    scratches = {job.name: scratch_for(folder.confidence(job.name)) for job in jobs}
    outcomes: dict[str, InputResult] = {}
    finished: dict[str, dict[Window, TileCounts]] = defaultdict(dict)

    def tasks() -> Iterator[Task]:
        for job in jobs:
            if n_tiles[job.name] <= max(1, total / pool.threads / _SHARES_PER_THREAD):
                yield Task((job, "map_input"), "map_input", (job,))
                continue
            for tile in tiles_for(job, config):
                if job.name not in outcomes:
                    yield Task((job, "map_tile"), "map_tile", (job, tile, scratches[job.name]))

    with display.get()("Classifying tiles", total) as advance:
        for (job, step), result in pool.run(tasks()):
            for _ in range({"map_input": n_tiles[job.name], "map_tile": 1, "assemble": 0}[step]):
                advance()
            if isinstance(result, Exception):
                outcomes.setdefault(job.name, InputResult.failure(result))
            elif step == "map_tile":
                tile, counted = result
                finished[job.name][tile] = counted
                if len(finished[job.name]) == n_tiles[job.name]:
                    arguments = job, scratches[job.name], finished.pop(job.name)
                    pool.follow_with(Task((job, "assemble"), "assemble", arguments))
            else:
                outcomes[job.name] = result
            if step == "assemble":
                shutil.rmtree(scratches[job.name], ignore_errors=True)
    return outcomes
