"""Which maps in the folder a run may keep, and which it may replace."""

from __future__ import annotations

from collections.abc import Sequence

from landcover.batch.dispatch import run_for_each
from landcover.batch.folder import Folder
from landcover.batch.jobs import Job, Paths
from landcover.batch.keys import place_of
from landcover.batch.ledger import LedgerEntry, read_ledger
from landcover.batch.marks import Mark, read_mark
from landcover.batch.pool import Pool
from landcover.batch.results import InputResult
from landcover.core.names import counted
from landcover.errors import Option, OutputError
from landcover.version import VERSION

_COMPARING = "Checking maps of another release"


def resume(
    pool: Pool, folder: Folder, paths: dict[str, Paths], jobs: Sequence[Job]
) -> tuple[dict[str, InputResult], set[str]]:
    """Find the work that earlier runs have done. Refuse to replace the map of another input.

    `paths` has all inputs of the run, and `jobs` those that can be mapped. Returns the outcomes of
    the jobs that are not to be run, and the names whose maps may be of other inputs and must stay.
    """
    ledger = read_ledger(folder)
    marks = {name: read_mark(folder.map(name)) for name in paths}

    # An input is the same as before if it is in the same place, or if it holds the same.
    foreign = {
        name
        for name, map_mark in marks.items()
        if map_mark and _last_place(ledger.get(name, {}), map_mark) != place_of(paths[name])
    }
    foreign -= {job.name for job in jobs if marks[job.name].get("input") == job.identity}

    # A map of format 1 does not name its input, so only its pixels can show whose it is.
    outcomes = {}
    of_format_1 = [job for job in jobs if marks[job.name].get("format") == 1]
    for name, agrees in run_for_each(pool, "reproduces_unmatched", of_format_1, _COMPARING).items():
        if isinstance(agrees, Exception):
            outcomes[name] = InputResult.failure(agrees)
        elif agrees:
            foreign.remove(name)

    at_risk = [job for job in jobs if job.name in foreign and job.name not in outcomes]
    if at_risk:
        raise _refusal(folder, at_risk, marks[at_risk[0].name])

    finished = [job for job in jobs if folder.holds(job.name, job.key)]
    finished = _still_right(pool, folder, finished, ledger, marks)
    for name, outcome in run_for_each(pool, "recount", finished, "Checking finished maps").items():
        if isinstance(outcome, InputResult):  # a map that cannot be read is made again
            outcomes[name] = outcome
    return outcomes, foreign


def with_finished_keys(folder: Folder, jobs: Sequence[Job], match: bool) -> list[Job]:
    """Return the jobs, each with the key of its finished map if that is among its other keys."""
    chosen = []
    for job in jobs:
        key = next((key for key in job.other_keys if folder.holds(job.name, key)), None)
        if key and (match or not read_mark(folder.map(job.name))["matches"]):
            chosen.append(job._replace(key=key))
        else:
            chosen.append(job)
    return chosen


def _last_place(entry: LedgerEntry, map_mark: Mark) -> str | None:
    if entry.get("key") == map_mark.get("key"):
        return entry.get("place")
    return map_mark.get("place")


def _still_right(
    pool: Pool,
    folder: Folder,
    finished: list[Job],
    ledger: dict[str, LedgerEntry],
    marks: dict[str, Mark],
) -> list[Job]:
    """Leave out the jobs whose maps another release made, and this release would not make.

    A key cannot show that a release has mended a fault, so one tile of each such map is compared.
    """
    unchecked = []
    for job in finished:
        entry = ledger.get(job.name, {})
        was_checked = entry.get("key") == job.key and entry.get("kept_by") == VERSION
        # A map that has just been put back had no mark to read before.
        map_mark = marks[job.name] or read_mark(folder.map(job.name))
        if map_mark.get("version") != VERSION and not was_checked:
            unchecked.append(job)
    agreements = run_for_each(pool, "reproduces", unchecked, _COMPARING)
    return [job for job in finished if agreements.get(job.name, True) is True]


def _refusal(folder: Folder, jobs: Sequence[Job], first_mark: Mark) -> OutputError:
    first = jobs[0]
    if first_mark.get("format") == 1:
        cause = "it was made from another input, model or area"
    else:
        cause = "it was made from another input of that name"
    if len(jobs) > 1:
        cause += f", and the same holds for {counted(len(jobs) - 1, 'more map')}"
    return OutputError(
        f"{folder.map(first.name)} is not this run's map of {first.input.paths[0]}: {cause}. "
        f"Choose another output folder, or pass {Option('overwrite', True)} to replace them."
    )
