"""Multiresolution region merging (Baatz and Schäpe 2000)."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from landcover.core.patch import LANES, WEIGHT_LANE, in_lanes
from landcover.segmentation import _kernels

_LARGEST_KEPT = 500_000  # pixels; the workspace of a larger patch is not kept for reuse
_kept = threading.local()


def merge_regions(
    blocks: tuple[np.ndarray, ...],
    valid: np.ndarray,
    gains: Sequence[Sequence[float]],
    *,
    scale: float,
    shape: float,
    compactness: float,
    rounds: int,
    min_size: float,
    max_side: int,
    origin: tuple[int, int] = (0, 0),
) -> np.ndarray:
    """Merge pixels into objects, and return their int32 (rows, cols) labels.

    Labels count from 0 in raster order, and are -1 where a pixel is not `valid`. Two neighbouring
    regions merge when each is the other's cheapest choice and the cost is below `scale` squared.

    Args:
        blocks: Blocks of bands from a `Patch`. A block adds to the cost only where it has data.
        gains: For each block, the factors by which its bands are multiplied.
        shape: The weight of shape against colour, from 0 to 1.
        compactness: The weight of compactness against smoothness, from 0 to 1.
        rounds: The most rounds of merging.
        min_size: A region with fewer pixels merges at any cost.
        max_side: The longest side of an object's bounding box, in pixels. With `rounds`, it limits
            how far a pixel's influence reaches.
        origin: The `Grid.ground_origin` of the first pixel, which is used to break ties.
    """
    lane_gains = np.array([in_lanes(block_gains) for block_gains in gains])
    block_shape = (*valid.shape, LANES)
    blocks_fit = all(block.shape == block_shape for block in blocks)
    if not blocks_fit or lane_gains.shape != (len(blocks), LANES):
        raise ValueError(f"Each block must be {block_shape} and have a gain for each band.")
    lane_gains[:, WEIGHT_LANE] = 1
    weights = (
        np.float32(1 - shape),  # colour
        np.float32(shape * compactness),  # compactness
        np.float32(shape * (1 - compactness)),  # smoothness
    )
    limits = (np.float32(scale**2), np.float32(min_size), np.float32(max_side))
    pixels = int(np.count_nonzero(valid))
    labels = np.empty(valid.shape, np.int32)
    row_width = _kernels.SPECTRA + _kernels.BLOCK * len(blocks)
    regions, edges, spare, best = _workspace(pixels, row_width)
    keys = spare.reshape(-1).view(np.int64)
    count, edge_count = _kernels.seed_regions(
        blocks, valid, lane_gains, origin, weights, labels, regions, edges
    )
    renumberings = []
    for _ in range(rounds):
        new_numbers = np.empty(count, np.int32)
        count = _kernels.merge_cheapest(
            blocks, regions[:count], edges[:edge_count], weights, limits, keys, best, new_numbers
        )
        if count == len(new_numbers):  # nothing merged
            break
        edge_count = _kernels.rejoin_edges(
            edges[:edge_count], new_numbers, count, spare, best.view(np.int32)
        )
        renumberings.append(new_numbers)
    final = np.arange(count, dtype=np.int32)
    for new_numbers in reversed(renumberings):
        final = final.take(new_numbers)
    # The label -1 picks the entry that is appended, and so stays -1.
    return np.append(final, np.int32(-1)).take(labels)


def _workspace(pixels: int, row_width: int) -> tuple[np.ndarray, ...]:
    """Return scratch arrays for regions, edges, spare edges and each region's best key.

    Each thread reuses its arrays, since fresh memory costs a tenth of the time.
    """
    arrays = getattr(_kept, "arrays", None)
    if arrays is None or len(arrays[0]) < pixels or arrays[0].shape[1] != row_width:
        edges, spare = np.empty((2, 2 * pixels, 3), np.int32)
        regions = np.empty((pixels, row_width), np.float32)
        best = np.empty(pixels + 1, np.int64)
        arrays = (regions, edges, spare, best)
        _kept.arrays = arrays if pixels <= _LARGEST_KEPT else None
    return arrays
