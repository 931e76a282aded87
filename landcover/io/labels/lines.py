"""The pixels that a labelled line runs through."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from landcover.core.grid import Grid
from landcover.core.runs import Runs, expand_ranges, next_centre
from landcover.io.projecting import to_pixels

# Pixels before the grid are moved to here, which is too far to be a neighbour of any pixel on it.
_BEFORE_GRID = -2


def line_runs(lines: np.ndarray, crs: Any, grid: Grid) -> Runs:
    """Return a thin, 8-connected chain of pixels for each line. Owners index `lines`.

    An edge gets one pixel in each row or in each column, whichever it crosses more of.
    """
    if not len(lines):
        return Runs(*np.empty((4, 0), np.int64))
    corners, owners = shapely.get_coordinates(lines, return_index=True)
    corners = np.array(to_pixels(corners[:, 0], corners[:, 1], crs, grid, owners))
    is_finite = np.isfinite(corners).all(axis=0)
    edges = np.flatnonzero((owners[:-1] == owners[1:]) & is_finite[:-1] & is_finite[1:])
    # Only the stretch beside the grid is walked, so that the rest of a long line costs nothing.
    limit = max(grid.width, grid.height) + 1
    steps, edge_numbers, fractions = _steps_along(corners[:, edges], corners[:, edges + 1], limit)

    # In walking order, each corner comes before the steps of the edge that begins at it.
    positions = np.hstack([corners[:, is_finite], steps])
    corner_numbers = np.concatenate([np.flatnonzero(is_finite), edges[edge_numbers]])
    fractions = np.concatenate([np.full(is_finite.sum(), -1), fractions])
    order = np.lexsort((fractions, corner_numbers))
    cols, rows = np.floor(positions[:, order]).clip(_BEFORE_GRID, limit).astype(np.int64)

    chain = _thinned(np.array([rows, cols, owners[corner_numbers[order]]]))
    rows, cols, _ = chain
    rows, cols, owners = np.unique(chain[:, grid.window.holds(rows, cols)], axis=1)
    return Runs(rows, cols, cols + 1, owners)


def _steps_along(
    starts: np.ndarray, ends: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take a step at each pixel centre along the longer axis of each edge, from 0 to `limit`.

    `starts` and `ends` are (2, edges) columns and rows. Returns the (2, steps) positions, the
    edge of each step, and the fraction of that edge at which it lies.
    """
    long_axes = np.abs(ends - starts).argmax(axis=0)
    start = np.choose(long_axes, starts)
    end = np.choose(long_axes, ends)
    edges, pixels = expand_ranges(
        next_centre(np.minimum(start, end), 0, limit), next_centre(np.maximum(start, end), 0, limit)
    )
    fractions = (pixels + 0.5 - start[edges]) / (end - start)[edges]
    steps = starts[:, edges] + fractions * (ends - starts)[:, edges]
    steps[long_axes[edges], np.arange(len(edges))] = pixels
    return steps, edges, fractions


def _thinned(chain: np.ndarray) -> np.ndarray:
    """Drop repeated pixels, and pixels that fill the corner between two diagonal neighbours.

    `chain` is (3, pixels): rows, columns and owners, in walking order.
    """
    is_new = np.diff(chain, prepend=_BEFORE_GRID - 1).any(axis=0)
    chain = chain[:, is_new]
    row_gap, col_gap, owner_gap = np.abs(chain[:, 2:] - chain[:, :-2])
    is_corner = np.zeros(chain.shape[1], bool)
    is_corner[1:-1] = (row_gap == 1) & (col_gap == 1) & (owner_gap == 0)
    # On a staircase every pixel is such a corner, and every second one must stay.
    numbers = np.arange(chain.shape[1])
    last_straight = np.maximum.accumulate(np.where(is_corner, 0, numbers))
    return chain[:, (numbers - last_straight) % 2 == 0]
