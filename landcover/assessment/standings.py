"""What the scores of a balancing study add up to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from landcover.assessment.ranks import RankTest, cliffs_delta, rank


@dataclass(frozen=True, eq=False)
class Standings:
    """`scores` has a row for each table, method, classifier and repeat, with NaN where a fold of it failed."""

    scores: pd.DataFrame
    measure: str

    @cached_property
    def by_table(self) -> dict[str, pd.DataFrame]:
        """For each classifier, the mean of the whole repeats: a row for each table and a column for each method."""
        return {
            str(classifier): scores.groupby(["table", "method"], sort=False)[self.measure].mean().unstack(sort=False)
            for classifier, scores in self.scores.groupby("classifier", sort=False)
        }

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Methods, best first: the `mean_rank` over tables and classifiers, then each classifier's mean score.

        Where a method has no score on some table it ranks last there, and its mean, being of other tables, is NaN.
        """
        ranking = pd.DataFrame({name: means.mean(skipna=False) for name, means in self.by_table.items()})
        ranking.insert(0, "mean_rank", rank(pd.concat(self.by_table).to_numpy()).mean(axis=0))
        return ranking.sort_values("mean_rank", kind="stable")

    @cached_property
    def tests(self) -> dict[str, RankTest]:
        """Friedman's test for each classifier; none with fewer than two tables or two methods."""
        return {name: RankTest.of(means.to_numpy()) for name, means in self.by_table.items() if min(means.shape) > 1}

    def best(self, classifier: str) -> str:
        means = self.by_table[classifier]
        return str(means.columns[np.argmin(rank(means.to_numpy()).mean(axis=0))])

    def effects(self, classifier: str, method: str) -> dict[str, float]:
        """Cliff's delta of `method` against each method, across tables."""
        means = self.by_table[classifier]
        return {other: cliffs_delta(means[method].to_numpy(), means[other].to_numpy()) for other in means.columns}
