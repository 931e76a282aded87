"""The pixel grid that every scene, object image and map carries, and windows on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.transform import array_bounds

from landcover.core.ground import GroundAreas, plane_hectares

# Corners often lie on whole or half pixels. Rounding at this odd fraction of a pixel gives the
# same row and column whatever the floating-point noise.
_ROUNDING_OFFSET = 0.2371
_ALIGNMENT_TOLERANCE = 0.02  # pixels


class Window(NamedTuple):
    """A rectangle of pixels: rows `top` to `bottom` and columns `left` to `right`.

    As in a slice, `bottom` and `right` are excluded. A window may reach past the edge of a grid.

    >>> tile = Window(top=0, left=10, bottom=4, right=16)
    >>> tile.shape
    (4, 6)
    >>> tile.pad(2)
    Window(top=-2, left=8, bottom=6, right=18)
    >>> tile.within(tile.pad(2))
    (slice(2, 6, None), slice(2, 8, None))
    """

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around_pixels(cls, rows: np.ndarray, cols: np.ndarray) -> Window:
        """Return the smallest window that holds the pixels at these whole rows and columns."""
        return cls(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)

    @classmethod
    def around_points(cls, rows: np.ndarray, cols: np.ndarray) -> Window:
        """Return the smallest window around points. The corners of pixels are whole numbers."""
        return cls(
            top=math.floor(rows.min()),
            left=math.floor(cols.min()),
            bottom=math.ceil(rows.max()),
            right=math.ceil(cols.max()),
        )

    @classmethod
    def around_windows(cls, windows: Iterable[Window]) -> Window:
        """Return the smallest window that holds all of `windows`."""
        tops, lefts, bottoms, rights = zip(*windows, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The form that rasterio takes as `window=`."""
        return (self.top, self.bottom), (self.left, self.right)

    def pad(self, pixels: int) -> Window:
        """Return the window with a margin of `pixels` added on every side."""
        return Window(
            self.top - pixels, self.left - pixels, self.bottom + pixels, self.right + pixels
        )

    def shift(self, rows: int, cols: int) -> Window:
        """Return the window moved down by `rows` and to the right by `cols`."""
        return Window(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def intersect(self, other: Window) -> Window:
        """Return the pixels that both windows cover, which may be an empty window."""
        top = max(self.top, other.top)
        left = max(self.left, other.left)
        bottom = min(self.bottom, other.bottom)
        right = min(self.right, other.right)
        return Window(top, left, max(bottom, top), max(right, left))

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Return the slices that cut this window out of an array that covers `outer`."""
        top, left, bottom, right = self.shift(-outer.top, -outer.left)
        return slice(top, bottom), slice(left, right)

    def holds(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Return True for each (row, column) position that lies in the window."""
        return (rows >= self.top) & (rows < self.bottom) & (cols >= self.left) & (cols < self.right)


@dataclass(frozen=True)
class Grid:
    """The shape, position and CRS of a raster, as one value that can be compared.

    Indexing a grid with a window gives the grid of that window.

    >>> grid = Grid(100, 200, Affine(30, 0, 500_000, 0, -30, 4_000_000), CRS.from_epsg(32617))
    >>> grid.pixel_hectares(grid.window)
    0.09
    >>> grid[Window(top=0, left=0, bottom=10, right=20)].bounds
    (500000.0, 3999700.0, 500600.0, 4000000.0)
    """

    height: int
    width: int
    transform: Affine
    crs: CRS | None

    @classmethod
    def of(cls, dataset: Any) -> Grid:
        """The grid of an open rasterio dataset."""
        return cls(dataset.height, dataset.width, dataset.transform, dataset.crs)

    @property
    def window(self) -> Window:
        """The window that covers the whole grid."""
        return Window(0, 0, self.height, self.width)

    def inside(self, window: Window, area: Callable[[Window], np.ndarray] | None) -> np.ndarray:
        """Return a (rows, cols) mask of the pixels of `window` that lie on the grid.

        If `area` is given, it returns the mask of the study area, and pixels must lie in that too.
        """
        on_grid = np.zeros(window.shape, bool)
        on_grid[window.intersect(self.window).within(window)] = True
        if area:
            return on_grid & area(window)
        return on_grid

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in the units of the CRS."""
        x0, y0, x1, y1 = array_bounds(self.height, self.width, self.transform)
        return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)

    def near_longitudes(self, x: np.ndarray) -> np.ndarray:
        """Add or subtract multiples of 360°, so that the longitudes `x` lie nearest to the grid.

        The grid must have a geographic CRS.
        """
        assert self.crs
        _, radians_per_unit = self.crs.units_factor
        full_turn = math.tau / radians_per_unit
        west, _, east, _ = self.bounds
        centre = (west + east) / 2
        return x - full_turn * np.round((x - centre) / full_turn)

    @property
    def ground_origin(self) -> tuple[int, int]:
        """The row and column of the first pixel, counted from the origin of the CRS.

        Counted this way, a pixel keeps its row and column when the scene is cropped.
        """
        col, row = ~self.transform * (0.0, 0.0)
        return math.floor(_ROUNDING_OFFSET - row), math.floor(_ROUNDING_OFFSET - col)

    @property
    def profile(self) -> dict[str, Any]:
        """The keywords with which rasterio creates a raster on this grid."""
        return {
            "height": self.height,
            "width": self.width,
            "transform": self.transform,
            "crs": self.crs,
        }

    def __getitem__(self, window: Window) -> Grid:
        height, width = window.shape
        transform = self.transform * Affine.translation(window.left, window.top)
        return Grid(height, width, transform, self.crs)

    def pixel_hectares(self, window: Window) -> np.ndarray | float:
        """Return the area of each pixel of `window` in hectares, as a (rows, cols) array.

        If all pixels of the grid have the same area, the result is that one number.
        """
        if self._ground is None:
            return plane_hectares(self.transform, self.crs)
        rows = np.arange(window.top, window.bottom)
        cols = np.arange(window.left, window.right)
        return self._ground.at(rows, cols)

    @property
    def pixel_metres(self) -> float:
        """The pixel size in metres: the side of a square with the area of the middle pixel."""
        row = self.height // 2
        col = self.width // 2
        hectares = self.pixel_hectares(Window(row, col, row + 1, col + 1))
        return math.sqrt(np.mean(hectares) * 1e4)

    @cached_property
    def _ground(self) -> GroundAreas | None:
        return GroundAreas.measure(self.height, self.width, self.transform, self.crs)

    def to_json(self) -> dict[str, Any]:
        return self.profile | {
            "transform": list(self.transform)[:6],
            "crs": self.crs.to_wkt() if self.crs else None,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Grid:
        crs = CRS.from_wkt(stored["crs"]) if stored["crs"] else None
        return cls(int(stored["height"]), int(stored["width"]), Affine(*stored["transform"]), crs)


def same_grid(grid: Grid, other: Grid) -> bool:
    """Tell whether two grids have one shape and CRS, and corners within a fiftieth of a pixel."""
    for corner in [(0, 0), (grid.width, 0), (0, grid.height)]:
        other_corner = ~grid.transform * (other.transform * corner)
        if not math.dist(corner, other_corner) < _ALIGNMENT_TOLERANCE:
            return False
    return grid.window == other.window and grid.crs == other.crs


def place_on(grid: Grid, other: Grid) -> Window | None:
    """Return the window of `grid` that `other` covers, or None if their pixels do not line up."""
    col, row = ~grid.transform * (other.transform.c, other.transform.f)
    window = other.window.shift(round(row), round(col))
    return window if same_grid(grid[window], other) else None


def is_on_earth(crs: CRS | None) -> bool:
    """Tell whether coordinates in `crs` can be turned into longitude and latitude."""
    return crs is not None and (crs.is_projected or crs.is_geographic)
