"""Choosing and reading the pixels by which two scenes that overlap or abut are compared.

The choice depends only on the two grids. So each scene is read by itself, once for all of its
neighbours, and what was read holds for as long as that scene is unchanged.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from landcover.core.grid import Grid, Window, place_on
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Scene
from landcover.matching.footprints import Footprint, dates_differ, shared_land, touching_pairs
from landcover.matching.shared_pixels import read_blocks

_WINDOWS = 32  # that are read in an overlap, whatever its size
_WINDOW_SIDE = 48
_PIXELS = 4096  # from an overlap; with a quarter of them, errors grow faster along a chain
_CORNER = 0.25  # an overlap is a corner if it is under this share of those beside it
_GOLDEN_STEPS = (0.7548776662, 0.5698402910)  # their multiples spread evenly over a square
_DATES_COMPARED = 3  # with one scene, of those that cover the same part of it
_STRETCH = 128  # pixels along an edge that are read together
_MOST_STRETCHES = 8
EDGE_DEPTH = 3  # pixels on each side of an edge

# The values that were read in one scene, as (pixels, bands), by the `key` of their places.
Readings = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Places:
    """Pixels of a grid, at which a scene on any grid can be read."""

    grid: Grid
    pixels: np.ndarray  # int32 (pixels, 2): row and column

    @cached_property
    def key(self) -> str:
        """A digest of the places."""
        position = repr(tuple(self.grid.transform)).encode()
        return hashlib.sha256(position + self.pixels.tobytes()).hexdigest()[:16]


class Contact(NamedTuple):
    """Two scenes that overlap or abut, by their names, and what to read in each.

    In an overlap, the places are the same for both. At an edge, each has `EDGE_DEPTH` lines of
    pixels, starting with the line at the edge.
    """

    first: str
    second: str
    in_first: Places
    in_second: Places
    abuts: bool = False


def find_contacts(
    footprints: Sequence[Footprint], samples: Mapping[str, PixelSample]
) -> list[Contact]:
    """Return the contacts between scenes. The order of `footprints` plays no part.

    `samples` are all that is known of the scenes with those names, such as the pixels that a model
    keeps. Such a scene is the `first` of its contacts, and needs no reading.
    """
    ordered = sorted(footprints, key=lambda scene: (scene.name not in samples, scene.name))
    contacts = []
    overlaps = []
    for first_index, second_index in touching_pairs(ordered):
        first = ordered[first_index]
        second = ordered[second_index]
        if second.name in samples:
            continue
        if first.name in samples:
            sample = samples[first.name]
            places = Places(sample.grid, sample.places)
            if _inside(shared_land(first.grid, second.grid), sample.places).any():
                contacts.append(Contact(first.name, second.name, places, places))
            continue
        window = place_on(first.grid, second.grid)
        if window is None or not window.intersect(first.grid.window).empty:
            overlaps.append((first, second))
        elif not dates_differ(first, second) and not (first.has_day and second.has_day):
            contacts += _across_edge(first, second, window)
    for first, second in _without_corners(_without_repeats(overlaps)):
        places = _places_in_overlap(first.grid, second.grid)
        if len(places.pixels):
            contacts.append(Contact(first.name, second.name, places, places))
    return contacts


def places_by_scene(contacts: Iterable[Contact]) -> dict[str, list[Places]]:
    """Return all that is to be read in each scene, by its name."""
    by_name: dict[str, dict[str, Places]] = defaultdict(dict)
    for contact in contacts:
        by_name[contact.first][contact.in_first.key] = contact.in_first
        by_name[contact.second][contact.in_second.key] = contact.in_second
    return {name: list(by_key.values()) for name, by_key in by_name.items()}


def read_places(scene: Scene, wanted: Iterable[Places]) -> dict[str, np.ndarray]:
    """Read a scene at each set of places. A value that it has not observed is NaN."""
    readings = {}
    for places in wanted:
        values = np.full((len(places.pixels), len(scene.bands)), np.nan, np.float32)
        for indexes, block in read_blocks(PixelSample(places.grid, places.pixels, values), scene):
            values[indexes] = block
        readings[places.key] = values
    return readings


def _without_repeats(
    pairs: Sequence[tuple[Footprint, Footprint]],
) -> list[tuple[Footprint, Footprint]]:
    """Of many dates that cover the same part of a scene, keep the few that are nearest in time.

    Otherwise the work would grow with the square of the number of dates.
    """
    scenes = {(scene.date or "", scene.name) for pair in pairs for scene in pair}
    rank = {name: index for index, (_, name) in enumerate(sorted(scenes))}
    by_part = defaultdict(list)
    for index, (first, second) in enumerate(pairs):
        gap = abs(rank[first.name] - rank[second.name])
        for scene, other in ((first, second), (second, first)):
            land = shared_land(scene.grid, other.grid)
            if land.area:
                shares = np.divide(land.bounds, (scene.grid.width, scene.grid.height) * 2)
                by_part[scene.name, *np.round(4 * shares)].append((gap, index))
    kept = {index for gaps in by_part.values() for _, index in sorted(gaps)[:_DATES_COMPARED]}
    return [pairs[index] for index in sorted(kept)]


def _without_corners(
    pairs: Sequence[tuple[Footprint, Footprint]],
) -> list[tuple[Footprint, Footprint]]:
    """Leave out two scenes that meet at a corner, if two others share far more land with both."""
    square_metres: dict[str, dict[str, float]] = defaultdict(dict)
    for first, second in pairs:
        area = shared_land(first.grid, second.grid).area * first.grid.pixel_metres**2
        square_metres[first.name][second.name] = area
        square_metres[second.name][first.name] = area
    kept = []
    for first, second in pairs:
        of_first = square_metres[first.name]
        of_second = square_metres[second.name]
        ways_around = sum(
            _CORNER * min(of_first[name], of_second[name]) > of_first[second.name]
            for name in of_first.keys() & of_second.keys()
        )
        if ways_around < 2:
            kept.append((first, second))
    return kept


def _places_in_overlap(first: Grid, second: Grid) -> Places:
    """Choose pixels of the coarser grid: all over a small overlap, or in windows of a large one."""
    finer, coarser = sorted((first, second), key=_coarseness)
    land = shared_land(coarser, finer)
    if not land.area:
        return Places(coarser, np.empty((0, 2), np.int32))
    left, top, right, bottom = land.bounds
    corner = np.array([top, left])
    size = np.array([bottom - top, right - left])
    shares = np.random.default_rng(0).random((2 * _PIXELS, 2))
    if land.area <= _WINDOWS * _WINDOW_SIDE**2:
        points = corner + shares * size
    else:
        steps = np.arange(20 * _WINDOWS)[:, None] * _GOLDEN_STEPS
        centres = corner + (steps + 0.5) % 1 * size
        centres = centres[np.argsort(~_inside(land, centres), kind="stable")[:_WINDOWS]]
        points = np.resize(centres, shares.shape) + (shares - 0.5) * np.minimum(size, _WINDOW_SIDE)
    pixels = np.floor(points).astype(np.int32)
    pixels = pixels[_inside(land, pixels)]
    _, first_uses = np.unique(pixels @ np.array([coarser.width, 1]), return_index=True)
    return Places(coarser, pixels[np.sort(first_uses)[:_PIXELS]])


def _coarseness(grid: Grid) -> tuple[float, ...]:
    """The position settles a tie, so that the names of the scenes play no part."""
    return (round(grid.pixel_metres, 1), *grid.bounds)


def _inside(land: shapely.Geometry, pixels: np.ndarray) -> np.ndarray:
    rows, cols = (pixels + 0.5).T
    return shapely.contains_xy(land, cols, rows)


def _across_edge(first: Footprint, second: Footprint, window: Window) -> list[Contact]:
    """Return the contact of two tiles, if they share an edge. `window` is the second's place."""
    rim = first.grid.window.intersect(window.pad(1))
    opposite_rim = window.intersect(first.grid.window.pad(1))
    outwards = np.subtract((opposite_rim.top, opposite_rim.left), (rim.top, rim.left))
    reach = first.grid.window.intersect(window)
    if max(reach.shape) < 2 or rim.empty:  # they meet at a corner
        return []
    is_side_by_side = reach.shape[1] == 0
    if is_side_by_side:
        rows = _stretches(reach.top, reach.bottom)
        line = np.column_stack([rows, np.full(len(rows), rim.left)])
        outwards[0] = 0
    else:
        cols = _stretches(reach.left, reach.right)
        line = np.column_stack([np.full(len(cols), rim.top), cols])
        outwards[1] = 0
    in_first = np.vstack([line - depth * outwards for depth in range(EDGE_DEPTH)])
    in_second = np.vstack([line + (depth + 1) * outwards for depth in range(EDGE_DEPTH)])
    in_second -= (window.top, window.left)
    return [
        Contact(
            first.name,
            second.name,
            Places(first.grid, in_first.astype(np.int32)),
            Places(second.grid, in_second.astype(np.int32)),
            abuts=True,
        )
    ]


def _stretches(start: int, stop: int) -> np.ndarray:
    """Return positions along an edge. They include its ends, whose blocks serve two edges."""
    length = stop - start
    if length <= 4 * _STRETCH:
        return np.arange(start, stop)
    count = np.clip(length // (4 * _STRETCH), 2, _MOST_STRETCHES)
    firsts = np.linspace(start, stop - _STRETCH, count).astype(int)
    return (firsts[:, None] + np.arange(_STRETCH)).ravel()
