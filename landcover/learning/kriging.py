"""Kriging of a map's residuals: an error at a label is corrected on similar land nearby."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from landcover._numba.lanes import aligned, exp2, fill16, greater, kernel, load16, root, store

# The covariance in space is a steep peak on a broad base: (1 − distance / reach) to the powers 8
# and 2 (Askey's functions).
_BROAD_SHARE = 0.2
_MOST_STEPS = 25
_TOLERANCE = 0.01
_NEGLIGIBLE_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Kriging:
    """A Gaussian process over position and spectrum.

    Its covariance is that in space, times exp(−`likeness` × mean squared spectral difference).
    """

    places: np.ndarray  # int32 (labels, 2): row and column
    spectra: np.ndarray  # float32 (labels, bands), standardised
    weights: np.ndarray  # float32 (labels, classes)
    reach: float  # pixels
    likeness: float

    @classmethod
    def fit(
        cls,
        places: np.ndarray,
        spectra: np.ndarray,
        residuals: np.ndarray,
        reach: float,
        likeness: float,
        noise: float,
    ) -> Kriging:
        """Solve for the weights of the labels.

        `residuals` is (labels, classes): each label's one-hot class minus its predicted
        probabilities. `noise` is their unexplained variance, the nugget.
        """
        kriging = cls(places, spectra, residuals, reach, likeness)
        # Conjugate gradients, for all classes at once, need no matrix of every pair of labels.
        weights = np.zeros(residuals.shape)
        remainder = residuals.astype(float)
        direction = residuals.astype(float)
        for _ in range(_MOST_STEPS):
            if np.abs(remainder).max() < _TOLERANCE:
                break
            product = replace(kriging, weights=direction).field(places, spectra) + noise * direction
            squared_norm = (remainder**2).sum(0) + 1e-30
            step = squared_norm / ((direction * product).sum(0) + 1e-30)
            weights = weights + step * direction
            remainder = remainder - step * product
            direction = remainder + (remainder**2).sum(0) / squared_norm * direction
        return replace(kriging, weights=weights.astype(np.float32))

    @property
    def matters(self) -> np.ndarray:
        """Which labels move any probability by enough to be worth keeping."""
        return np.abs(self.weights).max(1) > _NEGLIGIBLE_WEIGHT

    def take(self, labels: np.ndarray) -> Kriging:
        """Keep only the labels that an index array or a mask selects."""
        return replace(
            self,
            places=self.places[labels],
            spectra=self.spectra[labels],
            weights=self.weights[labels],
        )

    def correct(
        self, probabilities: np.ndarray, centres: np.ndarray, spectra: np.ndarray
    ) -> np.ndarray:
        """Return the (objects, classes) `probabilities` with the kriged residuals added."""
        if probabilities.shape != (len(centres), self.weights.shape[1]):
            raise ValueError(f"Each object needs {self.weights.shape[1]} probabilities.")
        return _add(probabilities, self.field(centres, spectra))

    def field(self, centres: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """Return the residuals expected at objects, as (objects, classes).

        `centres` is (objects, 2) in rows and columns, and `spectra` is (objects, bands).
        """
        count, bands = self.spectra.shape
        if (
            spectra.shape != (len(centres), bands)
            or self.places.shape != (count, 2)
            or len(self.weights) != count
        ):
            raise ValueError(f"Each object and label needs a place and {bands} bands.")
        gain = np.sqrt(self.likeness / bands * np.log2(np.e))
        labels = np.column_stack([self.places / self.reach, self.spectra * gain]).astype(np.float32)
        n_objects = len(centres)
        # The kernel reads 16 objects at a time, so the last object is repeated as padding.
        objects = aligned((2 + bands, (n_objects + 15) // 16 * 16))
        objects[:2, :n_objects] = centres.T / self.reach
        objects[2:, :n_objects] = spectra.T * np.float32(gain)
        objects[:, n_objects:] = objects[:, n_objects - 1 : n_objects]
        weights = np.ascontiguousarray(self.weights, np.float32)
        return _weigh(objects, labels, weights)[:n_objects]


@kernel
def _weigh(objects: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the labels' weights times their covariance with each object, giving (objects, classes).

    `objects` is (2 + bands, objects), and `labels` is (labels, 2 + bands). The first two values
    are the row and the column, divided by the reach.
    """
    dimensions, count = objects.shape
    classes = weights.shape[1]
    field = np.empty((count, classes), np.float32)
    sums = aligned((classes, 16))
    for first in range(0, count, 16):
        rows = objects[0, first : first + 16]
        cols = objects[1, first : first + 16]
        # A label outside this box is too far from all 16 objects.
        top = rows.min() - 1
        bottom = rows.max() + 1
        left = cols.min() - 1
        right = cols.max() + 1
        sums[:] = 0
        for label in range(len(labels)):
            row = labels[label, 0]
            col = labels[label, 1]
            if not ((top < row) & (row < bottom) & (left < col) & (col < right)):
                continue
            down = load16(objects, first) - row
            across = load16(objects, count + first) - col
            power = fill16(0)
            for band in range(2, dimensions):
                step = load16(objects, band * count + first) - labels[label, band]
                power -= step * step
            near = greater(1 - root(down * down + across * across), 0)
            broad = near * near
            peak = broad * broad * broad * broad
            covariance = (broad * _BROAD_SHARE + peak * (1 - _BROAD_SHARE)) * exp2(power)
            for class_index in range(classes):
                store(
                    sums,
                    class_index * 16,
                    load16(sums, class_index * 16) + covariance * weights[label, class_index],
                )
        for lane in range(16):
            for class_index in range(classes):
                field[first + lane, class_index] = sums[class_index, lane]
    return field


@kernel
def _add(probabilities: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Add `probabilities` to `field` in place. Then clip at 0, and make each row sum to 1."""
    for row in range(len(field)):
        total = np.float32(0)
        for class_index in range(field.shape[1]):
            field[row, class_index] = max(
                probabilities[row, class_index] + field[row, class_index], 0
            )
            total += field[row, class_index]
        for class_index in range(field.shape[1]):
            field[row, class_index] /= total
    return field
