"""Reading a scene through its matches. A stack has a match for each of its dates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from landcover.core.band_names import is_imaged, undated
from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene
from landcover.matching.spectral_match import SpectralMatch

Matches = Mapping[int, SpectralMatch]  # by the number of the date; other dates stay as they are


def bands_by_date(bands: Sequence[str]) -> dict[int, list[int]]:
    """Return the indexes of the bands that are matched together. Layers are never matched.

    >>> bands_by_date(["red", "nir", "elevation", "red_date2", "nir_date2"])
    {1: [0, 1], 2: [3, 4]}
    """
    indexes: dict[int, list[int]] = {}
    for index, band in enumerate(bands):
        if is_imaged(band):
            _, date = undated(band)
            indexes.setdefault(date, []).append(index)
    return indexes


def matched_scene(scene: Scene, matches: Matches) -> Scene:
    """Return the scene with matched values. Call it before a stack is completed."""
    if not matches:
        return scene
    indexes = bands_by_date(scene.bands)
    bit_of_band = {band: part.bit for part in scene.parts for band in part.bands}
    steps = [
        (indexes[date], bit_of_band.get(scene.bands[indexes[date][0]]), match)
        for date, match in matches.items()
    ]
    matched = scene.wrap(lambda read: partial(_read_matched, read, steps))
    return replace(matched, metadata=scene.metadata.without_scaling())


def _read_matched(
    read: Read, steps: Sequence[tuple[list[int], int | None, SpectralMatch]], window: Window
) -> Pixels:
    """Each step is the indexes of a date's bands, its bit in `Pixels.seen`, and its match."""
    pixels = read(window)
    values = pixels.values
    for indexes, bit, match in steps:
        if len(indexes) == len(values):  # the usual case, which needs no copy
            values = match.apply(values)
            values *= pixels.valid
            continue
        has_value = pixels.valid
        if bit and pixels.seen is not None:
            has_value = pixels.seen & np.uint32(bit) != 0
        if values is pixels.values:
            values = values.copy()
        values[indexes] = np.where(has_value, match.apply(values[indexes]), values[indexes])
    return pixels._replace(values=values)
