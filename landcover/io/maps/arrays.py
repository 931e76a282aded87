"""A map as a DataArray. Its attributes are the map file's tags, and a coordinate stands in for the side file.

rioxarray writes an array's attributes into a GeoTIFF, but not those of its coordinates.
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
    array = on_grid(codes, info.grid, info.legend.nodata, **info.tags).rename("class")
    if info.trained_text:
        array = array.assign_coords(trained=xr.Variable((), 0, {"places": info.trained_text}))
    return array if confidence is None else array.assign_coords(confidence=(("y", "x"), confidence))


def map_of(array: object, name: str = "<map in memory>") -> ClassMap:
    """The map in an array of class codes, which is not copied."""
    if not isinstance(array, xr.DataArray):
        raise InputError(
            f"A map is a path or a DataArray of class codes, not {type(array).__name__}."
        )
    tags, places = dict(array.attrs), _trained_text(array)
    if places:
        with suppress(
            ValueError, KeyError, TypeError
        ):  # damaged places are reported when they are read
            tags.setdefault(TRAINED_TAG, json.dumps(json.loads(places)["map"]))
    array, grid = upright(array)
    if array.size != grid.height * grid.width:
        raise InputError(
            f"A map has one band, but the array's sizes are {dict(array.sizes)}. Give class codes."
        )
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"A map holds numbers, but the array's type is {array.dtype}. Give class codes."
        )
    read = partial(_read_values, array.squeeze(array.dims[:-2]).variable, array.rio.nodata)
    found = decode(
        CodeRaster(name, grid, read, tags, "its coordinate `trained`", places, *names_in_tags(tags))
    )
    return found if places or TRAINED_TAG in tags else replace(found, warnings=(_UNTAGGED,))


def _read_values(
    layer: xr.Variable, nodata: float | None, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    values = layer[window.top : window.bottom, window.left : window.right].to_numpy()
    return values, np.isfinite(values) & (nodata is None or values != nodata)


def _trained_text(array: xr.DataArray) -> str | None:
    """Where the map was trained: from its coordinate, or from beside the file that it was opened from."""
    if "trained" in array.coords and "places" in array["trained"].attrs:
        return str(array["trained"].attrs["places"])
    return read_trained_file(Path(array.encoding["source"])) if "source" in array.encoding else None
