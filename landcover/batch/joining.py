"""The mosaic of a run. An earlier mosaic never loses land, unless the user asks to overwrite it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rasterio.crs import CRS

from landcover.assessment.areas import ClassAreas
from landcover.batch.folder import Folder, keeping_style, move_map
from landcover.batch.jobs import Job
from landcover.batch.keys import place_of
from landcover.batch.ledger import note_mosaic, read_ledger
from landcover.batch.marks import mark, read_mark
from landcover.batch.results import write_areas
from landcover.batch.work import TaskRunner
from landcover.core.grid import Grid, place_on
from landcover.core.names import counted, listed
from landcover.errors import InputError, Message, Option, OutputError
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import map_output
from landcover.io.outputs import numbered_spare
from landcover.mapping.agreement import (
    OverlapCounter,
    PairAgreement,
    describe_agreement,
    name_disagreeing,
)
from landcover.mapping.mosaic import Part, mosaic_grid, mosaic_of
from landcover.version import VERSION

# The share by which the same land may measure less, on the same pixels and on warped ones.
_ROUNDING = 1e-6
_WARPING = 0.01


class Joined(NamedTuple):
    """What the summary says of the mosaic. It has a path and areas only if one was written."""

    path: Path | None = None
    areas: ClassAreas | None = None
    overlaps: Sequence[PairAgreement] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    error: str | None = None  # why it could not be written


def areas_file(mosaic: Path) -> Path:
    """Return the path of the table of a mosaic's areas."""
    return mosaic.with_name(f"{mosaic.stem}-areas.csv")


def is_mosaic_of(folder: Folder, names: Collection[str], path: Path) -> bool:
    """Tell whether `path` joins some maps of these names in this folder, which may have moved."""
    mosaic_mark = read_mark(path)
    if mosaic_mark.get("format") == 1:
        has_maps = any(folder.map(name).exists() for name in names)
        return has_maps and mosaic_mark.get("mosaic_of") == folder.path.resolve().name
    shared = {name: key for name, key in mosaic_mark.get("parts", {}).items() if name in names}
    if shared and mosaic_mark["folder"] == place_of([folder.path]):
        return True
    return any(read_mark(folder.map(name)).get("key") == key for name, key in shared.items())


def refuse_fewer_maps(mosaic: Path, names: Collection[str]) -> None:
    """Refuse to replace a mosaic that joins a map whose name is not among `names`."""
    lost = [name for name in read_mark(mosaic).get("parts", {}) if name not in names]
    if lost:
        raise _lessened(mosaic, f"{counted(len(lost), 'map')}: {listed(lost, 3)}")


def _lessened(mosaic: Path, loss: str) -> OutputError:
    return OutputError(
        f"{mosaic} was left as it is, since this run would make it lose {loss}. Give all its "
        "inputs, and mend any that failed; finished maps are not redone. If you want a smaller "
        f"mosaic, give it another name, or pass {Option('overwrite', True)}."
    )


def write_mosaic(path: Path, jobs: Sequence[Job], crs: CRS | None, runner: TaskRunner) -> Joined:
    """Join the finished maps of `jobs`, and write the mosaic and its areas.

    If this raises, any earlier mosaic is left as it is.
    """
    folder = runner.folder
    keys = {job.name: job.key for job in jobs}
    if not runner.overwrite:
        refuse_fewer_maps(path, keys)
    jobs, warnings = _with_position(sorted(jobs, key=lambda job: job.name), crs)
    parts = [
        Part(job.name, folder.map(job.name), folder.confidence(job.name), job.grid) for job in jobs
    ]
    grid = mosaic_grid([part.grid for part in parts], crs)

    first = open_map(parts[0].map).info
    provenance = first.provenance | {"scene": path.stem}
    provenance |= mark(folder=place_of([folder.path]), parts=keys)
    info = MapInfo(grid, first.legend, runner.model.trained, provenance)
    workers = runner.config.workers
    counter = OverlapCounter(len(info.legend.classes))
    with keeping_style(path, not runner.overwrite), map_output(path, info, workers) as sink:
        areas = mosaic_of(parts, info, counter).scan("Joining the mosaic", workers, [sink])
        if not runner.overwrite:
            _refuse_less_land(path, keys, grid, float(areas.hectares.sum()), workers)
    write_areas(areas_file(path), info.legend, path.stem, areas)
    note_mosaic(folder, keys, path)

    overlaps = counter.pairs()
    labelled = {job.name for job in jobs if job.input.is_labelled_image}
    warnings += name_disagreeing(overlaps, info.legend, labelled)
    notes = describe_agreement(overlaps)
    warped = [job.name for job in jobs if place_on(grid, job.grid) is None]
    if warped and not crs:
        note = (
            f"The maps are on different grids. The mosaic has that of the largest map in the most "
            f"common CRS, and {listed(warped, 3)} had to be resampled. "
            f"Choose another CRS with {Option('crs')}."
        )
        notes.append(Message(note))
    # The land between the inputs is not counted as unmapped.
    return Joined(path, ClassAreas(areas.pixels, areas.hectares), overlaps, notes, warnings)


