"""`landcover features`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.config import Config


@click.command()
@options.scene
@options.labels("Add the columns class and group.")
@options.output("TABLE.csv|.parquet|.gpkg", "One row for each object.")
@options.field
@options.layer
@options.object_size
@options.bands
@options.area
@options.overwrite
@options.common
def features(
    sources: tuple[Path, ...],
    labels: tuple[Path, ...],
    output: Path,
    area: Path | None,
    overwrite: bool,
    config: Config,
    terminal: Terminal,
) -> None:
    """Measure the 70 features of a scene's objects."""
    from landcover.io.labels.reading import read_labels
    from landcover.io.outputs import check_outputs
    from landcover.io.scenes.finding import open_scene
    from landcover.workflows.describe import write_features

    scene = open_scene(sources, config.scene, area)
    places = read_labels(labels, config.labels, config.legend, min_classes=1) if labels else None
    check_outputs([output], [*scene.files, *(places.files if places else ())], overwrite)
    done = write_features(scene, output, config, places)
    terminal.warn(places.warnings if places else ())
    if places and not done.labelled:
        terminal.warn(["No label lies on a valid pixel of the scene or study area, so the column class is empty."])
    terminal.result(done.to_json())
    for note in (*scene.notes, *(places.notes if places else ())):
        terminal.line(note)
    if places:
        terminal.line(f"{done.labelled:,} objects have a label.")
    terminal.line(f"Wrote {len(done.features)} features of {done.objects:,} objects to {output}")
