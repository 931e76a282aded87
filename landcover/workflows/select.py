"""`select`: the feature search on any labelled table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.config import Config, settle
from landcover.core.names import listed
from landcover.core.progress import Timings
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError
from landcover.io.tables.samples import Samples
from landcover.learning.alo import Search
from landcover.training.fitting import Learner
from landcover.training.labelling import Votes
from landcover.training.recipe import Recipe
from landcover.training.scoring import finite, hold_out


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """The `selected` columns, the `search`, and held-out matrices: `confusion` and `on_all_features`."""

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
        yield f"Chose {len(self.selected)} of {len(ranked)} features, after {search.evaluations:,} evaluations."
        if self.confusion and self.on_all_features:
            subset, whole = self.confusion.kappa, self.on_all_features.kappa
            yield f"Held-out kappa: {subset:.3f} with the subset, {whole:.3f} with all features."
        yield self.score_method


def select(samples: Samples, config: Config, test: Samples | None = None) -> Selection:
    """Search all rows. The score comes from `test` if there is one, and else from outer folds."""
    if not config.search.enabled:
        raise ConfigError(
            "`select` runs the search, but search.enabled is false. Leave that setting out."
        )
    config = settle(config, hand_picked=False)
    timings, learner = (
        Timings(),
        Learner(config, samples.classes, Recipe.for_table(len(samples.columns))),
    )
    x, y = samples.x, samples.y
    fit = learner.fit(x, y, samples.groups, timings)
    assert fit.search
    warnings, subset, whole = [*samples.warnings, *fit.warnings], None, None
    method = "There is no held-out score, since score.enabled is false."
    with timings.stage("score"):
        if test:
            fits = (
                fit,
                learner.fit_on(np.ones(x.shape[1], bool), x, y, samples.groups, config.svm.folds),
            )
            subset, whole = (
                Confusion.of(
                    one.classifier.probabilities(test.x).argmax(1), test.y, len(samples.classes)
                )
                for one in fits
            )
            method, warnings = (
                f"Scored on the {len(test.y):,} rows of the test table.",
                warnings + test.warnings,
            )
        elif config.score.enabled:
            rows = np.arange(len(y))
            groups = rows if samples.groups is None else samples.groups
            votes = Votes(rows, y, groups, np.ones(len(y), int))
            score = hold_out(
                learner,
                (x, y, groups),
                votes,
                lambda fits, _: [one.classifier.probabilities(x) for one in fits],
            )
            unit = "row" if samples.groups is None else "group"
            method = (
                f"There is no held-out score: a class needs two {unit}s for one to be held out."
            )
            if score:
                subset, whole = score.confusion, score.on_all_features
                method = (
                    f"Held out by {unit}, in {score.folds} folds; each runs a search of its own."
                )
                if lone := [samples.classes[index] for index in score.unscored]:
                    warnings.append(
                        f"The score leaves out {listed(lone)}: a class needs two {unit}s."
                    )
    notes = learner.notes(len(y))
    dropped = [
        f"The column {name!r} is not a feature: {why}." for name, why in samples.dropped.items()
    ]
    return Selection(
        samples.columns,
        fit.search,
        subset,
        whole,
        method,
        samples.dropped,
        samples.classes,
        timings,
        notes=notes,
        warnings=dropped + warnings,
    )
