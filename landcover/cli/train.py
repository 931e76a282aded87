"""`landcover train`."""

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
@options.labels("The labelled places.", required=True)
@options.output("MODEL", "The model to write.")
@options.field
@options.layer
@options.object_size
@options.bands
@options.area
@options.overwrite
@options.common
def train(
    sources: tuple[Path, ...],
    labels: tuple[Path, ...],
    output: Path,
    area: Path | None,
    overwrite: bool,
    config: Config,
    terminal: Terminal,
) -> None:
    """Train a model on one or more scenes or tiles."""
    from landcover.cli.summaries import show_training
    from landcover.io.labels.reading import read_labels
    from landcover.io.scenes.finding import open_scenes
    from landcover.workflows.train import train as train_model

    scenes, places = open_scenes(sources, config.scene, area), read_labels(labels, config.labels, config.legend)
    training = train_model(scenes, places, output, config, overwrite=overwrite)
    terminal.warn(training.warnings)
    terminal.result(training.to_json())
    for note in training.notes:
        terminal.line(note)
    show_training(terminal, training)
    terminal.line(f"Wrote {output}")
