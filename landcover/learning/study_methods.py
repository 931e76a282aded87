"""What the balancing study compares: its methods, their grids, and its classifiers. Light to import."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from landcover.learning.balancing import SAMPLERS, Method

# The last three change how a classifier is fitted, not its rows, and so cannot balance a mapping run.
METHODS = SAMPLERS | {
    "balanced_bagging": Method("Balanced bagging"),
    "rusboost": Method("RUSBoost"),
    "cost_sensitive": Method("Cost-sensitive weights"),
}
CLASSIFIERS = {
    "naive_bayes": "Naive Bayes",
    "random_forest": "Random forest",
    "svm": "SVM",
    "logistic_regression": "Logistic regression",
    "decision_tree": "Decision tree",
}
_SYMBOLS = {"clusters": "k", "neighbours": "kn", "filter_neighbours": "kn"}  # as in the KMFOS paper


class Entrant(NamedTuple):
    """One row of the ranking: a method with one setting, or with several that inner folds choose from."""

    method: str
    settings: tuple[dict[str, int], ...]
    suffix: str = ""

    @property
    def name(self) -> str:
        return self.method + self.suffix

    @property
    def label(self) -> str:
        return METHODS[self.method].label + self.suffix


def list_entrants(methods: Sequence[str], grid: Mapping[str, Sequence[int]], choose: bool) -> list[Entrant]:
    """Each method over its part of `grid`: as one entrant if inner folds are to `choose`, or else one a setting."""
    entrants = []
    for method in methods:
        keys = METHODS[method].parameters
        settings = tuple(dict(zip(keys, values, strict=True)) for values in product(*(grid[key] for key in keys)))
        if choose or len(settings) == 1:
            entrants.append(Entrant(method, settings))
            continue
        for setting in settings:
            suffix = "".join(f" {_SYMBOLS[key]}={value}" for key, value in setting.items())
            entrants.append(Entrant(method, (setting,), suffix))
    return entrants
