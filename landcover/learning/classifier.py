"""Scaling and fitted machines, as one thing that turns features into class probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from landcover.learning import _kernels
from landcover.learning.svm import Svm


class Scaling(NamedTuple):
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Scaling:
        """Mean and deviation of each column, passing over NaN. A constant column keeps its scale."""
        known = np.ma.masked_invalid(x.astype(np.float64))
        centre, spread = known.mean(0).filled(0), known.std(0).filled(0)
        return cls(centre, np.where(spread > 1e-7 * np.abs(centre), spread, 1))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Standardise. An empty cell becomes the mean, and a wild value is held where float32 can square it."""
        scaled = x - self.centre.astype(x.dtype)
        scaled /= self.spread.astype(x.dtype)
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-100, 100, out=scaled)

    def take(self, columns: np.ndarray) -> Scaling:
        return Scaling(self.centre[columns], self.spread[columns])


def within_classes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row less the mean of its class."""
    residuals = x.astype(np.float64)
    for own in np.unique(y):
        residuals[y == own] -= residuals[y == own].mean(0)
    return residuals


def decorrelation(x: np.ndarray, y: np.ndarray, shrinkage: float) -> np.ndarray:
    """A matrix that evens out the scatter within classes, and leaves the rows a mean variance of 1.

    Bands mostly rise and fall together, so a plain distance is ruled by brightness and misses the small differences
    of colour that tell classes apart. `shrinkage` times the mean variance is added in every direction first.
    """
    residuals = within_classes(x, y)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(x))
    matrix = axes / np.sqrt(np.abs(variances) + shrinkage * variances.mean() + 1e-9) @ axes.T
    return matrix / (np.sqrt((x @ matrix).var(0).mean()) or 1)


def project(x: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """`x @ projection` in float32. Unlike with BLAS, a row's result never depends on the rows or threads around it."""
    if x.shape[1] != len(projection):
        raise ValueError(f"Expected {len(projection)} features, got {x.shape[1]}.")
    return _kernels.project(np.ascontiguousarray(x.T, np.float32), np.ascontiguousarray(projection, np.float32)).T


class Member(NamedTuple):
    """One machine of a classifier: our SVM, or any fitted scikit-learn classifier with probabilities."""

    projection: np.ndarray  # (the classifier's features, the machine's inputs)
    machine: Svm | Any
    share: float


@dataclass(frozen=True, eq=False)
class Classifier:
    scaling: Scaling
    members: tuple[Member, ...]
    n_classes: int
    slope: float  # log-odds for each unit of an SVM's decision value
    boosts: np.ndarray  # float32: what each class's probability is multiplied by before smoothing

    @property
    def machine(self) -> Svm | Any:
        """The one that sees every chosen feature."""
        return self.members[0].machine

    @property
    def classes(self) -> np.ndarray:
        """Those that had training rows."""
        return self.machine.classes if isinstance(self.machine, Svm) else self.machine.classes_

    def votes(self, x: np.ndarray) -> np.ndarray:
        return self.probabilities(x) * self.boosts

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """float32 (rows, n_classes). A class that had no training rows gets 0."""
        x, mixed = self.scaling(x), np.zeros((len(x), len(self.classes)), np.float32)
        for projection, machine, share in self.members:
            inputs = project(x, projection)
            mixed += share * (
                machine.probabilities(inputs, self.slope) if isinstance(machine, Svm) else machine.predict_proba(inputs)
            )
        if len(self.classes) == self.n_classes:
            return mixed
        every = np.zeros((len(x), self.n_classes), np.float32)
        every[:, self.classes] = mixed
        return every
