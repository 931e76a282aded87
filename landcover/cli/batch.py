"""`landcover batch`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.batch import BatchResult
    from landcover.cli.terminal import Terminal
    from landcover.config import Config

_LISTED = 20  # inputs of one state, or notes; failures are all listed


@click.command()
@click.argument("inputs", metavar="INPUT...", type=options.PATH, nargs=-1, required=True)
@click.option("--model", type=options.PATH, metavar="MODEL", required=True, help="The saved model to apply.")
@options.output("FOLDER", "Gets a map for each input, and areas.csv.")
@click.option("--mosaic", type=options.PATH, metavar="MAP.tif", help="Also join the maps into one.")
@click.option("--crs", metavar="CRS", help="The mosaic's CRS, such as EPSG:32636.  [default: that of most pixels]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.  [default: local threads]")
@options.fill_gaps
@options.bands
@options.area
@click.option("--overwrite", is_flag=True, help="Redo every map, and replace other inputs' maps and other files.")
@options.common
def batch(
    inputs: tuple[Path, ...],
    model: Path,
    output: Path,
    mosaic: Path | None,
    crs: str | None,
    scheduler: str | None,
    area: Path | None,
    overwrite: bool,
    config: Config,
    terminal: Terminal,
) -> None:
    """Classify many tiles or products, on one machine or a cluster.

    INPUT is a scene, a folder of scenes or a pattern. Run it again to resume: maps that are up to date are skipped.
    """
    from landcover.batch import run_batch
    from landcover.core.names import counted, listed

    result = run_batch(
        inputs, model, output, config, mosaic=mosaic, crs=crs, scheduler=scheduler, area=area, overwrite=overwrite
    )
    terminal.warn(_cut_short(result.warnings))
    terminal.result(result.to_json())
    _show(terminal, result, output)
    problems = [f"No mosaic was made. {result.mosaic_error}"] if result.mosaic_error else []
    if failed := result.inputs("failed"):
        first = result.outcomes[failed[0]].reason
        problems.insert(
            0,
            f"{counted(len(failed), 'input')} failed: {listed(failed, 3)}. {'The first: ' * (len(failed) > 1)}{first}",
        )
    if problems:
        raise click.ClickException(" ".join(problems))


def _cut_short(lines: list[str]) -> list[str]:
    return lines[:_LISTED] + [f"... and {len(lines) - _LISTED:,} more, which --json lists."] * (len(lines) > _LISTED)


def _show(terminal: Terminal, result: BatchResult, folder: Path) -> None:
    from landcover.batch.results import STATES
    from landcover.core.names import counted
    from landcover.report.areas import area_table

    for note in _cut_short(result.notes):
        terminal.line(note)
    if result.maps:
        heading = "Hectares in the mosaic" if "mosaic" in result.files else "Hectares in all maps"
        terminal.table(*area_table(result.legend, result.areas, heading))
    for line in result.describe_obscured():
        terminal.line(line)
    rows: list[tuple[str, str, str]] = []
    for state in STATES:
        names = result.inputs(state)
        if len(names) > _LISTED and state != "failed":
            reasons = dict.fromkeys(result.outcomes[name].reason for name in names)
            rows.append((counted(len(names), "input"), state, " ".join(reasons)))
        else:
            rows += [(name, state, result.outcomes[name].reason) for name in names]
    terminal.table(["Input", "Result", "Reason"], rows, text_columns=3)
    terminal.line(", ".join(f"{len(result.inputs(state)):,} {state}" for state in STATES))
    terminal.line(
        f"Wrote {', '.join(map(str, result.files.values()))}; {folder} has {counted(len(result.maps), 'map')}."
    )
