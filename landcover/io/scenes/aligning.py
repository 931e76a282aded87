"""A scene or a layer on another's grid, resampled as it is read."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.grid import Grid, Window, place_on
from landcover.core.scene import UNUSABLE, Pixels, Read, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.scenes.bands import read_bands, scene_of_bands
from landcover.io.scenes.sources import Source

_STEP = 16  # pixels between the points that are projected exactly; those between are interpolated
_MOST_PIXELS = 2**21  # read at once from a finer source
_SAME_SIZE = 1.1  # times a source's pixel: up to this, a pixel is interpolated and not averaged
_TORN = 100  # times the usual distance between two such points, as across the antimeridian


def align(scene: Scene, grid: Grid, nearest: bool = False) -> Scene:
    """`scene` on `grid`, with FILL where it does not reach. A pixel has the same value in any window.

    A pixel takes the status found at its centre, and the mean of the valid pixels that it covers, which is bilinear
    interpolation unless it is larger than they are. `nearest` takes the value at its centre too, as classes need.
    The study area is dropped.
    """
    if place := place_on(scene.grid, grid):
        return replace(replace(scene, area=None).crop(place), grid=grid)
    if bool(scene.grid.crs) != bool(grid.crs):
        lacking = "The main scene" if scene.grid.crs else scene.name
        raise InputError(
            f"{lacking} has no CRS, so {scene.name} cannot be aligned with the scene. Assign it one."
        )
    projection = _Projection.between(grid, scene.grid, scene.name)
    resampled = scene.wrap(partial(_Resampled, len(scene.bands), projection, nearest))
    return replace(resampled, grid=grid, area=None)


def footprint(other: Grid, grid: Grid) -> Window:
    """A window of `grid` that holds all that `other` covers of it. It is empty if they do not meet."""
    if place := place_on(grid, other):
        return place.intersect(grid.window)
    if bool(other.crs) != bool(grid.crs):
        return Window(0, 0, 0, 0)
    # Each grid is placed on the other, since either may be too small for the points of the other to find.
    found = []
    for start, end in ((grid, other), (other, grid)):
        points = np.meshgrid(
            np.linspace(0, start.height, 65), np.linspace(0, start.width, 65), indexing="ij"
        )
        placed = _Projection.between(start, end, "The raster").exactly(*points)
        meets = end.window.pad(1).holds(*placed)
        found.append(np.array(points if start is grid else placed)[:, meets])
    rows, cols = np.hstack(found)
    if not len(rows):
        return Window(0, 0, 0, 0)
    box = Window(
        math.floor(rows.min()), math.floor(cols.min()), math.ceil(rows.max()), math.ceil(cols.max())
    )
    return box.pad(max(grid.window.shape) // 64 + 1).intersect(grid.window)


def shows_any(aligned: Scene, source: Grid, scene: Scene) -> bool:
    """Whether it has a valid pixel in the scene's study area. The search starts in the middle, where most have."""
    tiles = tiles_of(box) if not (box := footprint(source, scene.grid)).empty else []
    tiles.sort(
        key=lambda tile: math.dist(
            (tile.top + tile.bottom, tile.left + tile.right), np.add(box[:2], box[2:])
        )
    )
    return any(
        (inside := scene.inside(tile)).any() and (aligned.read(tile).valid & inside).any()
        for tile in tiles
    )


def why_unseen(other: Scene, scene: Scene) -> str:
    """For a note on a date that shows none of `scene`: the words between their names."""
    return (
        "does not reach"
        if footprint(other.grid, scene.grid).empty
        else "is all cloud or no-data over"
    )


def open_layer(layer: Path | Source, name: str) -> Scene:
    """The one band of any raster, such as a DEM or a mask, as a scene whose band is `name`. A 0 in it is a value."""
    source = layer if isinstance(layer, Source) else Source(layer)
    bands = read_bands(source)
    layers = [band for band in bands if not band.is_alpha]
    if len(layers) != 1:
        raise InputError(
            f"{source} has {len(layers)} bands, and one is wanted. Extract it with gdal_translate -b."
        )
    scene = scene_of_bands(source.name, {"red": replace(layers[0], blank=None)}, [])
    return replace(scene, bands=(name,), metadata=scene.metadata.without_scaling())


