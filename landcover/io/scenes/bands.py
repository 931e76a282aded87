"""Turning the stored numbers of a scene's bands into float32 values and one mask."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from landcover.core.grid import Grid, Window, same_grid
from landcover.core.scene import NAN_BITS, REFLECTIVE_BANDS, Pixels, Status
from landcover.errors import InputError
from landcover.io.rasters import check_raw_sources
from landcover.io.scenes.border import border_of
from landcover.io.scenes.chunks import ChunkedRaster, chunk_shape
from landcover.io.scenes.clouds import decode_quality
from landcover.io.scenes.sources import Source

MAX_SIDE = 200_000
MAX_PIXELS = 4_000_000_000
MAX_BANDS = 32
MAX_STORED_BANDS = 1000

_HUGE = 1e15  # only no-data markers are so large, whether or not a tag says so
_FRINGE = 4  # rows
_FILL = np.uint8(Status.FILL)


@dataclass(frozen=True)
class Band:
    """One band of one file, and how to read its numbers."""

    source: Source
    index: int
    grid: Grid
    driver: str
    dtype: str
    block: tuple[int, int]
    description: str
    unit: str
    is_alpha: bool
    has_mask: bool
    scale: float
    offset: float
    nodata: float | None  # fill wherever this band has it
    blank: float | None = 0  # fill where every reflective band has its own
    floor: float = -_HUGE  # this and anything lower is fill

    def as_landsat(self) -> Band:
        """With 0 as fill. A tag such as 255 is also what a saturated band holds, so it counts only in all bands."""
        return replace(self, floor=0, nodata=None, blank=self.nodata if self.nodata and self.nodata > 0 else None)


def describe_bands(source: Source, dataset: Any) -> list[Band]:
    """The bands of an open dataset, as its own tags describe them."""
    grid = Grid.of(dataset)
    if max(grid.height, grid.width) > MAX_SIDE or grid.height * grid.width > MAX_PIXELS:
        raise InputError(
            f"{source} has {grid.width:,} x {grid.height:,} pixels, past the limit of {MAX_SIDE:,} a side and "
            f"{MAX_PIXELS:,} in all. Cut it into tiles, and classify them with `landcover batch`."
        )
    if dataset.count > MAX_STORED_BANDS:
        raise InputError(
            f"{source} has {dataset.count:,} bands, past the limit of {MAX_STORED_BANDS:,}. Extract those you need."
        )
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(f"{source} holds complex numbers. Give a scene of digital numbers or reflectance.")
    if dataset.driver == "VRT":
        check_raw_sources(dataset)
    # An alpha band is left to the caller: GDAL takes the fourth of any four byte bands for one, near infrared too.
    masked = [not {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha} & set(f) for f in dataset.mask_flag_enums]
    columns = zip(
        dataset.dtypes,
        dataset.block_shapes,
        [(text or "").strip() for text in dataset.descriptions],
        [text or "" for text in dataset.units],
        [colour == ColorInterp.alpha for colour in dataset.colorinterp],
        masked,
        dataset.scales,
        dataset.offsets,
        dataset.nodatavals,
        strict=True,
    )
    return [Band(source, index, grid, dataset.driver, *column) for index, column in enumerate(columns, 1)]


def read_bands(source: Source) -> list[Band]:
    with source.open() as dataset:
        return describe_bands(source, dataset)


@dataclass(frozen=True)
class BandReader:
    """The `read` of a scene on disk. No file stays open between calls."""

    grid: Grid
    layers: tuple[Band, ...]  # the scene's bands, then any that only mask
    count: int  # of the scene's bands
    reflective: int  # how many of them, from the first, are reflective
    rasters: tuple[tuple[ChunkedRaster, tuple[int, ...]], ...]  # each with its bands' positions in `layers`
    quality: str | None  # the bit layout of the last layer, if that is a quality band

    @classmethod
    def of(
        cls,
        bands: Mapping[str, Band],
        alpha: Sequence[Band] = (),
        quality: tuple[Band, str] | None = None,
    ) -> BandReader:
        """A reader of `bands`, which come reflective ones first."""
        layers = (*bands.values(), *(replace(band, floor=0, nodata=None) for band in alpha), *(quality or ())[:1])
        grid = layers[0].grid
        if len(bands) > MAX_BANDS:
            raise InputError(f"{len(bands)} bands are past the limit of {MAX_BANDS}. Skip some with - in --bands.")
        if grid.transform.is_degenerate:
            raise InputError(f"{layers[0].source} states a pixel size of zero. Georeference it again.")
        groups = defaultdict(list)
        for position, band in enumerate(layers):
            if band.grid is not grid and not same_grid(grid, band.grid):
                raise InputError(
                    f"{band.source} is not on the grid of {layers[0].source}: size, position or CRS differ. Bands of "
                    "one scene must share a grid (gdalwarp can align them); for separate tiles use `landcover batch`."
                )
            groups[band.source, band.dtype].append(position)
        pixel_bytes = sum(np.dtype(band.dtype).itemsize for band in layers) + sum(band.has_mask for band in layers[:1])
        rasters = tuple(
            (_chunked([layers[position] for position in positions], pixel_bytes), tuple(positions))
            for positions in groups.values()
        )
        reflective = sum(name in REFLECTIVE_BANDS for name in bands)
        return cls(grid, layers, len(bands), reflective, rasters, quality[1] if quality else None)

    def unscaled(self) -> BandReader | None:
        """The same bands without their scales and offsets, if they have any."""
        if all((band.scale, band.offset) == (1, 0) for band in self.layers):
            return None
        return replace(self, layers=tuple(replace(band, scale=1, offset=0) for band in self.layers))

    def __call__(self, window: Window) -> Pixels:
        pixels = self._read_without_fringes(window) if self._has_untagged_zeros else self._read(window)
        border = border_of(self.rasters[0][0].token, self.grid.window, self._read_stored)
        if border is not None:
            _blank_out(pixels, border.covers(window))
        return pixels

    @property
    def _has_untagged_zeros(self) -> bool:
        """Whether 0 in some bands may be fill or dark ground, since nothing says which."""
        bands = self.layers[: self.reflective]
        return all(b.nodata is None and b.floor < 0 and not b.has_mask and "int" in b.dtype for b in bands)

    def _read_without_fringes(self, window: Window) -> Pixels:
        """A stripe lies a little differently in each band, so just above and below fill, 0 in any band is fill."""
        around = window._replace(top=window.top - _FRINGE, bottom=window.bottom + _FRINGE)
        values, status = self._read(around)
        fill = (status == _FILL) & self.grid.inside(around, None)
        pixels = Pixels(np.ascontiguousarray(values[:, _FRINGE:-_FRINGE]), status[_FRINGE:-_FRINGE])
        if fill.any():
            near, zero = np.zeros((2, *window.shape), bool)
            for shift in range(2 * _FRINGE + 1):
                near |= fill[shift : shift + len(near)]
            for band, layer in zip(pixels.values, self.layers[: self.reflective], strict=False):
                zero |= band == np.float32(layer.offset)
            _blank_out(pixels, near & zero & pixels.valid)
        return pixels

    def _read_stored(self, window: Window) -> Pixels:
        """The reflective bands' numbers as the files hold them."""
        values, status = (self.unscaled() or self)._read(window)
        return Pixels(values[: self.reflective], status)

    def _read(self, window: Window) -> Pixels:
        pixels = Pixels.blank(self.count, window)
        on_grid = window.intersect(self.grid.window)
        if not on_grid.empty:
            inner = on_grid.within(window)
            self._fill(on_grid, pixels.values[:, *inner], pixels.status[inner])
        return pixels

    def _fill(self, window: Window, values: np.ndarray, status: np.ndarray) -> None:
        status[:] = Status.VALID
        fill = np.zeros(window.shape, bool)
        blank = np.full(window.shape, all(band.blank is not None for band in self.layers[: self.reflective]))
        # Huge no-data markers overflow float32 and NaN has no integer, but both are masked.
        with np.errstate(over="ignore", invalid="ignore"):
            for raster, positions in self.rasters:
                for part, chunk in raster.pieces(window):
                    inner = part.within(window)
                    if chunk.hidden is not None:
                        fill[inner] |= chunk.hidden
                    for position, stored in zip(positions, chunk.stored, strict=True):
                        band = self.layers[position]
                        if self.quality and position == len(self.layers) - 1:
                            status[inner] = decode_quality(stored, self.quality)
                            continue
                        _mark_fill(band, stored, fill[inner])
                        if position < self.reflective and band.blank is not None:
                            blank[inner] &= _equals(stored, band.blank)
                        if position < self.count:
                            _convert(band, stored, values[position][inner])
        np.copyto(status, _FILL, where=fill | blank)
        if status.any():
            if self.layers[0].dtype.startswith("float"):
                for kind, nan in NAN_BITS.items():
                    np.copyto(status, np.uint8(kind), where=values[0].view(np.uint32) == nan)
            np.copyto(values, np.float32(0), where=status != 0)


