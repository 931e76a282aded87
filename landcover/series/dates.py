"""The further dates of a scene. Their bands lie beside the first date's, under names such as `red_date2`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from landcover.core.band_names import dated, undated
from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene


def date_labels(scene: Scene) -> list[str]:
    """What a user knows each date with bands by: its day, or else its scene's name."""
    return [
        scene.metadata.date or scene.name,
        *(other.date or other.name for other in scene.other_dates if other.seen),
    ]


def keeping_dates(scene: Scene, kept: Sequence[bool]) -> Scene:
    """`scene` with bands for those of its `other_dates` that are `kept`, of which all that were seen must be.

    The bands of a date that shows nothing have no values, so the scene is whole only once a relation completes it.
    """
    if list(kept) == [other.seen for other in scene.other_dates]:
        return scene
    sources = {band: at for at, band in enumerate(scene.bands) if undated(band)[1] == 1}
    others, held = [other for other, keep in zip(scene.other_dates, kept, strict=True) if keep], 1
    for date, other in enumerate(others, 2):
        held += other.seen
        for band in other.bands:
            sources[dated(band, date)] = scene.bands.index(dated(band, held)) if other.seen else -1
    read_seen = scene.read_seen or partial(_read_with_nan, scene.read)
    read = partial(_read_rearranged, read_seen, np.array(list(sources.values())))
    others = [other._replace(seen=True) for other in others]
    return replace(
        scene,
        bands=tuple(sources),
        other_dates=tuple(others),
        read_seen=read,
        metadata=scene.metadata.without_scaling(),
    )


def _read_with_nan(read: Read, window: Window) -> Pixels:
    pixels = read(window)
    return pixels._replace(values=np.where(pixels.valid, pixels.values, np.float32(np.nan)))


def _read_rearranged(read: Read, sources: np.ndarray, window: Window) -> Pixels:
    pixels = read(window)
    values = pixels.values[sources]
    values[sources < 0] = np.nan
    return pixels._replace(values=values)
