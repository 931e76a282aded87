"""The halo: the margin read around a tile, so that its objects are those of the whole scene."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.scene import Scene
from landcover.core.stripes import MAX_GAP
from landcover.features import Feature, Objects
from landcover.features.objects import SURROUNDINGS_REACH
from landcover.mapping import detail
from landcover.mapping.smoothing import REACH_IN_DEVIATIONS
from landcover.model import Calibration, Model
from landcover.segmentation import Segmenter


class Reach(NamedTuple):
    """The settings that make a pixel's class depend on the land around it."""

    smoothing: float = 0
    keep_detail: bool = False
    fill_gaps: bool = False

    @property
    def context(self) -> int:
        """Pixels from an object's centre to the farthest centre whose features affect its class."""
        pixels = math.ceil(REACH_IN_DEVIATIONS * self.smoothing)
        if self.keep_detail:
            pixels += detail.SUPPORT_REACH
        return pixels

    @property
    def sight(self) -> int:
        """Pixels from an object's centre to the farthest pixel whose spectrum affects its class."""
        if self.keep_detail:
            return max(self.context, detail.SUPPORT_REACH + detail.RAY_REACH)
        return self.context


def halo(segmenter: Segmenter, features: Sequence[Feature], reach: Reach) -> int:
    """Return the margin, in pixels, that a tile needs to get the classes of the whole scene.

    From a pixel it goes across a gap, to the centre of its object, and on to the objects and pixels
    that affect its class. The chain of merges that shapes an object has no fixed end, but dies out
    within an object's longest side. The farthest objects may be cut short, since their weight in
    smoothing falls to zero.
    """
    to_centre = segmenter.max_side // 2
    margin = max(to_centre + reach.context, to_centre + segmenter.max_side, reach.sight + 1)
    if any(feature.of_surroundings for feature in features):
        margin = max(margin, to_centre + reach.context + SURROUNDINGS_REACH)
    if reach.fill_gaps:
        margin += MAX_GAP
    return margin


def segmented_window(tile: Window, segmenter: Segmenter, reach: Reach) -> Window:
    """Return a tile with the inner part of its halo, which is cut into objects."""
    return tile.pad(halo(segmenter, [], reach))


def objects_around(
    scene: Scene, tile: Window, calibration: Calibration, features: Sequence[Feature], reach: Reach
) -> tuple[Window, Objects]:
    """Read and segment a tile with its halo. Return the window that was read, and its objects.

    The outer part of the halo has no objects: only features of the surroundings use its pixels.
    """
    segmenter = calibration.segmenter
    window = tile.pad(max(halo(segmenter, features, reach), MAX_GAP))
    patch = Patch.read(scene, window)
    to_segment = np.zeros(window.shape, bool)
    to_segment[segmented_window(tile, segmenter, reach).within(window)] = True
    labels = segmenter(patch._replace(valid=patch.valid & to_segment))
    return window, Objects(patch, labels, calibration.grey_cuts)


def margin_read(model: Model, fill_gaps: bool) -> int:
    """Return how many pixels past a tile are read: its halo, and the labels that correct it."""
    reach = Reach(model.smoothing, model.keep_detail, fill_gaps)
    halo_width = max(halo(model.calibration.segmenter, model.measured, reach), MAX_GAP)
    kriging_reaches = [int(correction.kriging.reach) for correction in model.corrections]
    if model.relation:
        halo_width += model.relation.stripe_reach
    return halo_width + max(kriging_reaches, default=0)
