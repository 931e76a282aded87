"""Exact nearest neighbours.

Where distances tie, scikit-learn's answer depends on the number of threads. This one does not.
"""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import ThreadpoolController

_MAX_TREE_FEATURES = 9
_MIN_THREADED_ROWS = 5_000
# A block of this size stays in the processor's cache.
_BLOCK_ROWS = 256
_BLOCK_COLUMNS = 512


def _pools(api: str) -> ThreadpoolController:
    # Importing scikit-learn loads OpenMP, so the search must be repeated after that.
    return _find_pools(api, sklearn_loaded="sklearn" in sys.modules)


@cache
def _find_pools(api: str, sklearn_loaded: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)  # finding the libraries takes milliseconds


def one_openmp_thread() -> AbstractContextManager[object]:
    """Limit scikit-learn to one thread, since its sums and its ties vary with their number."""
    return _pools("openmp").limit(limits=1)


def nearest_others(x: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of each row's `k` nearest other rows, as (rows, k), nearest first.

    `x` is (rows, features).
    A large table is searched on as many threads as scikit-learn would use.
    """
    if not 0 < k < len(x):
        raise ValueError(f"{len(x)} rows cannot each have {k} neighbours.")
    threads = 1
    if len(x) >= _MIN_THREADED_ROWS:
        threads = min((pool["num_threads"] for pool in _pools("openmp").info()), default=1)
    if x.shape[1] <= _MAX_TREE_FEATURES:
        return _by_tree(x, k, threads)
    return _by_blocks(x, k, threads)


def _by_tree(x: np.ndarray, k: int, threads: int) -> np.ndarray:
    tree = KDTree(x, leafsize=32, balanced_tree=False)
    nearest = np.empty((len(x), k + 1), np.intp)
    # Querying in the tree's own order makes good use of the processor's cache.
    _, indices = tree.query(x[tree.indices], k + 1, workers=threads)
    nearest[tree.indices] = indices
    is_self = nearest == np.arange(len(x))[:, None]
    # A row with many duplicates may be missing from its own list. Then the last entry is dropped.
    is_self[~is_self.any(axis=1), -1] = True
    return nearest[~is_self].reshape(len(x), k)


def _by_blocks(x: np.ndarray, k: int, threads: int) -> np.ndarray:
    """Screen all pairs with a float32 matrix product, and measure exactly the few that pass."""
    from landcover.learning._neighbour_kernels import keep_nearest

    x = np.ascontiguousarray(x, np.float64) - np.median(x, axis=0)
    # Scaling by a power of two brings the values into float32's range with no rounding.
    _, exponent = np.frexp(np.abs(x).max())
    x = np.ldexp(x, -exponent)
    # |p − q|² = |p|² + |q|² − 2 p·q, less the most that rounding and underflow can add.
    rounding = 2 * (x.shape[1] + 4) * float(np.finfo(np.float32).eps)
    norms = (x**2).sum(axis=1) * (1 - rounding) - 1e-30
    queries = np.column_stack([-2 * x, norms, np.ones(len(x))]).astype(np.float32)
    others = np.column_stack([x, np.ones(len(x)), norms]).astype(np.float32)
    distances = np.full((len(x), k), np.inf)
    nearest = np.zeros((len(x), k), np.intp)

    def search(top: int) -> None:
        for left in range(0, len(x), _BLOCK_COLUMNS):
            bounds = queries[top : top + _BLOCK_ROWS] @ others[left : left + _BLOCK_COLUMNS].T
            keep_nearest(x, bounds, top, left, distances, nearest)

    tops = range(0, len(x), _BLOCK_ROWS)
    if threads == 1:
        for top in tops:
            search(top)
    else:
        with _pools("blas").limit(limits=1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(search, tops))
    return nearest
