"""Joining the objects of overlapping tiles into one partition of the scene."""

from __future__ import annotations

import numpy as np

from landcover.grid import Window
from landcover.segmentation import _kernels
from landcover.segmentation.segmenter import connected


class Stitcher:
    """Give it the tiles row by row. An object belongs to the first tile that meets it, and is numbered from 1.

    Tiles nearly always agree on the objects that they share. Where they do not, the later tile keeps what is left of
    its object, so every pixel still lies in exactly one connected object.
    """

    def __init__(self) -> None:
        self.count = 0
        self._spilled = np.empty((3, 0), np.int64)  # row, column and id of pixels claimed for tiles still to come

    def claim(self, labels: np.ndarray, window: Window, core: Window, inside: np.ndarray) -> tuple[np.ndarray, ...]:
        """Take the unclaimed objects that touch `core`, cut to `inside`. `labels` covers the padded `window`.

        Returns the labels, recut so that each claimed object has one of its own; the labels claimed, in the order of
        their ids; and the ids of the core's pixels, 0 where there is no object.
        """
        ids = np.zeros(window.shape, np.uint32)
        rows, cols, earlier = self._spilled[:, window.holds(*self._spilled[:2])]
        ids[rows - window.top, cols - window.left] = earlier
        free = inside & (ids == 0)
        in_core = core.within(window)
        free[: in_core[0].start] = free[: in_core[0].stop, : in_core[1].start] = False
        labels = connected(labels * 2 + free)
        claimed = _kernels.claim_objects(labels, free, tuple(core.shift(-window.top, -window.left)), self.count, ids)
        core_ids = ids[in_core].copy()
        ids[in_core] = 0
        rows, cols = np.nonzero(ids > self.count)
        spilled = np.hstack([self._spilled, np.array([rows + window.top, cols + window.left, ids[rows, cols]])])
        self._spilled = spilled[:, spilled[0] >= core.top]
        self.count += len(claimed)
        return labels, claimed, core_ids
