"""Placing polygons on a grid, ready for the rasteriser in `core/runs.py`."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from landcover.core.grid import Grid
from landcover.core.runs import Edges
from landcover.errors import InputError
from landcover.io.extents import describe_extent
from landcover.io.projecting import could_be_degrees, fitting_crs, to_pixels, wrap_longitudes

_PIECES_PER_EXTENT = 200


def polygon_edges(polygons: np.ndarray, crs: Any, grid: Grid) -> Edges:
    """Return the edges of single polygons in the pixels of a grid. Owners index `polygons`.

    A polygon that has a corner with no place in the grid's CRS gets no edges.
    """
    rings, ring_owners = shapely.get_rings(polygons, return_index=True)
    corners, ring_numbers = shapely.get_coordinates(rings, return_index=True)
    owners = ring_owners[ring_numbers]
    x, y = to_pixels(corners[:, 0], corners[:, 1], crs, grid, owners)
    is_finite = np.isfinite(x) & np.isfinite(y)
    if is_finite.all():
        return Edges.of_rings(x, y, ring_numbers, owners)
    kept = ~np.isin(owners, owners[~is_finite])
    return Edges.of_rings(x[kept], y[kept], ring_numbers[kept], owners[kept])


def pixel_bounds(polygons: gpd.GeoSeries, grid: Grid) -> np.ndarray:
    """Return the (n, 4) left, top, right and bottom in pixels of polygons in the grid's CRS."""
    corners, owners = shapely.get_coordinates(polygons.to_numpy(), return_index=True)
    pixels = np.column_stack(to_pixels(corners[:, 0], corners[:, 1], None, grid, owners))
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.hstack([np.minimum.reduceat(pixels, firsts), np.maximum.reduceat(pixels, firsts)])


def reach_grid(polygons: gpd.GeoSeries, grid: Grid) -> np.ndarray:
    """Tell for each polygon in the grid's CRS whether it touches the grid."""
    corners = [(0, 0), (grid.width, 0), (grid.width, grid.height), (0, grid.height)]
    footprint = shapely.Polygon([grid.transform * corner for corner in corners])
    return shapely.intersects(polygons.to_numpy(), footprint)


def states_crs(shapes: gpd.GeoSeries) -> bool:
    """Tell whether shapes state a CRS that their coordinates can be in.

    GeoJSON is in degrees by definition, yet it is often saved in metres without saying so.
    """
    if shapes.crs is None:
        return False
    if not shapes.crs.is_geographic:
        return True
    return could_be_degrees(shapely.get_coordinates(shapes.to_numpy()))


def place_polygons(
    shapes: gpd.GeoSeries, grid: Grid, title: str
) -> tuple[gpd.GeoSeries, list[str]]:
    """Return the polygons among `shapes` as valid single parts in the grid's CRS.

    Each part has the index of its feature. A note is returned too if their CRS was inferred.
    `title` names the shapes in messages.
    """
    notes = []
    if not states_crs(shapes):
        shapes = shapes.set_crs(_infer_crs(shapes, grid, title), allow_override=True)
        in_degrees = shapes.crs and shapes.crs.is_geographic
        taken_as = "longitude and latitude" if in_degrees else "that of the raster"
        notes.append(f"The CRS of {title} is not stated, so it is taken as {taken_as}.")
    elif not grid.crs and shapes.crs.is_geographic:
        raise InputError(
            f"The raster has no CRS, so {title} cannot be placed on it. Assign it one."
        )
    polygons = _polygons_in_grid_crs(shapes, grid)
    if polygons.empty:
        raise InputError(
            f"There are no polygons in {title} that can be placed on the raster. Draw its outline."
        )
    return polygons, notes


def _infer_crs(shapes: gpd.GeoSeries, grid: Grid, title: str) -> Any:
    corners = shapely.get_coordinates(shapes.to_numpy())
    if not could_be_degrees(corners):
        return None  # They can only be in the grid's CRS, which needs no conversion.

    def reaches_grid(crs: Any) -> bool:
        polygons = _polygons_in_grid_crs(shapes.set_crs(crs, allow_override=True), grid)
        return bool(reach_grid(polygons, grid).any())

    return fitting_crs(corners, grid, reaches_grid, title, "Save the polygons with their CRS.")


def with_short_edges(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """Cut long edges into pieces, since a straight edge is a curve in another CRS."""
    west, south, east, north = shapes.total_bounds
    extent = max(east - west, north - south)
    if extent > 0:
        return shapes.segmentize(extent / _PIECES_PER_EXTENT)
    return shapes


def _polygons_in_grid_crs(shapes: gpd.GeoSeries, grid: Grid) -> gpd.GeoSeries:
    if shapes.crs and grid.crs and not shapes.crs.equals(grid.crs.to_wkt()):
        shapes = with_short_edges(shapes).to_crs(grid.crs.to_wkt())
    shapes = shapes[np.isfinite(shapes.bounds).all(axis=1)].explode()
    corners, owners = shapely.get_coordinates(shapes.to_numpy(), return_index=True)
    corners[:, 0] = wrap_longitudes(corners[:, 0], grid, owners)
    shapes[:] = shapely.set_coordinates(shapes.to_numpy().copy(), corners)
    # A repair may give a collection that holds a multipolygon.
    shapes = shapes.make_valid().explode().explode()
    return shapes[shapes.geom_type == "Polygon"]


def describe_miss(polygons: gpd.GeoSeries, grid: Grid) -> str:
    """Return the end of a message on polygons, in the grid's CRS, that miss the grid."""
    theirs = describe_extent(tuple(polygons.total_bounds), grid.crs)
    raster = describe_extent(grid.bounds, grid.crs)
    return (
        f"it spans {theirs}, and the raster spans {raster}. Check that both are of the same "
        "place, and that each has the right CRS."
    )
