"""The map's accuracy, estimated from the answers at suggested points.

Most suggested points are hard ones, so the share of them that a map has right is far under its
accuracy. But each is a fair test of the map that suggested it, which had not been trained on it.
A logistic regression learns from them how often a map is right, given two predictors: how sure it
is, and how common the mapped class is. The estimate is that chance, averaged over today's map.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from landcover.assessment.estimates import Z_95
from landcover.io.labels.suggestion_record import PROFILE_PARTS
from landcover.suggesting.candidates import MapPixels, MapSample

MIN_ANSWERS = 40
MIN_GAIN = 0.005  # of accuracy; a round that adds less has not clearly helped

# Before any answer, the probabilities are taken to be about right. These are the normal priors of
# the intercept and of the two slopes. The answers soon outweigh the first.
_PRIOR_MEANS = np.array([0.0, 1.0, 0.0])
_PRIOR_DEVIATIONS = np.array([1.0, 0.3, 0.5])
_SUREST = 0.98
_LEAST_SHARE = 0.001  # a rarer class counts as this rare


class Round(NamedTuple):
    """The suggested points of one round that the user has reached."""

    number: int
    profile: np.ndarray  # of the map that suggested them; see `profile_of`
    answered: np.ndarray  # (points, 2): the predictors
    was_right: np.ndarray  # whether that map had the class that was answered
    skipped: np.ndarray  # (points, 2): the predictors of the points with no answer


class RoundEstimate(NamedTuple):
    """The estimated accuracy of the map after one round. Round 0 is the map before any."""

    round: int
    answered: int  # in this round and those before it
    estimate: float
    low_95: float
    high_95: float


class AccuracyEstimate(NamedTuple):
    """The estimated share of a map that is right, with its 95% interval."""

    estimate: float
    low_95: float
    high_95: float
    answered: int
    skipped: int
    rounds: list[RoundEstimate]  # each estimated with all of today's answers

    @property
    def last_gain(self) -> float:
        """What the last round added to the estimate."""
        return self.rounds[-1].estimate - self.rounds[-2].estimate

    @property
    def last_round_helped(self) -> bool:
        return self.last_gain >= MIN_GAIN

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "last_round_helped": self.last_round_helped,
            "rounds": [entry._asdict() for entry in self.rounds],
        }


def predictors_of(pixels: MapPixels, sample: MapSample) -> np.ndarray:
    """Return the two predictors of being right, as (pixels, 2).

    They are the logit of the mapped class's probability, and the logarithm of that class's share
    of the map, less its mean over the map.
    """
    probability = np.clip(pixels.probabilities.max(axis=1), 1 - _SUREST, _SUREST)
    log_shares = np.log(sample.class_shares + _LEAST_SHARE)
    commonness = log_shares - sample.class_shares @ log_shares
    return np.column_stack([np.log(probability / (1 - probability)), commonness[pixels.classes]])


def profile_of(sample: MapSample) -> np.ndarray:
    """Return the mean predictors in equal parts of the map, from the least sure part to the most.

    The result is (PROFILE_PARTS, 2). It is small enough to travel in the file of points.
    """
    predictors = predictors_of(sample.pixels, sample)
    order = np.argsort(predictors[:, 0], kind="stable")
    weights = sample.weights[order]
    areas = np.append(0, np.cumsum(weights))
    cuts = np.linspace(0, 1, PROFILE_PARTS + 1)
    columns = []
    for values in predictors[order].T:
        sums = np.append(0, np.cumsum(weights * values))
        columns.append(np.diff(np.interp(cuts, areas, sums)) * PROFILE_PARTS)
    return np.column_stack(columns)


def estimate_accuracy(rounds: Sequence[Round], profile: np.ndarray) -> AccuracyEstimate | None:
    """Estimate the accuracy of the map with `profile`, and of the maps of the earlier `rounds`.

    Return None if there are too few answers.
    """
    answer_counts = np.cumsum([0, *(len(entry.answered) for entry in rounds)]).tolist()
    if answer_counts[-1] < MIN_ANSWERS:
        return None
    answered = np.concatenate([entry.answered for entry in rounds])
    was_right = np.concatenate([entry.was_right for entry in rounds])
    skipped = np.concatenate([entry.skipped for entry in rounds])

    # People skip the hard points, so the interval allows for the map being wrong at all of them,
    # or right at all of them.
    reached = np.concatenate([answered, skipped])
    likeliest = _Regression.fit(answered, was_right)
    worst = _Regression.fit(reached, np.append(was_right, np.zeros(len(skipped))))
    best = _Regression.fit(reached, np.append(was_right, np.ones(len(skipped))))

    numbers = [0, *(entry.number for entry in rounds)]
    profiles = [*(entry.profile for entry in rounds), profile]
    estimates = []
    for number, count, of_map in zip(numbers, answer_counts, profiles, strict=True):
        low, middle, high = likeliest.accuracy(of_map)
        lowest, _, _ = worst.accuracy(of_map)
        _, _, highest = best.accuracy(of_map)
        figures = np.round([middle, min(low, lowest), max(high, highest)], 4).tolist()
        estimates.append(RoundEstimate(number, count, *figures))
    today = estimates[-1]
    return AccuracyEstimate(
        estimate=today.estimate,
        low_95=today.low_95,
        high_95=today.high_95,
        answered=today.answered,
        skipped=len(skipped),
        rounds=estimates,
    )


class _Regression(NamedTuple):
    """A Bayesian logistic regression, in Laplace's approximation."""

    coefficients: np.ndarray
    covariance: np.ndarray

    @classmethod
    def fit(cls, predictors: np.ndarray, was_right: np.ndarray) -> _Regression:
        design = _with_intercept(predictors)
        precision = np.diag(_PRIOR_DEVIATIONS**-2)
        # Newton's method does not overshoot if it starts where the curvature is largest.
        coefficients = np.zeros(len(_PRIOR_MEANS))
        for _ in range(25):
            chances = _logistic(design @ coefficients)
            gradient = design.T @ (was_right - chances) - precision @ (coefficients - _PRIOR_MEANS)
            covariance = np.linalg.inv((design.T * chances * (1 - chances)) @ design + precision)
            coefficients = coefficients + covariance @ gradient
        return cls(coefficients, covariance)

    def accuracy(self, profile: np.ndarray) -> tuple[float, float, float]:
        """Return a map's lower limit, mean chance of being right, and upper limit."""
        design = _with_intercept(profile)
        chances = _logistic(design @ self.coefficients)
        mean = chances.mean()
        # The delta method, on the logit scale so that the limits stay between 0 and 1.
        gradient = (chances * (1 - chances)) @ design / len(design) / (mean * (1 - mean))
        margin = Z_95 * np.sqrt(gradient @ self.covariance @ gradient)
        low, high = _logistic(np.log(mean / (1 - mean)) + np.array([-margin, margin]))
        return float(low), float(mean), float(high)


def _with_intercept(predictors: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(predictors)), predictors])


def _logistic(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values))
