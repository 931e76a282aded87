"""Which class an object takes from the labels on it, and which labels are held out together.

A "place" is one row of `Labels.places`: a single point, line or polygon.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.core.legend import MAX_CLASSES
from landcover.training.label_design import HAND_PICKED, SCATTERED, LabelDesign

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels, PlacedLabels

BLOCK = 64  # pixels a side of what is held out together where the labels form no natural groups
# Points are clustered if the median distance to the nearest one is under this share of the
# distance in a random scatter.
_CLUSTERED = 0.5
_MOSTLY_POINTS = 0.75  # with this share of points, a few added polygons or lines change nothing
_MIN_SPACING = 3.0  # pixels; points on adjacent pixels are never independent
_SMALL_SITE = 7  # pixels a side of a label's bounding box
_PIXELS_PER_SAMPLE = 4  # in an object of the default size
_FEW_POINTS = 20  # in the largest class
_EVEN_COUNTS = 1.25  # the ratio of the largest class to the smallest


class Votes(NamedTuple):
    """How many labelled pixels each object has, in a row for each object, class and place."""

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
        """Add up the `pixels` of the rows that have the same object, class and place."""
        order = np.lexsort((places, classes, objects))
        keys = np.array([objects, classes, places], np.int64)[:, order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
        totals = np.add.reduceat(np.broadcast_to(pixels, len(order))[order], firsts)
        objects, classes, places = keys[:, firsts]
        return cls(objects, classes, places, totals)

    def take(self, rows: np.ndarray) -> Votes:
        """Return the rows that a mask or an array of indices selects."""
        return Votes(*(column[rows] for column in self))

    def winners(self) -> Votes:
        """Return one row for each object: its majority class, and that class's largest place."""
        order = np.lexsort((-self.pixels, self.classes, -self._class_totals(), self.objects))
        is_first = np.diff(self.objects[order], prepend=-1) > 0
        return self.take(order[is_first])

    def tied(self) -> np.ndarray:
        """Return, for each of the `winners`, whether another class has as many pixels."""
        winners = self.winners()
        winner_of_row = np.searchsorted(winners.objects, self.objects)
        won = self.classes == winners.classes[winner_of_row]
        winning_totals = np.bincount(winner_of_row, self.pixels * won, len(winners.objects))
        equals_winner = ~won & (self._class_totals() == winning_totals[winner_of_row])
        return np.isin(winners.objects, self.objects[equals_winner])

    def _class_totals(self) -> np.ndarray:
        """Return, for each row, the pixels of its class in its object."""
        _, pairs = np.unique(self.objects * MAX_CLASSES + self.classes, return_inverse=True)
        return np.bincount(pairs, self.pixels)[pairs]


class Grouping(NamedTuple):
    """How the labels lie on the map."""

    clusters: np.ndarray | None  # a group for each place, or None if each is a group of its own
    design: LabelDesign
    is_survey: bool = False  # whether the points lie densely in a part of the map
    hand_picked: bool = False  # whether their score cannot stand for the map
    small_sites: bool = False


def group_labels(labels: Labels, placed: Sequence[PlacedLabels]) -> Grouping:
    """Find clusters of points, and decide whether the labels are scattered or hand-picked.

    `placed` holds the labels on each scene's grid. Labels off those grids are not judged. Nor are
    suggested points, which lie apart however the user's own labels were picked.
    """
    if not labels.answers or labels.places is None:
        return _group_own_labels(labels, placed)
    is_suggested = labels.places["suggested"].to_numpy()
    only_suggested = Grouping(None, SCATTERED, hand_picked=True, small_sites=True)
    if is_suggested.all():
        return only_suggested
    own_labels = labels.take(np.flatnonzero(~is_suggested))
    own_placed = [own_labels.on(on_scene.grid) for on_scene in placed]
    own_boxes = np.concatenate([on_scene.boxes for on_scene in own_placed])
    if not len(own_boxes):
        return only_suggested

    grouping = _group_own_labels(own_labels, own_placed)
    if grouping.clusters is not None:
        clusters = grouping.clusters.max() + 1 + np.arange(len(is_suggested))
        clusters[~is_suggested] = grouping.clusters
        grouping = grouping._replace(clusters=clusters)
    # Training follows the labels that give it most of its samples.
    own_samples = np.maximum(_box_areas(own_boxes) / _PIXELS_PER_SAMPLE, 1).sum()
    if is_suggested.sum() > own_samples:
        return grouping._replace(design=SCATTERED, small_sites=True)
    return grouping


def _group_own_labels(labels: Labels, placed: Sequence[PlacedLabels]) -> Grouping:
    grouping = _group_places(labels, placed)
    return grouping._replace(
        hand_picked=grouping.design.hand_picked or _are_picked_by_class(labels),
        small_sites=_has_small_sites(placed),
    )


