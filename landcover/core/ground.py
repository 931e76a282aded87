"""How much ground a pixel covers, in any CRS: measured on the WGS 84 ellipsoid at a few pixels, and interpolated."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS

_SEMI_MAJOR = 6_378_137.0
_ECCENTRICITY_SQUARED = 0.00669437999014
# With no datum named, PROJ looks for no shift between datums, which would take time and change no area.
_LON_LAT = "+proj=longlat +ellps=WGS84"
_NODE_METRES, _MOST_NODES = 10_000, 257
# A projection that is this true, as UTM is within its zone, keeps the round figure that its users expect of a pixel.
_TRUE_TO_AREA = 0.003
_UTM_TRUE_EASTINGS = 110_000, 890_000


class GroundAreas(NamedTuple):
    """The hectares of the pixels at a lattice of rows and columns."""

    rows: np.ndarray
    cols: np.ndarray
    hectares: np.ndarray

    @classmethod
    def measure(
        cls, height: int, width: int, transform: Affine, crs: CRS | None
    ) -> GroundAreas | None:
        """None where the area on the plane serves, or is all that can be known."""
        if (
            not crs
            or not (crs.is_projected or crs.is_geographic)
            or _within_utm_zone(height, width, transform, crs)
        ):
            return None
        metres = crs.units_factor[1] * (_SEMI_MAJOR if crs.is_geographic else 1)
        rows = _nodes(height, np.hypot(transform.b, transform.e) * metres)
        cols = _nodes(width, np.hypot(transform.a, transform.d) * metres)
        hectares = measure_pixels(transform, crs, *np.meshgrid(rows, cols, indexing="ij"))
        on_earth = hectares > 0
        if not on_earth.any():
            return None
        if crs.is_projected and np.allclose(
            hectares[on_earth], plane_hectares(transform, crs), _TRUE_TO_AREA, 0
        ):
            return None
        return cls(rows, cols, np.where(on_earth, hectares, np.median(hectares[on_earth])))

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """(rows, cols) hectares."""
        before, share = _between(self.rows, rows)
        first = before.min()
        across = np.array(
            [np.interp(cols, self.cols, line) for line in self.hectares[first : before.max() + 2]]
        )
        return across[before - first] + share[:, None] * np.diff(across, axis=0)[before - first]


def plane_hectares(transform: Affine, crs: CRS | None) -> float:
    """A pixel's area on the projection's plane. A grid with no CRS is taken to be in metres."""
    metres = crs.units_factor[1] if crs and not crs.is_geographic else 1.0
    return float(abs(transform.determinant) * metres**2 / 1e4)


def measure_pixels(transform: Affine, crs: CRS, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The hectares of these pixels, NaN off the globe. Steps in space know no pole and no 180th meridian."""
    step = 0.125  # of a pixel, each way from its centre
    up, down, left, right = (
        _in_space(
            crs, *np.asarray(transform * (cols.ravel() + 0.5 + across, rows.ravel() + 0.5 + along))
        )
        for along, across in ((-step, 0), (step, 0), (0, -step), (0, step))
    )
    return (
        np.linalg.norm(np.cross(down - up, right - left), axis=1) / (2 * step) ** 2 / 1e4
    ).reshape(rows.shape)


def _within_utm_zone(height: int, width: int, transform: Affine, crs: CRS) -> bool:
    """Most scenes are, and need no measuring."""
    eastings = [(transform * (col, row))[0] for col in (0, width) for row in (0, height)]
    west, east = _UTM_TRUE_EASTINGS
    return (
        crs.to_wkt().startswith('PROJCS["WGS 84 / UTM')
        and west <= min(eastings)
        and max(eastings) <= east
    )


def _nodes(pixels: int, pixel_metres: float) -> np.ndarray:
    count = np.clip(pixels * pixel_metres // _NODE_METRES + 2, 2, min(max(pixels, 2), _MOST_NODES))
    return np.linspace(0, max(pixels - 1, 1), int(count))


def _between(nodes: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The node before each position, and how far the position lies towards the next."""
    steps = np.interp(positions, nodes, np.arange(len(nodes)))
    before = np.minimum(steps.astype(int), len(nodes) - 2)
    return before, steps - before


def _in_space(crs: CRS, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(n, 3) metres from the Earth's centre."""
    lon, lat = _lon_lat(crs, x, y)
    lon, lat = np.radians(np.where(np.abs(lat) <= 90, [lon, lat], np.nan))
    radius = _SEMI_MAJOR / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(lat) ** 2)
    directions = (
        np.cos(lat) * np.cos(lon),
        np.cos(lat) * np.sin(lon),
        (1 - _ECCENTRICITY_SQUARED) * np.sin(lat),
    )
    return radius[:, None] * np.column_stack(directions)


def _lon_lat(crs: CRS, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from rasterio.warp import transform

    try:
        return np.array(transform(crs, _LON_LAT, x, y))
    except Exception:  # rasterio has no public class for GDAL's errors
        # One point off the globe fails them all. pyproj marks just that one, but takes longer to import.
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        try:
            return np.array(
                Transformer.from_crs(crs.to_wkt(), _LON_LAT, always_xy=True).transform(x, y)
            )
        except ProjError:  # another planet
            return np.full((2, len(x)), np.nan)
