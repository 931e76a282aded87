"""Laying a raster of classes on a grid, by nearest neighbour."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.tiles import TILE_SIZE
from landcover.io.extents import lattice
from landcover.io.labels.placing import LabelPixels, PlacedLabels
from landcover.io.maps.class_map import ClassMap
from landcover.io.projecting import as_crs, to_pixels

PLACE_SIZE = 64  # A raster has no polygons, so square blocks of this many pixels are its places.
_NO_PIXELS = Window(0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class PlacedRaster(PlacedLabels):
    """A class raster on a grid. Its one box is the part of the grid that it covers."""

    source: ClassMap
    indices: np.ndarray  # where each class of the raster stands in the labels' legend

    def pixels(self, window: Window) -> LabelPixels:
        covered = Window(*self.boxes[0].tolist()) if len(self.boxes) else _NO_PIXELS
        window = window.intersect(covered)
        if window.empty:
            image = np.empty(window.shape, int)
        elif self.source.info.grid == self.grid:
            image = self.source.read(window)
        else:
            image = self._resample(window)
        rows, cols = np.nonzero(image >= 0)
        classes = self.indices[image[rows, cols]]
        rows = rows + window.top
        cols = cols + window.left
        blocks_per_row = math.ceil(self.grid.width / PLACE_SIZE)
        places = rows // PLACE_SIZE * blocks_per_row + cols // PLACE_SIZE
        return LabelPixels(rows, cols, classes, places)

    def _resample(self, window: Window) -> np.ndarray:
        """Return the class under each pixel's centre, or -1.

        GDAL's warper approximates positions, so its result would depend on the window.
        """
        rows, cols = np.mgrid[window.top : window.bottom, window.left : window.right]
        x, y = np.asarray(self.grid.transform * (cols.ravel() + 0.5, rows.ravel() + 0.5))
        source_grid = replace(self.source.info.grid, crs=self.crs)
        cols, rows = np.floor(to_pixels(x, y, self.grid.crs, source_grid))
        inside = source_grid.window.holds(rows, cols)
        image = np.full(len(inside), -1)
        if inside.any():
            image[inside] = self._read_at(rows[inside].astype(int), cols[inside].astype(int))
        return image.reshape(window.shape)

    def _read_at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Read pixels of the raster a tile at a time, so that a fine one takes no more memory."""
        tiles = rows // TILE_SIZE * self.source.info.grid.width + cols // TILE_SIZE
        order = np.argsort(tiles, kind="stable")
        classes = np.empty(len(rows), int)
        for in_tile in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
            tile_rows = rows[in_tile]
            tile_cols = cols[in_tile]
            box = Window.around_pixels(tile_rows, tile_cols)
            classes[in_tile] = self.source.read(box)[tile_rows - box.top, tile_cols - box.left]
        return classes


def place_raster(source: ClassMap, indices: np.ndarray, crs: Any, grid: Grid) -> PlacedRaster:
    """Lay a class raster in `crs` on a grid. `indices` gives its classes' legend positions."""
    source_grid = replace(source.info.grid, crs=crs)
    # Start from the grid, since a raster of a continent has no valid extent in a scene's CRS.
    overlap = _window_of(grid, source_grid)
    covered = _NO_PIXELS if overlap.empty else _window_of(source_grid[overlap], grid)
    boxes = [] if covered.empty else [covered]
    return PlacedRaster(
        grid=grid,
        crs=as_crs(crs),
        bounds=source_grid.bounds,
        boxes=np.array(boxes, np.int64).reshape(-1, 4),
        off_grid=int(covered.empty),
        small=0,
        source=source,
        indices=indices,
    )


def _window_of(other: Grid, grid: Grid) -> Window:
    """Return the window of `grid` that the other grid covers."""
    cols, rows = to_pixels(*lattice(other.bounds), other.crs, grid)
    is_finite = np.isfinite(cols) & np.isfinite(rows)
    if not is_finite.any():
        return _NO_PIXELS
    return Window.around_points(rows[is_finite], cols[is_finite]).intersect(grid.window)
