"""How bright each date is beside the others, measured on a sample of the ground.

Sensors, haze and the season make a whole date a little brighter or darker. A pixel that lacks some
dates then gets another median than its neighbour, which shows as a seam at the edge of a scene or
a cloud. With the dates' levels, that difference is known and can be taken out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landcover.core.scene import Pixels

# Our median is the mean of the values that hold the middle fifth of the weight. For up to six
# equal weights that is the plain median. With unequal weights it does not jump between views.
MIDDLE_START = 0.4
MIDDLE_END = 0.6
MOST_GAIN = 1.25  # larger differences are real changes, which do not hold for all of the ground

_POINTS_ALONG_A_SIDE = 16  # of each sampled window
_FEWEST_POINTS = 20
_ROUNDS = 3
_LARGE = 1000
_FULL_SHARE = 0.25  # a date that shows this share of the sample counts in full


@dataclass(frozen=True)
class Levels:
    """The levels of a series' dates.

    Attributes:
        by_date: (dates, bands). Each date's values as a multiple of the usual ones.
        weights: (dates,). From 0 to 1: how far each date counts towards a season's level.
        usual: (bands,). The median of the ground, or NaN if the sample met none.
        are_whole: Whether the values are large whole numbers, such as reflectance times 10,000.
            A composite of those needs no fractions, and is half the size without.
    """

    by_date: np.ndarray
    weights: np.ndarray
    usual: np.ndarray
    are_whole: bool

    @classmethod
    def of(cls, samples: np.ndarray, is_levelled: Sequence[bool]) -> Levels:
        """Measure them on (dates, bands, points), with NaN where a date does not see a point.

        A band that is not `is_levelled`, such as an index, has the level 1 on every date.
        """
        is_seen = ~np.isnan(samples[:, 0])
        usual = _median(_median(samples, axis=0), axis=1)
        shared = samples[:, :, is_seen.sum(axis=0) > 1]
        logarithms = np.log(np.where(shared > 0, shared, np.float32(np.nan)))
        is_measured = np.count_nonzero(~np.isnan(logarithms), axis=2) >= _FEWEST_POINTS
        is_measured &= np.asarray(is_levelled)

        # Tukey's median polish separates the level of each date from that of each point.
        of_dates = np.zeros(samples.shape[:2], np.float32)
        for _ in range(_ROUNDS):
            of_points = _median(logarithms - of_dates[:, :, None], axis=0)
            of_dates = np.where(is_measured, _median(logarithms - of_points, axis=2), np.float32(0))

        full_count = max(_FULL_SHARE * np.count_nonzero(is_seen.any(axis=0)), 1)
        weights = np.clip(is_seen.sum(axis=1) / full_count, 1e-3, 1)
        are_whole = _LARGE < usual.max() < 2**16 and not (samples % 1 > 0).any()
        return cls(np.exp(of_dates), weights, usual, bool(are_whole))

    def of_season(self, weights_in_time: np.ndarray) -> np.ndarray:
        """Return each band's level in a season that gives the dates these weights."""
        order = np.argsort(self.by_date, axis=0)
        cumulated = np.cumsum((weights_in_time * self.weights)[order], axis=0)
        reached = np.clip(cumulated / cumulated[-1], MIDDLE_START, MIDDLE_END)
        shares = np.diff(reached, axis=0, prepend=MIDDLE_START) / (MIDDLE_END - MIDDLE_START)
        return (shares * np.take_along_axis(self.by_date, order, axis=0)).sum(axis=0)


def sample_points(windows: Sequence[Pixels]) -> np.ndarray:
    """Return a lattice of points from each window, as (bands, points) with NaN where not valid."""
    points = []
    for pixels in windows:
        rows, cols = (slice(None, None, _step(side)) for side in pixels.status.shape)
        values = np.where(pixels.valid[rows, cols], pixels.values[:, rows, cols], np.nan)
        points.append(values.reshape(len(values), -1))
    return np.concatenate(points, axis=1)


def _step(side: int) -> int:
    return math.ceil(side / _POINTS_ALONG_A_SIDE)


def _median(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the median of what is not NaN. `np.nanmedian` is slower, and warns if all is NaN."""
    if values.shape[axis] == 0:
        return np.full(np.delete(values.shape, axis), np.nan, values.dtype)
    ordered = np.sort(values, axis=axis)
    count = np.count_nonzero(~np.isnan(values), axis=axis, keepdims=True)
    lower = np.take_along_axis(ordered, (count - 1) // 2, axis)
    upper = np.take_along_axis(ordered, count // 2, axis)
    return ((lower + upper) / 2).squeeze(axis)
