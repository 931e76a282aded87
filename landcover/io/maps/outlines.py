"""Tracing the outlines of objects along pixel edges."""

from __future__ import annotations

import numpy as np

from landcover._numba.lanes import kernel

# Edges are walked east, south, west or north with the object on the right. For each heading: the step to the next
# pixel, and the corner of a pixel at which its edge ends.
_STEP_ROW, _STEP_COL = (0, 1, 0, -1), (1, 0, -1, 0)
_END_ROW, _END_COL = (0, 1, 1, 0), (1, 1, 0, 0)


@kernel
def trace_rings(padded: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corners (column, row) of all rings, where each ring starts among them, and where each object's rings start.

    `padded` has a border of -1. `order` lists its objects' pixels as flat indices, by object and then row by row, so
    that an object's shell comes before its holes.
    """
    # A pixel has four edges and starts at most one ring, whose first corner is repeated.
    corners = np.empty((5 * len(order), 2), np.int32)
    rings, objects = np.zeros(len(order) + 1, np.int64), np.zeros(padded.max() + 2, np.int64)
    walked = np.zeros(padded.shape, np.bool_)
    ring = 0
    for pixel in order:
        row, col = divmod(pixel, padded.shape[1])
        if padded[row - 1, col] != padded[row, col] and not walked[row, col]:
            rings[ring + 1] = _trace_ring(padded, walked, row, col, corners, rings[ring])
            ring += 1
            objects[padded[row, col] + 1] = ring
    return corners[: rings[ring]], rings[: ring + 1], objects


@kernel
def _trace_ring(
    padded: np.ndarray, walked: np.ndarray, top: int, left: int, corners: np.ndarray, start: int
) -> int:
    """Walk from a pixel's top edge back to it, marking the top edges passed. Returns the new count of corners."""
    label, row, col, heading, count = padded[top, left], top, left, 0, start
    while True:
        if heading == 0:
            walked[row, col] = True
        outward = (heading + 3) % 4
        ahead_row, ahead_col = row + _STEP_ROW[heading], col + _STEP_COL[heading]
        across_row, across_col = ahead_row + _STEP_ROW[outward], ahead_col + _STEP_COL[outward]
        beside, across = (
            padded[row + _STEP_ROW[outward], col + _STEP_COL[outward]],
            padded[across_row, across_col],
        )
        straight = padded[ahead_row, ahead_col] == label
        # Neighbours must share their corners. Beside -1 the neighbours are in another tile, so every corner is kept.
        if not straight or across != beside or beside < 0:
            corners[count, 0], corners[count, 1] = col + _END_COL[heading], row + _END_ROW[heading]
            count += 1
        # Turning outward first keeps a ring from touching itself where the object meets itself at a corner.
        if across == label:
            row, col, heading = across_row, across_col, outward
        elif straight:
            row, col = ahead_row, ahead_col
        else:
            heading = (heading + 1) % 4
        if row == top and col == left and heading == 0:
            corners[count, 0], corners[count, 1] = corners[start, 0], corners[start, 1]
            return count + 1
