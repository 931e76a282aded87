"""Opening a scene in whichever form a user has it."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias

from landcover.config.sections import SceneSettings
from landcover.core.grid import Grid, same_grid
from landcover.core.names import listed
from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS, Scene
from landcover.errors import InputError
from landcover.io.network import Address, file_name, persisting
from landcover.io.rasters import open_raster
from landcover.io.scenes import band_names, sensors, stac, stacks
from landcover.io.scenes.bands import Names, read_bands
from landcover.io.scenes.sources import (
    ARCHIVE_ENDINGS,
    Asset,
    ProductFile,
    Source,
    is_archive,
    list_archive,
    list_folder,
)
from landcover.io.study_area import StudyArea, area_files, read_area

RASTER_ENDINGS = (".tif", ".tiff", ".img", ".jp2", ".vrt", ".nc", ".dat", ".bil", ".bsq", ".asc", ".rst")
_PICTURE = re.compile(r"(?i)(?:.*[_.])?(?:tci|pvi|visual|preview|thumbnail)(?:_\d0m)?\.\w+")  # that products bring
_LAYERS = ("band", "quality")
_SIDECAR_ENDINGS = (".xml", ".ovr", ".msk", ".hdr", ".prj", ".tfw", ".qml")
_OTHER_ENDINGS = (
    *(".csv", ".html", ".json", ".txt", ".md", ".qgs", ".gtf", ".md5", ".sha1", ".model"),
    *(".gpkg", ".geojson", ".shp", ".shx", ".dbf", ".cpg"),
)
_FETCHED_WHOLE = (*ARCHIVE_ENDINGS, ".nc", ".hdf", ".h5")

Location: TypeAlias = Path | Address | stac.Item


class FoundScene(NamedTuple):
    """One of several scenes, not yet opened."""

    name: str
    paths: tuple[Location, ...]  # for `open_scene`
    shown: Location  # what the user knows it as

    @classmethod
    def at(cls, place: Location) -> FoundScene:
        return cls(place.name if isinstance(place, stac.Item) else scene_name(place), (place,), place)


def open_scene(
    source: Location | Sequence[Location], settings: SceneSettings | None = None, area: StudyArea | None = None
) -> Scene:
    """Open a product (folder, tar or metadata file), a stack, single-band files or a STAC item.

    Only headers are read. With `area`, the grid is cropped to its polygons, and `read` still sees past the crop.
    """
    settings = settings or SceneSettings()
    names = band_names.parse_band_option(settings.bands)
    given = source if isinstance(source, Sequence) else [source]
    paths = expand_patterns([place for place in given if isinstance(place, Path)])
    if not given:
        raise InputError(f"No scene was given. Give a {sensors.mission_names()} product, a stack or band files.")
    mask_clouds = settings.mask_clouds
    if item := _only_item([*paths, *(place for place in given if not isinstance(place, Path))]):
        scene = persisting(lambda: stac.open_item(item, names, mask_clouds))
    elif addresses := [place for place in given if isinstance(place, Address)]:
        scene = persisting(lambda: _open_addresses(addresses, paths, names, mask_clouds))
    else:
        scene = _open_path(paths[0], names, mask_clouds) if len(paths) == 1 else _open_list(paths, names, mask_clouds)
    scene = replace(scene, files=tuple(filter(os.path.exists, scene.files)))
    if scene.grid.crs is None:
        scene = scene.with_notes("The scene has no CRS, so its coordinates are taken as metres.")
    return scene if area is None else crop_to_area(scene, area)


def absolute(places: Iterable[Location]) -> tuple[Location, ...]:
    """For workers, which may have another working folder."""
    return tuple(place.absolute() if isinstance(place, Path) else place for place in places)


def crop_to_area(scene: Scene, area: StudyArea) -> Scene:
    return replace(scene.crop(*read_area(area, scene.grid)), files=(*scene.files, *area_files(area)))


def open_scenes(
    paths: Sequence[Location], settings: SceneSettings | None = None, area: StudyArea | None = None
) -> list[Scene]:
    """Open all that `find_scenes` finds. Scenes that `area` misses are left out, unless it misses all."""
    scenes = [open_scene(found.paths, settings) for found in find_scenes(paths)]
    if area is None:
        return scenes
    cropped, misses = [], []
    for scene in scenes:
        try:
            cropped.append(crop_to_area(scene, area))
        except InputError as error:
            misses.append(error)
    if not cropped:
        raise misses[0]
    return cropped


def find_scenes(paths: Sequence[Location], output: Path | None = None) -> list[FoundScene]:
    """The scenes among files, patterns, folders, addresses and STAC items. Sidecars and our own maps are passed over.

    A path that is missing or holds no scene is kept, so that opening it says what is wrong, unless it is the folder
    `output` or another of maps.
    """
    entries: dict[Path, Path] = {}
    for given in (place for place in paths if isinstance(place, Path)):
        try:
            matches = expand_patterns([given])
        except InputError:
            matches = [given]
        for match in matches:
            entries.setdefault(match.resolve(), match)
    found = _group_with_items([path for path in entries.values() if not os.path.isdir(path)])  # noqa: PTH112
    found += [FoundScene.at(place) for place in paths if isinstance(place, stac.Item)]
    found += _group_addresses([place for place in paths if isinstance(place, Address)])
    for folder in filter(os.path.isdir, entries.values()):
        inner = _scenes_in(folder)
        is_output = output is not None and output.resolve().is_relative_to(folder.resolve())
        found += inner if inner or is_output or any(map(_is_result, folder.iterdir())) else [FoundScene.at(folder)]
    if not found:
        raise InputError(
            f"No scene was found in {', '.join(map(str, paths[:3])) or 'the inputs'}; maps made by landcover do not "
            f"count. Give {sensors.mission_names()} products, stacks, or a folder or pattern of them."
        )
    keys = [tuple(place.resolve() if isinstance(place, Path) else place for place in scene.paths) for scene in found]
    return list(dict(zip(keys, found, strict=True)).values())


def _items_in(place: Location) -> list[stac.Item]:
    """Those that `place` is or lists. A folder counts if an item is all that describes the band files in it."""
    if isinstance(place, stac.Item):
        return [place]
    if not (isinstance(place, Path) and place.is_dir()):
        return stac.read_items(place) if stac.is_stac(place) else []
    sources = list_folder(place)
    if _products(sources, "metadata") or not _rasters(sources):
        return []
    documents = [source.path for source in sources if stac.is_stac(source.path)]
    items = _readable_items(documents) if len(documents) == 1 else []
    return items if len(items) == 1 and items[0].is_at_hand else []


def _readable_items(documents: Sequence[Path]) -> list[stac.Item]:
    try:
        return [item for document in documents for item in stac.read_items(document, follow_links=False)]
    except InputError:
        return []


def _only_item(places: Sequence[Location]) -> stac.Item | None:
    """The item that the places come to. A pattern may also have matched the item's own files."""
    items = list(dict.fromkeys(item for place in places for item in _items_in(place)))
    if len(items) > 1:
        raise InputError(
            f"{items[0].origin or 'The input'} gives {len(items)} STAC items ({listed([i.name for i in items], 3)}). "
            "Give one; for several use `landcover batch` or `landcover train`."
        )
    rasters = [place for place in places if str(place).lower().endswith(RASTER_ENDINGS)]
    return items[0] if items and (not rasters or items[0].is_at_hand) else None


