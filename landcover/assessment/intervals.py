"""95% limits that hold however few sample points fall in a class.

A standard error knows only what the points happened to find, so it is too small for a rare class.
The limits here allow for one more point than was found. For points of equal weight they are the
exact limits of Clopper and Pearson. Limits of sums and ratios follow by the method of variance
estimates recovery (MOVER): distances to the limits add in squares, on each side separately.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_TAIL = 0.025


class Weights(NamedTuple):
    """The weights, in hectares, of some of the points. Each array has a value for each group."""

    total: np.ndarray
    variance: np.ndarray


class Bounds(NamedTuple):
    """An area in hectares, with its 95% limits."""

    low: float
    value: float
    high: float

    @classmethod
    def of_area(cls, hits: Weights, misses: Weights, heaviest: np.ndarray) -> Bounds:
        """Estimate the area of a kind of land from groups of points, such as map classes.

        `hits` are the points on that kind of land, and `misses` are the others. `heaviest` is the
        largest weight of one point in each group.
        """
        group_hectares = hits.total + misses.total
        least = group_hectares * _least_share_of_points(hits, misses, heaviest)
        most = group_hectares * (1 - _least_share_of_points(misses, hits, heaviest))
        value = float(hits.total.sum())
        below = float(np.linalg.norm(hits.total - least))
        above = float(np.linalg.norm(most - hits.total))
        return cls(max(value - below, 0), value, value + above)

    def or_more(self, hectares: float) -> Bounds:
        """Allow for further hectares that may or may not be of this kind."""
        return self._replace(high=self.high + hectares)

    def share_beside(self, rest: Bounds) -> tuple[float, float]:
        """Return the lower and upper limit of `self / (self + rest)`."""
        return _least_share_of_area(self, rest), 1 - _least_share_of_area(rest, self)


def _least_share_of_points(hits: Weights, misses: Weights, heaviest: np.ndarray) -> np.ndarray:
    """Return the lower limit of each group's share of hits.

    Each sum of weights is taken as a gamma variable with its mean and variance, and the misses get
    one more point of the largest weight.
    """
    from scipy.special import betaincinv

    least = np.zeros(len(heaviest))
    has_hits = hits.total > 0
    hit_total = hits.total[has_hits]
    hit_scale = hits.variance[has_hits] / hit_total
    miss_total = (misses.total + heaviest)[has_hits]
    miss_scale = (misses.variance + heaviest**2)[has_hits] / miss_total
    quantile = betaincinv(hit_total / hit_scale, miss_total / miss_scale, _TAIL)
    least[has_hits] = hit_scale * quantile / (hit_scale * quantile + miss_scale * (1 - quantile))
    return least


def _least_share_of_area(part: Bounds, rest: Bounds) -> float:
    """Return the share at which the lower limit of `(1 - share) * part - share * rest` is zero."""
    square = part.low * (2 * part.value - part.low)
    if square <= 0:
        return 0.0
    product = part.value * rest.value
    root = math.sqrt(max(product**2 - square * rest.high * (2 * rest.value - rest.high), 0))
    return square / (square + product + root)
