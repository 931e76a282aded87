"""The objects of one patch, and the sums over their pixels that features share. Each is computed when first used."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import wraps
from typing import Any

import numpy as np

from landcover.core.band_names import dated
from landcover.core.patch import LANES, SPARE_LANE, WEIGHT_LANE, Patch
from landcover.features import _kernels

TEXTURE_BANDS = ("nir", "red")
MAX_GREY_LEVELS = 64
# Columns of `neighbours` and `surroundings`: a block's lanes, then differences in the same lanes.
LOG_SIZE, DIFFERENCES = SPARE_LANE, LANES
# Surroundings come from a pyramid of cells, fixed on the ground, that are 2, 4 and 8 pixels wide.
SCALES = ("near", "middle", "wide")
_WIDEST_CELL = 2 ** len(SCALES)
_BLURS = (1, 1, 3)
SURROUNDINGS_REACH = (
    43  # pixels from an object's centre: 12 to interpolate, 24 + 4 + 2 of blur and 1 for a step
)


def grey_cuts(patches: Sequence[Patch], levels: int) -> dict[str, list[float]]:
    """For each texture band, the values that divide the patches' pixels into equally full grey levels."""
    shares = np.arange(1, levels) / levels
    cuts = {}
    for band in TEXTURE_BANDS:
        values = np.concatenate([patch.band(band)[patch.valid] for patch in patches])
        cuts[band] = np.sort(values)[(shares * len(values)).astype(int)].tolist()
    return cuts


def _once(method: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Unlike `cached_property` before Python 3.12, this takes no lock that other tiles' threads would wait on."""

    @wraps(method)
    def remembered(self: Objects, *arguments: Any) -> np.ndarray:
        key = method.__name__, *arguments
        if key not in self._known:
            self._known[key] = method(self, *arguments)
        return self._known[key]

    return remembered


class Objects:
    """`labels` numbers the objects from 0, with -1 elsewhere, as wherever the patch is not valid.

    `means` is (objects, LANES) like the patch's spectra; `sizes` is in pixels; `centres` is (objects, 2), in the
    patch's rows and columns.
    """

    def __init__(
        self, patch: Patch, labels: np.ndarray, cuts: Mapping[str, Sequence[float]]
    ) -> None:
        if labels.shape != patch.valid.shape or labels.dtype != np.int32:
            raise ValueError(
                f"labels must be int32 {patch.valid.shape}, got {labels.dtype} {labels.shape}."
            )
        self.patch, self.layout, self.labels, self._cuts = patch, patch.layout, labels, cuts
        self.count = int(labels.max()) + 1
        self.means, self.sizes, self.centres = _kernels.average(labels, patch.spectra, self.count)
        self._known: dict[tuple[Any, ...], np.ndarray] = {("_block_means", 0): self.means}
        self._date = 1

    def on(self, date: int) -> Objects:
        """The same objects, with `means`, `mean` and `deviation` taken on another date."""
        other = copy(self)
        other.means, other._date = self._block_means(date - 1), date
        return other

    def mean(self, band: str) -> np.ndarray:
        band = dated(band, self._date)
        return self._block_means(self.layout.block(band))[:, self.layout.lane(band)]

    def deviation(self, band: str) -> np.ndarray:
        band = dated(band, self._date)
        return self._block_deviations(self.layout.block(band))[:, self.layout.lane(band)]

    @_once
    def _block_means(self, block: int) -> np.ndarray:
        return _kernels.average(self.labels, self.patch.blocks[block], self.count)[0]

    @_once
    def _block_deviations(self, block: int) -> np.ndarray:
        scatter = _kernels.scatter(self.labels, self.patch.blocks[block], self._block_means(block))
        return np.sqrt(scatter / self.sizes[:, None])

    @_once
    def outlines(self) -> np.ndarray:
        """Rows of: perimeter; the box's top, left, bottom and right; the central moments rr, cc and rc."""
        return _kernels.outline(self.labels, self.centres).T

    @_once
    def neighbours(self) -> np.ndarray:
        """Means along each object's border: the neighbours' traits, then their DIFFERENCES from its own.

        Traits are the mean spectrum, with the logarithm of size in lane LOG_SIZE. An object that touches no other is
        its own neighbour.
        """
        traits = self.means.copy()
        traits[:, LOG_SIZE] = np.log(self.sizes)
        sums = _kernels.borders(self.labels, traits)
        alone = sums[:, WEIGHT_LANE] == 0
        sums[alone, :DIFFERENCES] = traits[alone]
        return sums / sums[:, WEIGHT_LANE, None]

    @_once
    def texture(self, band: str) -> np.ndarray:
        cuts = self._cuts[band]
        if len(cuts) >= MAX_GREY_LEVELS:
            raise ValueError(
                f"At most {MAX_GREY_LEVELS} grey levels are possible, got {len(cuts) + 1}."
            )
        padded = np.array([*cuts, *[np.inf] * (-len(cuts) % 16)], np.float32)
        grey = _kernels.quantise(
            self.patch.blocks[self.layout.block(band)], self.layout.lane(band), padded
        )
        return _kernels.cooccurrence(self.labels, grey, len(cuts) + 1, self.sizes)

    @_once
    def surroundings(self, level: int) -> np.ndarray:
        """Weighted means around each centre: the spectrum, then the DIFFERENCES between adjacent pixels."""
        return _kernels.sample_cells(self._cells(level), 2 << level, self.centres, *self._inset())

    def _inset(self) -> tuple[int, int]:
        """How far the first pixel lies into the pyramid, which has a spare cell on each side to interpolate from."""
        top, left = self.patch.origin
        return _WIDEST_CELL + top % _WIDEST_CELL, _WIDEST_CELL + left % _WIDEST_CELL

    @_once
    def _cells(self, level: int) -> np.ndarray:
        if level:
            cells = _kernels.halve_cells(self._cells(level - 1))
        else:
            height, width = (
                (side // _WIDEST_CELL + 4) * _WIDEST_CELL // 2 for side in self.labels.shape
            )
            cells = np.zeros((height, width, 2 * LANES), np.float32)
            _kernels.gather_cells(self.patch.spectra, *self._inset(), cells)
        for _ in range(_BLURS[level]):
            _kernels.blur_cells(cells)
        return cells
