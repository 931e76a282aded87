"""Reducing an SVM's support vectors, since the time to make a map grows with their number."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
from scipy.linalg.lapack import dpstrf
from threadpoolctl import ThreadpoolController

from landcover.learning.svm import Svm

# A vector is dropped if its squared distance from the span of those kept, in the kernel's feature
# space, is at most the slack. The largest slack that keeps the error small enough is used.
_SLACKS = (0.4, 0.25, 0.15, 0.1, 0.04, 0.01)
_RIDGE = 1e-6

THREAD_POOLS = ThreadpoolController()


@THREAD_POOLS.wrap(limits=1)  # so that the model is the same on any number of cores
def thin(svm: Svm, error: float) -> Svm:
    """Drop vectors that others of their class nearly span, and refit the weights by projection.

    For each pair of classes, the decision values at its support vectors change by at most `error`,
    as a root mean square. If no vector can go within that, the SVM is returned as it is.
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
            kept_rows = np.concatenate([kept[first], kept[second]])
            all_rows = np.concatenate([blocks[first], blocks[second]])
            kernel = _kernel(support[kept_rows], support[all_rows], svm.gamma)
            at = np.searchsorted(all_rows, kept_rows)
            wanted = decisions[first][all_rows, second] + decisions[second][all_rows, first]
            fitted = np.linalg.solve(kernel[:, at] + _RIDGE * np.eye(len(kept_rows)), wanted[at])
            if np.mean((fitted @ kernel - wanted) ** 2) > error**2:
                break
            weights[kept[first], second] = fitted[: len(kept[first])]
            weights[kept[second], first] = fitted[len(kept[first]) :]
        else:  # every pair of classes is within the error
            used = np.concatenate(kept)
            return replace(
                svm,
                support=svm.support[used],
                starts=np.searchsorted(used, svm.starts),
                weights=weights[used],
            )
    return svm


def _kernel(rows: np.ndarray, others: np.ndarray, gamma: float) -> np.ndarray:
    """Return the RBF kernel matrix. scikit-learn's is slow to load, and slowed by its checks."""
    powers = (2 * gamma * rows) @ others.T
    powers -= gamma * (rows**2).sum(1)[:, None]
    powers -= gamma * (others**2).sum(1)
    return np.exp(powers, out=powers)


def _rank(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order vectors by a pivoted Cholesky factorisation.

    Returns the order, and each vector's squared distance from the span of those before it.
    """
    factor, pivots, rank, _ = dpstrf(kernel, tol=_SLACKS[-1])
    return pivots[:rank] - 1, factor.diagonal()[:rank] ** 2
