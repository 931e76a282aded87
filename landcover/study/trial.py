"""One trial of the balancing study: one method on one fold, scored with every classifier."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from landcover.config.sections import SAMPLERS
from landcover.errors import TrainingError
from landcover.learning.balancing import balance
from landcover.learning.folds import assign_folds
from landcover.study.methods import CLASSIFIERS, Entrant, fit_classifier


@dataclass(frozen=True)
class Protocol:
    """All that a trial's result depends on, besides the table, the fold and the method.

    Its `repr` is part of each key in the journal, so a new name or field makes studies start again.
    """

    classifiers: tuple[str, ...]
    amount: int | None = None
    standardise: bool = True
    old_defaults: bool = False
    inner_folds: int = 3


@dataclass
class TrialResult:
    """For each classifier: the class of each test row or why it failed, and the setting chosen."""

    predictions: dict[str, list[int]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    chosen: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Trial:
    """One method on one fold. It lacks the test rows' classes, so they cannot leak into it."""

    entrant: Entrant
    protocol: Protocol
    train_x: np.ndarray
    train_y: np.ndarray
    train_groups: np.ndarray | None
    test_x: np.ndarray
    classes: Sequence[str]
    seed: int

    def run(self, score: Callable[[np.ndarray, np.ndarray], float]) -> TrialResult:
        """Predict the test rows with every classifier.

        If the entrant has several settings, each classifier uses the one with the best
        `score(predicted, true)` on inner folds.
        """
        settings = self.entrant.settings
        classifiers = self.protocol.classifiers
        if len(settings) == 1:
            return self._predict(settings[0], classifiers)
        inner_scores = np.array([self._inner_scores(setting, score) for setting in settings])
        best = inner_scores.argmax(axis=0)  # a setting for each classifier
        outcome = TrialResult()
        for index in np.unique(best):
            choosers = [
                name for name, choice in zip(classifiers, best, strict=True) if choice == index
            ]
            part = self._predict(settings[index], choosers)
            outcome.predictions |= part.predictions
            outcome.failures |= part.failures
            outcome.chosen |= dict.fromkeys(choosers, settings[index])
            outcome.notes += part.notes
        return outcome

    def _inner_scores(
        self, setting: dict[str, int], score: Callable[[np.ndarray, np.ndarray], float]
    ) -> list[float]:
        """Score each classifier's pooled predictions, with −∞ if it failed on any inner fold."""
        x = self.train_x
        y = self.train_y
        classifiers = self.protocol.classifiers
        folds = assign_folds(y, self.train_groups, self.protocol.inner_folds, self.seed)
        pooled = {name: np.full(len(y), -1) for name in classifiers}
        for fold in np.unique(folds):
            held = folds == fold
            inner = replace(
                self, train_x=x[~held], train_y=y[~held], train_groups=None, test_x=x[held]
            )
            for name, predicted in inner._predict(setting, classifiers).predictions.items():
                pooled[name][held] = predicted
        scores = [
            score(predicted, y) if predicted.min() >= 0 else np.nan for predicted in pooled.values()
        ]
        return np.nan_to_num(scores, nan=-np.inf).tolist()

    def _predict(self, setting: dict[str, int], classifiers: Sequence[str]) -> TrialResult:
        outcome = TrialResult()
        with (
            warnings.catch_warnings(record=True) as caught,
            config_context(skip_parameter_validation=True),
        ):
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", ConvergenceWarning)
            try:
                x, y, test_x, outcome.notes = self._prepare(setting)
            except (TrainingError, ValueError) as error:
                return TrialResult(failures=dict.fromkeys(classifiers, _reason(error)))
            for name in classifiers:
                caught.clear()
                try:
                    model = fit_classifier(
                        name, self.entrant.method, x, y, self.protocol.old_defaults, self.seed
                    )
                    outcome.predictions[name] = model.predict(test_x).tolist()
                except ValueError as error:
                    outcome.failures[name] = _reason(error)
                if caught:
                    outcome.notes.append(f"{CLASSIFIERS[name]} stopped at its limit of iterations.")
        return outcome

    def _prepare(
        self, setting: dict[str, int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
        """Return the balanced training rows, their classes, the scaled test rows, and warnings."""
        if len(np.unique(self.train_y)) < 2:
            raise TrainingError("The training rows of this fold hold fewer than two classes.")
        scaling = make_pipeline(
            SimpleImputer(strategy="median", keep_empty_features=True),
            StandardScaler() if self.protocol.standardise else "passthrough",
        )
        x, y, notes = balance(
            scaling.fit_transform(self.train_x),
            self.train_y,
            self.entrant.method if self.entrant.method in SAMPLERS else "none",
            amount=self.protocol.amount,
            seed=self.seed,
            names=self.classes,
            strict=True,
            **setting,
        )
        return x, y, scaling.transform(self.test_x), notes


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())
