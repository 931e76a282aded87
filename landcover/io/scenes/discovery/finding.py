"""Dividing the inputs of a run into scenes: files, folders, patterns, addresses and STAC items."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from landcover.errors import InputError
from landcover.io.network import Address
from landcover.io.scenes.discovery import stac
from landcover.io.scenes.discovery.files import (
    BAND_KINDS,
    DOCUMENT_ENDINGS,
    RASTER_ENDINGS,
    SIDECAR_ENDINGS,
    Location,
    expand_patterns,
    find_metadata,
    folder_name,
    is_result,
    items_in,
    may_be_scene,
    natural_order,
    product_file,
    rasters_among,
    scene_name,
)
from landcover.io.scenes.discovery.scene_files import are_band_files, is_one_scene, is_stack
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import Asset, Source, is_archive, list_archive, list_folder


class FoundScene(NamedTuple):
    """One of several scenes, which is not yet described."""

    name: str
    paths: tuple[Location, ...]  # for `describe`
    shown: Location  # what the user knows it as

    @classmethod
    def at(cls, place: Location) -> FoundScene:
        """Return the scene that one place is."""
        name = place.name if isinstance(place, stac.Item) else scene_name(place)
        return cls(name, (place,), place)


def find_scenes(inputs: Sequence[Location], output: Path | None = None) -> list[FoundScene]:
    """Find the scenes among `inputs`. Side files and landcover's own maps are passed over.

    A path that is missing or holds no scene is kept, so that describing it says what is wrong. Only
    the folder `output`, or another folder of maps, may hold none.
    """
    paths = _matching_paths([place for place in inputs if isinstance(place, Path)])
    folders = list(filter(os.path.isdir, paths))
    scenes = _group_with_items([path for path in paths if not os.path.isdir(path)])  # noqa: PTH112
    scenes += [FoundScene.at(place) for place in inputs if isinstance(place, stac.Item)]
    scenes += _group_addresses([place for place in inputs if isinstance(place, Address)])
    for folder in folders:
        inside = _scenes_in(folder)
        holds_output = output is not None and output.resolve().is_relative_to(folder.resolve())
        if inside or holds_output or any(map(is_result, folder.iterdir())):
            scenes += inside
        else:
            scenes.append(FoundScene.at(folder))
    if not scenes:
        raise InputError(
            f"No scene was found in {', '.join(map(str, inputs[:3])) or 'the inputs'}; maps made "
            f"by landcover do not count. Give {registry.mission_names()} products, stacks, "
            "or a folder or pattern of them."
        )
    return list({_identity(scene): scene for scene in scenes}.values())


def _matching_paths(patterns: Sequence[Path]) -> list[Path]:
    """Return each match once. A pattern that matches nothing is kept as it is."""
    paths: dict[Path, Path] = {}
    for pattern in patterns:
        try:
            matches = expand_patterns([pattern])
        except InputError:
            matches = [pattern]
        for match in matches:
            paths.setdefault(match.resolve(), match)
    return list(paths.values())


def _identity(scene: FoundScene) -> tuple[Location, ...]:
    return tuple(place.resolve() if isinstance(place, Path) else place for place in scene.paths)


def _group_with_items(files: Sequence[Path]) -> list[FoundScene]:
    """Make a scene of each STAC item, and group the files that no item describes."""
    documents = list(filter(stac.is_stac, files))
    if not documents:
        return _group(files)
    scenes = [scene for document in documents for scene in _scenes_listed_in(document)]
    taken = set(documents)
    for scene in scenes:
        if isinstance(scene.shown, stac.Item):
            taken.update(scene.shown.files_at_hand)
    taken_products = set(map(_product_on_disk, taken)) - {None}
    others = [
        path
        for path in files
        if taken.isdisjoint([path, path.absolute()])
        and _product_on_disk(path) not in taken_products
    ]
    return [*scenes, *_group(others)]


def _product_on_disk(path: Path) -> tuple[Path, str] | None:
    """Return the folder and the id of the unpacked product that a file belongs to."""
    file = None if is_archive(path) else registry.recognise(path.name)
    return (path.absolute().parent, file.product_id) if file and file.product_id else None


def _scenes_listed_in(document: Path | Address) -> list[FoundScene]:
    try:
        return [FoundScene.at(item) for item in stac.read_items(document)]
    except InputError:
        return [FoundScene.at(document)]  # so that describing it says what is wrong


def _group_addresses(addresses: Sequence[Address]) -> list[FoundScene]:
    """Make a scene of each address, but for collections of items and the bands of one scene."""
    scenes = []
    loose = []
    groups: dict[str, list[Address]] = defaultdict(list)
    for address in addresses:
        file = product_file(address.name, "metadata", *BAND_KINDS)
        if file and file.product_id:
            groups[file.product_id].append(address)
        elif not address.name.lower().endswith(RASTER_ENDINGS) and stac.is_stac(address):
            scenes += _scenes_listed_in(address)
        else:
            loose.append(address)
    scenes += [FoundScene(name, tuple(members), members[0]) for name, members in groups.items()]
    if are_band_files([Asset.at(address) for address in loose]):
        return [*scenes, FoundScene(folder_name(loose[0]), tuple(loose), loose[0])]
    return [*scenes, *map(FoundScene.at, loose)]


def _scenes_in(folder: Path) -> list[FoundScene]:
    """Return the folder as one scene, or else its files and those of its folders that are one."""
    if _is_scene_folder(folder):
        return [_scene_of_folder(folder)]
    files = [source.path for source in list_folder(folder)]
    readable = [path for path in files if may_be_scene(path.name)]
    scenes = _group(sorted(readable, key=lambda path: natural_order(path.name)))
    for inner in filter(os.path.isdir, sorted(folder.iterdir())):
        if not inner.name.startswith(".") and _is_scene_folder(inner):
            scenes.append(_scene_of_folder(inner))
    # Items that only lie beside scenes are passed over, since they could lead to the network.
    return scenes or _group_with_items(list(filter(stac.is_stac, files)))


def _scene_of_folder(folder: Path) -> FoundScene:
    items = items_in(folder) if os.access(folder, os.R_OK) else []
    return FoundScene.at(items[0] if items else folder)


def _is_scene_folder(folder: Path) -> bool:
    try:
        return folder.suffix.lower() == ".zarr" or is_one_scene(folder)
    except InputError:
        return True  # so that describing it says what is wrong


def _group(files: Sequence[Path]) -> list[FoundScene]:
    """Make a scene of each file, but for the files of one product or the bands of one scene."""
    recognised = {path: registry.recognise(path.name) for path in files if not _is_incidental(path)}
    with_metadata = {
        (path.parent, file.product)
        for path, file in recognised.items()
        if file and file.kind == "metadata"
    }
    loose = []
    products: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path, file in recognised.items():
        if file and (path.parent, file.product) in with_metadata and not is_archive(path):
            products[path.parent, file.product].append(path)
        elif file and file.product_id and file.kind != "other":
            products[path.parent, file.product_id].append(path)
        else:
            loose.append(path)

    scenes = []
    for (folder, name), members in products.items():
        if metadata := find_metadata([Source(path) for path in members], folder):
            scenes.append(FoundScene.at(metadata.path))
        else:
            scenes.append(FoundScene(name, tuple(members), folder / name))
        # A stack that is merely named after a product is a scene of its own.
        others = [path for path in members if product_file(path.name, "other")]
        loose += [path for path in others if is_stack(Source(path))]
    rasters = rasters_among([Source(path) for path in loose])
    if not any(map(is_archive, loose)) and are_band_files(rasters):
        folder = loose[0].parent
        return [*scenes, FoundScene(scene_name(folder), tuple(loose), folder)]
    return [*scenes, *map(FoundScene.at, loose)]


def _is_incidental(path: Path) -> bool:
    """Tell whether a pattern has matched a file that only lies beside scenes."""
    if not os.path.isfile(path) or product_file(path.name, "metadata"):  # noqa: PTH113
        return False
    if path.suffix.lower() in (*SIDECAR_ENDINGS, *DOCUMENT_ENDINGS, ".dim"):
        return True
    return is_result(path) or _is_zip_of_other_things(path)


def _is_zip_of_other_things(path: Path) -> bool:
    if path.suffix.lower() != ".zip":
        return False
    try:
        return not rasters_among(list_archive(path, needed=lambda member: False))
    except InputError:
        return False  # so that describing it says what is wrong
