"""The pixel grid that every scene, object image and map carries, and windows on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.transform import array_bounds

from landcover.core.ground import GroundAreas, plane_hectares


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded. It may lie past a grid's edge."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The form that rasterio takes as `window=`."""
        return (self.top, self.bottom), (self.left, self.right)

    def pad(self, pixels: int) -> Window:
        return Window(
            self.top - pixels, self.left - pixels, self.bottom + pixels, self.right + pixels
        )

    def shift(self, rows: int, cols: int) -> Window:
        return Window(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def intersect(self, other: Window) -> Window:
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Window(
            top,
            left,
            max(min(self.bottom, other.bottom), top),
            max(min(self.right, other.right), left),
        )

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        top, left, bottom, right = self.shift(-outer.top, -outer.left)
        return slice(top, bottom), slice(left, right)

    def holds(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return (rows >= self.top) & (rows < self.bottom) & (cols >= self.left) & (cols < self.right)


@dataclass(frozen=True)
class Grid:
    """Shape, position and CRS as one comparable value."""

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
        return Window(0, 0, self.height, self.width)

    def inside(self, window: Window, area: Callable[[Window], np.ndarray] | None) -> np.ndarray:
        """True for the pixels of `window` that lie on the grid, and in the study area if there is one."""
        inside = np.zeros(window.shape, bool)
        inside[window.intersect(self.window).within(window)] = True
        return inside & area(window) if area else inside

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in the units of the CRS."""
        x0, y0, x1, y1 = array_bounds(self.height, self.width, self.transform)
        return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)

    def near_longitudes(self, x: np.ndarray) -> np.ndarray:
        """For a grid in degrees: `x` moved by whole turns of the Earth to lie nearest to it."""
        assert self.crs
        turn, (west, _, east, _) = math.tau / self.crs.units_factor[1], self.bounds
        return x - turn * np.round((x - (west + east) / 2) / turn)

    @property
    def ground_origin(self) -> tuple[int, int]:
        """Row and column of the first pixel, counted from the origin of the CRS, so that cropping keeps them."""
        col, row = ~self.transform * (0.0, 0.0)
        # Corners often lie on whole or half pixels, so the cut is put where rounding noise cannot cross it.
        return math.floor(0.2371 - row), math.floor(0.2371 - col)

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
        return Grid(
            *window.shape, self.transform * Affine.translation(window.left, window.top), self.crs
        )

    def pixel_hectares(self, window: Window) -> np.ndarray | float:
        """The ground that each pixel of `window` covers, as one number if they are all alike."""
        if self._ground is None:
            return plane_hectares(self.transform, self.crs)
        return self._ground.at(
            np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        )

    @property
    def pixel_metres(self) -> float:
        """The side of a square that covers as much ground as the middle pixel."""
        row, col = self.height // 2, self.width // 2
        return math.sqrt(np.mean(self.pixel_hectares(Window(row, col, row + 1, col + 1))) * 1e4)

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


def same_grid(one: Grid, other: Grid) -> bool:
    """Equal but for rounding: the corners are within a fiftieth of a pixel."""
    corners = [(0, 0), (one.width, 0), (0, one.height)]
    aligned = all(
        math.dist(corner, ~one.transform * (other.transform * corner)) < 0.02 for corner in corners
    )
    return aligned and one.window == other.window and one.crs == other.crs


def place_on(grid: Grid, other: Grid) -> Window | None:
    """The window of `grid` that `other` covers, if their pixels line up."""
    col, row = ~grid.transform * (other.transform.c, other.transform.f)
    window = other.window.shift(round(row), round(col))
    return window if same_grid(grid[window], other) else None
