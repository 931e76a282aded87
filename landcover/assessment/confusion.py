"""A confusion matrix, and the figures that follow from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and NaN where the whole is nothing."""
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True, eq=False)
class Confusion:
    """A confusion matrix of counts or areas. Rows are the map, and columns are the reference.

    A figure that has nothing to divide by is NaN.
    """

    counts: np.ndarray

    @classmethod
    def of(
        cls,
        mapped: np.ndarray,
        reference: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None = None,
    ) -> Confusion:
        """Count pairs of class indices, or add up their `weights`."""
        cells = np.asarray(mapped, np.intp) * n_classes + np.asarray(reference, np.intp)
        counts = np.bincount(cells.ravel(), weights, minlength=n_classes**2)
        return cls(counts.reshape(n_classes, n_classes))

    @property
    def total(self) -> float:
        return self.counts.sum().item()

    @property
    def map_totals(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @property
    def reference_totals(self) -> np.ndarray:
        return self.counts.sum(axis=0)

    @property
    def overall_accuracy(self) -> float:
        return self._share(self.counts.trace())

    @property
    def kappa(self) -> float:
        """Cohen's kappa, undefined when map and reference hold one and the same class."""
        chance = self._share(self._share(self.map_totals.astype(float) @ self.reference_totals))
        return (self.overall_accuracy - chance) / (1 - chance) if chance < 1 else np.nan

    @property
    def users(self) -> np.ndarray:
        """Of what is mapped as each class, the share that is right."""
        return ratio(self.counts.diagonal(), self.map_totals)

    @property
    def producers(self) -> np.ndarray:
        """Of what truly is each class, the share that the map found."""
        return ratio(self.counts.diagonal(), self.reference_totals)

    @property
    def f1(self) -> np.ndarray:
        return ratio(2 * self.counts.diagonal(), self.map_totals + self.reference_totals)

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that occur in the map or the reference."""
        return float(np.nanmean(self.f1)) if self.total else np.nan

    @property
    def quantity_disagreement(self) -> float:
        """The error due to classes having the wrong amounts (Pontius and Millones 2011)."""
        return self._share(np.abs(self.map_totals - self.reference_totals).sum() / 2)

    @property
    def allocation_disagreement(self) -> float:
        """The rest of the error, due to classes lying in the wrong places."""
        possible = np.minimum(self.map_totals, self.reference_totals)
        return self._share((possible - self.counts.diagonal()).sum())

    def _share(self, part: float) -> float:
        return float(part / self.total) if self.total else np.nan
