"""Which of a model's corrections hold on a tile: only those for its ground, and only in the image that was labelled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from landcover.core.band_names import undated
from landcover.core.grid import Window, place_on
from landcover.core.scene import Scene
from landcover.learning.kriging import Kriging
from landcover.model import Model

_ROUNDING = (
    0.004  # of a band's range: how far a pixel may be from its value in training, and be the same
)


def krigings_for(scene: Scene, model: Model, window: Window) -> Iterator[Kriging]:
    """The corrections that reach `window`, on the scene's rows and columns.

    A label whose pixel has changed since training says nothing of the ground as it is now. One that cannot be seen,
    as under cloud, follows the rest. Every date must be the one that was labelled.
    """
    tolerance = _ROUNDING * np.subtract(model.signature.high, model.signature.low)
    for grid, values, kriging in model.corrections:
        if (place := place_on(scene.grid, grid)) is None:
            continue
        places = kriging.places + place[:2]
        near = np.flatnonzero(window.pad(int(kriging.reach)).holds(*places.T))
        if not len(near):
            continue
        now, seen = _values_at(scene, places[near])
        same = np.abs(now - values[near]) <= tolerance
        unchanged = (same | ~seen).all(1)
        # A band that shows none of the labels is known by being filled or predicted there just as in training.
        witnesses = np.where(seen.any(0), seen, same)
        if (2 * witnesses[unchanged].sum(0) > witnesses.sum(0)).all():
            yield replace(kriging, places=places).take(near[unchanged])


def _values_at(scene: Scene, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(places, bands): the values, and whether each was seen rather than filled, predicted or lacking."""
    box = Window(*places.min(0).tolist(), *(places.max(0) + 1).tolist())
    pixels, (rows, cols) = scene.read(box), (places - box[:2]).T
    values = pixels.values[:, rows, cols].T
    if not scene.read_seen:
        return values, np.broadcast_to(pixels.status[rows, cols, None] == 0, values.shape)
    shown = scene.read_seen(box)
    first_date = np.array([undated(band)[1] == 1 for band in scene.bands])
    unseen_at_first = shown.status[rows, cols, None] != 0
    return values, ~np.isnan(shown.values[:, rows, cols].T) & ~(unseen_at_first & first_date)
