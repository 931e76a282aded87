"""Where scenes lie, and which of them touch, in any CRS and at any pixel size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.warp import transform

from landcover.core.grid import Grid, is_on_earth, place_on
from landcover.core.scene import Metadata

# The columns and rows of points around a grid, as shares of its width and height.
_OUTLINE = shapely.get_coordinates(shapely.box(0, 0, 1, 1).segmentize(1 / 8))
_NEAR_DEGREES = 1  # scenes of one day that are this near to each other are from one overpass


class Footprint(NamedTuple):
    """Where and when a scene was imaged."""

    name: str
    grid: Grid
    date: str | None  # YYYY-MM-DD, or only YYYY
    product: str = ""  # see `product_of`

    @property
    def has_day(self) -> bool:
        return self.date is not None and len(self.date) > len("YYYY")

    @property
    def has_position(self) -> bool:
        return bool(self.grid.crs) or not self.grid.transform.is_identity


def product_of(metadata: Metadata) -> str:
    """Return the sensor, level and units. Scenes of one day that differ in them are two images."""
    return f"{metadata.sensor} {metadata.level} {metadata.units}"


def dates_differ(first: Footprint, second: Footprint) -> bool:
    """Tell whether two scenes state dates that cannot be the same day."""
    if first.date is None or second.date is None:
        return False
    return not (first.date.startswith(second.date) or second.date.startswith(first.date))


def touching_pairs(footprints: Sequence[Footprint]) -> list[tuple[int, int]]:
    """Return the pairs of indexes of the scenes whose bounds overlap or abut, in rising order."""
    pairs: set[tuple[int, int]] = set()
    by_crs = _indexes_by_crs(footprints)
    for indexes in by_crs.values():
        boxes = [_box_with_margin(footprints[index].grid) for index in indexes]
        hits = shapely.STRtree(boxes).query(boxes)
        pairs.update((first, second) for first, second in np.take(indexes, hits).T.tolist())
    if len(by_crs) > 1:
        boxes_in_degrees = _boxes_in_degrees(footprints)
        tree = shapely.STRtree(boxes_in_degrees)
        turned = shapely.transform(boxes_in_degrees, lambda points: np.add(points, (360, 0)))
        hits = np.hstack([tree.query(boxes_in_degrees), tree.query(turned)])
        for first, second in np.sort(hits, axis=0).T.tolist():
            if footprints[first].grid.crs != footprints[second].grid.crs:
                pairs.add((first, second))
    return sorted((first, second) for first, second in pairs if first < second)


def shared_land(grid: Grid, other: Grid) -> shapely.Geometry:
    """Return the part of `grid` that `other` covers. Its x are columns, and its y are rows."""
    window = place_on(grid, other)
    if window:  # the usual case, and much quicker
        top, left, bottom, right = window.intersect(grid.window)
        return shapely.box(left, top, right, bottom)
    x, y = _outline(other)
    if grid.crs != other.crs:
        x, y = np.asarray(transform(other.crs, grid.crs, x, y))
    if not np.isfinite(x + y).all():
        return shapely.Polygon()
    # Rounding keeps grids that only abut from sharing a sliver.
    outline = shapely.Polygon(np.column_stack(~grid.transform * (x, y)).round(2))
    return shapely.make_valid(outline).intersection(shapely.box(0, 0, grid.width, grid.height))


def overpasses(footprints: Sequence[Footprint]) -> Iterator[list[str]]:
    """Yield the names of each group of nearby scenes that state one day and one product."""
    by_day = defaultdict(list)
    for footprint in footprints:
        if footprint.has_day and is_on_earth(footprint.grid.crs):
            by_day[footprint.date, footprint.product].append(footprint)
    for of_one_day in by_day.values():
        if len(of_one_day) == 1:
            continue
        boxes = _boxes_in_degrees(of_one_day)
        tree = shapely.STRtree(boxes)
        grown = shapely.envelope(shapely.buffer(boxes, _NEAR_DEGREES / 2, quad_segs=1))
        for region in shapely.get_parts(shapely.union_all(grown)):
            yield sorted(of_one_day[index].name for index in tree.query(region, "intersects"))


def _indexes_by_crs(footprints: Sequence[Footprint]) -> dict[CRS | None, list[int]]:
    by_crs: dict[CRS | None, list[int]] = defaultdict(list)
    for index, footprint in enumerate(footprints):
        if footprint.has_position:
            # Two spellings of one CRS are equal, but have different hashes.
            crs = footprint.grid.crs
            if crs not in by_crs:
                crs = next((known for known in by_crs if known == crs), crs)
            by_crs[crs].append(index)
    return by_crs


def _box_with_margin(grid: Grid) -> shapely.Polygon:
    return shapely.box(*grid[grid.window.pad(1)].bounds)


def _outline(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    cols, rows = (_OUTLINE * (grid.width, grid.height)).T
    x, y = np.asarray(grid.transform * (cols, rows))
    return x, y


def _boxes_in_degrees(footprints: Sequence[Footprint]) -> np.ndarray:
    """Return each scene's bounds, or None. Those that cross the antimeridian run past 180°."""
    boxes = np.full(len(footprints), None)
    for crs, indexes in _indexes_by_crs(footprints).items():
        if not is_on_earth(crs):
            continue
        x, y = np.hstack([_outline(footprints[index].grid) for index in indexes])
        degrees = np.reshape(transform(crs, "EPSG:4326", x, y), (2, len(indexes), -1))
        for index, longitudes, latitudes in zip(indexes, *degrees, strict=True):
            if not np.isfinite(longitudes + latitudes).all():
                continue
            if np.ptp(longitudes) > 180:
                longitudes = longitudes % 360
            boxes[index] = shapely.box(
                longitudes.min(), latitudes.min(), longitudes.max(), latitudes.max()
            )
    return boxes
