"""Running the trials of a balancing study on every core, and not running again those that are done."""

from __future__ import annotations

import hashlib
import signal
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import NamedTuple

import imblearn
import numpy as np
import sklearn
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from landcover.assessment.confusion import Confusion
from landcover.core.progress import track
from landcover.core.tiles import count_workers
from landcover.errors import TrainingError
from landcover.io.tables.samples import Samples
from landcover.learning.study_methods import Entrant
from landcover.study.journal import Journal
from landcover.study.standings import measure
from landcover.study.trial import Outcome, Protocol, Trial
from landcover.version import VERSION


@dataclass(frozen=True, eq=False)
class StudyTable:
    name: str
    samples: Samples
    positive: int | None  # None averages over all classes
    folds: np.ndarray  # (repeats, rows): each row's fold, from 0 with none empty

    @property
    def n_folds(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def digest(self) -> str:
        samples = self.samples
        parts = [samples.x, samples.y] + ([] if samples.groups is None else [samples.groups])
        return _digest([_digest(part.tobytes()) for part in parts], samples.classes)

    def score(self, predicted: np.ndarray) -> dict[str, float]:
        return measure(Confusion.of(predicted, self.samples.y, len(self.samples.classes)), self.positive)


class Slot(NamedTuple):
    """The place of one trial in the study."""

    table: StudyTable
    entrant: Entrant
    repeat: int
    fold: int

    @property
    def held_out(self) -> np.ndarray:
        return self.table.folds[self.repeat] == self.fold


def derive_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


@dataclass(frozen=True)
class TrialRunner:
    protocol: Protocol
    measure: str
    seed: int
    workers: int | None

    def run(self, slots: Sequence[Slot], journal: Journal) -> tuple[list[Outcome], int]:
        """The outcome of each slot, and how many of them the journal held already."""
        keys = [self._key(slot) for slot in slots]
        missing = [(key, slot) for key, slot in zip(keys, slots, strict=True) if journal.get(key) is None]
        if missing:
            with closing(self._outcomes(missing)) as outcomes:  # type: ignore[type-var]
                for key, outcome in track(outcomes, "Comparing methods", len(missing)):
                    journal.put(key, asdict(outcome))
        return [Outcome(**journal.get(key)) for key in keys], len(slots) - len(missing)

    def _key(self, slot: Slot) -> str:
        """Names all that an outcome depends on, and no more, so that a study can grow without starting again."""
        table, entrant = slot.table, slot.entrant
        versions = (VERSION, sklearn.__version__, imblearn.__version__)
        judged_by = (self.measure, table.positive) if len(entrant.settings) > 1 else None
        fold = (_digest(slot.held_out.tobytes()), self.seed, slot.repeat, slot.fold)
        return _digest(versions, table.digest, fold, entrant.method, entrant.settings, self.protocol, judged_by)

    def _outcomes(self, missing: list[tuple[str, Slot]]) -> Iterator[tuple[str, Outcome]]:
        jobs = (delayed(_run_trial)(key, *self._job(slot)) for key, slot in missing)
        workers = min(count_workers(self.workers), len(missing))
        # Workers start as fresh interpreters. They leave Ctrl-C to this process, which ends them.
        deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        try:
            with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1), warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="joblib")  # its advice on tasks cancelled by an interruption
                yield from Parallel(workers, return_as="generator_unordered", max_nbytes=None, **deaf)(jobs)
        except (BrokenExecutor, MemoryError) as error:
            raise TrainingError(
                "A worker was stopped, most likely for lack of memory. Run the command again with fewer --workers; "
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


def _run_trial(key: str, trial: Trial, score: partial[float]) -> tuple[str, Outcome]:
    return key, trial.run(score)


def _inner_score(name: str, n_classes: int, positive: int | None, predicted: np.ndarray, true: np.ndarray) -> float:
    return measure(Confusion.of(predicted, true, n_classes), positive)[name]


def _digest(*parts: object) -> str:
    content = parts[0] if isinstance(parts[0], bytes) else repr(parts).encode()
    return hashlib.sha256(content).hexdigest()
