"""A window of pixels in the layout that the kernels read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Scene

WEIGHT_LANE = 6


class Patch(NamedTuple):
    """`spectra` is float32 (rows, cols, 8): the six reflective bands, a 1 and a 0; all 0 where a pixel is not valid."""

    spectra: np.ndarray
    extras: dict[str, np.ndarray]
    status: np.ndarray
    valid: np.ndarray
    origin: tuple[int, int]  # of the first pixel on the ground

    @classmethod
    def read(cls, scene: Scene, window: Window) -> Patch:
        pixels = scene.read(window)
        valid, spectra = pixels.valid, np.empty((*window.shape, 8), np.float32)
        sources = np.array([scene.bands.index(band) if band in scene.bands else -1 for band in REFLECTIVE_BANDS])
        _interleave(np.ascontiguousarray(pixels.values), valid, sources, spectra)
        extras = {
            band: layer for band, layer in zip(scene.bands, pixels.values, strict=True) if band not in REFLECTIVE_BANDS
        }
        top, left = scene.grid.ground_origin
        return cls(spectra, extras, pixels.status, valid, (top + window.top, left + window.left))


@kernel
def _interleave(values: np.ndarray, valid: np.ndarray, sources: np.ndarray, spectra: np.ndarray) -> None:
    for row in range(valid.shape[0]):
        for col in range(valid.shape[1]):
            spectra[row, col, WEIGHT_LANE], spectra[row, col, 7] = valid[row, col], 0
        for lane, source in enumerate(sources):
            for col in range(valid.shape[1]):
                spectra[row, col, lane] = values[source, row, col] if source >= 0 else 0
