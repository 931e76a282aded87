"""Fixing the segmenter and the grey levels on a sample of a scene, before the first tile."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.scene import Scene, no_valid_pixels
from landcover.core.tiles import tiles_of
from landcover.features import grey_cuts
from landcover.model import Calibration
from landcover.segmentation import calibrate

CALIBRATION_WINDOW = 128
_CALIBRATION_PIXELS = 100_000


def calibrate_on(windows: Sequence[tuple[Scene, Window]], config: Config) -> Calibration | None:
    """Fix the band scaling, merging scale and grey levels on an even spread of `windows`.

    Return None if they hold no valid pixel.
    """
    patches = []
    pixels = 0
    # Steps of the golden ratio spread any first few windows over the whole list.
    for index in np.argsort(np.arange(len(windows)) * 0.6180339887 % 1):
        scene, window = windows[index]
        patch = Patch.read(scene, window)
        if (patch.valid & scene.inside(window)).any():
            patches.append(patch)
            pixels += int(patch.valid.sum())
        if pixels >= _CALIBRATION_PIXELS:
            break
    if not patches:
        return None
    segmenter = calibrate(patches, **config.segmentation.model_dump(), workers=config.workers)
    return Calibration(segmenter, grey_cuts(patches, config.features.grey_levels))


def calibrate_scene(scene: Scene, config: Config) -> Calibration:
    """Calibrate on a sample of the whole scene. Raise an InputError if it has no valid pixel."""
    windows = [(scene, window) for window in tiles_of(scene.grid.window, CALIBRATION_WINDOW)]
    calibration = calibrate_on(windows, config)
    if calibration is None:
        raise no_valid_pixels(scene)
    return calibration
