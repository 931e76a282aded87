"""Telling a scene's files apart: products, rasters, STAC items and our own results."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from landcover.errors import InputError
from landcover.io.network import Address, file_name
from landcover.io.rasters import open_raster
from landcover.io.scenes import stac
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import (
    ProductFile,
    Source,
    list_folder,
)

RASTER_ENDINGS = (
    ".tif",
    ".tiff",
    ".img",
    ".jp2",
    ".vrt",
    ".nc",
    ".dat",
    ".bil",
    ".bsq",
    ".asc",
    ".rst",
)
PICTURE = re.compile(
    r"(?i)(?:.*[_.])?(?:tci|pvi|visual|preview|thumbnail)(?:_\d0m)?\.\w+"
)  # that products bring
BAND_KINDS = ("band", "quality")
SIDECAR_ENDINGS = (".xml", ".ovr", ".msk", ".hdr", ".prj", ".tfw", ".qml")

Location: TypeAlias = Path | Address | stac.Item


def absolute(places: Iterable[Location]) -> tuple[Location, ...]:
    """For workers, which may have another working folder."""
    return tuple(place.absolute() if isinstance(place, Path) else place for place in places)


def expand_patterns(paths: Sequence[Path]) -> list[Path]:
    """The paths, with wildcards expanded, since Windows shells leave that to the program. All must exist."""
    expanded = []
    for path in paths:
        try:
            matches = [path] if path.exists() else [Path(match) for match in glob.glob(str(path))]  # noqa: PTH207
        except OSError as error:
            raise InputError(f"Cannot reach {path}: {error.strerror}. Check the path.") from error
        if not matches:
            problem = "matches no file" if re.search(r"[*?]", str(path)) else "does not exist"
            raise InputError(f"{path} {problem}. Check the path.")
        expanded += (
            sorted(matches, key=lambda match: natural_order(str(match)))
            if matches != [path]
            else [_described_by(path)]
        )
    return expanded


def _described_by(path: Path) -> Path:
    """The raster of an ENVI header, and any other path as it is."""
    if path.suffix.lower() != ".hdr":
        return path
    endings = ("", ".dat", ".img", ".bsq", ".bil", ".bip", ".bin", ".raw", ".envi")
    rasters = (
        path.with_name(path.stem + spelt)
        for ending in endings
        for spelt in (ending, ending.upper())
    )
    if raster := next(filter(Path.is_file, rasters), None):
        return raster
    raise InputError(f"{path} is only a header. Put its raster beside it, or give that file.")


def scene_name(path: Path | Address) -> str:
    """A scene's file or folder name without endings such as .tar.gz or _MTL.txt."""
    if isinstance(path, Address):
        path = Path(file_name(path.name))
    elif path.is_dir():
        return path.resolve().name.removesuffix(".SAFE")
    elif path.name.upper().startswith("MTD_") and product_file(path.name, "metadata"):
        return scene_name(path.absolute().parent)  # every Sentinel-2 product's has the same name
    if (metadata := product_file(path.name, "metadata")) and metadata.product:
        return path.name[: len(metadata.product)]
    return re.sub(r"(?i)(\.tar\.gz|\.safe\.zip|\.\w+)$", "", path.name) or path.name


def folder_name(address: Address) -> str:
    return file_name(Path(str(address)).parent.name)


def list_scene_folder(folder: Path) -> list[Source]:
    """Its files, and those of the inner folders that products have."""
    own = list_folder(folder)
    if (
        not own
        and len(inner := list(folder.glob("*.SAFE"))) == 1
        and folder.name.startswith(inner[0].stem)
    ):
        return list_scene_folder(inner[0])  # as Windows unpacks a zip
    folders = sorted(
        path
        for pattern in registry.product_folders()
        for path in folder.glob(pattern)
        if path.is_dir()
    )
    return [*own, *(source for inner_folder in folders for source in list_folder(inner_folder))]


def items_in(place: Location) -> list[stac.Item]:
    """Those that `place` is or lists. A folder counts if an item is all that describes the band files in it."""
    if isinstance(place, stac.Item):
        return [place]
    if not (isinstance(place, Path) and place.is_dir()):
        return stac.read_items(place) if stac.is_stac(place) else []
    sources = list_folder(place)
    if products_among(sources, "metadata") or not rasters_among(sources):
        return []
    documents = [source.path for source in sources if stac.is_stac(source.path)]
    items = _readable_items(documents) if len(documents) == 1 else []
    return items if len(items) == 1 and items[0].is_at_hand else []


def _readable_items(documents: Sequence[Path]) -> list[stac.Item]:
    try:
        return [
            item for document in documents for item in stac.read_items(document, follow_links=False)
        ]
    except InputError:
        return []


def product_file(name: str, *kinds: str) -> ProductFile | None:
    """The product's file that has this name, if it is of one of `kinds`."""
    file = registry.recognise(name)
    return file if file and file.kind in kinds else None


def products_among(sources: Sequence[Source], *kinds: str) -> set[str]:
    return {file.product for source in sources if (file := product_file(source.name, *kinds))}


def are_one_product(sources: Sequence[Source]) -> bool:
    """Whether the band files among `sources` are those of one product, under the names that its provider gave."""
    files = [file for source in sources if (file := product_file(source.name, *BAND_KINDS))]
    return any(file.kind == "band" for file in files) and all(
        file.product == files[0].product_id for file in files
    )


def find_metadata(sources: Sequence[Source], place: object) -> Source | None:
    """The metadata file among `sources`; the text form, where there are several of one product."""
    if len(products := sorted(products_among(sources, "metadata"))) > 1:
        raise InputError(
            f"{place} holds {len(products)} products ({', '.join(products[:3])}). "
            "Give the metadata file of one, or classify them all with `landcover batch`."
        )
    found = [source for source in sources if product_file(source.name, "metadata")]
    return min(found, key=lambda source: not source.name.lower().endswith(".txt"), default=None)


def rasters_among(sources: Sequence[Source]) -> list[Source]:
    rasters = [source for source in sources if source.name.lower().endswith(RASTER_ENDINGS)]
    bands = [source for source in rasters if not PICTURE.fullmatch(source.name)]
    return bands if len(bands) > 1 else rasters


def is_result(path: Path) -> bool:
    """Whether `path` is a map or a confidence raster made here."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    try:
        with open_raster(path) as dataset:
            return "LANDCOVER_LEGEND" in dataset.tags() or dataset.descriptions[:1] == (
                "confidence_percent",
            )
    except InputError:
        return False


def natural_order(name: str) -> list[str]:
    """A sort key that puts B2 before B10."""
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]
