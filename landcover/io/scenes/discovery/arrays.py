"""Describing the scene in an xarray object, from its coordinates and attributes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from landcover.core.tiles import TILE_SIZE
from landcover.errors import InputError
from landcover.io.coordinates import upright
from landcover.io.scenes.band_labels import nanometres
from landcover.io.scenes.bands import Band, Names, check_size
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.labelled_bands import SENSOR_TAGS, describe_labelled
from landcover.io.scenes.discovery.stacks import label_stack
from landcover.io.scenes.reading.sampling import BRIGHTEST_REFLECTANCE
from landcover.io.scenes.sources import Source

# A lazy array up to this size is computed once, since its chunks may be far larger than a tile.
_LOADED_BYTES = 256 * 2**20
_BAND_DIMS = ("band", "bands", "variable", "channel")
_LISTS_OF_ALL_BANDS = ("long_name", "units", "scales", "offsets", "nodatavals")
_BANDS_COMPARED = 4
_FILL_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class ArraySource(Source):
    """The bands of an array, as (y, x) variables named 1, 2 and so on. `path` is only a name."""

    layers: xr.Dataset

    # All arrays have one name, so each equals only itself.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def open(self) -> AbstractContextManager[ArraySource]:
        return nullcontext(self)

    def read(
        self, indexes: Sequence[int], window: tuple[tuple[int, int], tuple[int, int]]
    ) -> np.ndarray:
        """Return some bands in a range of rows and a range of columns, as (bands, rows, cols)."""
        rows, cols = window
        try:
            part = self.layers[list(indexes)].isel(y=slice(*rows), x=slice(*cols)).compute()
        except (OSError, RuntimeError) as error:  # as odc-stac and stackstac report a bad file
            raise InputError(
                f"Cannot compute the array: {error}. Check the files that it is loaded from."
            ) from error
        return np.stack([part[index].to_numpy() for index in indexes])


class _Calibration(NamedTuple):
    scale: float
    offset: float
    unit: str
    notes: tuple[str, ...] = ()


def describe_array(
    raster: xr.DataArray | xr.Dataset, given: Names, mask_clouds: bool, stay_lazy: bool = False
) -> SceneDescription:
    """Describe an array of one date. `given` holds the names of `bands=`, if any."""
    bands, notes = array_bands(raster, stay_lazy)
    name = str(raster.attrs.get("scene", "the array"))
    labelled = label_stack(bands, _tags(raster), given)
    description = describe_labelled(name, labelled, given, mask_clouds).with_notes(*notes)
    if description.grid.crs is None:
        description = description.with_notes(
            "The array has no CRS, so its coordinates are taken as metres. "
            ".rio.write_crs() gives one."
        )
    description = description.with_metadata(date=_date(raster) or description.metadata.date)
    return replace(description, files=())


def array_bands(
    raster: xr.DataArray | xr.Dataset, stay_lazy: bool = False
) -> tuple[list[Band], list[str]]:
    """Describe every band of an array, and return notes on how its attributes were read.

    A small lazy array is computed. With `stay_lazy`, its bands count as remote instead, so that a
    series fetches them once, chunk by chunk.
    """
    raster, grid = upright(raster)  # type: ignore[type-var]
    stated_unit = str(raster.attrs.get("LANDCOVER_UNITS", ""))
    if isinstance(raster, xr.Dataset):
        raster = raster[[name for name, layer in raster.items() if {"y", "x"} <= set(layer.dims)]]
    if not stay_lazy and raster.nbytes <= _LOADED_BYTES:
        raster = raster.compute()
    labels, layers = _split(raster)
    variables = {index: layer.variable for index, layer in enumerate(layers, start=1)}
    source = ArraySource(Path("The array"), xr.Dataset(variables))
    check_size(source, grid, len(layers))
    nodata = _nodata(layers[0])
    chunks = layers[0].chunks if stay_lazy else None
    block = (TILE_SIZE, TILE_SIZE)
    if chunks:
        block = (max(chunks[0]), max(chunks[1]))
    elif nodata is not None and np.isfinite(nodata) and not layers[0].encoding:
        _check_fill(source.layers, nodata)

    bands = []
    notes: list[str] = []
    for index, (label, layer) in enumerate(zip(labels, layers, strict=True), start=1):
        calibration = _calibration(layer, stated_unit)
        notes += calibration.notes
        band = Band(
            source=source,
            index=index,
            grid=grid,
            dtype=layer.dtype.name,
            block=block,
            description=label.strip(),
            unit=calibration.unit,
            scale=calibration.scale,
            offset=calibration.offset,
            nodata=_nodata(layer),
            wavelength=nanometres(label, _statements(layer)),
            is_remote=bool(chunks),
        )
        bands.append(band)
    return bands, list(dict.fromkeys(notes))


def _statements(raster: xr.DataArray | xr.Dataset) -> dict[str, str]:
    """Return the attributes, and the coordinates of one value, in which stackstac keeps its own."""
    single = {name: coord.item() for name, coord in raster.coords.items() if coord.size == 1}
    return {str(key): str(value) for key, value in (single | raster.attrs).items()}


def _tags(raster: xr.DataArray | xr.Dataset) -> dict[str, str]:
    tags = {}
    for key, value in _statements(raster).items():
        if key.startswith("LANDCOVER_"):
            tags[key] = value
        elif key.removeprefix("s2:").lower() in SENSOR_TAGS:
            tags[key.removeprefix("s2:")] = value
    if "LANDCOVER_UNITS" in tags:
        tags["LANDCOVER_UNITS"] = ""  # the bands have them, where their values bear them out
    return tags


def _date(raster: xr.DataArray | xr.Dataset) -> str | None:
    time = raster.coords.get("time")
    if time is None or time.size != 1 or time.dtype.kind != "M" or time.isnull().any():
        return None
    return str(time.to_numpy().astype("datetime64[D]").item())


def _check_fill(layers: xr.Dataset, nodata: float) -> None:
    """Refuse an array whose fill was changed by arithmetic, which leaves its attribute as it was.

    The fill then shows as one other value in every band.
    """
    if len(layers) < _BANDS_COMPARED:
        return
    compared = list(layers)[:_BANDS_COMPARED]
    rows = layers[compared].isel(y=[0, layers.sizes["y"] // 2, -1]).compute()
    values = np.stack([rows[index].to_numpy().ravel() for index in compared])
    if (values == nodata).all(axis=0).any():
        return
    is_same_in_all = (values == values[0]).all(axis=0)
    levels, counts = np.unique(values[0, is_same_in_all], return_counts=True)
    if counts.max(initial=0) > max(_FILL_SHARE * values.shape[1], 3):
        raise InputError(
            f"The array's no-data value is {nodata:g}, but its fill seems to be "
            f"{levels[counts.argmax()]:g}, as after arithmetic. Mask it before computing "
            "(open it with masked=True), or correct it with .rio.write_nodata()."
        )


def _calibration(layer: xr.DataArray, stated_unit: str) -> _Calibration:
    """Read a band's scale, offset and unit, where its values bear them out.

    xarray keeps attributes through arithmetic, so those of a float array may be out of date.
    """
    stated = _Calibration(
        scale=float(_attribute(layer, "scales", "scale_factor", default=1)),
        offset=float(_attribute(layer, "offsets", "add_offset", default=0)),
        unit=str(_attribute(layer, "units", default=stated_unit)),
    )
    is_scaled = stated.scale != 1 or stated.offset != 0
    says_reflectance = stated.unit.lower() == "reflectance"
    if layer.dtype.kind != "f" or not (is_scaled or says_reflectance):
        return stated
    # Arithmetic drops the encoding, so an array that has its file's type there is as stored.
    if is_scaled and layer.encoding.get("rasterio_dtype") == layer.dtype.name:
        return stated
    values = _sample(layer)
    if is_scaled and (values == values.round()).all():
        return stated

    unit = stated.unit
    notes = []
    if is_scaled:
        notes.append(
            "The array's scale and offset were not applied, "
            "since its values are no longer whole numbers."
        )
    if says_reflectance and values.size and np.median(np.abs(values)) > BRIGHTEST_REFLECTANCE:
        unit = ""
        notes.append(
            "The array's attributes say reflectance, but its values are not, so it has no units."
        )
    elif says_reflectance:
        notes.append(
            "The array is taken to be reflectance, as its attributes say. "
            "Arithmetic does not update them."
        )
    return _Calibration(1, 0, unit, tuple(notes))


def _sample(layer: xr.DataArray) -> np.ndarray:
    """Return finite values from the middle, or from all over if the middle has none."""
    rows, cols = (slice(max(size // 2 - 64, 0), size // 2 + 64) for size in layer.shape)
    values = layer[rows, cols].to_numpy()
    if not np.isfinite(values).any():
        values = layer[::16, ::16].to_numpy()
    return values[np.isfinite(values)]


def _split(raster: xr.DataArray | xr.Dataset) -> tuple[list[str], list[xr.DataArray]]:
    """Return each band's label, and its (y, x) array."""
    if isinstance(raster, xr.DataArray):
        return _split_array(raster)
    if not raster.data_vars:
        raise InputError(
            "The Dataset has no variable with both y and x. Give one variable for each band."
        )
    labels = []
    layers = []
    for name, variable in raster.items():
        own_labels, own_layers = _split_array(variable)
        labels += own_labels if len(own_layers) > 1 else [str(name)]
        layers += own_layers
    return labels, layers


