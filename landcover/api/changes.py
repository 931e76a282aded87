"""Mapping what changed between dates."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack, cast

from landcover.api.call import (
    AreaLike,
    Call,
    LabelsLike,
    MapLike,
    Options,
    PathLike,
    SceneLike,
    as_list,
    as_path,
    is_a,
)
from landcover.errors import ConfigError, InputError, Option

if TYPE_CHECKING:
    from xarray import DataArray

    from landcover.workflows.change import Change


def change(
    before: SceneLike | MapLike,
    after: SceneLike | MapLike,
    output: PathLike,
    *,
    labels: LabelsLike | None = None,
    mask: AreaLike | DataArray | Sequence[AreaLike | DataArray] | None = None,
    area: AreaLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Change:
    """Map where the land changed between two scenes, or compare two class maps.

    Parameters
    ----------
    before, after : path, list of paths, DataArray or Dataset
        Two scenes, or two class maps. A raster of one band is taken as a class map.
    output : path
        A .tif for the change map. The report is written beside it.
    labels : path, GeoDataFrame, a list of those, or DataArray
        Points, lines or polygons with a class, or a raster of class codes.
        They are optional, and are for the first scene. With them the result also says from which
        class to which the land changed, and both dates' maps are written.
    mask : path, GeoDataFrame, GeoSeries, DataArray or a list of those, optional
        Cloud or polygons to leave out. A mask whose name has a scene's date goes with that scene.
        Of other masks, give one for both dates, or one for each.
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
        It has the `changed_hectares`, the `transitions` between classes and the `written` files.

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
    """
    from landcover.io.maps.reading import open_map
    from landcover.workflows import change as workflow

    with Call(options) as call:
        outputs = workflow.Outputs(as_path(output), qgis, overwrite)
        is_map = [_is_map(before), _is_map(after)]
        masks = as_list(mask)
        if not any(is_map):
            first, second = call.pair([before, after], masks, area)
            places = None if labels is None else call.labels(labels)
            return workflow.compare_scenes(first, second, places, outputs, call.config)
        if not all(is_map):
            call.scene(after if is_map[0] else before)  # which may be no scene either
            which = "first" if is_map[0] else "second"
            raise InputError(
                f"The {which} date has one band, as a class map has, and the other has more. "
                "Give two scenes or two class maps."
            )
        if labels is not None or any(mask is not None for mask in masks):
            option = Option("mask" if labels is None else "labels")
            raise ConfigError(
                f"Class maps are compared as they are. Leave out {option}, or give two scenes."
            )
        earlier = open_map(call.map(cast("MapLike", before), "first map"), call.area(area))
        later = open_map(call.map(cast("MapLike", after), "second map"))
        return workflow.compare_maps(earlier, later, outputs, call.config)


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
