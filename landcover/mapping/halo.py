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
    """What makes a pixel's class depend on the ground around it."""

    smoothing: float = 0
    keep_detail: bool = False
    fill_gaps: bool = False

    @property
    def context(self) -> int:
        """From an object's centre to the farthest centre whose features have a say in its class."""
        return math.ceil(REACH_IN_DEVIATIONS * self.smoothing) + (
            detail.SUPPORT_REACH if self.keep_detail else 0
        )

    @property
    def sight(self) -> int:
        """The same for a spectrum."""
        return max(self.context, detail.SUPPORT_REACH + detail.RAY_REACH if self.keep_detail else 0)


def halo(segmenter: Segmenter, features: Sequence[Feature], reach: Reach) -> int:
    """The margin that a tile needs for its classes to be those of the whole scene.

    From a pixel: across a gap, to the centre of its object, to the centres of those that have a say in its class, and
    on to what their features see. The chain of merges that shapes an object has no hard end, but dies out well within
    an object's longest side.
    """
    sees = SURROUNDINGS_REACH if any(feature.of_surroundings for feature in features) else 0
    beyond = max(
        reach.context + max(segmenter.max_side, sees), reach.sight + segmenter.max_side // 2
    )
    return (MAX_GAP if reach.fill_gaps else 0) + segmenter.max_side // 2 + beyond


def objects_around(
    scene: Scene, tile: Window, calibration: Calibration, features: Sequence[Feature], reach: Reach
) -> tuple[Window, Objects]:
    """A tile with its halo, and the objects there. The outer halo, which only informs surroundings, has none."""
    segmenter, cuts = calibration
    window = tile.pad(max(halo(segmenter, features, reach), MAX_GAP))
    patch, wanted = Patch.read(scene, window), np.zeros(window.shape, bool)
    wanted[tile.pad(halo(segmenter, [], reach)).within(window)] = True
    return window, Objects(patch, segmenter(patch._replace(valid=patch.valid & wanted)), cuts)


def margin_read(model: Model, fill_gaps: bool) -> int:
    """How far past a tile any pixel is read, the labelled ones that its corrections are checked on included."""
    around = halo(
        model.calibration.segmenter,
        model.measured,
        Reach(model.smoothing, model.keep_detail, fill_gaps),
    )
    return max(around, MAX_GAP) + max(
        (int(one.kriging.reach) for one in model.corrections), default=0
    )
