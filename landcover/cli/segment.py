"""`landcover segment`."""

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
@options.output("OBJECTS.tif|.gpkg", "A raster of object ids, or their outlines.")
@options.object_size
@options.bands
@options.area
@options.overwrite
@options.common
def segment(
    sources: tuple[Path, ...], output: Path, area: Path | None, overwrite: bool, config: Config, terminal: Terminal
) -> None:
    """Cut a scene into objects."""
    from landcover.io.outputs import check_outputs
    from landcover.io.scenes.finding import open_scene
    from landcover.workflows import describe

    scene = open_scene(sources, config.scene, area)
    check_outputs([output], scene.files, overwrite)
    done = describe.segment(scene, output, config)
    terminal.result(done.to_json())
    for note in scene.notes:
        terminal.line(note)
    terminal.line(f"Wrote {done.objects:,} objects, of {done.pixels / done.objects:.1f} pixels on average, to {output}")