def _with_position(jobs: list[Job], crs: CRS | None) -> tuple[list[Job], list[str]]:
    """Return the jobs whose maps can be placed in one mosaic, and a warning of the others."""
    placed = [job for job in jobs if job.grid.crs]
    warnings = []
    if not placed and not crs:
        # No map has a CRS, so their coordinates alone must place them.
        placed = jobs
        unplaced = [job.name for job in jobs if job.input.footprint.grid.transform.is_identity]
        if unplaced and len(jobs) > 1:
            raise InputError(
                f"There are no coordinates in {listed(unplaced, 3)}, so the maps cannot be placed "
                "beside each other. Georeference the inputs."
            )
    elif len(placed) < len(jobs):
        left_out = [job.name for job in jobs if not job.grid.crs]
        warnings.append(f"The mosaic leaves out {listed(left_out)}, for lack of a CRS.")
    if not placed:
        raise InputError(
            "There is no map to make a mosaic of. See the reasons given for the inputs."
        )
    return placed, warnings


def _refuse_less_land(
    path: Path, keys: dict[str, str], grid: Grid, hectares: float, workers: int | None
) -> None:
    """Refuse to replace the mosaic at `path` by one on `grid` that maps fewer hectares."""
    mosaic_mark = read_mark(path)
    if not mosaic_mark:
        return
    if mosaic_mark["version"] == VERSION and mosaic_mark["parts"].items() <= keys.items():
        return  # every map of it is still the same
    try:
        earlier = open_map(path)
        before = float(earlier.scan(workers=workers).hectares.sum())
    except InputError:
        return  # it is damaged, so there is nothing to lose
    tolerance = _ROUNDING if place_on(grid, earlier.info.grid) else _WARPING
    if hectares < before * (1 - tolerance):
        raise _lessened(path, f"{before - hectares:,.1f} of its {before:,.1f} ha")


def retire_mosaics(folder: Folder, jobs: Sequence[Job], redone: Collection[str]) -> list[str]:
    """Rename the last mosaic of these maps if it is outdated, and return a warning of that.

    `jobs` are those that have a map, and `redone` names those that this run has made.
    """
    ledger = read_ledger(folder)
    keys = {job.name: job.key for job in jobs}
    paths = {Path(ledger[name]["mosaic"]) for name in keys if "mosaic" in ledger.get(name, {})}
    warnings = []
    for path in sorted(paths):
        mosaic_mark = read_mark(path)
        if mosaic_mark.get("folder") != place_of([folder.path]):
            continue
        parts = mosaic_mark["parts"]
        key_changed = any(name in keys and keys[name] != key for name, key in parts.items())
        mended = mosaic_mark["version"] != VERSION and any(name in parts for name in redone)
        if key_changed or mended:
            warnings.append(_retire(path))
    return warnings


def _retire(mosaic: Path) -> str:
    spare = numbered_spare(mosaic.with_stem(f"{mosaic.stem}-outdated"))
    try:
        move_map(mosaic, spare)
    except OutputError as error:
        return Message(f"The mosaic {mosaic} is out of date. ", error.message)
    with suppress(OSError):
        areas_file(mosaic).rename(areas_file(spare))
    return Message(
        f"Maps of the mosaic {mosaic} were redone, so it is now {spare.name}. "
        f"Renew it with {Option('mosaic')}."
    )
