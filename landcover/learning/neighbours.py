"""Nearest neighbours that do not depend on the number of threads."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import ThreadpoolController


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")  # finding the libraries takes milliseconds


def one_openmp_thread() -> AbstractContextManager[object]:
    """Hold scikit-learn to the calling thread: its sums, and its ties between neighbours, vary with the threads."""
    return _openmp().limit(limits=1)


def nearest_others(x: np.ndarray, k: int) -> np.ndarray:
    """For each row, the indices of the `k` other rows nearest to it."""
    with one_openmp_thread():
        return NearestNeighbors(n_neighbors=k).fit(x).kneighbors(return_distance=False)
