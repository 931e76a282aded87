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
from landcover.study.measures import measure

MAX_SVM_ROWS = 200_000  # once balanced; one fit on more takes hours, and a study has hundreds


@dataclass(frozen=True, eq=False)
class StudyTable:
    """A labelled table, with its positive class and its folds."""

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
        parts = [samples.x, samples.y]
        if samples.groups is not None:
            parts.append(samples.groups)
        return digest_of([digest_of_array(part) for part in parts], samples.classes)

    def score(self, predicted: np.ndarray) -> dict[str, float]:
        """Return the study's measures for a prediction of every row."""
        return measure(
            Confusion.of(predicted, self.samples.y, len(self.samples.classes)), self.positive
        )


def prepare_table(
    name: str, samples: Samples, positive: Sequence[str], config: Config
) -> StudyTable:
    """Check that a table can be studied, find its positive class, and draw its folds."""
    settings = config.compare
    counts = np.bincount(samples.y)
    balanced_rows = counts.max() * len(counts)
    if "svm" in settings.classifiers and balanced_rows > MAX_SVM_ROWS:
        raise InputError(
            f"The table {name} would have {balanced_rows:,} rows once balanced, "
            f"past the SVM's limit of {MAX_SVM_ROWS:,}. "
            "Use a sample of its rows, or leave svm out of compare.classifiers."
        )
    if np.count_nonzero(_groups_by_class(samples) > 1) < 2:
        unit = "rows" if samples.groups is None else "groups"
        raise InputError(
            f"The table {name} cannot be cross-validated: "
            f"two of its classes need at least two {unit} each. Add more {unit}."
        )
    seeds = (derive_seed(config.seed, repeat) for repeat in range(settings.repeats))
    folds = (assign_folds(samples.y, samples.groups, settings.folds, seed) for seed in seeds)
    numbered = np.array([np.unique(repeat, return_inverse=True)[1] for repeat in folds])
    return StudyTable(name, samples, _find_positive(name, samples, positive), numbered)


def _groups_by_class(samples: Samples) -> np.ndarray:
    """For each class, its number of groups, or of rows where there are no groups."""
    if samples.groups is None:
        return np.bincount(samples.y)
    return count_groups(samples.y, samples.groups)


def _find_positive(name: str, samples: Samples, wanted: Sequence[str]) -> int | None:
    classes = samples.classes
    if not wanted:
        if len(classes) != 2:
            return None
        # Take the rarer class. Of equals take the later, such as 1 or "yes".
        first_count, second_count = np.bincount(samples.y)
        return 0 if first_count < second_count else 1
    wanted_keys = {name_key(label) for label in wanted}
    matches = [index for index, label in enumerate(classes) if name_key(label) in wanted_keys]
    if len(matches) != 1:
        raise InputError(
            f"{Option('positive')} must name one class of each table, "
            f"but names {len(matches) or 'none'} of {name}, whose classes are {listed(classes)}. "
            f"Repeat {Option('positive')} if the tables spell the class differently."
        )
    return matches[0]


def describe_table(table: StudyTable) -> dict[str, object]:
    """Return how a table was read and split, for the summary and the report."""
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
    """Return the reader's warnings, and those about too few rows or groups for `n_folds`."""
    samples = table.samples
    warnings = list(samples.warnings)
    unit = "row" if samples.groups is None else "group"
    if table.n_folds < n_folds:
        warnings.append(
            f"The table {table.name} has too few {unit}s for {n_folds} folds, "
            f"so it has {table.n_folds}."
        )
    lone = [samples.classes[index] for index in np.flatnonzero(_groups_by_class(samples) == 1)]
    if lone:
        warnings.append(
            f"The table {table.name} has only one {unit} of {listed(lone)}, "
            f"so no method can find it when it is held out. Add more {unit}s."
        )
    return warnings


def derive_seed(*numbers: int) -> int:
    """Mix several numbers into one random seed."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def digest_of(*parts: object) -> str:
    """Return the SHA-256 of the `repr` of some values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def digest_of_array(array: np.ndarray) -> str:
    """Return the SHA-256 of an array's bytes, since its `repr` leaves values out."""
    return hashlib.sha256(array.tobytes()).hexdigest()
