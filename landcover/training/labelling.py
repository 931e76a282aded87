"""Which class and place an object takes from the labels on it, and which places must be held out together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.core.legend import MAX_CLASSES

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels, PlacedLabels

# Points count as clustered when the typical distance to the nearest other is under this share of a random scatter's.
_CLUSTERED = 0.5
_MOSTLY = 0.75  # of the places: with so many points, a few polygons or lines added as fixes change nothing
_LEAST_SPACING = (
    3.0  # pixels; points on adjacent pixels are never independent, however small their extent
)
BLOCK = 64  # pixels a side of what is held out together where labels form no places of their own


class Votes(NamedTuple):
    """How many labelled pixels of each class and place lie in each object."""

    objects: np.ndarray
    classes: np.ndarray
    places: np.ndarray
    pixels: np.ndarray

    @classmethod
    def tally(
        cls,
        objects: np.ndarray,
        classes: np.ndarray,
        places: np.ndarray,
        pixels: np.ndarray | int = 1,
    ) -> Votes:
        order = np.lexsort((places, classes, objects))
        keys = np.array([objects, classes, places], np.int64)[:, order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1).any(0))
        totals = (
            np.add.reduceat(np.broadcast_to(pixels, len(order))[order], firsts)
            if len(order)
            else firsts
        )
        return cls._make((*keys[:, firsts], totals))

    def take(self, rows: np.ndarray) -> Votes:
        return Votes(*(column[rows] for column in self))

    def winners(self) -> Votes:
        """One row for each object that any label touches: the class with most of its pixels, and its largest place."""
        order = np.lexsort((-self.pixels, self.classes, -self._class_totals(), self.objects))
        return self.take(order[np.diff(self.objects[order], prepend=-1) > 0])

    def tied(self) -> np.ndarray:
        """For each of the `winners`, whether another class has as many pixels, so that it must not be learned from."""
        winners, totals = self.winners(), self._class_totals()
        owners = np.searchsorted(winners.objects, self.objects)
        won = self.classes == winners.classes[owners]
        most = np.bincount(owners, self.pixels * won, len(winners.objects))
        return np.isin(winners.objects, self.objects[~won & (totals == most[owners])])

    def _class_totals(self) -> np.ndarray:
        """For each row, its class's pixels in its object."""
        pairs = np.unique(self.objects * MAX_CLASSES + self.classes, return_inverse=True)[1]
        return np.bincount(pairs, self.pixels)[pairs]


def group_places(labels: Labels, placed: Sequence[PlacedLabels]) -> tuple[np.ndarray | None, bool]:
    """A group for each place, or None where each is its own; and whether the labels are hand-picked patches.

    Patches, unlike points scattered over the map or labels that cover it, show only the pure insides of a few places.
    Only the places on the grids of `placed` are judged.
    """
    placed = [on for on in placed if len(on.boxes)]
    if labels.places is None:
        return None, False
    if labels.kind == "polygons" and (labels.places.geom_type == "Point").mean() < _MOSTLY:
        distinct = [np.unique(on.boxes, axis=0) for on in placed]
        covered = sum((boxes[:, 2:] - boxes[:, :2]).prod(1, float).sum() for boxes in distinct)
        return None, bool(covered < sum(_spanned(on.boxes) for on in placed) / 2)
    from scipy.spatial import KDTree

    spacings, pairs, blocks = [], [], np.full(len(labels.places), -1)
    for index, on in enumerate(placed):
        pixels = on.pixels(on.grid.window)
        if not len(pixels.rows):
            continue
        # A polygon or line among the points counts as its first pixel.
        owners, starts = np.unique(pixels.places, return_index=True)
        rows, cols = pixels.rows[starts], pixels.cols[starts]
        points, firsts, numbers = np.unique(np.c_[rows, cols], True, True, axis=0)
        tree, places = KDTree(points), owners[firsts]
        # At random, the median distance to the nearest point is sqrt(ln 2 / (π density)) (Clark and Evans 1954).
        at_random = max(
            math.sqrt(math.log(2) * _spanned(on.boxes) / (math.pi * len(points))), _LEAST_SPACING
        )
        blocks[owners] = (index << 40) + (rows.astype(np.int64) // BLOCK << 20) + cols // BLOCK
        spacings.append(tree.query(points, [2])[0] / at_random)
        pairs += [
            places[tree.query_pairs(1.5 * at_random, output_type="ndarray")],
            np.c_[owners, places[numbers.ravel()]],
        ]
    if not spacings or np.median(np.concatenate(spacings)) >= _CLUSTERED:
        return None, False
    clusters = link(len(labels.places), *np.concatenate(pairs).T)
    largest = labels.places["class_index"].to_numpy()[clusters == np.bincount(clusters).argmax()]
    # One great cluster of many classes is no patch, but a survey of a valley, a road or a few separate sites.
    if len(largest) > np.count_nonzero(blocks >= 0) / 4 and np.bincount(largest).max() < 0.9 * len(
        largest
    ):
        return np.unique(blocks, return_inverse=True)[1], False
    return clusters, True


def _spanned(boxes: np.ndarray) -> float:
    """The pixels in the box around all `boxes`, less the outer fiftieth, so that a stray one does not count."""
    start, end = (
        np.percentile(boxes[:, :2], 2, 0, method="lower"),
        np.percentile(boxes[:, 2:], 98, 0, method="higher"),
    )
    return float((end - start).prod(dtype=float))


def link(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number `count` items so that each of `first` shares its number with the matching one of `second`."""
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(
        coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    )[1]
