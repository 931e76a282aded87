"""Splitting features into valid single polygons, lines and points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely


class Parts(NamedTuple):
    """The single shapes that features are made of."""

    shapes: np.ndarray
    features: np.ndarray  # the position of each shape's feature, in rising order
    repaired: np.ndarray  # whether each feature had an invalid polygon


def split_features(geometry: np.ndarray) -> Parts:
    """Return the parts of each feature, in two dimensions. An unusable feature has none."""
    feature_numbers = np.arange(len(geometry))
    shapes, features = _single_parts(geometry, feature_numbers)
    corners, owners = shapely.get_coordinates(shapes, return_index=True)
    is_finite = np.ones(len(shapes), bool)
    is_finite[owners[~np.isfinite(corners).all(axis=1)]] = False
    shapes = shapely.force_2d(shapes[is_finite])
    features = features[is_finite]

    is_ring = shapely.get_type_id(shapes) == shapely.GeometryType.LINEARRING
    shapes[is_ring] = [shapely.LineString(ring) for ring in shapes[is_ring]]
    invalid = ~shapely.is_valid(shapes)
    is_polygon = shapely.get_dimensions(shapes) == 2
    repaired = np.isin(feature_numbers, features[invalid & is_polygon])
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return Parts(*_single_parts(shapes, features), repaired)


def _single_parts(shapes: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Collections may lie within collections.
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, owners = shapely.get_parts(shapes, return_index=True)
        features = features[owners]
    present = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    return shapes[present], features[present]
