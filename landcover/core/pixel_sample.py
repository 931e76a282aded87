"""A random sample of the valid pixels of a scene."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of

_ENOUGH_PIXELS = 1024


class PixelSample(NamedTuple):
    """Valid pixels of one scene, in random order."""

    grid: Grid
    places: np.ndarray  # int32 (pixels, 2): row and column
    values: np.ndarray  # float32 (pixels, bands)

    @classmethod
    def of(
        cls, scene: Scene, count: int, across: int = 5, side: int = 32, workers: int | None = 1
    ) -> PixelSample:
        """Draw up to `count` valid pixels inside the study area. One scene gives one sample.

        They come from `across` × `across` evenly spread windows of `side` × `side` pixels, or from
        the whole of a small scene. If those windows hold few valid pixels, whole tiles are read.
        """

        def sample_window(window: Window) -> PixelSample:
            pixels = scene.read(window)
            usable = np.flatnonzero(pixels.valid & scene.inside(window))
            random = np.random.default_rng(window)
            chosen = random.choice(usable, min(count, len(usable)), replace=False)
            rows, cols = np.unravel_index(chosen, window.shape)
            places = np.column_stack([rows + window.top, cols + window.left])
            return cls(scene.grid, places, pixels.values[:, rows, cols].T)

        windows = [
            Window(top, left, bottom, right)
            for top, bottom in _spans(scene.grid.height, across, side)
            for left, right in _spans(scene.grid.width, across, side)
        ]
        parts = list(stream(sample_window, windows, workers))
        if len(windows) > 1:
            for tile in tiles_of(scene.grid.window):
                if sum(len(part.places) for part in parts) >= min(count, _ENOUGH_PIXELS):
                    break
                parts.append(sample_window(tile))
        places = np.concatenate([part.places for part in parts])
        values = np.concatenate([part.values for part in parts])
        chosen = np.random.default_rng(0).permutation(len(places))[:count]
        return cls(scene.grid, places[chosen].astype(np.int32), values[chosen])


def _spans(length: int, across: int, side: int) -> list[tuple[int, int]]:
    """Return the start and end of each window along one axis. A short axis is taken whole."""
    if length <= 2 * across * side:
        return [(0, length)]
    middles = [length * (2 * index + 1) // (2 * across) for index in range(across)]
    return [(middle - side // 2, middle + side // 2) for middle in middles]
