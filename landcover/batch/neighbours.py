"""Tiles of one image lend each other their margins, so that no border between files shows."""

from __future__ import annotations

import datetime
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window, place_on
from landcover.core.scene import Pixels, Read
from landcover.errors import LandcoverError, NetworkError
from landcover.matching.footprints import Footprint, dates_differ
from landcover.series.dates import date_in_name

_YEAR = re.compile(r"(?<!\d)(?:197[2-9]|19[89]\d|20\d\d)(?!\d)")  # since the first Landsat
_YEAR_AND_DAY = re.compile(r"(?<!\d)(?P<year>19[7-9]\d|20\d\d)(?P<day>\d{3})(?!\d)")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_PHASES = 50  # the parts into which a pixel's width is cut, to find grids that may line up


@dataclass
class Neighbourhood:
    """The inputs that lend one input their margins."""

    lenders: dict[Window, int] = field(default_factory=dict)  # indices, by window on its grid
    date_assumed: bool = False  # a lender is not known to be of the same day
    date_doubtful: bool = False  # a neighbour was left out, though it may be of the same day


class _Lattice(NamedTuple):
    """Inputs whose pixels line up."""

    grid: Grid  # of the first
    indices: dict[Window, list[int]]  # of the inputs that cover each window of that grid


def date_in_path(path: Path) -> str | None:
    """Return the day in a file's name or in its folder's, or else the year.

    >>> date_in_path(Path("2019/tile_20200605.tif")), date_in_path(Path("2019/tile_7.tif"))
    ('2020-06-05', '2019')
    """
    names = (path.name, path.parent.name)
    today = datetime.date.today().isoformat()
    for name in names:
        day = date_in_name(name) or _day_of_year_in(name)
        if day and day <= today:
            return day
    for name in names:
        # Other numbers, such as an offset of 2048 pixels, may look like years that are to come.
        years = {year for year in _YEAR.findall(name) if year <= today}
        if len(years) == 1:
            return years.pop()
    return None


def _day_of_year_in(name: str) -> str | None:
    """Return the day of a number such as 2020157, which is a year and a day of that year."""
    match = _YEAR_AND_DAY.search(name)
    if not match or not 1 <= int(match["day"]) <= 366:
        return None
    new_year = datetime.date(int(match["year"]), 1, 1)
    return (new_year + datetime.timedelta(int(match["day"]) - 1)).isoformat()


def find_neighbours(tiles: Sequence[Footprint], reach: int) -> list[Neighbourhood]:
    """Find for each tile those of its image that are within `reach` pixels, with no overlap."""
    neighbourhoods = [Neighbourhood() for _ in tiles]
    for lattice in _lattices(tiles):
        for window, beside in _pairs_within(list(lattice.indices), reach):
            for index in lattice.indices[window]:
                neighbourhood = neighbourhoods[index]
                tile = tiles[index]
                possible = [
                    other
                    for other in lattice.indices[beside]
                    if not dates_differ(tile, tiles[other])
                ]
                if not possible:
                    continue
                lender = _of_same_image(tile, {other: tiles[other] for other in possible})
                if lender is None:
                    neighbourhood.date_doubtful = True
                    continue
                neighbourhood.lenders[beside.shift(-window.top, -window.left)] = lender
                if not (tile.has_day and tiles[lender].has_day):
                    neighbourhood.date_assumed = True
    return neighbourhoods


def _lattices(tiles: Sequence[Footprint]) -> list[_Lattice]:
    lattices = []
    by_phase: dict[int, list[_Lattice]] = defaultdict(list)
    for index, tile in enumerate(tiles):
        if not tile.has_position:
            continue
        # Only grids whose corners lie at about the same fraction of a pixel can line up.
        phase = 0
        if tile.grid.crs and tile.grid.crs.is_projected:
            phase = math.floor((~tile.grid.transform).c % 1 * _PHASES)
        alike = (lattice for step in (0, 1, -1) for lattice in by_phase[(phase + step) % _PHASES])
        for lattice in alike:
            window = place_on(lattice.grid, tile.grid)
            if window:
                lattice.indices.setdefault(window, []).append(index)
                break
        else:
            lattice = _Lattice(tile.grid, {tile.grid.window: [index]})
            lattices.append(lattice)
            by_phase[phase % _PHASES].append(lattice)
    return lattices


def _pairs_within(windows: Sequence[Window], reach: int) -> Iterator[tuple[Window, Window]]:
    """Yield each window with each other that is within `reach` of it, and does not overlap it."""
    # Cells as large as a typical tile keep the search linear.
    side = max(int(np.median([max(window.shape) for window in windows])), reach)
    by_cell = defaultdict(list)
    for window in windows:
        for cell in _cells(window, side):
            by_cell[cell].append(window)
    for window in windows:
        around = window.pad(reach)
        nearby = {other for cell in _cells(around, side) for other in by_cell.get(cell, ())}
        for other in sorted(nearby):
            if window.intersect(other).empty and not around.intersect(other).empty:
                yield window, other


def _cells(window: Window, side: int) -> Iterator[tuple[int, int]]:
    rows = range(window.top // side, (window.bottom - 1) // side + 1)
    cols = range(window.left // side, (window.right - 1) // side + 1)
    return product(rows, cols)


def _of_same_image(tile: Footprint, candidates: dict[int, Footprint]) -> int | None:
    """Choose among inputs that cover one window beside `tile`, and whose dates may be the tile's.

    Returns the index of the chosen one, or None if the dates and names do not settle it.
    """
    evidence = {}
    for index, other in candidates.items():
        both_dated = tile.date is not None and other.date is not None
        # A day beside no date at all is no sign of one image. A lone year may be any number.
        if both_dated or not (tile.has_day or other.has_day):
            same_date = both_dated and tile.date == other.date
            evidence[index] = (same_date, both_dated, _count_shared_words(tile.name, other.name))
    best = [index for index in evidence if evidence[index] == max(evidence.values())]
    return best[0] if len(best) == 1 else None


def _count_shared_words(first: str, second: str) -> int:
    """Count the words and numbers that two names have in the same position."""
    pairs = zip(_WORD.findall(first), _WORD.findall(second), strict=False)
    return sum(word == other for word, other in pairs)


@dataclass(frozen=True)
class WithMargins:
    """Reads a tile, and past its edge reads its neighbours. A damaged neighbour leaves no-data."""

    read: Read
    neighbours: dict[Window, Read]  # by their windows on the tile's grid

    def __call__(self, window: Window) -> Pixels:
        pixels = self.read(window)
        for neighbour, read_neighbour in self.neighbours.items():
            part = window.intersect(neighbour)
            if part.empty:
                continue
            try:
                margin = read_neighbour(part.shift(-neighbour.top, -neighbour.left))
            except NetworkError:
                raise  # or a map with a worse margin would count as up to date
            except LandcoverError:
                continue  # it is reported when its own map is made
            rows, cols = part.within(window)
            pixels.values[:, rows, cols] = margin.values
            pixels.status[rows, cols] = margin.status
            if pixels.seen is not None and margin.seen is not None:
                pixels.seen[rows, cols] = margin.seen
        return pixels
