"""A study area and the footprints of scenes, in longitude and latitude."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from landcover.errors import InputError
from landcover.io.polygons import states_crs, with_short_edges
from landcover.io.projecting import WGS84, could_be_degrees
from landcover.io.study_area import StudyArea, read_shapes

_WORLD = shapely.box(-180, -90, 180, 90)
_MOST_VERTICES_SENT = 100  # few enough for the address of a GET request
_MOST_BOXES_JOINED = 1000  # joining more is slow, and seldom gives few vertices
_FINEST_STEP = 1 / 64  # in degrees, which is under 2 km


class Place:
    """The polygons of a study area, cut at the antimeridian."""

    def __init__(self, area: StudyArea) -> None:
        self.notes: list[str] = []
        shapes = read_shapes(area)
        if not states_crs(shapes):
            if not could_be_degrees(shapely.get_coordinates(shapes.to_numpy())):
                raise InputError(
                    f"The CRS of the study area {area} is not stated, and its coordinates are not "
                    "longitude and latitude. Save the polygons with their CRS."
                )
            shapes = shapes.set_crs(WGS84, allow_override=True)
            self.notes.append(f"The CRS of {area} is taken as longitude and latitude.")
        if shapes.crs.is_projected:
            shapes = with_short_edges(shapes)
        elif not shapes.crs.is_geographic:
            raise InputError(
                f"The CRS of the study area {area} has no place on the Earth. Assign the right one."
            )
        shapes = shapes.to_crs(WGS84)
        is_placed = np.isfinite(shapes.bounds).all(axis=1)
        self._polygons = polygons_in_world(shapes[is_placed].to_numpy())
        if not len(self._polygons):
            raise InputError(
                f"There are no polygons in the study area {area} that can be placed on the Earth. "
                "Draw its outline, with longitude as x and latitude as y."
            )
        shapely.prepare(self._polygons)
        self._index = shapely.STRtree(self._polygons)

    def __str__(self) -> str:
        west, south, east, north = shapely.total_bounds(self._polygons)
        return f"longitude {west:.2f} to {east:.2f}, latitude {south:.2f} to {north:.2f}"

    def outline(self) -> dict[str, Any]:
        """Return a GeoJSON geometry of few vertices that covers the area, to send to a server.

        It joins the polygons' bounding boxes, which are widened to ever coarser steps.
        """
        bounds = shapely.bounds(self._polygons)
        step = _FINEST_STEP
        while True:
            widened = np.hstack([np.floor(bounds[:, :2] / step), np.ceil(bounds[:, 2:] / step)])
            boxes = shapely.box(*np.unique(widened * step, axis=0).T)
            if len(boxes) <= _MOST_BOXES_JOINED:
                outline = shapely.union_all(boxes).intersection(_WORLD).simplify(0)
                if shapely.get_num_coordinates(outline) <= _MOST_VERTICES_SENT:
                    return shapely.geometry.mapping(shapely.orient_polygons(outline))
            step *= 2

    def meets(self, footprint: shapely.Geometry) -> bool:
        """Tell whether a footprint reaches any of the polygons."""
        near = self._polygons[self._index.query(footprint)]
        return bool(shapely.intersects(near, footprint).any())

    def share_outside(self, footprints: Sequence[shapely.Geometry]) -> float:
        """Return about which share of the area, from 0 to 1, lies in none of the footprints."""
        covered = shapely.union_all(footprints)
        shapely.prepare(covered)
        partly_outside = self._polygons[~shapely.covers(covered, self._polygons)]
        outside = shapely.difference(partly_outside, covered)
        return float(shapely.area(outside).sum() / shapely.area(self._polygons).sum())


def footprint_of(geometry: dict[str, Any] | None) -> shapely.Geometry:
    """Convert an item's GeoJSON geometry. One that has no polygon may lie anywhere."""
    if not geometry:
        return _WORLD
    polygons = polygons_in_world(np.array([shapely.geometry.shape(geometry)]))
    return shapely.union_all(polygons) if len(polygons) else _WORLD


def polygons_in_world(shapes: np.ndarray) -> np.ndarray:
    """Return the polygons among shapes in degrees, as valid single parts from -180 to 180.

    A polygon with corners at 179 and -179 crosses the antimeridian, as does one that runs to 181.
    """
    polygons = _single_polygons(shapely.force_2d(shapes))
    west, _, east, _ = shapely.bounds(polygons).T
    for index in np.flatnonzero(east - west > 180):
        polygons[index] = _the_short_way_round(polygons[index])
    polygons = _single_polygons(shapely.make_valid(polygons))
    is_inside = shapely.covers(_WORLD, shapely.envelope(polygons))
    pieces = [
        translate(polygon, xoff=turn).intersection(_WORLD)
        for polygon in polygons[~is_inside]
        for turn in (-360, 0, 360)
    ]
    return _single_polygons(np.array([*polygons[is_inside], *pieces], dtype=object))


def _the_short_way_round(polygon: shapely.Polygon) -> shapely.Polygon:
    """Count longitudes from 0 to 360, if that makes the polygon less than half the world wide."""
    corners = shapely.get_coordinates(polygon)
    corners[:, 0] %= 360
    if 0 < np.ptp(corners[:, 0]) < 180:
        return shapely.set_coordinates(polygon, corners)
    return polygon


def _single_polygons(shapes: np.ndarray) -> np.ndarray:
    parts = shapely.get_parts(shapely.get_parts(shapes))  # a collection may hold a multipolygon
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    return parts[is_polygon & ~shapely.is_empty(parts)]
