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


@ThreadpoolController().wrap(limits=1)  # so that the model is the same on any number of cores
def thin(svm: Svm, error: float) -> Svm:
    """Drop vectors that others of their class nearly span, and refit the weights by projection.

    For each pair of classes, the decisions on its support vectors move by at most `error`, as a root mean square.
    """
    support = svm.support.astype(np.float64)
    blocks = [np.arange(start, end) for start, end in pairwise(svm.starts)]
    if not error or not all(map(len, blocks)):
        return svm
    ranked = [_rank(_kernel(support[block], svm.gamma)) for block in blocks]
    for slack in _SLACKS:
        kept: list[np.ndarray] = [
            np.sort(block[order[gains > slack]]) for block, (order, gains) in zip(blocks, ranked, strict=True)
        ]
        weights = np.zeros_like(svm.weights)
        for first, second in combinations(range(len(blocks)), 2):
            few, every = np.r_[kept[first], kept[second]], np.r_[blocks[first], blocks[second]]
            kernel, at = _kernel(support[every], svm.gamma), np.searchsorted(every, few)
            decisions = kernel @ np.r_[svm.weights[blocks[first], second], svm.weights[blocks[second], first]]
            fitted = np.linalg.solve(kernel[np.ix_(at, at)] + _RIDGE * np.eye(len(few)), decisions[at])
            if np.mean((fitted @ kernel[at] - decisions) ** 2) > error**2:
                break
            weights[kept[first], second], weights[kept[second], first] = np.split(fitted, [len(kept[first])])
        else:
            used = np.concatenate(kept)
            return replace(
                svm, support=svm.support[used], starts=np.searchsorted(used, svm.starts), weights=weights[used]
            )
    return svm


def _kernel(rows: np.ndarray, gamma: float) -> np.ndarray:
    """scikit-learn's `rbf_kernel` spends most of its time on checks, and many classes make thousands of pairs."""
    products = rows @ rows.T
    lengths = products.diagonal()
    return np.exp(gamma * (2 * products - lengths - lengths[:, None]))


def _rank(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vectors in the order of a pivoted Cholesky factorisation, and what each adds to the span of those before."""
    factor, pivots, rank, _ = dpstrf(kernel, tol=_SLACKS[-1])
    return pivots[:rank] - 1, factor.diagonal()[:rank] ** 2
