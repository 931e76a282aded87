"""Running a study's trials on every core, skipping those in the journal, and tabulating their results."""

from __future__ import annotations

import signal
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import imblearn
import numpy as np
import pandas as pd
import sklearn
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from landcover.assessment.confusion import Confusion
from landcover.core.progress import track
from landcover.core.tiles import count_workers
from landcover.errors import Option, TrainingError
from landcover.study.journal import Journal
from landcover.study.methods import Entrant
from landcover.study.standings import MEASURES, measure
from landcover.study.tables import StudyTable, derive_seed, digest_of
from landcover.study.trial import Protocol, Trial, TrialResult
from landcover.version import VERSION


class Slot(NamedTuple):
    """The place of one trial in the study."""

    table: StudyTable
    entrant: Entrant
    repeat: int
    fold: int

    @property
    def held_out(self) -> np.ndarray:
        return self.table.folds[self.repeat] == self.fold


@dataclass(frozen=True)
class TrialRunner:
    protocol: Protocol
    measure: str
    seed: int
    workers: int | None

    def run(self, slots: Sequence[Slot], journal: Journal) -> tuple[list[TrialResult], int]:
        """The outcome of each slot, and how many of them the journal held already."""
        keys = [self._key(slot) for slot in slots]
        missing = [
            (key, slot) for key, slot in zip(keys, slots, strict=True) if journal.get(key) is None
        ]
        if missing:
            with closing(self._outcomes(missing)) as outcomes:  # type: ignore[type-var]
                for key, outcome in track(outcomes, "Comparing methods", len(missing)):
                    journal.put(key, asdict(outcome))
        return [TrialResult(**journal.get(key)) for key in keys], len(slots) - len(missing)

    def _key(self, slot: Slot) -> str:
        """A digest of all that a trial depends on, and no more, so that a study can grow without starting again."""
        table, entrant = slot.table, slot.entrant
        versions = (VERSION, sklearn.__version__, imblearn.__version__)
        judged_by = (self.measure, table.positive) if len(entrant.settings) > 1 else None
        fold = (digest_of(slot.held_out.tobytes()), self.seed, slot.repeat, slot.fold)
        return digest_of(
            versions, table.digest, fold, entrant.method, entrant.settings, self.protocol, judged_by
        )

    def _outcomes(self, missing: list[tuple[str, Slot]]) -> Iterator[tuple[str, TrialResult]]:
        jobs = (delayed(_run_trial)(key, *self._job(slot)) for key, slot in missing)
        workers = min(count_workers(self.workers), len(missing))
        # Workers start as fresh interpreters. They leave Ctrl-C to this process, which ends them.
        ignore_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        try:
            with (
                threadpool_limits(1),
                parallel_config("loky", inner_max_num_threads=1),
                warnings.catch_warnings(),
            ):
                warnings.filterwarnings(
                    "ignore", module="joblib"
                )  # its advice on tasks cancelled by an interruption
                yield from Parallel(
                    workers, return_as="generator_unordered", max_nbytes=None, **ignore_ctrl_c
                )(jobs)
        except (BrokenExecutor, MemoryError) as error:
            raise TrainingError(
                "A worker was stopped, most likely for lack of memory. "
                f"Run the command again with fewer {Option('workers')}; "
                "it resumes where it stopped."
            ) from error

    def _job(self, slot: Slot) -> tuple[Trial, partial[float]]:
        samples, held = slot.table.samples, slot.held_out
        trial = Trial(
            slot.entrant,
            self.protocol,
            train_x=samples.x[~held],
            train_y=samples.y[~held],
            train_groups=None if samples.groups is None else samples.groups[~held],
            test_x=samples.x[held],
            classes=samples.classes,
            seed=derive_seed(self.seed, slot.repeat, slot.fold + 1),
        )
        return trial, partial(_inner_score, self.measure, len(samples.classes), slot.table.positive)


def _run_trial(key: str, trial: Trial, score: partial[float]) -> tuple[str, TrialResult]:
    return key, trial.run(score)


def _inner_score(
    name: str, n_classes: int, positive: int | None, predicted: np.ndarray, true: np.ndarray
) -> float:
    return measure(Confusion.of(predicted, true, n_classes), positive)[name]


def score_repeats(
    trials: list[tuple[Slot, TrialResult]], classifiers: Sequence[str]
) -> pd.DataFrame:
    """Each repeat's predictions are pooled, since a fold may hold no row of a rare class."""
    rows = []
    for (table, method, repeat), group in groupby(
        trials, lambda t: (t[0].table, t[0].entrant.name, t[0].repeat)
    ):
        folds = list(group)
        for classifier in classifiers:
            predicted = np.full(len(table.samples.y), -1)
            for slot, outcome in folds:
                predicted[slot.held_out] = outcome.predictions.get(classifier, -1)
            scores = (
                table.score(predicted) if predicted.min() >= 0 else dict.fromkeys(MEASURES, np.nan)
            )
            rows.append(
                {
                    "table": table.name,
                    "method": method,
                    "classifier": classifier,
                    "repeat": repeat + 1,
                }
                | scores
            )
    return pd.DataFrame(rows)


def list_failures(trials: list[tuple[Slot, TrialResult]]) -> pd.DataFrame:
    rows = [
        (slot.table.name, slot.entrant.name, classifier, slot.repeat + 1, slot.fold + 1, reason)
        for slot, outcome in trials
        for classifier, reason in outcome.failures.items()
    ]
    return pd.DataFrame(rows, columns=["table", "method", "classifier", "repeat", "fold", "reason"])


def list_notes(trials: list[tuple[Slot, TrialResult]]) -> pd.DataFrame:
    counts = Counter(
        (slot.table.name, slot.entrant.name, note)
        for slot, outcome in trials
        for note in dict.fromkeys(outcome.notes)
    )
    return pd.DataFrame(
        [(*key, n) for key, n in counts.items()], columns=["table", "method", "note", "folds"]
    )


def count_choices(trials: list[tuple[Slot, TrialResult]]) -> pd.DataFrame:
    counts = Counter(
        (
            slot.entrant.name,
            classifier,
            ", ".join(f"{key} = {value}" for key, value in setting.items()),
        )
        for slot, outcome in trials
        for classifier, setting in outcome.chosen.items()
    )
    rows = [
        (*key, n) for key, n in sorted(counts.items(), key=lambda item: (item[0][:2], -item[1]))
    ]
    return pd.DataFrame(rows, columns=["method", "classifier", "setting", "folds"])
