"""Any xarray object as a scene, and a scene as a lazy DataArray."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import xarray as xr
from rasterio.enums import ColorInterp, MaskFlags

from landcover.config.sections import SceneSettings
from landcover.core.grid import Window
from landcover.core.scene import Scene
from landcover.core.tiles import TILE_SIZE
from landcover.errors import InputError
from landcover.io.coordinates import on_grid, upright
from landcover.io.scenes.discovery.band_names import parse_band_option
from landcover.io.scenes.discovery.stacks import open_stack
from landcover.io.scenes.opening import crop_to_area
from landcover.io.scenes.sources import Source
from landcover.io.study_area import StudyArea
from landcover.version import VERSION

# A lazy array up to this size is computed once, since its chunks may be far larger than the blocks read from it.
_LOADED_BYTES = 256 * 2**20
_BRIGHTEST_REFLECTANCE = 2
_BANDS_COMPARED, _FILL_SHARE = 4, 0.1
_BAND_DIMS = ("band", "bands", "variable", "channel")


def scene_of(raster: Any, settings: SceneSettings, area: StudyArea | None) -> Scene:
    if not isinstance(raster, xr.DataArray | xr.Dataset):
        raise InputError(
            f"A scene is a path, a list of band files, or an xarray DataArray or Dataset, not {type(raster).__name__}."
        )
    names = parse_band_option(settings.bands)
    if names and "LANDCOVER_VERSION" in raster.attrs and "band" in raster.dims:
        # `open_scene` has named these bands, perhaps with the same setting, which must not rename them again.
        own = raster["band"].to_numpy().tolist()
        if set(filter(None, names)) <= set(own):
            kept = [name for name in own if name in names]
            raster, names = raster if kept == own else raster.sel(band=kept), ()
    scene = None if names else _untouched(raster)
    if scene is None:
        dataset, name = ArrayDataset(raster), str(raster.attrs.get("scene", "the array"))
        scene = open_stack(
            ArraySource(Path("The array"), dataset), name, names, settings.mask_clouds
        )
        notes = [*scene.notes, *dataset.notes]
        if scene.grid.crs is None:
            notes.append(
                "The array has no CRS, so its coordinates are taken as metres. .rio.write_crs() gives one."
            )
        scene = replace(scene, files=_files_behind(raster), notes=tuple(notes))
    return crop_to_area(scene, area) if area else scene


class ArrayDataset:
    """An xarray object with as much of a rasterio dataset as `open_stack` needs, so that one reader serves both."""

    driver, subdatasets, files = "xarray", (), ()

    def __init__(self, raster: xr.DataArray | xr.Dataset) -> None:
        raster, grid = upright(raster)  # type: ignore[type-var]
        self.height, self.width, self.transform, self.crs = (
            grid.height,
            grid.width,
            grid.transform,
            grid.crs,
        )
        self._tags = {
            str(key): str(value)
            for key, value in raster.attrs.items()
            if str(key).startswith("LANDCOVER_")
        }
        if isinstance(raster, xr.Dataset):
            raster = raster[
                [name for name, layer in raster.items() if {"y", "x"} <= set(layer.dims)]
            ]
        raster = raster.compute() if raster.nbytes <= _LOADED_BYTES else raster
        self.descriptions, layers = _split(raster)
        self._layers = xr.Dataset({index: layer.variable for index, layer in enumerate(layers, 1)})
        self.count, self.dtypes = len(layers), [layer.dtype.name for layer in layers]
        self.block_shapes = [(TILE_SIZE, TILE_SIZE)] * self.count
        self.mask_flag_enums = [[MaskFlags.all_valid]] * self.count
        self.colorinterp = [ColorInterp.undefined] * self.count
        self.nodatavals = [_nodata(layer) for layer in layers]
        self.notes: list[str] = []  # what was assumed of the attributes
        if (
            (nodata := self.nodatavals[0]) is not None
            and np.isfinite(nodata)
            and not layers[0].encoding
        ):
            self._check_fill(nodata)
        self.scales, self.offsets, self.units = zip(*map(self._calibration, layers), strict=True)

    def tags(self) -> dict[str, str]:
        """Without the units, which count only where `_calibration` finds that the values bear them out."""
        return {key: "" if key == "LANDCOVER_UNITS" else value for key, value in self._tags.items()}

    def read(
        self, indexes: Sequence[int], window: tuple[tuple[int, int], tuple[int, int]]
    ) -> np.ndarray:
        part = self._layers[list(indexes)].isel(y=slice(*window[0]), x=slice(*window[1])).compute()
        return np.stack([part[index].to_numpy() for index in indexes])

    def _check_fill(self, nodata: float) -> None:
        """Arithmetic moves the fill value, not its attribute. Fill then shows as one other value in every band."""
        rows = self._layers.isel(y=[0, self.height // 2, -1]).compute()
        values = np.stack(
            [rows[index].to_numpy().ravel() for index in list(rows)[:_BANDS_COMPARED]]
        )
        if len(values) == _BANDS_COMPARED and not (values == nodata).all(axis=0).any():
            level, counts = np.unique(
                values[0, (values == values[0]).all(axis=0)], return_counts=True
            )
            if counts.max(initial=0) > max(_FILL_SHARE * values.shape[1], 3):
                fill = level[counts.argmax()]
                raise InputError(
                    f"The array's no-data value is {nodata:g}, but its fill seems to be {fill:g}, as after arithmetic. "
                    "Mask it before computing (open it with masked=True), or correct it with .rio.write_nodata()."
                )

    def _calibration(self, layer: xr.DataArray) -> tuple[float, float, str]:
        """Scale, offset and unit. xarray keeps attributes through arithmetic, so the values must bear them out."""
        scale = float(_attribute(layer, "scales", "scale_factor", default=1))
        offset = float(_attribute(layer, "offsets", "add_offset", default=0))
        unit = str(_attribute(layer, "units", default=self._tags.get("LANDCOVER_UNITS", "")))
        tagged = (scale, offset) != (1, 0)
        if layer.dtype.kind != "f" or (tagged and _is_as_stored(layer)):
            return scale, offset, unit
        if not (tagged or unit.lower() == "reflectance"):
            return scale, offset, unit
        values = _sample(layer)
        if tagged and (values == values.round()).all():
            return scale, offset, unit
        if tagged:
            self._note(
                "The array's scale and offset were not applied, since its values are no longer whole numbers."
            )
        if unit.lower() == "reflectance":
            if values.size and np.median(np.abs(values)) > _BRIGHTEST_REFLECTANCE:
                self._note(
                    "The array's attributes say reflectance, but its values are not, so it has no units."
                )
                return 1, 0, ""
            self._note(
                "The array is taken to be reflectance, as its attributes say. Arithmetic does not update them."
            )
        return 1, 0, unit

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


@dataclass(frozen=True, eq=False)
class ArraySource(Source):
    """`path` is only its name."""

    dataset: ArrayDataset

    def open(self) -> AbstractContextManager[ArrayDataset]:
        return nullcontext(self.dataset)


def _split(raster: xr.DataArray | xr.Dataset) -> tuple[list[str], list[xr.DataArray]]:
    """Each band's label, and its (y, x) array."""
    if isinstance(raster, xr.Dataset):
        if not raster.data_vars:
            raise InputError(
                "The Dataset has no variable with both y and x. Give one variable for each band."
            )
        parts = {name: _split(layer) for name, layer in raster.items()}
        labels = [
            str(label if len(own) > 1 else name)
            for name, (own, _) in parts.items()
            for label in own
        ]
        return labels, [layer for _, layers in parts.values() for layer in layers]
    if raster.dtype.kind not in "buif":
        raise InputError(
            f"The array holds {raster.dtype} values. Give digital numbers or reflectance."
        )
    raster = raster.astype("uint8") if raster.dtype.kind == "b" else raster
    others: tuple[Any, ...] = raster.dims[:-2]
    long = [dim for dim in others if raster.sizes[dim] != 1]
    named = [dim for dim in others if dim in _BAND_DIMS]
    band = next(iter(named or [dim for dim in long if dim != "time"]), None)
    if extra := [dim for dim in long if dim != band]:
        raise InputError(
            f"The array has {raster.sizes[extra[0]]} steps along {extra[0]}, and a scene has one. "
            f"Choose it with .isel({extra[0]}=0), or combine them with .median({extra[0]!r})."
        )
    raster = raster.squeeze([dim for dim in others if dim != band], drop=True)
    layers = (
        [raster] if band is None else [raster.isel({band: at}) for at in range(raster.sizes[band])]
    )
    if not layers:
        raise InputError("The array has no bands. Select at least one.")
    keys = (
        np.atleast_1d(raster[band or "band"])
        if (band or "band") in raster.coords
        else np.full(len(layers), None)
    )
    layers = [_own_attributes(layer, position, keys) for position, layer in enumerate(layers)]
    return [
        _label(layer, key, keys) for layer, key in zip(layers, keys.tolist(), strict=True)
    ], layers


