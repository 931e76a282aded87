"""Area-weighted accuracy and error-adjusted areas from a stratified random sample.

The standard errors are those of Stehman (2014, Int. J. Remote Sensing 35:4923), which hold whatever
the strata are. Where the strata are the map's classes, they equal those of Olofsson et al. (2014,
Remote Sensing of Environment 148:42). As in the latter, there is no finite-population correction,
which can only widen an interval.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from landcover.assessment.confusion import Confusion, ratio
from landcover.assessment.intervals import Bounds, Weights

Z_95 = 1.96
# One point says nothing of its stratum's spread, so it gets the most that yes-or-no values have.
_LARGEST_VARIANCE = 0.25
# Small strata can look uniform by chance, so they never earn more than this drop in variance.
_LEAST_DESIGN_EFFECT = 0.25


class Estimate(NamedTuple):
    """A figure with its standard error and its 95% limits."""

    value: float
    standard_error: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        """Half the width of Olofsson's 95% interval, which is too narrow for a rare class."""
        return Z_95 * self.standard_error


class SamplePoints(NamedTuple):
    """Labelled points on the assessed land. Each array has a value for each point."""

    strata: np.ndarray
    mapped: np.ndarray  # the index of the map's class
    reference: np.ndarray  # the index of the true class
    hectares: np.ndarray  # the land that the point stands for, by the sampling design

    def take(self, positions: np.ndarray) -> SamplePoints:
        return SamplePoints(*(column[positions] for column in self))


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """The estimates that a stratified random sample gives.

    `stratum_sizes` counts the points of each stratum, with those that lie off the assessed land.

    `mapped_hectares` is the area of each map class, where the sample covers all assessed land. Each
    area is then shared out as its points are, so the estimates add up to the mapped land, and equal
    the mapped areas if every point agrees with the map. A class with no point is taken as mapped in
    the areas and left out of the accuracies, and all limits allow it to be anything.
    """

    points: SamplePoints
    stratum_sizes: np.ndarray
    n_classes: int
    mapped_hectares: np.ndarray | None = None

    @classmethod
    def from_counts(cls, counts: np.ndarray, hectares: np.ndarray) -> StratifiedSample:
        """Build a sample from (strata, map classes, reference classes) and each stratum's area."""
        cells = np.nonzero(counts)
        strata, mapped, reference = (np.repeat(index, counts[cells]) for index in cells)
        sizes = counts.sum(axis=(1, 2))
        points = SamplePoints(strata, mapped, reference, hectares[strata] / sizes[strata])
        return cls(points, sizes, counts.shape[1])

    def fitted_to(self, mapped_hectares: np.ndarray) -> StratifiedSample:
        """Return the sample for land on which each map class is known to cover these hectares."""
        return replace(self, mapped_hectares=mapped_hectares)

    def part(self, positions: np.ndarray) -> StratifiedSample:
        """Return only some points, such as a district's. Their weights stay the same."""
        points = self.points.take(positions)
        present, strata = np.unique(points.strata, return_inverse=True)
        sizes = self.stratum_sizes[present]
        return StratifiedSample(points._replace(strata=strata), sizes, self.n_classes)

    @cached_property
    def matrix(self) -> Confusion:
        """The confusion matrix of the sampled land, in hectares."""
        return Confusion.of(
            self.points.mapped, self.points.reference, self.n_classes, self._weights
        )

    @cached_property
    def unsampled(self) -> np.ndarray:
        """The hectares of each map class that has no point, and 0 for the other classes."""
        if self.mapped_hectares is None:
            return np.zeros(self.n_classes)
        return np.where(self.matrix.map_totals > 0, 0, self.mapped_hectares)

    @property
    def described_hectares(self) -> float:
        """The land that the `areas` add up to."""
        return float(self.matrix.total + self.unsampled.sum())

    @cached_property
    def overall_accuracy(self) -> Estimate:
        right = self.points.mapped == self.points.reference
        everywhere = np.ones_like(right)
        bounds = self._bounds(right, everywhere).or_more(self.unsampled.sum())
        limits = bounds.low / self.described_hectares, bounds.high / self.described_hectares
        return self._ratio(right, everywhere, limits)

    @cached_property
    def users(self) -> list[Estimate]:
        """The user's accuracy of each class."""
        estimates = []
        for index, hectares in enumerate(self.matrix.map_totals):
            mapped = self.points.mapped == index
            right = mapped & (self.points.reference == index)
            bounds = self._bounds(right, mapped)
            low, high = ratio(np.array([bounds.low, bounds.high]), hectares)
            estimates.append(self._ratio(right, mapped, (low, high)))
        return estimates

    @cached_property
    def producers(self) -> list[Estimate]:
        """The producer's accuracy of each class."""
        estimates = []
        for index, unsampled in enumerate(self.unsampled):
            mapped = self.points.mapped == index
            true = self.points.reference == index
            detected = self._bounds(true & mapped, mapped).or_more(unsampled)
            omitted = self._bounds(true & ~mapped, ~mapped)
            omitted = omitted.or_more(self.unsampled.sum() - unsampled)
            estimates.append(self._ratio(true & mapped, true, detected.share_beside(omitted)))
        return estimates

    @cached_property
    def areas(self) -> list[Estimate]:
        """The hectares that truly are each class."""
        estimates = []
        for index, unsampled in enumerate(self.unsampled.tolist()):
            true = self.points.reference == index
            low, value, high = self._bounds(true, np.ones_like(true))
            error = self._standard_error(true)
            if self._design.sizes.sum() > len(true):
                # The size of the sampled land is an estimate too, which only the error includes.
                low = max(min(low, value - Z_95 * error), 0)
                high = max(high, value + Z_95 * error)
            high += float(self.unsampled.sum())
            estimates.append(Estimate(value + unsampled, error, low, high))
        return estimates

    @property
    def lone_strata(self) -> int:
        """How many strata have only one usable point."""
        return int(np.count_nonzero(self._design.sizes < 2))

    @cached_property
    def _weights(self) -> np.ndarray:
        """The hectares that each point stands for, so that each map class has its known area."""
        hectares, mapped = self.points.hectares, self.points.mapped
        if self.mapped_hectares is None:
            return hectares
        estimated = np.bincount(mapped, hectares, self.n_classes)
        return hectares * ratio(self.mapped_hectares, estimated)[mapped]

    @cached_property
    def _design(self) -> _Design:
        """The strata as the standard errors see them.

        Where the assessed land is known and cuts a stratum, the part inside is a stratum of its
        own: its points are a random sample of that part.
        """
        strata = self.points.strata
        inside = np.bincount(strata)
        hectares = np.bincount(strata, self.points.hectares)
        if self.mapped_hectares is None:
            return _Design(self.stratum_sizes, hectares * self.stratum_sizes / inside)
        is_cut = self.stratum_sizes > inside
        return _Design(inside, np.where(is_cut, np.bincount(strata, self._weights), hectares))

    def _ratio(self, hits: np.ndarray, among: np.ndarray, limits: tuple[float, float]) -> Estimate:
        """Estimate the share of the land of the points `among` that is `hits`, a part of it."""
        if not among.any():
            return Estimate(np.nan, np.nan, np.nan, np.nan)
        value = float(self._weights[hits].sum() / self._weights[among].sum())
        # The error of a ratio y / x is that of the residuals y - ratio * x, divided by x.
        point_hectares = (self._design.hectares / self._design.sizes)[self.points.strata]
        whole = float(point_hectares[among].sum())
        design_ratio = point_hectares[hits].sum() / whole
        error = self._standard_error(hits - design_ratio * among) / whole
        low, high = limits
        return Estimate(value, error, float(low), min(float(high), 1))

    def _standard_error(self, values: np.ndarray) -> float:
        """Return the error, in hectares, of the estimated total of a value at each point."""
        sizes, hectares = self._design
        mean = np.bincount(self.points.strata, values) / sizes
        mean_square = np.bincount(self.points.strata, np.square(values)) / sizes
        spread = np.maximum(mean_square - mean**2, 0)
        variance = np.full(len(sizes), _LARGEST_VARIANCE)
        np.divide(spread, sizes - 1, out=variance, where=sizes >= 2)
        return float(np.sqrt(hectares**2 @ variance))

    def _bounds(self, hits: np.ndarray, among: np.ndarray) -> Bounds:
        """Bound the hectares of `hits`, which can lie only on the land of the points `among`."""
        if not among.any():
            return Bounds(0.0, 0.0, 0.0)
        # The points are grouped by whatever has a known area.
        known = self.points.strata if self.mapped_hectares is None else self.points.mapped
        groups = np.unique(known[among], return_inverse=True)[1]
        weights, is_hit = self._weights[among], hits[among]
        effect = self._design_effect(groups, self.points.strata[among], weights, is_hit)
        heaviest = np.zeros(groups.max() + 1)
        np.maximum.at(heaviest, groups, weights)

        def weights_of(chosen: np.ndarray) -> Weights:
            total = np.bincount(groups, weights * chosen)
            return Weights(total, effect * np.bincount(groups, weights**2 * chosen))

        return Bounds.of_area(weights_of(is_hit), weights_of(~is_hit), heaviest)

    def _design_effect(
        self, groups: np.ndarray, strata: np.ndarray, weights: np.ndarray, is_hit: np.ndarray
    ) -> np.ndarray:
        """Return the share of each group's variance that remains after stratifying."""
        shares = np.bincount(groups, weights * is_hit) / np.bincount(groups, weights)
        residuals = weights * (is_hit - shares[groups])
        n_strata = len(self.stratum_sizes)
        cells, cell_of_point = np.unique(groups * n_strata + strata, return_inverse=True)
        cell_groups, cell_strata = np.divmod(cells, n_strata)
        squares = np.bincount(cell_of_point, residuals**2)
        cross_products = np.bincount(cell_of_point, residuals) ** 2 - squares
        between_strata = cross_products / np.maximum(self.stratum_sizes[cell_strata] - 1, 1)
        explained = ratio(
            np.bincount(cell_groups, between_strata), np.bincount(cell_groups, squares)
        )
        # A group whose points all agree has no variance to explain.
        explained[(shares == 0) | np.isclose(shares, 1)] = 0
        return np.clip(1 - np.nan_to_num(explained), _LEAST_DESIGN_EFFECT, 1)


class _Design(NamedTuple):
    sizes: np.ndarray  # the points of each stratum
    hectares: np.ndarray
