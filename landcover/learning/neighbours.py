"""Exact nearest neighbours that do not depend on the number of threads, as scikit-learn's do where distances tie."""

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
_BLOCK_ROWS, _BLOCK_COLUMNS = 256, 512  # a block of bounds stays in the processor's cache


def _pools(api: str) -> ThreadpoolController:
    return _find_pools(api, "sklearn" in sys.modules)  # which brings OpenMP


@cache
def _find_pools(api: str, _: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)  # finding the libraries takes milliseconds


def one_openmp_thread() -> AbstractContextManager[object]:
    """Hold scikit-learn to the calling thread: its sums, and its ties between neighbours, vary with the threads."""
    return _pools("openmp").limit(limits=1)


def nearest_others(x: np.ndarray, k: int) -> np.ndarray:
    """For each row of `x` (rows, features), the indices of the `k` other rows nearest to it, nearest first.

    A large table is searched on as many threads as scikit-learn would use.
    """
    if not 0 < k < len(x):
        raise ValueError(f"{len(x)} rows cannot each have {k} neighbours.")
    threads = 1
    if len(x) >= _MIN_THREADED_ROWS:
        threads = min((pool["num_threads"] for pool in _pools("openmp").info()), default=1)
    return (_by_tree if x.shape[1] <= _MAX_TREE_FEATURES else _by_blocks)(x, k, threads)


def _by_tree(x: np.ndarray, k: int, threads: int) -> np.ndarray:
    tree = KDTree(x, leafsize=32, balanced_tree=False)
    nearest = np.empty((len(x), k + 1), np.intp)
    nearest[tree.indices] = tree.query(x[tree.indices], k + 1, workers=threads)[
        1
    ]  # in an order that suits the cache
    is_self = nearest == np.arange(len(x))[:, None]
    is_self[~is_self.any(axis=1), -1] = (
        True  # a row can be crowded out of its own list by its copies
    )
    return nearest[~is_self].reshape(len(x), k)


def _by_blocks(x: np.ndarray, k: int, threads: int) -> np.ndarray:
    """One float32 matrix product bounds the distances from below; the few pairs that pass are measured in full."""
    from landcover.learning._neighbour_kernels import keep_nearest

    x = np.ascontiguousarray(x, np.float64) - np.median(x, axis=0)
    x = np.ldexp(x, -np.frexp(np.abs(x).max())[1])  # into float32's range, with no rounding
    # |p − q|² = |p|² + |q|² − 2 p·q, less the most that rounding and underflow can add.
    norms = (x**2).sum(axis=1) * (
        1 - 2 * (x.shape[1] + 4) * float(np.finfo(np.float32).eps)
    ) - 1e-30
    queries = np.column_stack([-2 * x, norms, np.ones(len(x))]).astype(np.float32)
    others = np.column_stack([x, np.ones(len(x)), norms]).astype(np.float32)
    distances, nearest = np.full((len(x), k), np.inf), np.zeros((len(x), k), np.intp)

    def search(top: int) -> None:
        for left in range(0, len(x), _BLOCK_COLUMNS):
            bounds = queries[top : top + _BLOCK_ROWS] @ others[left : left + _BLOCK_COLUMNS].T
            keep_nearest(x, bounds, top, left, distances, nearest)

    tops = range(0, len(x), _BLOCK_ROWS)
    if threads == 1:
        list(map(search, tops))
    else:
        with _pools("blas").limit(limits=1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(search, tops))
    return nearest
