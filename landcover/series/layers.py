"""Layers: rasters with no date, such as elevation or rainfall, on the grid of a series."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.band_names import TERRAIN
from landcover.core.grid import Window
from landcover.core.scene import Scene
from landcover.series.terrain import Sun, terrain_bands

_VOID_REACH = 24  # pixels; a void is interpolated from values up to this far away
_DIRECTIONS = ((-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


@dataclass(frozen=True)
class Layer:
    """A raster that adds its bands to every date of a series.

    Attributes:
        raster: The raster on the grid of the series.
        sun: If given, the raster is elevation in metres, and adds slope and illumination too.
    """

    raster: Scene
    sun: Sun | None = None

    @property
    def name(self) -> str:
        return self.raster.name

    @property
    def bands(self) -> tuple[str, ...]:
        return TERRAIN if self.sun else self.raster.bands

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 (bands, rows, cols) with NaN in voids, and where there is no void."""
        if self.sun:
            values, valid = terrain_bands(self.raster, window, self.sun)
        else:
            pixels = self.raster.read(window)
            values = pixels.values
            valid = pixels.valid
        return np.ascontiguousarray(np.where(valid, values, np.float32(np.nan))), valid

    def interpolate(self, window: Window, values: np.ndarray, voids: np.ndarray) -> None:
        """Fill `values`, as `read` gave them, at `voids`. Far from any value they stay NaN."""
        if voids.any():
            surroundings, valid = self.read(window.pad(_VOID_REACH))
            _interpolate_voids(surroundings, valid, voids, values)


@kernel
def _interpolate_voids(
    surroundings: np.ndarray, valid: np.ndarray, voids: np.ndarray, values: np.ndarray
) -> None:
    """Weigh the first valid pixel in each of eight directions by its inverse distance.

    `surroundings` and `valid` have a margin of _VOID_REACH around `voids` and `values`.
    """
    sums = np.empty(len(values))
    for row, col in np.argwhere(voids):
        sums[:] = 0
        weight_sum = 0.0
        for down, across in _DIRECTIONS:
            for step in range(1, _VOID_REACH + 1):
                far_row = row + _VOID_REACH + down * step
                far_col = col + _VOID_REACH + across * step
                if valid[far_row, far_col]:
                    weight = 1 / (step * math.hypot(down, across))
                    weight_sum += weight
                    for band in range(len(sums)):
                        sums[band] += weight * surroundings[band, far_row, far_col]
                    break
        if weight_sum:
            for band in range(len(sums)):
                values[band, row, col] = sums[band] / weight_sum
