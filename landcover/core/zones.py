"""Districts on a grid.

A pixel belongs to the smallest zone that holds its centre, so the zones add up to the whole map.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.grid import Window
from landcover.core.runs import Runs

NO_ZONE = "(no zone)"


class ZoneTile(NamedTuple):
    """The zones of a window. `present[local]` is each pixel's index among the zones' names."""

    present: np.ndarray  # the zones that reach the window, and then NO_ZONE
    local: np.ndarray  # (rows, cols) indices into `present`
    shared: np.ndarray  # (rows, cols), True where several zones overlap
    overlaps: np.ndarray  # (n, 2): a zone, and a zone that it takes pixels from

    def at(self, cells: np.ndarray) -> np.ndarray:
        """Return the zones of pixels, which are given by their flat index in the window."""
        return self.present[self.local.take(cells)]


@dataclass(frozen=True, eq=False)
class Zones:
    """Named zones, as runs of pixels whose owners are indices into `names`."""

    names: list[str]  # the last is NO_ZONE
    runs: Runs  # by row; within a row, the earlier run takes any pixel that two share
    files: tuple[Path, ...]
    notes: list[str]
    warnings: list[str]

    def burn(self, window: Window) -> ZoneTile:
        """Return the zone of each pixel of a window."""
        runs = self.runs.in_window(window)
        present, local_owners = np.unique(runs.owners, return_inverse=True)
        no_zone = len(present)
        local = np.full(window.shape, no_zone, np.int32)
        shared = np.zeros(window.shape, bool)
        row_offsets = (runs.rows - window.top).astype(np.int64) * window.shape[1] - window.left
        pairs = _paint(
            row_offsets + runs.starts,
            row_offsets + runs.ends,
            local_owners,
            no_zone,
            local.ravel(),
            shared.ravel(),
        )
        holders, losers = np.divmod(np.unique(pairs), max(no_zone, 1))
        overlaps = present[np.column_stack([holders, losers])]
        return ZoneTile(np.append(present, len(self.names) - 1), local, shared, overlaps)


@kernel
def _paint(
    starts: np.ndarray,
    ends: np.ndarray,
    owners: np.ndarray,
    no_zone: int,
    zones: np.ndarray,
    shared: np.ndarray,
) -> np.ndarray:
    """Give each run the pixels of the flat array `zones` that are in no zone yet.

    Returns the pairs of zones that overlap, each as `holder * no_zone + loser`.
    """
    pairs = set()
    for run in range(len(starts)):
        owner = owners[run]
        last_holder = -1
        for cell in range(starts[run], ends[run]):
            holder = zones[cell]
            if holder == no_zone:
                zones[cell] = owner
            elif holder != owner:
                shared[cell] = True
                if holder != last_holder:
                    pairs.add(holder * no_zone + owner)
                    last_holder = holder
    return np.array(list(pairs))
