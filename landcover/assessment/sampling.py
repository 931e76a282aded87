"""Drawing a stratified random sample window by window."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window


class Candidates(NamedTuple):
    """Pixels with their stratum and a random key.

    The pixels with the lowest keys in a stratum are a random sample of it, so each window needs to
    keep only its lowest ones.
    """

    strata: np.ndarray
    keys: np.ndarray
    rows: np.ndarray
    cols: np.ndarray

    @classmethod
    def empty(cls) -> Candidates:
        return cls(*(np.zeros(0, np.intp) for _ in cls._fields))

    @classmethod
    def draw(
        cls,
        strata: np.ndarray,
        window: Window,
        hectares: np.ndarray | float,
        most: np.ndarray,
        seed: int,
    ) -> Candidates:
        """Return up to `most` pixels of each stratum in a window.

        `strata` is (rows, cols), and -1 where no point may fall. A pixel's chance follows the
        `hectares` that it covers.
        """
        random = np.random.default_rng([seed, window.top, window.left])
        keys = random.standard_exponential(strata.shape)
        keys /= hectares
        rows, cols = np.divmod(_lowest(strata.ravel(), keys.ravel(), most), strata.shape[1])
        return cls(strata[rows, cols], keys[rows, cols], rows + window.top, cols + window.left)

    def join(self, other: Candidates) -> Candidates:
        return Candidates(*map(np.concatenate, zip(self, other, strict=True)))

    def best(self, counts: np.ndarray) -> Candidates:
        """Return the `counts` pixels of each stratum that have the lowest keys."""
        return self.take(_lowest(self.strata, self.keys, counts))

    def take(self, positions: np.ndarray) -> Candidates:
        return Candidates(*(column[positions] for column in self))


def _lowest(strata: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the positions of the `counts` lowest keys of each stratum, in rising order."""
    # Sixteen bits or fewer sort in linear time. The pixels of no stratum come first.
    order = np.argsort((strata + 1).astype(np.min_scalar_type(len(counts))), kind="stable")
    ends = np.cumsum(np.bincount(strata + 1, minlength=len(counts) + 1))
    kept = [order[:0]]
    for stratum in np.flatnonzero(np.diff(ends)):
        members = order[ends[stratum] : ends[stratum + 1]]
        count = counts[stratum]
        if count < len(members):
            members = members[np.argpartition(keys[members], count)[:count]]
        kept.append(members)
    return np.sort(np.concatenate(kept))
