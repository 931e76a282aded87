"""Saving, loading and applying a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack, overload

from landcover.api.call import (
    AreaLike,
    Call,
    LabelsLike,
    Options,
    PathLike,
    SceneLike,
    as_path,
    optional_path,
)
from landcover.core.summary import Summarised, Table
from landcover.errors import ConfigError, ModelError
from landcover.io import model_file
from landcover.io.outputs import check_outputs
from landcover.model import Model
from landcover.report.areas import area_table, describe_obscured
from landcover.workflows import classify as mapping_run

if TYPE_CHECKING:
    from xarray import DataArray

    from landcover.workflows.train import Training

ModelLike: TypeAlias = "Model | Training | PathLike"


class Run(Summarised, mapping_run.Run):
    """The files `written`, the areas `mapped` and any `training`. `to_json()` is what `classify --json` prints."""

    def _summary(self) -> Iterator[str | Table]:
        legend, areas = self.mapped.legend, self.mapped.areas
        if isinstance(self.training, Summarised):
            yield from self.training._summary()
        yield f"Wrote {', '.join(map(str, self.written.values()))}."
        yield Table(*area_table(legend, areas), [land.colour for land in legend.classes])
        yield describe_obscured(areas, self.mapped.obscured)


def load_model(path: PathLike) -> Model:
    """Open a model file. It holds no pickle, so this runs none of its author's code."""
    return model_file.load_model(as_path(path))


def save_model(model: Model | Training, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the file that `classify --model` reads. A model trained with an `estimator` cannot be saved."""
    with Call({}):
        check_outputs([as_path(path)], [], overwrite)
        model_file.save_model(_loaded(as_model(model)), as_path(path))


@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: None = None,
    *,
    confidence: bool = False,
    area: AreaLike | None = None,
    **options: Unpack[Options],
) -> DataArray: ...
@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: PathLike,
    *,
    confidence: PathLike | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Run: ...
@overload
def classify(
    scene: SceneLike,
    *,
    labels: LabelsLike,
    output: PathLike,
    confidence: PathLike | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Run: ...
def classify(
    scene: SceneLike,
    model: ModelLike | None = None,
    output: PathLike | None = None,
    *,
    labels: LabelsLike | None = None,
    confidence: PathLike | bool | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> DataArray | Run:
    """Map a scene with a model, a model file or the result of `train`.

    Without `output`, the map is a georeferenced array of class codes, and `confidence=True` adds each pixel's
    probability as its coordinate `confidence`. With `output`, the styled map is streamed to that file, and
    `confidence` and `objects` name more files. With `labels` in place of a model, it trains first, and writes the
    report beside the map.
    """
    if (model is None) == (labels is None) or (model is None and output is None):
        raise ConfigError("Give either a model, or `labels` and `output`. To map in memory from labels, `train` first.")
    is_file = isinstance(confidence, str | os.PathLike)
    if output is None and (is_file or objects or qgis):
        raise ConfigError("Files of confidence, objects and a QGIS project go beside a map file. Give `output` too.")
    if output is not None and confidence and not is_file:
        raise ConfigError('With `output`, confidence goes to a file. Give its name, as confidence="confidence.tif".')
    with Call(options) as call:
        opened = call.scene(scene, area)
        if output is None:
            from landcover.api.map_arrays import classify_in_memory
            from landcover.io.coordinates import aligned

            array, mapped = classify_in_memory(opened, _loaded(as_model(model)), call.config, bool(confidence))
            array.attrs |= {name: " ".join(call.fields_of(mapped)[name]) for name in ("notes", "warnings")}
            return aligned(array, scene)
        sure = as_path(confidence) if isinstance(confidence, str | os.PathLike) else None
        outputs = mapping_run.Outputs(as_path(output), sure, optional_path(objects), qgis=qgis, overwrite=overwrite)
        if labels is None:
            run = mapping_run.apply_model(opened, as_model(model), outputs, call.config)
        else:
            from landcover.workflows.train import Training

            run = mapping_run.train_and_map(opened, call.labels(labels), outputs, call.config)
            run = run._replace(training=Training(**call.fields_of(run.training)))
        return Run(*run._replace(mapped=replace(run.mapped, **call.fields_of(run.mapped))))


def as_model(given: ModelLike | None) -> Model | Path:
    if isinstance(given, str | os.PathLike):
        return as_path(given)
    if isinstance(model := getattr(given, "model", given), Model):
        return model
    raise ModelError(f"A model is a Model, its file or the result of `train`, not {type(given).__name__}.")


def _loaded(model: Model | Path) -> Model:
    return model if isinstance(model, Model) else load_model(model)
