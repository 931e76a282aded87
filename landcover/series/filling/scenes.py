"""A scene that fills its stripes, cloud and holes from other dates as it is read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Pixels, Scene, Status
from landcover.core.tiles import tiles_of
from landcover.series.filling._kernels import (
    CELL,
    LANES,
    OTHER_ONLY,
    REACH,
    SHARED,
    STRIPE_DEPTH,
    WANTED,
    Drift,
    FillCoefficients,
    find_depths,
    predict,
    sum_residuals,
)
from landcover.series.filling.fitting import Overlap, copying, fit

# Two dates are compared in 5 by 5 windows of 96 pixels a side.
_WINDOWS_ACROSS = 5
_WINDOW_SIDE = 96
# These count the pixels that both dates show.
_ENOUGH_PIXELS = 5000
_FEWEST_PIXELS = 100
_ERROR_OF_COPYING = 1e9  # ranks a date that cannot be adjusted behind all that can
_DRIFT_CELLS = 5  # how far a cell's residual is carried
_DRIFT_WEIGHTS = (1 + np.arange(-_DRIFT_CELLS, _DRIFT_CELLS + 1, dtype=np.float32) ** 2) ** -1.5
_DRIFT_PRIOR = 0.1  # the weight of no drift, against 1 for a wholly seen cell on the spot


class Donor(NamedTuple):
    """Another date, on the grid of the scene that it fills."""

    scene: Scene
    footprint: Window  # holds all that it covers of that grid


class _FittedDonor(NamedTuple):
    scene: Scene
    # One set for every LANES bands of the filled scene, or none if the donor is of no use.
    coefficients: tuple[FillCoefficients, ...] = ()
    error: float = math.inf
    note: str = ""


def fill(scene: Scene, donors: Sequence[Donor], extent: Window) -> Scene:
    """Return `scene` with the status FILLED wherever a donor has a pixel of `extent` that it lacks.

    The dates are compared once, here. After that a pixel depends only on those around it, so tiles
    have no seams.
    """
    fitted = sorted((_fit_donor(scene, donor) for donor in donors), key=lambda donor: donor.error)
    notes = [donor.note for donor in fitted if donor.note]
    used = tuple(donor for donor in fitted if donor.coefficients)
    if not used:
        return scene.with_notes(*notes)
    for donor in used:
        notes += scene.new_notes_of(donor.scene)
    order = ", then ".join(donor.scene.name for donor in used)
    notes.append(f"What the scene lacks is filled from {order}.")
    return replace(scene, read=_Filler(scene, used, extent), is_filled=True).with_notes(*notes)


@dataclass(frozen=True)
class _Filler:
    """Reads windows of `scene`, and fills them from each of `donors` in turn."""

    scene: Scene
    donors: tuple[_FittedDonor, ...]
    extent: Window

    def __call__(self, window: Window) -> Pixels:
        # What one donor has filled counts as seen for the next. Otherwise the next one's own
        # stripes would show inside a hole.
        window = window.pad(REACH * len(self.donors))
        pixels = self.scene.read(window)
        for donor in self.donors:
            window = window.pad(-REACH)
            pixels = self._fill(pixels, window, donor)
        return pixels

    def _fill(self, pixels: Pixels, window: Window, donor: _FittedDonor) -> Pixels:
        """`pixels` has a margin of REACH around `window`, which the result lacks."""
        around = window.pad(REACH)
        inner = window.within(around)
        seen = pixels.valid
        status = pixels.status[inner].copy()
        wanted = np.zeros(window.shape, bool)
        wanted[window.intersect(self.extent).within(window)] = True
        wanted &= ~seen[inner] & (status != np.uint8(Status.LEFT_OUT))
        if not wanted.any():
            return Pixels(pixels.values[:, *inner], status)

        other = donor.scene.read(around)
        wanted &= other.valid[inner]
        np.copyto(status, np.uint8(Status.FILLED), where=wanted)
        roles = roles_of(seen, other.valid)
        np.copyto(roles[inner], np.uint8(WANTED), where=wanted)
        depths = find_depths(roles)
        drifts = self._drifts(window, wanted & (depths[inner] > 2 * STRIPE_DEPTH), donor)

        values = np.ascontiguousarray(pixels.values)
        other_values = np.ascontiguousarray(other.values)
        groups = band_groups(len(values))
        for bands, coefficients, drift in zip(groups, donor.coefficients, drifts, strict=True):
            predict(values[bands], other_values, roles, depths, coefficients, drift)
        return Pixels(values[:, *inner], status)

    def _drifts(self, window: Window, deep: np.ndarray, donor: _FittedDonor) -> list[Drift]:
        """Measure the drift around the pixels of `window` that lie `deep` in a hole.

        Haze, rain and harvest change a whole region, and the rim of a hole shows by how much.
        """
        if not deep.any():
            return [Drift()] * len(donor.coefficients)
        rows = np.flatnonzero(deep.any(axis=1))
        cols = np.flatnonzero(deep.any(axis=0))
        holes = Window.around_pixels(rows, cols).shift(window.top, window.left)
        cells = self._cells_around(holes)
        pixels = self.scene.read(cells.pad(_DRIFT_CELLS * CELL))
        other = donor.scene.read(cells.pad(_DRIFT_CELLS * CELL))
        values = np.ascontiguousarray(pixels.values)
        other_values = np.ascontiguousarray(other.values)
        shared = pixels.valid & other.valid

        drifts = []
        for bands, coefficients in zip(band_groups(len(values)), donor.coefficients, strict=True):
            sums, counts = sum_residuals(values[bands], other_values, shared, coefficients)
            means = _spread(sums) / (_spread(counts) + np.float32(_DRIFT_PRIOR))
            drift = Drift(
                np.ascontiguousarray(means),
                down=window.top - REACH - cells.top - CELL // 2,
                across=window.left - REACH - cells.left - CELL // 2,
            )
            drifts.append(drift)
        return drifts

    def _cells_around(self, holes: Window) -> Window:
        """Return the whole cells between whose middles `holes` lies.

        The cells are fixed on the ground, so that a cropped scene has the same ones.
        """
        origin_row, origin_col = self.scene.grid.ground_origin
        on_ground = holes.shift(origin_row - CELL // 2, origin_col - CELL // 2)
        top, left, bottom, right = (edge // CELL * CELL for edge in on_ground)
        cells = Window(top, left, bottom + 2 * CELL, right + 2 * CELL)
        return cells.shift(-origin_row, -origin_col)


def _spread(cells: np.ndarray) -> np.ndarray:
    """Return weighted sums over the cells around, for all but the outer _DRIFT_CELLS."""
    for _ in ("down", "across"):
        length = len(cells) - 2 * _DRIFT_CELLS
        shifted = [
            weight * cells[start : start + length] for start, weight in enumerate(_DRIFT_WEIGHTS)
        ]
        cells = np.sum(shifted, axis=0).swapaxes(0, 1)
    return cells


def _fit_donor(scene: Scene, donor: Donor) -> _FittedDonor:
    other = donor.scene
    groups = band_groups(len(scene.bands))
    windows = []
    shared_pixels = 0
    for candidates in _windows_to_compare(scene, donor):
        for window in candidates:
            count = int(np.count_nonzero(window.roles == SHARED))
            if count:
                windows.append(window)
                shared_pixels += count
        if shared_pixels >= _ENOUGH_PIXELS:
            break

    if shared_pixels >= _FEWEST_PIXELS:
        overlap = Overlap.join(windows)
        fits = [fit(overlap._replace(values=overlap.values[bands])) for bands in groups]
        coefficients, errors = zip(*fits, strict=True)
        return _FittedDonor(other, coefficients, error=errors[0])

    reason = (
        f"{other.name} and the scene show too little of the same ground to adjust one to the other"
    )
    if not _can_copy(scene, other):
        return _FittedDonor(other, note=f"{reason}, so it fills nothing.")
    sources = [other.bands.index(band) for band in scene.bands]
    return _FittedDonor(
        other,
        coefficients=tuple(copying(sources[bands], len(other.bands)) for bands in groups),
        error=_ERROR_OF_COPYING,
        note=f"{reason}, so its reflectance is used as it is.",
    )


def _can_copy(scene: Scene, other: Scene) -> bool:
    """Tell whether `other` has the scene's bands, in the same stated units and level."""
    return (
        scene.metadata.units is not None
        and scene.metadata.units == other.metadata.units
        and scene.metadata.level == other.metadata.level
        and set(scene.bands) <= set(other.bands)
    )


