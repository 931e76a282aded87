"""Labels laid on a pixel grid: what all kinds share, and a class raster by nearest neighbour."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyproj

from landcover.core.grid import Grid, Window
from landcover.core.tiles import TILE_SIZE
from landcover.errors import InputError, Option
from landcover.io.maps.class_map import ClassMap

Bounds = tuple[float, float, float, float]
_STEPS_PER_PIXEL = 2.0**16


class LabelPixels(NamedTuple):
    """One entry for each labelled pixel of each place, row by row."""

    rows: np.ndarray
    cols: np.ndarray
    classes: np.ndarray  # indices into the legend
    places: np.ndarray
    contested: int = 0  # pixels left out because labels of different classes lie there
    disputed: np.ndarray = np.empty(0, np.int64)  # the places that lost those pixels
    beneath: np.ndarray = np.empty(
        (2, 0), np.int64
    )  # entry and place, where more places of its class cover a pixel

    def places_at(self, chosen: np.ndarray) -> np.ndarray:
        """Every place that covers one of the entries where `chosen` is true."""
        return np.union1d(self.places[chosen], self.beneath[1, chosen[self.beneath[0]]])


@dataclass(frozen=True, eq=False)
class PlacedLabels(ABC):
    grid: Grid
    crs: pyproj.CRS | None  # that the labels were taken to be in
    bounds: Bounds  # of the labels, in that CRS
    boxes: np.ndarray  # (n, 4) top, left, bottom and right of each place that is on the grid
    off_grid: int  # places
    small: int  # polygons that cover no pixel's centre, and were given the pixel under them

    @abstractmethod
    def pixels(self, window: Window) -> LabelPixels:
        """The labelled pixels in `window`, the same however the grid is cut. Threads may share it."""

    def describe_extents(self) -> str:
        labels, scene = (
            _describe(self.bounds, self.crs),
            _describe(self.grid.bounds, as_crs(self.grid.crs)),
        )
        remedy = (
            ""
            if self.crs
            else f" If the labels have another CRS, give it as in {Option('labels.crs', 'EPSG:32617')}."
        )
        return f"The labels span {labels}; the raster spans {scene}.{remedy}"


def as_crs(crs: Any) -> pyproj.CRS | None:
    return pyproj.CRS.from_user_input(crs) if crs else None


def reproject(
    x: np.ndarray, y: np.ndarray, source: Any, target: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in `target`, unchanged if either CRS is unknown, and infinite where they have no place in it."""
    source, target = as_crs(source), as_crs(target)
    if source is None or target is None or source.equals(target, ignore_axis_order=True):
        return x, y
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True).transform(x, y)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"Labels cannot be moved between the CRSs {source.name!r} and {target.name!r}. "
            "Assign the right CRS to each file."
        ) from error


def wrap_longitudes(x: np.ndarray, grid: Grid, owners: np.ndarray | None = None) -> np.ndarray:
    """On a grid in degrees, longitudes as the grid counts them: 181 for -179, if it runs past 180.

    `owners` numbers the shape of each corner. One that goes round the far side of the Earth stays as it is.
    """
    if not (grid.crs and grid.crs.is_geographic and len(x)):
        return x
    turn, (west, _, east, _) = math.tau / grid.crs.units_factor[1], grid.bounds
    with np.errstate(invalid="ignore"):
        near = np.where(np.abs(x) > turn, x, grid.near_longitudes(x))
        if owners is None:
            return near
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        before, after = (
            np.maximum.reduceat(at, firsts) - np.minimum.reduceat(at, firsts) for at in (x, near)
        )
    # Corners at 179 and -179 span the world, unless the grid lies at the seam between them.
    crosses = (after < turn / 4) & (after > 0) & (max(-west, east) > turn * 170 / 360)
    return np.where(
        np.repeat(np.isclose(before, after) | crosses, np.diff(firsts, append=len(x))), near, x
    )


