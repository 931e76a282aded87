"""A scene or a layer on another's grid, resampled as it is read."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rasterio.warp import transform_bounds

from landcover._numba.lanes import kernel
from landcover.core.grid import Grid, Window, place_on
from landcover.core.scene import UNUSABLE, Pixels, Read, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError

_STEP = 16  # pixels between the points that are projected exactly; those between are interpolated
_MOST_PIXELS = 2**21  # that are read at once from a finer source
_SAME_SIZE = 1.1  # a pixel up to this many times the source's is interpolated, and not averaged
# Neighbouring points that land this many times further apart than usual lie across a tear, such
# as the antimeridian.
_TORN = 100
_FOOTPRINT_CELLS = 64  # along each side of the lattice with which two grids are compared


def align(scene: Scene, grid: Grid, nearest: bool = False) -> Scene:
    """Return `scene` on `grid`, with FILL where it does not reach, and with no study area.

    A pixel takes the status at its centre, and the mean of the valid pixels that it covers. That
    is bilinear interpolation, unless it is larger than they are. With `nearest` it takes the value
    at its centre, as classes need. A pixel has the same value in any window.
    """
    scene = replace(scene, area=None)
    place = place_on(scene.grid, grid)
    if place:
        return replace(scene.crop(place), grid=grid)
    if bool(scene.grid.crs) != bool(grid.crs):
        without_crs = "The main scene" if scene.grid.crs else scene.name
        raise InputError(
            f"{without_crs} has no CRS, so {scene.name} cannot be aligned with the scene. "
            "Assign it one."
        )
    projection = _Projection.between(grid, scene.grid, scene.name)
    read = _Resampled(len(scene.bands), projection, nearest, scene.read)
    return replace(scene, grid=grid, read=read, parts=())


def footprint(other: Grid, grid: Grid) -> Window:
    """Return a window of `grid` that holds all that `other` covers. It may be empty."""
    place = place_on(grid, other)
    if place:
        return place.intersect(grid.window)
    if bool(other.crs) != bool(grid.crs):
        return Window(0, 0, 0, 0)
    # Each grid is placed on the other, since a small one may fall between the other's points.
    grid_points, _ = _lattice_on(grid, other)
    _, other_points = _lattice_on(other, grid)
    rows, cols = np.hstack([grid_points, other_points])
    if not len(rows):
        return Window(0, 0, 0, 0)
    box = Window.around_points(rows, cols)
    return box.pad(max(grid.window.shape) // _FOOTPRINT_CELLS + 1).intersect(grid.window)


def window_around(tile: Grid, grid: Grid) -> Window:
    """Return the window of `grid` that holds `tile`. It may lie past the grid's edge."""
    if place := place_on(grid, tile):
        return place
    west, south, east, north = tile.bounds
    if tile.crs != grid.crs:
        west, south, east, north = transform_bounds(tile.crs, grid.crs, west, south, east, north)
    corners = [~grid.transform * (x, y) for x in (west, east) for y in (south, north)]
    cols, rows = np.transpose(corners)
    return Window.around_points(rows, cols)


def shows_any(aligned: Scene, source: Grid, scene: Scene) -> bool:
    """Tell whether `aligned`, which came from the grid `source`, is valid anywhere in `scene`."""
    box = footprint(source, scene.grid)
    if box.empty:
        return False
    # Most scenes have data in the middle, so the search starts there.
    for tile in sorted(tiles_of(box), key=lambda tile: math.dist(_middle(tile), _middle(box))):
        inside = scene.inside(tile)
        if inside.any() and (aligned.read(tile).valid & inside).any():
            return True
    return False


def why_unseen(other: Scene, scene: Scene) -> str:
    """Say why a date shows none of `scene`, in words that go between their names in a note."""
    if footprint(other.grid, scene.grid).empty:
        return "does not reach"
    return "is all cloud or no-data over"


def _middle(window: Window) -> tuple[float, float]:
    return (window.top + window.bottom) / 2, (window.left + window.right) / 2


