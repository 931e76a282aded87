"""The feature search as a scikit-learn selector."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from landcover.config import Config
from landcover.config.automatic import settle
from landcover.config.sections import SearchSettings
from landcover.core.legend import MAX_CLASSES
from landcover.learning.alo import search
from landcover.learning.balancing import balance
from landcover.learning.classifier import Scaling
from landcover.learning.folds import loosen_lone_groups, subsample
from landcover.learning.validation import CrossValidation


class AloSelector(SelectorMixin, BaseEstimator):
    """Select features by binary Ant Lion Optimization, as a scikit-learn selector.

    The defaults are the settings of Jayanthi and Sudha (2020). The search minimises

        Z = weight (1 − kappa) + (1 − weight) selected / total

    where kappa is that of an RBF SVM on folds of the standardised features. NaN counts as the
    column's mean.

    Parameters
    ----------
    ants : int, default 30
        The number of subsets that are proposed in each iteration.
    antlions : int, default 20
        The number of best subsets that are kept.
    iterations : int, default 100
        The search stops after this many.
    weight : float, default 0.9
        The weight of accuracy against the size of the subset, in Z.
    crossover : float, default 0.7
        The chance that an ant takes a bit from its antlion, and not from the best of all.
    mutation : float, default 0.05
        The chance that a bit flips, under the "binary" move.
    move : {"binary", "walk"}, default "binary"
        "binary" is the paper's move. Under "walk", the chance of a flip shrinks as the search goes.
    good_enough : float, default 0
        The search stops once Z is this low.
    stall : int, optional
        The search stops after this many iterations with no gain.
    max_features : int, optional
        The size of the largest subset.
    folds : int, default 3
        The number of folds on which a subset is scored.
    cost : float, default 3
        The SVM's C.
    gamma : float, default 1
        The SVM's gamma, times the number of selected features.
    max_rows : int, default 3000
        More rows than this are subsampled, by class and group.
    balancing : str or imbalanced-learn sampler, default "smote"
        A name that the setting `balancing.method` takes, or a sampler. It is applied to the
        training side of each fold, so put a pipeline's own sampler after this step.
    amount : int or "full", default 200
        The percent that a named method adds to each smaller class. "full" raises each class to the
        size of the largest.
    random_state : int or RandomState, optional
        The seed of the search and of the folds.
    n_jobs : int, optional
        The number of threads. The result does not depend on it.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (features,)
        Whether each feature is selected.
    frequency_ : ndarray of shape (features,)
        The share of the antlions that held each feature.
    objective_ : float
        The best Z. It was minimised on these rows, so it is no estimate of accuracy.
    history_ : ndarray
        The best and the mean Z after each iteration.
    n_iter_, n_evaluations_ : int
        The numbers of iterations, and of subsets that were scored.
    stopped_by_ : str
        The rule that ended the search.

    Examples
    --------
    >>> import landcover as lc
    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> selector = lc.AloSelector(iterations=3, max_features=1, random_state=0)
    >>> selector.fit_transform(x, y).shape
    (150, 1)
    """

    def __init__(
        self,
        *,
        ants: int = 30,
        antlions: int = 20,
        iterations: int = 100,
        weight: float = 0.9,
        crossover: float = 0.7,
        mutation: float = 0.05,
        move: str = "binary",
        good_enough: float = 0.0,
        stall: int | None = None,
        max_features: int | None = None,
        folds: int = 3,
        cost: float = 3.0,
        gamma: float = 1.0,
        max_rows: int = 3000,
        balancing: Any = "smote",
        amount: int | Literal["full"] = 200,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ants = ants
        self.antlions = antlions
        self.iterations = iterations
        self.weight = weight
        self.crossover = crossover
        self.mutation = mutation
        self.move = move
        self.good_enough = good_enough
        self.stall = stall
        self.max_features = max_features
        self.folds = folds
        self.cost = cost
        self.gamma = gamma
        self.max_rows = max_rows
        self.balancing = balancing
        self.amount = amount
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search for the subset. Rows with the same value in `groups` stay in one fold."""
        config = self._config()
        settings = config.search
        x, y = validate_data(
            self, X, y, dtype=(np.float64, np.float32), ensure_all_finite="allow-nan"
        )
        check_classification_targets(y)
        classes, y = np.unique(y, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"y has {len(classes)} class(es), and the search needs from 2 to {MAX_CLASSES}."
            )
        if groups is not None:
            check_consistent_length(y, groups)
            groups = _numbered(column_or_1d(groups))
        seed = self._seed()
        groups = loosen_lone_groups(y, groups)
        scaling = Scaling.of(x)
        x = scaling(x)
        rows = subsample(y, groups, int(settings.max_rows), seed)
        if len(rows) < len(y):
            warnings.warn(
                f"The search uses max_rows={self.max_rows} of the {len(y)} rows.", stacklevel=2
            )
        folds = CrossValidation(
            x[rows],
            y[rows],
            groups[rows],
            settings.folds,
            lambda x, y: self._balance(x, y, config, seed),
            seed,
        )
        result = search(folds, settings, seed, effective_n_jobs(self.n_jobs), stage=None)
        self.support_ = result.support
        self.frequency_ = result.frequency
        self.objective_ = result.objective
        self.history_ = result.history
        self.n_iter_ = len(result.history) - 1
        self.n_evaluations_ = result.evaluations
        self.stopped_by_ = result.stopped_by
        return self

    def _config(self) -> Config:
        """Check the parameters as a config. A bad one raises a ValueError that names it."""
        given = {
            name: value
            for name, value in self.get_params().items()
            if name in SearchSettings.model_fields
        }
        given |= {"stall": self.stall or 0, "max_features": self.max_features or 0}
        method = self.balancing
        if method is None or hasattr(method, "fit_resample"):
            method = "none"
        config = Config.model_validate(
            {"search": given, "balancing": {"method": method, "amount": self.amount}}
        )
        return settle(config, hand_picked=False)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _balance(
        self, x: np.ndarray, y: np.ndarray, config: Config, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if hasattr(self.balancing, "fit_resample"):
            sampler = clone(self.balancing)
            if sampler.get_params().get("random_state", seed) is None:
                sampler.set_params(random_state=seed)
            return sampler.fit_resample(x, y)
        balanced = balance(x, y, **config.balancing.model_dump(), seed=seed)
        return balanced.x, balanced.y

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _numbered(groups: np.ndarray) -> np.ndarray:
    if (groups != groups).any():  # only NaN differs from itself
        raise ValueError("groups has missing values. Give every row a group.")
    _, numbers = np.unique(groups, return_inverse=True)
    return numbers
