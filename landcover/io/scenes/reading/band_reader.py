"""Turning the stored numbers of a scene's bands into float32 values and one mask."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window, same_grid
from landcover.core.scene import Pixels, Status
from landcover.errors import InputError, Option
from landcover.io.scenes.bands import MAX_BANDS, Band, reflective_of
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.reading import borders, cloud_and_fill
from landcover.io.scenes.reading.chunks import ChunkedRaster, CoarserRaster, chunk_shape


class _BandGroup(NamedTuple):
    """The bands of one file and one data type, which are read together."""

    raster: ChunkedRaster | CoarserRaster
    positions: tuple[int, ...]  # in `BandReader.layers`


@dataclass(frozen=True)
class BandReader:
    """The `read` function of a described scene. No file stays open between calls."""

    grid: Grid
    layers: tuple[Band, ...]  # the scene's bands, then any that only mask
    band_count: int
    reflective_count: int  # the reflective bands come first
    groups: tuple[_BandGroup, ...]

    @classmethod
    def of(cls, description: SceneDescription) -> BandReader:
        """Make the reader, or raise an InputError if the bands do not make one scene."""
        finest = description.finest_band
        band_count = len(description.bands)
        if band_count > MAX_BANDS:
            raise InputError(
                f"{band_count} bands are past the limit of {MAX_BANDS}. "
                f"Skip some with - in {Option('bands')}."
            )
        if finest.grid.transform.is_degenerate:
            raise InputError(f"{finest.source} states a pixel size of zero. Georeference it again.")
        layers = description.stored_bands
        reflective_count = len(reflective_of(description.bands))
        return cls(finest.grid, layers, band_count, reflective_count, _group(layers, finest))

    def __call__(self, window: Window) -> Pixels:
        if self._has_untagged_zeros:
            zeros = [band.offset for band in self._reflective]
            pixels = cloud_and_fill.read_without_fringes(self.read_plain, window, self.grid, zeros)
        else:
            pixels = self.read_plain(window)
        if self.reflective_count < borders.FEWEST_BANDS:
            return pixels
        if not self._may_hold_border(window, pixels):
            return pixels  # so that the far corners need not be read
        token = self.groups[0].raster.token
        border = borders.border_of(token, self.grid.window, self._read_stored)
        if border:
            cloud_and_fill.blank_out(pixels, border.covers(window))
        return pixels

    def read_plain(self, window: Window) -> Pixels:
        """Read a window with only the masks that each pixel's own numbers give."""
        pixels = Pixels.blank(self.band_count, window)
        on_grid = window.intersect(self.grid.window)
        if not on_grid.empty:
            inner = on_grid.within(window)
            self._read_into(on_grid, pixels.values[:, *inner], pixels.status[inner])
        return pixels

    def unscaled(self) -> BandReader:
        """Return a reader of the numbers as the files store them."""
        return replace(self, layers=tuple(replace(band, scale=1, offset=0) for band in self.layers))

    @property
    def _reflective(self) -> tuple[Band, ...]:
        return self.layers[: self.reflective_count]

    @property
    def _has_untagged_zeros(self) -> bool:
        """Whether a 0 in some bands may be either fill or dark ground, since no tag says which."""
        return bool(self._reflective) and all(
            band.nodata is None
            and band.blank is not None
            and band.floor < 0
            and not band.has_mask
            and "int" in band.dtype
            for band in self._reflective
        )

    def _may_hold_border(self, window: Window, pixels: Pixels) -> bool:
        """Tell whether some valid pixel of a window stores one number in all reflective bands."""
        if len({(band.scale, band.offset) for band in self._reflective}) > 1:
            if not self.layers[0].is_remote:
                return True  # reading the corners costs less than reading the window again
            pixels = self._read_stored(window)
        first, *others = pixels.values[: self.reflective_count]
        is_same = pixels.valid
        for band in reversed(others):
            is_same &= band == first
            if not is_same.any():
                return False
        return True

    def _read_stored(self, window: Window) -> Pixels:
        """Read the stored numbers of the reflective bands."""
        pixels = self.unscaled().read_plain(window)
        return Pixels(pixels.values[: self.reflective_count], pixels.status)

    def _read_into(self, window: Window, values: np.ndarray, status: np.ndarray) -> None:
        status[:] = Status.VALID
        is_fill = np.zeros(window.shape, bool)
        # A blank that is a band's no-data value too has already made its pixel fill.
        seeks_blanks = bool(self._reflective) and all(
            band.blank not in (None, band.nodata) for band in self._reflective
        )
        is_blank = np.full(window.shape, seeks_blanks)
        # Huge no-data markers overflow float32, and NaN has no integer. Both are masked.
        with np.errstate(over="ignore", invalid="ignore"):
            for raster, positions in self.groups:
                for part, chunk in raster.pieces(window):
                    inner = part.within(window)
                    if chunk.hidden is not None:
                        is_fill[inner] |= chunk.hidden
                    for position, stored in zip(positions, chunk.stored, strict=True):
                        band = self.layers[position]
                        if band.quality:
                            masked = cloud_and_fill.mask_clouds(stored, band.quality)
                            np.maximum(status[inner], masked, out=status[inner])
                            continue
                        cloud_and_fill.mark_fill(stored, band.floor, band.nodata, is_fill[inner])
                        if seeks_blanks and position < self.reflective_count:
                            assert band.blank is not None
                            is_blank[inner] &= cloud_and_fill.equals(stored, band.blank)
                        if position < self.band_count:
                            _convert(band, stored, values[position][inner])
        np.copyto(status, np.uint8(Status.FILL), where=is_fill | is_blank)
        if status.any():
            if self.layers[0].dtype.startswith("float"):
                cloud_and_fill.mask_stored_clouds(values[0], status)
            cloud_and_fill.zero_out(values, status != 0)


def _group(layers: tuple[Band, ...], finest: Band) -> tuple[_BandGroup, ...]:
    positions_by_file = defaultdict(list)
    for position, band in enumerate(layers):
        positions_by_file[band.source, band.dtype].append(position)
    pixel_bytes = sum(np.dtype(band.dtype).itemsize for band in layers) + int(layers[0].has_mask)
    groups = []
    for positions in positions_by_file.values():
        first = layers[positions[0]]
        stored = ChunkedRaster(
            source=first.source,
            indexes=tuple(layers[position].index for position in positions),
            extent=first.grid.window,
            shape=chunk_shape(first.block, first.grid.width, pixel_bytes),
            has_mask=first.has_mask,
        )
        groups.append(_BandGroup(_on_grid_of(finest, stored, first.grid), tuple(positions)))
    return tuple(groups)


def _on_grid_of(finest: Band, stored: ChunkedRaster, grid: Grid) -> ChunkedRaster | CoarserRaster:
    if grid is finest.grid or same_grid(finest.grid, grid):
        return stored
    resampled = CoarserRaster.on(finest.grid, stored, grid)
    if resampled is None:
        raise InputError(
            f"{stored.source} is not on the grid of {finest.source}: size, position or CRS differ. "
            "Bands of one scene must share a grid, and gdalwarp can align them. "
            "For separate tiles use `landcover batch`."
        )
    return resampled


def _convert(band: Band, stored: np.ndarray, values: np.ndarray) -> None:
    if band.scale == 1:
        values[:] = stored
    else:
        np.multiply(stored, np.float32(band.scale), out=values, dtype=np.float32)
    if band.offset:
        values += np.float32(band.offset)
