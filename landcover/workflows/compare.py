"""The balancing study of the KMFOS paper, on any labelled tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from landcover.config import Config
from landcover.core.names import counted, listed, name_key
from landcover.core.progress import Timings
from landcover.errors import InputError
from landcover.io.outputs import check_outputs, write_text
from landcover.io.tables.samples import Samples, read_samples
from landcover.io.tables.writing import write_csv
from landcover.learning.folds import assign_folds
from landcover.learning.study_methods import list_entrants
from landcover.study.journal import open_journal
from landcover.study.running import Slot, StudyTable, TrialRunner, derive_seed
from landcover.study.standings import MEASURES, Standings
from landcover.study.trial import Outcome, Protocol

SCORES, FAILURES, REPORT, PROGRESS = "scores.csv", "failures.csv", "report.html", "progress.sqlite"
MAX_SVM_ROWS = 200_000  # once balanced; one fit on more takes hours, and a study has hundreds

Table: TypeAlias = Path | str | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Comparison:
    standings: Standings  # with `scores`, `ranking` and `tests`
    tables: pd.DataFrame  # how each table was read and split
    failures: pd.DataFrame  # a row for each fold and classifier with no prediction, and the reason
    notes: pd.DataFrame  # for each table and method, what was reduced to fit, and on how many folds
    choices: pd.DataFrame  # how often inner folds chose each setting
    labels: dict[str, str]  # each method's name in prose
    resumed: int  # trials taken from an earlier run
    warnings: list[str]
    timings: Timings


def compare(
    tables: Table | Sequence[Table] | Mapping[str, Table],
    target: str,
    output: Path | None = None,
    config: Config | None = None,
    *,
    positive: str | Sequence[str] = (),
    overwrite: bool = False,
) -> Comparison:
    """Score every method with every classifier on repeated folds of `tables`, which a mapping can name.

    `positive` names the class to detect, or one for each way that the tables spell it. With `output`, that folder
    gets the scores, the report, and the progress from which an interrupted run resumes.
    """
    config, timings = config or Config(), Timings()
    settings, sources = config.compare, _name_sources(tables)
    if output:
        inputs = [source for source in sources.values() if isinstance(source, Path)]
        check_outputs([output / SCORES, output / FAILURES, output / REPORT], inputs, overwrite)
        check_outputs([output / PROGRESS], inputs, overwrite=True)
    with timings.stage("read"):
        wanted = [positive] if isinstance(positive, str) else positive
        studied = [_prepare(name, read_samples(source, target), wanted, config) for name, source in sources.items()]

    entrants = list_entrants(settings.methods, settings.model_dump(), choose=settings.grid == "inner")
    slots = [
        Slot(table, entrant, repeat, fold)
        for table in studied
        for entrant in entrants
        for repeat, folds in enumerate(table.folds)
        for fold in range(folds.max() + 1)
    ]
    amount = None if settings.amount == "full" else settings.amount
    protocol = Protocol(
        tuple(settings.classifiers), amount, settings.standardise, settings.old_defaults, settings.inner_folds
    )
    with timings.stage("trials"), open_journal(output and output / PROGRESS) as journal:
        outcomes, resumed = TrialRunner(protocol, settings.measure, config.seed, config.workers).run(slots, journal)

    trials = list(zip(slots, outcomes, strict=True))
    failures, notes = _list_failures(trials), _list_notes(trials)
    warnings = [warning for table in studied for warning in _table_warnings(table, settings.folds)]
    comparison = Comparison(
        Standings(_score(trials, settings.classifiers), settings.measure),
        pd.DataFrame(map(_describe, studied)),
        failures,
        notes,
        _count_choices(trials),
        {entrant.name: entrant.label for entrant in entrants},
        resumed,
        warnings + _trial_warnings(failures, notes),
        timings,
    )
    if output:
        with timings.stage("report"):
            _write(comparison, output, config)
    return comparison


def _name_sources(tables: Table | Sequence[Table] | Mapping[str, Table]) -> dict[str, Path | pd.DataFrame]:
    """A file is named by its stem, or by its path where two share a stem."""
    if isinstance(tables, Table):
        tables = [tables]
    given = tables.values() if isinstance(tables, Mapping) else tables
    sources = [Path(source) if isinstance(source, str) else source for source in given]
    if not sources:
        raise InputError("There is no table to compare methods on. Give one or more.")
    if isinstance(tables, Mapping):
        return dict(zip(tables, sources, strict=True))
    stems = [source.stem if isinstance(source, Path) else f"table {n}" for n, source in enumerate(sources, 1)]
    files = [source.resolve() for source in sources if isinstance(source, Path)]
    if twice := [str(file) for file in files if files.count(file) > 1]:
        raise InputError(f"{twice[0]} is given twice, which would count it twice in the ranking. Give it once.")
    return {
        stem if stems.count(stem) == 1 else str(source): source for stem, source in zip(stems, sources, strict=True)
    }


def _prepare(name: str, samples: Samples, positive: Sequence[str], config: Config) -> StudyTable:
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
    return np.bincount(samples.y if samples.groups is None else np.unique([samples.y, samples.groups], axis=1)[0])


def _find_positive(name: str, samples: Samples, wanted: Sequence[str]) -> int | None:
    classes = samples.classes
    if not wanted:  # the rarer of two classes, and of equals the later, such as 1 or "yes"
        return 1 - int(np.bincount(samples.y)[::-1].argmin()) if len(classes) == 2 else None
    found = [index for index, label in enumerate(classes) if name_key(label) in map(name_key, wanted)]
    if len(found) != 1:
        raise InputError(
            f"--positive must name one class of each table, but names {len(found) or 'none'} of {name}, whose classes "
            f"are {listed(classes)}. Repeat --positive if the tables spell the class differently."
        )
    return found[0]


def _score(trials: list[tuple[Slot, Outcome]], classifiers: Sequence[str]) -> pd.DataFrame:
    """Each repeat's predictions are pooled, since a fold may hold no row of a rare class."""
    rows = []
    for (table, method, repeat), group in groupby(trials, lambda t: (t[0].table, t[0].entrant.name, t[0].repeat)):
        folds = list(group)
        for classifier in classifiers:
            predicted = np.full(len(table.samples.y), -1)
            for slot, outcome in folds:
                predicted[slot.held_out] = outcome.predictions.get(classifier, -1)
            scores = table.score(predicted) if predicted.min() >= 0 else dict.fromkeys(MEASURES, np.nan)
            rows.append(
                {"table": table.name, "method": method, "classifier": classifier, "repeat": repeat + 1} | scores
            )
    return pd.DataFrame(rows)


