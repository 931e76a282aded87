"""Multiresolution region merging (Baatz and Schäpe 2000)."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from landcover._numba.lanes import aligned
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
    regions, edges = _workspace(pixels, row_width)
    edge_count = _kernels.seed_regions(
        blocks, valid, lane_gains, origin, weights, labels, regions, edges
    )
    edges = edges[:edge_count]
    parents = np.arange(pixels, dtype=np.uint32)
    merged = np.empty(pixels, bool)
    best = np.empty(pixels, np.int64)
    # The first `count` of these are the edges that the next step works on.
    listed = np.arange(edge_count, dtype=np.uint32)
    count = edge_count
    for rounds_done in range(rounds):
        if rounds_done:
            edge_count, count = _kernels.redirect_edges(edges, parents, merged, listed)
            edges = edges[:edge_count]
            count = _kernels.join_edges(edges, listed[:count], pixels)
        _kernels.price_edges(blocks, regions, edges, listed[:count], weights, limits)
        count = _kernels.list_pairs(edges, best, listed)
        if not count:
            break
        _kernels.merge_pairs(blocks, regions, edges, listed[:count], parents, merged)
    _kernels.number_objects(parents, labels)
    return labels


def _workspace(pixels: int, row_width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return scratch arrays for at least so many regions, and for their edges.

    Each thread reuses its arrays, since fresh memory costs a tenth of the time.
    """
    arrays = getattr(_kept, "arrays", None)
    if arrays is None or len(arrays[0]) < pixels or arrays[0].shape[1] != row_width:
        arrays = (aligned((pixels, row_width)), np.empty(2 * pixels, _kernels.EDGE))
        _kept.arrays = arrays if pixels <= _LARGEST_KEPT else None
    return arrays
