"""Turning features as they were drawn into valid single polygons and points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely


class Parts(NamedTuple):
    shapes: np.ndarray
    features: np.ndarray  # the position of each shape's feature, in rising order
    repaired: np.ndarray  # whether each feature was invalid
    has_lines: np.ndarray  # whether each feature had a line, which is left out


def split_features(geometry: np.ndarray) -> Parts:
    """The polygons and points of each feature. A feature with nothing usable has no part."""
    shapes, features = _single_parts(geometry, np.arange(len(geometry)))
    corners, owners = shapely.get_coordinates(shapes, return_index=True)
    lines = shapely.get_dimensions(shapes) == 1
    has_lines = np.isin(np.arange(len(geometry)), features[lines])
    keep = ~lines
    keep[owners[~np.isfinite(corners).all(axis=1)]] = False
    shapes, features = shapely.force_2d(shapes[keep]), features[keep]

    invalid = ~shapely.is_valid(shapes)
    repaired = np.isin(np.arange(len(geometry)), features[invalid])
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return Parts(*_single_parts(shapes, features), repaired, has_lines)


def _single_parts(shapes: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():  # collections may nest
        shapes, owners = shapely.get_parts(shapes, return_index=True)
        features = features[owners]
    present = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    return shapes[present], features[present]
