"""Laying polygons, lines and points on a grid.

Polygons and lines are cut once into runs of pixels along the rows. Unlike an image from `rasterize`, runs keep every
place where several overlap, and take little memory on any size of grid.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from landcover.core.grid import Grid, Window
from landcover.errors import InputError, Option
from landcover.io.labels.placing import LabelPixels, PlacedLabels, as_crs, to_pixels

_DEGREES = "EPSG:4326"


@dataclass(frozen=True, eq=False)
class PlacedShapes(PlacedLabels):
    runs: (
        np.ndarray
    )  # (4, n) row, first column, end column and place of polygons and lines, by row and then place
    points: np.ndarray  # the same for points
    classes: np.ndarray  # of each place
    repeated: (
        np.ndarray
    )  # whether each place is a point with one of another class in the very same spot

    def pixels(self, window: Window) -> LabelPixels:
        window = window.intersect(self.grid.window)
        cells, places = self._cells(self.runs, window)
        dots, points = self._cells(self.points, window)
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        covered, classes, depths = (
            cells[firsts],
            self.classes[places],
            np.diff(firsts, append=len(cells)),
        )
        agreed = np.minimum.reduceat(classes, firsts) == np.maximum.reduceat(classes, firsts)
        on_run = np.flatnonzero(np.isin(dots, covered))
        under = np.searchsorted(covered, dots[on_run])
        agreed[under[classes[firsts[under]] != self.classes[points[on_run]]]] = False
        sound = ~self.repeated[points]
        sound[on_run] &= agreed[under]
        contested, kept = len(np.union1d(covered[~agreed], dots[~sound])), np.repeat(agreed, depths)
        disputed = np.union1d(places[~kept], points[~sound])
        kept[firsts] = False  # a pixel goes to the first of its places, so that it counts once
        found, owners = np.hstack(
            [(covered[agreed], places[firsts[agreed]]), (dots[sound], points[sound])]
        )
        order = np.argsort(found, kind="stable")
        found, owners = found[order], owners[order]
        beneath = np.array([np.searchsorted(found, cells[kept]), places[kept]])
        return LabelPixels(
            *np.divmod(found, self.grid.width),
            self.classes[owners],
            owners,
            contested,
            disputed,
            beneath,
        )

    def _cells(self, runs: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The flat index and the place of each pixel of the runs in `window`, by pixel and then place."""
        rows, starts, ends, places = runs[
            :, slice(*np.searchsorted(runs[0], (window.top, window.bottom)))
        ]
        run, cols = _spread(
            starts.clip(window.left, window.right), ends.clip(window.left, window.right)
        )
        cells = rows[run] * self.grid.width + cols
        order = np.argsort(cells, kind="stable")
        return cells[order], places[run[order]]


def place_shapes(places: gpd.GeoDataFrame, grid: Grid) -> PlacedShapes:
    """A polygon gets the pixels whose centres it covers, or if there are none the pixel under a point inside it."""
    shapes = places.geometry.to_numpy()
    crs = places.crs or _crs_that_fits(shapes, grid)
    is_line, is_polygon = shapely.get_dimensions(shapes) == np.array([[1], [2]])
    runs = _polygon_runs(shapes, np.flatnonzero(is_polygon), crs, grid)
    runs = np.hstack([runs, _line_runs(shapes, np.flatnonzero(is_line), crs, grid)])

    others = np.setdiff1d(np.flatnonzero(~is_line), runs[3])
    x, y = shapely.get_coordinates(shapely.point_on_surface(shapes[others])).T
    x, y = to_pixels(x, y, crs, grid)
    cols, rows = np.floor(x), np.floor(y)
    classes, repeated = places["class_index"].to_numpy(), np.zeros(len(shapes), bool)
    # Points that merely share a pixel may both be right, so they stay.
    dotted = ~is_polygon[others] & grid.window.holds(rows, cols)
    repeated[others[dotted]] = _disagree(x[dotted] + 1j * y[dotted], classes[others[dotted]])
    dots = np.array([rows, cols, cols + 1, others])[:, grid.window.holds(rows, cols)].astype(
        np.int64
    )
    small = is_polygon[dots[3]]
    runs, points = (
        part[:, np.lexsort((part[3], part[0]))]
        for part in (np.hstack([runs, dots[:, small]]), dots[:, ~small])
    )
    boxes = _boxes(np.hstack([runs, points]))
    return PlacedShapes(
        grid=grid,
        crs=as_crs(crs),
        bounds=tuple(places.total_bounds),
        boxes=boxes,
        off_grid=len(shapes) - len(boxes),
        small=int(small.sum()),
        runs=runs,
        points=points,
        classes=classes,
        repeated=repeated,
    )


