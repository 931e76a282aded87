"""Telling files apart by their names: products, rasters, side files and our own results."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from landcover.errors import InputError
from landcover.io.network import Address, file_name
from landcover.io.patterns import paths_matching
from landcover.io.rasters import open_raster
from landcover.io.scenes.discovery import stac
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import ARCHIVE_ENDINGS, ProductFile, Source, list_folder

RASTER_ENDINGS = (
    *(".tif", ".tiff", ".img", ".jp2", ".vrt", ".nc"),
    *(".dat", ".bil", ".bip", ".bsq", ".asc", ".rst"),
)
_RESULT_TAGS = (
    "LANDCOVER_LEGEND",
    "LANDCOVER_PROVENANCE",
    "LANDCOVER_PROBABILITIES",
    "LANDCOVER_PICTURE",
)
SIDECAR_ENDINGS = (".xml", ".ovr", ".msk", ".hdr", ".prj", ".tfw", ".qml")
DOCUMENT_ENDINGS = (
    *(".csv", ".html", ".json", ".txt", ".md", ".qgs", ".gtf", ".md5", ".sha1", ".model"),
    *(".gpkg", ".geojson", ".shp", ".shx", ".dbf", ".cpg"),
)
BAND_KINDS = ("band", "quality")
VIEWS_BAND = "clear_views"  # of the raster beside a composite

# The pictures that providers put beside the bands.
_PICTURE = re.compile(
    r"(?i)(?:.*[_.])?(?:tci|pvi|visual|preview|thumbnail|scene_classification_map"
    r"|(?:true|false|natural)_colou?r(?:_\(?urban\)?)?)(?:_\d0m)?_?\.\w+"
)
_ENVI_ENDINGS = ("", ".dat", ".img", ".bsq", ".bil", ".bip", ".bin", ".raw", ".envi")

Location: TypeAlias = Path | Address | stac.Item


def absolute(places: Iterable[Location]) -> tuple[Location, ...]:
    """Make the paths among `places` absolute, for workers that have another working folder."""
    return tuple(place.absolute() if isinstance(place, Path) else place for place in places)


def expand_patterns(paths: Sequence[Path]) -> list[Path]:
    """Expand wildcards, which Windows shells leave to the program. Every path must exist."""
    expanded = []
    for path in paths:
        try:
            if path.exists():
                expanded.append(_described_by(path))
                continue
            matches = paths_matching(path)
        except OSError as error:
            raise InputError(f"Cannot reach {path}: {error.strerror}. Check the path.") from error
        if not matches:
            problem = "matches no file" if re.search(r"[*?]", str(path)) else "does not exist"
            raise InputError(f"{path} {problem}. Check the path.")
        expanded += sorted(matches, key=lambda match: natural_order(str(match)))
    return expanded


def _described_by(path: Path) -> Path:
    """Return the data that an ENVI or a SNAP header describes, and any other path as it is."""
    if path.suffix.lower() == ".dim" and path.with_suffix(".data").is_dir():
        return path.with_suffix(".data")
    if path.suffix.lower() != ".hdr":
        return path
    for ending in _ENVI_ENDINGS:
        for spelling in (ending, ending.upper()):
            raster = path.with_name(path.stem + spelling)
            if raster.is_file():
                return raster
    raise InputError(f"{path} is only a header. Put its raster beside it, or give that file.")


def scene_name(path: Path | Address) -> str:
    """Return the name of a scene's file or folder, without endings such as .tar.gz or _MTL.txt."""
    if isinstance(path, Address):
        path = Path(file_name(path.name))
    elif path.is_dir():
        return path.resolve().name.removesuffix(".SAFE")
    elif path.name.upper().startswith("MTD_") and product_file(path.name, "metadata"):
        return scene_name(path.absolute().parent)  # this file has one name in all products
    metadata = product_file(path.name, "metadata")
    if metadata and metadata.product:
        return path.name[: len(metadata.product)]
    return re.sub(r"(?i)(\.tar\.gz|\.safe\.zip|\.\w+)$", "", path.name) or path.name


def folder_name(address: Address) -> str:
    """Return the name of the folder that an address lies in, made safe for a file's name."""
    return file_name(Path(str(address)).parent.name)


