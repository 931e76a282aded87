"""Opening, describing, segmenting and measuring a scene."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Unpack, overload

from landcover.api.call import (
    Call,
    LabelsLike,
    PathLike,
    SceneLike,
    SceneOptions,
    as_path,
    only_paths,
)
from landcover.api.models import load_model

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from xarray import DataArray

    from landcover.workflows.features import Measurement
    from landcover.workflows.info import ModelInfo, SceneInfo
    from landcover.workflows.prepare import Prepared
    from landcover.workflows.segment import Segmentation


def open_scene(scene: SceneLike, **options: Unpack[SceneOptions]) -> DataArray:
    """A Landsat product, a stack or band files as a Dask-backed float32 array of (band, y, x). No pixel is read yet.

    Bands are named, and values are reflectance where metadata allow. Fill, cloud and all outside `area` are NaN.
    """
    from landcover.io.scenes.arrays import lazy_array

    with Call(options, SceneOptions) as call:
        return lazy_array(call.scene(scene))


def info(scene: SceneLike, **options: Unpack[SceneOptions]) -> SceneInfo | ModelInfo:
    """How much of a scene, or of its `area`, can be used, and what values it holds. Or what a model file holds."""
    from landcover.workflows import info as workflow

    with Call(options, SceneOptions) as call:
        paths = only_paths(scene) or []
        if (
            len(paths) == 1
            and isinstance(paths[0], os.PathLike)
            and workflow.is_model_file(paths[0])
        ):
            return workflow.ModelInfo(load_model(paths[0]))
        return workflow.scene_info(call.series(scene), call.config.workers)


def prepare(
    scene: SceneLike, folder: PathLike, *, overwrite: bool = False, **options: Unpack[SceneOptions]
) -> Prepared:
    """Fill `folder` with a masked stack, an empty label layer and a QGIS project in which to draw labels."""
    from landcover.workflows.prepare import prepare

    with Call(options, SceneOptions) as call:
        return prepare(
            call.series(scene), as_path(folder), overwrite=overwrite, workers=call.config.workers
        )


@overload
def segment(
    scene: SceneLike, output: PathLike, *, overwrite: bool = False, **options: Unpack[SceneOptions]
) -> Segmentation: ...
@overload
def segment(
    scene: SceneLike, output: None = None, **options: Unpack[SceneOptions]
) -> DataArray: ...
def segment(
    scene: SceneLike,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> DataArray | Segmentation:
    """Each pixel's object, numbered from 1 with 0 for none. With `output`, a .tif or .gpkg, they go there instead."""
    from landcover.workflows import segment as workflow

    with Call(options, SceneOptions) as call:
        opened = call.scene(scene)
        if output is not None:
            return workflow.segment(opened, as_path(output), call.config, overwrite=overwrite)
        from landcover.io.coordinates import aligned, on_grid

        ids = on_grid(
            workflow.object_ids(opened, call.config), opened.grid, 0, notes=" ".join(opened.notes)
        )
        return aligned(ids.rename("object"), scene)


@overload
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    *,
    output: PathLike,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Measurement: ...
@overload
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    *,
    outlines: bool = True,
    **options: Unpack[SceneOptions],
) -> GeoDataFrame: ...
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    output: PathLike | None = None,
    *,
    outlines: bool = True,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> GeoDataFrame | Measurement:
    """The features of a scene's objects, a row for each. With `output`, a .csv, .parquet or .gpkg, they go there.

    `labels` adds the columns `class` and `group`. The geometry is each object's outline, or with `outlines=False`,
    which is faster, its centre. The table's `attrs` hold `features`, each with its family, `notes` and `warnings`.
    """
    from landcover.workflows import features as workflow

    with Call(options, SceneOptions) as call:
        opened, places = (
            call.scene(scene),
            None if labels is None else call.labels(labels, min_classes=1),
        )
        if output is None:
            return workflow.feature_table(opened, places, call.config, outlines=outlines)
        return workflow.write_features(
            opened, places, as_path(output), call.config, overwrite=overwrite
        )
