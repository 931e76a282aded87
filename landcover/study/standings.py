"""The ranking of a study's methods.

The tests are Friedman's and Nemenyi's (Demšar 2006), and the effect size is Cliff's delta.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
_EFFECT_BOUNDS = (0.147, 0.333, 0.474)
_EFFECT_LEVELS = ("negligible", "small", "medium", "large")


def rank(scores: np.ndarray) -> np.ndarray:
    """Rank along the last axis, with 1 for the highest. Ties share a mean rank, and NaN is last."""
    # Rounding keeps equal scores tied that were summed in another order.
    return stats.rankdata(np.where(np.isnan(scores), np.inf, -scores.round(12)), axis=-1)


def critical_difference(n_methods: int, n_tables: int) -> float:
    """The least gap between two mean ranks that Nemenyi's test calls significant."""
    q = stats.studentized_range.ppf(1 - ALPHA, n_methods, np.inf) / np.sqrt(2)
    return float(q * np.sqrt(n_methods * (n_methods + 1) / (6 * n_tables)))


@dataclass(frozen=True)
class RankTest:
    mean_ranks: np.ndarray
    statistic: float
    p_value: float
    critical_difference: float

    @classmethod
    def of(cls, scores: np.ndarray) -> RankTest:
        """Run Friedman's test on `scores`, (tables, methods), with the correction for ties.

        Unlike scipy's, it also works with only two methods.
        """
        n_tables, n_methods = scores.shape
        ranks = rank(scores)
        centred = ranks - (n_methods + 1) / 2
        spread = (centred**2).sum()
        statistic = 0.0
        if spread:
            statistic = float((n_methods - 1) * (centred.sum(axis=0) ** 2).sum() / spread)
        p_value = float(stats.chi2.sf(statistic, n_methods - 1))
        return cls(ranks.mean(axis=0), statistic, p_value, critical_difference(n_methods, n_tables))

    def alike(self) -> list[tuple[float, float]]:
        """Return the spans of mean rank within which no two methods differ significantly.

        If Friedman's test is not significant, one span covers all methods.
        """
        ranks = np.sort(self.mean_ranks)
        reach = self.critical_difference if self.p_value < ALPHA else np.inf
        last_within_reach = np.searchsorted(ranks, ranks + reach) - 1
        # Of the spans with the same end, the one that starts first holds the others.
        ends, starts = np.unique(last_within_reach, return_index=True)
        return [
            (ranks[start], ranks[end])
            for start, end in zip(starts, ends, strict=True)
            if end > start
        ]


def cliffs_delta(first: np.ndarray, second: np.ndarray) -> float:
    """Return how often a value of `first` exceeds one of `second`, minus how often it is less.

    Both are shares of all pairs. NaNs are left out.
    """
    signs = np.sign(np.subtract.outer(first, second).round(12))
    return np.nan if np.isnan(signs).all() else float(np.nanmean(signs))


def effect_level(delta: float) -> str:
    """Name the size of a Cliff's delta, from "negligible" to "large"."""
    return _EFFECT_LEVELS[bisect_right(_EFFECT_BOUNDS, abs(delta))]


@dataclass(frozen=True, eq=False)
class Standings:
    """The scores of a study, and the ranking of its methods by `measure`.

    `scores` has a row for each table, method, classifier and repeat, with NaN where a fold failed.
    """

    scores: pd.DataFrame
    measure: str

    @cached_property
    def by_table(self) -> dict[str, pd.DataFrame]:
        """For each classifier, the (tables, methods) mean scores of the complete repeats."""
        by_classifier = {}
        for classifier, scores in self.scores.groupby("classifier", sort=False):
            means = scores.groupby(["table", "method"], sort=False)[self.measure].mean()
            by_classifier[str(classifier)] = means.unstack(sort=False)
        return by_classifier

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The methods, best first, with their `mean_rank` and each classifier's mean score.

        The rank is a mean over tables and classifiers. A method with no score on some table ranks
        last there. Its mean score is then NaN, since it could not be compared with the others.
        """
        ranking = pd.DataFrame(
            {name: means.mean(skipna=False) for name, means in self.by_table.items()}
        )
        ranking.insert(0, "mean_rank", rank(pd.concat(self.by_table).to_numpy()).mean(axis=0))
        return ranking.sort_values("mean_rank", kind="stable")

    @cached_property
    def tests(self) -> dict[str, RankTest]:
        """Friedman's test for each classifier; none with fewer than two tables or two methods."""
        return {
            name: RankTest.of(means.to_numpy())
            for name, means in self.by_table.items()
            if min(means.shape) > 1
        }

    def best(self, classifier: str) -> str:
        """Return the method with the best mean rank for one classifier."""
        means = self.by_table[classifier]
        return str(means.columns[np.argmin(rank(means.to_numpy()).mean(axis=0))])

    def effects(self, classifier: str, method: str) -> dict[str, float]:
        """Cliff's delta of `method` against each method, across tables."""
        means = self.by_table[classifier]
        return {
            other: cliffs_delta(means[method].to_numpy(), means[other].to_numpy())
            for other in means.columns
        }
