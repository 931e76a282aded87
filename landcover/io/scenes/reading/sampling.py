"""Samples of a scene's stored numbers, from which discovery tells how they are coded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from landcover.core.grid import Window
from landcover.io.scenes.bands import Band
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.reading.band_reader import BandReader

SPREAD_OUT = 5  # the windows of a sample that must meet several kinds of ground
BRIGHTEST_REFLECTANCE = 2

_SMALL_SIDE = 96
_LARGE_SIDE = 256
# Places are (row, column) in eighths of the scene. The middle and the four quarters come first.
# The rest serve scenes that are mostly fill.
_FIRST_PLACES = [(4, 4), *product((2, 6), repeat=2), *product((0, 8, 3, 5), repeat=2)]
_ALL_OVER = list(product((0, 8, 4, 2, 6), repeat=2))


def sample_numbers(
    bands: Mapping[str, Band], windows: int = 1, masks: Sequence[Band] = ()
) -> np.ndarray:
    """Return the stored numbers of some valid pixels, as float32 (bands, n).

    They come from `windows` small windows, or from more if those hold no valid pixel.
    """
    samples = []
    for sample in _samples(bands, masks, _FIRST_PLACES, _SMALL_SIDE):
        samples.append(sample)
        if len(samples) >= windows and any(part.size for part in samples):
            break
    return np.concatenate(samples, axis=1)


def sample_all_over(bands: Mapping[str, Band], masks: Sequence[Band] = ()) -> Iterator[np.ndarray]:
    """Yield the valid stored numbers (bands, n) of up to 25 larger windows, one at a time."""
    return _samples(bands, masks, _ALL_OVER, _LARGE_SIDE)


def are_fractions(numbers: np.ndarray) -> bool:
    """Tell whether stored numbers are already reflectance from 0 to 1."""
    if numbers.size == 0:
        return False
    return bool(np.median(np.abs(numbers)) < BRIGHTEST_REFLECTANCE and (numbers % 1).any())


def _samples(
    bands: Mapping[str, Band], masks: Sequence[Band], places: Iterable[tuple[int, ...]], side: int
) -> Iterator[np.ndarray]:
    description = SceneDescription.of("", bands, masks)
    reader = BandReader.of(description).unscaled()
    order = [list(description.bands).index(name) for name in bands]
    last_top = max(reader.grid.height - side, 0)
    last_left = max(reader.grid.width - side, 0)
    corners = dict.fromkeys((last_top * row // 8, last_left * col // 8) for row, col in places)
    for top, left in corners:
        pixels = reader.read_plain(Window(top, left, top + side, left + side))
        yield pixels.values[order][:, pixels.valid]
