"""The tables of a study: their checks, their positive class and their folds."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.config import Config
from landcover.core.names import listed, name_key
from landcover.errors import InputError, Option
from landcover.io.tables.samples import Samples
from landcover.learning.folds import assign_folds, count_groups
from landcover.study.standings import measure

MAX_SVM_ROWS = 200_000  # once balanced; one fit on more takes hours, and a study has hundreds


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
        return digest_of([digest_of(part.tobytes()) for part in parts], samples.classes)

    def score(self, predicted: np.ndarray) -> dict[str, float]:
        return measure(
            Confusion.of(predicted, self.samples.y, len(self.samples.classes)), self.positive
        )


def prepare_table(
    name: str, samples: Samples, positive: Sequence[str], config: Config
) -> StudyTable:
    settings, counts = config.compare, np.bincount(samples.y)
    if "svm" in settings.classifiers and counts.max() * len(counts) > MAX_SVM_ROWS:
        raise InputError(
            f"The table {name} would have {counts.max() * len(counts):,} rows once balanced, past the SVM's limit of "
            f"{MAX_SVM_ROWS:,}. Use a sample of its rows, or leave svm out of compare.classifiers."
        )
    if np.count_nonzero(_places_by_class(samples) > 1) < 2:
        unit = "rows" if samples.groups is None else "groups"
        raise InputError(
            f"The table {name} cannot be cross-validated: two of its classes need at least two {unit} each. "
            f"Add more {unit}."
        )
    seeds = (derive_seed(config.seed, repeat) for repeat in range(settings.repeats))
    folds = (assign_folds(samples.y, samples.groups, settings.folds, seed) for seed in seeds)
    numbered = np.array([np.unique(repeat, return_inverse=True)[1] for repeat in folds])
    return StudyTable(name, samples, _find_positive(name, samples, positive), numbered)


def _places_by_class(samples: Samples) -> np.ndarray:
    """For each class, its number of groups, or of rows where there are no groups."""
    return (
        np.bincount(samples.y)
        if samples.groups is None
        else count_groups(samples.y, samples.groups)
    )


def _find_positive(name: str, samples: Samples, wanted: Sequence[str]) -> int | None:
    classes = samples.classes
    if not wanted:  # the rarer of two classes, and of equals the later, such as 1 or "yes"
        return 1 - int(np.bincount(samples.y)[::-1].argmin()) if len(classes) == 2 else None
    found = [
        index for index, label in enumerate(classes) if name_key(label) in map(name_key, wanted)
    ]
    if len(found) != 1:
        raise InputError(
            f"{Option('positive')} must name one class of each table, but names {len(found) or 'none'} "
            f"of {name}, whose classes "
            f"are {listed(classes)}. Repeat {Option('positive')} if the tables spell the class differently."
        )
    return found[0]


def describe_table(table: StudyTable) -> dict[str, object]:
    samples = table.samples
    return {
        "table": table.name,
        "rows": len(samples.y),
        "features": len(samples.columns),
        "classes": dict(zip(samples.classes, np.bincount(samples.y).tolist(), strict=True)),
        "positive": "" if table.positive is None else samples.classes[table.positive],
        "folds": table.n_folds,
        "groups": 0 if samples.groups is None else len(np.unique(samples.groups)),
        "dropped": samples.dropped,
    }


def table_warnings(table: StudyTable, n_folds: int) -> list[str]:
    samples, warnings = table.samples, list(table.samples.warnings)
    unit = "row" if samples.groups is None else "group"
    if table.n_folds < n_folds:
        warnings.append(
            f"The table {table.name} has too few {unit}s for {n_folds} folds, so it has {table.n_folds}."
        )
    if lone := [samples.classes[index] for index in np.flatnonzero(_places_by_class(samples) == 1)]:
        warnings.append(
            f"The table {table.name} has only one {unit} of {listed(lone)}, so no method can find it when it is held "
            f"out. Add more {unit}s."
        )
    return warnings


def derive_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def digest_of(*parts: object) -> str:
    content = parts[0] if isinstance(parts[0], bytes) else repr(parts).encode()
    return hashlib.sha256(content).hexdigest()
