"""Opening any raster through GDAL, with bounded memory and plain messages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from landcover.errors import InputError, ignoring
from landcover.io import network
from landcover.io.network import Address

_GDAL_CACHE_BYTES = 32 * 2**20
_WITH_HEADERS = (".img", ".dat", ".bil", ".bip", ".bsq", ".asc", ".rst")

_last_opened: dict[
    str, str
] = {}  # the `opening` of each address whose bytes, or whose failure, GDAL may remember


@contextmanager
def gdal_env() -> Iterator[None]:
    """The context for all work with GDAL, whose block cache would otherwise grow to 5% of the machine's memory."""
    settings = rasterio.Env(
        GDAL_CACHEMAX=_GDAL_CACHE_BYTES,
        GDAL_DISABLE_READDIR_ON_OPEN="TRUE",  # look for sidecars by name, rather than list a folder of many tiles
        CPL_VSIL_GZIP_WRITE_PROPERTIES="NO",
        GDAL_ONE_BIG_READ="NO",  # which would read what is missing from a raw file as zeros
        **network.gdal_settings(),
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
    network.heard.clear()
    try:
        with gdal_env(), rasterio.open(path) as dataset:
            is_remote = draws_on_network(dataset)
            if dataset.driver == "ENVI":
                _check_length(dataset, name or path)
            yield dataset
            if is_remote:
                check_transfers()
    except RasterioError as error:
        if is_remote or network.mentions_address(_all_said(error)):
            raise network.failure(
                f"a remote source of {name or path}", network.status_in(_all_said(error))
            ) from None
        raise unreadable(name or path, error.__cause__ or error) from error


@contextmanager
def open_remote(address: Address) -> Iterator[Any]:
    """Yield a dataset that fetches only the blocks that are read, if the server lets it."""
    if address.glance and not address.glance.has_ranges:
        with open_raster(address.download(), str(address)) as dataset:
            yield dataset
        return
    path = address.for_gdal()
    try:
        with gdal_env(), ExitStack() as stack:
            # Sidecars cost a dozen requests, so they are sought only where the file cannot do without.
            needs_header = address.name.lower().endswith(_WITH_HEADERS)
            stack.enter_context(
                rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE" if needs_header else "EMPTY_DIR")
            )
            if _last_opened.setdefault(address.href, address.opening) != address.opening:
                # The file may have changed, or the server recovered. GDAL forgets on closing what it may not cache.
                with suppress(RasterioError), rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi"):
                    rasterio.open(path).close()
                _last_opened[address.href] = address.opening
            network.heard.clear()
            dataset = stack.enter_context(rasterio.open(path))
            if dataset.crs is None and "?" not in path:
                stack.enter_context(rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"))
                dataset = stack.enter_context(rasterio.open(path))
            yield dataset
            check_transfers()
    except RasterioError as error:
        _last_opened[address.href] = ""
        raise network.failure(address, network.status_in(_all_said(error))) from None


def check_transfers() -> None:
    """Call this while a dataset is open, before keeping what was read: GDAL may have put no-data for what it lacked."""
    if network.heard.is_cut:
        raise RasterioError("a part of its header is missing")


def draws_on_network(dataset: Any) -> bool:
    definition = dataset.tags(ns="xml:VRT").get("xml:VRT", "") if dataset.driver == "VRT" else ""
    return any(
        map(
            network.mentions_address,
            [dataset.name, *re.findall(r"<Source(?:Filen|Dat)[^<]+", definition)],
        )
    )


def _all_said(error: BaseException | None) -> str:
    return f"{error} {_all_said(error.__cause__ or error.__context__)}" if error else ""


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
