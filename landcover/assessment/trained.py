"""Which pixels of a map lie on ground that its model was trained on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject, transform_bounds

from landcover.grid import Grid, Window
from landcover.places import TrainedPlaces
from landcover.tiles import tiles_of

_ROUNDING = 1e-6  # of a pixel


def trained_mask(trained: Iterable[TrainedPlaces], grid: Grid) -> np.ndarray:
    """True for each pixel of `grid`, a window's own grid, that overlaps a trained pixel."""
    mask = np.zeros((grid.height, grid.width), bool)
    for places in trained:
        # A grid with no CRS is taken to share the other's; GDAL wants one even then.
        crs = grid.crs or places.grid.crs or CRS.from_epsg(3857)
        their_crs = places.grid.crs or crs
        box = _covering(
            places.grid, grid.bounds if crs == their_crs else transform_bounds(crs, their_crs, *grid.bounds)
        )
        starts = np.arange(box.top, box.bottom, dtype=np.int64) * places.grid.width + box.left
        first, last = (np.searchsorted(places.edges, at, "right") for at in (starts, starts + box.shape[1]))
        touched = (first % 2 == 1) | (first != last)
        if box.empty or not touched.any():
            continue
        theirs = np.zeros(box.shape, np.uint8)
        theirs[touched] = np.searchsorted(places.edges, starts[touched, None] + np.arange(box.shape[1]), "right") % 2
        if places.grid[box] != grid:
            theirs, _ = reproject(
                theirs,
                np.zeros(mask.shape, np.uint8),
                src_transform=places.grid[box].transform,
                src_crs=their_crs,
                dst_transform=grid.transform,
                dst_crs=crs,
                resampling=Resampling.max,
            )
        mask |= theirs.astype(bool)
    return mask


def trained_on(trained: Sequence[TrainedPlaces], grid: Grid) -> TrainedPlaces:
    """The trained pixels of `grid` itself, which tell nothing of labels elsewhere."""
    if len(trained) == 1 and trained[0].grid == grid:
        return trained[0]
    parts = [TrainedPlaces(grid, np.empty(0, np.int64))]
    for tile in tiles_of(grid.window, 2048):
        if (mask := trained_mask(trained, grid[tile])).any():
            rows, cols = np.nonzero(mask)
            parts.append(TrainedPlaces.of(grid, rows + tile.top, cols + tile.left))
    return TrainedPlaces.union(grid, parts)


def _covering(grid: Grid, bounds: tuple[float, float, float, float]) -> Window:
    """The pixels of `grid` under `bounds`, which are not finite where its CRS does not reach."""
    if not np.isfinite(bounds).all():
        return Window(0, 0, 0, 0)
    west, south, east, north = bounds
    cols, rows = ~grid.transform * (np.array([west, west, east, east]), np.array([south, north, south, north]))
    top, left = (int(np.floor(axis.min() + _ROUNDING)) for axis in (rows, cols))
    bottom, right = (int(np.ceil(axis.max() - _ROUNDING)) for axis in (rows, cols))
    return Window(top, left, bottom, right).intersect(grid.window)
