"""What a sample of pixels shows of the 1,000 that Sentinel-2's numbers may include.

Leaves reflect under 9% of red light, and water as little of the near infrared. So they are darker
than 900 without the offset, and brighter with it. Cloud, snow and desert are bright either way,
and count for nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

JUDGED_BANDS = ("blue", "green", "red", "nir")

_DARK = 900
# Atmospheric correction can leave blue, or any band over water, a little below zero reflectance.
_DARK_BLUE = 800
_VERY_DARK = 700
_PLANTS_NIR_OVER_RED = 1800
_PLANTS_BRIGHTEST_RED = 2000  # anything brighter is seen through cloud
_WATER_GREEN_OVER_NIR = 150
_WATER_BRIGHTEST_NIR = 1500
_IMPOSSIBLE_NIR_OVER_RED = 9000
_IMPOSSIBLE_BRIGHTNESS = 20_000
_SATURATED = 65_535
_AMPLE_PIXELS = 10_000


@dataclass(frozen=True)
class OffsetEvidence:
    """Counts of sampled pixels. Those of several tiles add up to those of their image."""

    pixels: int = 0
    dark: int = 0
    very_dark: int = 0
    plants: int = 0
    dark_plants: int = 0
    water: int = 0
    dark_water: int = 0
    too_bright: int = 0  # for reflectance times 10,000

    @classmethod
    def of(cls, numbers: Mapping[str, np.ndarray]) -> OffsetEvidence:
        """Count the pixels in `numbers`, which holds the stored numbers (n,) of each band."""
        beyond_blue = [band for name, band in numbers.items() if name != "blue"]
        darkest = np.min(beyond_blue or [numbers["blue"]], axis=0)
        brightest = np.max(list(numbers.values()), axis=0)
        is_dark = darkest < _DARK
        is_too_bright = (brightest > _IMPOSSIBLE_BRIGHTNESS) & (brightest != _SATURATED)
        is_plant = np.zeros(darkest.shape, bool)
        is_water = np.zeros(darkest.shape, bool)
        if "red" in numbers and "nir" in numbers:
            red = numbers["red"]
            nir = numbers["nir"]
            green = numbers.get("green", red)
            is_plant = (nir - red > _PLANTS_NIR_OVER_RED) & (red < _PLANTS_BRIGHTEST_RED)
            is_water = (green - nir > _WATER_GREEN_OVER_NIR) & (nir < _WATER_BRIGHTEST_NIR)
            is_too_bright |= (nir - red > _IMPOSSIBLE_NIR_OVER_RED) & (nir != _SATURATED)
        has_dark_blue = numbers.get("blue", darkest) < _DARK_BLUE
        return cls(
            pixels=darkest.size,
            dark=int(is_dark.sum()),
            very_dark=int(np.sum((darkest > 0) & (darkest < _VERY_DARK))),
            plants=int(is_plant.sum()),
            dark_plants=int(np.sum(is_plant & (is_dark | has_dark_blue))),
            water=int(is_water.sum()),
            dark_water=int(np.sum(is_water & is_dark)),
            too_bright=int(is_too_bright.sum()),
        )

    def __add__(self, other: OffsetEvidence) -> OffsetEvidence:
        pairs = zip(astuple(self), astuple(other), strict=True)
        return OffsetEvidence(*map(sum, pairs))

    @property
    def shows_other_scale(self) -> bool:
        """Whether the numbers are too large to be reflectance times 10,000."""
        return self.too_bright > 0.1 * self.pixels

    @property
    def shows_offset(self) -> bool | None:
        """Whether the numbers include the offset, or None if the pixels do not tell."""
        if self.very_dark > 0.02 * self.pixels:
            return False
        enough = min(0.01 * self.pixels, 500)
        if self.plants > enough:
            return self.dark_plants < 0.05 * self.plants
        if self.water > enough:
            return self.dark_water < 0.25 * self.water
        if self.dark > 0.05 * self.pixels:
            return False
        return None

    @property
    def is_ample(self) -> bool:
        """Whether more pixels are unlikely to change the answer."""
        if self.shows_other_scale or self.shows_offset is False:
            return True
        return self.plants + self.water >= _AMPLE_PIXELS


@dataclass(frozen=True)
class OffsetQuestion:
    """What is known of a scene whose offset is still to be settled with the rest of its run."""

    bands: tuple[str, ...]  # those that hold Sentinel-2's numbers
    evidence: OffsetEvidence
    is_stated: bool  # whether its metadata say that the numbers include the offset
    is_whole_product: bool = False  # so that it is not a tile of the same image as another input
    users_answer: bool | None = None
