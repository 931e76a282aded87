"""Multiresolution region merging (Baatz and Schäpe 2000)."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from landcover.core.patch import LANES, WEIGHT_LANE, in_lanes
from landcover.segmentation import _kernels

_LARGEST_KEPT = 500_000  # pixels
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
    """Label the objects of a patch's `blocks` of bands, from 0 in raster order; -1 where not `valid`.

    Two neighbours merge when each is the other's cheapest and the cost, on bands multiplied by `gains`, is below
    `scale` squared. A region under `min_size` pixels merges at any cost. `rounds` and `max_side`, the longest side
    of an object's box, bound how far a pixel's influence reaches. `origin` places the first pixel on the ground.
    Each block has its own gains, and adds to the cost only over the pixels at which it has data.
    """
    lane_gains = np.array([in_lanes(block_gains) for block_gains in gains])
    if any(block.shape != (*valid.shape, LANES) for block in blocks) or lane_gains.shape != (
        len(blocks),
        LANES,
    ):
        raise ValueError(
            f"Each block must be {(*valid.shape, LANES)} and have a gain for each band."
        )
    lane_gains[:, WEIGHT_LANE] = 1
    weights = tuple(map(np.float32, (1 - shape, shape * compactness, shape * (1 - compactness))))
    limits = tuple(map(np.float32, (scale**2, min_size, max_side)))
    pixels = np.count_nonzero(valid)
    labels = np.empty(valid.shape, np.int32)
    regions, edges, spare, best = _workspace(
        int(pixels), _kernels.SPECTRA + _kernels.BLOCK * len(blocks)
    )
    keys = spare.reshape(-1).view(np.int64)
    count, edge_count = _kernels.seed_regions(
        blocks, valid, lane_gains, origin, weights, labels, regions, edges
    )
    renumberings = []
    for _ in range(rounds):
        into = np.empty(count, np.int32)
        count = _kernels.merge_cheapest(
            blocks, regions[:count], edges[:edge_count], weights, limits, keys, best, into
        )
        if count == len(into):
            break
        edge_count = _kernels.rejoin_edges(
            edges[:edge_count], into, count, spare, best.view(np.int32)
        )
        renumberings.append(into)
    final = np.arange(count, dtype=np.int32)
    for into in reversed(renumberings):
        final = final.take(into)
    return np.append(final, np.int32(-1)).take(labels)


def _workspace(pixels: int, row_width: int) -> tuple[np.ndarray, ...]:
    """Regions, edges, spare edges and best keys. A thread keeps them: fresh memory costs a tenth of the time."""
    arrays = getattr(_kept, "arrays", None)
    if arrays is None or len(arrays[0]) < pixels or arrays[0].shape[1] != row_width:
        edges, spare = np.empty((2, 2 * pixels, 3), np.int32)
        arrays = (
            np.empty((pixels, row_width), np.float32),
            edges,
            spare,
            np.empty(pixels + 1, np.int64),
        )
        _kept.arrays = arrays if pixels <= _LARGEST_KEPT else None
    return arrays
