"""How many points a validation sample has, and how they are shared among its strata."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from landcover.errors import ConfigError, InputError, Option

MAX_POINTS = 100_000
USUAL_FLOOR = 50
LEAST_FLOOR = 2  # a stratum needs two points to have a variance
EXPECTED_ACCURACY = 0.7


@dataclass(frozen=True)
class SampleSize:
    """Either `count` points in all, or as many as give overall accuracy this `standard_error`.

    `floor` is the fewest points of a stratum.
    """

    count: int | None = None
    standard_error: float | None = None
    floor: int | None = None
    expected_accuracy: float = EXPECTED_ACCURACY

    def __post_init__(self) -> None:
        if (self.count is None) == (self.standard_error is None):
            raise ConfigError(
                f"Give the sample's size with either {Option('count')} or "
                f"{Option('standard_error')}."
            )
        if self.standard_error is not None and not 1e-6 < self.standard_error < 0.5:
            raise ConfigError(
                f"{Option('standard_error')} must lie between 0 and 0.5. "
                "For one percentage point give 0.01."
            )
        if not 0 < self.expected_accuracy < 1:
            raise ConfigError(
                f"{Option('expected_accuracy')} must lie between 0 and 1. For 80% give 0.8."
            )
        if self.floor is not None and not LEAST_FLOOR <= self.floor <= MAX_POINTS:
            raise ConfigError(
                f"{Option('floor')} must be from {LEAST_FLOOR} to {MAX_POINTS:,}. "
                "A class needs two points at least."
            )
        if not 1 <= self.points <= MAX_POINTS:
            raise ConfigError(
                f"A sample has from 1 to {MAX_POINTS:,} points, not {self.points:,}. "
                "Ask for another size."
            )

    @property
    def points(self) -> int:
        """The number of points that was asked for, before any floor adds to it."""
        if self.standard_error is None:
            return self.count or 0
        # Olofsson et al. (2014, Remote Sensing of Environment 148:42), for strata that are all
        # equally accurate. Rounding keeps an error in the last digit from adding a point.
        variance = self.expected_accuracy * (1 - self.expected_accuracy)
        return math.ceil(round(variance / self.standard_error**2, 6))

    def share(self, hectares: np.ndarray, available: np.ndarray) -> np.ndarray:
        """Return the points of each stratum, from its area and the pixels that can be drawn.

        All three arrays are (zones, classes).
        """
        n_zones = int(available.any(axis=1).sum())
        if self.count is None:
            counts = self._share_for_error(hectares.ravel(), available.ravel(), n_zones)
        else:
            counts = self._share_count(hectares.ravel(), available.ravel(), n_zones)
        return counts.reshape(hectares.shape)

    def _share_for_error(
        self, hectares: np.ndarray, available: np.ndarray, n_zones: int
    ) -> np.ndarray:
        # The zones share a class's usual floor among them.
        floor = self.floor or max(math.ceil(USUAL_FLOOR / n_zones), LEAST_FLOOR)
        counts = allocate(min(self.points, available.sum()), hectares, available, 0)
        # The floor comes on top. Taking it from the large classes would miss the standard error.
        counts = np.maximum(counts, np.minimum(floor, available))
        if counts.sum() > MAX_POINTS:
            raise ConfigError(
                f"That takes {counts.sum():,} points, past the limit of {MAX_POINTS:,}. "
                f"Give a lower {Option('floor')}, or fewer zones."
            )
        return counts

    def _share_count(self, hectares: np.ndarray, available: np.ndarray, n_zones: int) -> np.ndarray:
        count = self.points
        # By default, the floors take at most half of the points.
        affordable = count // (2 * int(np.count_nonzero(available)))
        floor = self.floor or max(min(USUAL_FLOOR, affordable), LEAST_FLOOR)
        least = int(np.minimum(floor, available).sum())
        if count < least:
            strata = "every class of every zone" if n_zones > 1 else "every class"
            other_remedy = f", or a lower {Option('floor')}" if floor > LEAST_FLOOR else ""
            raise ConfigError(
                f"{count:,} points are too few to give {strata} {floor:,}. "
                f"Give {Option('count', least)} or more{other_remedy}."
            )
        if count > available.sum():
            raise InputError(
                f"The map has only {available.sum():,} pixels that can be drawn. "
                f"Give a smaller {Option('count')}."
            )
        return allocate(count, hectares, available, floor)


def allocate(count: int, hectares: np.ndarray, available: np.ndarray, floor: int) -> np.ndarray:
    """Share `count` points by area. No stratum gets fewer than `floor`, or more than it has.

    `count` must lie between the sum of the floors and the sum of `available`.
    """
    least = np.minimum(floor, available)
    # Each point goes to the stratum with most area for its points so far (Sainte-Laguë's rounding).
    further = np.minimum(available - least, count)
    strata = np.repeat(np.arange(len(hectares)), further)
    points_so_far = np.concatenate(
        [np.arange(start, start + more) for start, more in zip(least, further, strict=True)]
    )
    priority = np.argsort((points_so_far + 0.5) / hectares[strata], kind="stable")
    chosen = strata[priority[: count - least.sum()]]
    return least + np.bincount(chosen, minlength=len(hectares))
