"""Noticing reflectance that is widely negative, as after an offset was subtracted twice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import Message, Option

# Atmospheric correction leaves water and shadow a little below zero. Values under the lower limit
# are in other units, so the test needs no stated units.
_HIGHEST = -0.02
_LOWEST = -0.5
_WIDE_SHARE = 0.2


def count_negative(bands: Sequence[str], values: np.ndarray) -> int:
    """Count the pixels of `values`, (bands, n), that have a clearly negative reflectance."""
    reflective = [index for index, band in enumerate(bands) if band in REFLECTIVE_BANDS]
    darkest = values[reflective].min(axis=0, initial=0)
    return int(np.count_nonzero((darkest < _HIGHEST) & (darkest > _LOWEST)))


def negative_warnings(name: str, negative: int, pixels: int) -> list[str]:
    """Return a warning if `negative` is a wide share of the `pixels` sampled from a scene."""
    if negative <= _WIDE_SHARE * pixels:
        return []
    return [
        Message(
            f"{name} has negative reflectance in {negative / pixels:.0%} of its pixels, so an "
            "offset may have been subtracted twice. Check its scale and offset. For Sentinel-2's "
            f"stored numbers, {Option('scene.sentinel2_offset', False)} subtracts none."
        )
    ]
