from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.config import Config
    from landcover.workflows.compare import Comparison


@click.command()
@click.argument("tables", nargs=-1, required=True, type=options.PATH, metavar="TABLE...")
@click.option("--target", required=True, metavar="COLUMN", help="The column that holds the class.")
@click.option(
    "--positive",
    multiple=True,
    metavar="CLASS",
    help="The class to detect; repeat it if the tables spell it differently.  "
    "[default: the rarer of two, or each of many in turn]",
)
@options.output("FOLDER", "Where the scores and the report go. Give the same folder to resume.")
@options.overwrite
@options.common
def compare(
    tables: tuple[Path, ...],
    target: str,
    positive: tuple[str, ...],
    output: Path,
    overwrite: bool,
    config: Config,
    terminal: Terminal,
) -> None:
    """Find which way of balancing classes suits your tables.

    Scores 15 methods with 5 classifiers on repeated folds of CSV or Parquet tables. Narrow it with, for example,
    --set compare.methods=none,smote,kmfos or --set compare.classifiers=svm.
    """
    from landcover.workflows import compare as workflow

    try:
        comparison = workflow.compare(tables, target, output, config, positive=positive, overwrite=overwrite)
    except KeyboardInterrupt:
        terminal.status("Stopped. Run the same command again to resume.")
        raise
    terminal.warn(comparison.warnings)
    _summarise(comparison, terminal)
    terminal.line(f"Wrote {output / workflow.SCORES} and {output / workflow.REPORT}")
    terminal.result(_figures(comparison))


def _summarise(comparison: Comparison, terminal: Terminal) -> None:
    from landcover.report.comparison import ranking_table
    from landcover.study.methods import CLASSIFIERS
    from landcover.study.standings import MEASURES

    standings = comparison.standings
    for table in comparison.tables.to_dict("records"):
        folds = f"{table['folds']} folds" + (f" of {table['groups']:,} whole groups" if table["groups"] else "")
        positive = f"positive class {table['positive']}" if table["positive"] else f"{len(table['classes'])} classes"
        terminal.line(f"{table['table']}: {table['rows']:,} rows, {table['features']} features, {positive}, {folds}")
        if dropped := ", ".join(f"{name} ({reason})" for name, reason in table["dropped"].items()):
            terminal.line(f"  left out: {dropped}")
    if comparison.resumed:
        terminal.line(f"Trials taken from an earlier run: {comparison.resumed:,}")
    terminal.line(f"\nMean {MEASURES[standings.measure]} of held-out predictions, best method first:")
    terminal.table(*ranking_table(standings))
    for classifier, test in standings.tests.items():
        terminal.line(
            f"{CLASSIFIERS[classifier]}: {standings.best(classifier)} ranks first; Friedman p = {test.p_value:.2g}, "
            f"critical difference {test.critical_difference:.2f}"
        )


def _figures(comparison: Comparison) -> dict[str, Any]:
    standings = comparison.standings
    return {
        "measure": standings.measure,
        "ranking": json.loads(standings.ranking.reset_index().to_json(orient="records")),  # NaN becomes null
        "tests": {
            classifier: {
                "statistic": test.statistic,
                "p_value": test.p_value,
                "critical_difference": test.critical_difference,
                "mean_ranks": dict(zip(standings.by_table[classifier].columns, test.mean_ranks.tolist(), strict=True)),
            }
            for classifier, test in standings.tests.items()
        },
        "tables": comparison.tables.to_dict("records"),
        "failures": len(comparison.failures),
        "resumed": comparison.resumed,
        "warnings": comparison.warnings,
        "timings": comparison.timings,
    }
