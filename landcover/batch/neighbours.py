"""Tiles that abut on one grid lend each other their margins, so that the borders between files do not show."""

from __future__ import annotations

import datetime
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window, place_on
from landcover.core.scene import Pixels, Read
from landcover.errors import LandcoverError, NetworkError

# A year since the first Landsat, alone or with its month and day, or with its day of the year.
_DATE = re.compile(
    r"(?<!\d)(197[2-9]|19[89]\d|20\d\d)(?:([-_.]?)(0[1-9]|1[0-2])\2([0-3]\d)|([0-3]\d\d))?(?!\d)"
)


class Footprint(NamedTuple):
    name: str
    grid: Grid
    date: str | None


def date_in_path(path: Path) -> str | None:
    """The date in a file's name, or else in its folder's: as YYYY-MM-DD, or only a year."""
    for name in (path.name, path.parent.name):
        dates = []
        for year, _, month, day, count in _DATE.findall(name):
            if count and 1 <= int(count) <= 366:
                dates.append(
                    str(datetime.date(int(year), 1, 1) + datetime.timedelta(int(count) - 1))
                )
            elif not count:
                dates.append(f"{year}-{month}-{day}" if month else year)
        # Other numbers in the names of tiles, such as an offset of 2048 pixels, may look like years to come.
        if past := [date for date in dates if date <= str(datetime.date.today())]:
            return max(past, key=len)
    return None


def find_neighbours(tiles: Sequence[Footprint], reach: int) -> list[dict[Window, int]]:
    """For each tile, the places on its grid of those within `reach` pixels that do not overlap it, and their indices.

    Where several cover one place, such as two years of a tile, the same date wins, and then the closest name.
    """
    found: list[dict[Window, int]] = [{} for _ in tiles]
    for places in _lattices(tiles):
        # Cells as large as a typical tile keep the search linear.
        side = max(int(np.median([max(place.shape) for place in places])), reach)
        cells = defaultdict(list)
        for place in places:
            for cell in _cells(place, side):
                cells[cell].append(place)
        for place, owners in places.items():
            around = place.pad(reach)
            for other in sorted(
                {other for cell in _cells(around, side) for other in cells.get(cell, ())}
            ):
                if place.intersect(other).empty and not around.intersect(other).empty:
                    for owner in owners:
                        if (best := _best_match(tiles, tiles[owner], places[other])) is not None:
                            found[owner][other.shift(-place.top, -place.left)] = best
    return found


def _lattices(tiles: Sequence[Footprint]) -> list[dict[Window, list[int]]]:
    """Group the tiles whose pixels line up. Each group maps windows, on its first tile's grid, to tile indices."""
    lattices: list[tuple[Grid, dict[Window, list[int]]]] = []
    alike: dict[int, list[tuple[Grid, dict[Window, list[int]]]]] = defaultdict(list)
    for index, (_, grid, _) in enumerate(tiles):
        if grid.crs is None and grid.transform.is_identity:
            continue  # it has no position
        # Only a set whose corners lie at about the same fraction of a pixel can match.
        phase = (
            math.floor((~grid.transform).c % 1 * 50) if grid.crs and grid.crs.is_projected else 0
        )
        candidates = (lattice for step in (0, 1, -1) for lattice in alike[(phase + step) % 50])
        for first, places in candidates:
            if place := place_on(first, grid):
                places.setdefault(place, []).append(index)
                break
        else:
            lattices.append((grid, {grid.window: [index]}))
            alike[phase % 50].append(lattices[-1])
    return [places for _, places in lattices]


def _cells(window: Window, side: int) -> Iterator[tuple[int, ...]]:
    return product(*(range(start // side, (stop - 1) // side + 1) for start, stop in window.ranges))


def _best_match(tiles: Sequence[Footprint], own: Footprint, candidates: list[int]) -> int | None:
    dated = [index for index in candidates if _same_date(own.date, tiles[index].date)]
    possible = dated or [index for index in candidates if not (own.date and tiles[index].date)]
    if len(possible) < 2:
        return possible[0] if possible else None
    return max(
        possible,
        key=lambda i: (SequenceMatcher(None, own.name, tiles[i].name).ratio(), tiles[i].name),
    )


def _same_date(one: str | None, other: str | None) -> bool:
    return bool(one and other and (one.startswith(other) or other.startswith(one)))


@dataclass(frozen=True)
class WithMargins:
    """The `read` of a tile that goes on into its neighbours. One that is damaged leaves no-data."""

    own: Read
    neighbours: Sequence[tuple[Window, Read]]

    def __call__(self, window: Window) -> Pixels:
        pixels = self.own(window)
        for place, read in self.neighbours:
            if (part := window.intersect(place)).empty:
                continue
            try:
                margin = read(part.shift(-place.top, -place.left))
            except NetworkError:
                raise  # or a map with a worse margin would count as up to date
            except LandcoverError:
                continue  # it is reported when its own turn comes
            inner = part.within(window)
            pixels.values[:, *inner] = margin.values
            pixels.status[inner] = margin.status
        return pixels
