"""Sizing a stratified random sample, sharing it among the strata, and drawing it window by window."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window


def sample_size(hectares: np.ndarray, users: np.ndarray | float, standard_error: float) -> int:
    """The points that give overall accuracy this standard error, for the user's accuracies expected.

    Olofsson et al. (2014), Remote Sensing of Environment 148:42.
    """
    spread = (hectares * np.sqrt(users * (1 - users))).sum() / hectares.sum()
    return math.ceil(round((spread / standard_error) ** 2, 6))


def allocate(count: int, hectares: np.ndarray, available: np.ndarray, floor: int) -> np.ndarray:
    """Share `count` points in proportion to area, giving no stratum fewer than `floor` or more than it has.

    `count` must lie between the sum of the floors and the sum of `available`.
    """
    least = np.minimum(floor, available)
    # Each point goes to the stratum with most area for the points it holds (Sainte-Laguë's rounding).
    further = np.minimum(available - least, count)
    strata = np.repeat(np.arange(len(hectares)), further)
    held = np.concatenate(
        [np.arange(start, start + more) for start, more in zip(least, further, strict=True)]
    )
    winners = np.argsort((held + 0.5) / hectares[strata], kind="stable")[: count - least.sum()]
    return least + np.bincount(strata[winners], minlength=len(hectares))


class Lottery(NamedTuple):
    """Pixels with their stratum and a random ticket. The lowest tickets of a stratum are a random sample of it."""

    strata: np.ndarray
    tickets: np.ndarray
    rows: np.ndarray
    cols: np.ndarray

    @classmethod
    def empty(cls) -> Lottery:
        return cls(*(np.zeros(0, np.intp) for _ in cls._fields))

    @classmethod
    def hold(
        cls,
        strata: np.ndarray,
        window: Window,
        hectares: np.ndarray | float,
        most: np.ndarray,
        seed: int,
    ) -> Lottery:
        """The `most` lowest tickets of each stratum in a window; `strata` is -1 where no point may fall."""
        tickets = np.random.default_rng([seed, window.top, window.left]).standard_exponential(
            strata.shape
        )
        # A pixel's chance follows the ground that it covers.
        tickets /= hectares
        rows, cols = np.divmod(_lowest(strata.ravel(), tickets.ravel(), most), strata.shape[1])
        return cls(strata[rows, cols], tickets[rows, cols], rows + window.top, cols + window.left)

    def join(self, other: Lottery) -> Lottery:
        return Lottery(*map(np.concatenate, zip(self, other, strict=True)))

    def winners(self, counts: np.ndarray) -> Lottery:
        return self.take(_lowest(self.strata, self.tickets, counts))

    def take(self, positions: np.ndarray) -> Lottery:
        return Lottery(*(column[positions] for column in self))


def _lowest(strata: np.ndarray, tickets: np.ndarray, counts: np.ndarray) -> np.ndarray:
    # Sixteen bits or fewer sort in linear time. The pixels of no stratum come first.
    order = np.argsort((strata + 1).astype(np.min_scalar_type(len(counts))), kind="stable")
    ends = np.cumsum(np.bincount(strata + 1, minlength=len(counts) + 1))
    kept = [order[:0]]
    for stratum in np.flatnonzero(np.diff(ends)):
        members, count = order[ends[stratum] : ends[stratum + 1]], counts[stratum]
        kept.append(
            members[np.argpartition(tickets[members], count)[:count]]
            if count < len(members)
            else members
        )
    return np.sort(np.concatenate(kept))
