"""The halo: the margin read around a tile, so that its objects are those of the whole scene."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.scene import Scene
from landcover.core.stripes import MAX_GAP
from landcover.features import Feature, Objects
from landcover.features.objects import SURROUNDINGS_REACH
from landcover.mapping.smoothing import REACH_IN_DEVIATIONS
from landcover.model import Calibration
from landcover.segmentation import Segmenter


def halo(segmenter: Segmenter, features: Sequence[Feature], smoothing: float = 0, fill_gaps: bool = False) -> int:
    """The margin that a tile needs for its classes to be those of the whole scene.

    From a pixel: across a gap, to the centre of its object, to the centres of those that it is smoothed with, and on
    to what their features see. The chain of merges that shapes an object has no hard end, but dies out well within
    an object's longest side.
    """
    sees = max(segmenter.max_side, SURROUNDINGS_REACH * any(feature.of_surroundings for feature in features))
    return MAX_GAP * fill_gaps + segmenter.max_side // 2 + math.ceil(REACH_IN_DEVIATIONS * smoothing) + sees


def objects_around(
    scene: Scene,
    tile: Window,
    calibration: Calibration,
    features: Sequence[Feature],
    smoothing: float = 0,
    fill_gaps: bool = False,
) -> tuple[Window, Objects]:
    """A tile with its halo, and the objects there. The outer halo, which only informs surroundings, has none."""
    segmenter, cuts = calibration
    window = tile.pad(max(halo(segmenter, features, smoothing, fill_gaps), MAX_GAP))
    patch, wanted = Patch.read(scene, window), np.zeros(window.shape, bool)
    wanted[tile.pad(halo(segmenter, [], smoothing, fill_gaps)).within(window)] = True
    return window, Objects(patch, segmenter(patch._replace(valid=patch.valid & wanted)), cuts)
