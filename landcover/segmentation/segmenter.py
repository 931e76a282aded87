"""One call for every segmentation method, with its scale fixed from a wanted mean object size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landcover.core.patch import BLOCK_BANDS, Patch
from landcover.core.tiles import stream
from landcover.errors import ignoring
from landcover.segmentation.connecting import connected
from landcover.segmentation.merging import merge_regions

# Bands are scaled so that neighbouring pixels differ by this much on average, about as in 8-bit
# Landsat data. That gives the weight of shape against colour its usual meaning in any units.
TYPICAL_STEP = 5.0
_GROWTH_PER_ROUND = 1.24  # of the mean size, measured where no threshold holds merging back
_SCALE_RANGE = 1.0, 1000.0
_CALIBRATION_STEPS = 8


@dataclass(frozen=True)
class Segmenter:
    """All the parameters that are needed to repeat a segmentation. Call it on a `Patch`.

    `object_size` is the wanted mean size in pixels, and `scale` is the threshold that `calibrate`
    found for it. `gains` multiply the six reflective bands of each date in turn.

    >>> segmenter = Segmenter(
    ...     "multiresolution", object_size=25, shape=0.1, compactness=0.5, gains=(1,) * 6, scale=15
    ... )
    >>> segmenter.max_side
    20
    """

    method: str
    object_size: float
    shape: float
    compactness: float
    gains: tuple[float, ...]
    scale: float
    # Whether smoothing averages the dates' differences in colour. Models of 0.2.0 add them up.
    averages_dates: bool = True

    @property
    def max_side(self) -> int:
        """The most rows or columns that a merged object spans."""
        return int(4 * math.sqrt(self.object_size))

    @property
    def gains_by_date(self) -> list[tuple[float, ...]]:
        return [self.gains[at : at + BLOCK_BANDS] for at in range(0, len(self.gains), BLOCK_BANDS)]

    def __call__(self, patch: Patch) -> np.ndarray:
        """Return the int32 (rows, cols) labels of the patch's 4-connected objects.

        They count from 0 in raster order, and are -1 where a pixel is not valid.
        """
        if self.method != "multiresolution":
            return connected(np.where(patch.valid, self._by_scikit_image(patch), -1))
        dates = len(self.gains_by_date)
        # Colour is averaged over the dates, so that shape keeps its weight.
        gains = [[gain / dates for gain in date_gains] for date_gains in self.gains_by_date]
        return merge_regions(
            patch.blocks[:dates],
            patch.valid,
            gains,
            scale=self.scale,
            shape=self.shape,
            compactness=self.compactness,
            rounds=math.ceil(math.log(self.object_size, _GROWTH_PER_ROUND)) + 2,
            min_size=self.object_size / 2.5,
            max_side=self.max_side,
            origin=patch.origin,
        )

    def _by_scikit_image(self, patch: Patch) -> np.ndarray:
        from skimage.segmentation import felzenszwalb, slic

        dates = len(self.gains_by_date)
        image = _image(patch, dates) * np.array(self.gains, np.float32)
        image /= np.float32(math.sqrt(dates))
        if self.method == "slic":
            # SLIC stretches the image to 0..1, so its compactness is stretched alike.
            value_range = float(np.ptp(image)) or 1
            compactness = 16 * TYPICAL_STEP * max(self.compactness, 0.01) / value_range
            # Its seeds are whole pixels apart, so the smallest useful size is 2 × 2.
            segments = math.ceil(patch.valid.size / max(self.object_size, 4))
            return slic(image, n_segments=segments, compactness=compactness, convert2lab=False)
        with ignoring(RuntimeWarning, "Got image with third dimension"):
            return felzenszwalb(
                image / 255, self.scale, sigma=0, min_size=math.ceil(self.object_size / 2.5)
            )


def calibrate(
    patches: Sequence[Patch],
    method: str,
    object_size: float,
    shape: float,
    compactness: float,
    workers: int | None = 1,
) -> Segmenter:
    """Find the segmenter whose objects on `patches` have a mean of about `object_size` pixels."""
    steps = np.concatenate([_steps_across(patch) for patch in patches])
    typical = steps.sum(0, np.float64) / max(len(steps), 1)
    gains = np.divide(TYPICAL_STEP, typical, out=np.zeros_like(typical), where=typical > 0)
    low, high = _SCALE_RANGE
    first_scale = 3 * math.sqrt(object_size)
    segmenter = Segmenter(
        method, object_size, shape, compactness, gains=tuple(gains.tolist()), scale=first_scale
    )
    if method == "slic":  # it takes the number of objects, and has no scale
        return segmenter
    pixels = sum(np.count_nonzero(patch.valid) for patch in patches)
    for _ in range(_CALIBRATION_STEPS):
        objects = sum(labels.max() + 1 for labels in stream(segmenter, patches, workers))
        size_ratio = pixels / objects / object_size
        if abs(size_ratio - 1) < 0.02:
            break
        if size_ratio > 1:
            high = segmenter.scale
        else:
            low = segmenter.scale
        # Size is about proportional to scale. If that guess leaves the bracket, bisect instead.
        scale = segmenter.scale / size_ratio
        if not low < scale < high:
            scale = math.sqrt(low * high)
        segmenter = replace(segmenter, scale=float(scale))
    return segmenter


def _steps_across(patch: Patch) -> np.ndarray:
    """(pairs, bands): the absolute differences between valid pixels that lie side by side."""
    steps = np.abs(np.diff(_image(patch, patch.layout.dates), axis=1))
    both_valid = patch.valid[:, 1:] & patch.valid[:, :-1]
    return steps[both_valid]


def _image(patch: Patch, dates: int) -> np.ndarray:
    return np.concatenate([block[..., :BLOCK_BANDS] for block in patch.blocks[:dates]], axis=2)