def _blank_out(pixels: Pixels, fill: np.ndarray) -> None:
    np.copyto(pixels.status, _FILL, where=fill)
    np.copyto(pixels.values, np.float32(0), where=fill)


def _chunked(bands: list[Band], pixel_bytes: int) -> ChunkedRaster:
    first = bands[0]
    shape = chunk_shape(first.block, first.grid.width, pixel_bytes)
    return ChunkedRaster(first.source, tuple(band.index for band in bands), first.grid.window, shape, first.has_mask)


def _equals(stored: np.ndarray, value: float) -> np.ndarray:
    # Compared with a Python float, an integer array would be widened to float64.
    return stored == (int(value) if stored.dtype.kind != "f" and float(value).is_integer() else value)


def _mark_fill(band: Band, stored: np.ndarray, fill: np.ndarray) -> None:
    if stored.dtype.kind == "f":
        fill |= ~((stored > band.floor) & (stored < _HUGE))  # NaN fails both
    elif band.floor >= np.iinfo(stored.dtype).min:
        fill |= stored <= int(band.floor)
    if band.nodata is not None and band.nodata > band.floor:
        fill |= _equals(stored, band.nodata)


def _convert(band: Band, stored: np.ndarray, values: np.ndarray) -> None:
    if band.scale == 1:
        values[:] = stored
    else:
        np.multiply(stored, np.float32(band.scale), out=values, dtype=np.float32)
    if band.offset:
        values += np.float32(band.offset)
