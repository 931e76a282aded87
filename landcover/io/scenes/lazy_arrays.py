"""A scene as a lazy DataArray, and any xarray object as a scene."""

from __future__ import annotations

import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import xarray as xr

from landcover.config.sections import SceneSettings
from landcover.core.grid import Window
from landcover.core.scene import Scene
from landcover.core.tiles import TILE_SIZE
from landcover.errors import InputError
from landcover.io.coordinates import on_grid
from landcover.io.scenes.arrays import ArrayDataset, ArraySource
from landcover.io.scenes.band_names import parse_band_option
from landcover.io.scenes.finding import crop_to_area
from landcover.io.scenes.stacks import open_stack
from landcover.version import VERSION


class _Blocks:
    """Reads the blocks of a scene's Dask array. It lives as long as some array's graph holds it."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.ndim, self.dtype = scene, 3, np.dtype(np.float32)
        self.shape = (len(scene.bands), *scene.grid.window.shape)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        bands, rows, cols = key
        (top, bottom, _), (left, right, _) = rows.indices(self.shape[1]), cols.indices(self.shape[2])
        window = Window(top, left, bottom, right)
        return self.scene.read(window).masked(self.scene.inside(window))[bands]

    def array(self, name: str) -> xr.DataArray:
        import dask.array

        scene, meta = self.scene, np.empty((0, 0, 0), self.dtype)
        # With a getter of its own, Dask never asks for anything but whole blocks.
        values = dask.array.from_array(self, (-1, TILE_SIZE, TILE_SIZE), name, getitem=_get_block, meta=meta)
        known = {"SENSOR": scene.sensor, "LEVEL": scene.level, "DATE": scene.date, "VERSION": VERSION}
        tags: dict[str, Any] = {f"LANDCOVER_{key}": value for key, value in known.items()}
        notes = " ".join(scene.notes)
        return on_grid(
            values, scene.grid, np.nan, scene.bands, scene=scene.name, units=scene.units, notes=notes, **tags
        )


def _get_block(blocks: _Blocks, key: tuple[slice, slice, slice]) -> np.ndarray:
    return blocks[key]


# By the name of their Dask array, which any change to its values changes.
_opened: WeakValueDictionary[str, _Blocks] = WeakValueDictionary()


def lazy_array(scene: Scene) -> xr.DataArray:
    name = f"landcover-scene-{uuid.uuid4().hex}"
    blocks = _opened[name] = _Blocks(scene)
    return blocks.array(name)


def scene_of(raster: Any, settings: SceneSettings, area: Path | None) -> Scene:
    if not isinstance(raster, xr.DataArray | xr.Dataset):
        raise InputError(
            f"A scene is a path, a list of band files, or an xarray DataArray or Dataset, not {type(raster).__name__}."
        )
    names = parse_band_option(settings.bands) if settings.bands else None
    if names and "LANDCOVER_VERSION" in raster.attrs and "band" in raster.dims:
        # `open_scene` has named these bands, perhaps with the same setting, which must not rename them again.
        own = raster["band"].to_numpy().tolist()
        if set(filter(None, names)) <= set(own):
            kept = [name for name in own if name in names]
            raster, names = raster if kept == own else raster.sel(band=kept), None
    scene = _untouched(raster) if names is None else None
    if scene is None:
        dataset, name = ArrayDataset(raster), str(raster.attrs.get("scene", "the array"))
        scene = open_stack(ArraySource(Path("The array"), dataset), name, names, settings.mask_clouds)
        notes = [*scene.notes, *dataset.notes]
        if scene.grid.crs is None:
            notes.append("The array has no CRS, so its coordinates are taken as metres. .rio.write_crs() gives one.")
        scene = replace(scene, files=_files_behind(raster), notes=tuple(notes))
    return crop_to_area(scene, area) if area else scene


def _untouched(raster: xr.DataArray | xr.Dataset) -> Scene | None:
    """The scene that `raster` was opened from, if its values, coordinates and attributes are as they were."""
    if not (isinstance(raster, xr.DataArray) and raster.chunks and (blocks := _opened.get(raster.data.name))):
        return None
    first = blocks.array(raster.data.name)
    same_place = raster.dims == first.dims and raster.rio.crs == first.rio.crs
    same_labels = raster.coords.to_dataset().identical(first.coords.to_dataset())
    return blocks.scene if same_place and same_labels and repr(raster.attrs) == repr(first.attrs) else None


def _files_behind(raster: xr.DataArray | xr.Dataset) -> tuple[Path, ...]:
    """Those that can still be traced, so that no output replaces them."""
    parts = [raster, *raster.values()] if isinstance(raster, xr.Dataset) else [raster]
    files = [Path(part.encoding.get("source", "")) for part in parts]
    for name in getattr(raster.__dask_graph__(), "layers", ()):
        files += _opened[name].scene.files if name in _opened else ()
    return tuple(dict.fromkeys(filter(Path.is_file, files)))