def to_pixels(
    x: np.ndarray, y: np.ndarray, crs: Any, grid: Grid, owners: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Fractional columns and rows, rounded so that the noise of an equal CRS in another spelling moves no pixel."""
    x, y = reproject(x, y, crs, grid.crs)
    with np.errstate(invalid="ignore"):
        cols, rows = ~grid.transform * (wrap_longitudes(x, grid, owners), y)
    return np.round(cols * _STEPS_PER_PIXEL) / _STEPS_PER_PIXEL, np.round(
        rows * _STEPS_PER_PIXEL
    ) / _STEPS_PER_PIXEL


def outline(bounds: Bounds, steps: int = 33) -> tuple[np.ndarray, np.ndarray]:
    """A lattice of points over a box, whose extent survives a change of CRS where that of the corners would not."""
    x, y = np.meshgrid(np.linspace(*bounds[::2], steps), np.linspace(*bounds[1::2], steps))
    return x.ravel(), y.ravel()


def _describe(bounds: Bounds, crs: pyproj.CRS | None) -> str:
    """In degrees where possible, so that two extents can be compared."""
    if crs is None or crs.geodetic_crs is None:
        return "x {0:.10g} to {2:.10g}, y {1:.10g} to {3:.10g} (no CRS)".format(*bounds)
    x, y = reproject(*outline(bounds), crs, crs.geodetic_crs)
    degrees = f"longitude {x.min():.3f} to {x.max():.3f}, latitude {y.min():.3f} to {y.max():.3f}"
    if crs.is_geographic:
        return degrees
    return degrees + " (x {0:.0f} to {2:.0f}, y {1:.0f} to {3:.0f})".format(*bounds)


PLACE_SIZE = 64  # a raster has no polygons, so square blocks of the grid stand in as its places


@dataclass(frozen=True, eq=False)
class PlacedRaster(PlacedLabels):
    source: ClassMap
    indices: np.ndarray  # where each class of the raster stands in the labels' legend

    def pixels(self, window: Window) -> LabelPixels:
        window = window.intersect(
            Window(*self.boxes[0].tolist()) if len(self.boxes) else Window(0, 0, 0, 0)
        )
        if window.empty:
            found = np.empty(window.shape, int)
        else:
            found = (
                self.source.read(window)
                if self.source.info.grid == self.grid
                else self._resample(window)
            )
        rows, cols = np.nonzero(found >= 0)
        classes = self.indices[found[rows, cols]]
        rows, cols = rows + window.top, cols + window.left
        places = rows // PLACE_SIZE * math.ceil(self.grid.width / PLACE_SIZE) + cols // PLACE_SIZE
        return LabelPixels(rows, cols, classes, places)

    def _resample(self, window: Window) -> np.ndarray:
        """The class under each pixel's centre. GDAL's warper approximates, which would depend on the window."""
        centres = (
            np.mgrid[window.top : window.bottom, window.left : window.right].reshape(2, -1) + 0.5
        )
        source = replace(self.source.info.grid, crs=self.crs)
        x, y = np.asarray(self.grid.transform * (centres[1], centres[0]))
        cols, rows = np.floor(to_pixels(x, y, self.grid.crs, source))
        inside = np.flatnonzero(source.window.holds(rows, cols))
        rows, cols = rows[inside].astype(np.int64), cols[inside].astype(np.int64)
        # A finer raster is read a tile at a time, so that memory does not grow with its resolution.
        tiles = rows // TILE_SIZE * source.width + cols // TILE_SIZE
        order = np.argsort(tiles, kind="stable")
        found = np.full(centres.shape[1], -1)
        for part in (
            np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(order) else ()
        ):
            box = Window(
                *map(
                    int,
                    (
                        rows[part].min(),
                        cols[part].min(),
                        rows[part].max() + 1,
                        cols[part].max() + 1,
                    ),
                )
            )
            found[inside[part]] = self.source.read(box)[rows[part] - box.top, cols[part] - box.left]
        return found.reshape(window.shape)


def place_raster(source: ClassMap, indices: np.ndarray, crs: Any, grid: Grid) -> PlacedRaster:
    own = replace(source.info.grid, crs=crs)
    # Seen from the grid, since a raster of a continent has no sound extent in the CRS of one scene.
    cols, rows = to_pixels(*outline(grid.bounds), grid.crs, own)
    shared = _box(cols, rows).intersect(own.window)
    box = (
        shared
        if shared.empty
        else _box(*to_pixels(*outline(own[shared].bounds), crs, grid)).intersect(grid.window)
    )
    boxes = np.array([] if box.empty else [box], np.int64).reshape(-1, 4)
    return PlacedRaster(grid, as_crs(crs), own.bounds, boxes, int(box.empty), 0, source, indices)


def _box(cols: np.ndarray, rows: np.ndarray) -> Window:
    finite = np.isfinite(cols) & np.isfinite(rows)
    if not finite.any():
        return Window(0, 0, 0, 0)
    cols, rows = cols[finite], rows[finite]
    return Window(
        math.floor(rows.min()), math.floor(cols.min()), math.ceil(rows.max()), math.ceil(cols.max())
    )