def _list_failures(trials: list[tuple[Slot, Outcome]]) -> pd.DataFrame:
    rows = [
        (slot.table.name, slot.entrant.name, classifier, slot.repeat + 1, slot.fold + 1, reason)
        for slot, outcome in trials
        for classifier, reason in outcome.failures.items()
    ]
    return pd.DataFrame(rows, columns=["table", "method", "classifier", "repeat", "fold", "reason"])


def _list_notes(trials: list[tuple[Slot, Outcome]]) -> pd.DataFrame:
    counts = Counter(
        (slot.table.name, slot.entrant.name, note) for slot, outcome in trials for note in dict.fromkeys(outcome.notes)
    )
    return pd.DataFrame([(*key, n) for key, n in counts.items()], columns=["table", "method", "note", "folds"])


def _count_choices(trials: list[tuple[Slot, Outcome]]) -> pd.DataFrame:
    counts = Counter(
        (slot.entrant.name, classifier, ", ".join(f"{key} = {value}" for key, value in setting.items()))
        for slot, outcome in trials
        for classifier, setting in outcome.chosen.items()
    )
    rows = [(*key, n) for key, n in sorted(counts.items(), key=lambda item: (item[0][:2], -item[1]))]
    return pd.DataFrame(rows, columns=["method", "classifier", "setting", "folds"])


def _describe(table: StudyTable) -> dict[str, object]:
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


def _table_warnings(table: StudyTable, n_folds: int) -> list[str]:
    samples, warnings = table.samples, list(table.samples.warnings)
    unit = "row" if samples.groups is None else "group"
    if table.n_folds < n_folds:
        warnings.append(f"The table {table.name} has too few {unit}s for {n_folds} folds, so it has {table.n_folds}.")
    if lone := [samples.classes[index] for index in np.flatnonzero(_places_by_class(samples) == 1)]:
        warnings.append(
            f"The table {table.name} has only one {unit} of {listed(lone)}, so no method can find it when it is held "
            f"out. Add more {unit}s."
        )
    return warnings


def _trial_warnings(failures: pd.DataFrame, notes: pd.DataFrame) -> list[str]:
    warnings = []
    for method, rows in failures.groupby("method", sort=False):
        folds = len(rows.drop_duplicates(["table", "repeat", "fold"]))
        warnings.append(
            f"{method} failed on {counted(folds, 'fold')} of {listed(rows['table'].unique())}, "
            f"and those repeats have no score. The first reason: {rows['reason'].iloc[0]}"
        )
    if len(notes):
        warnings.append(
            f"Some fits on {listed(notes['table'].unique())} came with notes, which the report lists. "
            f"The first: {notes['note'].iloc[0]}"
        )
    return warnings


def _write(comparison: Comparison, folder: Path, config: Config) -> None:
    from landcover.report.comparison import comparison_page

    page = comparison_page(**vars(comparison), config=config)
    for name, table in ((SCORES, comparison.standings.scores), (FAILURES, comparison.failures)):
        write_csv(folder / name, list(table.columns), table.itertuples(index=False))
    write_text(folder / REPORT, page)