def _group_with_items(files: Sequence[Path]) -> list[FoundScene]:
    """Each STAC item is a scene, and stands for the files that it describes."""
    documents = list(filter(stac.is_stac, files))
    found = [scene for document in documents for scene in _scenes_listed_in(document)]
    items = [scene.shown for scene in found if isinstance(scene.shown, stac.Item)]
    taken = {*documents, *(file for item in items for file in item.files_at_hand)}
    products = {(path.absolute().parent, file.product_id) for path in taken if (file := sensors.recognise(path.name))}

    def is_taken(path: Path) -> bool:
        file = None if is_archive(path) else sensors.recognise(path.name)
        of_product = file and file.product_id and (path.absolute().parent, file.product_id) in products
        return bool(of_product) or path in taken or path.absolute() in taken

    return [*found, *_group([path for path in files if not is_taken(path)] if documents else files)]


def _scenes_listed_in(document: Path | Address) -> list[FoundScene]:
    try:
        return list(map(FoundScene.at, stac.read_items(document)))
    except InputError:
        return [FoundScene.at(document)]  # so that opening it says what is wrong


def _group_addresses(addresses: Sequence[Address]) -> list[FoundScene]:
    """Each address as a scene, but for collections of items and for the bands of one scene."""
    found: list[FoundScene] = []
    grouped: dict[str, list[Address]] = defaultdict(list)
    for address in addresses:
        if (file := _file_of(address.name, "metadata", *_LAYERS)) and file.product_id:
            grouped[file.product_id].append(address)
        elif not address.name.lower().endswith(RASTER_ENDINGS) and stac.is_stac(address):
            found += _scenes_listed_in(address)
        else:
            grouped[""].append(address)
    loose = grouped.pop("", [])
    if len(loose) > 1 and _are_single_bands(map(Asset.at, loose)):
        grouped[_folder_name(loose[0])], loose = loose, []
    found += [FoundScene(name, tuple(members), members[0]) for name, members in grouped.items()]
    return [*found, *map(FoundScene.at, loose)]


