"""A scene that fills its stripes, cloud and holes from other dates as it is read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene, Status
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
    Relation,
    find_depths,
    predict,
    sum_residuals,
)
from landcover.series.filling.relations import Overlap, copying, fit

_SIDE, _ACROSS = (
    96,
    5,
)  # of the windows in which two dates are compared, and how many lie along a side of the scene
_ENOUGH, _FEWEST = 5000, 100  # pixels that both dates show
_DRIFT_CELLS = 5  # how far a cell's residual is carried
_DRIFT_WEIGHTS = (1 + np.arange(-_DRIFT_CELLS, _DRIFT_CELLS + 1, dtype=np.float32) ** 2) ** -1.5
_DRIFT_PRIOR = 0.1  # the weight of no drift, against 1 for a wholly seen cell on the spot


class Donor(NamedTuple):
    """Another date, on the grid of the scene that it fills."""

    scene: Scene
    footprint: Window  # holds all that it covers of that grid


class _Fitted(NamedTuple):
    donor: Scene
    relations: tuple[Relation, ...] = ()  # one for every LANES bands; none if it is of no use
    error: float = math.inf
    remark: str = ""


def fill(scene: Scene, donors: Sequence[Donor], extent: Window) -> Scene:
    """`scene` with the status FILLED wherever it lacks a pixel of `extent` that one of `donors` has.

    The dates are compared once, here. After that a pixel depends only on those around it, so tiles have no seams.
    """
    filled = scene.wrap(partial(_Filled, scene, tuple(donors), extent))
    assert isinstance(filled.read, _Filled)
    fitted = filled.read.fitted
    used = [one.donor for one in fitted if one.relations]
    notes = [one.remark for one in fitted if one.remark]
    notes += [
        f"{donor.name}: {note}" for donor in used for note in donor.notes if note not in scene.notes
    ]
    if used:
        notes.append(
            f"What the scene lacks is filled from {', then '.join(donor.name for donor in used)}."
        )
    return (replace(filled, is_filled=True) if used else scene).with_notes(*notes)


@dataclass(frozen=True)
class _Filled:
    scene: Scene
    donors: tuple[Donor, ...]
    extent: Window
    read: Read

    @cached_property
    def fitted(self) -> list[_Fitted]:
        """Best first."""
        scene = replace(self.scene, read=self.read)
        return sorted((_compare(scene, donor) for donor in self.donors), key=lambda one: one.error)

    def __call__(self, window: Window) -> Pixels:
        """What one date has filled counts as seen for the next, or that one's stripes would show inside a hole."""
        usable = [one for one in self.fitted if one.relations]
        around = window.pad(REACH * len(usable))
        pixels = self.read(around)
        for donor, relations, _, _ in usable:
            pixels, around = (
                self._fill(pixels, around.pad(-REACH), donor, relations),
                around.pad(-REACH),
            )
        return pixels

    def _fill(
        self, pixels: Pixels, window: Window, donor: Scene, relations: Sequence[Relation]
    ) -> Pixels:
        """`pixels` has a margin of REACH around `window`, which the result lacks."""
        around, seen, values = window.pad(REACH), pixels.valid, pixels.values
        inner, wanted = window.within(around), np.zeros(window.shape, bool)
        status = pixels.status[inner].copy()
        wanted[window.intersect(self.extent).within(window)] = True
        wanted &= ~seen[inner] & (status != np.uint8(Status.LEFT_OUT))
        if wanted.any():
            other, values = donor.read(around), np.ascontiguousarray(values)
            wanted &= other.valid[inner]
            roles = _roles(seen, other.valid)
            np.copyto(roles[inner], np.uint8(WANTED), where=wanted)
            np.copyto(status, np.uint8(Status.FILLED), where=wanted)
            depths = find_depths(roles)
            drifts = self._drifts(
                window, wanted & (depths[inner] > 2 * STRIPE_DEPTH), donor, relations
            )
            for bands, relation, drift in zip(_groups(len(values)), relations, drifts, strict=True):
                predict(
                    values[bands],
                    np.ascontiguousarray(other.values),
                    roles,
                    depths,
                    relation,
                    drift,
                )
        return Pixels(values[:, *inner], status)

    def _drifts(
        self, window: Window, deep: np.ndarray, donor: Scene, relations: Sequence[Relation]
    ) -> list[Drift]:
        """For the `deep` pixels of `window`. Haze, rain and harvest change a region, which a hole's rim shows."""
        if not deep.any():
            return [Drift()] * len(relations)
        rows, cols = (np.flatnonzero(deep.any(axis)).tolist() for axis in (1, 0))
        holes = Window(rows[0], cols[0], rows[-1] + 1, cols[-1] + 1).shift(window.top, window.left)
        down, across = (
            self.scene.grid.ground_origin
        )  # the cells lie on the ground, so that a crop keeps them
        cut = Window(
            *(edge // CELL * CELL for edge in holes.shift(down - CELL // 2, across - CELL // 2))
        )
        top, left, bottom, right = cut.shift(-down, -across)
        wide = Window(top, left, bottom + 2 * CELL, right + 2 * CELL).pad(_DRIFT_CELLS * CELL)
        ours, theirs = self.read(wide), donor.read(wide)
        values, other = np.ascontiguousarray(ours.values), np.ascontiguousarray(theirs.values)
        drifts = []
        for bands, relation in zip(_groups(len(values)), relations, strict=True):
            sums, counts = map(
                _spread, sum_residuals(values[bands], other, ours.valid & theirs.valid, relation)
            )
            cells = np.ascontiguousarray(sums / (counts + np.float32(_DRIFT_PRIOR)))
            drifts.append(
                Drift(
                    cells,
                    window.top - REACH - top - CELL // 2,
                    window.left - REACH - left - CELL // 2,
                )
            )
        return drifts


def _spread(cells: np.ndarray) -> np.ndarray:
    """Weighted sums over the cells around, for all but the outer _DRIFT_CELLS."""
    for _ in range(2):
        length = len(cells) - 2 * _DRIFT_CELLS
        cells = np.sum(
            [weight * cells[at : at + length] for at, weight in enumerate(_DRIFT_WEIGHTS)], 0
        ).swapaxes(0, 1)
    return cells


def _compare(scene: Scene, donor: Donor) -> _Fitted:
    other, groups = donor.scene, _groups(len(scene.bands))
    windows, shared = [], 0
    for found in _samples(scene, donor):
        for window in found:
            if count := int(np.count_nonzero(window.roles == SHARED)):
                windows.append(window)
                shared += count
        if shared >= _ENOUGH:
            break
    if shared >= _FEWEST:
        overlap = Overlap.join(windows)
        relations, errors = zip(
            *(fit(overlap._replace(values=overlap.values[at])) for at in groups), strict=True
        )
        return _Fitted(other, relations, errors[0])
    apart = (
        f"{other.name} and the scene show too little of the same ground to adjust one to the other"
    )
    if (
        scene.metadata.units
        and (scene.metadata.units, scene.metadata.level)
        == (other.metadata.units, other.metadata.level)
        and {*scene.bands} <= {*other.bands}
    ):
        sources = [other.bands.index(band) for band in scene.bands]
        relations = tuple(copying(sources[at], len(other.bands)) for at in groups)
        return _Fitted(other, relations, 1e9, f"{apart}, so its reflectance is used as it is.")
    return _Fitted(other, remark=f"{apart}, so it fills nothing.")


def _samples(scene: Scene, donor: Donor) -> Iterator[list[Overlap]]:
    """Windows spread over the footprint. Then, in case those fell on cloud, the best ones of each tile in turn."""

    def read(window: Window) -> Overlap:
        ours, theirs = scene.read(window), donor.scene.read(window)
        return Overlap(ours.values, theirs.values, _roles(ours.valid, theirs.valid))

    box = donor.footprint
    if max(box.shape) <= _SIDE * _ACROSS:
        yield [read(box)]
        return
    starts = (np.linspace(start, stop, _ACROSS, endpoint=False) for start, stop in box.ranges)
    inset = [max(side // _ACROSS - _SIDE, 0) // 2 for side in box.shape]
    corners = product(
        *((at.astype(int) + by).tolist() for at, by in zip(starts, inset, strict=True))
    )
    height, width = (min(_SIDE, max(side // _ACROSS, 1)) for side in box.shape)
    yield [read(Window(top, left, top + height, left + width)) for top, left in corners]
    for tile in tiles_of(box):
        whole = read(tile)
        places = [window.within(tile) for window in tiles_of(tile, _SIDE)]
        places.sort(key=lambda at: np.count_nonzero(whole.roles[at] == SHARED), reverse=True)
        yield [Overlap(*(part[..., *at].copy() for part in whole)) for at in places[:_ACROSS]]


def _roles(seen: np.ndarray, on_other_date: np.ndarray) -> np.ndarray:
    return seen.view(np.uint8) | on_other_date.view(np.uint8) * np.uint8(OTHER_ONLY)


def _groups(bands: int) -> list[slice]:
    return [slice(first, first + LANES) for first in range(0, bands, LANES)]
