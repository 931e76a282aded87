"""Multiresolution region merging (Baatz and Schäpe 2000)."""

from __future__ import annotations

import threading

import numpy as np

from landcover.segmentation import _kernels

_LARGEST_KEPT = 500_000  # pixels
_kept = threading.local()


def merge_regions(
    spectra: np.ndarray,
    valid: np.ndarray,
    gains: np.ndarray,
    *,
    scale: float,
    shape: float,
    compactness: float,
    rounds: int,
    min_size: float,
    max_side: int,
    origin: tuple[int, int] = (0, 0),
) -> np.ndarray:
    """Label the objects of `spectra`, float32 (rows, cols, 8), from 0 in raster order; -1 where not `valid`.

    Two neighbours merge when each is the other's cheapest and the cost, on bands multiplied by `gains`, is below
    `scale` squared. A region under `min_size` pixels merges at any cost. `rounds` and `max_side`, the longest side
    of an object's box, bound how far a pixel's influence reaches. `origin` places the first pixel on the ground.
    """
    if spectra.shape != (*valid.shape, 8) or gains.shape != (8,):
        raise ValueError(f"Expected spectra of {(*valid.shape, 8)} and 8 gains, got {spectra.shape}, {gains.shape}.")
    weights = tuple(map(np.float32, (1 - shape, shape * compactness, shape * (1 - compactness))))
    limits = tuple(map(np.float32, (scale**2, min_size, max_side)))
    pixels = np.count_nonzero(valid)
    labels, (regions, edges, spare, best) = np.empty(valid.shape, np.int32), _workspace(int(pixels))
    keys = spare.reshape(-1).view(np.int64)
    count, edge_count = _kernels.seed_regions(spectra, valid, gains, origin, weights, labels, regions, edges)
    renumberings = []
    for _ in range(rounds):
        into = np.empty(count, np.int32)
        count = _kernels.merge_cheapest(regions[:count], edges[:edge_count], weights, limits, keys, best, into)
        if count == len(into):
            break
        edge_count = _kernels.rejoin_edges(edges[:edge_count], into, count, spare, best.view(np.int32))
        renumberings.append(into)
    final = np.arange(count, dtype=np.int32)
    for into in reversed(renumberings):
        final = final.take(into)
    return np.append(final, np.int32(-1)).take(labels)


def _workspace(pixels: int) -> tuple[np.ndarray, ...]:
    """Regions, edges, spare edges and best keys. A thread keeps them: fresh memory costs a tenth of the time."""
    arrays = getattr(_kept, "arrays", None)
    if arrays is None or len(arrays[0]) < pixels:
        edges, spare = np.empty((2, 2 * pixels, 3), np.int32)
        arrays = np.empty((pixels, _kernels.ROW), np.float32), edges, spare, np.empty(pixels + 1, np.int64)
        _kept.arrays = arrays if pixels <= _LARGEST_KEPT else None
    return arrays
