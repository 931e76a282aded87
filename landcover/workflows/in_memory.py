"""`classify` with no output: a model's map as an array."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from landcover.config import Config
from landcover.core.scene import Scene
from landcover.io.outputs import check_outputs
from landcover.mapping.classify_scene import classify_in_memory
from landcover.model import Model
from landcover.suggesting.candidates import CandidateSink

if TYPE_CHECKING:
    from xarray import DataArray


def map_in_memory(
    scene: Scene,
    model: Model,
    config: Config,
    *,
    confidence: bool,
    probabilities: bool,
    suggest: Path | bool,
    overwrite: bool,
) -> DataArray:
    """Return the map, with its notes, its warnings and any suggested points as attributes.

    If `suggest` is a path, the points are also written there.
    """
    path = suggest if isinstance(suggest, Path) else None
    if path:
        from landcover.io.labels.suggestion_file import check_suggestion_path

        check_suggestion_path(path)
        check_outputs([path], scene.files, overwrite)
    candidates = CandidateSink(scene.grid, model, config.seed) if suggest else None
    sinks = [candidates] if candidates else []
    array, mapped = classify_in_memory(scene, model, config, confidence, probabilities, sinks)
    if candidates:
        from landcover.workflows.suggest import suggest_points

        points, warnings = suggest_points(candidates.sample(), model, path, config)
        array.attrs["suggestions"] = points
        mapped.warnings.extend(warnings)
    array.attrs |= {"notes": " ".join(mapped.notes), "warnings": " ".join(mapped.warnings)}
    return array
