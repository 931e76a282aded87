"""`compare`: the balancing study of the KMFOS paper, on any labelled tables."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from landcover.config import Config
from landcover.core.names import counted, listed
from landcover.core.progress import Timings
from landcover.core.summary import Result, Table
from landcover.errors import InputError
from landcover.io.outputs import check_outputs, write_csv, write_text
from landcover.io.tables.samples import read_samples
from landcover.study.journal import open_journal
from landcover.study.measures import MEASURES
from landcover.study.methods import CLASSIFIERS, list_entrants
from landcover.study.running import Slot, TrialRunner
from landcover.study.standings import Standings
from landcover.study.tables import describe_table, prepare_table, table_warnings
from landcover.study.tabulating import count_choices, list_failures, list_notes, score_repeats
from landcover.study.trial import Protocol

SCORES = "scores.csv"
FAILURES = "failures.csv"
REPORT = "report.html"
PROGRESS = "progress.sqlite"

TableSource: TypeAlias = Path | str | pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """`standings.scores` has every score, and `standings.ranking` the methods, best first."""

    standings: Standings  # with `scores`, `ranking` and `tests`
    tables: pd.DataFrame  # how each table was read and split
    failures: pd.DataFrame  # a row for each fold and classifier with no prediction, and the reason
    # For each table and method: what was reduced to fit a small class, and on how many folds.
    reductions: pd.DataFrame
    choices: pd.DataFrame  # how often inner folds chose each setting
    labels: dict[str, str]  # each method's name in prose
    resumed: int  # trials taken from an earlier run
    timings: Timings

    def _figures(self) -> dict[str, Any]:
        standings = self.standings
        tests = {}
        for classifier, test in standings.tests.items():
            methods = standings.by_table[classifier].columns
            tests[classifier] = {
                "statistic": test.statistic,
                "p_value": test.p_value,
                "critical_difference": test.critical_difference,
                "mean_ranks": dict(zip(methods, test.mean_ranks.tolist(), strict=True)),
            }
        # Going through pandas' JSON turns NaN into null.
        ranking = json.loads(standings.ranking.reset_index().to_json(orient="records"))
        return {
            "measure": standings.measure,
            "ranking": ranking,
            "tests": tests,
            "tables": self.tables.to_dict("records"),
            "failures": len(self.failures),
            "resumed": self.resumed,
            "timings": self.timings,
        }

    def _summary(self) -> Iterator[str | Table]:
        from landcover.report.comparison import ranking_table

        standings = self.standings
        for table in self.tables.to_dict("records"):
            folds = f"{table['folds']} folds"
            if table["groups"]:
                folds += f" of {table['groups']:,} whole groups"
            if table["positive"]:
                classes = f"positive class {table['positive']}"
            else:
                classes = f"{len(table['classes'])} classes"
            size = f"{table['rows']:,} rows, {table['features']} features"
            yield f"{table['table']}: {size}, {classes}, {folds}"
            dropped = ", ".join(f"{name} ({reason})" for name, reason in table["dropped"].items())
            if dropped:
                yield f"  left out: {dropped}"
        if self.resumed:
            yield f"Trials taken from an earlier run: {self.resumed:,}"
        yield f"Mean {MEASURES[standings.measure]} of held-out predictions, best method first:"
        yield Table(*ranking_table(standings))
        for classifier, test in standings.tests.items():
            yield (
                f"{CLASSIFIERS[classifier]}: {standings.best(classifier)} ranks first; "
                f"Friedman p = {test.p_value:.2g}, "
                f"critical difference {test.critical_difference:.2f}"
            )


def compare(
    tables: TableSource | Sequence[TableSource] | Mapping[str, TableSource],
    target: str,
    output: Path | None = None,
    config: Config | None = None,
    *,
    positive: str | Sequence[str] = (),
    overwrite: bool = False,
) -> Comparison:
    """Score every balancing method with every classifier, on repeated folds of `tables`.

    Args:
        tables: Files or data frames. A mapping gives them names.
        target: The column that holds the class.
        output: A folder for the scores, the report, and the progress from which an interrupted
            run resumes.
        positive: The class to detect, or one name for each way that the tables spell it.
    """
    config = config or Config()
    timings = Timings()
    settings = config.compare
    sources = _name_sources(tables)
    if output:
        inputs = [source for source in sources.values() if isinstance(source, Path)]
        check_outputs([output / SCORES, output / FAILURES, output / REPORT], inputs, overwrite)
        check_outputs([output / PROGRESS], inputs, overwrite=True)
    with timings.stage("read"):
        wanted = [positive] if isinstance(positive, str) else positive
        studied = [
            prepare_table(name, read_samples(source, target), wanted, config)
            for name, source in sources.items()
        ]

    entrants = list_entrants(
        settings.methods, settings.model_dump(), choose=settings.grid == "inner"
    )
    slots = [
        Slot(table, entrant, repeat, fold)
        for table in studied
        for entrant in entrants
        for repeat, folds in enumerate(table.folds)
        for fold in range(folds.max() + 1)
    ]
    protocol = Protocol(
        classifiers=tuple(settings.classifiers),
        amount=None if settings.amount == "full" else settings.amount,
        standardise=settings.standardise,
        old_defaults=settings.old_defaults,
        inner_folds=settings.inner_folds,
    )
    runner = TrialRunner(protocol, settings.measure, config.seed, config.workers)
    journal_path = output / PROGRESS if output else None
    with timings.stage("trials"), open_journal(journal_path) as journal:
        outcomes, resumed = runner.run(slots, journal)

    trials = list(zip(slots, outcomes, strict=True))
    failures = list_failures(trials)
    reductions = list_notes(trials)
    warnings = [warning for table in studied for warning in table_warnings(table, settings.folds)]
    comparison = Comparison(
        standings=Standings(score_repeats(trials, settings.classifiers), settings.measure),
        tables=pd.DataFrame([describe_table(table) for table in studied]),
        failures=failures,
        reductions=reductions,
        choices=count_choices(trials),
        labels={entrant.name: entrant.label for entrant in entrants},
        resumed=resumed,
        timings=timings,
        warnings=warnings + _trial_warnings(failures, reductions),
        written={"scores": output / SCORES, "report": output / REPORT} if output else {},
    )
    if output:
        with timings.stage("report"):
            _write(comparison, output, config)
    return comparison


def _name_sources(
    tables: TableSource | Sequence[TableSource] | Mapping[str, TableSource],
) -> dict[str, Path | pd.DataFrame]:
    """A file is named by its stem, or by its path where two share a stem."""
    if isinstance(tables, TableSource):
        tables = [tables]
    given = tables.values() if isinstance(tables, Mapping) else tables
    sources = [Path(source) if isinstance(source, str) else source for source in given]
    if not sources:
        raise InputError("There is no table to compare methods on. Give one or more.")
    if isinstance(tables, Mapping):
        return dict(zip(tables, sources, strict=True))
    stems = [
        source.stem if isinstance(source, Path) else f"table {n}"
        for n, source in enumerate(sources, 1)
    ]
    files = [source.resolve() for source in sources if isinstance(source, Path)]
    twice = [str(file) for file in files if files.count(file) > 1]
    if twice:
        raise InputError(
            f"{twice[0]} is given twice, which would count it twice in the ranking. Give it once."
        )
    return {
        stem if stems.count(stem) == 1 else str(source): source
        for stem, source in zip(stems, sources, strict=True)
    }


def _trial_warnings(failures: pd.DataFrame, reductions: pd.DataFrame) -> list[str]:
    warnings = []
    for method, rows in failures.groupby("method", sort=False):
        folds = len(rows.drop_duplicates(["table", "repeat", "fold"]))
        warnings.append(
            f"{method} failed on {counted(folds, 'fold')} of {listed(rows['table'].unique())}, "
            f"and those repeats have no score. The first reason: {rows['reason'].iloc[0]}"
        )
    if len(reductions):
        warnings.append(
            f"Some fits on {listed(reductions['table'].unique())} came with notes, "
            f"which the report lists. The first: {reductions['note'].iloc[0]}"
        )
    return warnings


def _write(comparison: Comparison, folder: Path, config: Config) -> None:
    from landcover.report.comparison import comparison_page

    page = comparison_page(**vars(comparison), config=config)
    for name, table in ((SCORES, comparison.standings.scores), (FAILURES, comparison.failures)):
        write_csv(folder / name, list(table.columns), table.itertuples(index=False))
    write_text(folder / REPORT, page)
