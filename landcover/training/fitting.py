"""From rows to a classifier: scale, balance inside each fold, search, tune and fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.band_names import undated
from landcover.core.progress import Timings
from landcover.core.summary import Detail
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
    within_classes,
)
from landcover.learning.folds import loosen_lone_groups, subsample
from landcover.learning.svm import Svm
from landcover.learning.thinning import thin
from landcover.learning.trees import Trees
from landcover.learning.validation import CrossValidation, tune

# These were measured on all the cases of the accuracy benchmark together.
_SHRINKAGE = 1.0
_MOST_MIXTURES = 1200  # many become support vectors
_PLASTIC_3 = 1.2207440846  # the root of x⁴ = x + 1
_MEANS_ROWS = 2000
_MEANS_SHRINKAGE = 0.03
_JURY = 8  # trees that judge one object


class _MeansSvm(NamedTuple):
    """The second SVM is balanced by weights, which leave less to chance than new rows do."""

    cost: float
    gamma: float
    most_weight: float  # of a rare class's row
    mixtures: int = 0
    mixtures_weight: float = 0  # of them all, against the real rows


_FOR_SCATTERED, _FOR_HAND_PICKED = _MeansSvm(3, 1.5, 4), _MeansSvm(2, 2.2, 1.5, 600, 0.9)


@dataclass(frozen=True, eq=False)
class Recipe:
    """What a classifier is made of. The defaults are the paper's one SVM, which is all that a user's table gets."""

    allowed: np.ndarray  # a mask of the columns that the search may choose
    shortlist: int = 0
    decorrelate: bool = False
    mixtures: float = 0
    mixed_groups: Sequence[
        int
    ] = ()  # whose rows may be mixed pixels already, so that no mixture is made of them
    thinning: float = 0
    rare_boost: float = 0
    means: list[int] = field(default_factory=list)  # the columns of the second SVM
    kept: list[int] = field(default_factory=list)  # those of them that every subset holds
    means_share: float = 0
    trees: list[int] = field(default_factory=list)  # the columns of the trees
    trees_share: float = 0
    estimator: Any = None  # a scikit-learn classifier in place of the SVMs

    @classmethod
    def for_table(cls, columns: int) -> Recipe:
        return cls(np.ones(columns, bool))

    @classmethod
    def for_objects(
        cls,
        features: Sequence[Feature],
        config: Config,
        mixed_groups: Sequence[int],
        estimator: Any = None,
    ) -> Recipe:
        """`config` has no "auto" left."""
        svm, our_own = config.svm, estimator is None
        means = [column for column, feature in enumerate(features) if feature.is_band_mean]
        # With many dates, all their means would leave the search no room.
        crowded = 0 < config.search.max_features < 2 * len(means)
        kept = [column for column in means if not crowded or undated(features[column].name)[1] == 1]
        has_companions = our_own and svm.means_share > 0
        # Trees gain nothing from spread, texture and shape, which are slow to measure.
        trees = [at for at, one in enumerate(features) if one.is_of_colour or one.of_surroundings]
        return cls(
            allowed=np.array(
                [
                    config.features.surroundings or not feature.of_surroundings
                    for feature in features
                ]
            ),
            shortlist=config.features.shortlist,
            decorrelate=svm.decorrelate and our_own,
            mixtures=float(svm.mixtures),
            mixed_groups=mixed_groups,
            thinning=svm.thinning,
            rare_boost=float(svm.rare_boost),
            means=means if svm.means_share else [],
            kept=kept if svm.means_share else [],
            means_share=svm.means_share * (1 - svm.trees_share) if has_companions else 0,
            trees=trees,
            trees_share=svm.trees_share if has_companions else 0,
            estimator=estimator,
        )


class Fit(NamedTuple):
    classifier: Classifier  # which reads the whole table
    search: Search | None
    cost: float
    gamma: float  # times the number of features
    before: np.ndarray  # rows of each class in the final fit, before and after balancing
    after: np.ndarray
    importance: (
        np.ndarray
    )  # the kappa lost without each chosen feature, on the search's folds; NaN with no search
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
                return self._fit(
                    rows, self.recipe.allowed, self.config.svm.folds, self._companions(rows)
                )
        with timings.stage("search"):
            validation = self._folds(rows, settings.folds)
            found = self._search(rows, validation, int(settings.iterations), "Searching features")
        with timings.stage("fit"):
            importance = validation.importance(
                np.flatnonzero(found.support), settings.cost, settings.gamma
            )
            fit = self._fit(rows, found.support, self.config.svm.folds, self._companions(rows))
        return fit._replace(search=found, importance=importance)

    def fit_fold(self, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> tuple[Fit, Fit]:
        """An outer fold's fits, on its own subset and on every column. It searches less and tunes on fewer folds."""
        rows, settings, chosen = _Rows.of(x, y, groups), self.config.search, self.recipe.allowed
        companions = self._companions(rows)
        on_all = self._fit(rows, np.ones(len(chosen), bool), settings.folds, companions)
        if settings.enabled:
            iterations = min(int(settings.iterations), int(self.config.score.iterations))
            chosen = self._search(rows, self._folds(rows, settings.folds), iterations, None).support
        return on_all if chosen.all() else self._fit(
            rows, chosen, settings.folds, companions
        ), on_all

    def fit_on(
        self,
        chosen: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
        n_folds: int,
    ) -> Fit:
        """The fit on the columns in the mask `chosen`, with no search."""
        rows = _Rows.of(x, y, groups)
        return self._fit(rows, chosen, n_folds, self._companions(rows))

    def notes(self, rows: int) -> list[str]:
        limits = {
            "The search and tuning use": int(self.config.search.max_rows),
            "The SVM is fitted on": self.config.svm.max_rows,
        }
        return [
            Detail(f"{who} {limit:,} of the {rows:,} samples, drawn by class and place.")
            for who, limit in limits.items()
            if rows > limit
        ]

    def _search(
        self, rows: _Rows, validation: CrossValidation, iterations: int, stage: str | None
    ) -> Search:
        allowed, kept = self.recipe.allowed, np.isin(np.arange(rows.x.shape[1]), self.recipe.kept)
        if self.recipe.shortlist:
            # The share of a feature's variance that lies within classes; 1 for a constant.
            noise = (within_classes(rows.x, rows.y).var(0) + 1e-9) / (rows.x.var(0) + 1e-9)
            ranks = np.where(allowed, noise, np.inf).argsort(kind="stable").argsort()
            allowed = allowed & (ranks < self.recipe.shortlist)
        settings = self.config.search.model_copy(update={"iterations": iterations})
        return search(
            validation,
            settings,
            self.config.seed,
            self.config.workers,
            stage,
            allowed=allowed,
            kept=kept,
        )

    def _fit(
        self, rows: _Rows, chosen: np.ndarray, n_folds: int, companions: Sequence[Member]
    ) -> Fit:
        """Tune on `n_folds` and fit the machine on the `chosen` features, which leads the `companions`."""
        settings, columns, seed = self.config.svm, np.flatnonzero(chosen), self.config.seed
        projection, rows = self._projected(rows, columns, _SHRINKAGE)
        every = np.arange(len(columns))
        cost, gamma = tune(
            self._folds(rows, n_folds), every, settings.cost, settings.gamma, self.config.workers
        )
        rows = rows.at_most(settings.max_rows, seed)
        x, y, warnings = self._balance(rows.x, rows.y)
        before, after = (np.bincount(classes, minlength=len(self.names)) for classes in (rows.y, y))
        count = min(round(self.recipe.mixtures * len(y)), _MOST_MIXTURES)
        x, y = _joined((x, y), self._mixtures(rows, count, after / np.maximum(before, 1)))
        leader = Member(
            columns,
            projection,
            self._machine(x, y, cost, gamma),
            1 - sum(one.share for one in companions),
        )
        boosts = ((after.max() / np.maximum(after, 1)) ** self.recipe.rare_boost).astype(np.float32)
        classifier = Classifier((leader, *companions), boosts, 1 if companions else None)
        return Fit(
            classifier, None, cost, gamma, before, after, np.full(len(columns), np.nan), warnings
        )

    def _companions(self, rows: _Rows) -> list[Member]:
        """The members that owe nothing to the search, and so steady a subset that was chosen by luck."""
        if not self.recipe.means_share:
            return []
        return [self._on_means(rows), *(self._trees(rows) if self.recipe.trees_share else ())]

    def _on_means(self, rows: _Rows) -> Member:
        columns, seed = np.array(self.recipe.means), self.config.seed
        settings = _FOR_HAND_PICKED if self.recipe.mixtures else _FOR_SCATTERED
        projection, rows = self._projected(rows, columns, _MEANS_SHRINKAGE)
        rows = rows.at_most(_MEANS_ROWS, seed)
        x, y, counts = rows.x, rows.y, np.maximum(np.bincount(rows.y), 1)
        weights = np.minimum(counts.max() / counts, settings.most_weight)[y]
        if settings.mixtures:
            # Rare classes, such as a river's, are mostly mixed pixels, so they get more than their share.
            weights = np.append(
                weights, [settings.mixtures_weight * len(y) / settings.mixtures] * settings.mixtures
            )
            x, y = _joined((x, y), self._mixtures(rows, settings.mixtures, counts**-0.5))
        svm = Svm.fit(x, y, settings.cost * weights, settings.gamma / len(columns))
        return Member(columns, projection, thin(svm, self.recipe.thinning), self.recipe.means_share)

    def _trees(self, rows: _Rows) -> list[Member]:
        """Given their surroundings, trees learn hand-picked places by heart, unless mixtures blur them. Given mixtures,
        they inflate rare classes. So for such labels half of the trees get both, and half neither."""
        rows, seed = rows.at_most(self.config.svm.max_rows, self.config.seed), self.config.seed
        every, counts = np.array(self.recipe.trees), np.maximum(np.bincount(rows.y), 1)
        parts = [(every[self.recipe.allowed[every]], rows.x, rows.y)]
        if self.recipe.mixtures:
            parts.append(
                (
                    every,
                    *_joined(rows[:2], self._mixtures(rows, _MOST_MIXTURES, np.ones(len(counts)))),
                )
            )
        weights = (counts.max() / counts) ** self.recipe.rare_boost
        members = []
        for columns, x, y in parts:
            centre, spread = rows.scaling.take(columns)
            trees = Trees.fit(
                x[:, columns] * spread + centre, y, weights, _JURY // len(parts), seed
            )
            members.append(Member(columns, None, trees, self.recipe.trees_share / len(parts)))
        return members

    def _mixtures(
        self, rows: _Rows, count: int, by_class: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row is drawn by its class's weight in `by_class`."""
        pure = ~np.isin(rows.groups, self.recipe.mixed_groups)
        return mixtures(rows.x, rows.y, count, by_class[rows.y] * (pure if pure.any() else 1))

    def _projected(
        self, rows: _Rows, columns: np.ndarray, shrinkage: float
    ) -> tuple[Projection, _Rows]:
        x = rows.x[:, columns]
        matrix = (
            decorrelation(x, rows.y, shrinkage) if self.recipe.decorrelate else np.eye(len(columns))
        )
        projected = Projection(Scaling.none(len(columns)), matrix)(rows.x, columns)
        return Projection(rows.scaling.take(columns), matrix.astype(np.float32)), rows._replace(
            x=projected
        )

    def _machine(self, x: np.ndarray, y: np.ndarray, cost: float, gamma: float) -> Machine:
        if self.recipe.estimator is None:
            return thin(Svm.fit(x, y, cost, gamma / x.shape[1]), self.recipe.thinning)
        from sklearn.base import clone

        return Estimator(clone(self.recipe.estimator).fit(x, y))

    def _balance(self, x: np.ndarray, y: np.ndarray) -> Balanced:
        return balance(
            x, y, **self.config.balancing.model_dump(), seed=self.config.seed, names=self.names
        )

    def _folds(self, rows: _Rows, n_folds: int) -> CrossValidation:
        x, y, groups, _ = rows.at_most(int(self.config.search.max_rows), self.config.seed)
        return CrossValidation(
            x, y, groups, n_folds, lambda x, y: self._balance(x, y)[:2], self.config.seed
        )


def _joined(*parts: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.vstack([x for x, _ in parts]), np.concatenate([y for _, y in parts])


def mixtures(
    x: np.ndarray, y: np.ndarray, count: int, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`count` blends of two rows, each of the class of its larger part, to stand for mixed pixels.

    Rows are drawn by their `chances`. Pairs and shares follow Roberts's sequence, which covers them more evenly than
    random numbers do.
    """
    draws = (0.5 + np.arange(count) * _PLASTIC_3 ** -np.arange(1, 4.0)[:, None]) % 1
    order = np.argsort(y, kind="stable")
    bounds = np.cumsum(chances[order])
    larger, smaller = order[np.searchsorted(bounds, draws[:2] * bounds[-1])]
    shares = (0.5 + draws[2, :, None] / 2).astype(x.dtype)
    return shares * x[larger] + (1 - shares) * x[smaller], y[larger]
