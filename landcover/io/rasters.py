"""Opening any raster through GDAL, with bounded memory and plain messages."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from landcover.errors import InputError

_GDAL_CACHE_BYTES = 32 * 2**20

# Readers say in their own words that a raster has no CRS. A filter around each call would not be thread-safe.
warnings.filterwarnings("ignore", "Dataset has no geotransform", NotGeoreferencedWarning)


def gdal_env() -> rasterio.Env:
    """The context for all work with GDAL, whose block cache would otherwise grow to 5% of the machine's memory."""
    return rasterio.Env(
        GDAL_CACHEMAX=_GDAL_CACHE_BYTES,
        GDAL_DISABLE_READDIR_ON_OPEN="TRUE",  # look for sidecars by name, rather than list a folder of many tiles
        CPL_VSIL_GZIP_WRITE_PROPERTIES="NO",
    )


@contextmanager
def open_raster(path: Path | str, name: str | None = None) -> Iterator[Any]:
    """Yield a rasterio dataset. A failure to open or read it becomes an InputError that calls it `name`.

    A string is an address that only GDAL understands, such as a part of an archive.
    """
    if isinstance(path, Path) and not path.exists():
        raise InputError(f"{name or path} does not exist. Check the path.")
    try:
        with gdal_env(), rasterio.open(path) as dataset:
            yield dataset
    except RasterioError as error:
        raise unreadable(name or path, error.__cause__ or error) from error


def unreadable(name: object, reason: object) -> InputError:
    return InputError(
        f"Cannot read {name}: the file is unreadable, being damaged, cut short or of another kind "
        f"({str(reason).rstrip('.')}). Check it, or download it again."
    )
