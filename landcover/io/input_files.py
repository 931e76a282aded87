"""Every file on disk that an input is read from: the sources of VRTs at any depth, headers, and a shapefile's parts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from landcover.errors import InputError
from landcover.io.layer_paths import split_layer
from landcover.io.rasters import open_raster

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_MAPINFO = (".tab", ".dat", ".map", ".id", ".ind")
_PARTS = dict.fromkeys(SHAPEFILE_PARTS[:3], SHAPEFILE_PARTS) | {".tab": _MAPINFO, ".mif": (".mid",)}
_FOLDER_FORMATS = (".zarr", ".gdb")
# Rasters that may have a header or a world file. Other kinds are not opened, since some hold addresses to follow.
_WITH_SIDE_FILES = (
    "",
    ".tif",
    ".tiff",
    ".img",
    ".jp2",
    ".dat",
    ".bil",
    ".bip",
    ".bsq",
    ".asc",
    ".rst",
    ".png",
)
_SOURCE_TAGS = ("sourcefilename", "sourcedataset", "srcdatasource")


def files_behind(inputs: Iterable[Path]) -> list[Path]:
    """Those of `inputs` that are on disk, and all that they lead to, each once."""
    found: dict[str, Path] = {}
    waiting = [split_layer(path).file for path in inputs]
    while waiting:
        path = waiting.pop()
        if os.path.exists(path) and (real := os.path.realpath(path)) not in found:  # noqa: PTH110
            found[real] = path
            # What cannot be read is reported by whoever reads it.
            with suppress(OSError, InputError, ElementTree.ParseError):
                waiting += _parts_of(path)
    return list(found.values())


def _parts_of(path: Path) -> Iterable[Path]:
    ending = path.suffix.lower()
    if path.is_dir():
        return (
            path.iterdir()
            if any(part.endswith(_FOLDER_FORMATS) for part in path.parts)
            else path.glob("*.shp")
        )
    if ending in _PARTS:
        return [
            path.with_suffix(spelt) for part in _PARTS[ending] for spelt in (part, part.upper())
        ]
    if not path.is_file() or any(part.endswith(_FOLDER_FORMATS) for part in path.parts):
        return []
    with path.open("rb") as file:
        if re.search(b"<(VRTDataset|OGRVRTDataSource)", file.read(1024)):
            return _vrt_sources(path)
    if ending in _WITH_SIDE_FILES:
        with open_raster(path) as dataset:
            return list(map(Path, dataset.files))
    return []


def _vrt_sources(path: Path) -> Iterator[Path]:
    """GDAL's own list stops at the first level, and leaves out masks and the sources of vector layers."""
    for element in ElementTree.parse(path).iter():
        if element.tag.lower() in _SOURCE_TAGS and element.text:
            flags = {name.lower(): value.lower() for name, value in element.items()}
            relative = flags.get("relativetovrt", "0") not in ("0", "false", "no")
            yield from _files_in_address(
                element.text.strip(), path.resolve().parent if relative else Path()
            )


def _files_in_address(address: str, folder: Path) -> Iterator[Path]:
    """The paths that an address may mean, as in `NETCDF:"a.nc":red`, `/vsizip/a.zip/b.tif` or `vrt://a.tif?bands=1`."""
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
