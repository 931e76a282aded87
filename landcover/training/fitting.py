"""From a table to a classifier: scale, balance inside each fold, search, tune and fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.progress import Timings
from landcover.core.summary import Detail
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
    within_classes,
)
from landcover.learning.folds import loosen_lone_groups, subsample
from landcover.learning.svm import Svm
from landcover.learning.thinning import thin
from landcover.learning.trees import Trees
from landcover.learning.validation import CrossValidation, tune
from landcover.training.recipe import Recipe

# These were measured on all the cases of the accuracy benchmark together.
_SHRINKAGE = 1.0
_MEANS_SHRINKAGE = 0.03
_MAX_MEANS_ROWS = 2000
_MAX_MIXTURES = 1200  # many of them become support vectors
_TREES_PER_OBJECT = 8

_ROBERTS_BASE = 1.2207440846  # the root of x⁴ = x + 1, for a sequence in three dimensions


class Fit(NamedTuple):
    """A fitted classifier, and what the report says of its fitting."""

    classifier: Classifier  # it reads the whole table
    search: Search | None
    cost: float
    gamma: float  # multiplied by the number of features
    before: np.ndarray  # the rows of each class before balancing
    after: np.ndarray  # and after it
    importance: np.ndarray  # the kappa lost without each chosen feature; NaN with no search
    warnings: list[str]

    @property
    def chosen(self) -> np.ndarray:
        """The columns of the selected features."""
        return self.classifier.members[0].columns


class _Rows(NamedTuple):
    x: np.ndarray  # standardised by `scaling`
    y: np.ndarray
    groups: np.ndarray
    scaling: Scaling

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> _Rows:
        scaling = Scaling.of(x)
        return cls(scaling(x), y, loosen_lone_groups(y, groups), scaling)

    def at_most(self, limit: int, seed: int) -> _Rows:
        kept = subsample(self.y, self.groups, limit, seed)
        return _Rows(self.x[kept], self.y[kept], self.groups[kept], self.scaling)


@dataclass(frozen=True)
class Learner:
    """Fits classifiers. It sees only the rows that it is given, so held-out rows affect no choice.

    Its methods take the features `x` as (rows, columns), the classes `y` as indices in `names`, and
    `groups`, which marks the rows that must stay in one fold.
    """

    config: Config
    names: Sequence[str]
    recipe: Recipe

    def fit(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None, timings: Timings) -> Fit:
        """Search for the best features, unless the search is turned off, and fit on them."""
        settings = self.config.search
        n_folds = self.config.svm.folds
        if not settings.enabled:
            with timings.stage("fit"):
                return self.fit_on(self.recipe.allowed, x, y, groups, n_folds)
        rows = _Rows.of(x, y, groups)
        with timings.stage("search"):
            validation = self._inner_folds(rows, settings.folds)
            result = self._search(rows, validation, int(settings.iterations), "Searching features")
        with timings.stage("fit"):
            chosen = np.flatnonzero(result.support)
            importance = validation.importance(chosen, settings.cost, settings.gamma)
            fit = self._fit(rows, result.support, n_folds, self._other_members(rows))
        return fit._replace(search=result, importance=importance)

    def fit_fold(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> tuple[Fit, Fit]:
        """Fit for one outer fold of the score, with a shorter search and fewer tuning folds.

        Return the fit on the features that this fold chose, and the fit on all features.
        """
        settings = self.config.search
        rows = _Rows.of(x, y, groups)
        others = self._other_members(rows)
        on_all = self._fit(rows, np.ones(x.shape[1], bool), settings.folds, others)
        chosen = self.recipe.allowed
        if settings.enabled:
            iterations = min(int(settings.iterations), int(self.config.score.iterations))
            validation = self._inner_folds(rows, settings.folds)
            chosen = self._search(rows, validation, iterations, stage=None).support
        if chosen.all():
            return on_all, on_all
        return self._fit(rows, chosen, settings.folds, others), on_all

    def fit_on(
        self,
        chosen: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
        n_folds: int,
    ) -> Fit:
        """Fit on the columns in the mask `chosen` with no search, tuning on `n_folds` folds."""
        rows = _Rows.of(x, y, groups)
        return self._fit(rows, chosen, n_folds, self._other_members(rows))

    def notes(self, rows: int) -> list[str]:
        """Return a note for each step that uses only a part of so many rows."""
        limits = {
            "The search and tuning use": int(self.config.search.max_rows),
            "The SVM is fitted on": self.config.svm.max_rows,
        }
        return [
            Detail(f"{step} {limit:,} of the {rows:,} samples, drawn by class and place.")
            for step, limit in limits.items()
            if rows > limit
        ]

    def _search(
        self, rows: _Rows, validation: CrossValidation, iterations: int, stage: str | None
    ) -> Search:
        allowed = self.recipe.allowed
        if self.recipe.shortlist:
            # The share of a feature's variance that lies within the classes; 1 for a constant.
            within = within_classes(rows.x, rows.y).var(axis=0)
            noise = (within + 1e-9) / (rows.x.var(axis=0) + 1e-9)
            ranks = np.where(allowed, noise, np.inf).argsort(kind="stable").argsort()
            allowed = allowed & (ranks < self.recipe.shortlist)
        return search(
            validation,
            self.config.search.model_copy(update={"iterations": iterations}),
            self.config.seed,
            self.config.workers,
            stage,
            allowed=allowed,
            kept=np.isin(np.arange(len(allowed)), self.recipe.always_chosen),
        )

    def _fit(self, rows: _Rows, chosen: np.ndarray, n_folds: int, others: Sequence[Member]) -> Fit:
        """Tune and fit the first member on the `chosen` features, and join it to the `others`."""
        settings = self.config.svm
        columns = np.flatnonzero(chosen)
        projection, rows = self._project(rows, columns, _SHRINKAGE)
        cost, gamma = tune(
            self._inner_folds(rows, n_folds),
            np.arange(len(columns)),
            settings.cost,
            settings.gamma,
            self.config.workers,
        )

        rows = rows.at_most(settings.max_rows, self.config.seed)
        x, y, warnings = self._balance(rows.x, rows.y)
        before = np.bincount(rows.y, minlength=len(self.names))
        after = np.bincount(y, minlength=len(self.names))
        mixture_count = min(round(self.recipe.mixtures * len(y)), _MAX_MIXTURES)
        x, y = self._add_mixtures(x, y, rows, mixture_count, after / np.maximum(before, 1))

        weight = 1 - sum(member.share for member in others)
        first = Member(columns, projection, self._fit_machine(x, y, cost, gamma), weight)
        boosts = (after.max() / np.maximum(after, 1)) ** self.recipe.rare_boost
        classifier = Classifier(
            members=(first, *others),
            boosts=boosts.astype(np.float32),
            spectral=1 if others else None,
        )
        importance = np.full(len(columns), np.nan)
        return Fit(classifier, None, cost, gamma, before, after, importance, warnings)

    def _other_members(self, rows: _Rows) -> list[Member]:
        """Fit the members that do not depend on the search, and so steady a lucky subset."""
        if not self.recipe.means_weight:
            return []
        members = [self._svm_on_means(rows)]
        if self.recipe.trees_weight:
            members += self._trees(rows)
        return members

    def _svm_on_means(self, rows: _Rows) -> Member:
        settings = self.recipe.ensemble
        columns = np.array(self.recipe.means_columns)
        projection, rows = self._project(rows, columns, _MEANS_SHRINKAGE)
        rows = rows.at_most(_MAX_MEANS_ROWS, self.config.seed)
        counts = np.maximum(np.bincount(rows.y), 1)
        weights = np.minimum(counts.max() / counts, settings.max_weight)[rows.y]
        # Rare classes, such as a river, are mostly mixed pixels, so they get more of the mixtures.
        x, y = self._add_mixtures(rows.x, rows.y, rows, settings.mixtures, counts**-0.5)
        if settings.mixtures:
            mixture_weight = settings.mixtures_weight * len(rows.y) / settings.mixtures
            weights = np.append(weights, np.full(settings.mixtures, mixture_weight))
        svm = Svm.fit(x, y, settings.cost * weights, settings.gamma / len(columns))
        machine = thin(svm, self.recipe.thinning)
        return Member(columns, projection, machine, self.recipe.means_weight)

    def _trees(self, rows: _Rows) -> list[Member]:
        """Fit one set of trees, or two for hand-picked labels.

        With features of the surroundings, trees memorise hand-picked sites unless mixtures blur
        them. With mixtures, they inflate rare classes. So one set gets both, and the other neither.
        """
        seed = self.config.seed
        rows = rows.at_most(self.config.svm.max_rows, seed)
        all_columns = np.array(self.recipe.trees_columns)
        counts = np.maximum(np.bincount(rows.y), 1)
        sets = [(all_columns[self.recipe.allowed[all_columns]], rows.x, rows.y)]
        if self.recipe.ensemble.tree_mixtures:
            x, y = self._add_mixtures(rows.x, rows.y, rows, _MAX_MIXTURES, np.ones(len(counts)))
            sets.append((all_columns, x, y))
        class_weights = (counts.max() / counts) ** self.recipe.rare_boost
        members = []
        for columns, x, y in sets:
            centre, spread = rows.scaling.take(columns)
            unscaled = x[:, columns] * spread + centre
            trees = Trees.fit(unscaled, y, class_weights, _TREES_PER_OBJECT // len(sets), seed)
            members.append(Member(columns, None, trees, self.recipe.trees_weight / len(sets)))
        return members

    def _add_mixtures(
        self, x: np.ndarray, y: np.ndarray, source: _Rows, count: int, class_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Append `count` blends of the pure rows of `source`, drawn by their `class_weights`."""
        chances = class_weights[source.y]
        is_pure = ~np.isin(source.groups, self.recipe.mixed_groups)
        if is_pure.any():
            chances = chances * is_pure
        mixed_x, mixed_y = mixtures(source.x, source.y, count, chances)
        return np.vstack([x, mixed_x]), np.concatenate([y, mixed_y])

    def _project(
        self, rows: _Rows, columns: np.ndarray, shrinkage: float
    ) -> tuple[Projection, _Rows]:
        """Return the projection from features to an SVM's inputs, and the rows as such inputs."""
        if self.recipe.decorrelate:
            matrix = decorrelation(rows.x[:, columns], rows.y, shrinkage)
        else:
            matrix = np.eye(len(columns))
        inputs = Projection(Scaling.none(len(columns)), matrix)(rows.x, columns)
        projection = Projection(rows.scaling.take(columns), matrix.astype(np.float32))
        return projection, rows._replace(x=inputs)

    def _fit_machine(self, x: np.ndarray, y: np.ndarray, cost: float, gamma: float) -> Machine:
        if self.recipe.estimator is None:
            return thin(Svm.fit(x, y, cost, gamma / x.shape[1]), self.recipe.thinning)
        from sklearn.base import clone

        return Estimator(clone(self.recipe.estimator).fit(x, y))

    def _balance(self, x: np.ndarray, y: np.ndarray) -> Balanced:
        settings = self.config.balancing.model_dump()
        return balance(x, y, **settings, seed=self.config.seed, names=self.names)

    def _inner_folds(self, rows: _Rows, n_folds: int) -> CrossValidation:
        """Return the folds of the search or the tuning. Only their training sides are balanced."""

        def balanced(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            x, y, _ = self._balance(x, y)
            return x, y

        rows = rows.at_most(int(self.config.search.max_rows), self.config.seed)
        return CrossValidation(rows.x, rows.y, rows.groups, n_folds, balanced, self.config.seed)


def mixtures(
    x: np.ndarray, y: np.ndarray, count: int, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` blends of two rows, which stand for mixed pixels, and their classes.

    A blend has the class of its larger part. Rows are drawn by their `chances`. Pairs and shares
    follow Roberts's sequence, which covers them more evenly than random numbers do.
    """
    steps = _ROBERTS_BASE ** -np.arange(1, 4.0)
    draws = (0.5 + np.arange(count) * steps[:, None]) % 1
    by_class = np.argsort(y, kind="stable")
    bounds = np.cumsum(chances[by_class])
    larger, smaller = by_class[np.searchsorted(bounds, draws[:2] * bounds[-1])]
    shares = (0.5 + draws[2, :, None] / 2).astype(x.dtype)
    return shares * x[larger] + (1 - shares) * x[smaller], y[larger]