def _lattice_on(start: Grid, end: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a lattice over `start` that fall on `end`.

    They are given as (2, points) rows and columns, first of `start` and then of `end`.
    """
    rows = np.linspace(0, start.height, _FOOTPRINT_CELLS + 1)
    cols = np.linspace(0, start.width, _FOOTPRINT_CELLS + 1)
    points = np.meshgrid(rows, cols, indexing="ij")
    placed = _Projection.between(start, end, "The raster").exactly(*points)
    falls_on_end = end.window.pad(1).holds(*placed)
    return np.array(points)[:, falls_on_end], np.array(placed)[:, falls_on_end]


@dataclass(frozen=True)
class _Projection:
    """From rows and columns of `target` to those of `source`. Pixel corners are whole numbers."""

    target: Grid
    source: Grid
    transformer: Any  # pyproj's, or None within one CRS
    # The rows and the columns of `source` that one pixel covers. Each is at least 1.
    span: tuple[float, float] = (1, 1)

    @classmethod
    def between(cls, target: Grid, source: Grid, name: str) -> _Projection:
        transformer = None
        if target.crs and source.crs and target.crs != source.crs:
            from pyproj import Transformer
            from pyproj.exceptions import ProjError

            try:
                transformer = Transformer.from_crs(
                    target.crs.to_wkt(), source.crs.to_wkt(), always_xy=True
                )
            except ProjError as error:
                raise InputError(
                    f"{name} has a CRS that cannot be turned into the scene's. Check both."
                ) from error
        projection = cls(target, source, transformer)
        rows, cols = projection.exactly(
            target.height / 2 + np.array([0, 1, 0]), target.width / 2 + np.array([0, 0, 1])
        )
        return replace(projection, span=(_span(*rows), _span(*cols)))

    def exactly(self, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Project each point. The result is NaN where the source's CRS does not reach."""
        to_ground: Any = self.target.transform  # whose annotations do not allow arrays
        x, y = to_ground * (cols, rows)
        if self.transformer:
            x, y = self.transformer.transform(x, y)
            x = np.where(np.isfinite(x), x, np.nan)
            y = np.where(np.isfinite(y), y, np.nan)
        if self.source.crs and self.source.crs.is_geographic:  # its longitudes may run past 180
            x = self.source.near_longitudes(x)
        cols, rows = ~self.source.transform * (x, y)
        return rows, cols

    def centres(self, window: Window) -> np.ndarray:
        """Return where the centre of each pixel of `window` falls, as (2, rows, cols)."""
        rows = np.arange(window.top // _STEP, (window.bottom - 1) // _STEP + 2) * _STEP + 0.5
        cols = np.arange(window.left // _STEP, (window.right - 1) // _STEP + 2) * _STEP + 0.5
        nodes = np.array(self.exactly(*np.meshgrid(rows, cols, indexing="ij")))
        centres = np.empty((2, *window.shape))
        tear = _TORN * _STEP * max(self.span)
        _interpolate(nodes, window.top % _STEP, window.left % _STEP, tear, centres)
        return centres


def _span(middle: float, below: float, beside: float) -> float:
    """Measure a pixel along one axis of the source, from where it and two neighbours fall."""
    span = math.hypot(below - middle, beside - middle)
    return span if span > _SAME_SIZE else 1.0


@dataclass(frozen=True)
class _Resampled:
    """Reads windows of the target grid from a scene on the source grid."""

    bands: int
    projection: _Projection
    nearest: bool
    read: Read

    def __call__(self, window: Window) -> Pixels:
        pixels = Pixels.blank(self.bands, window)
        if not window.empty:
            self._resample(self.projection.centres(window), pixels.values, pixels.status)
        return pixels

    def _resample(self, centres: np.ndarray, values: np.ndarray, status: np.ndarray) -> None:
        tall, wide = (0.0, 0.0) if self.nearest else self.projection.span
        extent = self.projection.source.window
        needed = Window(*_bounds(centres, *extent.shape))
        if needed.empty:
            return
        needed = needed.pad(math.ceil(max(tall, wide) / 2)).intersect(extent)
        if math.prod(needed.shape) > _MOST_PIXELS and status.size > 1:
            height, width = status.shape
            longer_axis = -2 if height >= width else -1
            halves = [np.array_split(array, 2, longer_axis) for array in (centres, values, status)]
            for half in zip(*halves, strict=True):
                self._resample(*half)
            return
        source = self.read(needed)
        _sample(
            np.ascontiguousarray(source.values),
            np.ascontiguousarray(source.status),
            needed.top,
            needed.left,
            centres,
            tall,
            wide,
            values,
            status,
        )


@kernel
def _interpolate(nodes: np.ndarray, top: int, left: int, tear: float, centres: np.ndarray) -> None:
    """Interpolate `centres` between `nodes`. Between nodes further apart than `tear` it is NaN."""
    line = np.empty(nodes.shape[2])
    for axis in range(2):
        for row in range(centres.shape[1]):
            above = (row + top) // _STEP
            down = (row + top) % _STEP / _STEP
            for node in range(len(line)):
                step = nodes[axis, above + 1, node] - nodes[axis, above, node]
                line[node] = nodes[axis, above, node] + down * step if abs(step) < tear else np.nan
            for col in range(centres.shape[2]):
                before = (col + left) // _STEP
                across = (col + left) % _STEP / _STEP
                step = line[before + 1] - line[before]
                position = line[before] + across * step
                centres[axis, row, col] = position if abs(step) < tear else np.nan


@kernel
def _bounds(centres: np.ndarray, height: int, width: int) -> tuple[int, int, int, int]:
    """Return the window of the source that holds all the centres which fall on it."""
    top = height
    left = width
    bottom = right = 0
    for row in range(centres.shape[1]):
        for col in range(centres.shape[2]):
            y = centres[0, row, col]
            x = centres[1, row, col]
            if 0 <= y < height and 0 <= x < width:
                top = min(top, int(y))
                bottom = max(bottom, int(y) + 1)
                left = min(left, int(x))
                right = max(right, int(x) + 1)
    return top, left, bottom, right


@kernel
def _sample(
    values: np.ndarray,
    status: np.ndarray,
    top: int,
    left: int,
    centres: np.ndarray,
    tall: float,
    wide: float,
    new_values: np.ndarray,
    new_status: np.ndarray,
) -> None:
    """Average the valid pixels under a box of `tall` by `wide` at each centre.

    With a box of no size, take the pixel at the centre.
    """
    bands, height, width = values.shape
    sums = np.empty(bands)
    for row in range(centres.shape[1]):
        for col in range(centres.shape[2]):
            y = centres[0, row, col] - top
            x = centres[1, row, col] - left
            if not (0 <= y < height and 0 <= x < width):
                continue
            new_status[row, col] = status[int(y), int(x)]
            if status[int(y), int(x)] & UNUSABLE:
                continue
            if tall == 0:
                for band in range(bands):
                    new_values[band, row, col] = values[band, int(y), int(x)]
                continue

            north = y - tall / 2
            south = y + tall / 2
            west = x - wide / 2
            east = x + wide / 2
            if tall == wide == 1 and 0 <= north < height - 1 and 0 <= west < width - 1:
                # The usual case. Unsigned indexes spare numba's tests for negative ones.
                r0 = np.uintp(north)
                c0 = np.uintp(west)
                r1 = np.uintp(int(north) + 1)
                c1 = np.uintp(int(west) + 1)
                corner_statuses = status[r0, c0] | status[r0, c1] | status[r1, c0] | status[r1, c1]
                if not corner_statuses & UNUSABLE:
                    down = np.float32(north - r0)
                    across = np.float32(west - c0)
                    for band in range(bands):
                        upper_left = values[band, r0, c0]
                        lower_left = values[band, r1, c0]
                        above = upper_left + across * (values[band, r0, c1] - upper_left)
                        below = lower_left + across * (values[band, r1, c1] - lower_left)
                        new_values[band, row, col] = above + down * (below - above)
                    continue

            sums[:] = 0
            covered = 0.0
            for r in range(max(int(north), 0), min(math.ceil(south), height)):
                for c in range(max(int(west), 0), min(math.ceil(east), width)):
                    if not status[r, c] & UNUSABLE:
                        covered_height = min(south, r + 1) - max(north, r)
                        covered_width = min(east, c + 1) - max(west, c)
                        weight = covered_height * covered_width
                        covered += weight
                        for band in range(bands):
                            sums[band] += weight * values[band, r, c]
            for band in range(bands):
                new_values[band, row, col] = sums[band] / covered
