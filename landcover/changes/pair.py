"""Two dates on one grid: their common ground, and the shift between them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from affine import Affine

from landcover.core.grid import Window
from landcover.core.patch import BLOCK_BANDS, Patch
from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.scenes.aligning import align, footprint

_LEAST_GROUND = (
    512  # pixels a side that are sampled, since most of a smaller study area may have changed
)
_SHIFT_WINDOW, _SHIFT_WINDOWS = 320, 12
_MOST_SHIFT, _NEGLIGIBLE_SHIFT = 1.0, 0.3  # pixels
_CLEAR_PEAK = 7  # deviations of the correlation; chance reaches about 5


class Pair(NamedTuple):
    """Both scenes lie on the first one's grid, and have its study area."""

    before: Scene
    after: Scene

    @classmethod
    def of(cls, before: Scene, after: Scene, nearest: bool = False) -> Pair:
        aligned = align(after, before.grid, nearest)
        if footprint(after.grid, before.grid).empty:
            raise InputError(
                f"{before.name} and {after.name} do not overlap. Give two dates of the same ground."
            )
        return cls(before, replace(aligned, area=before.area))

    def reflective(self) -> Pair:
        return Pair(
            *(
                scene.select([band for band in scene.bands if band in REFLECTIVE_BANDS])
                for scene in self
            )
        )

    def read(self, window: Window) -> tuple[Patch, Patch]:
        """In both patches, `valid` is the ground that both dates have."""
        before, after = (Patch.read(scene, window) for scene in self)
        common = before.valid & after.valid
        return before._replace(valid=common), after._replace(valid=common)

    def sample(self, size: int, seed: int) -> Iterator[tuple[Patch, Patch]]:
        """The windows that hold common ground, in random order. Those of a small study area reach around it."""
        whole = self.before.grid.window
        windows = tiles_of(whole.pad(max(_LEAST_GROUND - max(whole.shape), 0) // 2), size)
        for index in np.random.default_rng(seed).permutation(len(windows)):
            before, after = self.read(windows[index])
            if before.valid.any():
                yield before, after

    def no_common_ground(self) -> InputError:
        where = " in the study area" if self.before.area else ""
        return InputError(
            f"{self.before.name} and {self.after.name} have no valid pixel in common{where}: "
            "wherever one has data, the other is no-data or cloud. Choose other dates."
        )


class Shift(NamedTuple):
    """How far the second date's ground lies from the first's, in pixels."""

    down: float
    right: float

    @property
    def pixels(self) -> float:
        return round(math.hypot(*self), 1)

    def __str__(self) -> str:
        down, right = "down" if self.down > 0 else "up", "right" if self.right > 0 else "left"
        return (
            f"{self.pixels:.1f} pixels ({abs(self.right):.1f} {right}, {abs(self.down):.1f} {down})"
        )


def measure_shift(pair: Pair) -> Shift | None:
    """Where the dates' edges correlate best, or None if they do nowhere. Edges stay put whatever the season."""
    from scipy import fft

    shape, spectra = (_SHIFT_WINDOW, _SHIFT_WINDOW), []
    for before, after in islice(pair.sample(_SHIFT_WINDOW, seed=0), _SHIFT_WINDOWS):
        spectra.append(fft.rfft2(_edges(after), shape) * fft.rfft2(_edges(before), shape).conj())
    if not spectra:
        raise pair.no_common_ground()
    cross = np.sum(spectra, 0)
    # Halfway to phase correlation: a sharp peak, without giving noise an equal say.
    correlation = fft.fftshift(fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-9), shape))
    row, col = (
        int(at) + 1
        for at in np.unravel_index(correlation[1:-1, 1:-1].argmax(), np.subtract(shape, 2))
    )
    near = correlation[max(row - 16, 0) : row + 17, max(col - 16, 0) : col + 17]
    if correlation[row, col] <= _CLEAR_PEAK * 1.4826 * np.median(np.abs(near)):
        return None
    down, right = (
        _summit(*correlation[row - 1 : row + 2, col]),
        _summit(*correlation[row, col - 1 : col + 2]),
    )
    return Shift(row + down - _SHIFT_WINDOW // 2, col + right - _SHIFT_WINDOW // 2)


def _edges(patch: Patch) -> np.ndarray:
    """The strength of the gradient about its mean. It is 0 beside no-data, whose outline both dates share."""
    values, valid = patch.spectra[..., :BLOCK_BANDS], patch.valid
    usable = valid[1:, 1:] & valid[:-1, :-1] & valid[1:, :-1] & valid[:-1, 1:]
    edges = np.zeros(usable.shape, np.float32)
    if usable.any():
        squares = (
            (values[1:, 1:] - values[:-1, :-1]) ** 2 + (values[1:, :-1] - values[:-1, 1:]) ** 2
        )[usable]
        strength = np.log1p(np.sqrt(squares @ (1 / (squares.mean(0) + 1e-20))))
        edges[usable] = strength - strength.mean()
    return edges


def _summit(left: float, middle: float, right: float) -> float:
    """The offset of a pointed peak from the highest of three samples."""
    return float((right - left) / (2 * (middle - min(left, right)) + 1e-20))


def register(pair: Pair, correct: bool) -> tuple[Pair, Shift | None]:
    """Refuse dates that lie over a pixel apart. With `correct`, the second is resampled to take out a lesser shift."""
    (before, after), shift = pair, measure_shift(pair.reflective())
    if shift and shift.pixels > _MOST_SHIFT:
        raise InputError(
            f"{after.name} is shifted against {before.name} by {shift}, about "
            f"{shift.pixels * before.grid.pixel_metres:,.0f} m, so every edge would pass for change. "
            "Co-register the dates first, for example with the Georeferencer of QGIS."
        )
    if not (shift and correct and shift.pixels >= _NEGLIGIBLE_SHIFT):
        return pair, shift
    true_grid = replace(
        after.grid, transform=after.grid.transform * Affine.translation(-shift.right, -shift.down)
    )
    moved = replace(align(replace(after, grid=true_grid), before.grid), area=before.area)
    note = f"{after.name} lay {shift} from {before.name}, and was moved onto it."
    return Pair(before, moved.with_notes(note)), shift
