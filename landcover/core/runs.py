"""The rasteriser of labels, zones, study areas and masks: it cuts polygons into runs of pixels.

A polygon covers the pixels whose centres lie inside it. A centre on its left or top edge is
inside, and one on its right or bottom edge is outside, so neighbours never share a pixel.

GDAL's rasteriser gives a centre on a level edge to both neighbours, keeps only one polygon where
several overlap, and takes time in proportion to corners times rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window


class Runs(NamedTuple):
    """Stretches of pixels along rows. A run covers the columns from its start up to its end."""

    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray  # the first column past each run
    owners: np.ndarray  # the number of the shape that each run belongs to

    @classmethod
    def joined(cls, *parts: Runs) -> Runs:
        """Return the runs of all parts, one part after the other."""
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray | slice) -> Runs:
        """Return the runs that a mask, a slice or an array of indices chooses."""
        return Runs(*(column[chosen] for column in self))

    def in_window(self, window: Window) -> Runs:
        """Return the parts of the runs that lie in a window. The runs must be sorted by row."""
        # Limits of another type would make NumPy convert all the rows.
        limits = np.array([window.top, window.bottom], self.rows.dtype)
        first, last = np.searchsorted(self.rows, limits)
        runs = self.take(slice(first, last))
        starts = runs.starts.clip(window.left, window.right)
        ends = runs.ends.clip(window.left, window.right)
        return Runs(runs.rows, starts, ends, runs.owners).take(starts < ends)

    def mask(self, window: Window) -> np.ndarray:
        """Return a (rows, cols) array that is True under the runs, which must lie in the window."""
        height, width = window.shape
        if not len(self.rows):
            return np.zeros(window.shape, bool)
        row_offsets = (self.rows - window.top) * width - window.left
        order = np.argsort(row_offsets + self.starts)
        starts = (row_offsets + self.starts)[order]
        ends = np.maximum.accumulate((row_offsets + self.ends)[order])
        # Where runs overlap, the later one begins where the earlier ones end.
        starts[1:] = np.maximum(starts[1:], ends[:-1])
        borders = np.column_stack([starts, ends]).ravel()
        lengths = np.diff(borders, prepend=0, append=height * width)
        is_run = np.arange(len(lengths)) % 2 == 1
        return np.repeat(is_run, lengths).reshape(window.shape)


class Edges(NamedTuple):
    """The edges of polygons, in fractional columns (x) and rows (y).

    Each edge points downwards, so two polygons that share it compute the very same crossings.
    """

    top_x: np.ndarray
    top_y: np.ndarray
    bottom_x: np.ndarray
    bottom_y: np.ndarray
    owners: np.ndarray  # the number of each edge's polygon

    @classmethod
    def of_rings(cls, x: np.ndarray, y: np.ndarray, rings: np.ndarray, owners: np.ndarray) -> Edges:
        """Return the edges of closed rings, given each corner's position, ring and polygon.

        Edges that cross no row of pixel centres are left out, since they bound no run.
        """
        crosses_a_row = np.diff(np.ceil(y - 0.5)) != 0
        first = np.flatnonzero(crosses_a_row & (np.diff(rings) == 0))
        points_down = y[first] < y[first + 1]
        top = np.where(points_down, first, first + 1)
        bottom = np.where(points_down, first + 1, first)
        return cls(x[top], y[top], x[bottom], y[bottom], owners[top])

    def take(self, chosen: np.ndarray) -> Edges:
        """Return the edges that a mask or an array of indices chooses."""
        return Edges(*(column[chosen] for column in self))

    def runs(self, window: Window) -> Runs:
        """Return the pixels of a window that each polygon covers, by row, polygon and column."""
        edge_numbers, rows = expand_ranges(
            next_centre(self.top_y, window.top, window.bottom),
            next_centre(self.bottom_y, window.top, window.bottom),
        )
        top_x, top_y, bottom_x, bottom_y, owners = self.take(edge_numbers)
        crossings = top_x + (rows + 0.5 - top_y) * (bottom_x - top_x) / (bottom_y - top_y)
        cols = next_centre(crossings, window.left, window.right)
        # The even-odd rule: along a row, the crossings enter and leave a polygon in turn.
        order = np.lexsort((cols, owners, rows))
        enters = order[::2]
        leaves = order[1::2]
        runs = Runs(rows[enters], cols[enters], cols[leaves], owners[enters])
        return runs.take(runs.starts < runs.ends)


def next_centre(positions: np.ndarray, lowest: int, highest: int) -> np.ndarray:
    """Return the first pixel whose centre is at or past each position, within the limits."""
    return np.ceil(positions - 0.5).clip(lowest, highest).astype(np.int64)


def expand_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every integer of every range, the number of its range and the integer.

    >>> expand_ranges(np.array([4, 0]), np.array([6, 1]))
    (array([0, 0, 1]), array([4, 5, 0]))
    """
    lengths = ends - starts
    range_numbers = np.repeat(np.arange(len(starts)), lengths)
    offsets = ends - lengths.cumsum()
    return range_numbers, np.arange(len(range_numbers)) + offsets[range_numbers]
