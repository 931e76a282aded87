"""Making a land-cover map of one scene, or of many."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, overload

from landcover.api.call import Call, SceneOptions
from landcover.api.inputs import (
    LabelsLike,
    ModelLike,
    PathLike,
    SceneLike,
    as_area,
    as_locations,
    as_model,
    as_path,
    loaded_model,
    optional_path,
)
from landcover.errors import ConfigError, Option
from landcover.series.period import DayLike, Period, check_seasons

if TYPE_CHECKING:
    from pystac import Item, ItemCollection
    from xarray import DataArray

    from landcover.batch import BatchResult
    from landcover.core.scene import Scene
    from landcover.workflows.classify import Classification


@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: PathLike,
    *,
    confidence: PathLike | None = None,
    probabilities: PathLike | None = None,
    objects: PathLike | None = None,
    suggest: PathLike | bool | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    seasons: int | None = None,
    from_: DayLike | None = None,
    to: DayLike | None = None,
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
    probabilities: PathLike | None = None,
    objects: PathLike | None = None,
    suggest: PathLike | bool | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    seasons: int | None = None,
    from_: DayLike | None = None,
    to: DayLike | None = None,
    **options: Unpack[SceneOptions],
) -> Classification: ...
@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: None = None,
    *,
    confidence: bool = False,
    probabilities: bool = False,
    suggest: PathLike | bool | None = None,
    seasons: int | None = None,
    from_: DayLike | None = None,
    to: DayLike | None = None,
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
    probabilities: PathLike | bool | None = None,
    objects: PathLike | None = None,
    suggest: PathLike | bool | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    seasons: int | None = None,
    from_: DayLike | None = None,
    to: DayLike | None = None,
    **options: Unpack[SceneOptions],
) -> DataArray | Classification:
    """Make a land-cover map of a scene, from a model or from labels.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array. Scenes of several
        dates, or an array with a time axis, are a series, which is cut into cloud-free seasons.
    model : Model, path, or the result of `train`
        The model to apply. Give either this or `labels`.
    output : path, optional
        A .tif to which the styled map is streamed. Without it, the map is returned as an array.
    labels : path, GeoDataFrame, a list of those, or DataArray
        Points, lines or polygons with a class, or a raster of class codes.
        A model is trained on them first, and a report is written beside `output`.
    like : Model or path, optional
        With `labels`: an earlier model, whose objects, features and settings are used with no
        search. The result's `comparison` then says what the new labels have changed.
    save_model : path, optional
        With `labels`: a file in which to keep the trained model.
    confidence : path or bool, optional
        With `output`, a .tif for the probability of each pixel's class. Without `output`, True
        adds it to the array as the coordinate `confidence`.
    probabilities : path or bool, optional
        With `output`, a .tif with a band for each class, which holds its probability. Without
        `output`, True returns those as an array of (band, y, x), with the map as the coordinate
        `class`.
    objects : path, optional
        With `output`: a .gpkg for the objects and their classes.
    suggest : path or bool, optional
        A .gpkg for the points to label next, or True for no file. They are also a GeoDataFrame:
        the result's `suggestions`, or without `output` the array's attribute of that name. Fill
        in their class, and give them as further `labels`.
    qgis : bool, default False
        With `output`: write a QGIS project beside the map.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    seasons : int, optional
        The number of seasons of a series, up to 6. By default it is chosen from the dates. A model
        keeps its own.
    from_, to : str, int or datetime.date, optional
        The first and the last day, month or year of a series.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    xarray.DataArray or Classification
        Without `output`, a georeferenced array of (y, x) with class codes. With `output`, a result
        that has the `written` files, the `mapped` areas and any `training`. Its `map_accuracy` is
        estimated once enough suggested points are answered.

    Examples
    --------
    The example of `train` makes the file raleigh.model.

    >>> import landcover as lc
    >>> land = lc.classify("sample_scenes/raleigh/stack.tif", "raleigh.model")
    >>> land.shape
    (443, 489)
    >>> scene = "sample_scenes/raleigh/stack.tif"
    >>> lc.classify(scene, "raleigh.model", probabilities=True).sel(band="forest").shape
    (443, 489)
    >>> result = lc.classify("sample_scenes/raleigh/stack.tif", "raleigh.model", "map.tif")
    >>> result.written["map"].name
    'map.tif'
    >>> len(lc.classify(scene, "raleigh.model", suggest=True).attrs["suggestions"])
    25
    """
    from landcover.workflows import classify as workflow

    _check_training_options(model, labels, like, save_model, output)
    confidence_file = _raster_file("confidence", confidence, output)
    probability_file = _raster_file("probabilities", probabilities, output)
    if output is None and (confidence_file or probability_file or objects or qgis):
        raise ConfigError(
            "Files of confidence, probabilities, objects and a QGIS project go beside a map file. "
            "Give `output` too."
        )
    suggested = as_path(suggest) if isinstance(suggest, str | os.PathLike) else bool(suggest)
    with Call(options, SceneOptions) as call:
        earlier = None
        if like is not None:
            from landcover.training.retraining import settings_like

            earlier = loaded_model(like)
            call.config = settings_like(earlier, call.config)
        opened = _open(call, scene, Period.parse(from_, to), seasons, earlier or model)
        if output is None:
            from landcover.io.coordinates import aligned
            from landcover.workflows.in_memory import map_in_memory

            array = map_in_memory(
                opened,
                loaded_model(model),
                call.config,
                confidence=bool(confidence),
                probabilities=bool(probabilities),
                suggest=suggested,
                overwrite=overwrite,
            )
            return aligned(array, scene)
        outputs = workflow.Outputs(
            as_path(output),
            confidence_file,
            optional_path(objects),
            optional_path(save_model),
            qgis,
            overwrite,
            probabilities=probability_file,
            suggest=suggested,
        )
        if labels is None:
            return workflow.apply_model(opened, as_model(model), outputs, call.config)
        like_file = as_path(like) if isinstance(like, str | os.PathLike) else None
        return workflow.train_and_map(
            opened, call.labels(labels), outputs, call.config, earlier, like_file
        )


def _raster_file(
    keyword: str, value: PathLike | bool | None, output: PathLike | None
) -> Path | None:
    """Return the file that `confidence` or `probabilities` names. True asks for an array."""
    if isinstance(value, str | os.PathLike):
        return as_path(value)
    if value and output is not None:
        raise ConfigError(
            f"With `output`, `{keyword}` goes to a file. "
            f'Give its name, as {keyword}="{keyword}.tif".'
        )
    return None


def _open(
    call: Call, source: SceneLike, period: Period, seasons: int | None, model: ModelLike | None
) -> Scene:
    """Open one scene, or the seasons of a series. Those are the seasons of `model`, if any."""
    from landcover.workflows.seasons import stack_for

    if seasons is not None:
        check_seasons(seasons)
    if seasons is None and period == Period():
        series = call.series(source)
    else:
        series = call.time_series(source, period)
    signature = None
    if series.period and model is not None:
        signature = loaded_model(model).signature
    return stack_for(series, signature, seasons, call.config.workers)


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
    from_: DayLike | None = None,
    to: DayLike | None = None,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> BatchResult:
    """Map many scenes or tiles, as `landcover batch` does. Run it again to resume.

    Parameters
    ----------
    inputs : path, list of paths or pystac.Item, or pystac.ItemCollection
        Scenes, folders of scenes, patterns or STAC items.
    model : Model, path, or the result of `train`
        The model to apply.
    folder : path
        Where to put a map for each input, and the table areas.csv.
    mosaic : path, optional
        A .tif into which the maps are also joined.
    crs : str, optional
        The mosaic's CRS, such as "EPSG:32636". By default it is that of most pixels.
    scheduler : str, optional
        The address of a Dask cluster to run on. By default local threads are used.
    from_, to : str, int or datetime.date, optional
        For a model of seasons, the inputs are one series, and each square cell of its ground gets
        a map. These are its first and last day, month or year.
    overwrite : bool, default False
        Make every map again, and replace other files that are in the way.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    BatchResult
        What became of each input. One that fails does not stop the others.

    Examples
    --------
    The example of `train` makes the file raleigh.model.

    >>> import landcover as lc
    >>> scenes = ["sample_scenes/raleigh/stack.tif"]
    >>> len(lc.classify_many(scenes, "raleigh.model", "maps").to_json()["done"])
    1
    >>> len(lc.classify_many(scenes, "raleigh.model", "maps").to_json()["skipped"])
    1
    """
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
            area=as_area(options.get("area")),
            supplements=call.supplements(),
            period=Period.parse(from_, to),
            overwrite=overwrite,
        )
