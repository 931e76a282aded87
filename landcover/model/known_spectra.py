"""How far other spectra lie from a set of known ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landcover._numba.lanes import kernel

# A share of a band's variance. It keeps nearly equal bands from ruling the distance.
_NOISE = 0.003
# A spectrum's reach follows from the distance to this neighbour, so rare covers reach further.
_NEIGHBOUR = 5
_MIN_REACH = 3.5  # steps
_MAX_REACH = 9.0
# A scene whose median distance is within the first number of steps is familiar. Past the second
# it is not.
ORDINARY = 2.0
FAR = 5.0
_STAGES = (8, 40, 200)  # numbers of known spectra after which the search may stop
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class KnownSpectra:
    """Spectra that were seen in training.

    Distances are Mahalanobis distances, counted in steps. One step is the median distance from a
    known spectrum to its nearest neighbour.
    """

    spectra: np.ndarray  # float32 (spectra, bands)
    metric: np.ndarray  # float32 (bands, bands): turns band values into steps
    reach: np.ndarray  # float32 (spectra,): within so many steps, another spectrum is familiar

    @classmethod
    def of(cls, typical: Sequence[np.ndarray], rare: Sequence[np.ndarray] = ()) -> KnownSpectra:
        """Build the set from arrays of (spectra, bands).

        `typical` has an array for each scene. `rare` spectra are known too, but do not affect the
        covariance.
        """
        spectra = np.vstack([*typical, *rare]).astype(np.float32)
        whitening = _whitening(typical)
        points = (spectra - spectra.mean(axis=0)) @ whitening
        squared_lengths = (points**2).sum(axis=1)
        squared_distances = squared_lengths[:, None] + squared_lengths - 2 * points @ points.T
        # Column 0 is each point's distance to itself.
        nearest = np.sqrt(np.sort(squared_distances, axis=1)[:, : _NEIGHBOUR + 1].clip(0))
        step = max(np.median(nearest[:, min(1, len(points) - 1)]), 0.1)
        reach = (1.5 * nearest[:, -1] / step).clip(_MIN_REACH, _MAX_REACH)
        return cls(spectra, (whitening / step).astype(np.float32), reach.astype(np.float32))

    def steps(self, values: np.ndarray) -> np.ndarray:
        """Return the distance from each row of (n, bands) to the nearest known spectrum."""
        return self._nearest(values, np.ones_like(self.reach), floor=0)

    def familiarity(self, values: np.ndarray) -> np.ndarray:
        """Rate each row of (n, bands): 1 within reach, then falling with the squared distance."""
        return self._nearest(values, self.reach, floor=1) ** -2

    def _nearest(self, values: np.ndarray, reach: np.ndarray, floor: float) -> np.ndarray:
        """Return each row's least distance in units of `reach`, but no less than `floor`."""
        count, bands = self.spectra.shape
        if values.shape[1] != bands or self.metric.shape != (bands, bands) or len(reach) != count:
            raise ValueError(f"Expected spectra of {bands} bands, got {values.shape[1]}.")
        points = np.einsum("nb,ba->na", self.spectra, self.metric, order="C")
        metric = np.ascontiguousarray(self.metric)
        weights = reach**-2
        values = np.ascontiguousarray(values, np.float32)
        # Most spectra are near one of the first few known ones, and need no further comparison.
        first = slice(_STAGES[0])
        squares = _least_squared_distances(values, metric, points[first], weights[first])
        undecided = np.arange(len(values))
        for start, stop in itertools.pairwise((*_STAGES, None)):
            undecided = undecided[squares[undecided] > floor]
            stage = slice(start, stop)
            nearer = _least_squared_distances(
                values[undecided], metric, points[stage], weights[stage]
            )
            squares[undecided] = np.minimum(squares[undecided], nearer)
        return np.sqrt(np.maximum(squares, floor))


def _whitening(scenes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (bands, bands) matrix that gives the spectra unit variance in every direction."""
    # Differences between scenes, such as of season, must not count as scatter.
    centred = [spectra - np.median(spectra, axis=0) for spectra in scenes]
    scatter = np.vstack(centred).astype(np.float64)
    scatter = scatter.clip(*np.percentile(scatter, (0.5, 99.5), axis=0))
    deviations = scatter.std(axis=0)
    deviations[deviations == 0] = 1
    scatter = (scatter - scatter.mean(axis=0)) / deviations
    variances, axes = np.linalg.eigh(scatter.T @ scatter / len(scatter))
    return axes / np.sqrt(variances + _NOISE) / deviations[:, None]


@kernel
def _least_squared_distances(
    values: np.ndarray, metric: np.ndarray, known: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each row's least weighted squared distance to a known point.

    The inner loops run along a block of rows, so that they vectorise.
    """
    bands = len(metric)
    result = np.full(len(values), 1e30, np.float32)
    block = np.empty((bands, _BLOCK), np.float32)
    points = np.empty((bands, _BLOCK), np.float32)
    squares = np.empty(_BLOCK, np.float32)
    for first in range(0, len(values), _BLOCK):
        rows = values[first : first + _BLOCK]
        least = result[first : first + _BLOCK]
        for band in range(bands):
            for row in range(len(rows)):
                block[band, row] = rows[row, band]
                points[band, row] = 0
        for axis in range(bands):
            for band in range(bands):
                factor = metric[band, axis]
                for row in range(len(rows)):
                    points[axis, row] += block[band, row] * factor
        for index in range(len(known)):
            for row in range(len(rows)):
                squares[row] = 0
            for axis in range(bands):
                coordinate = known[index, axis]
                for row in range(len(rows)):
                    squares[row] += (points[axis, row] - coordinate) ** 2
            weight = weights[index]
            for row in range(len(rows)):
                least[row] = min(least[row], squares[row] * weight)
    return result