def list_scene_folder(folder: Path) -> list[Source]:
    """List a folder's files, and those of the inner folders that products have."""
    sources = list_folder(folder)
    if not sources:
        # Windows unpacks a zip into one more folder of the same name.
        products = list(folder.glob("*.SAFE"))
        if len(products) == 1 and folder.name.startswith(products[0].stem):
            return list_scene_folder(products[0])
    inner = [path for pattern in registry.product_folders() for path in folder.glob(pattern)]
    for inner_folder in sorted(filter(Path.is_dir, inner)):
        sources += list_folder(inner_folder)
    return sources


def items_in(place: Location) -> list[stac.Item]:
    """Return the STAC items that `place` is or lists.

    A folder gives one only if that item is all that describes the band files in it.
    """
    if isinstance(place, stac.Item):
        return [place]
    if isinstance(place, Address) or not place.is_dir():
        return stac.read_items(place) if stac.is_stac(place) else []
    sources = list_folder(place)
    if products_among(sources, "metadata") or not rasters_among(sources):
        return []
    documents = [source.path for source in sources if stac.is_stac(source.path)]
    if len(documents) != 1:
        return []
    try:
        items = stac.read_items(documents[0], follow_links=False)
    except InputError:
        return []
    return items if len(items) == 1 and items[0].is_at_hand else []


def product_file(name: str, *kinds: str) -> ProductFile | None:
    """Return the place in a product of the file with this name, if it is of one of `kinds`."""
    file = registry.recognise(name)
    return file if file and file.kind in kinds else None


def products_among(sources: Sequence[Source], *kinds: str) -> set[str]:
    """Return the names of the products that have a file of one of `kinds` among `sources`."""
    files = (product_file(source.name, *kinds) for source in sources)
    return {file.product for file in files if file}


def are_one_product(sources: Sequence[Source]) -> bool:
    """Tell whether the band files among `sources` are one product's, under its provider's names."""
    files = [file for source in sources if (file := product_file(source.name, *BAND_KINDS))]
    has_a_band = any(file.kind == "band" for file in files)
    return has_a_band and all(file.product == files[0].product_id for file in files)


def find_metadata(sources: Sequence[Source], place: object) -> Source | None:
    """Return the metadata file among `sources`, which lie in `place`. Text is preferred to XML."""
    products = sorted(products_among(sources, "metadata"))
    if len(products) > 1:
        raise InputError(
            f"{place} holds {len(products)} products ({', '.join(products[:3])}). "
            "Give the metadata file of one, or classify them all with `landcover batch`."
        )
    files = [source for source in sources if product_file(source.name, "metadata")]
    return min(files, key=lambda source: not source.name.lower().endswith(".txt"), default=None)


def rasters_among(sources: Sequence[Source]) -> list[Source]:
    """Return the rasters among `sources`, without the pictures that come with band files."""
    rasters = [source for source in sources if source.name.lower().endswith(RASTER_ENDINGS)]
    bands = [source for source in rasters if not is_picture(source.name)]
    return bands if len(bands) > 1 else rasters


def is_picture(name: str) -> bool:
    """Tell whether a file is named as a picture for display, such as Sentinel-2's TCI."""
    return _PICTURE.fullmatch(name) is not None


def may_be_scene(name: str) -> bool:
    """Tell whether a file is named as a raster, an archive or a product's metadata."""
    is_metadata = product_file(name, "metadata") is not None
    return is_metadata or name.lower().endswith((*RASTER_ENDINGS, *ARCHIVE_ENDINGS))


def is_result(path: Path) -> bool:
    """Tell whether `path` is a map that landcover made, or a raster that goes beside one."""
    tags, first_band = _geotiff_header(path)
    return first_band in ("confidence_percent", VIEWS_BAND) or not tags.isdisjoint(_RESULT_TAGS)


def is_composite(path: Path) -> bool:
    """Tell whether `path` is a stack that `composite` wrote."""
    tags, _ = _geotiff_header(path)
    return "LANDCOVER_PERIOD" in tags


def _geotiff_header(path: Path) -> tuple[set[str], str | None]:
    """Return the names of a GeoTIFF's tags and of its first band. Any other file has neither."""
    if path.suffix.lower() in (".tif", ".tiff"):
        with suppress(InputError), open_raster(path) as dataset:
            return set(dataset.tags()), next(iter(dataset.descriptions), None)
    return set(), None


def natural_order(name: str) -> list[str]:
    """Return a sort key that puts B2 before B10."""
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]
