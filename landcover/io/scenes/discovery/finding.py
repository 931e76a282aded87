"""Finding the scenes among many files, folders, patterns and addresses."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from landcover.core.grid import Grid, same_grid
from landcover.errors import InputError
from landcover.io.network import Address
from landcover.io.scenes import stac
from landcover.io.scenes.bands import read_bands
from landcover.io.scenes.discovery.files import (
    BAND_KINDS,
    RASTER_ENDINGS,
    SIDECAR_ENDINGS,
    Location,
    are_one_product,
    expand_patterns,
    find_metadata,
    folder_name,
    is_result,
    items_in,
    list_scene_folder,
    natural_order,
    product_file,
    products_among,
    rasters_among,
    scene_name,
)
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import (
    ARCHIVE_ENDINGS,
    Asset,
    Source,
    is_archive,
    list_archive,
    list_folder,
)

_OTHER_ENDINGS = (
    *(".csv", ".html", ".json", ".txt", ".md", ".qgs", ".gtf", ".md5", ".sha1", ".model"),
    *(".gpkg", ".geojson", ".shp", ".shx", ".dbf", ".cpg"),
)


class FoundScene(NamedTuple):
    """One of several scenes, not yet opened."""

    name: str
    paths: tuple[Location, ...]  # for `open_scene`
    shown: Location  # what the user knows it as

    @classmethod
    def at(cls, place: Location) -> FoundScene:
        return cls(
            place.name if isinstance(place, stac.Item) else scene_name(place), (place,), place
        )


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
        found += (
            inner
            if inner or is_output or any(map(is_result, folder.iterdir()))
            else [FoundScene.at(folder)]
        )
    if not found:
        raise InputError(
            f"No scene was found in {', '.join(map(str, paths[:3])) or 'the inputs'}; maps made by landcover do not "
            f"count. Give {registry.mission_names()} products, stacks, or a folder or pattern of them."
        )
    keys = [
        tuple(place.resolve() if isinstance(place, Path) else place for place in scene.paths)
        for scene in found
    ]
    return list(dict(zip(keys, found, strict=True)).values())


def _group_with_items(files: Sequence[Path]) -> list[FoundScene]:
    """Each STAC item is a scene, and stands for the files that it describes."""
    documents = list(filter(stac.is_stac, files))
    found = [scene for document in documents for scene in _scenes_listed_in(document)]
    items = [scene.shown for scene in found if isinstance(scene.shown, stac.Item)]
    taken = {*documents, *(file for item in items for file in item.files_at_hand)}
    products = {
        (path.absolute().parent, file.product_id)
        for path in taken
        if (file := registry.recognise(path.name))
    }

    def is_taken(path: Path) -> bool:
        file = None if is_archive(path) else registry.recognise(path.name)
        of_product = (
            file and file.product_id and (path.absolute().parent, file.product_id) in products
        )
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
        if (file := product_file(address.name, "metadata", *BAND_KINDS)) and file.product_id:
            grouped[file.product_id].append(address)
        elif not address.name.lower().endswith(RASTER_ENDINGS) and stac.is_stac(address):
            found += _scenes_listed_in(address)
        else:
            grouped[""].append(address)
    loose = grouped.pop("", [])
    if len(loose) > 1 and _are_single_bands(map(Asset.at, loose)):
        grouped[folder_name(loose[0])], loose = loose, []
    found += [FoundScene(name, tuple(members), members[0]) for name, members in grouped.items()]
    return [*found, *map(FoundScene.at, loose)]


def _scenes_in(folder: Path) -> list[FoundScene]:
    """The folder as one scene, or else its files and those of its folders that are products."""
    if _is_scene_folder(folder):
        return [
            FoundScene.at(
                next(iter(items_in(folder)), folder) if os.access(folder, os.R_OK) else folder
            )
        ]
    files = [source.path for source in list_folder(folder)]
    endings = RASTER_ENDINGS + ARCHIVE_ENDINGS
    readable = [
        path
        for path in files
        if path.name.lower().endswith(endings) or product_file(path.name, "metadata")
    ]
    found = _group(sorted(readable, key=lambda path: natural_order(path.name)))
    folders = [
        inner
        for inner in sorted(folder.iterdir())
        if os.path.isdir(inner) and not inner.name.startswith(".")  # noqa: PTH112
    ]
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
    known = {path: registry.recognise(path.name) for path in files if not _is_incidental(path)}
    described = {
        (path.parent, file.product)
        for path, file in known.items()
        if file and file.kind == "metadata"
    }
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
        metadata = find_metadata(list(map(Source, members)), folder)
        found.append(
            FoundScene.at(metadata.path)
            if metadata
            else FoundScene(name, tuple(members), folder / name)
        )
        # A stack that is merely named after a product is a scene of its own.
        loose += [path for path in members if product_file(path.name, "other") and _is_stack(path)]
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
    beside = path.suffix.lower() in SIDECAR_ENDINGS + _OTHER_ENDINGS and not product_file(
        path.name, "metadata"
    )
    return os.path.isfile(path) and (beside or is_result(path) or _is_zip_of_other_things(path))  # noqa: PTH113


def _is_zip_of_other_things(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".zip" and not rasters_among(
            list_archive(path, lambda member: False)
        )
    except InputError:
        return False  # so that opening it says what is wrong


def is_product(path: Path) -> bool:
    """Whether the folder `path` is one scene, rather than a folder of scenes."""
    sources = list_scene_folder(path)
    described = products_among(sources, "metadata")
    if described == {""} or (described and products_among(sources, *BAND_KINDS)):
        return len(described) == 1
    rasters = [source.path for source in rasters_among(sources)]
    # The first raster of a folder of tiles usually settles it, and the rest need not be opened.
    if rasters and _is_stack(rasters[0]):
        return False
    return are_band_files([raster for raster in rasters if not is_result(raster)])


def are_band_files(paths: Sequence[Path]) -> bool:
    """Whether `paths` are the single-band files of one scene, rather than several scenes."""
    if len(paths) < 2 or any(path.is_dir() or is_archive(path) for path in paths):
        return False
    sources = [Source(path) for path in paths]
    if are_one_product(sources):
        return True
    return _are_single_bands(rasters_among(sources))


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
    edges_meet = all(
        abs(a - b) <= 1.5 * pixel for a, b in zip(one.bounds, other.bounds, strict=True)
    )
    return one.crs == other.crs and edges_meet and one.transform.a != other.transform.a
