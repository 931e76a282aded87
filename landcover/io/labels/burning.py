"""Laying labelled polygons, lines and points on a grid.

Each shape is cut once into runs of pixels along the rows. Unlike a rasterised image, runs keep
every label where several overlap, and take little memory on a grid of any size.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from landcover.core.grid import Grid, Window
from landcover.core.runs import Runs, expand_ranges
from landcover.errors import Option
from landcover.io.labels.lines import line_runs
from landcover.io.labels.placing import LabelPixels, PlacedLabels
from landcover.io.polygons import polygon_edges
from landcover.io.projecting import WGS84, as_crs, fitting_crs, to_pixels


@dataclass(frozen=True, eq=False)
class PlacedShapes(PlacedLabels):
    """Vector labels on a grid. The owner of a run is the number of its place."""

    runs: Runs  # of polygons and lines, by row and then by place
    points: Runs  # the same for points
    classes: np.ndarray  # of each place
    contradicted: np.ndarray  # True for a point with one of another class in the very same spot

    def pixels(self, window: Window) -> LabelPixels:
        window = window.intersect(self.grid.window)
        cells, places = self._cells(self.runs, window)
        point_cells, points = self._cells(self.points, window)

        # A pixel under polygons or lines is used if they all have one class.
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        covered = cells[firsts]
        classes = self.classes[places]
        agreed = np.minimum.reduceat(classes, firsts) == np.maximum.reduceat(classes, firsts)

        # A point on such a pixel must have that class too, or both are left out.
        on_shape = np.flatnonzero(np.isin(point_cells, covered))
        under_point = np.searchsorted(covered, point_cells[on_shape])
        differs = classes[firsts[under_point]] != self.classes[points[on_shape]]
        agreed[under_point[differs]] = False
        point_is_used = ~self.contradicted[points]
        point_is_used[on_shape] &= agreed[under_point]
        cell_is_used = np.repeat(agreed, np.diff(firsts, append=len(cells)))

        # A pixel goes to the first of its polygons and lines, so that it counts once.
        used_cells = np.concatenate([covered[agreed], point_cells[point_is_used]])
        owners = np.concatenate([places[firsts[agreed]], points[point_is_used]])
        order = np.argsort(used_cells, kind="stable")
        used_cells = used_cells[order]
        owners = owners[order]
        is_beneath = cell_is_used.copy()
        is_beneath[firsts] = False
        rows, cols = np.divmod(used_cells, self.grid.width)
        return LabelPixels(
            rows=rows,
            cols=cols,
            classes=self.classes[owners],
            places=owners,
            contested=len(np.union1d(covered[~agreed], point_cells[~point_is_used])),
            disputed=np.union1d(places[~cell_is_used], points[~point_is_used]),
            beneath=np.array([np.searchsorted(used_cells, cells[is_beneath]), places[is_beneath]]),
        )

    def _cells(self, runs: Runs, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat index and the place of each pixel of the runs, by pixel and place."""
        runs = runs.in_window(window)
        run_numbers, cols = expand_ranges(runs.starts, runs.ends)
        cells = runs.rows[run_numbers] * self.grid.width + cols
        order = np.argsort(cells, kind="stable")
        return cells[order], runs.owners[run_numbers[order]]


def place_shapes(places: gpd.GeoDataFrame, grid: Grid) -> PlacedShapes:
    """Lay single shapes, each with a `class_index`, on a grid.

    A polygon that covers no pixel's centre gets the pixel under a point inside it.
    """
    shapes = places.geometry.to_numpy()
    classes = places["class_index"].to_numpy()
    crs = places.crs or _infer_crs(shapes, grid)
    dimensions = shapely.get_dimensions(shapes)
    is_line = dimensions == 1
    is_polygon = dimensions == 2
    polygon_runs = polygon_edges(shapes[is_polygon], crs, grid).runs(grid.window)
    runs = Runs.joined(
        _owned_by(polygon_runs, np.flatnonzero(is_polygon)),
        _owned_by(line_runs(shapes[is_line], crs, grid), np.flatnonzero(is_line)),
    )

    # Points, and polygons that have no run, get one pixel each.
    others = np.setdiff1d(np.flatnonzero(~is_line), runs.owners)
    x, y = shapely.get_coordinates(shapely.point_on_surface(shapes[others])).T
    x, y = to_pixels(x, y, crs, grid)
    on_grid = grid.window.holds(y, x)
    spots = np.column_stack([x, y])[on_grid]
    cols, rows = np.floor(spots).astype(np.int64).T
    single_pixels = Runs(rows, cols, cols + 1, others[on_grid])
    is_small = is_polygon[single_pixels.owners]
    runs = Runs.joined(runs, single_pixels.take(is_small))
    points = single_pixels.take(~is_small)

    # Points that merely share a pixel may both be right, so they stay.
    contradicted = np.zeros(len(shapes), bool)
    contradicted[points.owners] = _has_several_classes(spots[~is_small], classes[points.owners])
    boxes = _boxes(Runs.joined(runs, points))
    return PlacedShapes(
        grid=grid,
        crs=as_crs(crs),
        bounds=tuple(places.total_bounds),
        boxes=boxes,
        off_grid=len(shapes) - len(boxes),
        small=int(is_small.sum()),
        runs=_by_row(runs),
        points=_by_row(points),
        classes=classes,
        contradicted=contradicted,
    )


def _owned_by(runs: Runs, places: np.ndarray) -> Runs:
    return runs._replace(owners=places[runs.owners])


def _by_row(runs: Runs) -> Runs:
    return runs.take(np.lexsort((runs.owners, runs.rows)))


def _has_several_classes(spots: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Tell for each of (n, 2) points whether its very spot has more than one class."""
    keys = spots[:, 0] + 1j * spots[:, 1]  # NumPy sorts complex numbers much faster than rows.
    _, firsts, spot_numbers = np.unique(keys, return_index=True, return_inverse=True)
    differs_from_first = classes != classes[firsts[spot_numbers]]
    return np.isin(spot_numbers, spot_numbers[differs_from_first])


def _infer_crs(shapes: np.ndarray, grid: Grid) -> Any:
    corners = shapely.get_coordinates(shapes)
    lines = shapes[shapely.get_dimensions(shapes) == 1]

    def reaches_grid(crs: Any) -> bool:
        cols, rows = to_pixels(corners[:, 0], corners[:, 1], crs, grid)
        if grid.window.holds(rows, cols).any():
            return True
        # A line may cross the grid with no corner on it.
        return len(line_runs(lines, crs, grid).rows) > 0

    remedy = f"Give their CRS, as in {Option('labels.crs', WGS84)}."
    return fitting_crs(corners, grid, reaches_grid, "the labels", remedy)


def _boxes(runs: Runs) -> np.ndarray:
    """Return the (n, 4) top, left, bottom and right of each place that has runs."""
    runs = runs.take(np.argsort(runs.owners))
    firsts = np.flatnonzero(np.diff(runs.owners, prepend=-1))
    top = np.minimum.reduceat(runs.rows, firsts)
    left = np.minimum.reduceat(runs.starts, firsts)
    bottom = np.maximum.reduceat(runs.rows, firsts) + 1
    right = np.maximum.reduceat(runs.ends, firsts)
    return np.column_stack([top, left, bottom, right])
