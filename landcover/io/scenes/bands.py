"""One band of one file, as the file's own header describes it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from landcover.core.grid import Grid
from landcover.core.scene import REFLECTIVE_BANDS, Status
from landcover.errors import InputError
from landcover.io.rasters import check_raw_sources, draws_on_network
from landcover.io.scenes.band_labels import nanometres
from landcover.io.scenes.sources import Source

MAX_SIDE = 200_000
MAX_PIXELS = 4_000_000_000
MAX_BANDS = 64
MAX_STORED_BANDS = 1000
HUGE = 1e15  # only no-data markers are so large, whether or not a tag says so
NO_QUALITY_BAND = "There is no quality band, so cloud and shadow are not masked."

# This spreads a byte over 0 to 1. Larger scales lead to radiance or percent.
_LARGEST_REFLECTANCE_SCALE = 0.005
# An alpha band is not a mask here, since GDAL takes the fourth of any four byte bands for one.
_NOT_MASK_BANDS = {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha}

# A name for each band of a file, with None for a band that is not used.
Names = Sequence[str | None]
# Tells which values of a quality band mean each status. Where several apply, the first counts.
QualityRule = Callable[[np.ndarray], dict[Status, np.ndarray]]


@dataclass(frozen=True)
class Band:
    """Where one band is stored, and how to read its numbers: value = number * scale + offset."""

    source: Source
    index: int  # in its file, from 1
    grid: Grid
    dtype: str
    block: tuple[int, int]  # the rows and columns of a stored block
    description: str = ""
    unit: str = ""
    is_alpha: bool = False
    has_mask: bool = False  # whether the file has a mask band
    scale: float = 1
    offset: float = 0
    nodata: float | None = None  # a pixel is fill if this band has that number
    wavelength: float | None = None  # of the band's centre, in nanometres
    blank: float | None = 0  # a pixel is fill if every reflective band has its blank number
    floor: float = -HUGE  # this number and any lower one is fill
    quality: QualityRule | None = None  # how it masks cloud, if it is a quality band
    is_remote: bool = False

    @property
    def is_reflectance(self) -> bool:
        """Whether the band's own unit and scale say that its values are reflectance."""
        unit = self.unit.lower()
        if unit not in ("", "1", "unitless") and "reflectance" not in unit:
            return False
        if 0 < self.scale <= _LARGEST_REFLECTANCE_SCALE:
            return True
        return unit == "reflectance" and self.dtype.startswith("float")


def read_bands(source: Source) -> list[Band]:
    """Describe every band of a raster from its header. No pixel is read."""
    with source.open() as dataset:
        return describe_bands(source, dataset)


def describe_bands(source: Source, dataset: Any) -> list[Band]:
    """Describe every band of `dataset`, which is `source` opened by rasterio."""
    grid = Grid.of(dataset)
    check_size(source, grid, dataset.count)
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(
            f"{source} holds complex numbers. Give a scene of digital numbers or reflectance."
        )
    if dataset.driver == "VRT":
        check_raw_sources(dataset)
    # rasterio asks GDAL for all bands each time that one of these is read.
    descriptions = dataset.descriptions
    units = dataset.units
    colours = dataset.colorinterp
    mask_flags = dataset.mask_flag_enums
    scales = dataset.scales
    offsets = dataset.offsets
    nodata_values = dataset.nodatavals
    header_scale = _envi_scale(dataset)
    is_remote = draws_on_network(dataset)

    bands = []
    for position in range(dataset.count):
        index = position + 1
        description = (descriptions[position] or "").strip()
        tags = dataset.tags(index) | dataset.tags(index, ns="IMAGERY")
        band = Band(
            source=source,
            index=index,
            grid=grid,
            dtype=dataset.dtypes[position],
            block=dataset.block_shapes[position],
            description=description,
            unit=units[position] or "",
            is_alpha=colours[position] == ColorInterp.alpha,
            has_mask=_NOT_MASK_BANDS.isdisjoint(mask_flags[position]),
            scale=header_scale if scales[position] == 1 else scales[position],
            offset=offsets[position],
            nodata=nodata_values[position],
            wavelength=nanometres(description, tags),
            is_remote=is_remote,
        )
        bands.append(band)
    return bands


def is_too_large(grid: Grid) -> bool:
    """Tell whether a grid is past the limits on the pixels of one scene."""
    return max(grid.height, grid.width) > MAX_SIDE or grid.height * grid.width > MAX_PIXELS


def check_size(source: Source, grid: Grid, band_count: int) -> None:
    """Refuse a raster that is past the limits on pixels or bands."""
    if is_too_large(grid):
        raise InputError(
            f"{source} has {grid.width:,} x {grid.height:,} pixels, past the limit of "
            f"{MAX_SIDE:,} a side and {MAX_PIXELS:,} in all. "
            "Cut it into tiles, and classify them with `landcover batch`."
        )
    if band_count > MAX_STORED_BANDS:
        raise InputError(
            f"{source} has {band_count:,} bands, past the limit of {MAX_STORED_BANDS:,}. "
            "Extract those you need."
        )


def reflective_of(bands: Mapping[str, Band]) -> dict[str, Band]:
    """Pick the reflective bands, in the order of their wavelengths."""
    return {name: bands[name] for name in REFLECTIVE_BANDS if name in bands}


def first_reflective(bands: Mapping[str, Band]) -> Band:
    """Pick the reflective band with the shortest wavelength. There must be one."""
    return next(iter(reflective_of(bands).values()))


def _envi_scale(dataset: Any) -> float:
    """Read the reflectance scale factor of an ENVI header, which GDAL passes over."""
    if dataset.driver != "ENVI":
        return 1
    divisor = dataset.tags(ns="ENVI").get("reflectance_scale_factor", "").strip()
    return 1 / float(divisor) if re.fullmatch(r"[1-9]\d*\.?\d*", divisor) else 1
