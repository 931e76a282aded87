"""The bands and the stretch with which a scene is shown."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Scene, no_valid_pixels
from landcover.core.tiles import tiles_of

_USUAL_BANDS = ("nir", "red", "green")
# Best for interpreting land cover: SWIR separates bare, built-up and wet land, and is little
# affected by haze. Vegetation appears green.
SWIR_BANDS = ("swir1", "nir", "red")
_SAMPLE_SIZE = 256  # pixels along the side of a tile
_SAMPLE_TILES = 24


def shown_bands(bands: tuple[str, ...], wanted: tuple[str, ...] = _USUAL_BANDS) -> list[str]:
    """Choose which of a scene's `bands` to show as red, green and blue: `wanted`, if possible."""
    with_swir2 = tuple(name.replace("swir1", "swir2") for name in wanted)
    for choice in (wanted, with_swir2, _USUAL_BANDS):
        if set(choice) <= set(bands):
            return list(choice)
    first_three = (bands * 3)[:3]  # bands repeat if there are fewer than three
    return list(reversed(first_three))


@dataclass(frozen=True)
class FalseColour:
    """A false-colour composite.

    For each of red, green and blue it holds a band's index and name. `limits` is (3, 2): the values
    that are shown darkest and brightest.
    """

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
            raise no_valid_pixels(scene)
        return cls.stretching(bands, names, np.hstack(samples))

    @classmethod
    def stretching(cls, bands: list[int], names: list[str], samples: np.ndarray) -> FalseColour:
        """Stretch from the 2nd to the 98th percentile of `samples`, which are (3, pixels)."""
        low, high = np.percentile(samples, [2, 98], axis=1)
        return cls(bands, names, np.column_stack([low, np.where(high > low, high, low + 1)]))

    @property
    def title(self) -> str:
        return f"Scene ({', '.join(self.names)})"

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Turn (bands, rows, cols) values into a uint8 (3, rows, cols) picture.

        Its values run from 1 to 255, which leaves 0 for no-data.
        """
        low, high = self.limits.T.astype(np.float32)[:, :, None, None]
        shown = values[self.bands].astype(np.float32, copy=False)
        shown -= low
        shown *= 254 / (high - low)
        shown += 1.5
        return shown.clip(1, 255, out=shown).astype(np.uint8)
