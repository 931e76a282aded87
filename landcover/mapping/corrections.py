"""Which of a model's corrections hold on a tile: those near it, in the image that was labelled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from landcover.core.grid import Window, place_on
from landcover.core.scene import Scene
from landcover.learning.kriging import Kriging
from landcover.model import Model
from landcover.series.stacking import observed_at

# A pixel is unchanged if it is this near to its value in training, as a share of the band's range.
_ROUNDING = 0.004


def krigings_for(
    scene: Scene, model: Model, window: Window, neighbours: Sequence[Window] = ()
) -> list[Kriging]:
    """Return the corrections that reach `window`, on the scene's rows and columns.

    A label whose pixel has changed since training is left out. A label that cannot be seen, as
    under cloud, is used if the others are. Every date must be the one that was labelled.

    `neighbours` are the windows that are read from other files. Each file is judged by its own
    labels, so that a file of another date does not decide for the file beside it.
    """
    tolerance = _ROUNDING * np.subtract(model.signature.high, model.signature.low)
    krigings = []
    for grid, trained_values, kriging in model.corrections:
        trained_window = place_on(scene.grid, grid)
        if trained_window is None:
            continue
        places = np.add(kriging.places, (trained_window.top, trained_window.left))
        near = np.flatnonzero(window.pad(int(kriging.reach)).holds(*places.T))
        if not len(near):
            continue
        values, seen = _values_at(scene, places[near])
        same = np.abs(values - trained_values[near]) <= tolerance

        in_scene = np.ones(len(near), bool)
        for neighbour in neighbours:
            in_neighbour = neighbour.holds(*places[near].T)
            in_scene &= ~in_neighbour
            if _is_another_image(same[in_neighbour], seen[in_neighbour]):
                # Its labels count as unseen, as they do when the file is not there.
                seen = seen & ~in_neighbour[:, None]
                same[in_neighbour] = False
        if _is_another_image(same[in_scene], seen[in_scene]):
            continue
        if _is_labelled_image(same, seen):
            krigings.append(replace(kriging, places=places).take(near[_unchanged(same, seen)]))
    return krigings


def _unchanged(same: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return which labels have their value of training in every band that shows them."""
    return (same | ~seen).all(axis=1)


def _is_labelled_image(same: np.ndarray, seen: np.ndarray) -> bool:
    """Tell whether most labels are unchanged, in every band. Both arrays are (labels, bands)."""
    # A band that shows no label must be filled or predicted there just as it was in training.
    evidence = np.where(seen.any(axis=0), seen, same)
    in_favour = evidence[_unchanged(same, seen)].sum(axis=0)
    return bool((2 * in_favour > evidence.sum(axis=0)).all())


def _is_another_image(same: np.ndarray, seen: np.ndarray) -> bool:
    """Tell whether some band shows labels, and at least half of those labels have changed."""
    shown = seen.sum(axis=0)
    in_favour = seen[_unchanged(same, seen)].sum(axis=0)
    return bool(((shown > 0) & (2 * in_favour <= shown)).any())


def _values_at(scene: Scene, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values as (places, bands), and whether each was observed and not predicted."""
    box = Window(*places.min(0).tolist(), *(places.max(0) + 1).tolist())
    pixels = scene.read(box)
    rows, cols = (places - (box.top, box.left)).T
    values = pixels.values[:, rows, cols].T
    return values, observed_at(scene, pixels, rows, cols)
