"""A window of pixels in the layout that the kernels read: blocks of six bands, each pixel of a block one vector."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.band_names import count_dates, dated, undated
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Scene

# A block's lanes: its bands, a weight that is 1 where the block has data, and a spare 0. With no data, all are 0.
BLOCK_BANDS = len(REFLECTIVE_BANDS)
WEIGHT_LANE, SPARE_LANE = BLOCK_BANDS, BLOCK_BANDS + 1
LANES = 8  # the width of `load8`


class BandLayout(NamedTuple):
    """Where each band lies. Each date has a block with a lane for every reflective band, which is 0 if it lacks it.

    Other bands follow.
    """

    blocks: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, bands: Sequence[str]) -> BandLayout:
        dates = [
            tuple(dated(band, date + 1) for band in REFLECTIVE_BANDS)
            for date in range(count_dates(bands))
        ]
        others = tuple(band for band in bands if undated(band)[0] not in REFLECTIVE_BANDS)
        return cls(
            (*dates, *(others[at : at + BLOCK_BANDS] for at in range(0, len(others), BLOCK_BANDS)))
        )

    @property
    def dates(self) -> int:
        return sum(undated(names[0])[0] in REFLECTIVE_BANDS for names in self.blocks)

    def block(self, band: str) -> int:
        return [band in names for names in self.blocks].index(True)

    def lane(self, band: str) -> int:
        return self.blocks[self.block(band)].index(band)


class Patch(NamedTuple):
    layout: BandLayout
    blocks: tuple[np.ndarray, ...]  # each float32 (rows, cols, LANES)
    status: np.ndarray
    valid: np.ndarray
    origin: tuple[int, int]  # of the first pixel on the ground

    @classmethod
    def read(cls, scene: Scene, window: Window) -> Patch:
        pixels, layout = scene.read(window), BandLayout.of(scene.bands)
        values, valid = np.ascontiguousarray(pixels.values), pixels.valid
        blocks = tuple(np.empty((*window.shape, LANES), np.float32) for _ in layout.blocks)
        for names, block in zip(layout.blocks, blocks, strict=True):
            sources = [scene.bands.index(band) if band in scene.bands else -1 for band in names]
            _interleave(values, valid, np.array(sources + [-1] * (BLOCK_BANDS - len(names))), block)
        top, left = scene.grid.ground_origin
        return cls(layout, blocks, pixels.status, valid, (top + window.top, left + window.left))

    @property
    def spectra(self) -> np.ndarray:
        """The first date's block of reflective bands."""
        return self.blocks[0]

    def band(self, name: str) -> np.ndarray:
        return self.blocks[self.layout.block(name)][..., self.layout.lane(name)]


def in_lanes(per_band: Iterable[float]) -> np.ndarray:
    """A factor for each band of a block as one for each lane, with 0 for the weight and the spare."""
    return np.array([*per_band, *[0] * (LANES - BLOCK_BANDS)], np.float32)


@kernel
def _interleave(
    values: np.ndarray, valid: np.ndarray, sources: np.ndarray, block: np.ndarray
) -> None:
    for row in range(valid.shape[0]):
        for col in range(valid.shape[1]):
            block[row, col, WEIGHT_LANE], block[row, col, SPARE_LANE] = valid[row, col], 0
        for lane, source in enumerate(sources):
            for col in range(valid.shape[1]):
                block[row, col, lane] = values[source, row, col] if source >= 0 else 0
