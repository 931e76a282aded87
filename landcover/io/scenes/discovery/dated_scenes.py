"""Describing all the scenes of a series together, each with its date."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from landcover.config.sections import SceneSettings
from landcover.core.names import counted
from landcover.core.progress import track
from landcover.core.tiles import stream
from landcover.errors import InputError, Option
from landcover.io.network import Address
from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import NO_QUALITY_BAND, read_bands
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery import stac
from landcover.io.scenes.discovery.band_names import parse_band_option
from landcover.io.scenes.discovery.cubes import CubeDate, dates_in, index_names
from landcover.io.scenes.discovery.dated_files import (
    DatedScene,
    check_series_size,
    find_dated_scenes,
    says_mask,
)
from landcover.io.scenes.discovery.describing import describe
from landcover.io.scenes.discovery.files import RASTER_ENDINGS, Location
from landcover.io.scenes.discovery.labelled_bands import read_quality_bands
from landcover.io.scenes.discovery.offsets import settle, with_users_answer
from landcover.io.scenes.passed_over import PassedOver
from landcover.io.scenes.reading.local_copies import TRANSFERS
from landcover.io.scenes.sources import Asset, Source
from landcover.series.period import Period, period_of_name


class Candidate(NamedTuple):
    """One scene of a series, of which no header has been read."""

    name: str
    days: Period | None  # as its name gives them; its metadata may say otherwise
    describe: Callable[[], SceneDescription]
    is_remote: bool = False


@dataclass(frozen=True)
class Candidates:
    """What the inputs of a series hold.

    Attributes:
        masks: The masks that lie beside the scenes, and that the user did not name.
        files: The files on disk that were given, used or not.
    """

    scenes: list[Candidate] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @property
    def are_several_dates(self) -> bool:
        return sum(scene.days is not None for scene in self.scenes) > 1


def list_candidates(
    inputs: Sequence[Any], settings: SceneSettings, period: Period, masks: Collection[Path]
) -> Candidates:
    """List the scenes in `inputs`, which are locations and xarray objects."""
    candidates = Candidates()
    places = [given for given in inputs if isinstance(given, Location)]
    dated_scenes = find_dated_scenes(places, masks) if places else []
    check_series_size([scene.days for scene in dated_scenes if _may_be_in(period, scene.days)])
    for scene in dated_scenes:
        candidates.scenes.extend(_in_files(scene, settings, is_alone=len(dated_scenes) == 1))
        candidates.files.extend(path for path in scene.found.paths if isinstance(path, Path))
        if settings.mask_clouds:
            candidates.masks.extend(path for path in scene.side_files if says_mask(path.stem))
    for given in inputs:
        if not isinstance(given, Location):
            candidates.scenes.extend(_in_array(given, settings))
    return candidates


def describe_dates(
    candidates: Sequence[Candidate], period: Period, passed_over: PassedOver
) -> list[SceneDescription]:
    """Describe the scenes of `period` in the order of their dates, ready to open.

    A scene that stands for a month or a year has its middle as its date.
    """
    wanted = [scene for scene in candidates if _may_be_in(period, scene.days)]
    check_series_size([scene.days for scene in wanted])
    # Reading headers from a disk is Python's work, which threads would only slow.
    workers = TRANSFERS if any(scene.is_remote for scene in wanted) else 1
    outcomes = stream(_try_describing, wanted, workers)
    descriptions = []
    undated = []
    for scene, outcome in zip(
        wanted, track(outcomes, "Opening the dates", len(wanted)), strict=True
    ):
        if isinstance(outcome, InputError):
            passed_over.add_broken(scene.name, outcome)
        elif outcome.metadata.date:
            descriptions.append(outcome)
        elif scene.days:
            descriptions.append(outcome.with_metadata(date=str(scene.days.middle)))
        else:
            undated.append(scene.name)
    passed_over.check(len(descriptions) + len(undated))
    if undated and len(undated) >= len(descriptions):
        raise InputError(
            f"{undated[0]} has no date, and each scene of a series needs one. Put it in the "
            "scene's name with the year first, as in 2012-06-30.tif. For scenes that are not "
            "dates of one place, use `landcover batch`."
        )
    passed_over.add("no date in the name or the metadata", *undated)

    if not all(description.metadata.period for description in descriptions):
        composites = [description for description in descriptions if description.metadata.period]
        passed_over.add("a composite, and not a date", *(made.name for made in composites))
        descriptions = [scene for scene in descriptions if not scene.metadata.period]
    in_period = [scene for scene in descriptions if str(scene.metadata.date) in period]
    if not in_period:
        dates = {str(scene.days.middle) for scene in candidates if scene.days}
        dates.update(str(scene.metadata.date) for scene in descriptions)
        raise InputError(
            f"The series has no date {period}: it has {counted(len(dates), 'date')}, from "
            f"{min(dates)} to {max(dates)}. Change {Option('from_')} or {Option('to')}."
        )
    return settle(sorted(in_period, key=lambda scene: str(scene.metadata.date)))


def _may_be_in(period: Period, days: Period | None) -> bool:
    return days is None or days.middle in period


def _try_describing(scene: Candidate) -> SceneDescription | InputError:
    try:
        return scene.describe()
    except InputError as error:
        return error


def _in_files(scene: DatedScene, settings: SceneSettings, is_alone: bool) -> Iterator[Candidate]:
    """Yield a scene, or the dates of a cube. Among many files, only netCDF may be a cube."""
    found = scene.found
    source = _only_raster(scene)
    if source and (is_alone or not scene.days or source.name.lower().endswith(".nc")):
        try:
            cube = dates_in(source)
        except InputError:
            cube = []  # describing it says what is wrong
        for date in cube:
            describe_date = partial(_describe_cube_date, date, settings)
            yield Candidate(
                f"{date.date} in {source.name}", period_of_name(date.date), describe_date
            )
        if cube:
            return
    is_remote = any(
        isinstance(place, Address) or (isinstance(place, stac.Item) and not place.is_at_hand)
        for place in found.paths
    )
    yield Candidate(found.name, scene.days, partial(_describe_files, scene, settings), is_remote)


def _only_raster(scene: DatedScene) -> Source | None:
    place, *others = scene.found.paths
    if others or isinstance(place, stac.Item) or not place.name.lower().endswith(RASTER_ENDINGS):
        return None
    if isinstance(place, Path):
        return Source(place)
    if place.name.lower().endswith(".nc"):
        return Source(place.download())
    return Asset.at(place)


def _describe_cube_date(date: CubeDate, settings: SceneSettings) -> SceneDescription:
    description = date.describe(parse_band_option(settings.bands), settings.mask_clouds)
    return with_users_answer(description, settings)


def _describe_files(scene: DatedScene, settings: SceneSettings) -> SceneDescription:
    try:
        description = describe(scene.found.paths, settings)
    except InputError:
        source = _only_raster(scene)
        if source is None or settings.bands:
            raise
        labels = [band.description for band in read_bands(source)]
        names = index_names(labels, source.name, source.folder.name)
        if not names:
            raise
        bands = [name or "-" for name in names]
        description = describe(scene.found.paths, settings.model_copy(update={"bands": bands}))
    description = replace(description, name=scene.found.name)
    quality_files = [path for path in scene.side_files if not says_mask(path.stem)]
    if quality_files and settings.mask_clouds:
        return _with_quality_files(description, quality_files)
    return description


def _with_quality_files(description: SceneDescription, paths: Sequence[Path]) -> SceneDescription:
    """Add quality bands, such as SCL, that lie beside a stack in files of their own."""
    names = [description.finest_band.source.name, *(path.name for path in paths)]
    _, *labels = band_labels.file_labels(names)
    labelled = [
        (label, read_bands(Source(path))[0]) for label, path in zip(labels, paths, strict=True)
    ]
    usable, notes = read_quality_bands(labelled, description.bands, description.metadata.sensor)
    notes += [note for note in description.notes if not (usable and note == NO_QUALITY_BAND)]
    masks = (*description.masks, *usable)
    return replace(description, masks=masks, notes=tuple(notes)).with_files(*paths)


def _in_array(raster: Any, settings: SceneSettings) -> Iterator[Candidate]:
    xarray = sys.modules.get("xarray")
    if not (xarray and isinstance(raster, xarray.DataArray | xarray.Dataset)):
        raise InputError(
            "A series is paths, STAC items, or xarray objects with a time axis, "
            f"not {type(raster).__name__}."
        )
    from landcover.io.scenes.arrays import files_of_array
    from landcover.io.scenes.discovery.array_cubes import describe_step, split_by_time

    names = parse_band_option(settings.bands)
    files = files_of_array(raster)

    def describe_array(step: Any, name: str) -> SceneDescription:
        description = describe_step(step, name, names, settings.mask_clouds)
        return with_users_answer(replace(description, files=files), settings)

    for days, step in split_by_time(raster):
        name = str(days.middle) if days else "The array"
        is_lazy = step.__dask_graph__() is not None
        yield Candidate(name, days, partial(describe_array, step, name), is_remote=is_lazy)
