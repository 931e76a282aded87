"""What a model records of each scene that it was trained on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rasterio.warp import transform, transform_bounds

from landcover.core.grid import Grid, Window
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Metadata, Scene

_BLOCK = 64  # pixels a side of the windows in which another scene is read
_BLOCKS_WANTED = 12
_BLOCKS_TRIED = 60
_PIXELS_AS_PROOF = 16  # so many equal pixels in one block show that it is the same image


class SharedPixels(NamedTuple):
    """The same pixels in a training scene and in another scene. Both arrays are (pixels, bands)."""

    in_training: np.ndarray
    in_scene: np.ndarray
    overlap: float  # the share of the training scene's sample that the other scene covers


@dataclass(frozen=True, eq=False)
class TrainingScene:
    """The metadata, pixel size, grid and a random sample of the pixels of one training scene."""

    metadata: Metadata
    pixel_size: float | None  # metres; None for a scene with no CRS
    sample: PixelSample  # in the model's bands and units; empty in a model of format 1

    @classmethod
    def of(cls, scene: Scene, sample: PixelSample) -> TrainingScene:
        """Make the record of `scene`, of which `sample` holds some pixels."""
        return cls(scene.metadata.without_scaling(), pixel_metres(scene.grid), sample)

    @property
    def grid(self) -> Grid:
        return self.sample.grid

    def describe(self) -> str:
        """List the sensor, processing level and pixel size, as far as they are known."""
        size = f"{self.pixel_size:.4g} m pixels" if self.pixel_size else None
        return ", ".join(filter(None, (self.metadata.sensor, self.metadata.level, size)))

    def shared_pixels(self, scene: Scene) -> SharedPixels | None:
        """Read some of the sampled pixels again in `scene`, which has the model's bands.

        Return None if the scene shows none of them. Only a few small windows are read.
        """
        if not len(self.sample.places) or not _may_overlap(self.grid, scene.grid):
            return None
        rows, cols = self._sample_positions(scene.grid)
        covered = scene.grid.window.holds(rows, cols)
        rows = rows[covered].astype(int)
        cols = cols[covered].astype(int)
        sampled_values = self.sample.values[covered]
        blocks = rows // _BLOCK * scene.grid.width + cols // _BLOCK
        # The sample is in random order, so the first blocks are a random choice.
        distinct_blocks = list(dict.fromkeys(blocks.tolist()))

        in_training = []
        in_scene = []
        for block in distinct_blocks[:_BLOCKS_TRIED]:
            in_block = blocks == block
            values, valid = _read_pixels(scene, rows[in_block], cols[in_block])
            if not valid.any():
                continue
            in_training.append(sampled_values[in_block][valid])
            in_scene.append(values[valid])
            unchanged = np.array_equal(in_training[-1], in_scene[-1])
            if len(in_scene) == _BLOCKS_WANTED or (unchanged and valid.sum() >= _PIXELS_AS_PROOF):
                break
        if not in_scene:
            return None
        return SharedPixels(np.vstack(in_training), np.vstack(in_scene), float(covered.mean()))

    def _sample_positions(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and column of each sampled pixel on another grid, as floats."""
        rows, cols = self.sample.places.T
        x, y = self.grid.transform * (cols + 0.5, rows + 0.5)
        if self.grid.crs != grid.crs:
            x, y = np.asarray(transform(self.grid.crs, grid.crs, x, y))
        cols, rows = np.floor(~grid.transform * (x, y))
        return rows, cols


def pixel_metres(grid: Grid) -> float | None:
    """Return a pixel's size on the ground in metres, or None for a grid with no CRS."""
    if not grid.crs:
        return None
    return grid.pixel_metres


def _read_pixels(scene: Scene, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of nearby pixels as (pixels, bands), and whether each is valid."""
    window = Window(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
    pixels = scene.read(window)
    rows = rows - window.top
    cols = cols - window.left
    return pixels.values[:, rows, cols].T, pixels.valid[rows, cols]


def _may_overlap(first: Grid, second: Grid) -> bool:
    """Return False if two grids in different CRSs cannot overlap.

    The bounds are compared in degrees, since one CRS may not reach the other grid's area.
    """
    if first.crs == second.crs:
        return True
    for crs in (first.crs, second.crs):
        if not crs or not (crs.is_projected or crs.is_geographic):
            return False
    west, south, east, north = transform_bounds(first.crs, "EPSG:4326", *first.bounds)
    left, bottom, right, top = transform_bounds(second.crs, "EPSG:4326", *second.bounds)
    return west < right and left < east and south < top and bottom < north
