"""Scaling and a fitted machine, as one thing that turns features into class probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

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
        scaled = (x - self.centre.astype(x.dtype)) / self.spread.astype(x.dtype)
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-100, 100, out=scaled)

    def take(self, columns: np.ndarray) -> Scaling:
        return Scaling(self.centre[columns], self.spread[columns])


@dataclass(frozen=True, eq=False)
class Classifier:
    """`machine` is our SVM, or any fitted scikit-learn classifier with probabilities."""

    scaling: Scaling
    machine: Svm | Any
    n_classes: int
    slope: float  # log-odds for each unit of an SVM's decision value

    @property
    def classes(self) -> np.ndarray:
        """Those that had training rows."""
        return self.machine.classes if isinstance(self.machine, Svm) else self.machine.classes_

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """float32 (rows, n_classes). A class that had no training rows gets 0."""
        x, machine = self.scaling(x), self.machine
        found = machine.probabilities(x, self.slope) if isinstance(machine, Svm) else machine.predict_proba(x)
        if len(self.classes) == self.n_classes:
            return found.astype(np.float32, copy=False)
        every = np.zeros((len(x), self.n_classes), np.float32)
        every[:, self.classes] = found
        return every
