"""Reading another scene at the places of a sample of pixels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from rasterio.warp import transform, transform_bounds

from landcover.core.grid import Grid, Window, is_on_earth
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Scene
from landcover.series.stacking import observed_at

_BLOCK = 256  # pixels a side, on the sample's grid, of the windows that are read
_NEAR_DEGREES = 3  # a whole scene, which a cropped scene can still read, is smaller than this
# Differences between the same pixels, in standard deviations of a band:
_SAME_SCATTER = 0.15  # which resampling leaves
_SAME_BIAS = 0.03
_EQUAL_SHARE = 0.1  # so many pixels that are equal in every band show that it is one image


def read_blocks(sample: PixelSample, scene: Scene) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indexes of some of the sample's pixels, and their (pixels, bands) in `scene`.

    A value is NaN where the scene has not observed it. The study area plays no part: a small one
    may have changed wholly, so the land around it is needed. Each step reads one small window, in
    random order, and finer pixels are averaged to the size of the sample's.
    """
    if not len(sample.places) or not _may_be_near(sample.grid, scene.grid):
        return
    rows, cols = _positions(sample, scene.grid)
    side = max(round(sample.grid.pixel_metres / scene.grid.pixel_metres), 1)
    # Each pixel becomes the square of finer pixels around its centre.
    steps = np.arange(side) - (side - 1) / 2
    square_rows = np.floor(rows[:, None] + np.repeat(steps, side))
    square_cols = np.floor(cols[:, None] + np.tile(steps, side))
    is_placed = np.isfinite(rows + cols)
    block_rows, block_cols = (sample.places // _BLOCK).T
    blocks = block_rows * sample.grid.width + block_cols
    for block in dict.fromkeys(blocks[is_placed].tolist()):
        indexes = np.flatnonzero((blocks == block) & is_placed)
        values = _read_at(scene, square_rows[indexes].astype(int), square_cols[indexes].astype(int))
        if not np.isnan(values).all():
            yield indexes, values


def lies_on(sample: PixelSample, grid: Grid) -> np.ndarray:
    """Return True for each of the sample's pixels whose centre is on `grid`."""
    if not len(sample.places) or not _may_be_near(sample.grid, grid):
        return np.zeros(len(sample.places), bool)
    return grid.window.holds(*np.floor(_positions(sample, grid)))


def is_same_image(reference: np.ndarray, values: np.ndarray, spread: np.ndarray) -> bool:
    """Tell whether the same (pixels, bands) in two scenes come from one acquisition.

    `spread` is each band's standard deviation in the whole reference scene.
    """
    if equal_share(reference, values, spread) >= _EQUAL_SHARE:
        return True
    differences = (values - reference) / spread
    is_close = np.median(np.abs(differences), axis=0) <= _SAME_SCATTER
    is_unbiased = np.abs(np.median(differences, axis=0)) <= _SAME_BIAS
    return bool((is_close & is_unbiased).all())


def equal_share(reference: np.ndarray, values: np.ndarray, spread: np.ndarray) -> float:
    """Return the share of the (pixels, bands) that are equal in every band, but for rounding."""
    return float(np.mean((np.abs(values - reference) < 1e-4 * spread).all(axis=1)))


def _read_at(scene: Scene, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Return the (pixels, bands) means over the second axis of `rows` and `cols`."""
    window = Window.around_pixels(rows, cols)
    pixels = scene.read(window)
    local_rows = rows.ravel() - window.top
    local_cols = cols.ravel() - window.left
    is_observed = observed_at(scene, pixels, local_rows, local_cols)
    values = np.where(is_observed, pixels.values[:, local_rows, local_cols].T, np.float32(np.nan))
    return values.reshape(*rows.shape, -1).mean(axis=1)


def _positions(sample: PixelSample, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column of each sampled pixel's centre on another grid, as floats."""
    rows, cols = sample.places.T
    x, y = sample.grid.transform * (cols + 0.5, rows + 0.5)
    if sample.grid.crs != grid.crs:
        x, y = np.asarray(transform(sample.grid.crs, grid.crs, x, y))
    cols, rows = ~grid.transform * (x, y)
    return rows, cols


def _may_be_near(first: Grid, second: Grid) -> bool:
    """Return False if two grids in different CRSs are far apart.

    The bounds are compared in degrees, since one CRS may not reach the other grid's area.
    """
    if first.crs == second.crs:
        return True
    if not (is_on_earth(first.crs) and is_on_earth(second.crs)):
        return False
    west, south, east, north = transform_bounds(first.crs, "EPSG:4326", *first.bounds)
    left, bottom, right, top = transform_bounds(second.crs, "EPSG:4326", *second.bounds)
    gap = max(south - top, bottom - north)
    crosses_180 = west > east or left > right
    if not crosses_180:
        gap = max(gap, west - right, left - east)
    return gap < _NEAR_DEGREES
