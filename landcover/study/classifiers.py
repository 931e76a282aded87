"""The study's five classifiers, alone or inside a method that weights or repeats them."""

from __future__ import annotations

from typing import Any

import numpy as np
from imblearn.ensemble import BalancedBaggingClassifier, RUSBoostClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

_ENSEMBLE_MEMBERS = 10


def fit_classifier(name: str, method: str, x: np.ndarray, y: np.ndarray, old_defaults: bool, seed: int) -> Any:
    """Fit with scikit-learn's defaults, or with those of its version 0.19, which the KMFOS paper used."""
    classifier = _classifier(name, old_defaults, len(np.unique(y)), seed)
    if method == "cost_sensitive":
        return classifier.fit(x, y, sample_weight=compute_sample_weight("balanced", y))
    if method not in ("balanced_bagging", "rusboost"):
        return classifier.fit(x, y)
    if name == "random_forest":  # the members share the trees out, so the ensemble is as large as one forest
        classifier.set_params(n_estimators=classifier.n_estimators // _ENSEMBLE_MEMBERS)
    if method == "rusboost":
        return RUSBoostClassifier(_Boostable(classifier), n_estimators=_ENSEMBLE_MEMBERS, random_state=seed).fit(x, y)
    # The sampler draws each member's rows. A bootstrap before it could leave a rare class out.
    bagging = BalancedBaggingClassifier(
        classifier, n_estimators=_ENSEMBLE_MEMBERS, bootstrap=False, replacement=True, random_state=seed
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
        case "logistic_regression" if old_defaults and n_classes == 2:  # liblinear now takes two classes only
            return LogisticRegression(solver="liblinear", random_state=seed)
        case "logistic_regression":
            return LogisticRegression(max_iter=1000)
        case _:
            return DecisionTreeClassifier(random_state=seed)


class _Boostable(ClassifierMixin, BaseEstimator):
    """Rescales weights to a mean of 1. Boosting's add up to 1, which would shrink an SVM's or a regression's C."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> _Boostable:
        self.estimator_ = clone(self.estimator).fit(x, y, sample_weight=sample_weight / sample_weight.mean())
        self.classes_ = self.estimator_.classes_
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(x)
