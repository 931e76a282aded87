"""Balancing classes by any method in `SAMPLERS`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from landcover.config.sections import SAMPLERS
from landcover.errors import TrainingError
from landcover.learning.resampling import Resampling


class Balanced(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    warnings: list[str]


def balance(
    x: np.ndarray,
    y: np.ndarray,
    method: str,
    *,
    amount: int | Literal["full"] | None = None,
    neighbours: int = 5,
    clusters: int = 5,
    filter_neighbours: int = 15,
    seed: int = 0,
    names: Sequence[str] | None = None,
    strict: bool = False,
) -> Balanced:
    """Resample training rows so that the classes are more equal in size.

    The rows that are kept come first, in order and unchanged. No class is lost: the numbers of
    neighbours and clusters are reduced to fit a small class, with a warning. It is safe to call
    from several threads.

    Args:
        x: Finite values, (rows, features).
        y: The class of each row, as an index into `names`.
        amount: The percent added to each smaller class, but never past the size of the largest.
            None or "full" raises each class to that size.
        strict: Raise a `TrainingError` where the method cannot work at all. Otherwise SMOTE, or
            no filter, is used instead, with a warning.
    """
    if method not in SAMPLERS:
        raise TrainingError(
            f"There is no balancing method {method!r}. Choose one of: {', '.join(SAMPLERS)}."
        )
    if method == "none" or len(y) == 0 or y.min() == y.max():
        return Balanced(x, y, [])

    resampling = Resampling(
        SAMPLERS[method], neighbours, clusters, filter_neighbours, seed, names, strict
    )
    x, y = resampling.apply(x, y, _wanted_rows(np.bincount(y), amount))
    return Balanced(x, y, resampling.warnings)


def _wanted_rows(counts: np.ndarray, amount: int | str | None) -> np.ndarray:
    if isinstance(amount, str | None):
        return np.full_like(counts, counts.max())
    added = (counts * amount + 50) // 100  # rounded to the nearest row
    return np.minimum(counts + added, counts.max())
