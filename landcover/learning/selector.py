"""The feature search as a scikit-learn selector."""

from __future__ import annotations

import warnings
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from landcover.core.legend import MAX_CLASSES
from landcover.learning.alo import Alo, search
from landcover.learning.balancing import SAMPLERS, balance
from landcover.learning.classifier import Scaling
from landcover.learning.folds import loosen_lone_groups, subsample
from landcover.learning.validation import CrossValidation

_SHARE = Interval(Real, 0, 1, closed="both")
_POSITIVE = Interval(Real, 0, None, closed="neither")


def _at_least(least: int) -> Interval:
    return Interval(Integral, least, None, closed="left")


class AloSelector(SelectorMixin, BaseEstimator):
    """Binary Ant Lion Optimization of a feature subset (Jayanthi and Sudha 2020), with their settings as defaults.

    It minimises `weight` (1 − kappa) + (1 − `weight`) selected / total, where kappa is that of an RBF SVM on `folds`
    folds of standardised features. NaN counts as the column's mean.

    The parameters are the settings of the config's `[search]`, with 0 or None for no `stall` or `max_features`, and:

    - `balancing`: a name from the config's `balancing.method`, or an imbalanced-learn sampler. It is applied to the
      training side of each fold, so put a pipeline's own sampler after this step.
    - `amount`: the percent that a named method adds to each smaller class; "full" raises each to the largest.
    - `n_jobs`: threads. The result does not depend on them.

    Fitting sets `support_` (a mask over the features), `frequency_` (the share of antlions that held each),
    `objective_`, `history_` (the best and the mean objective after each iteration), `n_iter_`, `n_evaluations_` and
    `stopped_by_`. The objective was minimised on these rows, so it is no estimate of accuracy.
    """

    _parameter_constraints: ClassVar = {
        **{name: [_at_least(1)] for name in ("ants", "antlions")},
        **{name: [_SHARE] for name in ("crossover", "mutation", "good_enough")},
        **{name: [_POSITIVE] for name in ("cost", "gamma")},
        **{name: [_at_least(0), None] for name in ("stall", "max_features")},
        "iterations": [_at_least(0)],
        "weight": [Interval(Real, 0, 1, closed="right")],
        "move": [StrOptions({"binary", "walk"})],
        "folds": [_at_least(2)],
        "max_rows": [Interval(Integral, 4 * MAX_CLASSES, 10_000, closed="both")],
        "balancing": [StrOptions(set(SAMPLERS)), HasMethods("fit_resample"), None],
        "amount": [_at_least(0), StrOptions({"full"})],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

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
        """Search for the subset. Rows with one value in `groups` stay on one side of every fold."""
        self._validate_params()
        x, y = validate_data(self, X, y, dtype=(np.float64, np.float32), ensure_all_finite="allow-nan")
        check_classification_targets(y)
        classes, y = np.unique(y, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"y has {len(classes)} class(es), and the search needs from 2 to {MAX_CLASSES}.")
        if groups is not None:
            check_consistent_length(y, groups)
            groups = _numbered(column_or_1d(groups))
        seed, groups = self._seed(), loosen_lone_groups(y, groups)
        x, rows = Scaling.of(x)(x), subsample(y, groups, self.max_rows, seed)
        if len(rows) < len(y):
            warnings.warn(f"The search uses max_rows={self.max_rows} of the {len(y)} rows.", stacklevel=2)
        folds = CrossValidation(
            x[rows], y[rows], groups[rows], self.folds, lambda x, y: self._balance(x, y, seed), seed
        )
        alo = Alo(**{field.name: getattr(self, field.name) or 0 for field in fields(Alo)})  # type: ignore[arg-type]
        found = search(folds, alo, seed, effective_n_jobs(self.n_jobs), stage=None)
        self.support_, self.frequency_, self.objective_ = found.support, found.frequency, found.objective
        self.history_, self.n_iter_ = found.history, len(found.history) - 1
        self.n_evaluations_, self.stopped_by_ = found.evaluations, found.stopped_by
        return self

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _balance(self, x: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        if hasattr(self.balancing, "fit_resample"):
            sampler = clone(self.balancing)
            if sampler.get_params().get("random_state", seed) is None:
                sampler.set_params(random_state=seed)
            return sampler.fit_resample(x, y)
        return balance(x, y, self.balancing or "none", amount=self.amount, seed=seed)[:2]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.allow_nan = True, True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _numbered(groups: np.ndarray) -> np.ndarray:
    if (groups != groups).any():
        raise ValueError("groups has missing values. Give every row a group.")
    return np.unique(groups, return_inverse=True)[1]
