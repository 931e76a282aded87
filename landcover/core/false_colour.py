"""The bands and the stretch with which a scene is shown."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError

_USUAL_BANDS = ("nir", "red", "green")
# For judging cover: SWIR parts bare, built and wet ground, sees through haze, and leaves plants green.
SWIR_BANDS = ("swir1", "nir", "red")
_SAMPLE_SIZE, _SAMPLE_TILES = 256, 24


def shown_bands(bands: tuple[str, ...], wanted: tuple[str, ...] = _USUAL_BANDS) -> list[str]:
    """Those for red, green and blue."""
    choices = wanted, tuple(name.replace("swir1", "swir2") for name in wanted), _USUAL_BANDS
    return list(next((one for one in choices if set(one) <= set(bands)), (bands * 3)[2::-1]))


@dataclass(frozen=True)
class FalseColour:
    """For red, green and blue: a band's index, its name, and the values shown as darkest and brightest."""

    bands: list[int]
    names: list[str]
    limits: np.ndarray

    @classmethod
    def of(cls, scene: Scene, wanted: tuple[str, ...] = _USUAL_BANDS) -> FalseColour:
        """Stretch from the 2nd to the 98th percentile of tiles drawn from all over the scene."""
        names = shown_bands(scene.bands, wanted)
        bands = [scene.bands.index(name) for name in names]

        def usable(tile: Window) -> np.ndarray:
            pixels = scene.read(tile)
            return pixels.values[bands][:, pixels.valid & scene.inside(tile)]

        tiles = tiles_of(scene.grid.window, _SAMPLE_SIZE)
        shuffled = (
            usable(tiles[index]) for index in np.random.default_rng(0).permutation(len(tiles))
        )
        samples = list(islice((values for values in shuffled if values.size), _SAMPLE_TILES))
        if not samples:
            raise InputError(
                f"{scene.name} has no usable pixel: all are fill, cloud or outside the study area."
            )
        return cls.stretching(bands, names, np.hstack(samples))

    @classmethod
    def stretching(cls, bands: list[int], names: list[str], samples: np.ndarray) -> FalseColour:
        """`samples` are (3, pixels)."""
        low, high = np.percentile(samples, [2, 98], axis=1)
        return cls(bands, names, np.column_stack([low, np.where(high > low, high, low + 1)]))

    @property
    def title(self) -> str:
        return f"Scene ({', '.join(self.names)})"

    def paint(self, values: np.ndarray) -> np.ndarray:
        """uint8 (3, rows, cols) from 1 to 255, which leaves 0 for no-data."""
        low, high = self.limits.T.astype(np.float32)[:, :, None, None]
        shown = values[self.bands].astype(np.float32, copy=False)
        shown -= low
        shown *= 254 / (high - low)
        shown += 1.5
        return shown.clip(1, 255, out=shown).astype(np.uint8)
