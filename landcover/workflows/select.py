"""`select`: the feature search on any labelled table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.config import Config
from landcover.config.automatic import settle
from landcover.core.names import listed
from landcover.core.progress import Timings
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError
from landcover.io.tables.samples import Samples
from landcover.learning.alo import Search
from landcover.learning.classifier import Classifier
from landcover.training.fitting import Learner
from landcover.training.labelling import Votes
from landcover.training.recipe import Recipe
from landcover.training.scoring import finite, hold_out


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """The result of `select`: the `selected` columns, and the `search` that chose them.

    `confusion` is the held-out confusion matrix of the subset, and `on_all_features` is that of
    all the columns.
    """

    columns: list[str]
    search: Search
    confusion: Confusion | None  # held out, on the subset
    on_all_features: Confusion | None
    score_method: str
    dropped: dict[str, str]
    classes: list[str]  # in the order of the matrices
    timings: Timings

    @property
    def selected(self) -> list[str]:
        """The names of the chosen columns."""
        return [
            name for name, chosen in zip(self.columns, self.search.support, strict=True) if chosen
        ]

    def _figures(self) -> dict[str, Any]:
        return {
            "selected_features": self.selected,
            "evaluations": self.search.evaluations,
            "kappa": self.confusion and finite(self.confusion.kappa),
            "kappa_all_features": self.on_all_features and finite(self.on_all_features.kappa),
            "score_method": self.score_method,
            "objective": self.search.objective,
            "stopped_by": self.search.stopped_by,
            "frequency": dict(
                zip(self.columns, self.search.frequency.round(4).tolist(), strict=True)
            ),
            "dropped": self.dropped,
            "timings": self.timings,
        }

    def _summary(self) -> Iterator[str | Table]:
        search = self.search
        ranked = sorted(
            zip(search.support, search.frequency, self.columns, strict=True), reverse=True
        )
        rows = [
            (name, "yes" if kept else "", f"{share:.0%}")
            for kept, share, name in ranked
            if kept or share >= 0.1
        ]
        yield Table(["Feature", "Chosen", "Among the antlions"], rows, text_columns=2)
        yield (
            f"Chose {len(self.selected)} of {len(ranked)} features, "
            f"after {search.evaluations:,} evaluations."
        )
        if self.confusion and self.on_all_features:
            yield (
                f"Held-out kappa: {self.confusion.kappa:.3f} with the subset, "
                f"{self.on_all_features.kappa:.3f} with all features."
            )
        yield self.score_method


class _Score(NamedTuple):
    """The held-out confusion matrices, if there are any, and a sentence on how they were made."""

    method: str
    on_subset: Confusion | None = None
    on_all_features: Confusion | None = None
    warnings: Sequence[str] = ()


def select(samples: Samples, config: Config, test: Samples | None = None) -> Selection:
    """Search for features on all rows, and score them on `test`, or else on outer folds."""
    if not config.search.enabled:
        raise ConfigError(
            "`select` runs the search, but search.enabled is false. Leave that setting out."
        )
    config = settle(config, hand_picked=False)
    timings = Timings()
    learner = Learner(config, samples.classes, Recipe.for_table(len(samples.columns)))
    fit = learner.fit(samples.x, samples.y, samples.groups, timings)
    assert fit.search
    with timings.stage("score"):
        if test:
            all_features = np.ones(len(samples.columns), bool)
            fit_on_all = learner.fit_on(
                all_features, samples.x, samples.y, samples.groups, config.svm.folds
            )
            score = _Score(
                f"Scored on the {len(test.y):,} rows of the test table.",
                on_subset=_confusion(fit.classifier, test, len(samples.classes)),
                on_all_features=_confusion(fit_on_all.classifier, test, len(samples.classes)),
                warnings=test.warnings,
            )
        elif config.score.enabled:
            score = _score_on_outer_folds(learner, samples)
        else:
            score = _Score("There is no held-out score, since score.enabled is false.")
    dropped = [
        f"The column {name!r} is not a feature: {why}." for name, why in samples.dropped.items()
    ]
    return Selection(
        columns=samples.columns,
        search=fit.search,
        confusion=score.on_subset,
        on_all_features=score.on_all_features,
        score_method=score.method,
        dropped=samples.dropped,
        classes=samples.classes,
        timings=timings,
        notes=learner.notes(len(samples.y)),
        warnings=[*dropped, *samples.warnings, *fit.warnings, *score.warnings],
    )


def _confusion(classifier: Classifier, test: Samples, n_classes: int) -> Confusion:
    predicted = classifier.probabilities(test.x).argmax(axis=1)
    return Confusion.of(predicted, test.y, n_classes)


def _score_on_outer_folds(learner: Learner, samples: Samples) -> _Score:
    rows = np.arange(len(samples.y))
    groups = rows if samples.groups is None else samples.groups
    unit = "row" if samples.groups is None else "group"
    votes = Votes(rows, samples.y, groups, np.ones(len(rows), int))
    score = hold_out(
        learner,
        (samples.x, samples.y, groups),
        votes,
        lambda fits, _: [fit.classifier.probabilities(samples.x) for fit in fits],
    )
    if not score:
        return _Score(
            f"There is no held-out score: a class needs two {unit}s for one to be held out."
        )
    warnings = []
    unscored = [samples.classes[index] for index in score.unscored]
    if unscored:
        warnings.append(f"The score leaves out {listed(unscored)}: a class needs two {unit}s.")
    method = f"Held out by {unit}, in {score.folds} folds; each runs a search of its own."
    return _Score(method, score.confusion, score.on_all_features, warnings)
