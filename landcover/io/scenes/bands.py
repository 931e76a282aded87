"""Turning the stored numbers of a scene's bands into float32 values and one mask."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from landcover.core.grid import Grid, Window, same_grid
from landcover.core.scene import REFLECTIVE_BANDS, Metadata, Pixels, Scene, Status
from landcover.errors import InputError, Option
from landcover.io.rasters import check_raw_sources, draws_on_network
from landcover.io.scenes.band_labels import nanometres
from landcover.io.scenes.chunks import ChunkedRaster, CoarserRaster, chunk_shape
from landcover.io.scenes.reading import cloud_and_fill
from landcover.io.scenes.sources import Source

MAX_SIDE = 200_000
MAX_PIXELS = 4_000_000_000
MAX_BANDS = 64
MAX_STORED_BANDS = 1000
NO_QUALITY_BAND = "There is no quality band, so cloud and shadow are not masked."

SPREAD_OUT = 5  # windows of a sample that must meet several kinds of ground

_SAMPLE_SIDE = 96
_BRIGHTEST_REFLECTANCE = 2

Names = Sequence[str | None]  # for each band of a file, with None for one that is not used


@dataclass(frozen=True)
class Band:
    """One band of one file, and how to read its numbers."""

    source: Source
    index: int
    grid: Grid
    dtype: str
    block: tuple[int, int]
    description: str
    unit: str
    is_alpha: bool
    has_mask: bool
    scale: float
    offset: float
    nodata: float | None  # fill wherever this band has it
    wavelength: float | None = None  # of its centre, in nanometres
    blank: float | None = 0  # fill where every reflective band has its own
    floor: float = -cloud_and_fill.HUGE  # this and anything lower is fill
    quality: cloud_and_fill.QualityRule | None = None  # how it masks cloud, if it is a quality band
    is_remote: bool = False


class Calibrated(NamedTuple):
    """Bands with the scales and offsets that a sensor's rules give them."""

    bands: dict[str, Band]
    units: str | None = "reflectance"
    level: str | None = None
    sensor: str | None = None
    notes: tuple[str, ...] = ()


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
        raise InputError(
            f"{source} holds complex numbers. Give a scene of digital numbers or reflectance."
        )
    if dataset.driver == "VRT":
        check_raw_sources(dataset)
    # An alpha band is left to the caller: GDAL takes the fourth of any four byte bands for one, near infrared too.
    masked = [
        not {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha} & set(f)
        for f in dataset.mask_flag_enums
    ]
    columns = zip(
        dataset.dtypes,
        dataset.block_shapes,
        [(text or "").strip() for text in dataset.descriptions],
        [text or "" for text in dataset.units],
        [colour == ColorInterp.alpha for colour in dataset.colorinterp],
        masked,
        [scale if scale != 1 else _envi_scale(dataset) for scale in dataset.scales],
        dataset.offsets,
        dataset.nodatavals,
        [
            nanometres(text or "", _band_tags(dataset, index))
            for index, text in enumerate(dataset.descriptions, 1)
        ],
        strict=True,
    )
    is_remote = dataset.driver != "xarray" and draws_on_network(dataset)
    bands = [Band(source, index, grid, *column) for index, column in enumerate(columns, 1)]
    return [replace(band, is_remote=True) for band in bands] if is_remote else bands


def _band_tags(dataset: Any, index: int) -> dict[str, str]:
    if dataset.driver == "xarray":
        return {}
    return {**dataset.tags(index), **dataset.tags(index, ns="IMAGERY")}


def _envi_scale(dataset: Any) -> float:
    """GDAL passes over the header's divisor."""
    stated = (
        dataset.tags(ns="ENVI").get("reflectance_scale_factor", "")
        if dataset.driver == "ENVI"
        else ""
    )
    return 1 / float(stated) if re.fullmatch(r"[1-9]\d*\.?\d*", stated.strip()) else 1


def read_sun(elevation: object, azimuth: object) -> tuple[float, float] | None:
    """The two angles as metadata give them, or None unless both are usable."""
    try:
        sun = float(str(elevation)), float(str(azimuth))
    except ValueError:
        return None
    return sun if 0 < sun[0] <= 90 and abs(sun[1]) <= 360 else None


def read_bands(source: Source) -> list[Band]:
    with source.open() as dataset:
        return describe_bands(source, dataset)


