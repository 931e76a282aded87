"""Adding up the histories of the tiles, and keeping what the map of transitions needs."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.changes.history import History
from landcover.changes.transitions import UNCHANGED, FromTo
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.scene import Area
from landcover.core.sinks import MapTile, Sink


class Totals(NamedTuple):
    """The hectares of a tile, or of all tiles. Without classes, `dates` and `tables` are empty."""

    areas: ClassAreas  # of unchanged and changed ground
    departed: float  # where the spectrum changed
    uncertain: float  # changed, on a date that is uncertain
    steps: np.ndarray  # changed in each step
    bridged: np.ndarray  # mapped, though the date lacks it
    dates: list[ClassAreas]
    # (steps + 1, classes, classes): what changed class in each step, and from first date to last.
    tables: np.ndarray

    def plus(self, other: Totals) -> Totals:
        return Totals(
            self.areas + other.areas,
            self.departed + other.departed,
            self.uncertain + other.uncertain,
            self.steps + other.steps,
            self.bridged + other.bridged,
            [ours + theirs for ours, theirs in zip(self.dates, other.dates, strict=True)],
            self.tables + other.tables,
        )

    def from_to_tables(self, legend: Legend) -> list[FromTo]:
        """Return the table of each step, and last that from the first date to the last."""
        tables = []
        for changed, before in zip(self.tables, [*self.dates[:-1], self.dates[0]], strict=True):
            kept = (before.hectares - changed.sum(axis=1)).round(8).clip(0)
            tables.append(FromTo(legend, changed + np.diag(kept)))
        return tables


class Tally(Sink):
    """Adds up the `totals` of all tiles. `n_classes` is 0 if there are no classes."""

    totals: Totals

    def __init__(self, grid: Grid, area: Area | None, n_classes: int) -> None:
        self._grid = grid
        self._area = area
        self._n_classes = n_classes
        self._is_empty = True

    def prepare(self, tile: History) -> Totals:
        pixel_hectares = self._grid.pixel_hectares(tile.window)
        weights = np.broadcast_to(pixel_hectares, tile.window.shape)
        inside = self._area(tile.window) if self._area else None

        def hectares(mask: np.ndarray) -> float:
            if isinstance(pixel_hectares, np.ndarray):
                return float(pixel_hectares[mask].sum())
            return np.count_nonzero(mask) * pixel_hectares

        size = self._n_classes
        dates = []
        tables = []
        if tile.classes is not None:
            dates = [ClassAreas.count(date, inside, pixel_hectares, size) for date in tile.classes]
            histories = tile.classes[:, tile.changed].astype(np.intp)
            changed_weights = weights[tile.changed]
            for before, after in [*pairwise(histories), (histories[0], histories[-1])]:
                moved = changed_weights * (before != after)
                tables.append(np.bincount(before * size + after, moved, size**2))
        return Totals(
            areas=ClassAreas.count(changed_or_not(tile), inside, pixel_hectares, 2),
            departed=hectares(tile.changed if tile.departed is None else tile.departed),
            uncertain=hectares(np.logical_or.reduce(tile.uncertain)),
            steps=np.array([hectares(step) for step in tile.changes]),
            bridged=np.array([hectares(tile.mapped & ~seen) for seen in tile.seen]),
            dates=dates,
            tables=np.array(tables, float).reshape(len(tables), size, size),
        )

    def add(self, totals: Totals) -> None:
        self.totals = totals if self._is_empty else self.totals.plus(totals)
        self._is_empty = False


def changed_or_not(tile: History) -> np.ndarray:
    """Return (rows, cols) indices: 0 unchanged, 1 changed and -1 not mapped."""
    return tile.mapped.astype(np.int16) + tile.changed - 1


def certainty(tile: History) -> np.ndarray:
    """Return (rows, cols) indices in the legend `CERTAINTY`."""
    return changed_or_not(tile) + tile.uncertain.any(axis=0)


class _PackedTile(NamedTuple):
    mapped: np.ndarray  # a bit for each pixel
    changed: np.ndarray
    ends: np.ndarray  # (2, changed pixels): the classes on the first date and on the last


class TransitionStore(Sink):
    """Keeps the changed pixels of each tile, packed.

    The map of transitions can be written only after the last tile, because its legend holds the
    transitions that occur.
    """

    def __init__(self, n_classes: int) -> None:
        self._tiles: dict[Window, _PackedTile] = {}
        self._pixels = np.zeros((n_classes, n_classes), np.int64)  # by first class and last

    def prepare(self, tile: History) -> tuple[Window, _PackedTile]:
        assert tile.classes is not None
        ends = np.array([tile.classes[0][tile.changed], tile.classes[-1][tile.changed]], np.uint8)
        return tile.window, _PackedTile(np.packbits(tile.mapped), np.packbits(tile.changed), ends)

    def add(self, prepared: tuple[Window, _PackedTile]) -> None:
        window, packed = prepared
        self._tiles[window] = packed
        np.add.at(self._pixels, tuple(packed.ends), 1)

    def legend(self, table: FromTo) -> tuple[Legend, np.ndarray]:
        """Return the change map's legend, and the (classes, classes) index of each transition."""
        classes = [UNCHANGED, *(transition.land for transition in table.transitions)]
        index_of_class = {land: index for index, land in enumerate(table.legend.classes)}
        lookup = np.full(table.hectares.shape, len(classes), np.int16)
        for index, transition in enumerate(table.transitions, start=1):
            lookup[index_of_class[transition.before], index_of_class[transition.after]] = index
        if self._pixels.trace():
            classes.append(table.returned)
        return Legend(tuple(classes)), lookup

    def areas(self, table: FromTo, totals: Totals) -> ClassAreas:
        """Return the areas of the classes in the change map's legend."""
        # Transitions are listed row by row, as a mask lists its cells.
        occurs = (table.hectares > 0) & ~np.eye(len(self._pixels), dtype=bool)
        pixels = [totals.areas.pixels[0], *self._pixels[occurs]]
        hectares = [totals.areas.hectares[0], *table.hectares[occurs]]
        if self._pixels.trace():
            pixels.append(self._pixels.trace())
            hectares.append(totals.areas.hectares[1] - table.hectares[occurs].sum())
        return replace(totals.areas, pixels=np.array(pixels), hectares=np.array(hectares))

    def read_tile(self, lookup: np.ndarray, window: Window) -> MapTile:
        """Return one of the tiles that were added, as indices in the change map's legend."""
        packed = self._tiles[window]
        count = window.shape[0] * window.shape[1]
        indices = np.unpackbits(packed.mapped, count=count).astype(np.int16) - 1
        changed = np.unpackbits(packed.changed, count=count).view(bool)
        indices[changed] = lookup[packed.ends[0], packed.ends[1]]
        return MapTile(window, indices.reshape(window.shape))
