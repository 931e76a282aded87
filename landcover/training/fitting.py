"""From a table to a classifier: scale, balance inside each fold, search, tune and fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.progress import Timings, track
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
from landcover.learning.consensus import consensus, split_iterations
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
_FULL_TABLE = 700  # rows; the trees of a smaller table have smaller leaves
_MAX_REPEATS = 4

_ROBERTS_BASE = 1.2207440846  # the root of x⁴ = x + 1, for a sequence in three dimensions


class Fit(NamedTuple):
    """A fitted classifier, and what the report says of its fitting."""

    classifier: Classifier  # it reads the whole table
    weights: np.ndarray  # of each column in the first member, from 0 to 1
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
            lengths = self._search_lengths(int(settings.iterations), repeats=_repeats(len(y)))
            result, weights = self._search(rows, lengths, "Searching features")
        with timings.stage("fit"):
            validation = self._inner_folds(rows, settings.folds, self.config.seed)
            chosen = np.flatnonzero(weights)
            importance = validation.importance(chosen, settings.cost, settings.gamma)
            fit = self._fit(rows, weights, n_folds, self._other_members(rows))
        return fit._replace(search=result, importance=importance)

    def fit_fold(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> tuple[Fit, Fit]:
        """Fit for one outer fold of the score, with a shorter search and fewer tuning folds.

        Return the fit on the features that this fold chose, and the fit on all features.
        """
        settings = self.config.search
        rows = _Rows.of(x, y, groups)
        others = self._other_members(rows)
        on_all = self._fit(rows, np.ones(x.shape[1], bool), settings.folds, others)
        weights = self.recipe.allowed
        if settings.enabled:
            iterations = min(int(settings.iterations), int(self.config.score.iterations))
            _, weights = self._search(rows, self._search_lengths(iterations), stage=None)
        if (weights == 1).all():
            return on_all, on_all
        return self._fit(rows, weights, settings.folds, others), on_all

    def fit_on(
        self,
        weights: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
        n_folds: int,
    ) -> Fit:
        """Fit with no search, tuning on `n_folds` folds.

        `weights` has one for each column, and 0 leaves it out. A mask gives equal weights.
        """
        rows = _Rows.of(x, y, groups)
        return self._fit(rows, weights, n_folds, self._other_members(rows))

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

    def _search_lengths(self, iterations: int, repeats: int = 1) -> list[int]:
        """Return the iterations of each search. The published method has only one."""
        if self.recipe.is_ensemble:
            return split_iterations(iterations) * repeats
        return [iterations]

    def _search(
        self, rows: _Rows, lengths: list[int], stage: str | None
    ) -> tuple[Search, np.ndarray]:
        """Run searches of these `lengths`. Return their result, and each feature's weight."""
        if not self.recipe.is_ensemble:
            [iterations] = lengths
            result = self._one_search(rows, iterations, self.config.seed, stage)
            return result, result.support
        # Each search has its own seed, and so its own folds, synthetic rows and ants.
        seeds = np.random.SeedSequence(self.config.seed).generate_state(len(lengths)).tolist()
        searches = [
            self._one_search(rows, iterations, seed, stage=None)
            for iterations, seed in track(zip(lengths, seeds, strict=True), stage, len(lengths))
        ]
        return consensus(searches, self.config.search.max_features)

    def _one_search(self, rows: _Rows, iterations: int, seed: int, stage: str | None) -> Search:
        allowed = self.recipe.allowed
        if self.recipe.shortlist:
            # The share of a feature's variance that lies within the classes; 1 for a constant.
            within = within_classes(rows.x, rows.y).var(axis=0)
            noise = (within + 1e-9) / (rows.x.var(axis=0) + 1e-9)
            ranks = np.where(allowed, noise, np.inf).argsort(kind="stable").argsort()
            allowed = allowed & (ranks < self.recipe.shortlist)
        return search(
            self._inner_folds(rows, self.config.search.folds, seed),
            self.config.search.model_copy(update={"iterations": iterations}),
            seed,
            self.config.workers,
            stage,
            allowed=allowed,
            kept=np.isin(np.arange(len(allowed)), self.recipe.always_chosen),
        )

    def _fit(self, rows: _Rows, weights: np.ndarray, n_folds: int, others: Sequence[Member]) -> Fit:
        """Tune and fit the first member on the features with `weights`, and add the `others`."""
        settings = self.config.svm
        columns = np.flatnonzero(weights)
        weights = weights.astype(float)
        projection, rows = self._project(rows, columns, _SHRINKAGE, weights[columns])
        cost, gamma = tune(
            self._inner_folds(rows, n_folds, self.config.seed),
            np.arange(rows.x.shape[1]),
            settings.cost,
            settings.gamma,
            self.config.workers,
            prefer_smooth=self.recipe.is_ensemble,
        )

        rows = rows.at_most(settings.max_rows, self.config.seed)
        x, y, warnings = self._balance(rows.x, rows.y, self.config.seed)
        before = np.bincount(rows.y, minlength=len(self.names))
        after = np.bincount(y, minlength=len(self.names))
        mixture_count = min(round(self.recipe.mixtures * len(y)), _MAX_MIXTURES)
        x, y = self._add_mixtures(x, y, rows, mixture_count, after / np.maximum(before, 1))

        share = 1 - sum(member.share for member in others)
        first = Member(columns, projection, self._fit_machine(x, y, cost, gamma), share)
        boosts = (after.max() / np.maximum(after, 1)) ** self.recipe.rare_boost
        classifier = Classifier(
            members=(first, *others),
            boosts=boosts.astype(np.float32),
            spectral=1 if others else None,
        )
        importance = np.full(len(columns), np.nan)
        return Fit(classifier, weights, None, cost, gamma, before, after, importance, warnings)

    def _other_members(self, rows: _Rows) -> list[Member]:
        """Fit the members that do not depend on the search, and so steady a lucky subset."""
        if not self.recipe.is_ensemble:
            return []
        members = [self._svm_on_means(rows)]
        if self.recipe.trees_weight:
            members += self._trees(rows)
        return members

    def _svm_on_means(self, rows: _Rows) -> Member:
        settings = self.recipe.ensemble
        columns = np.array(self.recipe.means_columns)
        projection, rows = self._project(rows, columns, _MEANS_SHRINKAGE, np.ones(len(columns)))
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
            group_size = _TREES_PER_OBJECT // len(sets) * _repeats(len(y))
            trees = Trees.fit(unscaled, y, class_weights, group_size, seed)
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
        self, rows: _Rows, columns: np.ndarray, shrinkage: float, weights: np.ndarray
    ) -> tuple[Projection, _Rows]:
        """Return the projection from features to an SVM's inputs, and the rows as such inputs.

        Each of the `columns` is first multiplied by its weight.
        """
        if self.recipe.decorrelate:
            # The shrinkage is relative to the mean variance, which small weights must not lower.
            shrinkage /= np.mean(weights**2)
            matrix = decorrelation(rows.x[:, columns] * weights, rows.y, shrinkage)
        else:
            matrix = np.eye(len(columns)) / np.sqrt(np.mean(weights**2))
        matrix = weights[:, None] * matrix
        inputs = Projection(Scaling.none(len(columns)), matrix)(rows.x, columns)
        projection = Projection(rows.scaling.take(columns), matrix.astype(np.float32))
        return projection, rows._replace(x=inputs)

    def _fit_machine(self, x: np.ndarray, y: np.ndarray, cost: float, gamma: float) -> Machine:
        if self.recipe.estimator is None:
            return thin(Svm.fit(x, y, cost, gamma / x.shape[1]), self.recipe.thinning)
        from sklearn.base import clone

        return Estimator(clone(self.recipe.estimator).fit(x, y))

    def _balance(self, x: np.ndarray, y: np.ndarray, seed: int) -> Balanced:
        settings = self.config.balancing.model_dump()
        return balance(x, y, **settings, seed=seed, names=self.names)

    def _inner_folds(self, rows: _Rows, n_folds: int, seed: int) -> CrossValidation:
        """Return the folds of the search or the tuning. Only their training sides are balanced."""

        def balanced(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            x, y, _ = self._balance(x, y, seed)
            return x, y

        rows = rows.at_most(int(self.config.search.max_rows), seed)
        return CrossValidation(rows.x, rows.y, rows.groups, n_folds, balanced, seed)


def _repeats(rows: int) -> int:
    """Return how many times the usual searches and trees a table of so many rows gets.

    A small table leaves more to chance. It is also quick to search, and its trees are shallow.
    """
    return int(np.clip(_FULL_TABLE // rows, 1, _MAX_REPEATS))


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
