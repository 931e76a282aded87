"""Between a `Grid` and the coordinates of an xarray object."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np
import rioxarray  # noqa: F401  (adds `.rio`)
import xarray as xr
from affine import Affine
from rioxarray.exceptions import MissingSpatialDimensionError

from landcover.core.grid import Grid
from landcover.errors import InputError

Raster = TypeVar("Raster", xr.DataArray, xr.Dataset)

_SLACK = 0.05  # of a pixel, since coordinates are often stored as float32


def on_grid(
    values: Any, grid: Grid, nodata: float, bands: tuple[str, ...] = (), **attrs: Any
) -> xr.DataArray:
    """A georeferenced array over `values`, (rows, cols) or with `bands` (bands, rows, cols), which are not copied."""
    transform, coords = grid.transform, dict[str, Any](band=list(bands)) if bands else {}
    dims = [*coords, "y", "x"]
    if not (transform.b or transform.d):
        coords["y"] = transform.f + transform.e * (np.arange(grid.height) + 0.5)
        coords["x"] = transform.c + transform.a * (np.arange(grid.width) + 0.5)
    array = xr.DataArray(
        values, coords, dims, attrs={name: value for name, value in attrs.items() if value}
    )
    array.name = None
    if grid.crs:
        array.rio.write_crs(grid.crs, inplace=True)
    return array.rio.write_transform(transform, inplace=True).rio.write_nodata(nodata, inplace=True)


def upright(raster: Raster) -> tuple[Raster, Grid]:
    """`raster` north up, with y and x as its last dimensions, and its grid."""
    y, x = _spatial_dims(raster)
    stored, crs = _stored_transform(raster), raster.rio.crs
    if stored.b or stored.d or x not in raster.coords or y not in raster.coords:
        raise InputError(
            "The array is rotated or has no x and y coordinates. Give its file, or reproject it with .rio.reproject()."
        )
    if not (raster.sizes[y] and raster.sizes[x]):
        raise InputError("The array has no pixels. In a slice of y, the north usually comes first.")
    if raster[y][0] < raster[y][-1] and not stored.is_identity:
        raster = raster.isel({y: slice(None, None, -1)})
    if raster[x][0] > raster[x][-1]:
        raster = raster.isel({x: slice(None, None, -1)})
    left, width = _edge_and_step(raster[x], stored.c, stored.a)
    top, height = _edge_and_step(raster[y], stored.f, stored.e)
    grid = Grid(raster.sizes[y], raster.sizes[x], Affine(width, 0, left, 0, height, top), crs)
    return raster.transpose(..., y, x).rename({y: "y", x: "x"}), grid


def aligned(result: xr.DataArray, source: object) -> xr.DataArray:
    """`result` with the very coordinates of the array that it came from, since xarray aligns only equal ones."""
    if not isinstance(source, xr.DataArray | xr.Dataset) or "x" not in result.coords:
        return result
    for ours, theirs in zip("yx", _spatial_dims(source), strict=True):
        index = source.get_index(theirs)
        nearest = index.get_indexer(result.get_index(ours), method="nearest")
        result = result.assign_coords({ours: (ours, index[nearest].to_numpy(), result[ours].attrs)})
        result = result.rename({ours: theirs})
    return result


def _spatial_dims(raster: xr.DataArray | xr.Dataset) -> tuple[Hashable, Hashable]:
    try:
        return (
            ("lat", "lon")
            if {"lat", "lon"} <= set(raster.dims)
            else (raster.rio.y_dim, raster.rio.x_dim)
        )
    except MissingSpatialDimensionError as error:
        found = ", ".join(map(str, raster.dims))
        raise InputError(
            f"The array's dimensions are {found}. Rename its rows to y and its columns to x."
        ) from error


def _stored_transform(raster: xr.DataArray | xr.Dataset) -> Affine:
    """The one written when the raster was opened, which slicing leaves behind."""
    mapping = raster.coords.get(raster.rio.grid_mapping)
    text = None if mapping is None else mapping.attrs.get("GeoTransform")
    return Affine.from_gdal(*map(float, text.split())) if text else Affine.scale(1, -1)


def _edge_and_step(
    axis: xr.DataArray, stored_edge: float, stored_step: float
) -> tuple[float, float]:
    """From the pixels' centres. The stored figures, which have no rounding noise, are used where they still hold."""
    centres, steps = axis.to_numpy().astype(float), np.arange(axis.size) + 0.5
    step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else stored_step
    edge, exact_step = centres[0] - step / 2, np.copysign(stored_step, step)
    exact_edge = stored_edge + round((edge - stored_edge) / exact_step) * exact_step
    for start, size in ((exact_edge, exact_step), (edge, step)):
        if np.abs(start + size * steps - centres).max() < _SLACK * abs(size):
            return float(start), float(size)
    raise InputError(
        f"The array's {axis.name} coordinates are not evenly spaced. Cut it with slices, or mask it."
    )
