"""The RBF support vector machine: the same model as scikit-learn's `SVC`, quick to refit on subsets of features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from landcover.learning import _kernels

TOLERANCE = 0.01


def lay_out(blocks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Blocks of rows side by side, each padded to a multiple of 16, as the kernels read them.

    Returns float32 (features, rows), which rows are real, and where each block starts and the last one ends.
    """
    starts = np.cumsum([0, *(-(-len(block) // 16) * 16 for block in blocks)])
    columns, real = (
        np.zeros((blocks[0].shape[1], starts[-1]), np.float32),
        np.zeros(starts[-1], bool),
    )
    for start, block in zip(starts, blocks, strict=False):
        columns[:, start : start + len(block)], real[start : start + len(block)] = block.T, True
    return columns, real, starts


def cache_size(starts: np.ndarray) -> int:
    """Room for the kernel matrix of the two largest classes. Only the rows of support vectors are ever touched."""
    pair = int(np.sort(np.diff(starts))[..., -2:].sum(-1).max())
    return (pair + 4) * pair


@dataclass(frozen=True, eq=False)
class Svm:
    """A fitted machine for each pair of `classes`. Support vectors are sorted by class, as `starts` divides them."""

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
        vectors, classes = len(self.support), len(self.classes)
        shapes = self.support.shape, self.starts.shape, self.weights.shape, self.intercepts.shape
        if shapes != ((vectors, inputs), (classes + 1,), (vectors, classes), (classes, classes)):
            raise ValueError("the SVM's arrays do not fit together")
        if self.starts[0] != 0 or self.starts[-1] != vectors or (np.diff(self.starts) < 0).any():
            raise ValueError("the SVM's classes do not divide its support vectors")
        numbers = self.support, self.weights, self.intercepts, self.gamma, self.slope
        if (
            not all(np.isfinite(values).all() for values in numbers)
            or min(vectors, self.gamma, self.slope) <= 0
        ):
            raise ValueError("the SVM's numbers are not valid")

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, cost: float | np.ndarray, gamma: float) -> Svm:
        """`cost` is C, for all rows or for each."""
        classes = np.unique(y)
        columns, real, starts = lay_out([x[y == own] for own in classes])
        costs = np.zeros(len(real))
        costs[real] = np.broadcast_to(cost, len(y))[np.argsort(y, kind="stable")]
        chunks = _kernels.pack(columns, real, 0, np.arange(x.shape[1]), float(gamma))
        weights, cache = (
            np.zeros((len(real), len(classes)), np.float32),
            np.empty(cache_size(starts), np.float32),
        )
        intercepts = _kernels.solve(
            _kernels.unpack(chunks), chunks, costs, starts, TOLERANCE, weights, cache
        )
        used = np.flatnonzero(weights.any(1))
        return cls(
            classes,
            columns.T[used],
            np.searchsorted(used, starts),
            weights[used],
            intercepts,
            float(gamma),
        )

    def probabilities(self, x: np.ndarray, centres: np.ndarray | None = None) -> np.ndarray:
        return _kernels.couple(self.decisions(x), float(self.slope), len(self.classes))[: len(x)]

    def decisions(self, x: np.ndarray) -> np.ndarray:
        """(chunks of 16 rows, pairs of classes, 16)."""
        if x.shape[1] != self.support.shape[1]:
            raise ValueError(f"Expected {self.support.shape[1]} features, got {x.shape[1]}.")
        every = np.arange(x.shape[1])
        support, tested = (
            _kernels.pack(*lay_out([rows])[:2], 0, every, self.gamma) for rows in (self.support, x)
        )
        return _kernels.decide(
            _kernels.unpack(support), self.starts, self.weights, self.intercepts, tested
        )
