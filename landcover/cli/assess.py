"""`landcover assess`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.assessment.result import Assessment
    from landcover.cli.terminal import Terminal
    from landcover.config import Config


@click.command()
@click.argument("source", metavar="MAP.tif", type=options.PATH)
@click.option("--reference", type=options.PATH, required=True, metavar="FILE", help="Points, polygons or a raster.")
@options.field
@options.layer
@click.option(
    "--design",
    type=click.Choice(["stratified", "random"], case_sensitive=False),
    help="Declare that the points were drawn at random: within each class of this map, or over all of it.",
)
@options.area
@click.option(
    "-o",
    "--output",
    "outputs",
    type=options.PATH,
    multiple=True,
    metavar="REPORT.html|TABLE.csv",
    help="Write a report or a table. May be repeated.",
)
@options.overwrite
@options.common
def assess(
    source: Path, reference: Path, outputs: tuple[Path, ...], config: Config, terminal: Terminal, **choices: Any
) -> None:
    """Score a map against reference data.

    Points from `landcover sample` also give area-weighted accuracy and error-adjusted areas, with 95% intervals.
    """
    from landcover.workflows.assess import assess_map

    result = assess_map(source, reference, outputs, config, **choices)
    for note in result.notes:
        terminal.status(note)
    terminal.warn(result.warnings)
    terminal.result(result.to_json())
    _print(terminal, result)
    for output in outputs:
        terminal.line(f"Wrote {output}")


def _print(terminal: Terminal, result: Assessment) -> None:
    from landcover.cli.matrix import print_confusion
    from landcover.report import assessment as report

    def print_figures(figures: list[tuple[str, str]]) -> None:
        for name, text in figures:
            terminal.line(f"  {name:<25}{text}")

    terminal.line(report.describe_design(result))
    if weighted := result.weighted:
        print_figures(report.headline(weighted.matrix, weighted.overall_accuracy))
        terminal.table(*report.weighted_classes(result, weighted))
    terminal.line(report.describe_counted(result))
    print_figures(report.headline(result.confusion))
    terminal.line()
    print_confusion(terminal, result.confusion, result.names)
    if not weighted:
        terminal.table(*report.counted_classes(result))
