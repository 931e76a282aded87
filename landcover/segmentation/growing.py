"""Growing the object under a point into a patch of one cover, which one click can label."""

from __future__ import annotations

import numpy as np

from landcover.core.patch import BLOCK_BANDS, Patch
from landcover.segmentation.segmenter import TYPICAL_STEP, Segmenter

# Many small labels train better than a few large ones, and a small patch is checked at a glance.
MOST_PIXELS = 150


def grow_patch(patch: Patch, segmenter: Segmenter, row: int, col: int) -> np.ndarray:
    """Return a (rows, cols) mask of the patch around a valid pixel. The patch is 4-connected.

    It starts as the pixel's object. A neighbouring object joins if its mean differs from that of
    the patch so far by no more than neighbouring pixels typically do in this scene. The nearest
    join first, until the patch has `MOST_PIXELS`.
    """
    objects = segmenter(patch)
    means = _object_means(patch, segmenter, objects)
    limit = np.count_nonzero(segmenter.gains) * TYPICAL_STEP**2  # on the sum over the bands
    rows, cols = np.indices(objects.shape)
    distances = np.hypot(rows - row, cols - col)

    grown = objects == objects[row, col]
    while np.count_nonzero(grown) < MOST_PIXELS:
        patch_mean = means[objects[grown]].mean(axis=0)
        is_alike = np.square(means - patch_mean).sum(axis=1) <= limit
        candidates = _beside(grown) & patch.valid & is_alike[objects]
        if not candidates.any():
            break
        nearest = objects[candidates][distances[candidates].argmin()]
        grown |= objects == nearest
    return grown


def _object_means(patch: Patch, segmenter: Segmenter, objects: np.ndarray) -> np.ndarray:
    """Return the (objects, bands) means of the reflective bands, multiplied by their gains."""
    valid = objects >= 0
    owners = objects[valid]
    blocks = patch.blocks[: len(segmenter.gains_by_date)]
    values = np.concatenate([block[valid][:, :BLOCK_BANDS] for block in blocks], axis=1)
    sums = np.column_stack([np.bincount(owners, band) for band in values.T])
    return sums / np.bincount(owners)[:, None] * segmenter.gains


def _beside(mask: np.ndarray) -> np.ndarray:
    """Return the pixels outside a mask that share an edge with it."""
    padded = np.pad(mask, 1)
    touching = padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
    return touching & ~mask