def scene_of_bands(name: str, bands: Mapping[str, Band], masks: Sequence[Band]) -> Scene:
    """The reflective bands by wavelength, then the others as they come. `masks` are alpha and quality bands.

    The scene has the grid of its finest reflective band. Coarser bands are resampled to it as they are read.
    """
    reflective = [band for band in REFLECTIVE_BANDS if band in bands]
    names = tuple(dict.fromkeys([*reflective, *bands]))
    layers = (*(bands[band] for band in names), *masks)
    finest = min(layers[: len(reflective) or 1], key=lambda band: -band.grid.width)
    grid = finest.grid
    if len(bands) > MAX_BANDS:
        raise InputError(
            f"{len(bands)} bands are past the limit of {MAX_BANDS}. Skip some with - in {Option('bands')}."
        )
    if grid.transform.is_degenerate:
        raise InputError(f"{layers[0].source} states a pixel size of zero. Georeference it again.")
    groups = defaultdict(list)
    for position, band in enumerate(layers):
        groups[band.source, band.dtype].append(position)
    pixel_bytes = sum(np.dtype(band.dtype).itemsize for band in layers) + int(layers[0].has_mask)
    rasters = []
    for group in groups.values():
        first, indexes = layers[group[0]], tuple(layers[position].index for position in group)
        shape = chunk_shape(first.block, first.grid.width, pixel_bytes)
        stored = ChunkedRaster(first.source, indexes, first.grid.window, shape, first.has_mask)
        raster = (
            stored
            if first.grid is grid or same_grid(grid, first.grid)
            else CoarserRaster.on(grid, stored, first.grid)
        )
        if raster is None:
            raise InputError(
                f"{first.source} is not on the grid of {finest.source}: size, position or CRS differ. Bands of "
                "one scene must share a grid (gdalwarp can align them); for separate tiles use `landcover batch`."
            )
        rasters.append((raster, tuple(group)))
    reader = BandReader(grid, layers, len(names), len(reflective), tuple(rasters))
    files = tuple(dict.fromkeys(band.source.path for band in layers))
    metadata = Metadata()
    if reader.unscaled():
        scale = tuple(bands[band].scale for band in names)
        metadata = Metadata(scale=scale, offset=tuple(bands[band].offset for band in names))
    return Scene(name, grid, names, reader, metadata, files=files)


def choose_bands(
    product: object, offered: Collection[str], names: Names, usual: Names
) -> tuple[list[str], list[str]]:
    """The bands to read from a product, and notes on those that it lacks."""
    wanted = list(filter(None, names)) or [name for name in filter(None, usual) if name in offered]
    absent = [name for name in (wanted if names else REFLECTIVE_BANDS) if name not in offered]
    if (names and absent) or not set(wanted) & set(REFLECTIVE_BANDS):
        raise InputError(
            f"{product} has no band file for {', '.join(absent)}; it has {', '.join(offered) or 'none'}. "
            f"Keep the product's files together, and name in {Option('bands')} only those that are there."
        )
    note = f"There is no file for {', '.join(absent)}, so the features that need it are left out."
    return wanted, [note] if absent else []


def product_scene(
    name: str,
    calibrated: Calibrated,
    quality: Sequence[Band],
    mask_clouds: bool,
    notes: Sequence[str],
) -> Scene:
    scene = scene_of_bands(name, calibrated.bands, quality if mask_clouds else [])
    notes = (*calibrated.notes, *notes, *([NO_QUALITY_BAND] if mask_clouds and not quality else []))
    return scene.with_notes(*notes).with_metadata(
        units=calibrated.units, sensor=calibrated.sensor, level=calibrated.level
    )


def sample_numbers(bands: Mapping[str, Band], windows: int = 1) -> np.ndarray:
    """(bands, n): the stored numbers of some pixels that are not fill, by which to tell how the bands are coded."""
    scene = scene_of_bands(
        "", {name: replace(band, scale=1, offset=0) for name, band in bands.items()}, []
    )
    assert isinstance(scene.read, BandReader)
    extent, order = scene.grid.window, [scene.bands.index(name) for name in bands]
    # The middle and the four quarters come first. The rest is for scenes that are mostly fill.
    places = [
        (4, 4),
        (2, 2),
        (2, 6),
        (6, 2),
        (6, 6),
        *((r, c) for r in (0, 8, 3, 5) for c in (0, 8, 3, 5)),
    ]
    corners = dict.fromkeys(
        (
            max(extent.bottom - _SAMPLE_SIDE, 0) * row // 8,
            max(extent.right - _SAMPLE_SIDE, 0) * col // 8,
        )
        for row, col in places
    )
    found = [np.empty((len(bands), 0), np.float32)]
    for count, (top, left) in enumerate(corners, 1):
        pixels = scene.read._read(Window(top, left, top + _SAMPLE_SIDE, left + _SAMPLE_SIDE))
        found.append(pixels.values[order][:, pixels.valid])
        if count >= windows and any(part.size for part in found):
            break
    return np.concatenate(found, axis=1)


