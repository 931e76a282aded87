"""Laying a class raster on another grid, by nearest neighbour."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from landcover.grid import Grid, Window
from landcover.io.maps import ClassMap
from landcover.io.placed_labels import LabelPixels, PlacedLabels, as_crs, outline, to_pixels
from landcover.tiles import TILE_SIZE

PLACE_SIZE = 64  # a raster has no polygons, so square blocks of the grid stand in as its places


@dataclass(frozen=True, eq=False)
class PlacedRaster(PlacedLabels):
    source: ClassMap
    indices: np.ndarray  # where each class of the raster stands in the labels' legend

    def pixels(self, window: Window) -> LabelPixels:
        window = window.intersect(Window(*self.boxes[0].tolist()) if len(self.boxes) else Window(0, 0, 0, 0))
        if window.empty:
            found = np.empty(window.shape, int)
        else:
            found = self.source.read(window) if self.source.info.grid == self.grid else self._resample(window)
        rows, cols = np.nonzero(found >= 0)
        classes = self.indices[found[rows, cols]]
        rows, cols = rows + window.top, cols + window.left
        places = rows // PLACE_SIZE * math.ceil(self.grid.width / PLACE_SIZE) + cols // PLACE_SIZE
        return LabelPixels(rows, cols, classes, places)

    def _resample(self, window: Window) -> np.ndarray:
        """The class under each pixel's centre. GDAL's warper approximates, which would depend on the window."""
        centres = np.mgrid[window.top : window.bottom, window.left : window.right].reshape(2, -1) + 0.5
        source = replace(self.source.info.grid, crs=self.crs)
        x, y = np.asarray(self.grid.transform * (centres[1], centres[0]))
        cols, rows = np.floor(to_pixels(x, y, self.grid.crs, source))
        inside = np.flatnonzero(source.window.holds(rows, cols))
        rows, cols = rows[inside].astype(np.int64), cols[inside].astype(np.int64)
        # A finer raster is read a tile at a time, so that memory does not grow with its resolution.
        tiles = rows // TILE_SIZE * source.width + cols // TILE_SIZE
        order = np.argsort(tiles, kind="stable")
        found = np.full(centres.shape[1], -1)
        for part in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(order) else ():
            box = Window(*map(int, (rows[part].min(), cols[part].min(), rows[part].max() + 1, cols[part].max() + 1)))
            found[inside[part]] = self.source.read(box)[rows[part] - box.top, cols[part] - box.left]
        return found.reshape(window.shape)


def place_raster(source: ClassMap, indices: np.ndarray, crs: Any, grid: Grid) -> PlacedRaster:
    own = replace(source.info.grid, crs=crs)
    # Seen from the grid, since a raster of a continent has no sound extent in the CRS of one scene.
    cols, rows = to_pixels(*outline(grid.bounds), grid.crs, own)
    shared = _box(cols, rows).intersect(own.window)
    box = shared if shared.empty else _box(*to_pixels(*outline(own[shared].bounds), crs, grid)).intersect(grid.window)
    boxes = np.array([] if box.empty else [box], np.int64).reshape(-1, 4)
    return PlacedRaster(grid, as_crs(crs), own.bounds, boxes, int(box.empty), 0, source, indices)


def _box(cols: np.ndarray, rows: np.ndarray) -> Window:
    finite = np.isfinite(cols) & np.isfinite(rows)
    if not finite.any():
        return Window(0, 0, 0, 0)
    cols, rows = cols[finite], rows[finite]
    return Window(math.floor(rows.min()), math.floor(cols.min()), math.ceil(rows.max()), math.ceil(cols.max()))