def _windows_to_compare(scene: Scene, donor: Donor) -> Iterator[list[Overlap]]:
    """Yield windows that are spread over the donor's footprint.

    In case those fell on cloud, go on with the clearest windows of each tile in turn.
    """

    def read(window: Window) -> Overlap:
        pixels = scene.read(window)
        other = donor.scene.read(window)
        return Overlap(pixels.values, other.values, roles_of(pixels.valid, other.valid))

    box = donor.footprint
    if max(box.shape) <= _WINDOW_SIDE * _WINDOWS_ACROSS:
        yield [read(box)]
        return
    yield [
        read(Window(top, left, bottom, right))
        for top, bottom in _spans(box.top, box.bottom)
        for left, right in _spans(box.left, box.right)
    ]
    for tile in tiles_of(box):
        whole = read(tile)
        places = [window.within(tile) for window in tiles_of(tile, _WINDOW_SIDE)]
        places.sort(key=lambda place: np.count_nonzero(whole.roles[place] == SHARED), reverse=True)
        yield [
            Overlap(*(array[..., *place].copy() for array in whole))
            for place in places[:_WINDOWS_ACROSS]
        ]


def _spans(start: int, stop: int) -> list[tuple[int, int]]:
    """Cut a range into equal sections, and return the span of a window in the middle of each."""
    section = (stop - start) // _WINDOWS_ACROSS
    margin = max(section - _WINDOW_SIDE, 0) // 2
    length = min(_WINDOW_SIDE, max(section, 1))
    starts = np.linspace(start, stop, _WINDOWS_ACROSS, endpoint=False).astype(int) + margin
    return [(first, first + length) for first in starts.tolist()]


def roles_of(seen: np.ndarray, seen_on_other_date: np.ndarray) -> np.ndarray:
    """Return the role that each pixel has in the kernels, from two masks."""
    return seen.view(np.uint8) | seen_on_other_date.view(np.uint8) * np.uint8(OTHER_ONLY)


def band_groups(bands: int) -> list[slice]:
    """The kernels take LANES bands at a time."""
    return [slice(first, first + LANES) for first in range(0, bands, LANES)]
