"""Reading a scene through its matches. A stack has a match for each of its dates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from landcover.core.band_names import is_imaged, undated
from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene
from landcover.matching.spectral_match import SpectralMatch


class DateMatch(NamedTuple):
    """The match of one date of a scene, and where it came from."""

    spectral: SpectralMatch | None  # None if the date is known to need none
    matched_to: str  # completes "The scene was matched to ..."
    correlation: float  # between a band's two dates on unchanged land, as the mean over the bands
    date: int = 1  # its number in a stack

    def to_json(self) -> dict[str, Any]:
        return {
            "date": self.date,
            "matched_to": self.matched_to,
            "correlation": round(self.correlation, 3),
        }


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


def matched_scene(scene: Scene, matches: Sequence[DateMatch]) -> Scene:
    """Return the scene with matched values, and a note on each match.

    Call it before a stack is completed.
    """
    scene = replace(scene, matches=(*scene.matches, *matches))
    indexes = bands_by_date(scene.bands)
    bit_of_band = {band: part.bit for part in scene.parts for band in part.bands}
    steps = []
    notes = []
    for match in matches:
        if not match.spectral:
            continue
        bands = indexes[match.date]
        steps.append((bands, bit_of_band.get(scene.bands[bands[0]]), match.spectral))
        subject = f"Date {match.date}" if len(indexes) > 1 else "The scene"
        notes.append(
            f"{subject} was matched to {match.matched_to}, by the unchanged land that they share "
            f"(correlation {match.correlation:.2f})."
        )
    if not steps:
        return scene
    matched = scene.wrap(lambda read: partial(_read_matched, read, steps)).with_notes(*notes)
    return replace(matched, metadata=scene.metadata.without_scaling(), completed_by=None)


def matches_json(scene: Scene) -> list[dict[str, Any]]:
    """Describe the matches that change the scene's values, for the JSON and a map's provenance."""
    return [match.to_json() for match in scene.matches if match.spectral]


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
