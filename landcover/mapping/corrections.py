"""Which of a model's corrections hold on a tile: only those for its ground, and only in the image that was labelled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from landcover.core.grid import Window, place_on
from landcover.core.scene import Scene
from landcover.learning.kriging import Kriging
from landcover.model import Model

_ROUNDING = 0.004  # of a band's range: how far a pixel may be from its value in training, and be the same


def krigings_for(scene: Scene, model: Model, window: Window) -> Iterator[Kriging]:
    """The corrections that reach `window`, on the scene's rows and columns.

    A label whose pixel has changed since training says nothing of the ground as it is now. One that cannot be seen,
    as under cloud, follows the rest.
    """
    tolerance = _ROUNDING * np.subtract(model.signature.high, model.signature.low)
    for grid, values, kriging in model.corrections:
        if (place := place_on(scene.grid, grid)) is None:
            continue
        places = kriging.places + place[:2]
        near = np.flatnonzero(window.pad(int(kriging.reach)).holds(*places.T))
        if not len(near):
            continue
        box = Window(*places[near].min(0).tolist(), *(places[near].max(0) + 1).tolist())
        pixels, (rows, cols) = scene.read(box), (places[near] - box[:2]).T
        seen = pixels.status[rows, cols] == 0
        same = seen & (np.abs(pixels.values[:, rows, cols].T - values[near]) <= tolerance).all(1)
        if 2 * same.sum() > seen.sum():
            yield replace(kriging, places=places).take(near[same | ~seen])