def _split_array(raster: xr.DataArray) -> tuple[list[str], list[xr.DataArray]]:
    if raster.dtype.kind not in "buif":
        raise InputError(
            f"The array holds {raster.dtype} values. Give digital numbers or reflectance."
        )
    if raster.dtype.kind == "b":
        raster = raster.astype("uint8")
    band_dim = _band_dim(raster)
    raster = raster.squeeze([dim for dim in raster.dims[:-2] if dim != band_dim], drop=True)
    layers = [raster]
    if band_dim is not None:
        layers = [raster.isel({band_dim: position}) for position in range(raster.sizes[band_dim])]
    if not layers:
        raise InputError("The array has no bands. Select at least one.")
    keys = np.full(len(layers), None)
    if (band_dim or "band") in raster.coords:
        keys = np.atleast_1d(raster[band_dim or "band"])
    layers = [_with_own_attributes(layer, position, keys) for position, layer in enumerate(layers)]
    labels = [_label(layer, key, keys) for layer, key in zip(layers, keys.tolist(), strict=True)]
    return labels, layers


def _band_dim(raster: xr.DataArray) -> Any:
    """Return the dimension of the bands, if any. All others but y and x must have one step."""
    others: tuple[Any, ...] = raster.dims[:-2]
    long_dims = [dim for dim in others if raster.sizes[dim] != 1]
    candidates = [dim for dim in others if dim in _BAND_DIMS]
    candidates += [dim for dim in long_dims if dim != "time"]
    band_dim = candidates[0] if candidates else None
    for dim in long_dims:
        if dim != band_dim:
            raise InputError(
                f"The array has {raster.sizes[dim]} steps along {dim}, and a scene has one. "
                f"Choose it with .isel({dim}=0), or combine them with .median({dim!r})."
            )
    return band_dim


