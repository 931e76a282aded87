"""Whether a departure moves ground from one broad type of cover to another.

A departure is how far a pixel's new spectrum lies from the one expected if it had not changed.

A lake that turns muddy, or a roof that gets brighter, departs from the model of unchanged ground
as much as some real change does. But it stays nearest to the same kind of ground. With no labels,
the kinds are spectral clusters. One clustering has borders in arbitrary places, so the result is
the average of several.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.core.patch import BLOCK_BANDS, LANES
from landcover.matching.statistics import kmeans

_CLUSTER_COUNTS = (7, 8, 9, 10, 11, 12) * 2  # each count twice, from other random pixels
_CLUSTERED_PIXELS = 1500
# Haze and turbidity act most on blue, green and red, so these count half.
_BAND_WEIGHTS = np.array([0.5, 0.5, 0.5, 1, 1, 1])
# A move of this many standard deviations of the scene leaves a departure as it is. Where unchanged
# ground moves little, a multiple of its median move is enough.
_CLEAR_MOVE = 2 / 3
_CLEAR_MOVE_IN_MEDIANS = 4
LEAST_FACTOR = 2 / 3
GREATEST_FACTOR = 1.15


class _Standardised(NamedTuple):
    """Puts one date's spectra in units that both dates share."""

    centres: np.ndarray
    gains: np.ndarray

    @classmethod
    def of(cls, spectra: np.ndarray) -> _Standardised:
        values = spectra[:, :BLOCK_BANDS].astype(np.float64)
        spread = values.std(axis=0)
        weights = _BAND_WEIGHTS * (spread > 0)
        weights /= np.linalg.norm(weights) or 1
        return cls(values.mean(axis=0), weights / np.where(spread > 0, spread, 1))

    def apply(self, spectra: np.ndarray) -> np.ndarray:
        return ((spectra[:, :BLOCK_BANDS] - self.centres) * self.gains).astype(np.float32)

    def undo(self, standardised: np.ndarray) -> np.ndarray:
        """Return (n, LANES) spectra in this date's units. A constant band gets its one value."""
        values = self.centres + standardised / np.where(self.gains > 0, self.gains, np.inf)
        return np.pad(values, ((0, 0), (0, LANES - BLOCK_BANDS))).astype(np.float32)


class _Clustering(NamedTuple):
    centres: np.ndarray  # (clusters, BLOCK_BANDS)
    variance: float  # the mean squared distance of a pixel from its centre

    @classmethod
    def of(cls, points: np.ndarray, count: int) -> _Clustering:
        centres, members = kmeans(points, count)
        variance = float(((points - members @ centres) ** 2).sum(axis=1).mean())
        return cls(centres.astype(np.float32), max(variance, 1e-4))

    def typical(self, columns: np.ndarray) -> np.ndarray:
        """Replace each of (BLOCK_BANDS, n) spectra by a weighted mean of the nearest centres."""
        half_squares = (self.centres**2).sum(axis=1, keepdims=True) / 2
        nearness = (self.centres @ columns - half_squares) / self.variance
        weights = np.exp(np.maximum(nearness - nearness.max(axis=0), -30))
        return self.centres.T @ weights / weights.sum(axis=0)


class CoverTypes(NamedTuple):
    """The broad types of cover that two dates share."""

    before: _Standardised
    after: _Standardised
    clusterings: list[_Clustering]
    clear_move: float

    @classmethod
    def fit(cls, before: np.ndarray, after: np.ndarray, seed: int) -> CoverTypes:
        """Fit to the (pixels, LANES) spectra of unchanged ground on both dates."""
        first = _Standardised.of(before)
        second = _Standardised.of(after)
        midway = (first.apply(before) + second.apply(after)) / 2
        random = np.random.default_rng(seed)
        clusterings = [
            _Clustering.of(random.choice(midway, _CLUSTERED_PIXELS), count)
            for count in _CLUSTER_COUNTS
        ]
        types = cls(first, second, clusterings, _CLEAR_MOVE)
        drawn = random.integers(len(before), size=_CLUSTERED_PIXELS)
        usual_move = float(np.median(types._moves(before[drawn], after[drawn])))
        clear_move = min(_CLEAR_MOVE, _CLEAR_MOVE_IN_MEDIANS * usual_move)
        return types._replace(clear_move=max(clear_move, 1e-3))

    def factors(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return the factor for the departure of each pair of (n, LANES) spectra.

        It is `LEAST_FACTOR` where the type of cover stays, and rises to `GREATEST_FACTOR`.
        """
        return np.clip(self._moves(before, after) / self.clear_move, LEAST_FACTOR, GREATEST_FACTOR)

    def _moves(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return the distance between each pixel's typical spectra on the two dates."""
        columns = np.vstack([self.before.apply(before), self.after.apply(after)]).T
        typical = np.mean([clustering.typical(columns) for clustering in self.clusterings], axis=0)
        typical_before, typical_after = np.hsplit(typical, 2)
        return np.linalg.norm(typical_after - typical_before, axis=0)
