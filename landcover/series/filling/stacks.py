"""Filling the stripes in each date of a stack from its other dates, as `--fill-from` does."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Pixels, Scene, StackPart
from landcover.series.filling._kernels import (
    REACH,
    STRIPE_DEPTH,
    WANTED,
    Drift,
    find_depths,
    predict,
)
from landcover.series.filling.fitting import from_covariance
from landcover.series.filling.scenes import band_groups, roles_of

_DEEPEST = 2 * STRIPE_DEPTH  # pixels from the nearest seen one


@dataclass(frozen=True)
class StripeFiller:
    """Reads a completed stack, and corrects what was predicted near pixels that the date shows.

    A prediction from the same pixel on other dates cannot know of change, such as a lake that has
    filled. The ground on both sides of a stripe shows it. Deeper in a hole the prediction takes
    over, and from _DEEPEST pixels on it stands alone.
    """

    stack: Scene
    # Both are those of the `BandPredictor` that has completed the stack.
    means: np.ndarray  # (kinds of ground, bands)
    covariance: np.ndarray  # (bands, bands)

    def __call__(self, window: Window) -> Pixels:
        pixels = self.stack.read(window)
        assert pixels.seen is not None
        date_bits = np.uint32(sum(date.bit for date in self._dates))
        has_gap = pixels.valid & (pixels.seen & date_bits != date_bits)
        if not has_gap.any():
            return pixels

        rows = np.flatnonzero(has_gap.any(axis=1))
        cols = np.flatnonzero(has_gap.any(axis=0))
        gaps = Window.around_pixels(rows, cols).shift(window.top, window.left)
        around = self.stack.read(gaps.pad(REACH))
        for date in self._dates:
            self._fill(date, around, target=pixels.values[:, *gaps.within(window)])
        return pixels

    @property
    def _dates(self) -> list[StackPart]:
        return [part for part in self.stack.parts if not part.is_layer]

    def _fill(self, date: StackPart, around: Pixels, target: np.ndarray) -> None:
        """Write one date's bands into `target`, which is `around` without its margin of REACH."""
        assert around.seen is not None
        inner = np.s_[REACH:-REACH, REACH:-REACH]
        others = [other for other in self._dates if other != date]
        is_seen = _seen_by([date], around.seen)
        is_seen_by_others = _seen_by(others, around.seen)
        roles = roles_of(is_seen, is_seen_by_others)
        depths = find_depths(roles)
        wanted = (is_seen_by_others & ~is_seen & (depths < 2 * _DEEPEST))[inner]
        if not wanted.any():
            return
        np.copyto(roles[inner], np.uint8(WANTED), where=wanted)

        indexes = self._indexes([date])
        values = around.values[indexes]
        other_indexes = self._indexes(others)
        other_values = around.values[other_indexes]
        # At the depth of a stripe, the kernel goes by the neighbours alone.
        shallow = np.minimum(depths, np.uint8(2 * STRIPE_DEPTH))
        for bands in band_groups(len(values)):
            coefficients = from_covariance(
                self.means, self.covariance, indexes[bands], other_indexes
            )
            predict(values[bands], other_values, roles, shallow, coefficients, Drift())

        past_stripe = (depths - shallow)[inner][wanted].astype(np.float32) / 2
        predicted_share = past_stripe / (_DEEPEST - STRIPE_DEPTH)
        for index, band in zip(indexes, values, strict=True):
            filled = band[inner][wanted]
            target[index][wanted] = filled + predicted_share * (target[index][wanted] - filled)

    def _indexes(self, dates: list[StackPart]) -> list[int]:
        bands = {band for date in dates for band in date.bands}
        return [index for index, band in enumerate(self.stack.bands) if band in bands]


def _seen_by(dates: list[StackPart], seen: np.ndarray) -> np.ndarray:
    return seen & np.uint32(sum(date.bit for date in dates)) != 0
