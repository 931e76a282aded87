"""What unchanged ground looks like between any two dates of a series.

All is fitted on one sample of windows, so a pixel gets the same answer in any tile.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from landcover.changes.cover_types import CoverTypes
from landcover.changes.no_change import NoChangeModel, contrast, standardisation
from landcover.changes.pair import no_common_ground, random_windows
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import BLOCK_BANDS, LANES, Patch
from landcover.core.scene import Scene, Status
from landcover.core.stripes import count_stripes, find_gaps, is_striped
from landcover.errors import InputError
from landcover.segmentation import Segmenter, calibrate

NO_DATE = -1
_WINDOW_SIDE = 96  # pixels
_SAMPLED_WINDOWS = 120
_SAMPLED_PATCHES = 600  # of all dates together; a long series has fewer windows, to spare memory
_FEWEST_WINDOWS = 24
_THRESHOLD_WINDOWS = 48  # of the sampled ones
_CALIBRATION_WINDOWS = 10  # for the segmenters
_FITTED_PIXELS = 50_000
_FEWEST_PIXELS = 200
# The weights of a pixel and of each neighbour in a Gaussian blur of about 0.7 pixels.
_BLUR_MIDDLE = np.float32(0.58)
_BLUR_SIDE = np.float32(0.21)
# Distances are capped at this multiple of the threshold. Otherwise the blur would carry a strong
# change on to the ground beside it.
_CEILING = np.float32(2.45)


class Comparison(NamedTuple):
    """The model of unchanged ground between two dates."""

    no_change: NoChangeModel
    cover_types: CoverTypes
    threshold: float  # the greatest departure of unchanged ground, in the model's own units
    usual: float  # the median departure, as a share of the threshold

    def distances(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return the distances of (pixels, LANES) spectra from no change, in thresholds."""
        return self.no_change.distances(before[None], after[None])[0] / np.float32(self.threshold)