def _are_numbers(keys: np.ndarray) -> bool:
    """Whether a band coordinate can be the bands' numbers in their file."""
    return keys.dtype.kind in "iu" and len(set(keys)) == len(keys) and keys.min() >= 1


def _own_attributes(layer: xr.DataArray, position: int, keys: np.ndarray) -> xr.DataArray:
    """rioxarray lists names and scales for all the file's bands, and selecting bands does not change the lists."""
    own: dict[str, Any] = {"long_name": None} if len(keys) > 1 else {}
    for name in ("long_name", "units", "scales", "offsets", "nodatavals"):
        values = layer.attrs.get(name, "")
        if not np.ndim(values):
            continue
        if _are_numbers(keys) and keys.max() <= len(values):
            own[name] = values[keys[position] - 1]
        elif name == "long_name" or len(values) == len(keys):
            own[name] = values[position] if len(values) == len(keys) else None
        else:
            raise InputError(
                f"The array's attribute {name!r} lists {len(values)} bands, and it has {len(keys)}. Correct it, or "
                "open the file with mask_and_scale=True."
            )
    return layer.assign_attrs(own)


def _label(layer: xr.DataArray, key: object, keys: np.ndarray) -> str:
    if isinstance(key, str):
        return key
    # A number keeps unnamed bands that were shuffled or thinned from being taken in Landsat order.
    return str(layer.attrs.get("long_name") or (f"band {key}" if _are_numbers(keys) else ""))


