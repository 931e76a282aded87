"""Comparing methods across tables: Friedman's test, Nemenyi's critical difference (Demšar 2006) and Cliff's delta."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from scipy import stats

ALPHA = 0.05
_EFFECT_BOUNDS = (0.147, 0.333, 0.474)
_EFFECT_LEVELS = ("negligible", "small", "medium", "large")


def rank(scores: np.ndarray) -> np.ndarray:
    """Ranks along the last axis, 1 for the highest score. Ties share their mean rank, and NaN comes last."""
    # Rounding keeps equal scores tied that were summed in another order.
    return stats.rankdata(np.where(np.isnan(scores), np.inf, -scores.round(12)), axis=-1)


def critical_difference(n_methods: int, n_tables: int, alpha: float = ALPHA) -> float:
    """The least gap between two mean ranks that Nemenyi's test calls significant."""
    q = stats.studentized_range.ppf(1 - alpha, n_methods, np.inf) / np.sqrt(2)
    return float(q * np.sqrt(n_methods * (n_methods + 1) / (6 * n_tables)))


@dataclass(frozen=True)
class RankTest:
    mean_ranks: np.ndarray
    statistic: float
    p_value: float
    critical_difference: float

    @classmethod
    def of(cls, scores: np.ndarray) -> RankTest:
        """Friedman's test on `scores` (tables, methods), corrected for ties. Unlike scipy's, it takes two methods."""
        n_tables, n_methods = scores.shape
        ranks = rank(scores)
        centred = ranks - (n_methods + 1) / 2
        spread = (centred**2).sum()
        statistic = float((n_methods - 1) * (centred.sum(axis=0) ** 2).sum() / spread) if spread else 0.0
        p_value = float(stats.chi2.sf(statistic, n_methods - 1))
        return cls(ranks.mean(axis=0), statistic, p_value, critical_difference(n_methods, n_tables))

    def alike(self) -> list[tuple[float, float]]:
        """The spans of mean rank within which no two methods differ; one span if Friedman's test finds nothing."""
        ranks = np.sort(self.mean_ranks)
        reach = self.critical_difference if self.p_value < ALPHA else np.inf
        ends, starts = np.unique(np.searchsorted(ranks, ranks + reach) - 1, return_index=True)
        return [(ranks[start], ranks[end]) for start, end in zip(starts, ends, strict=True) if end > start]


def cliffs_delta(first: np.ndarray, second: np.ndarray) -> float:
    """How often a value of `first` exceeds one of `second`, less how often it falls short. NaNs are left out."""
    signs = np.sign(np.subtract.outer(first, second).round(12))
    return np.nan if np.isnan(signs).all() else float(np.nanmean(signs))


def effect_level(delta: float) -> str:
    return _EFFECT_LEVELS[bisect_right(_EFFECT_BOUNDS, abs(delta))]
