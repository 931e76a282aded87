"""95% bounds that hold however few points fall in a class.

Each stratum's share gets Clopper and Pearson's exact limits. Those of a sum or a ratio follow by the method of variance
estimates recovery (MOVER): distances to the limits add in squares, as standard errors do, but on each side apart.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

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