def _attribute(layer: xr.DataArray, *names: str, default: Any = None) -> Any:
    return next((layer.attrs[name] for name in names if layer.attrs.get(name) is not None), default)


def _nodata(layer: xr.DataArray) -> float | None:
    value = _attribute(layer, "nodata", "_FillValue", "missing_value", "nodatavals")
    return None if value is None else float(value)


def _is_as_stored(layer: xr.DataArray) -> bool:
    """Arithmetic drops the encoding, so an array that has its file's type there holds the file's numbers."""
    return layer.encoding.get("rasterio_dtype") == layer.dtype.name


def _sample(layer: xr.DataArray) -> np.ndarray:
    """Finite values from the middle, or if there are none there, from all over."""
    rows, cols = (slice(max(size // 2 - 64, 0), size // 2 + 64) for size in layer.shape)
    values = layer[rows, cols].to_numpy()
    if not np.isfinite(values).any():
        values = layer[::16, ::16].to_numpy()
    return values[np.isfinite(values)]


class _Blocks:
    """Reads the blocks of a scene's Dask array. It lives as long as some array's graph holds it."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.ndim, self.dtype = scene, 3, np.dtype(np.float32)
        self.shape = (len(scene.bands), *scene.grid.window.shape)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        bands, rows, cols = key
        (top, bottom, _), (left, right, _) = (
            rows.indices(self.shape[1]),
            cols.indices(self.shape[2]),
        )
        window = Window(top, left, bottom, right)
        return self.scene.read(window).masked(self.scene.inside(window))[bands]

    def array(self, name: str) -> xr.DataArray:
        from dask.array import from_array

        scene, meta = self.scene, np.empty((0, 0, 0), self.dtype)
        # With a getter of its own, Dask never asks for anything but whole blocks.
        values = from_array(
            self, (-1, TILE_SIZE, TILE_SIZE), name, getitem=_Blocks.__getitem__, meta=meta
        )
        tags: dict[str, Any] = scene.metadata.tags() | {"LANDCOVER_VERSION": VERSION}
        tags.pop("LANDCOVER_UNITS", None)  # an array has the attribute `units`
        notes = " ".join(scene.notes)
        return on_grid(
            values,
            scene.grid,
            np.nan,
            scene.bands,
            scene=scene.name,
            units=scene.metadata.units,
            notes=notes,
            **tags,
        )


# By the name of their Dask array, which any change to its values changes.
_opened: WeakValueDictionary[str, _Blocks] = WeakValueDictionary()


def lazy_array(scene: Scene) -> xr.DataArray:
    name = f"landcover-scene-{uuid.uuid4().hex}"
    blocks = _opened[name] = _Blocks(scene)
    return blocks.array(name)


def _untouched(raster: xr.DataArray | xr.Dataset) -> Scene | None:
    """The scene that `raster` was opened from, if its values, coordinates and attributes are as they were."""
    if not (
        isinstance(raster, xr.DataArray)
        and raster.chunks
        and (blocks := _opened.get(raster.data.name))
    ):
        return None
    first = blocks.array(raster.data.name)
    same_place = raster.dims == first.dims and raster.rio.crs == first.rio.crs
    same_labels = raster.coords.to_dataset().identical(first.coords.to_dataset())
    return (
        blocks.scene
        if same_place and same_labels and repr(raster.attrs) == repr(first.attrs)
        else None
    )


def _files_behind(raster: xr.DataArray | xr.Dataset) -> tuple[Path, ...]:
    """Those that can still be traced, so that no output replaces them."""
    parts = [raster, *raster.values()] if isinstance(raster, xr.Dataset) else [raster]
    files = [Path(part.encoding.get("source", "")) for part in parts]
    for name in getattr(raster.__dask_graph__(), "layers", ()):
        files += _opened[name].scene.files if name in _opened else ()
    return tuple(dict.fromkeys(filter(Path.is_file, files)))
