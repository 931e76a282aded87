"""Which class and place an object takes from the labels on it, and which places must be held out together."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from landcover.io.labels import Labels

# Points count as clustered when the typical distance to the nearest other is under this share of a random scatter's.
_CLUSTERED = 0.5


class Votes(NamedTuple):
    """How many labelled pixels of each class and place lie in each object."""

    objects: np.ndarray
    classes: np.ndarray
    places: np.ndarray
    pixels: np.ndarray

    @classmethod
    def count(cls, objects: np.ndarray, classes: np.ndarray, places: np.ndarray, pixels: np.ndarray | int = 1) -> Votes:
        order = np.lexsort((places, classes, objects))
        keys = np.array([objects, classes, places], np.int64)[:, order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1).any(0))
        totals = np.add.reduceat(np.broadcast_to(pixels, len(order))[order], firsts) if len(order) else firsts
        return cls(*keys[:, firsts], totals)

    def take(self, rows: np.ndarray) -> Votes:
        return Votes(*(column[rows] for column in self))

    def winners(self) -> Votes:
        """One row for each object that any label touches: the class and place with most of its pixels."""
        order = np.lexsort((-self.pixels, self.objects))
        return self.take(order[np.diff(self.objects[order], prepend=-1) > 0])


def group_places(labels: Labels) -> tuple[np.ndarray | None, bool]:
    """A group for each place, or None where each is its own; and whether the labels are hand-picked patches.

    Patches, unlike points scattered over the map or labels that cover it, show only the pure insides of a few places.
    """
    if labels.places is None:
        return None, False
    import shapely

    shapes = labels.places.geometry.to_numpy()
    if labels.kind == "polygons":
        return None, bool(shapely.area(shapes).sum() < shapely.box(*shapely.total_bounds(shapes)).area / 2)
    from scipy.spatial import KDTree

    points = shapely.get_coordinates(shapes)
    if labels.places.crs and labels.places.crs.is_geographic:
        points[:, 0] *= np.cos(np.radians(points[:, 1].mean()))
    tree = KDTree(points)
    # At random, the median distance to the nearest point is sqrt(ln 2 / (π density)) (Clark and Evans 1954).
    at_random = math.sqrt(math.log(2) * np.ptp(points, axis=0).prod() / (math.pi * len(points)))
    if np.median(tree.query(points, [2])[0]) >= _CLUSTERED * at_random:
        return None, False
    return link(len(points), *tree.query_pairs(1.5 * at_random, output_type="ndarray").T), True


def link(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number `count` items so that each of `first` shares its number with the matching one of `second`."""
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(coo_array((np.ones(len(first), bool), (first, second)), (count, count)))[1]
