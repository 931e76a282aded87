"""Opening any raster through GDAL, with bounded memory and plain messages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from landcover.errors import InputError, ignoring
from landcover.io.network import gdal

# The endings of rasters. Those of the first kind may need a header in a file beside them.
HEADER_SUFFIXES = (".img", ".dat", ".bil", ".bip", ".bsq", ".asc", ".rst", ".sdat")
IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2", ".png")
RASTER_SUFFIXES = (*HEADER_SUFFIXES, *IMAGE_SUFFIXES, ".vrt", ".nc")

_GDAL_CACHE_BYTES = 32 * 2**20


@contextmanager
def gdal_env() -> Iterator[None]:
    """Set GDAL up for our work. Its block cache would otherwise grow to 5% of all memory."""
    settings = rasterio.Env(
        GDAL_CACHEMAX=_GDAL_CACHE_BYTES,
        # Look for side files by name, rather than list a folder of many tiles.
        GDAL_DISABLE_READDIR_ON_OPEN="TRUE",
        CPL_VSIL_GZIP_WRITE_PROPERTIES="NO",
        GDAL_ONE_BIG_READ="NO",  # which would read what is missing from a raw file as zeros
        **gdal.settings(),
    )
    # Readers say in their own words that a raster has no CRS.
    with settings, ignoring(NotGeoreferencedWarning):
        _check_proj()
        yield


@cache
def _check_proj() -> None:
    """Refuse another installation's PROJ database, with which GDAL would misread every CRS.

    A library may not unset its user's variables.
    """
    names = [name for name in ("PROJ_DATA", "PROJ_LIB") if name in os.environ]
    if not names:
        return
    try:
        CRS.from_epsg(4326)
    except CRSError as error:
        raise InputError(
            f"The variable {names[0]} points to {os.environ[names[0]]}, which holds no PROJ "
            f"database that rasterio can read. Unset {' and '.join(names)} before Python starts, "
            "or before rasterio is imported."
        ) from error


@contextmanager
def open_raster(path: Path | str, name: str | None = None, **options: str) -> Iterator[Any]:
    """Yield a rasterio dataset. A failure to open or read it becomes an InputError.

    `path` is a string where only GDAL understands it, such as for a part of an archive. `name` is
    what messages call the file. `options` are the open options of its driver.
    """
    name = name or str(path)
    if isinstance(path, Path):
        if not path.exists():
            raise InputError(f"{name} does not exist. Check the path.")
        if path.suffix.lower() in (".json", ".geojson") and path.name != "zarr.json":
            # GDAL would follow the addresses of a STAC item.
            raise unreadable(name, "JSON is no raster")
    is_remote = False
    gdal.transfer_log.clear()
    try:
        with gdal_env(), rasterio.open(path, **options) as dataset:
            is_remote = draws_on_network(dataset)
            if is_remote:
                gdal.network_was_used.set()
            if dataset.driver == "ENVI":
                _check_length(dataset, name)
            yield dataset
            if is_remote:
                check_transfers()
    except RasterioError as error:
        if is_remote or gdal.mentions_address(gdal.full_text(error)):
            raise gdal.failure(f"a remote source of {name}", error) from None
        raise unreadable(name, error.__cause__ or error) from error


def check_transfers() -> None:
    """Raise if GDAL may have put no-data in place of what it could not fetch.

    Call this while the dataset is open, before keeping what was read.
    """
    if gdal.transfer_log.is_header_cut:
        raise RasterioError("a part of its header is missing")


def draws_on_network(dataset: Any) -> bool:
    """Tell whether an open dataset is on the network, or is a VRT with a source that is."""
    places = [dataset.name]
    if dataset.driver == "VRT":
        definition = dataset.tags(ns="xml:VRT").get("xml:VRT", "")
        places += re.findall(r"<Source(?:Filen|Dat)[^<]+", definition)
    return any(map(gdal.mentions_address, places))


def check_raw_sources(vrt: Any) -> None:
    """Refuse a VRT that draws, at any depth, on an ENVI file that is cut short."""
    waiting = list(vrt.files)
    checked = set()
    while waiting:
        file = Path(waiting.pop()).resolve()
        if file in checked or not file.is_file():
            continue
        if file.suffix.lower() == ".vrt" or _has_envi_header(file):
            checked.add(file)
            with open_raster(file) as dataset:  # which checks the length of an ENVI file
                if dataset.driver == "VRT":
                    waiting += dataset.files


def _has_envi_header(file: Path) -> bool:
    headers = [file.with_suffix(".hdr"), Path(f"{file}.hdr")]
    return file not in headers and any(map(Path.is_file, headers))


def _check_length(dataset: Any, name: str) -> None:
    """Refuse an ENVI file that is cut short. GDAL would read what it lacks as zeros."""
    header = dataset.tags(ns="ENVI")
    file = Path(dataset.files[0])
    if header.get("file_compression", "0") != "0" or not file.is_file():
        return
    needed = dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize
    if header.get("header_offset", "").isdigit():
        needed += int(header["header_offset"])
    size = file.stat().st_size
    if size < needed:
        raise unreadable(name, f"it has {size:,} of the {needed:,} bytes that its header describes")


def unreadable(name: object, reason: object) -> InputError:
    """Return the error for a file that cannot be read, with the library's `reason`."""
    return InputError(
        f"Cannot read {name}: the file is unreadable, being damaged, cut short or of another "
        f"kind ({str(reason).rstrip('.')}). Check it, or download it again."
    )
