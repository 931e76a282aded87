"""Measuring the shift between two dates, and removing a small one."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from affine import Affine

from landcover.changes.pair import Pair, averaged, no_common_ground
from landcover.core.patch import BLOCK_BANDS, Patch
from landcover.core.scene import Scene
from landcover.errors import InputError
from landcover.io.scenes.aligning import footprint

_WINDOW_SIDE = 320  # pixels
_WINDOW_COUNT = 12
_MAX_SHIFT = 1.0  # pixels
_NEGLIGIBLE_SHIFT = 0.3  # pixels
_CLEAR_PEAK = 7  # standard deviations of the correlation; chance reaches about 5
_NOISE_RADIUS = 16  # pixels around the peak, in which that deviation is measured
_DEVIATION_PER_MAD = 1.4826  # of a normal distribution


class Shift(NamedTuple):
    """How far the second date's ground lies from the first's, in pixels of the coarser date."""

    down: float
    right: float

    @property
    def pixels(self) -> float:
        return round(math.hypot(self.down, self.right), 1)

    def __str__(self) -> str:
        across = "right" if self.right > 0 else "left"
        along = "down" if self.down > 0 else "up"
        parts = f"{abs(self.right):.1f} {across}, {abs(self.down):.1f} {along}"
        return f"{self.pixels:.1f} pixels ({parts})"


def register(before: Scene, after: Scene) -> tuple[Pair, Shift | None]:
    """Put two scenes on the first one's grid, and return them with the shift between them.

    A shift of up to one pixel is removed by resampling the second date. A larger one is refused.
    """
    pair = Pair.of(before, after)
    measured = pair
    if pair.coarse_grid:
        # On the fine grid, the pattern of the coarse pixels would match itself at no shift.
        overlap = after.crop(footprint(before.grid, after.grid))
        measured = Pair(averaged(before, overlap.grid), overlap)
    shift = checked_shift(measured.reflective())
    if shift is None or shift.pixels < _NEGLIGIBLE_SHIFT:
        return pair, shift

    shifted = after if pair.coarse_grid else pair.after
    true_transform = shifted.grid.transform * Affine.translation(-shift.right, -shift.down)
    moved = replace(shifted, grid=replace(shifted.grid, transform=true_transform))
    note = f"{after.name} lay {shift} from {before.name}, and was moved onto it."
    return Pair.of(before, moved.with_notes(note)), shift


def checked_shift(pair: Pair) -> Shift | None:
    """Measure the shift between the dates, and refuse one of over a pixel."""
    shift = measure_shift(pair)
    if shift and shift.pixels > _MAX_SHIFT:
        metres = shift.pixels * pair.before.grid.pixel_metres
        raise InputError(
            f"{pair.after.name} is shifted against {pair.before.name} by {shift}, about "
            f"{metres:,.0f} m, so every edge would pass for change. "
            "Co-register the dates first, for example with the Georeferencer of QGIS."
        )
    return shift


def measure_shift(pair: Pair) -> Shift | None:
    """Return the shift at which the dates' edges correlate best, or None if none is clear.

    Edges are compared because they stay in place whatever the season.
    """
    correlation = _edge_correlation(pair)
    interior = correlation[1:-1, 1:-1]  # a peak needs a neighbour on each side
    row, col = (int(index) + 1 for index in np.unravel_index(interior.argmax(), interior.shape))
    around_peak = correlation[
        max(row - _NOISE_RADIUS, 0) : row + _NOISE_RADIUS + 1,
        max(col - _NOISE_RADIUS, 0) : col + _NOISE_RADIUS + 1,
    ]
    if correlation[row, col] <= _CLEAR_PEAK * _DEVIATION_PER_MAD * np.median(np.abs(around_peak)):
        return None
    peak_row = row + _peak_offset(*correlation[row - 1 : row + 2, col])
    peak_col = col + _peak_offset(*correlation[row, col - 1 : col + 2])
    return Shift(down=peak_row - _WINDOW_SIDE // 2, right=peak_col - _WINDOW_SIDE // 2)


def _edge_correlation(pair: Pair) -> np.ndarray:
    """Return the correlation of the dates' edges at every shift, with no shift in the middle."""
    from scipy import fft

    shape = (_WINDOW_SIDE, _WINDOW_SIDE)
    cross_spectra = [
        fft.rfft2(_edges(after), shape) * fft.rfft2(_edges(before), shape).conj()
        for before, after in islice(pair.sample(_WINDOW_SIDE, seed=0), _WINDOW_COUNT)
    ]
    if not cross_spectra:
        raise no_common_ground([pair.before.name, pair.after.name], pair.before.area is not None)
    cross_spectrum = np.sum(cross_spectra, axis=0)
    # This is halfway to phase correlation: the peak is sharp, but noise gets less weight.
    whitened = cross_spectrum / (np.sqrt(np.abs(cross_spectrum)) + 1e-9)
    return fft.fftshift(fft.irfft2(whitened, shape))


def _edges(patch: Patch) -> np.ndarray:
    """Return the strength of the gradient, less its mean.

    It is 0 beside no-data, because both dates share that outline whatever their shift.
    """
    values = patch.spectra[..., :BLOCK_BANDS]
    valid = patch.valid
    usable = valid[1:, 1:] & valid[:-1, :-1] & valid[1:, :-1] & valid[:-1, 1:]
    edges = np.zeros(usable.shape, np.float32)
    if usable.any():
        # The Roberts cross: the differences along both diagonals.
        falling = values[1:, 1:] - values[:-1, :-1]
        rising = values[1:, :-1] - values[:-1, 1:]
        squares = (falling**2 + rising**2)[usable]
        band_weights = 1 / (squares.mean(axis=0) + 1e-20)
        strength = np.log1p(np.sqrt(squares @ band_weights))
        edges[usable] = strength - strength.mean()
    return edges


def _peak_offset(left: float, middle: float, right: float) -> float:
    """Return how far a pointed peak lies from the middle and highest of three samples."""
    return float((right - left) / (2 * (middle - min(left, right)) + 1e-20))
