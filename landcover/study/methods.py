"""What the study compares: balancing methods over a grid of settings, and five classifiers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from imblearn.ensemble import BalancedBaggingClassifier, RUSBoostClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

from landcover.config.sections import SAMPLERS, BalancingMethod

METHODS = SAMPLERS | {
    "balanced_bagging": BalancingMethod("Balanced bagging"),
    "rusboost": BalancingMethod("RUSBoost"),
    "cost_sensitive": BalancingMethod("Cost-sensitive weights"),
}
CLASSIFIERS = {
    "naive_bayes": "Naive Bayes",
    "random_forest": "Random forest",
    "svm": "SVM",
    "logistic_regression": "Logistic regression",
    "decision_tree": "Decision tree",
}
_SYMBOLS = {"clusters": "k", "neighbours": "kn", "filter_neighbours": "kn"}  # as in the KMFOS paper
_ENSEMBLE_MEMBERS = 10


class Entrant(NamedTuple):
    """One row of the ranking: a method with one setting, or with several to choose from."""

    method: str
    settings: tuple[dict[str, int], ...]
    suffix: str = ""

    @property
    def name(self) -> str:
        return self.method + self.suffix

    @property
    def label(self) -> str:
        return METHODS[self.method].label + self.suffix


def list_entrants(
    methods: Sequence[str], grid: Mapping[str, Sequence[int]], choose: bool
) -> list[Entrant]:
    """List each method with the combinations of its parameters' values in `grid`.

    If inner folds are to `choose` among them, a method is one entrant. Otherwise each combination
    is an entrant of its own.
    """
    entrants = []
    for method in methods:
        keys = METHODS[method].parameters
        settings = tuple(
            dict(zip(keys, values, strict=True)) for values in product(*(grid[key] for key in keys))
        )
        if choose or len(settings) == 1:
            entrants.append(Entrant(method, settings))
            continue
        for setting in settings:
            suffix = "".join(f" {_SYMBOLS[key]}={value}" for key, value in setting.items())
            entrants.append(Entrant(method, (setting,), suffix))
    return entrants


def fit_classifier(
    name: str, method: str, x: np.ndarray, y: np.ndarray, old_defaults: bool, seed: int
) -> Any:
    """Fit the classifier `name`, with the weights or the ensemble that `method` asks for.

    `old_defaults` uses the defaults of scikit-learn 0.19, as the KMFOS paper did.
    """
    classifier = _classifier(name, old_defaults, len(np.unique(y)), seed)
    if method == "cost_sensitive":
        return classifier.fit(x, y, sample_weight=compute_sample_weight("balanced", y))
    if method not in ("balanced_bagging", "rusboost"):
        return classifier.fit(x, y)
    if name == "random_forest":
        # The members share the trees, so that the ensemble is as large as one forest.
        classifier.set_params(n_estimators=classifier.n_estimators // _ENSEMBLE_MEMBERS)
    if method == "rusboost":
        return RUSBoostClassifier(
            _Boostable(classifier), n_estimators=_ENSEMBLE_MEMBERS, random_state=seed
        ).fit(x, y)
    # The sampler draws each member's rows. A bootstrap before it could leave a rare class out.
    bagging = BalancedBaggingClassifier(
        classifier,
        n_estimators=_ENSEMBLE_MEMBERS,
        bootstrap=False,
        replacement=True,
        random_state=seed,
    )
    return bagging.set_params(sampling_strategy="all").fit(x, y)


def _classifier(name: str, old_defaults: bool, n_classes: int, seed: int) -> Any:
    match name:
        case "naive_bayes":
            return GaussianNB()
        case "random_forest":
            return RandomForestClassifier(10 if old_defaults else 100, random_state=seed)
        case "svm":
            return SVC(gamma="auto" if old_defaults else "scale")
        # liblinear, the old default, now takes two classes only.
        case "logistic_regression" if old_defaults and n_classes == 2:
            return LogisticRegression(solver="liblinear", random_state=seed)
        case "logistic_regression":
            return LogisticRegression(max_iter=1000)
        case _:
            return DecisionTreeClassifier(random_state=seed)


class _Boostable(ClassifierMixin, BaseEstimator):
    """A classifier whose sample weights are rescaled to a mean of 1.

    The weights in boosting add up to 1, which would shrink the C of an SVM or a regression.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> _Boostable:
        self.estimator_ = clone(self.estimator).fit(
            x, y, sample_weight=sample_weight / sample_weight.mean()
        )
        self.classes_ = self.estimator_.classes_
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(x)
