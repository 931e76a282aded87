"""Slope and illumination from elevation, and the position of the sun."""

from __future__ import annotations

import datetime
import math
from typing import NamedTuple

import numpy as np
from rasterio.warp import transform

from landcover._numba.lanes import kernel
from landcover.core.grid import Grid, Window
from landcover.core.scene import Scene

_OVERPASS_HOUR = 10.25  # local solar time, between that of Landsat and that of Sentinel-2
_METRES_PER_RADIAN = 6_371_000


class Sun(NamedTuple):
    """The sun's position in degrees. The azimuth runs clockwise from north."""

    elevation: float
    azimuth: float


def sun_at_overpass(grid: Grid, date: str | None) -> Sun:
    """Estimate where the sun stood at 10:15 solar time, on `date` or else at an equinox."""
    latitude_degrees = 45.0
    if grid.crs and (grid.crs.is_projected or grid.crs.is_geographic):
        x, y = grid.transform * (grid.width / 2, grid.height / 2)
        _, latitudes = transform(grid.crs, "EPSG:4326", [x], [y])
        latitude_degrees = round(latitudes[0])  # so that most tiles of an image agree
    declination_degrees = 0.0
    if date:  # Cooper's formula
        day_of_year = datetime.date.fromisoformat(date).timetuple().tm_yday
        declination_degrees = 23.45 * math.sin(math.tau * (284 + day_of_year) / 365)

    latitude = math.radians(latitude_degrees)
    declination = math.radians(declination_degrees)
    hour_angle = math.radians(15 * (_OVERPASS_HOUR - 12))
    up = math.sin(latitude) * math.sin(declination)
    up += math.cos(latitude) * math.cos(declination) * math.cos(hour_angle)
    north = math.cos(latitude) * math.sin(declination)
    north -= math.sin(latitude) * math.cos(declination) * math.cos(hour_angle)
    east = -math.cos(declination) * math.sin(hour_angle)
    return Sun(math.degrees(math.asin(up)), math.degrees(math.atan2(east, north)))


def terrain_bands(dem: Scene, window: Window, sun: Sun) -> tuple[np.ndarray, np.ndarray]:
    """Return elevation, slope and illumination as float32 (3, rows, cols), and where they hold.

    Elevation is in metres, and slope in degrees. Illumination is the cosine of the angle between
    the sun and the ground's normal, and 0 on slopes that face away.
    """
    pixels = dem.read(window.pad(1))
    heights = pixels.values[0]
    valid = pixels.valid
    rise_down, rise_across = _rises(heights, valid)
    east, north = _gradient(dem.grid, window, rise_down, rise_across)

    sun_elevation = math.radians(sun.elevation)
    sun_azimuth = math.radians(sun.azimuth)
    steepness = np.hypot(east, north)
    rise_towards_sun = east * math.sin(sun_azimuth) + north * math.cos(sun_azimuth)
    facing_sun = math.sin(sun_elevation) - math.cos(sun_elevation) * rise_towards_sun
    illumination = np.maximum(facing_sun / np.sqrt(1 + steepness**2), 0)
    slope = np.degrees(np.arctan(steepness))
    bands = np.array([heights[1:-1, 1:-1], slope, illumination], np.float32)
    return bands, valid[1:-1, 1:-1].copy()


def _gradient(
    grid: Grid, window: Window, rise_down: np.ndarray, rise_across: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn the rise per pixel into the rise per metre, to the east and to the north."""
    to_pixels = ~grid.transform
    east = rise_across * to_pixels.a + rise_down * to_pixels.d
    north = rise_across * to_pixels.b + rise_down * to_pixels.e
    if grid.crs and grid.crs.is_geographic:
        radians_per_unit = grid.crs.units_factor[1]
        rows = np.arange(window.top, window.bottom)[:, None] + 0.5
        latitudes = grid.transform.f + grid.transform.d * grid.width / 2 + grid.transform.e * rows
        metres_north = radians_per_unit * _METRES_PER_RADIAN
        metres_east = metres_north * np.cos(latitudes * radians_per_unit)
        return east / metres_east, north / metres_north
    metres_per_unit = grid.pixel_metres / math.sqrt(abs(grid.transform.determinant))
    return east / metres_per_unit, north / metres_per_unit


@kernel
def _rises(heights: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the rise per pixel, down and across, for all but the outer pixels.

    It is the mean of the steps on both sides, or the one step that is known.
    """
    rises = np.zeros((2, valid.shape[0] - 2, valid.shape[1] - 2), np.float32)
    for axis, (down, across) in enumerate(((1, 0), (0, 1))):
        for row in range(1, valid.shape[0] - 1):
            for col in range(1, valid.shape[1] - 1):
                back = np.int64(valid[row - down, col - across])
                ahead = np.int64(valid[row + down, col + across])
                start = heights[row - down * back, col - across * back]
                end = heights[row + down * ahead, col + across * ahead]
                rises[axis, row - 1, col - 1] = (end - start) / max(back + ahead, 1)
    return rises
