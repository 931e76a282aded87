"""`landcover select`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.config import Config


@click.command()
@click.argument("table", type=options.PATH)
@click.option("--target", required=True, metavar="COLUMN", help="The column that holds the class.")
@click.option("--test", type=options.PATH, metavar="TABLE", help="Score on this table, in place of outer folds.")
@options.common
def select(table: Path, target: str, test: Path | None, config: Config, terminal: Terminal) -> None:
    """Choose the best features of a CSV or Parquet table.

    Rows that share a value in a column named `group` stay on one side of every fold.
    """
    from landcover.io.tables.samples import read_samples
    from landcover.workflows.select import select as select_features

    samples = read_samples(table, target)
    done = select_features(samples, config, read_samples(test, target, like=samples) if test else None)
    terminal.warn(
        [*(f"The column {name!r} is not a feature: {why}." for name, why in done.dropped.items()), *done.warnings]
    )
    terminal.result(done.to_json())
    for note in done.notes:
        terminal.line(note)
    rows = sorted(zip(done.search.support, done.search.frequency, done.columns, strict=True), reverse=True)
    terminal.table(
        ["Feature", "Chosen", "Among the antlions"],
        [(name, "yes" * bool(chosen), f"{share:.0%}") for chosen, share, name in rows if chosen or share >= 0.1],
        text_columns=2,
    )
    terminal.line(f"Chose {len(done.selected)} of {len(rows)} features, after {done.search.evaluations:,} evaluations.")
    if done.confusion and done.on_all_features:
        kappas = done.confusion.kappa, done.on_all_features.kappa
        terminal.line("Held-out kappa: {:.3f} with the subset, {:.3f} with all features.".format(*kappas))
    terminal.line(done.score_method)
