"""A map as a DataArray. Its attributes are the map file's tags, and a coordinate stands in for the side file.

rioxarray writes an array's attributes into a GeoTIFF, but not those of its coordinates.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr

from landcover.config import Config
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.coordinates import on_grid, upright
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.geotiff import trained_file
from landcover.io.model_file import fingerprint
from landcover.io.rasters import gdal_env
from landcover.mapping.classify_scene import Mapped, classified_tiles, tally
from landcover.mapping.classify_tile import TileClasses
from landcover.model import Model


def classify_in_memory(scene: Scene, model: Model, config: Config, confidence: bool) -> tuple[xr.DataArray, Mapped]:
    scene, legend = model.admit(scene, config.map.accept_unfamiliar), model.legend
    whole, codes = scene.grid.window, np.append(legend.codes, legend.nodata).astype(legend.dtype)
    classes, sure = np.empty(whole.shape, legend.dtype), np.empty(whole.shape if confidence else 0, np.float32)

    def store(done: TileClasses) -> None:
        classes[done.tile.within(whole)] = codes.take(done.classes)
        if confidence:
            sure[done.tile.within(whole)] = done.confidence

    tiles = classified_tiles(scene, model, config, confidence)
    mapped = tally(scene, model, tiles, store, config, Timings())
    info = MapInfo(scene.grid, legend, model.trained, {"model": fingerprint(model), "scene": scene.name})
    array = on_grid(classes, scene.grid, legend.nodata, **info.tags).rename("class")
    array.attrs["unfamiliar_share"] = mapped.unfamiliar_share
    if info.trained_text:
        array = array.assign_coords(trained=xr.Variable((), 0, {"places": info.trained_text}))
    return array.assign_coords(confidence=(("y", "x"), sure)) if confidence else array, mapped


def trained_text(array: xr.DataArray) -> str | None:
    """Where the map was trained: from its coordinate, or from beside the file that it was opened from."""
    if "trained" in array.coords and "places" in array["trained"].attrs:
        return str(array["trained"].attrs["places"])
    with suppress(KeyError, OSError, ValueError):
        return trained_file(Path(array.encoding["source"])).read_text(encoding="utf-8")
    return None


def write_map_array(array: object, path: Path) -> None:
    """As a plain GeoTIFF, to be read back at once."""
    if not isinstance(array, xr.DataArray):
        raise InputError(f"A map is a path or a DataArray of class codes, not {type(array).__name__}.")
    tags = {key: value for key, value in array.attrs.items() if str(key).startswith("LANDCOVER_")}
    if places := trained_text(array):
        trained_file(path).write_text(places, encoding="utf-8")
        with suppress(ValueError, KeyError, TypeError):  # a damaged side file is reported when it is read
            tags.setdefault("LANDCOVER_TRAINED", json.dumps(json.loads(places)["map"]))
    array, grid = upright(array)
    if array.size != grid.height * grid.width:
        raise InputError(f"A map has one band, but the array's sizes are {dict(array.sizes)}. Give class codes.")
    layer = array.squeeze(array.dims[:-2]).variable
    layer = layer.astype("uint8") if layer.dtype.kind == "b" else layer
    profile = grid.profile | {"count": 1, "dtype": layer.dtype, "nodata": array.rio.nodata, "tiled": True}
    with gdal_env(), rasterio.open(path, "w", "GTiff", BIGTIFF="IF_SAFER", **profile) as dataset:
        dataset.update_tags(**tags)
        for tile in tiles_of(grid.window, 4096):
            dataset.write(layer[tile.within(grid.window)].to_numpy(), 1, window=tile.ranges)
