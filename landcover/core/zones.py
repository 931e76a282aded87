"""Districts on a grid. A pixel belongs to the smallest zone that holds its centre, so zones add up to the whole."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.grid import Grid, Window

NO_ZONE = "(no zone)"


class Runs(NamedTuple):
    """Stretches of pixels in one row of one zone, ends excluded, in order of row and then of precedence."""

    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    zones: np.ndarray

    @classmethod
    def of(
        cls,
        corners: np.ndarray,
        rings: np.ndarray,
        polygons: np.ndarray,
        zones: np.ndarray,
        grid: Grid,
    ) -> Runs:
        """The pixels whose centres lie in polygons, of which the earlier take precedence.

        `corners` are (n, 2) columns and rows along closed rings. `rings` gives each corner's ring, `polygons` each
        ring's polygon, and `zones` each polygon's zone. GDAL would burn an edge through pixel centres for both sides,
        and takes time in proportion to corners times rows.
        """
        next_row = np.ceil(corners[:, 1] - 0.5).clip(0, grid.height).astype(np.int32)
        spans = np.abs(np.diff(next_row)) * (np.diff(rings) == 0)
        edges = np.repeat(np.arange(len(spans)), spans)
        # Every edge is followed downwards, so that neighbours find the very same crossing.
        rising = next_row[edges] > next_row[edges + 1]
        upper, lower = edges + rising, edges + ~rising
        rows = next_row[upper] + np.arange(len(edges)) - (np.cumsum(spans) - spans)[edges]
        (x0, y0), (x1, y1) = corners[upper].T, corners[lower].T
        cols = np.floor(x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0) + 0.5).clip(0, grid.width)
        owners = polygons[rings[edges]]
        enter, leave = np.lexsort((cols, owners, rows)).reshape(-1, 2).T
        columns = rows[enter], cols[enter], cols[leave], zones[owners[enter]]
        return cls(*(column.astype(np.int32) for column in columns))


class ZoneTile(NamedTuple):
    """The zones of a window: `present[local]` is each pixel's index among the names."""

    present: np.ndarray
    local: np.ndarray
    shared: np.ndarray  # True where several zones overlap
    overlaps: np.ndarray  # (n, 2): a zone, and one that it takes ground from

    def at(self, cells: np.ndarray) -> np.ndarray:
        """The zones of pixels, by their flat index."""
        return self.present[self.local.take(cells)]


@dataclass(frozen=True, eq=False)
class Zones:
    names: list[str]  # the last is NO_ZONE
    runs: Runs
    files: tuple[Path, ...]
    notes: list[str]
    warnings: list[str]

    def burn(self, window: Window) -> ZoneTile:
        first, last = np.searchsorted(
            self.runs.rows, np.array([window.top, window.bottom], np.int32)
        )
        rows, starts, ends, zones = (column[first:last] for column in self.runs)
        starts, ends = (
            cols.clip(window.left, window.right) - window.left for cols in (starts, ends)
        )
        here = ends > starts
        present, owners = np.unique(zones[here], return_inverse=True)
        local, shared = np.full(window.shape, len(present), np.int32), np.zeros(window.shape, bool)
        offsets = (rows[here] - window.top).astype(np.int64) * window.shape[1]
        pairs = _paint(
            offsets + starts[here],
            offsets + ends[here],
            owners,
            len(present),
            local.ravel(),
            shared.ravel(),
        )
        overlaps = present[np.column_stack(np.divmod(np.unique(pairs), max(len(present), 1)))]
        return ZoneTile(np.append(present, len(self.names) - 1), local, shared, overlaps)


@kernel
def _paint(
    starts: np.ndarray,
    ends: np.ndarray,
    owners: np.ndarray,
    free: int,
    zones: np.ndarray,
    shared: np.ndarray,
) -> np.ndarray:
    """Give each run the pixels that are still `free`. Returns overlaps as `holder * free + loser`."""
    pairs = set()
    for run in range(len(starts)):
        owner, last = owners[run], -1
        for cell in range(starts[run], ends[run]):
            holder = zones[cell]
            if holder == free:
                zones[cell] = owner
            elif holder != owner:
                shared[cell] = True
                if holder != last:
                    pairs.add(holder * free + owner)
                    last = holder
    return np.array(list(pairs))
