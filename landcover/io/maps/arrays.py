"""A map as a DataArray.

The array's attributes are the map file's tags. The training pixels are located by a coordinate in
place of the side file, because rioxarray writes an array's attributes into a GeoTIFF, but not the
attributes of its coordinates.
"""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from landcover.core.grid import Window
from landcover.errors import InputError
from landcover.io.coordinates import on_grid, upright
from landcover.io.maps.class_map import TRAINED_TAG, ClassMap, MapInfo
from landcover.io.maps.class_names import names_in_tags
from landcover.io.maps.reading import CodeRaster, decode, read_trained_file

_UNTAGGED = (
    "The array does not say which pixels were trained on, so none is left out. "
    "If it derives from a map made here, give it that map's coordinates with .assign_coords()."
)


def to_array(
    info: MapInfo, codes: np.ndarray, confidence: np.ndarray | None = None
) -> xr.DataArray:
    """Wrap (rows, cols) class codes as a georeferenced array, with `confidence` as a coordinate."""
    array = on_grid(codes, info.grid, info.legend.nodata, **info.tags).rename("class")
    if info.trained_text:
        array = array.assign_coords(trained=xr.Variable((), 0, {"places": info.trained_text}))
    if confidence is not None:
        array = array.assign_coords(confidence=(("y", "x"), confidence))
    return array


def to_probability_array(
    info: MapInfo, probabilities: np.ndarray, class_map: xr.DataArray
) -> xr.DataArray:
    """Wrap (classes, rows, cols) probabilities, with a band named after each class.

    The array gets the coordinates of `class_map`, and that map as the coordinate `class`.
    """
    names = tuple(info.legend.names)
    array = on_grid(probabilities, info.grid, np.nan, bands=names, long_name=names)
    array = array.assign_coords(class_map.coords).rename("probability")
    return array.assign_coords({"code": ("band", info.legend.codes), "class": class_map.variable})


def map_of(array: object, name: str = "<map in memory>") -> ClassMap:
    """Open a DataArray of class codes as a map, without copying it."""
    if not isinstance(array, xr.DataArray):
        raise InputError(
            f"A map is a path or a DataArray of class codes, not {type(array).__name__}."
        )
    tags = dict(array.attrs)
    trained_text = _trained_text(array)
    if trained_text:
        # Damaged text is reported later, by `decode`.
        with suppress(ValueError, KeyError, TypeError):
            tags.setdefault(TRAINED_TAG, json.dumps(json.loads(trained_text)["map"]))
    array, grid = upright(array)
    if array.size != grid.height * grid.width:
        raise InputError(
            f"A map has one band, but the array's sizes are {dict(array.sizes)}. Give class codes."
        )
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"A map holds numbers, but the array's type is {array.dtype}. Give class codes."
        )
    layer = array.squeeze(array.dims[:-2]).variable
    raster = CodeRaster(
        name=name,
        grid=grid,
        read=partial(_read_values, layer, array.rio.nodata),
        tags=tags,
        has_nodata_value=array.rio.nodata is not None,
        class_names=names_in_tags(tags),
        trained_text=trained_text,
        trained_source="its coordinate `trained`",
    )
    if trained_text or TRAINED_TAG in tags:
        return decode(raster)
    return replace(decode(raster), warnings=(_UNTAGGED,))


def _read_values(
    layer: xr.Variable, nodata: float | None, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    values = layer[window.top : window.bottom, window.left : window.right].to_numpy()
    valid = np.isfinite(values)
    if nodata is not None:
        valid &= values != nodata
    return values, valid


def _trained_text(array: xr.DataArray) -> str | None:
    """Locate the training pixels by the array's coordinate, or by the side file of its source."""
    if "trained" in array.coords and "places" in array["trained"].attrs:
        return str(array["trained"].attrs["places"])
    if "source" in array.encoding:
        return read_trained_file(Path(array.encoding["source"]))
    return None
