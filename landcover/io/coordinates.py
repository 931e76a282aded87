"""Converting between a `Grid` and the coordinates of an xarray object."""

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
    """Wrap `values` in a georeferenced array, without copying them.

    They are (rows, cols), or (bands, rows, cols) if `bands` names any. Empty `attrs` are left out.
    """
    transform = grid.transform
    coords: dict[str, Any] = {"band": list(bands)} if bands else {}
    dims = [*coords, "y", "x"]
    if not _is_rotated(transform):
        coords["y"] = transform.f + transform.e * (np.arange(grid.height) + 0.5)
        coords["x"] = transform.c + transform.a * (np.arange(grid.width) + 0.5)
    attrs = {name: value for name, value in attrs.items() if value}
    array = xr.DataArray(values, coords, dims, attrs=attrs)
    array.name = None
    if grid.crs:
        array.rio.write_crs(grid.crs, inplace=True)
    return array.rio.write_transform(transform, inplace=True).rio.write_nodata(nodata, inplace=True)


def upright(raster: Raster) -> tuple[Raster, Grid]:
    """Return `raster` north up, with y and x as its last dimensions, and its grid."""
    y, x = _spatial_dims(raster)
    stored = _stored_transform(raster)
    crs = raster.rio.crs
    if _is_rotated(stored) or x not in raster.coords or y not in raster.coords:
        raise InputError(
            "The array is rotated or has no x and y coordinates. "
            "Give its file, or reproject it with .rio.reproject()."
        )
    if not (raster.sizes[y] and raster.sizes[x]):
        raise InputError("The array has no pixels. In a slice of y, the north usually comes first.")
    if stated := _transform_if_at_corners(raster):
        stored = stated
        raster = raster.assign_coords({x: raster[x] + stated.a / 2, y: raster[y] + stated.e / 2})
    if raster[y][0] < raster[y][-1] and not stored.is_identity:
        raster = raster.isel({y: slice(None, None, -1)})
    if raster[x][0] > raster[x][-1]:
        raster = raster.isel({x: slice(None, None, -1)})
    left, pixel_width = _edge_and_step(raster[x], stored.c, stored.a)
    top, pixel_height = _edge_and_step(raster[y], stored.f, stored.e)
    transform = Affine(pixel_width, 0, left, 0, pixel_height, top)
    grid = Grid(raster.sizes[y], raster.sizes[x], transform, crs)
    return raster.transpose(..., y, x).rename({y: "y", x: "x"}), grid


def aligned(result: xr.DataArray, source: object) -> xr.DataArray:
    """Give `result` the very coordinates of the array `source`, since xarray aligns only those.

    Coordinates of pixel corners are not passed on: rioxarray would save them half a pixel off.
    """
    if not isinstance(source, xr.DataArray | xr.Dataset) or "x" not in result.coords:
        return result
    if _transform_if_at_corners(source):
        return result
    for dim, source_dim in zip("yx", _spatial_dims(source), strict=True):
        index = source.get_index(source_dim)
        nearest = index.get_indexer(result.get_index(dim), method="nearest")
        result = result.assign_coords({dim: (dim, index[nearest].to_numpy(), result[dim].attrs)})
        result = result.rename({dim: source_dim})
    return result


def _is_rotated(transform: Affine) -> bool:
    return transform.b != 0 or transform.d != 0


def _spatial_dims(raster: xr.DataArray | xr.Dataset) -> tuple[Hashable, Hashable]:
    if {"lat", "lon"} <= set(raster.dims):
        return "lat", "lon"
    try:
        return raster.rio.y_dim, raster.rio.x_dim
    except MissingSpatialDimensionError as error:
        raise InputError(
            f"The array's dimensions are {', '.join(map(str, raster.dims))}. "
            "Rename its rows to y and its columns to x."
        ) from error


def _stored_transform(raster: xr.DataArray | xr.Dataset) -> Affine:
    """Return the transform written when the raster was opened, which slicing does not update."""
    mapping = raster.coords.get(raster.rio.grid_mapping)
    text = None if mapping is None else mapping.attrs.get("GeoTransform")
    return Affine.from_gdal(*map(float, text.split())) if text else Affine.scale(1, -1)


def _transform_if_at_corners(raster: xr.DataArray | xr.Dataset) -> Affine | None:
    """Return the attribute `transform`, if the coordinates lie on the corners of its pixels.

    stackstac labels each pixel by its top left corner, where other libraries use its centre.
    """
    try:
        stated = Affine(*map(float, tuple(raster.attrs["transform"])[:6]))
    except (KeyError, TypeError, ValueError):
        return None
    if _is_rotated(stated) or stated.is_degenerate:
        return None
    y, x = _spatial_dims(raster)
    for dim, edge, step in ((x, stated.c, stated.a), (y, stated.f, stated.e)):
        positions = (raster[dim].to_numpy().astype(float) - edge) / step
        whole = positions.round()
        # The centres of coarsened pixels may lie on corners too, but not on neighbouring ones.
        if np.abs(positions - whole).max() > _SLACK or (np.abs(np.diff(whole)) != 1).any():
            return None
    return stated


def _edge_and_step(
    axis: xr.DataArray, stored_edge: float, stored_step: float
) -> tuple[float, float]:
    """Work out an axis's first edge and pixel size from the centres of its pixels.

    The stored figures have no rounding noise, so they are used where they still hold.
    """
    centres = axis.to_numpy().astype(float)
    step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else stored_step
    edge = centres[0] - step / 2
    exact_step = np.copysign(stored_step, step)
    exact_edge = stored_edge + round((edge - stored_edge) / exact_step) * exact_step
    positions = np.arange(axis.size) + 0.5
    for start, size in ((exact_edge, exact_step), (edge, step)):
        if np.abs(start + size * positions - centres).max() < _SLACK * abs(size):
            return float(start), float(size)
    raise InputError(
        f"The array's {axis.name} coordinates are not evenly spaced. "
        "Cut it with slices, or mask it."
    )
