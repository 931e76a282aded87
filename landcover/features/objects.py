"""The objects of one patch, and the statistics that features share, each computed on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import wraps
from typing import Any

import numpy as np

from landcover._numba.lanes import aligned
from landcover.core.band_names import dated
from landcover.core.patch import LANES, SPARE_LANE, WEIGHT_LANE, Patch
from landcover.features import _kernels

TEXTURE_BANDS = ("nir", "red")
MAX_GREY_LEVELS = 64
# The columns of `neighbours` and `surroundings` are a block's lanes, and then, from DIFFERENCES
# on, the differences in the same lanes.
LOG_SIZE = SPARE_LANE
DIFFERENCES = LANES
# Surroundings come from an image pyramid whose cells are 2, 4 and 8 pixels wide. The cells are
# aligned with the origin of the CRS, so that they are the same in every tile.
SCALES = ("near", "middle", "wide")
_WIDEST_CELL = 2 ** len(SCALES)
_BLURS = (1, 1, 3)  # passes at each level
# Pixels from an object's centre: 12 to interpolate, 24 + 4 + 2 of blur and 1 for a difference.
SURROUNDINGS_REACH = 43


def grey_cuts(patches: Sequence[Patch], levels: int) -> dict[str, list[float]]:
    """Return the quantiles of each texture band that cut it into `levels` equally full levels."""
    shares = np.arange(1, levels) / levels
    cuts: dict[str, list[float]] = {}
    for band in TEXTURE_BANDS:
        if band not in patches[0].layout.blocks[0]:  # an index has taken its lane
            cuts[band] = []
            continue
        values = np.concatenate([patch.band(band)[patch.valid] for patch in patches])
        cuts[band] = np.sort(values)[(shares * len(values)).astype(int)].tolist()
    return cuts


def _cached(method: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Cache a method's result for each set of arguments.

    Before Python 3.12, `cached_property` takes a lock that the threads of other tiles wait on.
    """

    @wraps(method)
    def cached(self: Objects, *arguments: Any) -> np.ndarray:
        key = method.__name__, *arguments
        if key not in self._cache:
            self._cache[key] = method(self, *arguments)
        return self._cache[key]

    return cached


class Objects:
    """The image objects of a patch.

    `labels` is int32 (rows, cols). It numbers the objects from 0, and is -1 elsewhere, including
    all pixels that are not valid. `cuts` comes from `grey_cuts`.

    `means` is (objects, LANES), in the lanes and units of the patch's spectra. `sizes` is in
    pixels. `centres` is (objects, 2), in the patch's rows and columns.
    """

    def __init__(
        self, patch: Patch, labels: np.ndarray, cuts: Mapping[str, Sequence[float]]
    ) -> None:
        if labels.shape != patch.valid.shape or labels.dtype != np.int32:
            raise ValueError(
                f"labels must be int32 {patch.valid.shape}, got {labels.dtype} {labels.shape}."
            )
        self.patch = patch
        self.layout = patch.layout
        self.labels = labels
        self._cuts = cuts
        self.count = int(labels.max()) + 1
        self.means, self.sizes, self.centres = _kernels.average(labels, patch.spectra, self.count)
        self._cache: dict[tuple[Any, ...], np.ndarray] = {("_block_means", 0): self.means}
        self._date = 1

    def on(self, date: int) -> Objects:
        """Return the same objects, with `means`, `mean` and `deviation` on `date`, from 1."""
        other = copy(self)
        other.means = self._block_means(date - 1)
        other._date = date
        return other

    def spectra(self) -> np.ndarray:
        """Return `means` in the layout in which a whole column is quick to read."""
        return self._block_columns(self._date - 1)

    def mean(self, band: str) -> np.ndarray:
        """Return the mean of a band in each object, as (objects,)."""
        band = dated(band, self._date)
        return self._block_columns(self.layout.block(band))[:, self.layout.lane(band)]

    def deviation(self, band: str) -> np.ndarray:
        """Return the standard deviation of a band in each object, as (objects,)."""
        band = dated(band, self._date)
        return self._block_deviations(self.layout.block(band))[:, self.layout.lane(band)]

    @_cached
    def _block_means(self, block: int) -> np.ndarray:
        return _kernels.average(self.labels, self.patch.blocks[block], self.count)[0]

    @_cached
    def _block_columns(self, block: int) -> np.ndarray:
        return _kernels.by_column(self._block_means(block))

    @_cached
    def _block_deviations(self, block: int) -> np.ndarray:
        scatter = _kernels.scatter(self.labels, self.patch.blocks[block], self._block_means(block))
        return np.sqrt(_kernels.by_column(scatter) / self.sizes[:, None])

    @_cached
    def outlines(self) -> np.ndarray:
        """Return (8, objects) measures of shape, in pixels.

        They are the perimeter; the top, left, bottom and right of the bounding box; and the
        second central moments row × row, column × column and row × column.
        """
        return _kernels.outline(self.labels, self.centres).T

    @_cached
    def neighbours(self) -> np.ndarray:
        """Return means along each object's border, as (objects, 2 * LANES).

        First come the neighbours' attributes: the mean spectrum, with the logarithm of the size in
        lane LOG_SIZE. Then come their absolute DIFFERENCES from the object's. An object that
        touches no other is its own neighbour.
        """
        attributes = self.means.copy()
        attributes[:, LOG_SIZE] = np.log(self.sizes)
        sums = _kernels.borders(self.labels, attributes)
        alone = sums[:, WEIGHT_LANE] == 0
        sums[alone, :DIFFERENCES] = attributes[alone]
        return sums / sums[:, WEIGHT_LANE, None]

    @_cached
    def texture(self, band: str) -> np.ndarray:
        """Return the (8, objects) texture measures of a band: see `_kernels.cooccurrence`."""
        cuts = self._cuts[band]
        if len(cuts) >= MAX_GREY_LEVELS:
            raise ValueError(
                f"At most {MAX_GREY_LEVELS} grey levels are possible, got {len(cuts) + 1}."
            )
        block = self.patch.blocks[self.layout.block(band)]
        grey = _kernels.quantise(block, self.layout.lane(band), np.array(cuts, np.float32))
        return _kernels.cooccurrence(self.labels, grey, len(cuts) + 1, self.sizes)

    @_cached
    def surroundings(self, level: int) -> np.ndarray:
        """Return weighted means around each centre at `SCALES[level]`, as (objects, 2 * LANES).

        First comes the spectrum, and then the DIFFERENCES between adjacent pixels.
        """
        cell_side = 2 ** (level + 1)
        return _kernels.sample_cells(self._cells(level), cell_side, self.centres, *self._inset())

    def _inset(self) -> tuple[int, int]:
        """Return the row and column of the first pixel in the pyramid, which has a margin."""
        top, left = self.patch.origin
        return _WIDEST_CELL + top % _WIDEST_CELL, _WIDEST_CELL + left % _WIDEST_CELL

    @_cached
    def _cells(self, level: int) -> np.ndarray:
        if level:
            cells = _kernels.halve_cells(self._cells(level - 1))
        else:
            height, width = (
                (side // _WIDEST_CELL + 4) * _WIDEST_CELL // 2 for side in self.labels.shape
            )
            cells = aligned((height, width, 2 * LANES))
            cells[:] = 0
            _kernels.gather_cells(self.patch.spectra, *self._inset(), cells)
        for _ in range(_BLURS[level]):
            _kernels.blur_cells(cells)
        return cells
