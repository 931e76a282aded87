"""`landcover info`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from landcover.cli import options

if TYPE_CHECKING:
    from landcover.cli.terminal import Terminal
    from landcover.config import Config


@click.command()
@click.argument("sources", metavar="SCENE...|MODEL", type=options.PATH, nargs=-1, required=True)
@options.bands
@options.area
@options.common
def info(sources: tuple[Path, ...], area: Path | None, config: Config, terminal: Terminal) -> None:
    """Describe a scene or a model."""
    if len(sources) == 1 and _is_zip(sources[0]):
        _show_model(sources[0], terminal)
        return
    from landcover.cli.scene_summary import show_survey
    from landcover.io.scenes.finding import open_scene
    from landcover.workflows.info import survey_scene

    scene = open_scene(sources, config.scene, area)
    survey = survey_scene(scene, config.workers)
    terminal.result(survey.to_json())
    show_survey(terminal, scene, survey)


def _is_zip(path: Path) -> bool:
    """A model is a zip and no scene is. The first bytes tell, even of a model that was cut short."""
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PK\x03\x04"
    except OSError:
        return False


def _show_model(path: Path, terminal: Terminal) -> None:
    from landcover.io.model_file import fingerprint, load_model
    from landcover.model import NOT_MEASURED

    model = load_model(path)
    signature, kappa = model.signature, model.record.get("kappa")
    contents = {
        "model": fingerprint(model),
        "selected_features": model.feature_names,
        "classes": model.legend.to_json(),
        "hand_picked": model.hand_picked,
    }
    terminal.result(contents | signature.to_json() | model.record)
    terminal.line(f"Model {contents['model']}, trained by landcover {model.record.get('version')}")
    if model.hand_picked:
        terminal.line(NOT_MEASURED)
    size = f"{signature.pixel_size:.4g} m pixels" if signature.pixel_size else None
    facts = filter(None, (signature.units or "no units stated", signature.sensor, signature.level, size))
    terminal.line(f"Bands: {', '.join(signature.bands)} ({', '.join(facts)})")
    segmenter = model.calibration.segmenter
    terminal.line(f"Objects: {segmenter.method}, about {segmenter.object_size:g} pixels")
    terminal.line(f"Features: {', '.join(model.feature_names)}")
    terminal.line(f"{model.score_name}: {'none' if kappa is None else kappa}")
    terminal.table(["Class", "Code", "Colour"], [(land.name, land.code, land.colour) for land in model.legend.classes])