def _disagree(spots: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether each point's spot has more than one class."""
    _, firsts, numbers = np.unique(spots, return_index=True, return_inverse=True)
    return np.isin(numbers, numbers[classes != classes[firsts[numbers]]])


def _crs_that_fits(shapes: np.ndarray, grid: Grid) -> Any:
    """For shapes that state no CRS: the grid's own, or longitude and latitude, whichever puts them on the grid."""
    if not grid.crs:
        return None
    x, y = shapely.get_coordinates(shapes).T
    lines = np.flatnonzero(
        shapely.get_dimensions(shapes) == 1
    )  # which may cross the grid with no corner on it
    fitting = [
        crs
        for crs in (
            [grid.crs]
            if grid.crs.is_geographic or not could_be_degrees(x, y)
            else [grid.crs, _DEGREES]
        )
        if grid.window.holds(*to_pixels(x, y, crs, grid)[::-1]).any()
        or _line_runs(shapes, lines, crs, grid).size
    ]
    if len(fitting) > 1:
        raise InputError(
            "The labels state no CRS, and fall on the raster both in its own CRS and as longitude and latitude. "
            f"Give theirs, as in {Option('labels.crs', 'EPSG:4326')}."
        )
    return fitting[0] if fitting else None


def could_be_degrees(x: np.ndarray, y: np.ndarray) -> bool:
    """Judged by the median, so that one mistyped position does not decide it."""
    return bool(np.median(np.abs(x)) <= 360 and np.median(np.abs(y)) <= 180)


def _polygon_runs(shapes: np.ndarray, numbers: np.ndarray, crs: Any, grid: Grid) -> np.ndarray:
    """Scan conversion by the even-odd rule. A centre on the border of two neighbours goes to exactly one."""
    rings, ring_owners = shapely.get_rings(shapes[numbers], return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    owners = numbers[ring_owners[ring]]
    x, y = to_pixels(corners[:, 0], corners[:, 1], crs, grid, owners)
    lost = np.isin(owners, owners[~(np.isfinite(x) & np.isfinite(y))])
    edges = np.flatnonzero((ring[:-1] == ring[1:]) & ~lost[1:])
    # Each edge runs downwards, so that two polygons which share it compute the same crossings.
    upper, lower = np.where(y[edges] <= y[edges + 1], (edges, edges + 1), (edges + 1, edges))
    edge, rows = _spread(_next_centre(y[upper], grid.height), _next_centre(y[lower], grid.height))
    upper, lower = upper[edge], lower[edge]
    crossings = x[upper] + (rows + 0.5 - y[upper]) * (x[lower] - x[upper]) / (y[lower] - y[upper])
    cols, places = _next_centre(crossings, grid.width), owners[upper]
    order = np.lexsort((cols, rows, places))
    enters, leaves = order[::2], order[1::2]
    return np.array([rows[enters], cols[enters], cols[leaves], places[enters]])[
        :, cols[enters] < cols[leaves]
    ]


def _line_runs(shapes: np.ndarray, numbers: np.ndarray, crs: Any, grid: Grid) -> np.ndarray:
    """A thin 8-connected chain for each line: one pixel in each row or column, whichever it crosses more of."""
    if not len(numbers):
        return np.empty((4, 0), np.int64)
    corners, line = shapely.get_coordinates(shapes[numbers], return_index=True)
    corners = np.array(to_pixels(corners[:, 0], corners[:, 1], crs, grid, line))
    finite = np.isfinite(corners).all(axis=0)
    edges = np.flatnonzero((line[:-1] == line[1:]) & finite[:-1] & finite[1:])
    starts, ends = corners[:, edges], corners[:, edges + 1]
    axes = np.abs(ends - starts).argmax(axis=0)
    start, end = np.choose(axes, starts), np.choose(axes, ends)
    # Only the stretch beside the grid is walked, so that the rest of a long line costs nothing.
    size = max(grid.width, grid.height) + 1
    edge, centres = _spread(
        _next_centre(np.minimum(start, end), size), _next_centre(np.maximum(start, end), size)
    )
    along = (centres + 0.5 - start[edge]) / (end - start)[edge]
    steps = starts[:, edge] + along * (ends - starts)[:, edge]
    steps[axes[edge], np.arange(len(edge))] = centres

    after = np.r_[np.flatnonzero(finite), edges[edge]]
    order = np.lexsort((np.r_[np.full(finite.sum(), -1), along], after))
    cols, rows = (
        np.floor(np.hstack([corners[:, finite], steps])[:, order]).clip(-2, size).astype(np.int64)
    )
    rows, cols, places = _thinned(np.array([rows, cols, numbers[line[after[order]]]]))
    return np.unique(
        np.array([rows, cols, cols + 1, places])[:, grid.window.holds(rows, cols)], axis=1
    )


def _thinned(chain: np.ndarray) -> np.ndarray:
    """Rows, columns and places, without the pixels that fill the corner between two diagonal neighbours."""
    chain = chain[:, np.diff(chain, prepend=-3).any(axis=0)]
    at, corner = np.arange(chain.shape[1]), np.zeros(chain.shape[1], bool)
    corner[1:-1] = (np.abs(chain[:, 2:] - chain[:, :-2]).T == (1, 1, 0)).all(axis=1)
    # On a staircase every pixel is such a corner, and every other one must stay.
    return chain[:, (at - np.maximum.accumulate(np.where(corner, 0, at))) % 2 == 0]


def _next_centre(positions: np.ndarray, size: int) -> np.ndarray:
    """The first pixel whose centre is at or past each position, within 0 to `size`."""
    return np.ceil(positions - 0.5).clip(0, size).astype(np.int64)


def _spread(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every integer of every range, each with the number of its range."""
    lengths = ends - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (ends - lengths.cumsum())[owners]


def _boxes(runs: np.ndarray) -> np.ndarray:
    rows, starts, ends, places = runs[:, np.argsort(runs[3])]
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    least, most = np.minimum.reduceat, np.maximum.reduceat
    return np.column_stack(
        [least(rows, firsts), least(starts, firsts), most(rows, firsts) + 1, most(ends, firsts)]
    )
