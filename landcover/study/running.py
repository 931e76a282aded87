"""Running the trials of a study that are not yet in its journal."""

from __future__ import annotations

import signal
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

import imblearn
import numpy as np
import sklearn
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from landcover.assessment.confusion import Confusion
from landcover.core.progress import track
from landcover.core.tiles import count_workers
from landcover.errors import Option, TrainingError
from landcover.study.journal import Journal
from landcover.study.measures import measure
from landcover.study.methods import Entrant
from landcover.study.tables import StudyTable, derive_seed, digest_of, digest_of_array
from landcover.study.trial import Protocol, Trial, TrialResult

# The version of what a trial computes, which is part of each key in the journal. Change it only
# when older results must not be mixed with new ones. Release 0.2.0 wrote this value.
_TRIAL_VERSION = "0.1.0"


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
    """Runs trials in worker processes. `measure` is the score by which inner folds choose."""

    protocol: Protocol
    measure: str
    seed: int
    workers: int | None

    def run(self, slots: Sequence[Slot], journal: Journal) -> tuple[list[TrialResult], int]:
        """Return the result of each slot, and how many of them the journal held already."""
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
        """Hash all that a trial depends on, and no more, so that a study can be extended."""
        table = slot.table
        entrant = slot.entrant
        versions = (_TRIAL_VERSION, sklearn.__version__, imblearn.__version__)
        judged_by = (self.measure, table.positive) if len(entrant.settings) > 1 else None
        fold = (digest_of_array(slot.held_out), self.seed, slot.repeat, slot.fold)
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
                # joblib gives advice about the tasks that an interruption cancels.
                warnings.filterwarnings("ignore", module="joblib")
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
        samples = slot.table.samples
        held = slot.held_out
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
