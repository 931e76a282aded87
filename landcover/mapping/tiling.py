"""What every pass over a scene shares: the halo of a tile, and the settings fixed before the first tile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import Patch, in_lanes
from landcover.core.scene import Scene
from landcover.core.stripes import MAX_GAP
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.features import Feature, Objects, grey_cuts
from landcover.features.objects import SURROUNDINGS_REACH
from landcover.mapping.smoothing import REACH_IN_DEVIATIONS
from landcover.segmentation import Segmenter, calibrate
from landcover.segmentation.segmenter import TYPICAL_STEP

CALIBRATION_BLOCK = 128
_CALIBRATION_PIXELS = 100_000


class Calibration(NamedTuple):
    segmenter: Segmenter
    grey_cuts: dict[str, list[float]]
    values: np.ndarray  # (bands, pixels) that it was made from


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
    calibration: tuple[Segmenter, dict[str, list[float]]],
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


def colours_of(objects: Objects, segmenter: Segmenter) -> np.ndarray:
    """The colours that smoothing compares. Logarithms set water far from all land, and bright surfaces close together.

    The offset, about half the step between adjacent pixels, keeps noise in the darkest bands from counting.
    """
    return np.log(np.maximum(objects.means * in_lanes(segmenter.gains), 0) + np.float32(TYPICAL_STEP / 2))


def calibrate_on(blocks: Sequence[tuple[Scene, Window]], config: Config) -> Calibration | None:
    """Fix band scaling, merging scale and grey levels on an even spread of `blocks`; None if they hold no data."""
    patches, values = [], []
    # Steps of the golden ratio spread any first few blocks over the whole list.
    for index in np.argsort(np.arange(len(blocks)) * 0.6180339887 % 1):
        scene, block = blocks[index]
        pixels = scene.read(block)
        if (pixels.valid & scene.inside(block)).any():
            patches.append(Patch.read(scene, block))
            values.append(pixels.values[:, pixels.valid])
        if sum(found.shape[1] for found in values) >= _CALIBRATION_PIXELS:
            break
    if not patches:
        return None
    segmenter = calibrate(patches, **config.segmentation.model_dump(), workers=config.workers)
    return Calibration(segmenter, grey_cuts(patches, config.features.grey_levels), np.hstack(values))


def calibrate_scene(scene: Scene, config: Config) -> Calibration:
    calibration = calibrate_on([(scene, block) for block in tiles_of(scene.grid.window, CALIBRATION_BLOCK)], config)
    if calibration is None:
        raise no_valid_pixels(scene)
    return calibration


def no_valid_pixels(scene: Scene) -> InputError:
    where = " in the study area" if scene.area else ""
    return InputError(
        f"{scene.name} has no valid pixel{where}: all is no-data or cloud. Check it with `landcover info`."
    )
