"""The last step for a tile: each pixel takes its object's class, and the tile is counted."""

from __future__ import annotations

import numpy as np

from landcover.assessment.areas import OBSCURED, ClassAreas
from landcover.core.grid import Window
from landcover.core.scene import Scene, Status
from landcover.core.stripes import MAX_GAP, count_stripes, find_gaps
from landcover.features import Objects
from landcover.mapping import smoothing
from landcover.mapping.classified_tile import (
    ACROSS_GAP,
    FROM_DATE,
    ClassifiedObjects,
    ClassifiedTile,
    TileCounts,
)
from landcover.mapping.detail import most_probable


def paint(
    scene: Scene, tile: Window, objects: Objects, classified: ClassifiedObjects, fill_gaps: bool
) -> ClassifiedTile:
    """Give each pixel of `tile` that lies in the study area the most probable class of its object.

    `objects` and `classified` cover the tile with its halo. With `fill_gaps`, pixels in SLC-off
    gaps take their probabilities from the objects on both sides.
    """
    core = tile.within(classified.window)
    inside = scene.inside(tile)
    status = objects.patch.status[core]
    in_gap = find_gaps(objects.patch.status)[core] & inside

    rows = np.where(inside, classified.labels[core], np.int32(-1))
    probabilities = classified.probabilities
    filled = ((status == np.uint8(Status.FILLED)) & inside) * np.uint8(FROM_DATE)
    filled_pixels = int(np.count_nonzero(filled))
    predicted_pixels = 0
    if scene.parts:
        is_predicted = (status == np.uint8(Status.PREDICTED)) & inside
        filled[is_predicted] = FROM_DATE
        predicted_pixels = int(np.count_nonzero(is_predicted))
    # The appended value is the one that a row of -1 takes.
    is_unfamiliar = np.append(classified.familiarity < 1, False).take(rows)

    gaps = None
    if fill_gaps:
        gaps = np.zeros(classified.window.shape, bool)
        gaps[core] = in_gap
        of_gaps = smoothing.fill_gaps(classified.labels, gaps, probabilities, MAX_GAP)
        new_rows = len(probabilities) + np.arange(len(of_gaps))
        rows[in_gap] = np.where(np.isnan(of_gaps[:, 0]), -1, new_rows)
        probabilities = np.vstack([probabilities, of_gaps])
        filled[in_gap & (rows >= 0)] = ACROSS_GAP

    classes = np.append(most_probable(probabilities).view(np.int8), np.int8(-1)).take(rows)
    hectares = scene.grid.pixel_hectares(tile)
    halo_corner = (classified.window.top - tile.top, classified.window.left - tile.left)
    counts = TileCounts(
        areas=ClassAreas.count(classes, inside, hectares, probabilities.shape[1]),
        obscured=_count_obscured(status, in_gap, inside & (classes < 0), hectares),
        objects=_count_centres(objects.centres + halo_corner, inside),
        stripe_pixels=count_stripes(in_gap),
        imaged_pixels=int(np.count_nonzero((status != np.uint8(Status.FILL)) & inside)),
        unfamiliar_pixels=int(np.count_nonzero(is_unfamiliar)),
        filled_pixels=filled_pixels,
        predicted_pixels=predicted_pixels,
    )
    return ClassifiedTile(
        window=tile,
        classes=classes,
        objects=classified,
        rows=rows,
        probabilities=probabilities,
        gaps=gaps,
        filled=filled,
        counts=counts,
    )


def _count_centres(centres: np.ndarray, inside: np.ndarray) -> int:
    """Count the (n, 2) centres that lie on a true pixel of `inside`."""
    rows, cols = centres.T
    in_tile = Window(0, 0, *inside.shape).holds(rows, cols)
    return int(np.count_nonzero(inside[rows[in_tile].astype(int), cols[in_tile].astype(int)]))


def _count_obscured(
    status: np.ndarray, in_gap: np.ndarray, unmapped: np.ndarray, hectares: np.ndarray | float
) -> ClassAreas:
    """Count the `unmapped` pixels that lie under cloud or shadow, and those in gaps."""
    cloud = unmapped & ((status == np.uint8(Status.CLOUD)) | (status == np.uint8(Status.SHADOW)))
    obscured = cloud | (unmapped & in_gap)
    if isinstance(hectares, np.ndarray):
        hectares = hectares[obscured]
    reasons = np.where(cloud[obscured], 0, 1)  # indices in OBSCURED
    return ClassAreas.count(reasons, None, hectares, len(OBSCURED))