def _are_picked_by_class(labels: Labels) -> bool:
    """Tell whether points are a few of each class, or about as many of each.

    A random sample has many points of the common classes, and few of the rare ones.
    """
    if labels.places is None or (labels.places.geom_type == "Point").mean() < _MOSTLY_POINTS:
        return False
    _, counts = np.unique(labels.places["class_index"], return_counts=True)
    return bool(counts.max() <= _FEW_POINTS or counts.max() <= _EVEN_COUNTS * counts.min())


def _group_places(labels: Labels, placed: Sequence[PlacedLabels]) -> Grouping:
    placed = [on_scene for on_scene in placed if len(on_scene.boxes)]
    if labels.places is None:  # a class raster
        return Grouping(None, SCATTERED)
    point_share = (labels.places.geom_type == "Point").mean()
    if labels.kind == "polygons" and point_share < _MOSTLY_POINTS:
        return Grouping(None, _design_of_polygons(placed))
    return _group_points(labels.places["class_index"].to_numpy(), placed)


def _has_small_sites(placed: Sequence[PlacedLabels]) -> bool:
    """Return whether a typical label is small, as it is where the land's patches are small."""
    boxes = np.concatenate([on_scene.boxes for on_scene in placed])
    return bool(np.median(np.sqrt(_box_areas(boxes))) < _SMALL_SITE)


def link(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give each of `count` items a group, so that `first[i]` and `second[i]` are in the same."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    _, groups = csgraph.connected_components(graph)
    return groups


def _design_of_polygons(placed: Sequence[PlacedLabels]) -> LabelDesign:
    """Polygons are hand-picked if they cover under half of the area that they span."""
    covered = sum(_box_areas(np.unique(on_scene.boxes, axis=0)).sum() for on_scene in placed)
    spanned = sum(_spanned_area(on_scene.boxes) for on_scene in placed)
    return HAND_PICKED if covered < spanned / 2 else SCATTERED


def _group_points(classes: np.ndarray, placed: Sequence[PlacedLabels]) -> Grouping:
    """Points are hand-picked if they lie in clusters. `classes` holds the class of each place."""
    from scipy.spatial import KDTree

    spacings = []  # to the nearest point, relative to a random scatter
    pairs = []  # of places that belong to one cluster
    blocks = np.full(len(classes), -1)
    for scene_index, on_scene in enumerate(placed):
        pixels = on_scene.pixels(on_scene.grid.window)
        if not len(pixels.rows):
            continue
        # A polygon or a line among the points counts as its first pixel.
        places, starts = np.unique(pixels.places, return_index=True)
        rows = pixels.rows[starts]
        cols = pixels.cols[starts]
        block_rows = rows.astype(np.int64) // BLOCK
        blocks[places] = (scene_index << 40) + (block_rows << 20) + cols // BLOCK

        points, firsts, point_of_place = np.unique(
            np.column_stack([rows, cols]), return_index=True, return_inverse=True, axis=0
        )
        place_of_point = places[firsts]
        random_spacing = _random_spacing(len(points), _spanned_area(on_scene.boxes))
        tree = KDTree(points)
        distances, _ = tree.query(points, k=[2])
        spacings.append(distances / random_spacing)
        pairs.append(place_of_point[tree.query_pairs(1.5 * random_spacing, output_type="ndarray")])
        pairs.append(np.column_stack([places, place_of_point[point_of_place.ravel()]]))
    if not spacings or np.median(np.concatenate(spacings)) >= _CLUSTERED:
        return Grouping(None, SCATTERED)

    clusters = link(len(classes), *np.concatenate(pairs).T)
    # One very large cluster of many classes is a survey of a valley or a road, and not a patch.
    in_largest = classes[clusters == np.bincount(clusters).argmax()]
    is_very_large = len(in_largest) > np.count_nonzero(blocks >= 0) / 4
    is_mixed = np.bincount(in_largest).max() < 0.9 * len(in_largest)
    if is_very_large and is_mixed:
        _, block_numbers = np.unique(blocks, return_inverse=True)
        return Grouping(block_numbers, SCATTERED, is_survey=True)
    return Grouping(clusters, HAND_PICKED)


def _random_spacing(points: int, area: float) -> float:
    """Return the median distance to the nearest point in a random scatter (Clark, Evans 1954)."""
    return max(math.sqrt(math.log(2) * area / (math.pi * points)), _MIN_SPACING)


def _box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the pixels in each row of (top, left, bottom, right)."""
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1, dtype=float)


def _spanned_area(boxes: np.ndarray) -> float:
    """Return the pixels in the box around all `boxes`. The outer 2% do not count, being strays."""
    start = np.percentile(boxes[:, :2], 2, axis=0, method="lower")
    end = np.percentile(boxes[:, 2:], 98, axis=0, method="higher")
    return float((end - start).prod(dtype=float))
