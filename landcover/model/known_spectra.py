"""How far other spectra lie from a set of known ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landcover._numba.lanes import kernel

_NOISE = 0.003  # of a band's variance; keeps bands that nearly repeat each other from ruling the distance
_NEIGHBOUR = 5
# The distance, in steps, within which a spectrum counts as known. Rare covers, having few, get more.
_REACH = (3.5, 9.0)
_STAGES = (8, 40, 200)
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class KnownSpectra:
    """Distances are Mahalanobis's, in steps: one step is the median distance from a known spectrum to the next."""

    spectra: np.ndarray  # float32 (spectra, bands)
    metric: np.ndarray  # float32 (bands, bands): from values to steps
    reach: np.ndarray  # float32 (spectra,)

    @classmethod
    def of(cls, scenes: Sequence[np.ndarray], rare: Sequence[np.ndarray] = ()) -> KnownSpectra:
        """From each scene's typical spectra, (n, bands), and `rare` ones that must be known but set no scale."""
        spectra = np.vstack([*scenes, *rare]).astype(np.float32)
        # Differences between scenes, such as of season, must not count as scatter.
        scatter = np.vstack([values - np.median(values, axis=0) for values in scenes]).astype(
            np.float64
        )
        scatter = scatter.clip(*np.percentile(scatter, (0.5, 99.5), axis=0))
        spread = np.where(scatter.std(0) > 0, scatter.std(0), 1)
        scatter = (scatter - scatter.mean(0)) / spread
        variances, axes = np.linalg.eigh(scatter.T @ scatter / len(scatter))
        metric = axes / np.sqrt(variances + _NOISE) / spread[:, None]
        points = (spectra - spectra.mean(0)) @ metric
        lengths = (points**2).sum(1)
        squares = lengths[:, None] + lengths - 2 * points @ points.T
        nearest = np.sqrt(np.sort(squares, axis=1)[:, : _NEIGHBOUR + 1].clip(0))
        step = max(np.median(nearest[:, min(1, len(points) - 1)]), 0.1)
        reach = (1.5 * nearest[:, -1] / step).clip(*_REACH)
        return cls(spectra, (metric / step).astype(np.float32), reach.astype(np.float32))

    def steps(self, values: np.ndarray) -> np.ndarray:
        """From each of (n, bands) to the nearest known spectrum."""
        return self._nearest(values, np.ones_like(self.reach), 0)

    def familiarity(self, values: np.ndarray) -> np.ndarray:
        """1 within the reach of a known spectrum, and falling with the square of the distance beyond it."""
        return self._nearest(values, self.reach, 1) ** -2

    def _nearest(self, values: np.ndarray, reach: np.ndarray, floor: float) -> np.ndarray:
        bands = self.spectra.shape[1]
        if (
            values.shape[1] != bands
            or self.metric.shape != (bands, bands)
            or len(reach) != len(self.spectra)
        ):
            raise ValueError(f"Expected spectra of {bands} bands, got {values.shape[1]}.")
        points = np.einsum("nb,ba->na", self.spectra, self.metric, order="C")
        metric, weights = np.ascontiguousarray(self.metric), reach**-2
        values = np.ascontiguousarray(values, np.float32)
        # Most spectra are near one of the first few known ones, and need be compared with no more.
        squares = _least_squares(values, metric, points[: _STAGES[0]], weights[: _STAGES[0]])
        left = np.arange(len(values))
        for start, stop in itertools.pairwise((*_STAGES, None)):
            left = left[squares[left] > floor]
            further = _least_squares(values[left], metric, points[start:stop], weights[start:stop])
            squares[left] = np.minimum(squares[left], further)
        return np.sqrt(np.maximum(squares, floor))


@kernel
def _least_squares(
    values: np.ndarray, metric: np.ndarray, known: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each row's least weighted squared distance. The inner loops run along a block of rows, so they vectorise."""
    bands, found = len(metric), np.full(len(values), 1e30, np.float32)
    block, points = np.empty((bands, _BLOCK), np.float32), np.empty((bands, _BLOCK), np.float32)
    squares = np.empty(_BLOCK, np.float32)
    for first in range(0, len(values), _BLOCK):
        rows, least = values[first : first + _BLOCK], found[first : first + _BLOCK]
        for band in range(bands):
            for row in range(len(rows)):
                block[band, row], points[band, row] = rows[row, band], 0
        for axis in range(bands):
            for band in range(bands):
                factor = metric[band, axis]
                for row in range(len(rows)):
                    points[axis, row] += block[band, row] * factor
        for index in range(len(known)):
            for row in range(len(rows)):
                squares[row] = 0
            for axis in range(bands):
                along = known[index, axis]
                for row in range(len(rows)):
                    squares[row] += (points[axis, row] - along) ** 2
            weight = weights[index]
            for row in range(len(rows)):
                least[row] = min(least[row], squares[row] * weight)
    return found
