"""Calibrating probabilities by temperature scaling, which keeps the order of the classes."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

_TEMPERATURES = np.geomspace(1 / 4, 4, 57)  # in steps of 5%
_FLOORS = (0.001, 0.003, 0.01, 0.03, 0.1)
_PRIOR_SAMPLES = 200  # the uncalibrated probabilities count as much as so many samples


class TemperatureScaling(NamedTuple):
    """Turns each probability p into (p + floor) ^ (1 / temperature), and rescales the sum to 1.

    A temperature below 1 makes a prediction surer. The floor is there because kriging can leave a
    probability of exactly 0, which no temperature would change.
    """

    temperature: float
    floor: float
    classes: tuple[int, ...]  # those that the model learned; the others keep a probability of 0

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        truth: np.ndarray,
        weights: np.ndarray,
        classes: tuple[int, ...],
    ) -> TemperatureScaling:
        """Return the scaling under which the true classes are most likely.

        `probabilities` is (samples, classes), and must be predicted without these samples. `truth`
        is each sample's class, and `weights` how much it counts.
        """
        # A fit to few samples follows their noise, so the probabilities keep a weight of their own.
        trust = len(truth) / (len(truth) + _PRIOR_SAMPLES)
        is_true = truth[:, None] == np.array(classes)
        targets = (trust * is_true + (1 - trust) * probabilities[:, classes]) * weights[:, None]

        def log_likelihood(scaling: TemperatureScaling) -> float:
            return (targets * np.log(scaling(probabilities)[:, classes])).sum()

        candidates = [
            cls(float(temperature), floor, classes)
            for temperature, floor in product(_TEMPERATURES, _FLOORS)
        ]
        return max(candidates, key=log_likelihood)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Return (rows, classes) `probabilities` calibrated."""
        floors = np.zeros(probabilities.shape[1], probabilities.dtype)
        floors[list(self.classes)] = self.floor
        powers = (probabilities + floors) ** (1 / self.temperature)
        return powers / powers.sum(axis=1, keepdims=True)

    def is_valid(self) -> bool:
        """Return whether its numbers are in the range that `fit` chooses from."""
        is_in_range = _TEMPERATURES[0] <= self.temperature <= _TEMPERATURES[-1]
        return is_in_range and _FLOORS[0] <= self.floor <= _FLOORS[-1]
