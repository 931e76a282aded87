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

_GDAL_CACHE_BYTES = 32 * 2**20


@contextmanager
def gdal_env() -> Iterator[None]:
    """The context for all work with GDAL, whose block cache would otherwise grow to 5% of the machine's memory."""
    settings = rasterio.Env(
        GDAL_CACHEMAX=_GDAL_CACHE_BYTES,
        GDAL_DISABLE_READDIR_ON_OPEN="TRUE",  # look for sidecars by name, rather than list a folder of many tiles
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
    """With another installation's database, GDAL would misread every CRS. A library may not unset the variable."""
    if names := [name for name in ("PROJ_DATA", "PROJ_LIB") if name in os.environ]:
        try:
            CRS.from_epsg(4326)
        except CRSError as error:
            raise InputError(
                f"The variable {names[0]} points to {os.environ[names[0]]}, which holds no PROJ database that rasterio "
                f"can read. Unset {' and '.join(names)} before Python starts, or before rasterio is imported."
            ) from error


@contextmanager
def open_raster(path: Path | str, name: str | None = None) -> Iterator[Any]:
    """Yield a rasterio dataset. A failure to open or read it becomes an InputError that calls it `name`.

    A string is an address that only GDAL understands, such as a part of an archive.
    """
    if isinstance(path, Path) and not path.exists():
        raise InputError(f"{name or path} does not exist. Check the path.")
    if (
        isinstance(path, Path)
        and path.suffix.lower() in (".json", ".geojson")
        and path.name != "zarr.json"
    ):
        raise unreadable(
            name or path, "JSON is no raster"
        )  # GDAL would follow the addresses of a STAC item
    is_remote = False
    gdal.transfer_log.clear()
    try:
        with gdal_env(), rasterio.open(path) as dataset:
            is_remote = draws_on_network(dataset)
            if dataset.driver == "ENVI":
                _check_length(dataset, name or path)
            yield dataset
            if is_remote:
                check_transfers()
    except RasterioError as error:
        if is_remote or gdal.mentions_address(gdal.full_text(error)):
            raise gdal.failure(f"a remote source of {name or path}", error) from None
        raise unreadable(name or path, error.__cause__ or error) from error


def check_transfers() -> None:
    """Call this while a dataset is open, before keeping what was read: GDAL may have put no-data for what it lacked."""
    if gdal.transfer_log.is_header_cut:
        raise RasterioError("a part of its header is missing")


def draws_on_network(dataset: Any) -> bool:
    definition = dataset.tags(ns="xml:VRT").get("xml:VRT", "") if dataset.driver == "VRT" else ""
    return any(
        map(
            gdal.mentions_address,
            [dataset.name, *re.findall(r"<Source(?:Filen|Dat)[^<]+", definition)],
        )
    )


def check_raw_sources(vrt: Any) -> None:
    """Refuse a VRT that draws, at any depth, on an ENVI file that is cut short."""
    waiting, seen = list(vrt.files), set()
    while waiting:
        file = Path(waiting.pop()).resolve()
        has_header = file.suffix != ".hdr" and (
            file.with_suffix(".hdr").is_file() or Path(f"{file}.hdr").is_file()
        )
        if file not in seen and file.is_file() and (has_header or file.suffix.lower() == ".vrt"):
            seen.add(file)
            with open_raster(file) as dataset:
                waiting += dataset.files if dataset.driver == "VRT" else []


def _check_length(dataset: Any, name: object) -> None:
    """GDAL fails on other raw formats that are cut short, but reads what an ENVI file lacks as zeros."""
    header, file = dataset.tags(ns="ENVI"), Path(dataset.files[0])
    if header.get("file_compression", "0") == "0" and file.is_file():
        pixels = dataset.count * dataset.height * dataset.width
        offset = header.get("header_offset", "")
        needed = (int(offset) if offset.isdigit() else 0) + pixels * np.dtype(
            dataset.dtypes[0]
        ).itemsize
        if (size := file.stat().st_size) < needed:
            raise unreadable(
                name, f"it has {size:,} of the {needed:,} bytes that its header describes"
            )


def unreadable(name: object, reason: object) -> InputError:
    return InputError(
        f"Cannot read {name}: the file is unreadable, being damaged, cut short or of another kind "
        f"({str(reason).rstrip('.')}). Check it, or download it again."
    )
