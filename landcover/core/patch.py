"""A window of pixels in the layout that the numba kernels read.

Bands are grouped into blocks of six. In a block, each pixel is one vector of eight floats, which
are called lanes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import aligned, kernel
from landcover.core.band_names import count_dates, dated, spectrum_of, undated
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Scene

# A block's lanes are its bands, a weight that is 1 where the block has data, and a spare 0. Where
# it has no data, all lanes are 0.
BLOCK_BANDS = len(REFLECTIVE_BANDS)
WEIGHT_LANE = BLOCK_BANDS
SPARE_LANE = BLOCK_BANDS + 1
LANES = 8  # the width of `load8`


class BandLayout(NamedTuple):
    """The block and the lane of each band.

    Each date has a block with a lane for every reflective band. The lane of a band that the scene
    lacks is 0. In a series of an index, that takes the first lane. The other bands follow in
    further blocks.
    """

    blocks: tuple[tuple[str, ...], ...]
    dates: int

    @classmethod
    def of(cls, bands: Sequence[str]) -> BandLayout:
        """Lay out the bands with these names."""
        indices = [band for band in spectrum_of(bands) if band not in REFLECTIVE_BANDS]
        lanes = (*indices, *REFLECTIVE_BANDS[len(indices) :])
        date_blocks = [
            tuple(dated(band, date + 1) for band in lanes) for date in range(count_dates(bands))
        ]
        others = tuple(band for band in bands if undated(band)[0] not in lanes)
        other_blocks = [others[at : at + BLOCK_BANDS] for at in range(0, len(others), BLOCK_BANDS)]
        return cls((*date_blocks, *other_blocks), dates=len(date_blocks))

    def block(self, band: str) -> int:
        return [band in names for names in self.blocks].index(True)

    def lane(self, band: str) -> int:
        return self.blocks[self.block(band)].index(band)


class Patch(NamedTuple):
    """The pixels of one window. `status` and `valid` are (rows, cols)."""

    layout: BandLayout
    blocks: tuple[np.ndarray, ...]  # each float32 (rows, cols, LANES)
    status: np.ndarray
    valid: np.ndarray
    origin: tuple[int, int]  # the first pixel's row and column, counted from the origin of the CRS

    @classmethod
    def read(cls, scene: Scene, window: Window) -> Patch:
        """Read a window of a scene."""
        pixels = scene.read(window)
        layout = BandLayout.of(scene.bands)
        values = np.ascontiguousarray(pixels.values)
        valid = pixels.valid
        blocks = tuple(aligned((*window.shape, LANES)) for _ in layout.blocks)
        for names, block in zip(layout.blocks, blocks, strict=True):
            sources = [scene.bands.index(band) if band in scene.bands else -1 for band in names]
            sources += [-1] * (BLOCK_BANDS - len(names))
            _interleave(values, valid, np.array(sources), block)
        top, left = scene.grid.ground_origin
        return cls(layout, blocks, pixels.status, valid, (top + window.top, left + window.left))

    @property
    def spectra(self) -> np.ndarray:
        """The first date's block of reflective bands."""
        return self.blocks[0]

    def band(self, name: str) -> np.ndarray:
        """Return a (rows, cols) view of one band."""
        return self.blocks[self.layout.block(name)][..., self.layout.lane(name)]


def in_lanes(per_band: Iterable[float]) -> np.ndarray:
    """Turn a factor for each band of a block into one for each lane, with 0 in the last two."""
    return np.array([*per_band, *[0] * (LANES - BLOCK_BANDS)], np.float32)


@kernel
def _interleave(
    values: np.ndarray, valid: np.ndarray, sources: np.ndarray, block: np.ndarray
) -> None:
    """Copy the bands `sources` of (bands, rows, cols) `values` into lanes. -1 gives zeros."""
    for row in range(valid.shape[0]):
        for col in range(valid.shape[1]):
            block[row, col, WEIGHT_LANE] = valid[row, col]
            block[row, col, SPARE_LANE] = 0
        for lane, source in enumerate(sources):
            for col in range(valid.shape[1]):
                block[row, col, lane] = values[source, row, col] if source >= 0 else 0
