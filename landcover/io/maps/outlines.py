"""Tracing the outlines of objects along pixel edges."""

from __future__ import annotations

import numpy as np

from landcover._numba.lanes import kernel

# An edge is walked east, south, west or north, with the object on the right. These are, for each
# heading, the step to the next pixel and the corner of a pixel at which its edge ends.
_STEP_ROW = (0, 1, 0, -1)
_STEP_COL = (1, 0, -1, 0)
_END_ROW = (0, 1, 1, 0)
_END_COL = (1, 1, 0, 0)
_EAST = 0


@kernel
def trace_rings(padded: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Trace every ring of every object.

    `padded` is an image of objects with a border of -1. `order` lists the objects' pixels as flat
    indices, by object and then row by row, so that an object's shell comes before its holes.

    Returns the corners (column, row) of all rings, the index of each ring's first corner, and the
    index of each object's first ring.
    """
    # A pixel has four edges and starts at most one ring, whose first corner is repeated.
    corners = np.empty((5 * len(order), 2), np.int32)
    rings = np.zeros(len(order) + 1, np.int64)
    objects = np.zeros(padded.max() + 2, np.int64)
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
    """Walk from a pixel's top edge back to it, and mark the top edges that are passed.

    The ring's corners are stored from index `start`. Returns the index after the last.
    """
    label = padded[top, left]
    row = top
    col = left
    heading = _EAST
    count = start
    while True:
        if heading == _EAST:
            walked[row, col] = True
        outward = (heading + 3) % 4
        ahead_row = row + _STEP_ROW[heading]
        ahead_col = col + _STEP_COL[heading]
        diagonal_row = ahead_row + _STEP_ROW[outward]
        diagonal_col = ahead_col + _STEP_COL[outward]
        beside = padded[row + _STEP_ROW[outward], col + _STEP_COL[outward]]
        diagonal = padded[diagonal_row, diagonal_col]
        straight = padded[ahead_row, ahead_col] == label

        # Neighbours must share their corners. Beside -1, the neighbours may be in another tile, so
        # every corner is kept.
        if not straight or diagonal != beside or beside < 0:
            corners[count, 0] = col + _END_COL[heading]
            corners[count, 1] = row + _END_ROW[heading]
            count += 1

        # Turning outward first keeps a ring from touching itself where two pixels meet at a corner.
        if diagonal == label:
            row = diagonal_row
            col = diagonal_col
            heading = outward
        elif straight:
            row = ahead_row
            col = ahead_col
        else:
            heading = (heading + 1) % 4

        if row == top and col == left and heading == _EAST:
            corners[count, 0] = corners[start, 0]
            corners[count, 1] = corners[start, 1]
            return count + 1
