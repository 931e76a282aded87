"""One call for every segmentation method, with its scale fixed from a wanted mean object size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landcover.core.patch import BLOCK_BANDS, Patch
from landcover.core.tiles import stream
from landcover.errors import ignoring
from landcover.segmentation import _kernels
from landcover.segmentation.merging import merge_regions

# Bands are scaled so that neighbouring pixels differ by this much on average, about as in 8-bit Landsat numbers.
# That gives the weight of shape against colour its usual meaning, whatever the units.
TYPICAL_STEP = 5.0
_GROWTH_PER_ROUND = 1.24  # of the mean size, measured where no threshold holds merging back
_SCALE_RANGE = 1.0, 1000.0


@dataclass(frozen=True)
class Segmenter:
    """All that repeats a segmentation. `gains` multiply the six reflective bands of each date in turn."""

    method: str
    object_size: float
    shape: float
    compactness: float
    gains: tuple[float, ...]
    scale: float

    @property
    def max_side(self) -> int:
        """The most rows or columns that a merged object spans."""
        return int(4 * math.sqrt(self.object_size))

    @property
    def gains_by_date(self) -> list[tuple[float, ...]]:
        return [self.gains[at : at + BLOCK_BANDS] for at in range(0, len(self.gains), BLOCK_BANDS)]

    def __call__(self, patch: Patch) -> np.ndarray:
        """int32 labels of 4-connected objects, from 0 in the order of their first pixels; -1 where not valid."""
        if self.method != "multiresolution":
            return connected(np.where(patch.valid, self._by_scikit_image(patch), -1))
        dates = len(self.gains_by_date)
        return merge_regions(
            patch.blocks[:dates],
            patch.valid,
            [
                [gain / dates for gain in gains] for gains in self.gains_by_date
            ],  # so shape keeps its weight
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
        image = (
            _image(patch, dates) * np.array(self.gains, np.float32) / np.float32(math.sqrt(dates))
        )
        if self.method == "slic":
            # SLIC stretches the image to 0..1, so its compactness is stretched alike. Its seeds are whole pixels apart.
            compactness = (
                16 * TYPICAL_STEP * max(self.compactness, 0.01) / (float(np.ptp(image)) or 1)
            )
            return slic(
                image,
                math.ceil(patch.valid.size / max(self.object_size, 4)),
                compactness,
                convert2lab=False,
            )
        with ignoring(RuntimeWarning, "Got image with third dimension"):
            return felzenszwalb(
                image / 255, self.scale, sigma=0, min_size=math.ceil(self.object_size / 2.5)
            )


def connected(marks: np.ndarray) -> np.ndarray:
    """Number the 4-connected patches of equal marks from 0, in raster order. Negative marks give -1."""
    labels = np.empty(marks.shape, np.int32)
    _kernels.label_connected(np.ascontiguousarray(marks, np.int32), labels)
    return labels


def calibrate(
    patches: Sequence[Patch],
    method: str,
    object_size: float,
    shape: float,
    compactness: float,
    workers: int | None = 1,
) -> Segmenter:
    """The segmenter whose objects on `patches` have a mean of about `object_size` pixels."""
    steps = np.concatenate([_steps_across(patch) for patch in patches])
    typical = steps.sum(0, np.float64) / max(len(steps), 1)
    gains = np.divide(TYPICAL_STEP, typical, out=np.zeros_like(typical), where=typical > 0)
    low, high = _SCALE_RANGE
    segmenter = Segmenter(
        method, object_size, shape, compactness, tuple(gains.tolist()), 3 * math.sqrt(object_size)
    )
    pixels = sum(np.count_nonzero(patch.valid) for patch in patches)
    for _ in range(0 if method == "slic" else 8):
        excess = (
            pixels
            / sum(labels.max() + 1 for labels in stream(segmenter, patches, workers))
            / object_size
        )
        if abs(excess - 1) < 0.02:
            break
        low, high = (low, segmenter.scale) if excess > 1 else (segmenter.scale, high)
        # Size grows about in step with scale; bisection takes over where that guess leaves the bracket.
        guess = segmenter.scale / excess
        segmenter = replace(
            segmenter, scale=float(guess if low < guess < high else math.sqrt(low * high))
        )
    return segmenter


def _steps_across(patch: Patch) -> np.ndarray:
    """(pairs, bands): the absolute differences between valid pixels that lie side by side."""
    return np.abs(np.diff(_image(patch, patch.layout.dates), axis=1))[
        patch.valid[:, 1:] & patch.valid[:, :-1]
    ]


def _image(patch: Patch, dates: int) -> np.ndarray:
    return np.concatenate([block[..., :BLOCK_BANDS] for block in patch.blocks[:dates]], axis=2)
