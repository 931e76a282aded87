"""From rows to a classifier: scale, balance inside each fold, search, tune and fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.progress import Timings
from landcover.features import Feature
from landcover.learning.alo import Search, search
from landcover.learning.balancing import Balanced, balance
from landcover.learning.classifier import (
    Classifier,
    Estimator,
    Machine,
    Member,
    Projection,
    Scaling,
    decorrelation,
    project,
    within_classes,
)
from landcover.learning.folds import loosen_lone_groups, subsample
from landcover.learning.svm import Svm
from landcover.learning.thinning import thin
from landcover.learning.validation import CrossValidation, tune

# These were measured on all the cases of the accuracy benchmark together.
_SHRINKAGE = 1.0
_MEANS_ROWS = 800  # six features need no more, and every support vector slows the map
_MEANS_SHRINKAGE, _MEANS_COST, _MEANS_GAMMA = 0.03, 2.0, 3.0
_MOST_MIXTURES = 1200  # many become support vectors


@dataclass(frozen=True, eq=False)
class Recipe:
    """What a classifier is made of. The defaults are the paper's one SVM, which is all that a user's table gets."""

    allowed: np.ndarray  # a mask of the columns that the search may choose
    shortlist: int = 0
    decorrelate: bool = False
    mixtures: float = 0
    thinning: float = 0
    rare_boost: float = 0
    means: list[int] = field(default_factory=list)  # the columns of the second SVM, which every subset holds
    means_share: float = 0
    estimator: Any = None  # a scikit-learn classifier in place of the SVMs

    @classmethod
    def for_table(cls, columns: int) -> Recipe:
        return cls(np.ones(columns, bool))

    @classmethod
    def for_objects(cls, features: Sequence[Feature], config: Config, estimator: Any = None) -> Recipe:
        """`config` has no "auto" left."""
        svm, our_own = config.svm, estimator is None
        means = [column for column, feature in enumerate(features) if feature.name.startswith("mean_")]
        return cls(
            allowed=np.array([config.features.surroundings or not feature.of_surroundings for feature in features]),
            shortlist=config.features.shortlist,
            decorrelate=svm.decorrelate and our_own,
            mixtures=float(svm.mixtures),
            thinning=svm.thinning,
            rare_boost=float(svm.rare_boost),
            means=means if svm.means_share else [],
            means_share=svm.means_share if our_own else 0,
            estimator=estimator,
        )


class Fit(NamedTuple):
    classifier: Classifier  # which reads the whole table
    search: Search | None
    cost: float
    gamma: float  # times the number of features
    before: np.ndarray  # rows of each class in the final fit, before and after balancing
    after: np.ndarray
    importance: np.ndarray  # the kappa lost without each chosen feature, on the search's folds
    warnings: list[str]

    @property
    def chosen(self) -> np.ndarray:
        return self.classifier.members[0].columns


class _Rows(NamedTuple):
    x: np.ndarray  # standardised
    y: np.ndarray
    groups: np.ndarray
    scaling: Scaling

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> _Rows:
        scaling = Scaling.of(x)
        return cls(scaling(x), y, loosen_lone_groups(y, groups), scaling)

    def at_most(self, limit: int, seed: int) -> _Rows:
        used = subsample(self.y, self.groups, limit, seed)
        return _Rows(self.x[used], self.y[used], self.groups[used], self.scaling)


@dataclass(frozen=True)
class Learner:
    """Sees only the rows that it is given, so that holding rows out of it holds them out of everything."""

    config: Config
    names: Sequence[str]
    recipe: Recipe

    def fit(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, timings: Timings) -> Fit:
        rows, settings = _Rows.of(x, y, groups), self.config.search
        if not settings.enabled:
            with timings.stage("fit"):
                return self._fit(rows, self.recipe.allowed, self.config.svm.folds, self._companions(rows))
        with timings.stage("search"):
            validation = self._folds(rows, settings.folds)
            found = self._search(rows, validation, settings.iterations, "Searching features")
        with timings.stage("fit"):
            importance = validation.importance(np.flatnonzero(found.support), settings.cost, settings.gamma)
            fit = self._fit(rows, found.support, self.config.svm.folds, self._companions(rows))
        return fit._replace(search=found, importance=importance)

    def fit_fold(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> tuple[Fit, Fit]:
        """An outer fold's fits, on its own subset and on every column. It searches less and tunes on fewer folds."""
        rows, settings, chosen = _Rows.of(x, y, groups), self.config.search, self.recipe.allowed
        companions = self._companions(rows)
        on_all = self._fit(rows, np.ones(len(chosen), bool), settings.folds, companions)
        if settings.enabled:
            iterations = min(settings.iterations, self.config.score.iterations)
            chosen = self._search(rows, self._folds(rows, settings.folds), iterations, None).support
        return on_all if chosen.all() else self._fit(rows, chosen, settings.folds, companions), on_all

    def fit_all(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, n_folds: int) -> Fit:
        """The fit on every column, for comparison."""
        rows = _Rows.of(x, y, groups)
        return self._fit(rows, np.ones(x.shape[1], bool), n_folds, self._companions(rows))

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

    def _search(self, rows: _Rows, validation: CrossValidation, iterations: int, stage: str | None) -> Search:
        allowed, kept = self.recipe.allowed, np.isin(np.arange(rows.x.shape[1]), self.recipe.means)
        if self.recipe.shortlist:
            # The share of a feature's variance that lies within classes; 1 for a constant.
            noise = (within_classes(rows.x, rows.y).var(0) + 1e-9) / (rows.x.var(0) + 1e-9)
            ranks = np.where(allowed, noise, np.inf).argsort(kind="stable").argsort()
            allowed = allowed & (ranks < self.recipe.shortlist)
        settings = self.config.search.model_copy(update={"iterations": iterations})
        return search(validation, settings, self.config.seed, self.config.workers, stage, allowed=allowed, kept=kept)

    def _fit(self, rows: _Rows, chosen: np.ndarray, n_folds: int, companions: Sequence[Member]) -> Fit:
        """Tune on `n_folds` and fit the machine on the `chosen` features, which leads the `companions`."""
        settings, columns, seed = self.config.svm, np.flatnonzero(chosen), self.config.seed
        projection, rows = self._projected(rows, columns, _SHRINKAGE)
        every = np.arange(len(columns))
        cost, gamma = tune(self._folds(rows, n_folds), every, settings.cost, settings.gamma, self.config.workers)
        rows = rows.at_most(settings.max_rows, seed)
        x, y, warnings = self._balance(rows.x, rows.y)
        before, after = (np.bincount(classes, minlength=len(self.names)) for classes in (rows.y, y))
        x, y = add_mixtures(x, y, min(round(self.recipe.mixtures * len(y)), _MOST_MIXTURES), seed)
        leader = Member(columns, projection, self._machine(x, y, cost, gamma), 1 - sum(one.share for one in companions))
        boosts = ((after.max() / np.maximum(after, 1)) ** self.recipe.rare_boost).astype(np.float32)
        classifier = Classifier((leader, *companions), boosts)
        return Fit(classifier, None, cost, gamma, before, after, np.zeros(len(columns)), warnings)

    def _companions(self, rows: _Rows) -> list[Member]:
        """The members that owe nothing to the search, and so steady a subset that was chosen by luck."""
        if not self.recipe.means_share:
            return []
        columns, seed = np.array(self.recipe.means), self.config.seed
        projection, rows = self._projected(rows.at_most(self.config.svm.max_rows, seed), columns, _MEANS_SHRINKAGE)
        x, y, _ = self._balance(*rows.at_most(_MEANS_ROWS, seed)[:2])
        return [Member(columns, projection, self._machine(x, y, _MEANS_COST, _MEANS_GAMMA), self.recipe.means_share)]

    def _projected(self, rows: _Rows, columns: np.ndarray, shrinkage: float) -> tuple[Projection, _Rows]:
        x = rows.x[:, columns]
        matrix = decorrelation(x, rows.y, shrinkage) if self.recipe.decorrelate else np.eye(len(columns))
        projection = Projection(rows.scaling.take(columns), matrix.astype(np.float32))
        return projection, rows._replace(x=project(x, projection.matrix))

    def _machine(self, x: np.ndarray, y: np.ndarray, cost: float, gamma: float) -> Machine:
        if self.recipe.estimator is None:
            return thin(Svm.fit(x, y, cost, gamma / x.shape[1]), self.recipe.thinning)
        from sklearn.base import clone

        return Estimator(clone(self.recipe.estimator).fit(x, y))

    def _balance(self, x: np.ndarray, y: np.ndarray) -> Balanced:
        return balance(x, y, **self.config.balancing.model_dump(), seed=self.config.seed, names=self.names)

    def _folds(self, rows: _Rows, n_folds: int) -> CrossValidation:
        x, y, groups, _ = rows.at_most(self.config.search.max_rows, self.config.seed)
        return CrossValidation(x, y, groups, n_folds, lambda x, y: self._balance(x, y)[:2], self.config.seed)


def add_mixtures(x: np.ndarray, y: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Append `count` blends of two random rows, each of the class of its larger part, to stand for mixed pixels."""
    rng = np.random.default_rng(seed)
    larger, smaller = rng.integers(len(y), size=(2, count))
    shares = rng.uniform(0.5, 1, (count, 1)).astype(x.dtype)
    return np.vstack([x, shares * x[larger] + (1 - shares) * x[smaller]]), np.concatenate([y, y[larger]])
