"""Filling the stripes in each date of a stack from its other dates, as `--fill-from` does."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene, StackPart, Status
from landcover.series.filling._kernels import (
    REACH,
    STRIPE_DEPTH,
    WANTED,
    Drift,
    FillCoefficients,
    find_depths,
    predict,
)
from landcover.series.filling.scenes import Donor, band_groups, fit_donor, roles_of


@dataclass(frozen=True)
class StripeFiller:
    """Reads a completed stack, and corrects what was predicted near pixels that the date shows.

    A prediction from the same pixel on other dates cannot know of change, such as a lake that has
    filled. The ground on both sides of a stripe shows it. Deeper in a hole the prediction takes
    over, and from REACH pixels on it stands alone.
    """

    stack: Scene
    # By the date's bit. A date is fitted when it first has a gap, always on the same windows.
    _fits: dict[int, tuple[FillCoefficients, ...]] = field(default_factory=dict, compare=False)

    def __call__(self, window: Window) -> Pixels:
        pixels = self.stack.read(window)
        assert pixels.seen is not None
        date_bits = np.uint32(sum(date.bit for date in self._dates))
        has_gap = pixels.valid & (pixels.seen & date_bits != date_bits)
        if not has_gap.any():
            return pixels

        rows = np.flatnonzero(has_gap.any(axis=1)).tolist()
        cols = np.flatnonzero(has_gap.any(axis=0)).tolist()
        gaps = Window(rows[0], cols[0], rows[-1] + 1, cols[-1] + 1).shift(window.top, window.left)
        around = self.stack.read(gaps.pad(REACH))
        for date in self._dates:
            self._fill(date, around, target=pixels.values[:, *gaps.within(window)])
        return pixels

    @property
    def _dates(self) -> list[StackPart]:
        return [part for part in self.stack.parts if not part.is_layer and not part.is_empty]

    def _fill(self, date: StackPart, around: Pixels, target: np.ndarray) -> None:
        """Write one date's bands into `target`, which is `around` without its margin of REACH."""
        assert around.seen is not None
        inner = np.s_[REACH:-REACH, REACH:-REACH]
        others = [other for other in self._dates if other != date]
        is_seen = _seen_by([date], around.seen)
        is_seen_by_others = _seen_by(others, around.seen)
        roles = roles_of(is_seen, is_seen_by_others)
        depths = find_depths(roles)
        wanted = (is_seen_by_others & ~is_seen & (depths < 2 * REACH))[inner]
        if not wanted.any() or not self._fit(date, others):
            return
        np.copyto(roles[inner], np.uint8(WANTED), where=wanted)

        indexes = self._indexes([date])
        values = around.values[indexes]
        other_values = around.values[self._indexes(others)]
        # At the depth of a stripe, the kernel goes by the neighbours alone.
        shallow = np.minimum(depths, np.uint8(2 * STRIPE_DEPTH))
        groups = band_groups(len(values))
        for bands, coefficients in zip(groups, self._fit(date, others), strict=True):
            predict(values[bands], other_values, roles, shallow, coefficients, Drift())

        past_stripe = (depths - shallow)[inner][wanted].astype(np.float32) / 2
        predicted_share = past_stripe / (REACH - STRIPE_DEPTH)
        for index, band in zip(indexes, values, strict=True):
            filled = band[inner][wanted]
            target[index][wanted] = filled + predicted_share * (target[index][wanted] - filled)

    def _fit(self, date: StackPart, others: list[StackPart]) -> tuple[FillCoefficients, ...]:
        """Return how `date` follows the `others`, or nothing if they share too little ground."""
        if date.bit not in self._fits:
            donor = Donor(self._as_scene(others), self.stack.grid.window)
            self._fits[date.bit] = fit_donor(self._as_scene([date]), donor).coefficients
        return self._fits[date.bit]

    def _as_scene(self, dates: list[StackPart]) -> Scene:
        """Return the bands of some dates, as a scene that is valid where any of them is."""
        selected = self.stack.select([self.stack.bands[index] for index in self._indexes(dates)])
        return replace(selected, read=partial(_read_where_seen, selected.read, dates), parts=())

    def _indexes(self, dates: list[StackPart]) -> list[int]:
        bands = {band for date in dates for band in date.bands}
        return [index for index, band in enumerate(self.stack.bands) if band in bands]


def _seen_by(dates: list[StackPart], seen: np.ndarray) -> np.ndarray:
    return seen & np.uint32(sum(date.bit for date in dates)) != 0


def _read_where_seen(read: Read, dates: list[StackPart], window: Window) -> Pixels:
    pixels = read(window)
    assert pixels.seen is not None
    is_seen = _seen_by(dates, pixels.seen)
    status = np.where(is_seen, np.uint8(Status.VALID), np.uint8(Status.FILL))
    return Pixels(np.where(is_seen, pixels.values, np.float32(0)), status)
