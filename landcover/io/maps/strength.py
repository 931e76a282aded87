"""The raster that says how strongly each pixel changed."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from landcover.core.grid import Grid, Window, place_on
from landcover.errors import InputError
from landcover.io.maps.class_map import PROVENANCE_TAG
from landcover.io.maps.companions import PART_OF_CHANGE
from landcover.io.maps.geotiff import WriteWindow, style_file, writing_raster
from landcover.io.qgis import styles
from landcover.io.rasters import open_raster

# The scale starts at 0 for land that departs no more than the scene's median.
THRESHOLD = 100
LIKELY_CHANGE = 50  # above this, land that is mapped as unchanged may well have changed
NO_STRENGTH = 255


def as_stored(strength: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """Return (rows, cols) strengths as the raster holds them."""
    stored = np.minimum(np.ceil(strength), NO_STRENGTH - 1).astype(np.uint8)
    return np.where(mapped, stored, np.uint8(NO_STRENGTH))


def writing_strength(
    path: Path, grid: Grid, workers: int | None
) -> AbstractContextManager[WriteWindow]:
    """Yield `write(window, values)`, which takes what `as_stored` returns."""
    return writing_raster(
        path,
        grid,
        "uint8",
        NO_STRENGTH,
        bands=["strength"],
        tags={PROVENANCE_TAG: json.dumps({PART_OF_CHANGE: "strength"})},
        sidecars={style_file(path): styles.qml(styles.strength_style())},
        workers=workers,
    )


def open_likely_change(path: Path, grid: Grid) -> Callable[[Window], np.ndarray] | None:
    """Return a reader of windows of `grid`, which gives True where change is likely.

    The result is None if the strength raster is gone, or does not cover that grid.
    """
    try:
        with open_raster(path) as dataset:
            whole = Grid.of(dataset)
    except InputError:
        return None
    part = place_on(whole, grid)
    if part is None or part.intersect(whole.window) != part:
        return None

    def read(window: Window) -> np.ndarray:
        with open_raster(path) as dataset:
            strength = dataset.read(1, window=window.shift(part.top, part.left).ranges)
        return (strength > LIKELY_CHANGE) & (strength != NO_STRENGTH)

    return read
