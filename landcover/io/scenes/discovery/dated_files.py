"""Dividing the files of a series into scenes, by the dates in their names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from landcover.errors import InputError, Option, SeriesLimitError
from landcover.io.archives import is_hidden
from landcover.io.network import Address
from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import read_bands
from landcover.io.scenes.discovery import stac
from landcover.io.scenes.discovery.files import (
    RASTER_ENDINGS,
    Location,
    expand_patterns,
    folder_name,
    may_be_scene,
    product_file,
    scene_name,
)
from landcover.io.scenes.discovery.finding import FoundScene, find_scenes
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import Source, list_folder
from landcover.series.dates import date_in_name
from landcover.series.period import Period, period_of_name

MAX_SERIES_DATES = 1000
MAX_SERIES_SCENES = 5000

_SAYS_MASK = re.compile(r"(^|_)(c?f|cloud)?(masks?|clouds?)(_|$)")


class DatedScene(NamedTuple):
    """One scene of a series, which is not yet described."""

    found: FoundScene
    days: Period | None  # as its name or its STAC item gives them: one day, a month or a year
    side_files: tuple[Path, ...] = ()  # masks and quality bands of its date that lie beside it


def find_dated_scenes(inputs: Sequence[Location], masks: Collection[Path]) -> list[DatedScene]:
    """Find the scenes among `inputs`. Files that the user gave as `masks` are no scenes."""
    paths = expand_patterns([place for place in inputs if isinstance(place, Path)])
    places: list[Location] = [entry for path in paths for entry in _entries(path)]
    places += [place for place in inputs if not isinstance(place, Path)]
    resolved_masks = {mask.resolve() for mask in masks}
    by_days = defaultdict(list)
    for place in places:
        if not (isinstance(place, Path) and place.resolve() in resolved_masks):
            by_days[_days_of(place)].append(place)

    scenes = []
    for days, members in by_days.items():
        side_files = _side_files(members) if days else []
        with suppress(InputError):  # the files of this date are no scenes, but maps or documents
            for found in find_scenes([place for place in members if place not in side_files]):
                own_days = _days_of(found.shown) or period_of_name(found.name) or days
                scenes.append(DatedScene(found, own_days, tuple(side_files)))
    if not scenes:
        find_scenes(inputs)  # which says what is wrong
    return scenes


def check_series_size(dates: Collection[object]) -> None:
    """Refuse a series past the limits. `dates` holds the date of each scene."""
    count = len(set(dates))
    if count > MAX_SERIES_DATES or len(dates) > MAX_SERIES_SCENES:
        raise SeriesLimitError(
            f"The series has {len(dates):,} scenes on {count:,} dates, past the limit of "
            f"{MAX_SERIES_SCENES:,} scenes and {MAX_SERIES_DATES:,} dates. "
            f"Choose a shorter period with {Option('from_')} and {Option('to')}."
        )


def _entries(path: Path) -> Iterator[Path]:
    """Yield what a folder holds if that is named by several dates, and any other path itself."""
    if not path.is_dir() or path.suffix.lower() == ".zarr":
        yield path
        return
    files = [source.path for source in list_folder(path) if may_be_scene(source.name)]
    folders = [
        inner
        for inner in sorted(path.iterdir())
        if period_of_name(inner.name) and inner.is_dir() and not is_hidden(inner.name)
    ]
    periods = {period_of_name(scene_name(entry)) for entry in (*files, *folders)} - {None}
    if len(periods) < 2 and not (folders and not files):
        yield path
        return
    yield from files
    for folder in folders:
        yield from _entries(folder)


def _days_of(place: Location) -> Period | None:
    """Return the days that a file's name gives, or else the whole date in its folder's."""
    if isinstance(place, stac.Item):
        return period_of_name(place.date or "")
    if isinstance(place, Address):
        folder = folder_name(place)
    else:
        folder = place.absolute().parent.name
    return period_of_name(scene_name(place)) or period_of_name(date_in_name(folder) or "")


def _side_files(members: Sequence[Location]) -> list[Path]:
    """Return the masks among the files of one date. Band files keep their own quality band."""
    rasters = [
        place
        for place in members
        if isinstance(place, Path) and place.name.lower().endswith(RASTER_ENDINGS)
    ]
    if len(rasters) < 2:
        return []
    masks = []
    quality_bands = []
    for path, label in zip(rasters, band_labels.file_labels([*map(str, rasters)]), strict=True):
        if product_file(path.name, "band") or band_labels.is_data_mask(label):
            continue
        if registry.quality_rule(label):
            quality_bands.append(path)
        elif says_mask(label) and not product_file(path.name, "quality"):
            masks.append(path)
    if len(rasters) - len(masks) - len(quality_bands) == 1:
        masks += quality_bands
    return list(filter(_has_one_band, masks))


def says_mask(name: str) -> bool:
    """Tell whether a file's name calls it a mask of cloud, and not a provider's quality band."""
    return _SAYS_MASK.search(band_labels.plain(name)) is not None


def _has_one_band(path: Path) -> bool:
    try:
        return len(read_bands(Source(path))) == 1
    except InputError:
        return True  # so that its date is passed over, and not used with its cloud
