"""The true area of a pixel, in any CRS.

It is measured on the WGS 84 ellipsoid at a lattice of pixels, and interpolated between them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS

_SEMI_MAJOR = 6_378_137.0  # metres
_ECCENTRICITY_SQUARED = 0.00669437999014
# With no datum named, PROJ looks for no datum shift, which would take time and change no area.
_LON_LAT = "+proj=longlat +ellps=WGS84"
_NODE_METRES = 10_000  # the spacing of the lattice
_MOST_NODES = 257  # along each side
# If a projection distorts areas by less than this fraction, as UTM does within its zone, pixels
# keep the nominal area that users expect, such as 0.09 ha.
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
        """Measure a grid. Return None if the nominal area is accurate, or is all that is known."""
        if not crs or not (crs.is_projected or crs.is_geographic):
            return None
        if _within_utm_zone(height, width, transform, crs):
            return None
        _, metres_per_unit = crs.units_factor
        if crs.is_geographic:  # the factor is in radians
            metres_per_unit *= _SEMI_MAJOR
        rows = _nodes(height, np.hypot(transform.b, transform.e) * metres_per_unit)
        cols = _nodes(width, np.hypot(transform.a, transform.d) * metres_per_unit)
        hectares = measure_pixels(transform, crs, *np.meshgrid(rows, cols, indexing="ij"))
        on_earth = hectares > 0
        if not on_earth.any():
            return None
        if crs.is_projected:
            nominal = plane_hectares(transform, crs)
            if np.allclose(hectares[on_earth], nominal, rtol=_TRUE_TO_AREA, atol=0):
                return None
        return cls(rows, cols, np.where(on_earth, hectares, np.median(hectares[on_earth])))

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Return the hectares of a (rows, cols) block of pixels, by bilinear interpolation."""
        node_above, fraction = _between(self.rows, rows)
        first_node = node_above.min()
        node_rows = self.hectares[first_node : node_above.max() + 2]
        across = np.array([np.interp(cols, self.cols, node_row) for node_row in node_rows])
        above = node_above - first_node
        return across[above] + fraction[:, None] * np.diff(across, axis=0)[above]


def plane_hectares(transform: Affine, crs: CRS | None) -> float:
    """Return a pixel's nominal area in hectares. A grid with no CRS is taken to be in metres."""
    metres = crs.units_factor[1] if crs and not crs.is_geographic else 1.0
    return float(abs(transform.determinant) * metres**2 / 1e4)


def measure_pixels(transform: Affine, crs: CRS, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Return the hectares of the pixels at `rows` and `cols`, with NaN for those off the globe.

    Geocentric coordinates are used, so the poles and the 180th meridian need no special case.
    """
    step = 0.125  # of a pixel, each way from its centre

    def position(row_step: float, col_step: float) -> np.ndarray:
        pixels = (cols.ravel() + 0.5 + col_step, rows.ravel() + 0.5 + row_step)
        x, y = np.asarray(transform * pixels)
        return _geocentric(crs, x, y)

    downwards = position(step, 0) - position(-step, 0)
    rightwards = position(0, step) - position(0, -step)
    square_metres = np.linalg.norm(np.cross(downwards, rightwards), axis=1) / (2 * step) ** 2
    return (square_metres / 1e4).reshape(rows.shape)


def _within_utm_zone(height: int, width: int, transform: Affine, crs: CRS) -> bool:
    """Tell whether the grid lies within its UTM zone. Most scenes do, and need no measuring."""
    eastings = [(transform * (col, row))[0] for col in (0, width) for row in (0, height)]
    west, east = _UTM_TRUE_EASTINGS
    return (
        crs.to_wkt().startswith('PROJCS["WGS 84 / UTM')
        and west <= min(eastings)
        and max(eastings) <= east
    )


def _nodes(pixels: int, pixel_metres: float) -> np.ndarray:
    """Return the positions of the lattice's nodes along a side that is `pixels` long."""
    most = min(max(pixels, 2), _MOST_NODES)
    count = np.clip(pixels * pixel_metres // _NODE_METRES + 2, 2, most)
    return np.linspace(0, max(pixels - 1, 1), int(count))


def _between(nodes: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The node before each position, and how far the position lies towards the next."""
    steps = np.interp(positions, nodes, np.arange(len(nodes)))
    before = np.minimum(steps.astype(int), len(nodes) - 2)
    return before, steps - before


def _geocentric(crs: CRS, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the (points, 3) geocentric coordinates of map coordinates, in metres."""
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
        # In rasterio, one point off the globe fails them all. pyproj marks just that point, but
        # takes longer to import.
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        try:
            return np.array(
                Transformer.from_crs(crs.to_wkt(), _LON_LAT, always_xy=True).transform(x, y)
            )
        except ProjError:  # the CRS is not one of the Earth
            return np.full((2, len(x)), np.nan)
