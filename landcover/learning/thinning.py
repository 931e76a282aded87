"""Nearly the same SVM on fewer support vectors, since a map's time grows with their number."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
from scipy.linalg.lapack import dpstrf
from threadpoolctl import ThreadpoolController

from landcover.learning.svm import Svm

# Squared distances, in the kernel's space, within which a vector counts as spanned by those that are kept.
_SLACKS = (0.4, 0.25, 0.15, 0.1, 0.04, 0.01)
_RIDGE = 1e-6

THREAD_POOLS = ThreadpoolController()


@THREAD_POOLS.wrap(limits=1)  # so that the model is the same on any number of cores
def thin(svm: Svm, error: float) -> Svm:
    """Drop vectors that others of their class nearly span, and refit the weights by projection.

    For each pair of classes, the decisions on its support vectors move by at most `error`, as a root mean square.
    """
    support = svm.support.astype(np.float64)
    blocks = [np.arange(start, end) for start, end in pairwise(svm.starts)]
    if not error or not all(map(len, blocks)):
        return svm
    ranked = [_rank(_kernel(support[block], support[block], svm.gamma)) for block in blocks]
    decisions = [
        _kernel(support, support[block], svm.gamma) @ svm.weights[block] for block in blocks
    ]
    for slack in _SLACKS:
        kept: list[np.ndarray] = [
            np.sort(block[order[gains > slack]])
            for block, (order, gains) in zip(blocks, ranked, strict=True)
        ]
        weights = np.zeros_like(svm.weights)
        for first, second in combinations(range(len(blocks)), 2):
            few, every = np.r_[kept[first], kept[second]], np.r_[blocks[first], blocks[second]]
            kernel, at = (
                _kernel(support[few], support[every], svm.gamma),
                np.searchsorted(every, few),
            )
            wanted = decisions[first][every, second] + decisions[second][every, first]
            fitted = np.linalg.solve(kernel[:, at] + _RIDGE * np.eye(len(few)), wanted[at])
            if np.mean((fitted @ kernel - wanted) ** 2) > error**2:
                break
            weights[kept[first], second], weights[kept[second], first] = np.split(
                fitted, [len(kept[first])]
            )
        else:
            used = np.concatenate(kept)
            return replace(
                svm,
                support=svm.support[used],
                starts=np.searchsorted(used, svm.starts),
                weights=weights[used],
            )
    return svm


def _kernel(rows: np.ndarray, others: np.ndarray, gamma: float) -> np.ndarray:
    """In place, since scikit-learn's `rbf_kernel` is slow to load and spends most of its time on checks."""
    powers = (2 * gamma * rows) @ others.T
    powers -= gamma * (rows**2).sum(1)[:, None]
    powers -= gamma * (others**2).sum(1)
    return np.exp(powers, out=powers)


def _rank(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vectors in the order of a pivoted Cholesky factorisation, and what each adds to the span of those before."""
    factor, pivots, rank, _ = dpstrf(kernel, tol=_SLACKS[-1])
    return pivots[:rank] - 1, factor.diagonal()[:rank] ** 2
