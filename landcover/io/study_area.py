"""A study area or a mask of polygons: the pixels whose centres lie inside them."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.runs import Edges
from landcover.core.tiles import tiles_of
from landcover.errors import InputError

if TYPE_CHECKING:
    from geopandas import GeoSeries


@dataclass(frozen=True, eq=False)
class AreaInMemory:
    """A GeoSeries in place of a file."""

    shapes: GeoSeries
    name: str = "<area in memory>"

    def __str__(self) -> str:
        return self.name


StudyArea: TypeAlias = Path | AreaInMemory


def area_files(area: StudyArea | None) -> list[Path]:
    """Return the files on disk that the polygons are read from."""
    if not isinstance(area, Path):
        return []
    from landcover.io.vectors import vector_files

    return vector_files(area)


def read_shapes(area: StudyArea) -> GeoSeries:
    """Return the shapes of an area in two dimensions, in their own CRS."""
    if isinstance(area, AreaInMemory):
        return area.shapes.dropna().force_2d().reset_index(drop=True)
    from landcover.io.vectors import read_vector

    return read_vector(area, are_labels=False).geometry.dropna()


def outline_digest(area: StudyArea) -> list[str]:
    """Return a fingerprint that changes when the shapes or their CRS change."""
    shapes = read_shapes(area)
    return [str(shapes.crs), hashlib.sha256(b"".join(shapes.to_wkb())).hexdigest()]


@dataclass(frozen=True, eq=False)
class PolygonMask:
    """Gives the pixels that polygons cover in any window, also past the edge of the grid."""

    edges: Edges
    bounds: np.ndarray  # (polygons, 4) left, top, right and bottom, in pixels
    notes: tuple[str, ...]  # for the summary, if the CRS of the polygons was inferred
    first_row: int = 0  # where the grid is cropped: the windows are counted from this pixel
    first_col: int = 0

    @classmethod
    def of(cls, polygons: GeoSeries, grid: Grid, notes: list[str]) -> PolygonMask:
        """Return the mask of single polygons in the CRS of a grid."""
        from landcover.io.polygons import pixel_bounds, polygon_edges

        edges = polygon_edges(polygons.to_numpy(), None, grid)
        return cls(edges, pixel_bounds(polygons, grid), tuple(notes))

    def __call__(self, window: Window) -> np.ndarray:
        window = window.shift(self.first_row, self.first_col)
        left, top, right, bottom = self.bounds.T
        is_near = (left < window.right) & (right > window.left)
        is_near &= (top < window.bottom) & (bottom > window.top)
        if window.empty or not is_near.any():
            return np.zeros(window.shape, bool)
        edges = self.edges.take(is_near[self.edges.owners])
        return edges.runs(window).mask(window)

    def window(self) -> Window:
        """Return the rows and columns whose centres lie within the bounds of all the polygons."""
        left, top, right, bottom = self.bounds.T
        sides = (top.min(), left.min(), bottom.max(), right.max())
        return Window(*(math.ceil(side - 0.5) for side in sides))


def read_area(area: StudyArea, grid: Grid) -> tuple[Window, PolygonMask]:
    """Return the window of `grid` around a study area, and the area's mask.

    The mask is a function that takes any window of the cropped grid, and is True inside the area.
    """
    from landcover.io.polygons import describe_miss, place_polygons, reach_grid

    polygons, notes = place_polygons(read_shapes(area), grid, f"the study area {area}")
    on_grid = polygons[reach_grid(polygons, grid)]
    if len(on_grid):
        mask = PolygonMask.of(on_grid, grid, notes)
        crop = mask.window().intersect(grid.window)
        mask = replace(mask, first_row=crop.top, first_col=crop.left)
        if any(mask(tile).any() for tile in tiles_of(grid[crop].window)):
            return crop, mask
    raise InputError(f"The study area {area} covers no pixel: {describe_miss(polygons, grid)}")


def polygon_mask(mask: StudyArea, grid: Grid) -> PolygonMask | None:
    """Return a function that is True under the polygons in any window of `grid`.

    The result is None if the polygons miss the grid.
    """
    from landcover.io.polygons import place_polygons, reach_grid

    polygons, notes = place_polygons(read_shapes(mask), grid, f"the mask {mask}")
    if not reach_grid(polygons, grid).any():
        return None
    return PolygonMask.of(polygons, grid, notes)
