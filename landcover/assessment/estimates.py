"""Area-weighted accuracy and error-adjusted areas from a stratified random sample.

These are the estimators of Stehman (2014, Int. J. Remote Sensing 35:4923), which hold whatever the strata are.
Where the strata are the map's classes they equal those of Olofsson et al. (2014, Remote Sensing of Environment
148:42). As in the latter there is no finite-population correction, which can only widen an interval.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.assessment.confusion import Confusion

Z_95 = 1.96
# One point says nothing of its stratum's spread, so it is given the most that a yes-or-no value can have.
_LARGEST_VARIANCE = 0.25


class Estimate(NamedTuple):
    value: float
    standard_error: float

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return Z_95 * self.standard_error


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """`counts` is (strata, map classes, reference classes) and `hectares` the area of each stratum.

    `outside` counts each stratum's points that lie off the assessed ground: they show how much of the stratum that
    ground takes up. Every stratum holds at least one point.
    """

    counts: np.ndarray
    hectares: np.ndarray
    outside: np.ndarray | float = 0.0

    @property
    def sizes(self) -> np.ndarray:
        return self.counts.sum(axis=(1, 2)) + self.outside

    @property
    def matrix(self) -> Confusion:
        """The confusion matrix of the whole ground, in hectares."""
        return Confusion(np.tensordot(self.hectares / self.sizes, self.counts, 1))

    @property
    def overall_accuracy(self) -> Estimate:
        return self._ratio(self._right.sum(axis=1), self.counts.sum(axis=(1, 2)))

    @property
    def users(self) -> list[Estimate]:
        return list(map(self._ratio, self._right.T, self.counts.sum(axis=2).T))

    @property
    def producers(self) -> list[Estimate]:
        return list(map(self._ratio, self._right.T, self.counts.sum(axis=1).T))

    @property
    def areas(self) -> list[Estimate]:
        """The hectares that truly are each class."""
        return list(map(self._area, self.counts.sum(axis=1).T))

    @property
    def assessed_area(self) -> Estimate:
        return self._area(self.counts.sum(axis=(1, 2)))

    @property
    def _right(self) -> np.ndarray:
        return self.counts.diagonal(axis1=1, axis2=2)

    def _area(self, hits: np.ndarray) -> Estimate:
        """The hectares of a kind of ground, given the points of that kind in each stratum."""
        share = hits / self.sizes
        return Estimate(float(self.hectares @ share), self._standard_error(share, share))

    def _ratio(self, hits: np.ndarray, among: np.ndarray) -> Estimate:
        """The share of the ground `among` that is `hits`, a part of it."""
        whole = self._area(among).value
        if not whole:
            return Estimate(np.nan, np.nan)
        value = self._area(hits).value / whole
        # The error of a ratio is that of the residuals y - ratio * x, where x and y are 0 or 1 at each point.
        squares = hits * (1 - value) ** 2 + (among - hits) * value**2
        return Estimate(value, self._standard_error((hits - value * among) / self.sizes, squares / self.sizes) / whole)

    def _standard_error(self, mean: np.ndarray, mean_square: np.ndarray) -> float:
        """The error of an estimated total, from its values' moments in each stratum."""
        sizes = self.sizes
        variance = np.full(len(sizes), _LARGEST_VARIANCE)
        np.divide(np.maximum(mean_square - mean**2, 0), sizes - 1, out=variance, where=sizes >= 2)
        return float(np.sqrt(self.hectares**2 @ variance))
