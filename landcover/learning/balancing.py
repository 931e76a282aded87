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
    """Resample finite training rows `x` (rows, features), whose classes `y` are indices into `names`.

    `amount` is the percent added to each smaller class, never past the largest; None or "full" raises each to the
    largest.

    The rows that are kept come first, in order and unchanged. No class is lost: neighbours and clusters are
    reduced to fit a small class, with a warning. Where the method cannot work at all, SMOTE or no filter stands in,
    with a warning; `strict` raises a `TrainingError` instead. Safe to call from several threads.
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
    return Balanced(
        *resampling.apply(x, y, _wanted_rows(np.bincount(y), amount)), resampling.warnings
    )


def _wanted_rows(counts: np.ndarray, amount: int | str | None) -> np.ndarray:
    if isinstance(amount, str | None):
        return np.full_like(counts, counts.max())
    return np.minimum(counts + (counts * amount + 50) // 100, counts.max())