@dataclass(frozen=True)
class _Projection:
    """From rows and columns of `target` to those of `source`. Both are fractions, with corners on whole numbers."""

    target: Grid
    source: Grid
    transformer: Any  # pyproj's, or None within one CRS
    span: tuple[float, float] = (
        1,
        1,
    )  # the rows and columns of `source` that a pixel covers, and at least 1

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
        placed = projection.exactly(
            target.height / 2 + np.array([0, 1, 0]), target.width / 2 + np.array([0, 0, 1])
        )
        rows, cols = (math.hypot(at[1] - at[0], at[2] - at[0]) for at in placed)
        return replace(
            projection,
            span=(rows if rows > _SAME_SIZE else 1.0, cols if cols > _SAME_SIZE else 1.0),
        )

    def exactly(self, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """NaN where the source's CRS does not reach."""
        to_ground: Any = self.target.transform  # whose annotations do not allow arrays
        x, y = to_ground * (cols, rows)
        if self.transformer:
            x, y = (
                np.where(np.isfinite(at), at, np.nan) for at in self.transformer.transform(x, y)
            )
        if self.source.crs and self.source.crs.is_geographic:  # its longitudes may run past 180
            x = self.source.near_longitudes(x)
        cols, rows = ~self.source.transform * (x, y)
        return rows, cols

    def centres(self, window: Window) -> np.ndarray:
        """(2, rows, cols): where the centre of each pixel of `window` falls."""
        rows = np.arange(window.top // _STEP, (window.bottom - 1) // _STEP + 2) * _STEP + 0.5
        cols = np.arange(window.left // _STEP, (window.right - 1) // _STEP + 2) * _STEP + 0.5
        nodes, centres = (
            np.array(self.exactly(*np.meshgrid(rows, cols, indexing="ij"))),
            np.empty((2, *window.shape)),
        )
        _interpolate(
            nodes, window.top % _STEP, window.left % _STEP, _TORN * _STEP * max(self.span), centres
        )
        return centres


@dataclass(frozen=True)
class _Resampled:
    bands: int
    projection: _Projection
    nearest: bool
    read: Read

    def __call__(self, window: Window) -> Pixels:
        pixels = Pixels.blank(self.bands, window)
        if not window.empty:
            self._resample(self.projection.centres(window), pixels)
        return pixels

    def _resample(self, centres: np.ndarray, into: Pixels) -> None:
        span = (0.0, 0.0) if self.nearest else self.projection.span
        needed = Window(*_bounds(centres, *self.projection.source.window.shape))
        if needed.empty:
            return
        needed = needed.pad(math.ceil(max(span) / 2)).intersect(self.projection.source.window)
        if math.prod(needed.shape) > _MOST_PIXELS and into.status.size > 1:
            axis = int(np.argmax(into.status.shape)) - 2
            for half, values, status in zip(
                *(np.array_split(part, 2, axis) for part in (centres, *into)), strict=True
            ):
                self._resample(half, Pixels(values, status))
            return
        values, status = map(np.ascontiguousarray, self.read(needed))
        _sample(values, status, needed.top, needed.left, centres, *span, into.values, into.status)


@kernel
def _interpolate(nodes: np.ndarray, top: int, left: int, torn: float, centres: np.ndarray) -> None:
    line = np.empty(nodes.shape[2])
    for axis in range(2):
        for row in range(centres.shape[1]):
            above, down = (row + top) // _STEP, (row + top) % _STEP / _STEP
            for node in range(len(line)):
                step = nodes[axis, above + 1, node] - nodes[axis, above, node]
                line[node] = nodes[axis, above, node] + down * step if abs(step) < torn else np.nan
            for col in range(centres.shape[2]):
                before, across = (col + left) // _STEP, (col + left) % _STEP / _STEP
                step = line[before + 1] - line[before]
                centres[axis, row, col] = (
                    line[before] + across * step if abs(step) < torn else np.nan
                )


@kernel
def _bounds(centres: np.ndarray, height: int, width: int) -> tuple[int, int, int, int]:
    """The window of the source that holds the centres which fall on it."""
    top, left, bottom, right = height, width, 0, 0
    for row in range(centres.shape[1]):
        for col in range(centres.shape[2]):
            y, x = centres[0, row, col], centres[1, row, col]
            if 0 <= y < height and 0 <= x < width:
                top, bottom = min(top, int(y)), max(bottom, int(y) + 1)
                left, right = min(left, int(x)), max(right, int(x) + 1)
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
    """The mean of the valid pixels under a box of `tall` by `wide` at each centre, or with no box the pixel there."""
    bands, height, width = values.shape
    sums = np.empty(bands)
    for row in range(centres.shape[1]):
        for col in range(centres.shape[2]):
            y, x = centres[0, row, col] - top, centres[1, row, col] - left
            if not (0 <= y < height and 0 <= x < width):
                continue
            new_status[row, col] = status[int(y), int(x)]
            if status[int(y), int(x)] & UNUSABLE:
                continue
            if tall == 0:
                for band in range(bands):
                    new_values[band, row, col] = values[band, int(y), int(x)]
                continue
            north, south, west, east = y - tall / 2, y + tall / 2, x - wide / 2, x + wide / 2
            if tall == wide == 1 and 0 <= north < height - 1 and 0 <= west < width - 1:
                # The usual case, with unsigned indices so that numba adds no tests for negative ones.
                r0, c0, r1, c1 = (
                    np.uintp(north),
                    np.uintp(west),
                    np.uintp(int(north) + 1),
                    np.uintp(int(west) + 1),
                )
                if (
                    not (status[r0, c0] | status[r0, c1] | status[r1, c0] | status[r1, c1])
                    & UNUSABLE
                ):
                    down, across = np.float32(north - r0), np.float32(west - c0)
                    for band in range(bands):
                        above = values[band, r0, c0] + across * (
                            values[band, r0, c1] - values[band, r0, c0]
                        )
                        below = values[band, r1, c0] + across * (
                            values[band, r1, c1] - values[band, r1, c0]
                        )
                        new_values[band, row, col] = above + down * (below - above)
                    continue
            sums[:], covered = 0, 0.0
            for r in range(max(int(north), 0), min(math.ceil(south), height)):
                for c in range(max(int(west), 0), min(math.ceil(east), width)):
                    if not status[r, c] & UNUSABLE:
                        weight = (min(south, r + 1) - max(north, r)) * (
                            min(east, c + 1) - max(west, c)
                        )
                        covered += weight
                        for band in range(bands):
                            sums[band] += weight * values[band, r, c]
            for band in range(bands):
                new_values[band, row, col] = sums[band] / covered