def reflective_of(bands: Mapping[str, Band]) -> dict[str, Band]:
    return {name: bands[name] for name in REFLECTIVE_BANDS if name in bands}


def are_fractions(numbers: np.ndarray) -> bool:
    """Whether stored numbers are reflectance from 0 to 1 already."""
    return bool(
        numbers.size and np.median(np.abs(numbers)) < _BRIGHTEST_REFLECTANCE and (numbers % 1).any()
    )


@dataclass(frozen=True)
class BandReader:
    """The `read` of a scene on disk. No file stays open between calls."""

    grid: Grid
    layers: tuple[Band, ...]  # the scene's bands, then any that only mask
    count: int  # of the scene's bands
    reflective: int  # how many of them, from the first, are reflective
    rasters: tuple[
        tuple[ChunkedRaster | CoarserRaster, tuple[int, ...]], ...
    ]  # each with its bands' positions in `layers`

    def unscaled(self) -> BandReader | None:
        """The same bands without their scales and offsets, if they have any."""
        if all((band.scale, band.offset) == (1, 0) for band in self.layers):
            return None
        return replace(self, layers=tuple(replace(band, scale=1, offset=0) for band in self.layers))

    def __call__(self, window: Window) -> Pixels:
        if self._has_untagged_zeros:
            zeros = [band.offset for band in self.layers[: self.reflective]]
            pixels = cloud_and_fill.read_without_fringes(self._read, window, self.grid, zeros)
        else:
            pixels = self._read(window)
        if self.layers[0].is_remote and not self._may_hold_border(window):
            return pixels  # and the far corners need not be fetched
        if border := cloud_and_fill.border_of(
            self.rasters[0][0].token, self.grid.window, self._read_stored
        ):
            cloud_and_fill.blank_out(pixels, border.covers(window))
        return pixels

    @property
    def _has_untagged_zeros(self) -> bool:
        """Whether 0 in some bands may be fill or dark ground, since nothing says which."""
        bands = self.layers[: self.reflective]
        return all(
            b.nodata is None and b.floor < 0 and not b.has_mask and "int" in b.dtype for b in bands
        )

    def _may_hold_border(self, window: Window) -> bool:
        stored = self._read_stored(window)
        return self.reflective > 1 and bool(
            ((stored.values == stored.values[0]).all(axis=0) & stored.valid).any()
        )

    def _read_stored(self, window: Window) -> Pixels:
        """The reflective bands' numbers as the files hold them."""
        pixels = (self.unscaled() or self)._read(window)
        return Pixels(pixels.values[: self.reflective], pixels.status)

    def _read(self, window: Window) -> Pixels:
        pixels = Pixels.blank(self.count, window)
        on_grid = window.intersect(self.grid.window)
        if not on_grid.empty:
            inner = on_grid.within(window)
            self._read_into(on_grid, pixels.values[:, *inner], pixels.status[inner])
        return pixels

    def _read_into(self, window: Window, values: np.ndarray, status: np.ndarray) -> None:
        status[:] = Status.VALID
        fill = np.zeros(window.shape, bool)
        blank = np.full(
            window.shape, all(band.blank is not None for band in self.layers[: self.reflective])
        )
        # Huge no-data markers overflow float32 and NaN has no integer, but both are masked.
        with np.errstate(over="ignore", invalid="ignore"):
            for raster, positions in self.rasters:
                for part, chunk in raster.pieces(window):
                    inner = part.within(window)
                    if chunk.hidden is not None:
                        fill[inner] |= chunk.hidden
                    for position, stored in zip(positions, chunk.stored, strict=True):
                        band = self.layers[position]
                        if band.quality:
                            masked = cloud_and_fill.mask_clouds(stored, band.quality)
                            np.maximum(status[inner], masked, out=status[inner])
                            continue
                        cloud_and_fill.mark_fill(stored, band.floor, band.nodata, fill[inner])
                        if position < self.reflective and band.blank is not None:
                            blank[inner] &= cloud_and_fill.equals(stored, band.blank)
                        if position < self.count:
                            _convert(band, stored, values[position][inner])
        np.copyto(status, np.uint8(Status.FILL), where=fill | blank)
        if status.any():
            if self.layers[0].dtype.startswith("float"):
                cloud_and_fill.mask_stored_clouds(values[0], status)
            np.copyto(values, np.float32(0), where=status != 0)


def _convert(band: Band, stored: np.ndarray, values: np.ndarray) -> None:
    if band.scale == 1:
        values[:] = stored
    else:
        np.multiply(stored, np.float32(band.scale), out=values, dtype=np.float32)
    if band.offset:
        values += np.float32(band.offset)
