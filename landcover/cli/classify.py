"""`landcover classify`."""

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
@options.labels("Train on these labelled places.")
@click.option("--model", type=options.PATH, metavar="MODEL", help="Apply this saved model instead.")
@options.output("MAP.tif", "The map. A run that trains also writes the report MAP.html.")
@options.field
@options.layer
@click.option("--save-model", type=options.PATH, metavar="MODEL", help="Keep the trained model.")
@click.option("--confidence", type=options.PATH, metavar="FILE.tif", help="Write each pixel's confidence.")
@click.option("--objects", type=options.PATH, metavar="FILE.gpkg", help="Write the objects with their classes.")
@click.option("--qgis", is_flag=True, help="Write the QGIS project MAP.qgs.")
@options.fill_gaps
@options.object_size
@options.bands
@options.area
@options.overwrite
@options.common
def classify(
    sources: tuple[Path, ...],
    labels: tuple[Path, ...],
    model: Path | None,
    output: Path,
    save_model: Path | None,
    confidence: Path | None,
    objects: Path | None,
    qgis: bool,
    area: Path | None,
    overwrite: bool,
    config: Config,
    terminal: Terminal,
) -> None:
    """Make a land-cover map, from labels or a saved model.

    SCENE is a Landsat product, a stack, or one file for each band.
    """
    if (not labels) == (model is None):
        raise click.UsageError("Give either --labels, to train on this scene, or --model, to apply a saved model.")
    if model and save_model:
        raise click.UsageError("--save-model keeps a model trained with --labels; with --model nothing is trained.")
    if model and click.get_current_context().params["object_size"]:
        raise click.UsageError("A model keeps the object size that it was trained with. Leave out --object-size.")
    from landcover.cli.summaries import show_areas, show_training
    from landcover.io.scenes.finding import open_scene
    from landcover.workflows import classify as mapping_run

    scene = open_scene(sources, config.scene, area)
    outputs = mapping_run.Outputs(output, confidence, objects, save_model, qgis, overwrite)
    if labels:
        from landcover.io.labels.reading import read_labels

        run = mapping_run.train_and_map(scene, read_labels(labels, config.labels, config.legend), outputs, config)
    elif model:
        run = mapping_run.apply_model(scene, model, outputs, config)
    terminal.warn(run.warnings)
    terminal.result(run.to_json())
    for note in run.notes:
        terminal.line(note)
    if run.training:
        show_training(terminal, run.training)
    show_areas(terminal, run.mapped)
    terminal.line(f"Wrote {', '.join(map(str, run.written.values()))}")
