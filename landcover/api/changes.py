"""Mapping what changed between dates."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack, cast

from landcover.api.call import Call, Options
from landcover.api.inputs import (
    AreaLike,
    LabelsLike,
    MapLike,
    MasksLike,
    PathLike,
    SceneLike,
    as_area,
    as_list,
    as_map,
    as_path,
    is_a,
)
from landcover.errors import ConfigError, InputError, Option

if TYPE_CHECKING:
    from xarray import Dataset

    from landcover.workflows.change_outputs import Outputs
    from landcover.workflows.change_result import Change

DateLike: TypeAlias = "SceneLike | MapLike"


def change(
    before: DateLike | Sequence[DateLike],
    after: DateLike | None = None,
    output: PathLike | None = None,
    *,
    labels: LabelsLike | None = None,
    mask: MasksLike | None = None,
    area: AreaLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Change | Dataset:
    """Map where and when the land changed, from the scenes or the class maps of two dates or more.

    Parameters
    ----------
    before, after : path, list of paths, DataArray or Dataset
        Two scenes, or two class maps. A raster of one band is taken as a class map, unless `bands`
        names it. For a series, leave out `after`, and give as `before` a list of the dates in
        their order, or an array with a `time` axis.
    output : path, optional
        A .tif for the change map. The report and the other files are written beside it.
        Without it, the maps are returned as arrays.
    labels : path, GeoDataFrame, a list of those, or DataArray
        Points, lines or polygons with a class, or a raster of class codes. They are optional.
        With them the result also says from which class to which the land changed, and has a map
        of each date. They are for the first date, unless a field `date` or `year` names another.
    mask : path, GeoDataFrame, GeoSeries, DataArray or a list of those, optional
        Cloud or polygons to leave out. A mask whose name has a scene's date goes with that scene.
        Of other masks, give one for all dates, or one for each.
    area : path, GeoDataFrame or GeoSeries, optional
        The polygons of a study area. All outside them is left out.
    qgis : bool, default False
        Write a QGIS project beside the map.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    Change
        With `output`. It has the `changed_hectares`, the `transitions` between classes and the
        `written` files.
    Dataset
        Without `output`. It has the map `change`, and for scenes its `strength`. A series also has
        `when` and `uncertain`. With labels, `classes` has a map for each `date`.

    Examples
    --------
    The later scene is simulated from the first.

    >>> import landcover as lc
    >>> result = lc.change(
    ...     "sample_scenes/raleigh/stack.tif",
    ...     "sample_scenes/raleigh/simulated_later.tif",
    ...     "change.tif",
    ... )
    >>> bool(result.changed_hectares > 0)
    True

    A series, as arrays. Here the land changes on the third date.

    >>> names = ["stack", "stack", "simulated_later"]
    >>> maps = lc.change([f"sample_scenes/raleigh/{name}.tif" for name in names])
    >>> int(maps["when"].max())
    3
    """
    from landcover.workflows.change_outputs import Outputs

    dates = _dates(before) if after is None else [before, after]
    with Call(options) as call:
        if output is not None:
            outputs = Outputs(as_path(output), qgis, overwrite)
            return _compare(call, dates, outputs, labels, mask, area)
        if qgis:
            raise ConfigError(f"A QGIS project goes beside the map. Give {Option('output')} too.")
        from landcover.workflows.change_arrays import as_dataset

        with TemporaryDirectory(prefix="landcover-") as folder:
            outputs = Outputs(Path(folder, "change.tif"), has_report=False)
            return as_dataset(_compare(call, dates, outputs, labels, mask, area))


def _dates(series: Any) -> list[Any]:
    """Return the dates of a list, or of an array with a time axis."""
    dates = as_list(series)
    if is_a(series, "xarray", "DataArray", "Dataset"):
        from landcover.io.scenes.discovery.array_cubes import time_axis

        if axis := time_axis(series):
            if series[axis].dtype.kind == "M":  # a scene's date is read from `time`
                series = series.assign_coords(time=series[axis])
            dates = [series.isel({axis: index}) for index in range(series.sizes[axis])]
    if len(dates) < 2:
        raise InputError("Change takes two dates or more. Give `before` and `after`, or a list.")
    return dates


def _compare(
    call: Call,
    dates: list[Any],
    outputs: Outputs,
    labels: LabelsLike | None,
    mask: MasksLike | None,
    area: AreaLike | None,
) -> Change:
    from landcover.io.maps.reading import open_map
    from landcover.workflows.change import compare_maps, compare_scenes

    names_one_band = len(call.config.scene.bands or ()) == 1
    is_map = [not names_one_band and _is_map(date) for date in dates]
    masks = as_list(mask)
    if not any(is_map):
        scenes = call.dates(dates, masks, area)
        places = None if labels is None else call.labels(labels)
        return compare_scenes(scenes, places, outputs, call.config)
    if not all(is_map):
        call.scene(dates[is_map.index(False)])  # which may be no scene either
        raise InputError(
            f"Date {is_map.index(True) + 1} has one band, as a class map has, and date "
            f"{is_map.index(False) + 1} has more. Give two scenes or two class maps, or a longer "
            "series of one kind."
        )
    if labels is not None or any(mask is not None for mask in masks):
        option = Option("mask" if labels is None else "labels")
        raise ConfigError(
            f"Class maps are compared as they are. Leave out {option}, or give the scenes."
        )
    maps = []
    for number, date in enumerate(dates, start=1):
        source = as_map(cast("MapLike", date), f"map {number}")
        maps.append(open_map(source, as_area(area) if number == 1 else None))
    return compare_maps(maps, outputs, call.config)


def _is_map(source: Any) -> bool:
    """Tell whether `source` is a raster of one band."""
    from landcover.io.rasters import open_raster

    if is_a(source, "xarray", "DataArray"):
        return source.squeeze().ndim <= 2
    if isinstance(source, str | os.PathLike):
        # What fails to open is a product, or else its reader will say what is wrong.
        with suppress(InputError), open_raster(as_path(source)) as dataset:
            return dataset.count == 1
    return False
