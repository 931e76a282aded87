"""Moving coordinates from the CRS of a vector file to the pixels of a grid."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyproj

from landcover.core.grid import Grid
from landcover.errors import InputError

WGS84 = "EPSG:4326"
_STEPS_PER_PIXEL = 2.0**16


def as_crs(crs: Any) -> pyproj.CRS | None:
    """Return a CRS of any library, or its name, as pyproj's. An unknown CRS stays None."""
    return pyproj.CRS.from_user_input(crs) if crs else None


def could_be_degrees(corners: np.ndarray) -> bool:
    """Tell whether (n, 2) coordinates are small enough to be longitude and latitude.

    The median decides, so that one mistyped position does not.
    """
    corners = corners[~np.isnan(corners).any(axis=1)]
    if not len(corners):
        return True
    x, y = np.median(np.abs(corners), axis=0)
    return bool(x <= 360 and y <= 180)


def fitting_crs(
    corners: np.ndarray, grid: Grid, reaches_grid: Callable[[Any], bool], title: str, remedy: str
) -> Any:
    """Return the CRS of shapes that state none: the grid's own, or longitude and latitude.

    `reaches_grid(crs)` tells whether the shapes fall on the grid if they are in that CRS. The
    result is None if they do in neither. If they do in both, the error ends with `remedy`.
    """
    if not grid.crs:
        return None
    candidates = [grid.crs]
    if not grid.crs.is_geographic and could_be_degrees(corners):
        candidates.append(WGS84)
    fitting = [crs for crs in candidates if reaches_grid(crs)]
    if len(fitting) > 1:
        raise InputError(
            f"The CRS of {title} is not stated, and the coordinates fall on the raster both in "
            f"its own CRS and as longitude and latitude. {remedy}"
        )
    return fitting[0] if fitting else None


def reproject(
    x: np.ndarray, y: np.ndarray, source: Any, target: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return coordinates in the CRS `target`, infinite where they have no place in it.

    They stay as they are if either CRS is unknown.
    """
    source = as_crs(source)
    target = as_crs(target)
    if source is None or target is None or source.equals(target, ignore_axis_order=True):
        return x, y
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True).transform(x, y)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"Coordinates cannot be converted between the CRSs {source.name!r} and "
            f"{target.name!r}. Assign the right CRS to each file."
        ) from error


def wrap_longitudes(x: np.ndarray, grid: Grid, owners: np.ndarray | None = None) -> np.ndarray:
    """Return longitudes as a grid in degrees counts them: 181 for -179, if it runs past 180.

    `owners` numbers the shape of each corner. A shape that goes round the far side of the Earth
    stays as it is, and so does everything on a projected grid.
    """
    if not (grid.crs and grid.crs.is_geographic and len(x)):
        return x
    full_turn = math.tau / grid.crs.units_factor[1]
    with np.errstate(invalid="ignore"):
        wrapped = np.where(np.abs(x) > full_turn, x, grid.near_longitudes(x))
        if owners is None:
            return wrapped
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        width = _widths(x, firsts)
        wrapped_width = _widths(wrapped, firsts)
    # Corners at 179 and -179 span the world, unless the grid lies at the antimeridian.
    west, _, east, _ = grid.bounds
    grid_at_antimeridian = max(-west, east) > full_turn * 170 / 360
    crosses = grid_at_antimeridian & (wrapped_width > 0) & (wrapped_width < full_turn / 4)
    shape_is_wrapped = np.isclose(width, wrapped_width) | crosses
    corner_counts = np.diff(firsts, append=len(x))
    return np.where(np.repeat(shape_is_wrapped, corner_counts), wrapped, x)


def _widths(x: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Return the extent in x of each shape, whose corners begin at `firsts`."""
    return np.maximum.reduceat(x, firsts) - np.minimum.reduceat(x, firsts)


def to_pixels(
    x: np.ndarray, y: np.ndarray, crs: Any, grid: Grid, owners: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fractional columns and rows of coordinates in `crs`.

    They are rounded finely, so that the noise of an equal CRS in another spelling moves no pixel.
    `owners` is as in `wrap_longitudes`.
    """
    x, y = reproject(x, y, crs, grid.crs)
    with np.errstate(invalid="ignore"):
        cols, rows = ~grid.transform * (wrap_longitudes(x, grid, owners), y)
    cols = np.round(cols * _STEPS_PER_PIXEL) / _STEPS_PER_PIXEL
    rows = np.round(rows * _STEPS_PER_PIXEL) / _STEPS_PER_PIXEL
    return cols, rows
