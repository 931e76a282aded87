"""Opening, describing, segmenting and measuring a scene."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Unpack, overload

from landcover.api.call import Call, SceneOptions
from landcover.api.inputs import LabelsLike, PathLike, SceneLike, as_path, loaded_model, only_paths

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from xarray import DataArray

    from landcover.workflows.features import Measurement
    from landcover.workflows.info import ModelInfo, SceneInfo
    from landcover.workflows.prepare import Prepared
    from landcover.workflows.segment import Segmentation


def open_scene(scene: SceneLike, **options: Unpack[SceneOptions]) -> DataArray:
    """Open a scene as a lazy array. No pixel is read yet.

    Every function that reads a scene takes the keywords from `area` to `extra`. Every function with
    `**options` takes those from `config` on.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array.
    area : path, GeoDataFrame or GeoSeries, optional
        The polygons of a study area. All outside them is left out.
    mask : path, GeoDataFrame, GeoSeries, DataArray or a list of those, optional
        Polygons to leave out, or rasters that mark cloud.
    fill_from : scene or list of scenes, optional
        Other dates from which to fill stripes and cloud.
    with_ : scene or list of scenes, optional
        Other dates to add as more bands.
    extra : dict of str to path or DataArray, optional
        Layers to add by name, such as ``{"elevation": "dem.tif"}``.
    config : Config, path or dict, optional
        Settings other than the defaults: a TOML file, or a dict with dotted keys.
    bands : list of str, optional
        The names of the scene's bands, in order.
    field, layer : str, optional
        The field of the labels that holds the class, and the layer that holds the labels.
    object_size : float, optional
        The wanted mean size of an object, in pixels.
    fill_gaps : bool, optional
        Give the stripes of Landsat 7 a class from both sides.
    seed : int, default 0
        The seed of every random choice.
    workers : int, optional
        The number of cores to use. By default all are used.
    progress : bool, default False
        Show progress on standard error.

    Returns
    -------
    xarray.DataArray
        A float32 array of (band, y, x), backed by Dask. The bands are named, and values are
        reflectance where the metadata allow. Fill, cloud and all outside `area` are NaN.

    Examples
    --------
    >>> import landcover as lc
    >>> scene = lc.open_scene("sample_scenes/raleigh/stack.tif")
    >>> scene.shape
    (6, 443, 489)
    >>> scene.band.values.tolist()
    ['blue', 'green', 'red', 'nir', 'swir1', 'swir2']
    """
    from landcover.io.scenes.arrays import lazy_array

    with Call(options, SceneOptions) as call:
        return lazy_array(call.scene(scene))


def info(scene: SceneLike, **options: Unpack[SceneOptions]) -> SceneInfo | ModelInfo:
    """Describe a scene or a model file.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array.
        It may also be the path of a model.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    SceneInfo or ModelInfo
        For a scene, `pixels` counts the valid, fill and cloud pixels, and `mean` has each band's
        mean. For a model file, `model` is the model. Printing either gives a summary.

    Examples
    --------
    >>> import landcover as lc
    >>> described = lc.info("sample_scenes/raleigh/stack.tif")
    >>> described.pixels["valid"]
    135092
    """
    from landcover.workflows import info as workflow

    with Call(options, SceneOptions) as call:
        paths = only_paths(scene) or []
        if (
            len(paths) == 1
            and isinstance(paths[0], os.PathLike)
            and workflow.is_model_file(paths[0])
        ):
            return workflow.ModelInfo(loaded_model(paths[0]))
        return workflow.scene_info(call.series(scene), call.config.workers)


def prepare(
    scene: SceneLike, folder: PathLike, *, overwrite: bool = False, **options: Unpack[SceneOptions]
) -> Prepared:
    """Set a scene up for drawing labels in QGIS.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array.
    folder : path
        Where to put a masked stack, an empty label layer and a QGIS project.
    overwrite : bool, default False
        Replace the stack and the project. Labels that are already there are always kept.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    Prepared
        It has the paths of the `stack`, the `labels` and the QGIS `project`.

    Examples
    --------
    >>> import landcover as lc
    >>> prepared = lc.prepare("sample_scenes/raleigh/stack.tif", "labelling")
    >>> prepared.project.suffix
    '.qgs'
    """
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
    """Cut a scene into objects: groups of similar pixels that touch.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array.
    output : path, optional
        A .tif for the objects' numbers, or a .gpkg for their outlines.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    xarray.DataArray or Segmentation
        Without `output`, an array of (y, x) with each pixel's object. Objects are numbered from 1,
        and 0 is no object. With `output`, a summary of what was written.

    Examples
    --------
    >>> import landcover as lc
    >>> objects = lc.segment("sample_scenes/raleigh/stack.tif", object_size=20)
    >>> objects.shape
    (443, 489)
    """
    from landcover.workflows import segment as workflow

    with Call(options, SceneOptions) as call:
        opened = call.scene(scene)
        if output is not None:
            return workflow.segment(opened, as_path(output), call.config, overwrite=overwrite)
        from landcover.io.coordinates import aligned, on_grid

        ids = workflow.object_ids(opened, call.config)
        objects = on_grid(ids, opened.grid, 0, notes=" ".join(opened.notes))
        return aligned(objects.rename("object"), scene)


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
    """Measure the spectral, texture and shape features of a scene's objects.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array.
    labels : path, GeoDataFrame, a list of those, or DataArray
        Points, lines or polygons with a class, or a raster of class codes.
        They are optional, and add the columns `class` and `group`.
    output : path, optional
        A .csv, .parquet or .gpkg for the table.
    outlines : bool, default True
        Give each row its object's outline. With False it has the centre, which is faster.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    geopandas.GeoDataFrame or Measurement
        Without `output`, a table with a row for each object. Its `attrs` hold `features` (each
        with its family), `notes` and `warnings`. With `output`, a summary of what was written.

    Examples
    --------
    >>> import landcover as lc
    >>> table = lc.measure("sample_scenes/raleigh/stack.tif", outlines=False)
    >>> len(table.attrs["features"])
    70
    """
    from landcover.workflows import features as workflow

    with Call(options, SceneOptions) as call:
        opened = call.scene(scene)
        places = None if labels is None else call.labels(labels, min_classes=1)
        if output is None:
            return workflow.feature_table(opened, places, call.config, outlines=outlines)
        return workflow.write_features(
            opened, places, as_path(output), call.config, overwrite=overwrite
        )
