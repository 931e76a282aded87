"""The study's measures and what they add up to: Friedman's test, Nemenyi's difference (Demšar 2006), Cliff's delta."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from landcover.assessment.confusion import Confusion, ratio

MEASURES = {
    "recall": "recall",
    "false_alarm_rate": "false-alarm rate",
    "bal": "bal",
    "kappa": "kappa",
    "macro_f1": "macro-F1",
}


def measure(confusion: Confusion, positive: int | None) -> dict[str, float]:
    """Each of `MEASURES`. The first three set `positive` against the rest, or with None average over all classes.

    `bal` is 1 − √((1 − recall)² + false-alarm rate²) / √2 (Gong, Jiang and Jiang 2019, eq. 3).
    """
    recall = confusion.producers
    alarms = ratio(
        confusion.map_totals - confusion.counts.diagonal(),
        confusion.total - confusion.reference_totals,
    )
    bal = 1 - np.hypot(1 - recall, alarms) / np.sqrt(2)
    classes = np.flatnonzero(confusion.reference_totals) if positive is None else [positive]
    detection = [float(values[classes].mean()) for values in (recall, alarms, bal)]
    return dict(zip(MEASURES, [*detection, confusion.kappa, confusion.macro_f1], strict=True))


ALPHA = 0.05
_EFFECT_BOUNDS = (0.147, 0.333, 0.474)
_EFFECT_LEVELS = ("negligible", "small", "medium", "large")


def rank(scores: np.ndarray) -> np.ndarray:
    """Ranks along the last axis, 1 for the highest score. Ties share their mean rank, and NaN comes last."""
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
        """Friedman's test on `scores` (tables, methods), corrected for ties. Unlike scipy's, it takes two methods."""
        n_tables, n_methods = scores.shape
        ranks = rank(scores)
        centred = ranks - (n_methods + 1) / 2
        spread = (centred**2).sum()
        statistic = (
            float((n_methods - 1) * (centred.sum(axis=0) ** 2).sum() / spread) if spread else 0.0
        )
        p_value = float(stats.chi2.sf(statistic, n_methods - 1))
        return cls(ranks.mean(axis=0), statistic, p_value, critical_difference(n_methods, n_tables))

    def alike(self) -> list[tuple[float, float]]:
        """The spans of mean rank within which no two methods differ; one span if Friedman's test finds nothing."""
        ranks = np.sort(self.mean_ranks)
        reach = self.critical_difference if self.p_value < ALPHA else np.inf
        ends, starts = np.unique(np.searchsorted(ranks, ranks + reach) - 1, return_index=True)
        return [
            (ranks[start], ranks[end])
            for start, end in zip(starts, ends, strict=True)
            if end > start
        ]


def cliffs_delta(first: np.ndarray, second: np.ndarray) -> float:
    """How often a value of `first` exceeds one of `second`, less how often it falls short. NaNs are left out."""
    signs = np.sign(np.subtract.outer(first, second).round(12))
    return np.nan if np.isnan(signs).all() else float(np.nanmean(signs))


def effect_level(delta: float) -> str:
    return _EFFECT_LEVELS[bisect_right(_EFFECT_BOUNDS, abs(delta))]


@dataclass(frozen=True, eq=False)
class Standings:
    """`scores` has a row for each table, method, classifier and repeat, with NaN where a fold of it failed."""

    scores: pd.DataFrame
    measure: str

    @cached_property
    def by_table(self) -> dict[str, pd.DataFrame]:
        """For each classifier, the mean of the whole repeats: a row for each table and a column for each method."""
        return {
            str(classifier): scores.groupby(["table", "method"], sort=False)[self.measure]
            .mean()
            .unstack(sort=False)
            for classifier, scores in self.scores.groupby("classifier", sort=False)
        }

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Methods, best first: the `mean_rank` over tables and classifiers, then each classifier's mean score.

        Where a method has no score on some table it ranks last there, and its mean, being of other tables, is NaN.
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
        means = self.by_table[classifier]
        return str(means.columns[np.argmin(rank(means.to_numpy()).mean(axis=0))])

    def effects(self, classifier: str, method: str) -> dict[str, float]:
        """Cliff's delta of `method` against each method, across tables."""
        means = self.by_table[classifier]
        return {
            other: cliffs_delta(means[method].to_numpy(), means[other].to_numpy())
            for other in means.columns
        }
