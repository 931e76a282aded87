"""Opening an xarray object as a scene, and handing a scene out as a lazy DataArray."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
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
from landcover.io.scenes.bands import Names
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.arrays import describe_array
from landcover.io.scenes.discovery.band_names import parse_band_option
from landcover.io.scenes.discovery.describing import describe
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.discovery.offsets import with_users_answer
from landcover.io.scenes.opening import crop_to_area, open_together
from landcover.io.study_area import StudyArea
from landcover.version import VERSION

_Raster = xr.DataArray | xr.Dataset


def scene_of(raster: Any, settings: SceneSettings, area: StudyArea | None) -> Scene:
    """Open a DataArray or a Dataset as a scene, cropped to `area` if there is one."""
    return open_mixed_inputs([raster], settings, area)[0]


def open_mixed_inputs(
    inputs: Sequence[Any], settings: SceneSettings, area: StudyArea | None
) -> list[Scene]:
    """Open the inputs of one run, each an array or the list of one scene's paths.

    What must be inferred is inferred from all of them together.
    """
    described = [
        describe(given, settings) if _is_list_of_places(given) else _describe(given, settings)
        for given in inputs
    ]
    return [crop_to_area(scene, area) if area else scene for scene in open_together(described)]


def _is_list_of_places(given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(place, Location) for place in given)


def _describe(raster: Any, settings: SceneSettings) -> SceneDescription | Scene:
    """Describe an array. One that `lazy_array` made, and nobody changed, has its scene already."""
    if not isinstance(raster, _Raster):
        raise InputError(
            "A scene is a path, a list of band files, or an xarray DataArray or Dataset, "
            f"not {type(raster).__name__}."
        )
    raster, names = _select_named_bands(raster, parse_band_option(settings.bands))
    if not names and (scene := _unchanged_scene(raster)):
        return scene
    description = describe_array(raster, names, settings.mask_clouds)
    return with_users_answer(replace(description, files=files_of_array(raster)), settings)


def _select_named_bands(raster: _Raster, names: Names) -> tuple[_Raster, Names]:
    """Pick bands that landcover named, perhaps by the same `names`, and do not rename them."""
    if not names or "LANDCOVER_VERSION" not in raster.attrs or "band" not in raster.dims:
        return raster, names
    present = raster["band"].to_numpy().tolist()
    if not set(names) <= {*present, None}:
        return raster, names
    kept = [name for name in present if name in names]
    return (raster if kept == present else raster.sel(band=kept)), ()


class _Blocks:
    """Reads the blocks of a scene's Dask array. It lives as long as some array's graph holds it."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.ndim = 3
        self.dtype = np.dtype(np.float32)
        self.shape = (len(scene.bands), scene.grid.height, scene.grid.width)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        bands, rows, cols = key
        top, bottom, _ = rows.indices(self.scene.grid.height)
        left, right, _ = cols.indices(self.scene.grid.width)
        window = Window(top, left, bottom, right)
        return self.scene.read(window).masked(self.scene.inside(window))[bands]

    def array(self, name: str) -> xr.DataArray:
        from dask.array import from_array

        values = from_array(
            self,
            chunks=(-1, TILE_SIZE, TILE_SIZE),
            name=name,
            getitem=_Blocks.__getitem__,  # with this, Dask asks only for whole blocks
            meta=np.empty((0, 0, 0), self.dtype),
        )
        return labelled_array(values, self.scene)


def labelled_array(values: Any, scene: Scene) -> xr.DataArray:
    """Give `values`, which are (bands, rows, cols), a scene's coordinates, bands and metadata."""
    tags: dict[str, Any] = scene.metadata.tags() | {"LANDCOVER_VERSION": VERSION}
    units = tags.pop("LANDCOVER_UNITS", None)
    notes = " ".join(scene.notes)
    attributes = {"scene": scene.name, "units": units, "notes": notes, **tags}
    return on_grid(values, scene.grid, np.nan, scene.bands, **attributes)


# By the name of their Dask array. Any change to an array's values changes that name.
_opened: WeakValueDictionary[str, _Blocks] = WeakValueDictionary()


def lazy_array(scene: Scene) -> xr.DataArray:
    """Return the scene as a lazy float32 array of (band, y, x), with NaN where it is not valid."""
    name = f"landcover-scene-{uuid.uuid4().hex}"
    blocks = _Blocks(scene)
    _opened[name] = blocks
    return blocks.array(name)


def _unchanged_scene(raster: _Raster) -> Scene | None:
    """Return the scene behind an array whose values, coordinates and attributes are unchanged."""
    if not isinstance(raster, xr.DataArray) or not raster.chunks:
        return None
    blocks = _opened.get(raster.data.name)
    if blocks is None:
        return None
    original = blocks.array(raster.data.name)
    is_unchanged = (
        raster.dims == original.dims
        and raster.rio.crs == original.rio.crs
        and raster.coords.to_dataset().identical(original.coords.to_dataset())
        and repr(raster.attrs) == repr(original.attrs)
    )
    return blocks.scene if is_unchanged else None


def files_of_array(raster: _Raster) -> tuple[Path, ...]:
    """Return the files that can still be traced, so that no output replaces them."""
    parts = [raster, *raster.values()] if isinstance(raster, xr.Dataset) else [raster]
    files = [Path(part.encoding.get("source", "")) for part in parts]
    for name in getattr(raster.__dask_graph__(), "layers", ()):
        if name in _opened:
            files += _opened[name].scene.files
    return tuple(dict.fromkeys(filter(Path.is_file, files)))
