"""One map made of many.

In an overlap, clear land wins over cloud that no mask has caught, observed land wins over filled
land, and then the more confident class wins. No-data never covers data.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, product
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
from landcover.mapping.agreement import OverlapCounter

_WARP_TOLERANCE = 0.001  # pixels
_UNMAPPED = np.iinfo(np.int16).min  # below any level of confidence
# Brightness is that of the band with the shortest waves. So many steps span its range in training.
BRIGHTNESS_STEPS = 32
_CLOUD_STEPS = 16  # a pixel that is so much brighter than in another map is taken for cloud
_CLOUD_PENALTY = 1024  # more than any two levels of confidence differ by


class Part(NamedTuple):
    """One map of a mosaic, with its raster of levels of confidence and of brightness."""

    name: str
    map: Path
    confidence: Path
    grid: Grid


class _Layer(NamedTuple):
    """One part on a tile of the mosaic. The arrays cover `window`."""

    name: str
    window: Window
    classes: np.ndarray  # each pixel's index in the legend, or -1
    levels: np.ndarray
    brightness: np.ndarray | None  # the maps of release 0.2.0 have none


def parse_crs(text: str | CRS) -> CRS:
    """Return the CRS that a user has named. A bare number is an EPSG code."""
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
    """Return a grid that covers all `grids`, in `crs` or else in the CRS that most pixels have.

    It lines up with the largest grid in that CRS, so that map is not resampled.
    """
    if crs is None:
        pixels: Counter[CRS | None] = Counter()
        for grid in grids:
            pixels[grid.crs] += grid.height * grid.width
        [(crs, _)] = pixels.most_common(1)
    base = max(grids, key=lambda grid: (grid.crs == crs, grid.height * grid.width))
    with gdal_env():
        try:
            if base.crs != crs:
                base = _reprojected(base, crs)
            boxes = [_box(base, grid) for grid in grids]
        except Exception as error:  # rasterio has no public class for GDAL's errors
            raise OutputError(
                "The maps cannot all be placed in the mosaic's CRS. "
                f"Choose another with {Option('crs')}."
            ) from error
    whole = base[Window.around_windows(boxes)]
    if max(whole.height, whole.width) > MAX_SIDE or whole.height * whole.width > MAX_PIXELS:
        raise OutputError(
            f"The mosaic would have {whole.width:,} x {whole.height:,} pixels, past the limit of "
            f"{MAX_SIDE:,} a side and {MAX_PIXELS:,} in all. Make one for each region; the maps "
            "will not be redone."
        )
    return whole


def mosaic_of(parts: Sequence[Part], info: MapInfo, overlaps: OverlapCounter) -> ClassMap:
    """Return the parts as one map on `info.grid`. A tie goes to the earlier part.

    Each window that is read adds its overlaps to `overlaps`.
    """
    grid = info.grid
    legend = info.legend
    boxes = [_box(grid, part.grid) for part in parts]
    tops, lefts, bottoms, rights = np.array(boxes).T
    index_of_code = np.full(np.iinfo(legend.dtype).max + 1, -1, np.int16)
    index_of_code[legend.codes] = np.arange(len(legend.classes))

    def read_layer(part: Part, window: Window, overlaps_another: bool) -> _Layer:
        [codes] = _read(part.map, part.grid, grid[window])
        classes = np.asarray(index_of_code.take(codes))
        if not overlaps_another:
            return _Layer(part.name, window, classes, np.zeros_like(classes), None)
        bands = _read(part.confidence, part.grid, grid[window])
        return _Layer(part.name, window, classes, bands[0], bands[1] if len(bands) > 1 else None)

    def join(tile: Window) -> np.ndarray:
        in_rows = (tops < tile.bottom) & (bottoms > tile.top)
        in_cols = (lefts < tile.right) & (rights > tile.left)
        near = np.flatnonzero(in_rows & in_cols).tolist()
        layers = []
        for index in near:
            window = boxes[index].intersect(tile)
            others = (boxes[other].intersect(window) for other in near if other != index)
            layers.append(read_layer(parts[index], window, any(not box.empty for box in others)))
        for first, second in combinations(layers, 2):
            _compare(first, second, overlaps)
        return _best_classes(layers, tile)

    return ClassMap("the mosaic", info, join, files=tuple(part.map for part in parts))


def _compare(first: _Layer, second: _Layer, overlaps: OverlapCounter) -> None:
    shared = first.window.intersect(second.window)
    if not shared.empty:
        in_first = first.classes[shared.within(first.window)]
        in_second = second.classes[shared.within(second.window)]
        overlaps.add((first.name, second.name), in_first, in_second)


def _best_classes(layers: Sequence[_Layer], tile: Window) -> np.ndarray:
    """Give each pixel of `tile` the class of the layer that wins there."""
    darkest = np.full(tile.shape, np.iinfo(np.int16).max, np.int16)
    for layer in layers:
        if layer.brightness is not None:
            so_far = darkest[layer.window.within(tile)]
            np.minimum(so_far, layer.brightness, out=so_far, where=layer.classes >= 0)

    classes = np.full(tile.shape, -1, np.int16)
    best_levels = np.full(tile.shape, _UNMAPPED, np.int16)
    for layer in layers:
        in_tile = layer.window.within(tile)
        levels = layer.levels
        if layer.brightness is not None:
            is_cloud = layer.brightness - _CLOUD_STEPS > darkest[in_tile]
            levels = levels - is_cloud * np.int16(_CLOUD_PENALTY)
        wins = (layer.classes >= 0) & (levels > best_levels[in_tile])
        np.copyto(classes[in_tile], layer.classes, where=wins)
        np.copyto(best_levels[in_tile], levels, where=wins)
    return classes


def _reprojected(grid: Grid, crs: CRS) -> Grid:
    """Return a grid in `crs` with pixels of the same size, and corners on multiples of it."""
    assert grid.crs is not None
    if crs.is_projected and grid.crs.is_projected:
        metres = math.sqrt(abs(grid.transform.determinant)) * grid.crs.units_factor[1]
        # Web Mercator's metres are less on the ground, so keeping their number would lose detail.
        if grid.pixel_metres < 0.95 * metres:
            metres = grid.pixel_metres
        size = metres / crs.units_factor[1]
    else:
        transform, _, _ = calculate_default_transform(
            grid.crs, crs, grid.width, grid.height, *grid.bounds
        )
        size = transform.a
    return Grid(1, 1, Affine.scale(size, -size), crs)


def _box(target: Grid, grid: Grid) -> Window:
    """Return the window of `target` that holds all of `grid`."""
    window = place_on(target, grid)
    if window:
        return window
    corners = product((0, grid.width), (0, grid.height))
    x, y = np.transpose([grid.transform * corner for corner in corners])
    if grid.crs != target.crs:
        west, south, east, north = transform_bounds(
            grid.crs, target.crs, x.min(), y.min(), x.max(), y.max()
        )
        if west > east:
            raise ValueError("it crosses the antimeridian")
        x = np.array([west, east, west, east])
        y = np.array([south, south, north, north])
    cols, rows = ~target.transform * (x, y)
    return Window.around_points(rows, cols)


def _read(path: Path, grid: Grid, target: Grid) -> np.ndarray:
    """Read all bands of a raster of `grid` onto `target`, if need be by nearest neighbour."""
    with open_raster(path) as dataset:
        window = place_on(grid, target)
        if window:
            return dataset.read(window=window.ranges)
        with WarpedVRT(dataset, tolerance=_WARP_TOLERANCE, **target.profile) as warped:
            return warped.read()