def _are_band_indexes(keys: np.ndarray) -> bool:
    """Tell whether a band coordinate can hold the places of the bands in their file."""
    return keys.dtype.kind in "iu" and len(set(keys)) == len(keys) and keys.min() >= 1


def _with_own_attributes(layer: xr.DataArray, position: int, keys: np.ndarray) -> xr.DataArray:
    """Pick one band's attributes. rioxarray lists those of all bands, even after a selection."""
    attributes: dict[str, Any] = {"long_name": None} if len(keys) > 1 else {}
    for name in _LISTS_OF_ALL_BANDS:
        values = layer.attrs.get(name, "")
        if np.ndim(values) == 0:
            continue
        if _are_band_indexes(keys) and keys.max() <= len(values):
            attributes[name] = values[keys[position] - 1]
        elif len(values) == len(keys):
            attributes[name] = values[position]
        elif name == "long_name":
            attributes[name] = None
        else:
            raise InputError(
                f"The array's attribute {name!r} lists {len(values)} bands, and it has "
                f"{len(keys)}. Correct it, or open the file with mask_and_scale=True."
            )
    return layer.assign_attrs(attributes)


def _label(layer: xr.DataArray, key: object, keys: np.ndarray) -> str:
    if isinstance(key, str):
        return key
    if layer.attrs.get("long_name"):
        return str(layer.attrs["long_name"])
    # The number keeps unnamed bands that were shuffled from being taken in Landsat order.
    return f"band {key}" if _are_band_indexes(keys) else ""


def _attribute(layer: xr.DataArray, *names: str, default: Any = None) -> Any:
    """Return the first of these attributes that the layer has."""
    for name in names:
        if layer.attrs.get(name) is not None:
            return layer.attrs[name]
    return default


def _nodata(layer: xr.DataArray) -> float | None:
    value = _attribute(layer, "nodata", "_FillValue", "missing_value", "nodatavals")
    return None if value is None else float(value)
