"""Every file on disk that an input is read from.

These include the sources of VRTs at any depth, headers, and the parts of a shapefile.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from landcover.errors import InputError
from landcover.io.layer_paths import split_layer
from landcover.io.rasters import HEADER_SUFFIXES, IMAGE_SUFFIXES, open_raster

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_MAPINFO = (".tab", ".dat", ".map", ".id", ".ind")
_PARTS = dict.fromkeys(SHAPEFILE_PARTS[:3], SHAPEFILE_PARTS) | {".tab": _MAPINFO, ".mif": (".mid",)}
_FOLDER_FORMATS = (".zarr", ".gdb")
# Rasters that may have a header or a world file. Other kinds are not opened, since GDAL would
# follow the addresses in some of them.
_WITH_SIDE_FILES = ("", *HEADER_SUFFIXES, *IMAGE_SUFFIXES)
_SOURCE_TAGS = ("sourcefilename", "sourcedataset", "srcdatasource")


def files_behind(inputs: Iterable[Path]) -> list[Path]:
    """List those of `inputs` that are on disk, and all that they lead to, each once."""
    by_real_path: dict[str, Path] = {}
    waiting = [split_layer(path).file for path in inputs]
    while waiting:
        path = waiting.pop()
        if not os.path.exists(path):  # noqa: PTH110
            continue
        real_path = os.path.realpath(path)
        if real_path not in by_real_path:
            by_real_path[real_path] = path
            # What cannot be read is reported by whoever reads it.
            with suppress(OSError, InputError, ElementTree.ParseError):
                waiting += _parts_of(path)
    return list(by_real_path.values())


def _parts_of(path: Path) -> Iterable[Path]:
    ending = path.suffix.lower()
    is_in_folder_format = any(part.endswith(_FOLDER_FORMATS) for part in path.parts)
    if path.is_dir():
        return path.iterdir() if is_in_folder_format else path.glob("*.shp")
    if ending in _PARTS:
        return [
            path.with_suffix(spelt) for part in _PARTS[ending] for spelt in (part, part.upper())
        ]
    if not path.is_file() or is_in_folder_format:
        return []
    with path.open("rb") as file:
        if re.search(b"<(VRTDataset|OGRVRTDataSource)", file.read(1024)):
            return _vrt_sources(path)
    if ending in _WITH_SIDE_FILES:
        with open_raster(path) as dataset:
            return list(map(Path, dataset.files))
    return []


def _vrt_sources(path: Path) -> Iterator[Path]:
    """Yield the files that a VRT names.

    GDAL's own list leaves out masks and the sources of vector layers.
    """
    for element in ElementTree.parse(path).iter():
        if element.tag.lower() in _SOURCE_TAGS and element.text:
            flags = {name.lower(): value.lower() for name, value in element.items()}
            relative = flags.get("relativetovrt", "0") not in ("0", "false", "no")
            yield from _files_in_address(
                element.text.strip(), path.resolve().parent if relative else Path()
            )


def _files_in_address(address: str, folder: Path) -> Iterator[Path]:
    """Yield the paths that one of GDAL's addresses may mean.

    Examples are `NETCDF:"a.nc":red`, `/vsizip/a.zip/b.tif` and `vrt://a.tif?bands=1`.
    """
    yield folder / address
    if quoted := re.search(r'"(.+)"', address):
        yield folder / quoted[1]
    elif wrapped := re.match(
        r"(?:/vsi(?:zip|tar|gzip|7z)/\{?|/vsisubfile/\w+,|vrt://)+([^?}]+)", address
    ):
        inner = folder / wrapped[1]
        yield from filter(os.path.isfile, (inner, *inner.parents))
    elif re.match(r"\w{2,}:(?!//)", address):
        yield from filter(os.path.isfile, (folder / part for part in address.split(":")[1:]))
