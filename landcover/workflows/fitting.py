"""From rows to a classifier: scale, balance inside each fold, search, tune and fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.learning.alo import Alo, Search, search
from landcover.learning.balancing import Balanced, balance
from landcover.learning.classifier import Classifier, Scaling
from landcover.learning.folds import loosen_lone_groups, subsample
from landcover.learning.svm import Svm
from landcover.learning.tuning import tune
from landcover.learning.validation import CrossValidation
from landcover.progress import Timings

SLOPE = 3.0


class Fit(NamedTuple):
    columns: np.ndarray  # of the table, that the classifier takes
    classifier: Classifier
    search: Search | None
    cost: float
    gamma: float  # times the number of features
    before: np.ndarray  # rows of each class in the final fit, before and after balancing
    after: np.ndarray
    importance: np.ndarray  # the kappa lost without each chosen feature, on the search's folds
    warnings: list[str]


@dataclass(frozen=True)
class Learner:
    """Sees only the rows that it is given, so that holding rows out of it holds them out of everything."""

    config: Config
    names: Sequence[str]
    patches: bool = False  # the rows come from a few hand-picked places
    estimator: Any = None  # a scikit-learn classifier in place of the final SVM

    @property
    def balancing(self) -> str:
        method = self.config.balancing.method
        return method if method != "auto" else "none" if self.patches else "smote"

    def fit(
        self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, candidates: np.ndarray, timings: Timings
    ) -> Fit:
        """The final fit. `candidates` are the columns that the search may choose from."""
        scaling, groups = Scaling.of(x), loosen_lone_groups(y, groups)
        x, settings, found = scaling(x), self.config.search, None
        columns, importance = candidates, np.zeros(len(candidates))
        if settings.enabled:
            with timings.stage("search"):
                validation = self._folds(x[:, candidates], y, groups, settings.folds)
                found = search(validation, self._alo(settings.iterations), self.config.seed, self.config.workers)
            columns = candidates[found.support]
        with timings.stage("fit"):
            if found:
                importance = validation.importance(np.flatnonzero(found.support), settings.cost, settings.gamma)
            tuning = self._folds(x[:, columns], y, groups, self.config.svm.folds)
            fit = self._finish(x, y, groups, scaling, columns, self._tune(tuning, np.arange(len(columns))))
        return fit._replace(search=found, importance=importance)

    def fit_fold(
        self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, candidates: np.ndarray
    ) -> tuple[Fit, Fit]:
        """An outer fold's fits, on its own subset and on every column. It searches less and tunes on fewer folds."""
        scaling, groups = Scaling.of(x), loosen_lone_groups(y, groups)
        x, settings, every = scaling(x), self.config.search, np.arange(x.shape[1])
        validation = self._folds(x, y, groups, settings.folds)
        on_all = self._finish(x, y, groups, scaling, every, self._tune(validation, every))
        columns = candidates
        if settings.enabled:
            alo = self._alo(min(settings.iterations, self.config.score.iterations))
            among = (
                validation
                if len(candidates) == len(every)
                else self._folds(x[:, candidates], y, groups, settings.folds)
            )
            columns = candidates[search(among, alo, self.config.seed, self.config.workers, stage=None).support]
        if len(columns) == len(every):
            return on_all, on_all
        return self._finish(x, y, groups, scaling, columns, self._tune(validation, columns)), on_all

    def _alo(self, iterations: int) -> Alo:
        settings = {field.name: getattr(self.config.search, field.name) for field in fields(Alo)}
        return Alo(**settings | {"iterations": iterations})

    def _balance(self, x: np.ndarray, y: np.ndarray) -> Balanced:
        settings = self.config.balancing.model_dump() | {"method": self.balancing}
        return balance(x, y, **settings, seed=self.config.seed, names=self.names)

    def _folds(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray, n_folds: int) -> CrossValidation:
        rows = subsample(y, groups, self.config.search.max_rows, self.config.seed)
        return CrossValidation(
            x[rows], y[rows], groups[rows], n_folds, lambda x, y: self._balance(x, y)[:2], self.config.seed
        )

    def _tune(self, validation: CrossValidation, columns: np.ndarray) -> tuple[float, float]:
        return tune(validation, columns, self.config.svm.cost, self.config.svm.gamma, self.config.workers)

    def _finish(
        self,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray,
        scaling: Scaling,
        columns: np.ndarray,
        tuned: tuple[float, float],
    ) -> Fit:
        rows, (cost, gamma) = subsample(y, groups, self.config.svm.max_rows, self.config.seed), tuned
        balanced = self._balance(x[rows][:, columns], y[rows])
        if self.estimator is None:
            machine = Svm.fit(balanced.x, balanced.y, cost, gamma / len(columns))
        else:
            from sklearn.base import clone

            machine = clone(self.estimator).fit(balanced.x, balanced.y)
        classifier = Classifier(scaling.take(columns), machine, len(self.names), SLOPE)
        before, after = (np.bincount(classes, minlength=len(self.names)) for classes in (y[rows], balanced.y))
        return Fit(columns, classifier, None, cost, gamma, before, after, np.empty(0), list(balanced.warnings))

    def notes(self, rows: int) -> list[str]:
        limits = {
            "The search and tuning use": self.config.search.max_rows,
            "The SVM is fitted on": self.config.svm.max_rows,
        }
        return [
            f"{who} {limit:,} of the {rows:,} samples, drawn by class and place."
            for who, limit in limits.items()
            if rows > limit
        ]
