"""Kriging a map's errors: what it gets wrong at a label is put right on the ground nearby that looks like it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from landcover._numba.lanes import exp2, fill16, greater, kernel, load16, root, store

# The covariance is a steep peak on a broad base: (1 − distance / reach) to the powers 8 and 2 (Askey's functions).
_BROAD_SHARE = 0.2
_MOST_STEPS, _TOLERANCE = 25, 0.01
_NEGLIGIBLE_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Kriging:
    """A Gaussian process whose covariance is that in space times exp(−`likeness` × mean squared step in spectrum)."""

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
        """`residuals` is each label's one-hot class less its probabilities, and `noise` their unexplained variance."""
        kriging = cls(places, spectra, residuals, reach, likeness)
        # Conjugate gradients, for all classes at once, need no matrix of every pair of labels.
        weights, left, direction = (
            np.zeros(residuals.shape),
            residuals.astype(float),
            residuals.astype(float),
        )
        for _ in range(_MOST_STEPS):
            if np.abs(left).max() < _TOLERANCE:
                break
            product = replace(kriging, weights=direction).field(places, spectra) + noise * direction
            before = (left**2).sum(0) + 1e-30
            step = before / ((direction * product).sum(0) + 1e-30)
            weights, left = weights + step * direction, left - step * product
            direction = left + (left**2).sum(0) / before * direction
        return replace(kriging, weights=weights.astype(np.float32))

    @property
    def matters(self) -> np.ndarray:
        """Which labels move any probability by enough to be worth keeping."""
        return np.abs(self.weights).max(1) > _NEGLIGIBLE_WEIGHT

    def take(self, labels: np.ndarray) -> Kriging:
        return replace(
            self,
            places=self.places[labels],
            spectra=self.spectra[labels],
            weights=self.weights[labels],
        )

    def correct(
        self, probabilities: np.ndarray, centres: np.ndarray, spectra: np.ndarray
    ) -> np.ndarray:
        if probabilities.shape != (len(centres), self.weights.shape[1]):
            raise ValueError(f"Each object needs {self.weights.shape[1]} probabilities.")
        return _add(probabilities, self.field(centres, spectra))

    def field(self, centres: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """The residuals expected at objects, (objects, classes)."""
        count, bands = self.spectra.shape
        if (
            spectra.shape != (len(centres), bands)
            or self.places.shape != (count, 2)
            or len(self.weights) != count
        ):
            raise ValueError(f"Each object and label needs a place and {bands} bands.")
        gain = np.sqrt(self.likeness / bands * np.log2(np.e))
        labels = np.column_stack([self.places / self.reach, self.spectra * gain]).astype(np.float32)
        objects = np.empty((2 + bands, -(-len(centres) // 16) * 16), np.float32)
        objects[:2, : len(centres)], objects[2:, : len(centres)] = (
            centres.T / self.reach,
            spectra.T * np.float32(gain),
        )
        objects[:, len(centres) :] = objects[:, len(centres) - 1 : len(centres)]
        return _weigh(objects, labels, np.ascontiguousarray(self.weights, np.float32))[
            : len(centres)
        ]


@kernel
def _weigh(objects: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sixteen objects at a time. Both they and the labels start with a row and a column, in reaches."""
    (traits, count), classes = objects.shape, weights.shape[1]
    field, sums = np.empty((count, classes), np.float32), np.empty((classes, 16), np.float32)
    for first in range(0, count, 16):
        rows, cols = objects[0, first : first + 16], objects[1, first : first + 16]
        top, bottom, left, right = rows.min() - 1, rows.max() + 1, cols.min() - 1, cols.max() + 1
        sums[:] = 0
        for label in range(len(labels)):
            row, col = labels[label, 0], labels[label, 1]
            if not ((top < row) & (row < bottom) & (left < col) & (col < right)):
                continue
            down, across, power = (
                load16(objects, first) - row,
                load16(objects, count + first) - col,
                fill16(0),
            )
            for trait in range(2, traits):
                step = load16(objects, trait * count + first) - labels[label, trait]
                power -= step * step
            near = greater(1 - root(down * down + across * across), 0)
            broad = near * near
            peak = broad * broad * broad * broad
            covariance = (broad * _BROAD_SHARE + peak * (1 - _BROAD_SHARE)) * exp2(power)
            for own in range(classes):
                store(sums, own * 16, load16(sums, own * 16) + covariance * weights[label, own])
        for lane in range(16):
            for own in range(classes):
                field[first + lane, own] = sums[own, lane]
    return field


@kernel
def _add(probabilities: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Into `field`: the sum, kept to probabilities."""
    for row in range(len(field)):
        whole = np.float32(0)
        for own in range(field.shape[1]):
            field[row, own] = max(probabilities[row, own] + field[row, own], 0)
            whole += field[row, own]
        for own in range(field.shape[1]):
            field[row, own] /= whole
    return field
