"""From rows to a classifier: scale, balance inside each fold, search, tune and fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.progress import Timings
from landcover.learning.alo import Alo, Search, search
from landcover.learning.balancing import Balanced, balance
from landcover.learning.classifier import Classifier, Member, Scaling, decorrelation, project, within_classes
from landcover.learning.folds import loosen_lone_groups, subsample
from landcover.learning.mixtures import add_mixtures
from landcover.learning.svm import Svm
from landcover.learning.thinning import thin
from landcover.learning.validation import CrossValidation, tune

# These were measured on all the cases of the accuracy benchmark together.
_SLOPE = 5.0
_SHRINKAGE = 1.0
_MEANS_ROWS = 800  # six features need no more, and every support vector slows the map
_MEANS_SHRINKAGE, _MEANS_COST, _MEANS_GAMMA = 0.03, 2.0, 3.0
_MOST_MIXTURES = 1200  # many become support vectors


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


class Roles(NamedTuple):
    """What is known of the columns of a scene's objects, as masks. A user's table has no roles."""

    allowed: np.ndarray
    means: np.ndarray


class _Rows(NamedTuple):
    x: np.ndarray  # standardised
    y: np.ndarray
    groups: np.ndarray
    scaling: Scaling

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> _Rows:
        scaling = Scaling.of(x)
        return cls(scaling(x), y, loosen_lone_groups(y, groups), scaling)


@dataclass(frozen=True)
class Learner:
    """Sees only the rows that it is given, so that holding rows out of it holds them out of everything."""

    config: Config
    names: Sequence[str]
    roles: Roles | None = None
    estimator: Any = None  # a scikit-learn classifier in place of the final SVM

    def fit(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, timings: Timings) -> Fit:
        rows, settings = _Rows.of(x, y, groups), self.config.search
        if not settings.enabled:
            with timings.stage("fit"):
                return self._finish(rows, self._allowed(rows), self.config.svm.folds)
        with timings.stage("search"):
            validation = self._folds(rows, settings.folds)
            found = self._search(rows, validation, settings.iterations, "Searching features")
        with timings.stage("fit"):
            importance = validation.importance(np.flatnonzero(found.support), settings.cost, settings.gamma)
            return self._finish(rows, found.support, self.config.svm.folds)._replace(
                search=found, importance=importance
            )

    def fit_fold(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> tuple[Fit, Fit]:
        """An outer fold's fits, on its own subset and on every column. It searches less and tunes on fewer folds."""
        rows, settings = _Rows.of(x, y, groups), self.config.search
        chosen, on_all = self._allowed(rows), self.fit_all(x, y, groups, settings.folds)
        if settings.enabled:
            iterations = min(settings.iterations, self.config.score.iterations)
            chosen = self._search(rows, self._folds(rows, settings.folds), iterations, None).support
        return on_all if chosen.all() else self._finish(rows, chosen, settings.folds), on_all

    def fit_all(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, n_folds: int) -> Fit:
        """The fit on every column, for comparison."""
        return self._finish(_Rows.of(x, y, groups), np.ones(x.shape[1], bool), n_folds)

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

    def _allowed(self, rows: _Rows) -> np.ndarray:
        return self.roles.allowed if self.roles else np.ones(rows.x.shape[1], bool)

    def _search(self, rows: _Rows, validation: CrossValidation, iterations: int, stage: str | None) -> Search:
        settings = {field.name: getattr(self.config.search, field.name) for field in fields(Alo)}
        allowed, kept, shortlist = self._allowed(rows), None, self.config.features.shortlist
        if self.roles and shortlist:
            # The share of a feature's variance that lies within classes; 1 for a constant.
            noise = (within_classes(rows.x, rows.y).var(0) + 1e-9) / (rows.x.var(0) + 1e-9)
            allowed = allowed & (np.where(allowed, noise, np.inf).argsort(kind="stable").argsort() < shortlist)
        if self.roles and self.config.svm.means_share:
            kept = self.roles.means
        alo = replace(Alo(**settings), iterations=iterations)
        return search(validation, alo, self.config.seed, self.config.workers, stage, allowed=allowed, kept=kept)

    def _balance(self, x: np.ndarray, y: np.ndarray) -> Balanced:
        return balance(x, y, **self.config.balancing.model_dump(), seed=self.config.seed, names=self.names)

    def _folds(self, rows: _Rows, n_folds: int) -> CrossValidation:
        used = subsample(rows.y, rows.groups, self.config.search.max_rows, self.config.seed)
        samples = rows.x[used], rows.y[used], rows.groups[used]
        return CrossValidation(*samples, n_folds, lambda x, y: self._balance(x, y)[:2], self.config.seed)

    def _projection(self, x: np.ndarray, y: np.ndarray, inputs: np.ndarray, shrinkage: float) -> np.ndarray:
        picking = np.eye(x.shape[1])[:, inputs]
        decorrelates = self.roles and self.config.svm.decorrelate and self.estimator is None
        return (picking @ decorrelation(x[:, inputs], y, shrinkage) if decorrelates else picking).astype(np.float32)

    def _finish(self, rows: _Rows, chosen: np.ndarray, n_folds: int) -> Fit:
        """Tune on `n_folds` and fit."""
        settings, columns = self.config.svm, np.flatnonzero(chosen)
        x, every = rows.x[:, columns], np.arange(len(columns))
        projection = self._projection(x, rows.y, every, _SHRINKAGE)
        validation = self._folds(rows._replace(x=project(x, projection)), n_folds)
        cost, gamma = tune(validation, every, settings.cost, settings.gamma, self.config.workers)
        used = subsample(rows.y, rows.groups, settings.max_rows, self.config.seed)
        x, y = x[used], rows.y[used]
        balanced = self._balance(project(x, projection), y)
        mixtures = min(round(float(settings.mixtures) * len(balanced.y)), _MOST_MIXTURES) if self.roles else 0
        fitted = add_mixtures(balanced.x, balanced.y, mixtures, self.config.seed)
        if self.estimator is not None:
            from sklearn.base import clone

            members = [Member(projection, clone(self.estimator).fit(*fitted), 1.0)]
        else:
            share = settings.means_share if self.roles else 0.0
            members = [Member(projection, self._svm(*fitted, cost, gamma), 1 - share)]
            if self.roles and share:
                members.append(
                    self._on_means(x, y, rows.groups[used], np.flatnonzero(self.roles.means[columns]), share)
                )
        before, after = (np.bincount(classes, minlength=len(self.names)) for classes in (y, balanced.y))
        power = float(settings.rare_boost) if self.roles else 0
        boosts = ((after.max() / np.maximum(after, 1)) ** power).astype(np.float32)
        classifier = Classifier(rows.scaling.take(columns), tuple(members), len(self.names), _SLOPE, boosts)
        return Fit(columns, classifier, None, cost, gamma, before, after, np.zeros(len(columns)), balanced.warnings)

    def _on_means(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray, means: np.ndarray, share: float) -> Member:
        """An SVM on the band means alone. It owes nothing to the search, so it steadies a subset chosen by luck."""
        projection = self._projection(x, y, means, _MEANS_SHRINKAGE)
        used = subsample(y, groups, _MEANS_ROWS, self.config.seed)
        balanced = self._balance(project(x[used], projection), y[used])
        return Member(projection, self._svm(balanced.x, balanced.y, _MEANS_COST, _MEANS_GAMMA), share)

    def _svm(self, x: np.ndarray, y: np.ndarray, cost: float, gamma: float) -> Svm:
        return thin(Svm.fit(x, y, cost, gamma / x.shape[1]), self.config.svm.thinning if self.roles else 0)
