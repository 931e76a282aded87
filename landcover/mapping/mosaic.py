"""One map of many. In an overlap seen ground wins, and then the more confident class. No-data never covers data."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.vrt import WarpedVRT
from rasterio.warp import calculate_default_transform, transform_bounds

from landcover.core.grid import Grid, Window, place_on
from landcover.errors import ConfigError, Option, OutputError
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.io.rasters import gdal_env, open_raster
from landcover.io.scenes.bands import MAX_PIXELS, MAX_SIDE

_WARP_TOLERANCE = 0.001  # pixels
_UNMAPPED = np.iinfo(np.int16).min  # below any level of confidence


class Part(NamedTuple):
    map: Path
    confidence: Path
    grid: Grid


def parse_crs(text: str | CRS) -> CRS:
    try:
        with gdal_env():
            crs = CRS.from_user_input(f"EPSG:{text}" if str(text).isdigit() else text)
    except (CRSError, ValueError) as error:
        raise ConfigError(
            f"{Option('crs', str(text))} is not a known CRS. Give a code such as EPSG:32636."
        ) from error
    if not (crs.is_projected or crs.is_geographic):
        raise ConfigError(
            f"{Option('crs', str(text))} is not the CRS of a map. Give a code such as EPSG:32636."
        )
    return crs


def mosaic_grid(grids: Sequence[Grid], crs: CRS | None) -> Grid:
    """A grid that covers all, in `crs` or else that of most pixels. The largest map in that CRS is not resampled."""
    if crs is None:
        pixels: Counter[CRS | None] = Counter()
        for grid in grids:
            pixels[grid.crs] += grid.height * grid.width
        crs = pixels.most_common(1)[0][0]
    base = max(grids, key=lambda grid: (grid.crs == crs, grid.height * grid.width))
    with gdal_env():
        try:
            base = base if base.crs == crs else _reprojected(base, crs)
            boxes = np.array([_box(base, grid) for grid in grids])
        except Exception as error:  # rasterio has no public class for GDAL's errors
            message = f"The maps cannot all be placed in the mosaic's CRS. Choose another with {Option('crs')}."
            raise OutputError(message) from error
    whole = base[Window(*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist())]
    if max(whole.height, whole.width) > MAX_SIDE or whole.height * whole.width > MAX_PIXELS:
        raise OutputError(
            f"The mosaic would have {whole.width:,} x {whole.height:,} pixels, past the limit of {MAX_SIDE:,} a side "
            f"and {MAX_PIXELS:,} in all. Make one for each region; the maps will not be redone."
        )
    return whole


def mosaic_of(parts: Sequence[Part], info: MapInfo) -> ClassMap:
    """The parts as one map on `info.grid`. A tie goes to the earlier part."""
    grid, legend = info.grid, info.legend
    boxes = [_box(grid, part.grid) for part in parts]
    top, left, bottom, right = np.array(boxes).T
    indices = np.full(np.iinfo(legend.dtype).max + 1, -1, np.int16)
    indices[legend.codes] = np.arange(len(legend.classes))

    def join(tile: Window) -> np.ndarray:
        near = np.flatnonzero(
            (top < tile.bottom) & (bottom > tile.top) & (left < tile.right) & (right > tile.left)
        )
        codes, best = (
            np.full(tile.shape, legend.nodata, legend.dtype),
            np.full(tile.shape, _UNMAPPED, np.int16),
        )
        for index in near.tolist():
            part, window = parts[index], boxes[index].intersect(tile)
            inner, found = window.within(tile), _read(part.map, part.grid, grid[window])
            contested = any(
                other != index and not boxes[other].intersect(window).empty for other in near
            )
            levels = _read(part.confidence, part.grid, grid[window]) if contested else 0
            wins = (found != legend.nodata) & (levels > best[inner])
            np.copyto(codes[inner], found, where=wins)
            np.copyto(best[inner], levels, where=wins)
        return indices.take(codes)

    return ClassMap("the mosaic", info, join, files=tuple(part.map for part in parts))


def _reprojected(grid: Grid, crs: CRS) -> Grid:
    """Pixels of the same size in `crs`, with their corners on multiples of that size."""
    assert grid.crs is not None
    if crs.is_projected and grid.crs.is_projected:
        metres = math.sqrt(abs(grid.transform.determinant)) * grid.crs.units_factor[1]
        # Web Mercator's metres are less on the ground, so keeping their number would lose detail.
        size = (
            grid.pixel_metres if grid.pixel_metres < 0.95 * metres else metres
        ) / crs.units_factor[1]
    else:
        size = calculate_default_transform(grid.crs, crs, grid.width, grid.height, *grid.bounds)[
            0
        ].a
    return Grid(1, 1, Affine.scale(size, -size), crs)


def _box(target: Grid, grid: Grid) -> Window:
    """The window of `target` that holds all of `grid`."""
    if place := place_on(target, grid):
        return place
    x, y = np.transpose(
        [grid.transform * corner for corner in product((0, grid.width), (0, grid.height))]
    )
    if grid.crs != target.crs:
        west, south, east, north = transform_bounds(
            grid.crs, target.crs, x.min(), y.min(), x.max(), y.max()
        )
        if west > east:
            raise ValueError("it crosses the antimeridian")
        x, y = np.array([west, east] * 2), np.repeat([south, north], 2)
    cols, rows = ~target.transform * (x, y)
    return Window(
        math.floor(rows.min()), math.floor(cols.min()), math.ceil(rows.max()), math.ceil(cols.max())
    )


def _read(path: Path, own: Grid, target: Grid) -> np.ndarray:
    """The raster's values on `target`, by nearest neighbour if the pixels do not line up."""
    with open_raster(path) as dataset:
        if window := place_on(own, target):
            return dataset.read(1, window=window.ranges)
        with WarpedVRT(dataset, tolerance=_WARP_TOLERANCE, **target.profile) as warped:
            return warped.read(1)
