"""Making a land-cover map of one scene, or of many."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack, overload

from landcover.api.call import (
    Call,
    LabelsLike,
    ModelLike,
    PathLike,
    SceneLike,
    SceneOptions,
    as_locations,
    as_model,
    as_path,
    optional_path,
)
from landcover.api.models import loaded_model
from landcover.errors import ConfigError, Option

if TYPE_CHECKING:
    from pystac import Item, ItemCollection
    from xarray import DataArray

    from landcover.batch import BatchResult
    from landcover.workflows.classify import Classification


@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: PathLike,
    *,
    confidence: PathLike | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Classification: ...
@overload
def classify(
    scene: SceneLike,
    model: ModelLike | None = None,
    *,
    output: PathLike,
    labels: LabelsLike | None,
    like: ModelLike | None = None,
    save_model: PathLike | None = None,
    confidence: PathLike | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Classification: ...
@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: None = None,
    *,
    confidence: bool = False,
    **options: Unpack[SceneOptions],
) -> DataArray: ...
def classify(
    scene: SceneLike,
    model: ModelLike | None = None,
    output: PathLike | None = None,
    *,
    labels: LabelsLike | None = None,
    like: ModelLike | None = None,
    save_model: PathLike | None = None,
    confidence: PathLike | bool | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> DataArray | Classification:
    """Map a scene with a model, a model file or the result of `train`.

    Without `output`, the map is a georeferenced array of class codes, and `confidence=True` adds each pixel's
    probability as its coordinate `confidence`. With `output`, the styled map is streamed to that file, and
    `confidence` and `objects` name more files. With `labels` in place of a model, it trains first and writes the
    report beside the map, and `save_model` names a file for the model. `like` is an earlier model, whose objects,
    features and settings are used with no search; the result's `comparison` then says what the labels have changed.
    """
    from landcover.workflows import classify as workflow

    _check_training_options(model, labels, like, save_model, output)
    confidence_file = as_path(confidence) if isinstance(confidence, str | os.PathLike) else None
    if output is None and (confidence_file or objects or qgis):
        raise ConfigError(
            "Files of confidence, objects and a QGIS project go beside a map file. Give `output` too."
        )
    if output is not None and confidence and not confidence_file:
        raise ConfigError(
            'With `output`, confidence goes to a file. Give its name, as confidence="confidence.tif".'
        )
    with Call(options, SceneOptions) as call:
        if earlier := None if like is None else loaded_model(like):
            from landcover.training.retraining import settings_like

            call.config = settings_like(earlier, call.config)
        opened = call.series(scene).stacked()
        if output is None:
            from landcover.io.coordinates import aligned
            from landcover.mapping.classify_scene import classify_in_memory

            array, mapped = classify_in_memory(
                opened, loaded_model(model), call.config, bool(confidence)
            )
            array.attrs |= {"notes": " ".join(mapped.notes), "warnings": " ".join(mapped.warnings)}
            return aligned(array, scene)
        outputs = workflow.Outputs(
            as_path(output),
            confidence_file,
            optional_path(objects),
            optional_path(save_model),
            qgis,
            overwrite,
        )
        if labels is None:
            return workflow.apply_model(opened, as_model(model), outputs, call.config)
        like_file = as_path(like) if isinstance(like, str | os.PathLike) else None
        return workflow.train_and_map(
            opened, call.labels(labels), outputs, call.config, earlier, like_file
        )


def _check_training_options(
    model: object, labels: object, like: object, save_model: object, output: object
) -> None:
    if (model is None) == (labels is None):
        raise ConfigError(
            f"Give either {Option('labels')}, to train on this scene, "
            f"or {Option('model')}, to apply a saved model."
        )
    if labels is not None and output is None:
        raise ConfigError(
            "Give `output` with `labels`. To map in memory from labels, `train` first."
        )
    if labels is None and save_model:
        raise ConfigError(
            f"{Option('save_model')} keeps a model trained with {Option('labels')}; "
            f"with {Option('model')} nothing is trained."
        )
    if labels is None and like is not None:
        raise ConfigError(
            f"{Option('like')} trains again, so it goes with {Option('labels')}. "
            f"Leave out {Option('model')}."
        )


def classify_many(
    inputs: PathLike | Sequence[PathLike | Item] | ItemCollection,
    model: ModelLike,
    folder: PathLike,
    *,
    mosaic: PathLike | None = None,
    crs: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> BatchResult:
    """Map many scenes or tiles into `folder`, as `landcover batch` does. Run it again to resume."""
    from landcover.batch import run_batch

    with Call(options, SceneOptions) as call:
        return run_batch(
            as_locations(inputs),
            as_model(model),
            as_path(folder),
            call.config,
            mosaic=optional_path(mosaic),
            crs=crs,
            scheduler=scheduler,
            area=call.area(options.get("area")),
            supplements=call.supplements(),
            overwrite=overwrite,
        )
