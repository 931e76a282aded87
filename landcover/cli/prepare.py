"""`landcover prepare`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from subprocess import list2cmdline
from typing import TYPE_CHECKING

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.config import Config


@click.command()
@options.scene
@options.output("FOLDER", "Where to put the stack, the label layer and the project.")
@options.bands
@options.area
@options.overwrite
@options.common
def prepare(
    sources: tuple[Path, ...], output: Path, area: Path | None, overwrite: bool, config: Config, terminal: Terminal
) -> None:
    """Set a scene up for drawing labels in QGIS.

    SCENE is a Landsat product, a stack, or one file for each band. Labels already in FOLDER are always kept.
    """
    from landcover.io.scenes.finding import open_scene
    from landcover.workflows.prepare import prepare as prepare_scene

    scene = open_scene(sources, config.scene, area)
    done = prepare_scene(scene, output, overwrite=overwrite, workers=config.workers)
    terminal.result({name: str(value) if isinstance(value, Path) else value for name, value in vars(done).items()})
    for note in scene.notes:
        terminal.line(note)
    terminal.line(f"Stack    {done.stack} ({', '.join(scene.bands)}; {done.valid_pixels:,} valid pixels)")
    terminal.line(f"Labels   {done.labels} ({'kept as it was' if done.labels_kept else 'empty'})")
    terminal.line(f"Project  {done.project}")
    terminal.line()
    terminal.line("Open the project in QGIS, draw polygons in the Labels layer, name their class and save. Then run:")
    words = ["landcover", "classify", done.stack, "--labels", done.labels, "-o", output / "map.tif", "--qgis"]
    join = list2cmdline if os.name == "nt" else shlex.join
    terminal.line(f"  {join([str(word) for word in words])}")
