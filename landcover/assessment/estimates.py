"""Area-weighted accuracy and error-adjusted areas from a stratified random sample.

These are the estimators of Stehman (2014, Int. J. Remote Sensing 35:4923), which hold whatever the strata are.
Where the strata are the map's classes they equal those of Olofsson et al. (2014, Remote Sensing of Environment
148:42). As in the latter there is no finite-population correction, which can only widen an interval.

The 95% bounds hold however few points fall in a class. Each stratum's share gets Clopper and Pearson's exact limits.
Those of a sum or a ratio follow by the method of variance estimates recovery (MOVER): distances to the limits add in
squares, as standard errors do, but on each side apart.
Their standard errors know only what the points happened to find, so each estimate also has `bounds` that hold.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from landcover.assessment.confusion import Confusion

_TAIL = 0.025


class Bounds(NamedTuple):
    low: float
    value: float
    high: float

    @classmethod
    def of_total(cls, hectares: np.ndarray, hits: np.ndarray, points: np.ndarray) -> Bounds:
        """The hectares of a kind of ground, on which `hits` of the `points` of each stratum fell."""
        from scipy.special import betaincinv

        hectares, hits, points = (values[points > 0] for values in (hectares, hits, points))
        share, misses = hits / points, points - hits
        low = np.where(hits > 0, betaincinv(hits, misses + 1, _TAIL), 0)
        high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - _TAIL), 1)
        value = float(hectares @ share)
        below, above = (float(np.linalg.norm(hectares * (limit - share))) for limit in (low, high))
        return cls(max(value - below, 0), value, value + above)

    def or_more(self, hectares: float) -> Bounds:
        """With further ground that may or may not be of this kind."""
        return self._replace(high=self.high + hectares)

    def share_beside(self, rest: Bounds) -> tuple[float, float]:
        """The limits of `self / (self + rest)`."""
        return _least_share(self, rest), 1 - _least_share(rest, self)


def _least_share(part: Bounds, rest: Bounds) -> float:
    """The share at which the lower limit of `(1 - share) * part - share * rest` is zero."""
    square = part.low * (2 * part.value - part.low)
    if square <= 0:
        return 0.0
    product = part.value * rest.value
    root = math.sqrt(max(product**2 - square * rest.high * (2 * rest.value - rest.high), 0))
    return square / (square + product + root)


Z_95 = 1.96
# One point says nothing of its stratum's spread, so it is given the most that a yes-or-no value can have.
_LARGEST_VARIANCE = 0.25


class Estimate(NamedTuple):
    value: float
    standard_error: float
    low: float  # the 95% bounds
    high: float

    @property
    def margin(self) -> float:
        """Half the width of Olofsson's 95% interval, which is too narrow for a rare class."""
        return Z_95 * self.standard_error


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """`counts` is (strata, map classes, reference classes) and `hectares` the area of each stratum.

    `outside` counts each stratum's points that lie off the assessed ground: they show how much of the stratum that
    ground takes up. Every stratum holds at least one point. `unsampled` is the hectares of each map class that has
    no point: areas take it as mapped, accuracies leave it out, and all bounds allow it to be anything.
    """

    counts: np.ndarray
    hectares: np.ndarray
    outside: np.ndarray | float = 0.0
    unsampled: np.ndarray | float = 0.0

    def fitted_to(self, mapped_hectares: np.ndarray) -> StratifiedSample:
        """The sample with the map's classes as strata, on ground where each is known to cover `mapped_hectares`.

        The areas then add up to that ground, and equal the mapped ones if every point agrees with the map. Points of
        unequal weight count as the fewer equal ones that are as precise (Kish's effective size).
        """
        weights, ground = self.hectares / self.sizes, self.matrix.counts
        found = ground.sum(axis=1)
        sampled = found > 0
        points = np.round(found[sampled] ** 2 / (weights**2 @ self.counts.sum(axis=2))[sampled], 9)
        shares = np.eye(len(ground))[sampled, :, None] * ground / found[sampled, None, None]
        return StratifiedSample(
            shares * points[:, None, None],
            mapped_hectares[sampled],
            unsampled=np.where(sampled, 0, mapped_hectares),
        )

    def part(self, strata: np.ndarray, counts: np.ndarray) -> StratifiedSample:
        """Only the points `counts` of some `strata`, such as a district's, each still standing for the same ground."""
        return StratifiedSample(
            counts, self.hectares[strata], self.sizes[strata] - counts.sum(axis=(1, 2))
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.round(self.counts.sum(axis=(1, 2)) + self.outside, 9)

    @property
    def matrix(self) -> Confusion:
        """The confusion matrix of the sampled ground, in hectares."""
        return Confusion(np.tensordot(self.hectares / self.sizes, self.counts, 1))

    @property
    def overall_accuracy(self) -> Estimate:
        right, among = self._right.sum(axis=1), self.counts.sum(axis=(1, 2))
        return self._ratio(right, among, self._share_bounds(right, among, self._unsampled.sum()))

    @property
    def users(self) -> list[Estimate]:
        return [
            self._ratio(right, among, self._share_bounds(right, among, 0))
            for right, among in zip(self._right.T, self.counts.sum(axis=2).T, strict=True)
        ]

    @property
    def producers(self) -> list[Estimate]:
        estimates, points, unsampled = [], self.counts.sum(axis=(1, 2)), self._unsampled
        columns = self._right.T, self.counts.sum(axis=1).T, self.counts.sum(axis=2).T, unsampled
        for right, true, mapped, unseen in zip(*columns, strict=True):
            found = self._bounds(right, mapped).or_more(unseen)
            missed = self._bounds(true - right, points - mapped).or_more(unsampled.sum() - unseen)
            estimates.append(self._ratio(right, true, found.share_beside(missed)))
        return estimates

    @property
    def areas(self) -> list[Estimate]:
        """The hectares that truly are each class."""
        estimates, unsampled = [], self._unsampled
        for hits, unseen in zip(self.counts.sum(axis=1).T, unsampled.tolist(), strict=True):
            value, error, low, high = self._area(hits)
            estimates.append(Estimate(value + unseen, error, low, high + float(unsampled.sum())))
        return estimates

    @property
    def described_hectares(self) -> float:
        """What the `areas` add up to."""
        return float(self.matrix.counts.sum() + self._unsampled.sum())

    @property
    def _right(self) -> np.ndarray:
        return self.counts.diagonal(axis1=1, axis2=2)

    @property
    def _unsampled(self) -> np.ndarray:
        return np.broadcast_to(self.unsampled, self.counts.shape[1])

    def _area(self, hits: np.ndarray) -> Estimate:
        """The hectares of a kind of ground, given the points of that kind in each stratum."""
        share, (low, value, high) = (
            hits / self.sizes,
            Bounds.of_total(self.hectares, hits, self.sizes),
        )
        return Estimate(value, self._standard_error(share, share), low, high)

    def _bounds(self, hits: np.ndarray, among: np.ndarray) -> Bounds:
        """The hectares of `hits`, which can lie only on the ground `among`."""
        return Bounds.of_total(self.hectares * among / self.sizes, hits, among)

    def _share_bounds(
        self, hits: np.ndarray, among: np.ndarray, unsampled: float
    ) -> tuple[float, float]:
        low, _, high = self._bounds(hits, among).or_more(unsampled)
        whole = float(self.hectares @ (among / self.sizes) + unsampled) or np.nan
        return low / whole, min(high / whole, 1)

    def _ratio(self, hits: np.ndarray, among: np.ndarray, bounds: tuple[float, float]) -> Estimate:
        """The share of the ground `among` that is `hits`, a part of it."""
        weights = self.hectares / self.sizes
        whole = float(weights @ among)
        if not whole:
            return Estimate(np.nan, np.nan, np.nan, np.nan)
        value = float(weights @ hits) / whole
        # The error of a ratio is that of the residuals y - ratio * x, where x and y are 0 or 1 at each point.
        squares = hits * (1 - value) ** 2 + (among - hits) * value**2
        error = (
            self._standard_error((hits - value * among) / self.sizes, squares / self.sizes) / whole
        )
        return Estimate(value, error, *bounds)

    def _standard_error(self, mean: np.ndarray, mean_square: np.ndarray) -> float:
        """The error of an estimated total, from its values' moments in each stratum."""
        sizes = self.sizes
        variance = np.full(len(sizes), _LARGEST_VARIANCE)
        np.divide(np.maximum(mean_square - mean**2, 0), sizes - 1, out=variance, where=sizes >= 2)
        return float(np.sqrt(self.hectares**2 @ variance))
