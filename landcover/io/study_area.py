"""A study area: the window that holds its polygons, and the pixels whose centres lie inside them."""

from __future__ import annotations

import hashlib
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from affine import Affine

from landcover.core.grid import Grid, Window
from landcover.core.tiles import tiles_of
from landcover.errors import InputError

# rasterio swaps the warning filters while it rasterizes, which two threads at once would leave changed.
_RASTERIZING = threading.Lock()


@dataclass(frozen=True, eq=False)
class AreaInMemory:
    """A GeoSeries in place of a file."""

    shapes: Any
    name: str = "<area in memory>"

    def __str__(self) -> str:
        return self.name


StudyArea: TypeAlias = Path | AreaInMemory


def area_files(area: StudyArea | None) -> list[Path]:
    if not isinstance(area, Path):
        return []
    from landcover.io.vectors import vector_files

    return vector_files(area) if area.exists() else [area]


def read_shapes(area: StudyArea) -> Any:
    """A GeoSeries in two dimensions, in the area's own CRS."""
    if isinstance(area, AreaInMemory):
        return area.shapes.dropna().force_2d().reset_index(drop=True)
    from landcover.io.vectors import read_vector

    return read_vector(area, remedy="Save the polygons in a file of its own.").geometry.dropna()


def outline_digest(area: StudyArea) -> list[str]:
    """Changes when the shapes or their CRS do."""
    shapes = read_shapes(area)
    return [str(shapes.crs), hashlib.sha256(b"".join(shapes.to_wkb())).hexdigest()]


@dataclass(frozen=True)
class _AreaMask:
    polygons: (
        np.ndarray
    )  # of shapely polygons, in pixel coordinates, so that every window sees the same outline

    def __call__(self, window: Window) -> np.ndarray:
        import shapely
        from rasterio.features import rasterize

        left, top, right, bottom = shapely.bounds(self.polygons).T
        near = (
            (left < window.right)
            & (right > window.left)
            & (top < window.bottom)
            & (bottom > window.top)
        )
        if window.empty or not near.any():
            return np.zeros(window.shape, bool)
        corner = Affine.translation(window.left, window.top)
        with _RASTERIZING:
            return rasterize(
                self.polygons[near], window.shape, transform=corner, dtype="uint8"
            ).view(bool)


def read_area(area: StudyArea, grid: Grid) -> tuple[Window, Callable[[Window], np.ndarray]]:
    """The window of `grid` around the polygons of `area`, and their mask for any window of the cropped grid."""
    import shapely

    frame = place_polygons(read_shapes(area), grid, f"the study area {area}")
    polygons = frame.affine_transform((~grid.transform).to_shapely()).to_numpy()
    polygons = polygons[shapely.intersects(polygons, shapely.box(0, 0, grid.width, grid.height))]
    if len(polygons):
        left, top, right, bottom = shapely.total_bounds(polygons)
        # The rows and columns whose centres lie within the bounds.
        crop = Window(*(math.floor(edge + 0.5) for edge in (top, left, bottom, right))).intersect(
            grid.window
        )
        mask = _AreaMask(shapely.transform(polygons, lambda points: points - (crop.left, crop.top)))
        if any(mask(tile).any() for tile in tiles_of(grid[crop].window)):
            return crop, mask
    raise InputError(f"The study area {area} covers no pixel: {describe_extents(frame, grid)}")


def polygon_mask(mask: StudyArea, grid: Grid) -> Callable[[Window], np.ndarray] | None:
    """Where the polygons of `mask` lie in any window of `grid`, or None if they miss the grid."""
    frame = place_polygons(read_shapes(mask), grid, f"the mask {mask}")
    polygons = frame.affine_transform((~grid.transform).to_shapely())
    return (
        None
        if polygons.cx[0 : grid.width, 0 : grid.height].empty
        else _AreaMask(polygons.to_numpy())
    )


def describe_extents(polygons: Any, grid: Grid) -> str:
    return (
        f"it spans {_extent(polygons.total_bounds)}, and the raster spans {_extent(grid.bounds)}. "
        "Check that both are of the same place, and that their CRS is set rightly."
    )


def place_polygons(shapes: Any, grid: Grid, title: str) -> Any:
    """The polygons of a GeoSeries as valid single parts in the grid's CRS, each with its feature's index."""
    import shapely

    from landcover.io.labels.placing import wrap_longitudes

    if shapes.crs and grid.crs:
        if not shapes.crs.equals(grid.crs.to_wkt()):
            # A long straight edge is a curve in another CRS.
            west, south, east, north = shapes.total_bounds
            if (size := max(east - west, north - south)) > 0:
                shapes = shapes.segmentize(size / 200)
            shapes = shapes.to_crs(grid.crs.to_wkt())
    elif shapes.crs and shapes.crs.is_geographic:
        raise InputError(
            f"The raster has no CRS, so {title} cannot be placed on it. Assign it one."
        )
    shapes = shapes[np.isfinite(shapes.bounds).all(axis=1)].explode()
    corners, owners = shapely.get_coordinates(shapes.to_numpy(), return_index=True)
    corners[:, 0] = wrap_longitudes(corners[:, 0], grid, owners)
    shapes[:] = shapely.set_coordinates(shapes.to_numpy().copy(), corners)
    shapes = shapes.make_valid().explode().explode()
    polygons = shapes[shapes.geom_type == "Polygon"]
    if polygons.empty:
        raise InputError(
            f"T{title[1:]} holds no polygons that can be placed on the raster. Draw its outline."
        )
    return polygons


def _extent(bounds: Any) -> str:
    return "x {0:.7g} to {2:.7g}, y {1:.7g} to {3:.7g}".format(*bounds)
