"""Opening a raster on the network, so that only the blocks that are read are fetched."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from landcover.errors import BrokenTransferError, NetworkError
from landcover.io.claims import KeptFolder
from landcover.io.network import Address, failures, gdal
from landcover.io.rasters import HEADER_SUFFIXES, check_transfers, gdal_env, open_raster

# Planetary Computer's token service limits the rate, and its own client waits about nine minutes
# in all. So do eight of GDAL's retries.
_TOKEN_RETRIES = "8"

# The `opening` of each address whose bytes, or whose failure, GDAL may remember.
_last_opened: dict[str, str] = {}


@contextmanager
def open_remote(address: Address) -> Iterator[Any]:
    """Yield a rasterio dataset. A failure to open or read it becomes a NetworkError.

    So does a file that was replaced since the address was first used, which shows at the latest
    when the block ends. From a server that cannot send a part, the whole file is downloaded.
    """
    gdal.network_was_used.set()
    head = address.head_response
    if head and not head.has_ranges and not head.is_web_page:
        with open_raster(address.download(), str(address)) as dataset:
            yield dataset
        return
    can_check = head is not None and not head.is_web_page
    with gdal_env(), rasterio.Env(**_settings(address)), ExitStack() as stack:
        if not can_check:
            stack.enter_context(gdal.unmodified_since(address.opened_at))
        try:
            with _open(address) as dataset:
                yield dataset
                check_transfers()
        except RasterioError as error:
            _last_opened[address.href] = ""
            raise _explain(address, error) from None
    if can_check:
        failures.persisting(address.check_unchanged)


def layout_digest(address: Address) -> str:
    """Make a digest that changes with a raster whose server does not tell us its version.

    It covers the grid, the tags, the middle block, and where the last block lies in the file.
    """
    with open_remote(address) as dataset:
        rows, cols = dataset.block_shapes[0]
        last_row = (dataset.height - 1) // rows
        last_col = (dataset.width - 1) // cols
        layout = [
            dataset.get_tag_item(f"BLOCK_{item}_{last_col}_{last_row}", "TIFF", dataset.count)
            for item in ("OFFSET", "SIZE")
        ]
        middle = dataset.read(1, window=dataset.block_window(1, last_row // 2, last_col // 2))
        described = repr([dataset.profile, dataset.tags(), dataset.descriptions, layout])
    return hashlib.sha256(described.encode() + middle.tobytes()).hexdigest()


def _settings(address: Address) -> dict[str, str]:
    # Side files cost a dozen requests, so they are sought only where the file cannot do without.
    needs_header = address.name.lower().endswith(HEADER_SUFFIXES)
    side_files = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if needs_header else "EMPTY_DIR"}
    if address.signed_for is not None:
        return side_files | gdal.unless_set({"GDAL_HTTP_MAX_RETRY": _TOKEN_RETRIES})
    jar = str(_cookie_folder().path / "cookies.txt")
    cookies = {"GDAL_HTTP_COOKIEFILE": jar, "GDAL_HTTP_COOKIEJAR": jar}
    return side_files | gdal.unless_set(cookies)


@cache
def _cookie_folder() -> KeptFolder:
    """Give a private folder for a login's cookies, so that not every request has to log in."""
    return KeptFolder()


@contextmanager
def _open(address: Address) -> Iterator[Any]:
    path = address.for_gdal()
    if _last_opened.setdefault(address.href, address.opening) != address.opening:
        _forget(path)  # the file may have changed, or the server recovered
        _last_opened[address.href] = address.opening
    gdal.transfer_log.clear()
    with rasterio.open(path) as dataset:
        if dataset.crs is not None or "?" in path:
            yield dataset
            return
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"), rasterio.open(path) as dataset:
        yield dataset  # with the CRS from a side file, if there is one


def _open_uncached(path: str) -> None:
    """On closing a file that it may not cache, GDAL forgets all that it knew of it."""
    with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi", GDAL_HTTP_MAX_RETRY="0"):
        rasterio.open(path).close()


def _forget(path: str) -> None:
    with suppress(RasterioError):
        _open_uncached(path)


def _explain(address: Address, error: RasterioError) -> NetworkError:
    """Find the true cause. GDAL often drops the status of a block, so the server is asked again."""
    failure = gdal.failure(address, error)
    head = address.head_response
    if head and head.is_web_page:
        return failures.login_wanted(address)
    if not isinstance(failure, BrokenTransferError):
        return failure
    try:
        if head:
            address.check_unchanged()
        elif "redirects followed" in gdal.full_text(error):
            return failures.login_wanted(address)
        else:
            _forget(address.for_gdal())
            _open_uncached(address.for_gdal())
    except NetworkError as cause:
        return cause
    except RasterioError as cause:
        return gdal.failure(address, cause)
    return failure