def _folder_name(address: Address) -> str:
    return file_name(Path(str(address)).parent.name)


def _scenes_in(folder: Path) -> list[FoundScene]:
    """The folder as one scene, or else its files and those of its folders that are products."""
    if _is_scene_folder(folder):
        return [FoundScene.at(next(iter(_items_in(folder)), folder) if os.access(folder, os.R_OK) else folder)]
    files = [source.path for source in list_folder(folder)]
    endings = RASTER_ENDINGS + ARCHIVE_ENDINGS
    readable = [path for path in files if path.name.lower().endswith(endings) or _file_of(path.name, "metadata")]
    found = _group(sorted(readable, key=lambda path: _natural(path.name)))
    folders = [inner for inner in sorted(folder.iterdir()) if os.path.isdir(inner) and not inner.name.startswith(".")]  # noqa: PTH112
    found += [scene for inner in filter(_is_scene_folder, folders) for scene in _scenes_in(inner)]
    # Items that only lie beside scenes are passed over, since they could lead to the network.
    return found or _group_with_items(list(filter(stac.is_stac, files)))


def _is_scene_folder(folder: Path) -> bool:
    try:
        return folder.suffix.lower() == ".zarr" or is_product(folder)
    except InputError:
        return True  # so that opening it says what is wrong


def _group(files: Sequence[Path]) -> list[FoundScene]:
    """Each file as a scene, but for the files of one product or the bands of one scene."""
    known = {path: sensors.recognise(path.name) for path in files if not _is_incidental(path)}
    described = {(path.parent, file.product) for path, file in known.items() if file and file.kind == "metadata"}
    loose: list[Path] = []
    grouped: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path, file in known.items():
        if file and (path.parent, file.product) in described and not is_archive(path):
            grouped[path.parent, file.product].append(path)
        elif file and file.product_id and file.kind != "other":
            grouped[path.parent, file.product_id].append(path)
        else:
            loose.append(path)
    found = []
    for (folder, name), members in grouped.items():
        metadata = _find_metadata(list(map(Source, members)), folder)
        found.append(FoundScene.at(metadata.path) if metadata else FoundScene(name, tuple(members), folder / name))
        # A stack that is merely named after a product is a scene of its own.
        loose += [path for path in members if _file_of(path.name, "other") and _is_stack(path)]
    if are_band_files(loose):
        return [*found, FoundScene(scene_name(loose[0].parent), tuple(loose), loose[0].parent)]
    return [*found, *map(FoundScene.at, loose)]


