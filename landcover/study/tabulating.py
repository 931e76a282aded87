"""The results of a study's trials as tables: scores, failures, notes and chosen settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from landcover.study.measures import MEASURES
from landcover.study.running import Slot
from landcover.study.tables import StudyTable
from landcover.study.trial import TrialResult


def score_repeats(
    trials: list[tuple[Slot, TrialResult]], classifiers: Sequence[str]
) -> pd.DataFrame:
    """Return a row of scores for each table, method, repeat and classifier.

    The predictions of a repeat's folds are pooled, since a fold may hold no row of a rare class.
    If any fold failed, the scores are NaN.
    """

    def repeat_of(trial: tuple[Slot, TrialResult]) -> tuple[StudyTable, str, int]:
        slot, _ = trial
        return slot.table, slot.entrant.name, slot.repeat

    rows = []
    for (table, method, repeat), group in groupby(trials, repeat_of):
        folds = list(group)
        for classifier in classifiers:
            predicted = np.full(len(table.samples.y), -1)
            for slot, outcome in folds:
                predicted[slot.held_out] = outcome.predictions.get(classifier, -1)
            complete = predicted.min() >= 0
            scores = table.score(predicted) if complete else dict.fromkeys(MEASURES, np.nan)
            names = {"table": table.name, "method": method, "classifier": classifier}
            rows.append({**names, "repeat": repeat + 1, **scores})
    return pd.DataFrame(rows)


def list_failures(trials: list[tuple[Slot, TrialResult]]) -> pd.DataFrame:
    """Return a row for each fold and classifier that gave no prediction, with the reason."""
    rows = [
        (slot.table.name, slot.entrant.name, classifier, slot.repeat + 1, slot.fold + 1, reason)
        for slot, outcome in trials
        for classifier, reason in outcome.failures.items()
    ]
    return pd.DataFrame(rows, columns=["table", "method", "classifier", "repeat", "fold", "reason"])


def list_notes(trials: list[tuple[Slot, TrialResult]]) -> pd.DataFrame:
    """Return a row for each table, method and note, with the number of folds that gave it."""
    counts = Counter(
        (slot.table.name, slot.entrant.name, note)
        for slot, outcome in trials
        for note in dict.fromkeys(outcome.notes)
    )
    return pd.DataFrame(
        [(*key, n) for key, n in counts.items()], columns=["table", "method", "note", "folds"]
    )


def count_choices(trials: list[tuple[Slot, TrialResult]]) -> pd.DataFrame:
    """Return how often inner folds chose each setting, most often first for each classifier."""
    counts: Counter[tuple[str, str, str]] = Counter()
    for slot, outcome in trials:
        for classifier, setting in outcome.chosen.items():
            described = ", ".join(f"{key} = {value}" for key, value in setting.items())
            counts[slot.entrant.name, classifier, described] += 1
    rows = [(*key, folds) for key, folds in counts.most_common()]
    choices = pd.DataFrame(rows, columns=["method", "classifier", "setting", "folds"])
    return choices.sort_values(["method", "classifier"], kind="stable", ignore_index=True)
