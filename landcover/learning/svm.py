"""The RBF support vector machine: the model of scikit-learn's `SVC`, but quicker to refit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from landcover._numba.lanes import aligned
from landcover.learning._prediction_kernels import couple, decide
from landcover.learning._rbf_kernels import pack, unpack
from landcover.learning._solver_kernels import solve

TOLERANCE = 0.01


def lay_out(blocks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join blocks of (rows, features), each padded to a multiple of 16 rows for the kernels.

    Returns the float32 (features, rows) table, a mask of the rows that are not padding, and where
    each block starts and the last one ends.
    """
    padded_sizes = [(len(block) + 15) // 16 * 16 for block in blocks]
    starts = np.cumsum([0, *padded_sizes])
    columns = np.zeros((blocks[0].shape[1], starts[-1]), np.float32)
    real = np.zeros(starts[-1], bool)
    for start, block in zip(starts, blocks, strict=False):
        columns[:, start : start + len(block)] = block.T
        real[start : start + len(block)] = True
    return columns, real, starts


def cache_size(starts: np.ndarray) -> int:
    """Return how many floats the kernel matrix of the two largest classes needs.

    Only the rows of support vectors are ever written, so most of this memory stays unused.
    """
    class_sizes = np.sort(np.diff(starts))
    pair = int(class_sizes[..., -2:].sum(-1).max())
    return (pair + 4) * pair


@dataclass(frozen=True, eq=False)
class Svm:
    """A fitted SVM for each pair of `classes`.

    Support vectors are sorted by class, and `starts` holds where each class begins.
    """

    ARRAYS: ClassVar = {
        "classes": "<i8",
        "support": "<f4",
        "starts": "<i8",
        "weights": "<f4",
        "intercepts": "<f4",
    }

    classes: np.ndarray
    support: np.ndarray  # (vectors, features)
    starts: np.ndarray
    weights: np.ndarray  # (vectors, classes): a vector's signed weight against each other class
    intercepts: np.ndarray  # (classes, classes), above the diagonal
    gamma: float
    slope: float = 5.0  # log-odds for each unit of a decision value

    def check(self, inputs: int) -> None:
        """Raise ValueError unless the arrays make a valid SVM on `inputs` features."""
        vectors = len(self.support)
        classes = len(self.classes)
        shapes = self.support.shape, self.starts.shape, self.weights.shape, self.intercepts.shape
        if shapes != ((vectors, inputs), (classes + 1,), (vectors, classes), (classes, classes)):
            raise ValueError("the SVM's arrays do not fit together")
        if self.starts[0] != 0 or self.starts[-1] != vectors or (np.diff(self.starts) < 0).any():
            raise ValueError("the SVM's classes do not divide its support vectors")
        numbers = self.support, self.weights, self.intercepts, self.gamma, self.slope
        all_finite = all(np.isfinite(values).all() for values in numbers)
        if not all_finite or min(vectors, self.gamma, self.slope) <= 0:
            raise ValueError("the SVM's numbers are not valid")

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, cost: float | np.ndarray, gamma: float) -> Svm:
        """Fit to `x`, (rows, features), and its classes `y`. `cost` is C, for all rows or each."""
        classes = np.unique(y)
        columns, real, starts = lay_out([x[y == label] for label in classes])
        costs = np.zeros(len(real))
        costs[real] = np.broadcast_to(cost, len(y))[np.argsort(y, kind="stable")]
        chunks = pack(columns, real, 0, np.arange(x.shape[1]), float(gamma))
        weights = np.zeros((len(real), len(classes)), np.float32)
        cache = aligned((cache_size(starts),))
        intercepts = solve(unpack(chunks), chunks, costs, starts, TOLERANCE, weights, cache)
        used = np.flatnonzero(weights.any(1))
        return cls(
            classes=classes,
            support=columns.T[used],
            starts=np.searchsorted(used, starts),
            weights=weights[used],
            intercepts=intercepts,
            gamma=float(gamma),
        )

    def probabilities(self, x: np.ndarray, centres: np.ndarray | None = None) -> np.ndarray:
        """Return (rows, classes) probabilities. Only other kinds of learner use `centres`."""
        return couple(self.decisions(x), float(self.slope), len(self.classes))[: len(x)]

    def decisions(self, x: np.ndarray) -> np.ndarray:
        """Return the decision values of `x`, as (chunks of 16 rows, pairs of classes, 16)."""
        if x.shape[1] != self.support.shape[1]:
            raise ValueError(f"Expected {self.support.shape[1]} features, got {x.shape[1]}.")
        support = unpack(self._chunks(self.support))
        return decide(support, self.starts, self.weights, self.intercepts, self._chunks(x))

    def _chunks(self, x: np.ndarray) -> np.ndarray:
        columns, real, _ = lay_out([x])
        return pack(columns, real, 0, np.arange(x.shape[1]), self.gamma)