def _is_stack(path: Path) -> bool:
    try:
        return path.name.lower().endswith(RASTER_ENDINGS) and len(read_bands(Source(path))) > 3
    except InputError:
        return False


def _is_incidental(path: Path) -> bool:
    """Whether a pattern has matched a file that only lies beside scenes."""
    beside = path.suffix.lower() in _SIDECAR_ENDINGS + _OTHER_ENDINGS and not _file_of(path.name, "metadata")
    return os.path.isfile(path) and (beside or _is_result(path) or _is_zip_of_other_things(path))  # noqa: PTH113


def _is_zip_of_other_things(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".zip" and not _rasters(list_archive(path, lambda member: False))
    except InputError:
        return False  # so that opening it says what is wrong


def _is_result(path: Path) -> bool:
    """Whether `path` is a map or a confidence raster made here."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    try:
        with open_raster(path) as dataset:
            return "LANDCOVER_LEGEND" in dataset.tags() or dataset.descriptions[:1] == ("confidence_percent",)
    except InputError:
        return False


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
            sorted(matches, key=lambda match: _natural(str(match))) if matches != [path] else [_described_by(path)]
        )
    return expanded


def _described_by(path: Path) -> Path:
    """The raster of an ENVI header, and any other path as it is."""
    if path.suffix.lower() != ".hdr":
        return path
    endings = ("", ".dat", ".img", ".bsq", ".bil", ".bip", ".bin", ".raw", ".envi")
    rasters = (path.with_name(path.stem + spelt) for ending in endings for spelt in (ending, ending.upper()))
    if raster := next(filter(Path.is_file, rasters), None):
        return raster
    raise InputError(f"{path} is only a header. Put its raster beside it, or give that file.")


def _list_scene_folder(folder: Path) -> list[Source]:
    """Its files, and those of the inner folders that products have."""
    own = list_folder(folder)
    if not own and len(inner := list(folder.glob("*.SAFE"))) == 1 and folder.name.startswith(inner[0].stem):
        return _list_scene_folder(inner[0])  # as Windows unpacks a zip
    folders = sorted(path for pattern in sensors.product_folders() for path in folder.glob(pattern) if path.is_dir())
    return [*own, *(source for inner_folder in folders for source in list_folder(inner_folder))]


def _as_in_folder(members: Sequence[Source]) -> list[Source]:
    """The members of an archive that would count if it were unpacked, and its topmost folder of rasters given."""
    telling = [member for member in members if _rasters([member]) or _file_of(member.name, "metadata")]
    depth = min((len(member.folder.parts) for member in telling), default=0)
    if _products(telling, "metadata"):
        return list(members)  # a product picks its own files
    return [member for member in members if len(member.folder.parts) == depth]


def is_product(path: Path) -> bool:
    """Whether the folder `path` is one scene, rather than a folder of scenes."""
    sources = _list_scene_folder(path)
    described = _products(sources, "metadata")
    if described == {""} or (described and _products(sources, *_LAYERS)):
        return len(described) == 1
    rasters = [source.path for source in _rasters(sources)]
    # The first raster of a folder of tiles usually settles it, and the rest need not be opened.
    if rasters and _is_stack(rasters[0]):
        return False
    return are_band_files([raster for raster in rasters if not _is_result(raster)])


def are_band_files(paths: Sequence[Path]) -> bool:
    """Whether `paths` are the single-band files of one scene, rather than several scenes."""
    if len(paths) < 2 or any(path.is_dir() or is_archive(path) for path in paths):
        return False
    sources = [Source(path) for path in paths]
    if _are_one_product(sources):
        return True
    return _are_single_bands(_rasters(sources))


def _are_single_bands(sources: Iterable[Source]) -> bool:
    grids = []
    for source in sources:
        try:
            bands = read_bands(source)
        except InputError:
            continue  # reported when it is opened, as a band or as a scene
        if len(bands) != 1:
            return False
        grids.append(bands[0].grid)
    return sum(_same_ground(grids[0], grid) for grid in grids) > max(1, len(grids) / 2)


def _same_ground(one: Grid, other: Grid) -> bool:
    """Whether two grids are one, or have the same edges and other pixel sizes, as a scene's bands may."""
    if one.window == other.window:
        return same_grid(one, other)
    pixel = max(abs(one.transform.a), abs(other.transform.a))
    edges_meet = all(abs(a - b) <= 1.5 * pixel for a, b in zip(one.bounds, other.bounds, strict=True))
    return one.crs == other.crs and edges_meet and one.transform.a != other.transform.a


def scene_name(path: Path | Address) -> str:
    """A scene's file or folder name without endings such as .tar.gz or _MTL.txt."""
    if isinstance(path, Address):
        path = Path(file_name(path.name))
    elif path.is_dir():
        return path.resolve().name.removesuffix(".SAFE")
    elif path.name.upper().startswith("MTD_") and _file_of(path.name, "metadata"):
        return scene_name(path.absolute().parent)  # every Sentinel-2 product's has the same name
    if (metadata := _file_of(path.name, "metadata")) and metadata.product:
        return path.name[: len(metadata.product)]
    return re.sub(r"(?i)(\.tar\.gz|\.safe\.zip|\.\w+)$", "", path.name) or path.name


def _open_path(path: Path, names: Names, mask_clouds: bool) -> Scene:
    if _file_of(path.name, "metadata"):
        return sensors.open_product(Source(path), _list_scene_folder(path.parent), names, mask_clouds)
    if is_archive(path):
        sources = _as_in_folder(list_archive(path, lambda member: _is_needed(PurePosixPath(member).name, names)))
    elif path.is_dir() and path.suffix.lower() != ".zarr":
        sources = _list_scene_folder(path)
    else:
        return stacks.open_stack(Source(path), scene_name(path), names, mask_clouds)
    if (metadata := _find_metadata(sources, path)) or _are_one_product(sources):
        return sensors.open_product(metadata, sources, names, mask_clouds)
    rasters = [source for source in _rasters(sources) if not _is_result(source.path)]
    # A band that is in both R10m and R20m is read from the first.
    finest = {(source.folder.parent, source.name): source for source in rasters[::-1] if _is_by_pixel_size(source)}
    rasters = [source for source in rasters if not _is_by_pixel_size(source)] + list(finest.values())
    rasters.sort(key=lambda source: _natural(source.name))
    if not rasters:
        raise InputError(
            f"{path} holds no {sensors.mission_names()} product and no band files. Give the scene's own folder, "
            "archive or file; for a folder of several scenes use `landcover batch`."
        )
    if len(rasters) == 1:
        return stacks.open_stack(rasters[0], scene_name(path), names, mask_clouds)
    return stacks.open_band_files(rasters, scene_name(path), names, mask_clouds)


def _open_addresses(addresses: Sequence[Address], paths: Sequence[Path], names: Names, mask_clouds: bool) -> Scene:
    """Nothing is sought beside an address, so a product's metadata and quality band count only if they are given."""
    first, sources = addresses[0], [*map(Asset.at, addresses), *map(Source, paths)]
    if len(sources) == 1 and first.name.lower().endswith(_FETCHED_WHOLE):
        return replace(_open_path(first.download(), names, mask_clouds), files=())
    if len(sources) == 1 and _file_of(first.name, "metadata"):
        raise InputError(
            f"{first} is only a product's metadata. Add the addresses of its bands, or give its STAC item."
        )
    if len(sources) == 1:
        return stacks.open_stack(sources[0], scene_name(first), names, mask_clouds)
    if (metadata := _find_metadata(sources, "The list of addresses")) or _are_one_product(sources):
        return sensors.open_product(metadata, sources, names, mask_clouds)
    return stacks.open_band_files(sources, _folder_name(first), names, mask_clouds)


def _open_list(paths: Sequence[Path], names: Names, mask_clouds: bool) -> Scene:
    if whole := [path for path in paths if path.is_dir() or is_archive(path)]:
        raise InputError(f"{whole[0]} is not a band file. Give one scene; for several use `landcover batch`.")
    sources = [Source(path) for path in paths]
    metadata = _find_metadata(sources, "The list of files")
    products = _products(sources, *_LAYERS)
    if metadata or (len(products) == 1 and all(sensors.recognise(source.name) for source in _rasters(sources))):
        # Bands picked from a product still have its calibration and clouds, which lie beside them.
        beside = [s for s in list_folder(paths[0].parent) if _products([s], "metadata", "quality") & products]
        metadata = metadata or _find_metadata(beside, paths[0].parent)
        if metadata or _are_one_product(sources):
            return sensors.open_product(metadata, [*beside, *sources], names, mask_clouds)
    # A pattern such as bands/* also matches sidecars.
    rasters = [s for s in sources if s.path.suffix.lower() not in _SIDECAR_ENDINGS and not _PICTURE.fullmatch(s.name)]
    return stacks.open_band_files(rasters, scene_name(paths[0].parent), names, mask_clouds)


def _file_of(name: str, *kinds: str) -> ProductFile | None:
    """The product's file that has this name, if it is of one of `kinds`."""
    file = sensors.recognise(name)
    return file if file and file.kind in kinds else None


def _products(sources: Sequence[Source], *kinds: str) -> set[str]:
    return {file.product for source in sources if (file := _file_of(source.name, *kinds))}


def _are_one_product(sources: Sequence[Source]) -> bool:
    """Whether the band files among `sources` are those of one product, under the names that its provider gave."""
    files = [file for source in sources if (file := _file_of(source.name, *_LAYERS))]
    return any(file.kind == "band" for file in files) and all(file.product == files[0].product_id for file in files)


def _find_metadata(sources: Sequence[Source], place: object) -> Source | None:
    """The metadata file among `sources`; the text form, where there are several of one product."""
    if len(products := sorted(_products(sources, "metadata"))) > 1:
        raise InputError(
            f"{place} holds {len(products)} products ({', '.join(products[:3])}). "
            "Give the metadata file of one, or classify them all with `landcover batch`."
        )
    found = [source for source in sources if _file_of(source.name, "metadata")]
    return min(found, key=lambda source: not source.name.lower().endswith(".txt"), default=None)


def _is_needed(name: str, names: Names) -> bool:
    """Whether to unpack an archive's member, which is decided before its metadata has been seen."""
    if (file := sensors.recognise(name)) and file.product_id:
        return file.kind in ("metadata", "quality") or file.band in (
            *REFLECTIVE_BANDS,
            *RED_EDGE_BANDS,
            *filter(None, names),
        )
    return bool(file and file.kind == "metadata") or name.lower().endswith((".tif", ".tiff", ".jp2"))


def _rasters(sources: Sequence[Source]) -> list[Source]:
    rasters = [source for source in sources if source.name.lower().endswith(RASTER_ENDINGS)]
    bands = [source for source in rasters if not _PICTURE.fullmatch(source.name)]
    return bands if len(bands) > 1 else rasters


def _is_by_pixel_size(source: Source) -> bool:
    return re.fullmatch(r"R\d0m", source.folder.name) is not None


def _natural(name: str) -> list[str]:
    """A sort key that puts B2 before B10."""
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]
