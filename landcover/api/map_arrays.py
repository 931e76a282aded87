"""A map as a DataArray. Its attributes are the map file's tags, so either carries the legend and trained places."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import rasterio
import xarray as xr

from landcover.api.coordinates import on_grid, upright
from landcover.config import Config
from landcover.errors import InputError
from landcover.io.maps import MapInfo
from landcover.io.model_file import fingerprint
from landcover.io.rasters import gdal_env
from landcover.model import Model
from landcover.progress import Timings
from landcover.scene import Scene
from landcover.tiles import tiles_of
from landcover.workflows.classify import Mapped, classified_tiles, tally
from landcover.workflows.tile_classes import TileClasses


def classify_in_memory(scene: Scene, model: Model, config: Config, confidence: bool) -> tuple[xr.DataArray, Mapped]:
    scene, legend = model.signature.adapt(scene), model.legend
    whole, codes = scene.grid.window, np.append(legend.codes, legend.nodata).astype(legend.dtype)
    classes, sure = np.empty(whole.shape, legend.dtype), np.empty(whole.shape if confidence else 0, np.float32)

    def store(done: TileClasses) -> None:
        classes[done.tile.within(whole)] = codes.take(done.classes)
        if confidence:
            sure[done.tile.within(whole)] = done.confidence

    tiles = classified_tiles(scene, model, config, confidence)
    mapped = tally(scene, model, tiles, store, config, Timings())
    tags = MapInfo(scene.grid, legend, model.trained, {"model": fingerprint(model), "scene": scene.name}).tags
    array = on_grid(classes, scene.grid, legend.nodata, **tags).rename("class")
    return array.assign_coords(confidence=(("y", "x"), sure)) if confidence else array, mapped


def write_map_array(array: object, path: Path) -> None:
    """As a plain GeoTIFF, to be read back at once."""
    if not isinstance(array, xr.DataArray):
        raise InputError(f"A map is a path or a DataArray of class codes, not {type(array).__name__}.")
    array, grid = upright(array)
    if array.size != grid.height * grid.width:
        raise InputError(f"A map has one band, but the array's sizes are {dict(array.sizes)}. Give class codes.")
    layer = array.squeeze(array.dims[:-2]).variable
    layer = layer.astype("uint8") if layer.dtype.kind == "b" else layer
    profile = grid.profile | {"count": 1, "dtype": layer.dtype, "nodata": array.rio.nodata, "tiled": True}
    with gdal_env(), rasterio.open(path, "w", "GTiff", BIGTIFF="IF_SAFER", **profile) as dataset:
        dataset.update_tags(**{key: value for key, value in array.attrs.items() if str(key).startswith("LANDCOVER_")})
        for tile in tiles_of(grid.window, 4096):
            dataset.write(layer[tile.within(grid.window)].to_numpy(), 1, window=tile.ranges)
