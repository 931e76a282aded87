"""`landcover sample`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.config import Config


@click.command()
@click.argument("source", metavar="MAP.tif", type=options.PATH)
@click.option("-n", "--count", type=int, metavar="COUNT", help="The number of points.")
@click.option("--standard-error", type=float, metavar="S", help="Or the error wanted of overall accuracy, as 0.02.")
@click.option("--expected-accuracy", type=float, metavar="SHARE", help="A guess, for --standard-error.  [default: 0.7]")
@click.option("--floor", type=int, metavar="COUNT", help="The fewest points of a class.  [default: up to 50]")
@options.output("POINTS.gpkg", "The points to label.")
@options.area
@options.overwrite
@options.common
def sample(
    source: Path, output: Path, area: Path | None, overwrite: bool, config: Config, terminal: Terminal, **size: Any
) -> None:
    """Draw random points with which to validate a map.

    The sample is stratified by mapped class. Fill in the field `class` in QGIS, then run `landcover assess`.
    """
    from landcover.report.formats import number
    from landcover.workflows.sample import SampleSize, sample_map

    wanted = SampleSize(**{name: value for name, value in size.items() if value is not None})
    drawn = sample_map(source, wanted, output, config, area=area, overwrite=overwrite)
    terminal.warn(drawn.warnings)
    terminal.result(drawn.to_json())
    strata = zip(drawn.legend.names, drawn.areas.hectares, drawn.counts, strict=True)
    rows = [(name, number(hectares, 1), number(count)) for name, hectares, count in strata]
    rows.append(("Unmapped", number(drawn.areas.unmapped_hectares, 1), "0"))
    terminal.table(["Class", "Hectares", "Points"], rows)
    terminal.line(f"Wrote {len(drawn.xy):,} points to {output}. Fill in their class in QGIS, then run:")
    terminal.line(f'  landcover assess "{source}" --reference "{output}"' + (f' --area "{area}"' if area else ""))