class Comparisons:
    """Fits the `Comparison` of two dates when it is first needed. Several threads may use it.

    Attributes:
        windows: The sampled windows, in random order.
        gains: For each date, the gains that standardise its bands.
        segmenters: For each date, its segmenter, or None if the sample has no pixel of it.
        striped: For each date, whether it has the stripes of Landsat 7 and they are to be bridged.
            Between only two dates nothing is bridged.
    """

    def __init__(self, scenes: Sequence[Scene], config: Config) -> None:
        count = np.clip(_SAMPLED_PATCHES // len(scenes), _FEWEST_WINDOWS, _SAMPLED_WINDOWS)
        sample = dict(islice(_sample(scenes, config.seed), count))
        names = [scene.name for scene in scenes]
        if not sample:
            raise no_common_ground(names, has_area=scenes[0].area is not None)
        self.windows = list(sample)
        self._patches = list(zip(*sample.values(), strict=True))  # by date, then by window
        self._seed = config.seed
        self._fitted: dict[tuple[int, int], Comparison | None] = {}
        self._lock = threading.Lock()

        settings: dict[str, Any] = config.segmentation.model_dump() | {"method": "multiresolution"}
        self.gains: list[np.ndarray] = []
        self.segmenters: list[Segmenter | None] = []
        for patches in self._patches:
            shown = [patch for patch in patches if patch.valid.any()]
            if _count_pixels(shown) < _FEWEST_PIXELS:
                self.gains.append(np.zeros(BLOCK_BANDS))
                self.segmenters.append(None)
            else:
                self.gains.append(standardisation(_spectra(shown))[1])
                self.segmenters.append(calibrate(shown[:_CALIBRATION_WINDOWS], **settings))
        is_series = len(scenes) > 2
        self.striped = [is_series and _has_stripes(patches) for patches in self._patches]
        pairs = [(before, after) for after in range(len(scenes)) for before in range(after)]
        if not any(self.between(before, after) for before, after in pairs):
            raise InputError(
                f"{' and '.join(names)} have too few valid pixels in common: it takes "
                f"{_FEWEST_PIXELS} to learn how two dates relate. "
                "Give larger scenes, or dates with less cloud."
            )

    def between(self, before: int, after: int) -> Comparison | None:
        """Return the model of two dates, or None if they have too few pixels in common."""
        if (before, after) not in self._fitted:
            with self._lock:
                if (before, after) not in self._fitted:
                    self._fitted[before, after] = self._fit(before, after)
        return self._fitted[before, after]

    def distances(
        self,
        spectra: Sequence[np.ndarray],
        pixels: np.ndarray,
        dates: np.ndarray | int,
        other_dates: np.ndarray | int,
    ) -> np.ndarray:
        """Return the distance from no change of some pixels, each between two dates of its own.

        `spectra` has an (n, LANES) array for each date, and `pixels` are positions in those. The
        result is in thresholds. It is NaN where a date is `NO_DATE`, or two cannot be compared.
        """
        distances = np.full(len(pixels), np.nan, np.float32)
        earlier = np.broadcast_to(np.minimum(dates, other_dates), pixels.shape)
        later = np.broadcast_to(np.maximum(dates, other_dates), pixels.shape)
        for before in present_dates(earlier):
            for after in present_dates(later[earlier == before]):
                comparison = self.between(before, after) if before != after else None
                if comparison:
                    chosen = np.flatnonzero((earlier == before) & (later == after))
                    distances[chosen] = comparison.distances(
                        spectra[before].take(pixels[chosen], axis=0),
                        spectra[after].take(pixels[chosen], axis=0),
                    )
        return distances

    def convert(self, spectra: np.ndarray, source: int, target: int) -> np.ndarray | None:
        """Return (n, LANES) spectra of one date roughly as another would show them, if possible."""
        comparison = self.between(min(source, target), max(source, target))
        if comparison is None:
            return None
        types = comparison.cover_types
        if source < target:
            return types.after.undo(types.before.apply(spectra))
        return types.before.undo(types.after.apply(spectra))

    def _fit(self, before: int, after: int) -> Comparison | None:
        before_patches = []
        after_patches = []
        for first, second in zip(self._patches[before], self._patches[after], strict=True):
            common = first.valid & second.valid
            if common.any():
                before_patches.append(first._replace(valid=common))
                after_patches.append(second._replace(valid=common))
        if _count_pixels(before_patches) < _FEWEST_PIXELS:
            return None
        before_spectra = _spectra(before_patches)
        after_spectra = _spectra(after_patches)
        no_change = NoChangeModel.fit(before_spectra, after_spectra, self._seed)
        distances = no_change.distances(before_spectra[None], after_spectra[None])[0]
        pixel_limit = no_change.limit(distances)
        unchanged = distances <= pixel_limit
        types = CoverTypes.fit(before_spectra[unchanged], after_spectra[unchanged], self._seed)

        parts = []
        patches = zip(before_patches, after_patches, strict=True)
        for first, second in islice(patches, _THRESHOLD_WINDOWS):
            tolerance = no_change.edge_tolerance(
                contrast(first, self.gains[before]), contrast(second, self.gains[after])
            )
            distances = no_change.distances(first.spectra, second.spectra) / tolerance
            parts.append(departures(distances / pixel_limit, first.valid)[first.valid])
        sampled = np.concatenate(parts) * pixel_limit
        threshold = no_change.limit(sampled)
        return Comparison(no_change, types, threshold, float(np.median(sampled)) / threshold)


def departures(distances: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Cap (rows, cols) distances, which are in thresholds, and blur them over the valid ground."""
    weights = valid.astype(np.float32)
    capped = np.fmin(distances, _CEILING) * weights
    return _blur(capped) / np.maximum(_blur(weights), np.float32(1e-6))


def present_dates(dates: np.ndarray) -> list[int]:
    """Return the dates that occur in an array, without `NO_DATE`."""
    candidates = range(max(int(dates.min(initial=0)), 0), int(dates.max(initial=NO_DATE)) + 1)
    return [date for date in candidates if (dates == date).any()]


def _sample(scenes: Sequence[Scene], seed: int) -> Iterator[tuple[Window, list[Patch]]]:
    """Read all dates in random windows, and yield those in which two dates share ground."""
    for window in random_windows(scenes[0].grid, _WINDOW_SIDE, seed):
        patches = [Patch.read(scene, window) for scene in scenes]
        if np.sum([patch.valid for patch in patches], axis=0).max() > 1:
            yield window, patches


def _has_stripes(patches: Sequence[Patch]) -> bool:
    stripes = sum(count_stripes(find_gaps(patch.status)) for patch in patches)
    imaged = sum(int(np.count_nonzero(patch.status != np.uint8(Status.FILL))) for patch in patches)
    return is_striped(stripes, imaged)


def _count_pixels(patches: Sequence[Patch]) -> int:
    return sum(int(np.count_nonzero(patch.valid)) for patch in patches)


def _spectra(patches: Sequence[Patch]) -> np.ndarray:
    """Return (pixels, LANES) spectra, taken at even steps from the valid pixels."""
    step = math.ceil(_count_pixels(patches) / _FITTED_PIXELS)
    return np.concatenate(
        [patch.spectra.reshape(-1, LANES)[np.flatnonzero(patch.valid)[::step]] for patch in patches]
    )


def _blur(image: np.ndarray) -> np.ndarray:
    padded = np.pad(image, 1)
    vertical = _BLUR_MIDDLE * padded[1:-1] + _BLUR_SIDE * (padded[:-2] + padded[2:])
    return _BLUR_MIDDLE * vertical[:, 1:-1] + _BLUR_SIDE * (vertical[:, :-2] + vertical[:, 2:])
