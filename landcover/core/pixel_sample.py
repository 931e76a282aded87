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
        """From `across` × `across` windows, or from the whole of a small scene; if those hold few, from whole tiles."""

        def spans(length: int) -> list[tuple[int, int]]:
            middles = [length * (2 * index + 1) // (2 * across) for index in range(across)]
            return (
                [(0, length)]
                if length <= 2 * across * side
                else [(at - side // 2, at + side // 2) for at in middles]
            )

        def read(window: Window) -> tuple[np.ndarray, np.ndarray]:
            pixels = scene.read(window)
            usable = np.flatnonzero(pixels.valid & scene.inside(window))
            chosen = np.random.default_rng(window).choice(
                usable, min(count, len(usable)), replace=False
            )
            rows, cols = np.unravel_index(chosen, window.shape)
            return np.column_stack([rows + window.top, cols + window.left]), pixels.values[
                :, rows, cols
            ].T

        whole = scene.grid.window
        windows = [
            Window(top, left, bottom, right)
            for top, bottom in spans(whole.bottom)
            for left, right in spans(whole.right)
        ]
        found = list(stream(read, windows, workers))
        for tile in tiles_of(whole) if len(windows) > 1 else ():
            if sum(len(places) for places, _ in found) >= min(count, _ENOUGH_PIXELS):
                break
            found.append(read(tile))
        places, values = map(np.concatenate, zip(*found, strict=True))
        chosen = np.random.default_rng(0).permutation(len(places))[:count]
        return cls(scene.grid, places[chosen].astype(np.int32), values[chosen])
