"""The patch of one cover at any point of a scene, for labelling with one click."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from rasterio.features import shapes

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.scene import Scene
from landcover.segmentation import Segmenter
from landcover.segmentation.growing import grow_patch
from landcover.training.calibration import calibrate_scene

_REACH = 32  # pixels on each side of the point


class PatchFinder:
    """It reads only a small window for each point, so the size of the scene does not matter."""

    def __init__(self, scene: Scene, config: Config) -> None:
        self._scene = scene
        self._config = config

    @cached_property
    def _segmenter(self) -> Segmenter:
        return calibrate_scene(self._scene, self._config).segmenter

    def rings_at(self, x: float, y: float) -> list[Any]:
        """Return the patch at a point as rings of (x, y): its outline, and then its holes.

        Coordinates are in the scene's CRS. There is no ring if the point has no valid pixel.
        """
        segmenter = self._segmenter
        grid = self._scene.grid
        col, row = map(math.floor, ~grid.transform * (x, y))
        pixel = Window(top=row, left=col, bottom=row + 1, right=col + 1)
        if not self._scene.inside(pixel).all():
            return []
        window = pixel.pad(_REACH)
        patch = Patch.read(self._scene, window)
        if not patch.valid[_REACH, _REACH]:
            return []
        grown = grow_patch(patch, segmenter, _REACH, _REACH)
        [(polygon, _)] = shapes(grown.astype(np.uint8), grown, transform=grid[window].transform)
        return list(polygon["coordinates"])
