"""Opening one scene in whichever form a user has it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from landcover.config.sections import SceneSettings
from landcover.core.names import listed
from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS, Scene
from landcover.errors import InputError
from landcover.io.network import Address, persisting
from landcover.io.scenes import stac
from landcover.io.scenes.bands import Names
from landcover.io.scenes.discovery import band_names, stacks
from landcover.io.scenes.discovery.files import (
    BAND_KINDS,
    PICTURE,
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
from landcover.io.scenes.discovery.finding import find_scenes
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import (
    ARCHIVE_ENDINGS,
    Asset,
    Source,
    is_archive,
    list_archive,
    list_folder,
)
from landcover.io.study_area import StudyArea, area_files, read_area

_FETCHED_WHOLE = (*ARCHIVE_ENDINGS, ".nc", ".hdf", ".h5")


def open_input(
    source: Location | Sequence[Location],
    settings: SceneSettings | None = None,
    area: StudyArea | None = None,
) -> Scene:
    """Open a product (folder, tar or metadata file), a stack, single-band files or a STAC item.

    Only headers are read. With `area`, the grid is cropped to its polygons, and `read` still sees past the crop.
    """
    settings = settings or SceneSettings()
    names = band_names.parse_band_option(settings.bands)
    given = source if isinstance(source, Sequence) else [source]
    paths = expand_patterns([place for place in given if isinstance(place, Path)])
    if not given:
        raise InputError(
            f"No scene was given. Give a {registry.mission_names()} product, a stack or band files."
        )
    mask_clouds = settings.mask_clouds
    if item := _only_item([*paths, *(place for place in given if not isinstance(place, Path))]):
        scene = persisting(lambda: stac.open_item(item, names, mask_clouds))
    elif addresses := [place for place in given if isinstance(place, Address)]:
        scene = persisting(lambda: _open_addresses(addresses, paths, names, mask_clouds))
    else:
        scene = (
            _open_path(paths[0], names, mask_clouds)
            if len(paths) == 1
            else _open_list(paths, names, mask_clouds)
        )
    scene = replace(scene, files=tuple(filter(os.path.exists, scene.files)))
    if scene.grid.crs is None:
        scene = scene.with_notes("The scene has no CRS, so its coordinates are taken as metres.")
    return scene if area is None else crop_to_area(scene, area)


def open_inputs(
    paths: Sequence[Location], settings: SceneSettings | None = None, area: StudyArea | None = None
) -> list[Scene]:
    """Open all that `find_scenes` finds. Scenes that `area` misses are left out, unless it misses all."""
    scenes = [open_input(found.paths, settings) for found in find_scenes(paths)]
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


def crop_to_area(scene: Scene, area: StudyArea) -> Scene:
    return replace(
        scene.crop(*read_area(area, scene.grid)), files=(*scene.files, *area_files(area))
    )


def _only_item(places: Sequence[Location]) -> stac.Item | None:
    """The item that the places come to. A pattern may also have matched the item's own files."""
    items = list(dict.fromkeys(item for place in places for item in items_in(place)))
    if len(items) > 1:
        raise InputError(
            f"{items[0].origin or 'The input'} gives {len(items)} STAC items ({listed([i.name for i in items], 3)}). "
            "Give one; for several use `landcover batch` or `landcover train`."
        )
    rasters = [place for place in places if str(place).lower().endswith(RASTER_ENDINGS)]
    return items[0] if items and (not rasters or items[0].is_at_hand) else None


def _open_path(path: Path, names: Names, mask_clouds: bool) -> Scene:
    if product_file(path.name, "metadata"):
        return registry.open_product(
            Source(path), list_scene_folder(path.parent), names, mask_clouds
        )
    if is_archive(path):
        sources = _as_in_folder(
            list_archive(path, lambda member: _is_needed(PurePosixPath(member).name, names))
        )
    elif path.is_dir() and path.suffix.lower() != ".zarr":
        sources = list_scene_folder(path)
    else:
        return stacks.open_stack(Source(path), scene_name(path), names, mask_clouds)
    if (metadata := find_metadata(sources, path)) or are_one_product(sources):
        return registry.open_product(metadata, sources, names, mask_clouds)
    rasters = [source for source in rasters_among(sources) if not is_result(source.path)]
    # A band that is in both R10m and R20m is read from the first.
    finest = {
        (source.folder.parent, source.name): source
        for source in rasters[::-1]
        if _is_by_pixel_size(source)
    }
    rasters = [source for source in rasters if not _is_by_pixel_size(source)] + list(
        finest.values()
    )
    rasters.sort(key=lambda source: natural_order(source.name))
    if not rasters:
        raise InputError(
            f"{path} holds no {registry.mission_names()} product and no band files. Give the scene's own folder, "
            "archive or file; for a folder of several scenes use `landcover batch`."
        )
    if len(rasters) == 1:
        return stacks.open_stack(rasters[0], scene_name(path), names, mask_clouds)
    return stacks.open_band_files(rasters, scene_name(path), names, mask_clouds)


def _open_addresses(
    addresses: Sequence[Address], paths: Sequence[Path], names: Names, mask_clouds: bool
) -> Scene:
    """Nothing is sought beside an address, so a product's metadata and quality band count only if they are given."""
    first, sources = addresses[0], [*map(Asset.at, addresses), *map(Source, paths)]
    if len(sources) == 1 and first.name.lower().endswith(_FETCHED_WHOLE):
        return replace(_open_path(first.download(), names, mask_clouds), files=())
    if len(sources) == 1 and product_file(first.name, "metadata"):
        raise InputError(
            f"{first} is only a product's metadata. Add the addresses of its bands, or give its STAC item."
        )
    if len(sources) == 1:
        return stacks.open_stack(sources[0], scene_name(first), names, mask_clouds)
    if (metadata := find_metadata(sources, "The list of addresses")) or are_one_product(sources):
        return registry.open_product(metadata, sources, names, mask_clouds)
    return stacks.open_band_files(sources, folder_name(first), names, mask_clouds)


def _open_list(paths: Sequence[Path], names: Names, mask_clouds: bool) -> Scene:
    if whole := [path for path in paths if path.is_dir() or is_archive(path)]:
        raise InputError(
            f"{whole[0]} is not a band file. Give one scene; for several use `landcover batch`."
        )
    sources = [Source(path) for path in paths]
    metadata = find_metadata(sources, "The list of files")
    products = products_among(sources, *BAND_KINDS)
    if metadata or (
        len(products) == 1
        and all(registry.recognise(source.name) for source in rasters_among(sources))
    ):
        # Bands picked from a product still have its calibration and clouds, which lie beside them.
        beside = [
            s
            for s in list_folder(paths[0].parent)
            if products_among([s], "metadata", "quality") & products
        ]
        metadata = metadata or find_metadata(beside, paths[0].parent)
        if metadata or are_one_product(sources):
            return registry.open_product(metadata, [*beside, *sources], names, mask_clouds)
    # A pattern such as bands/* also matches sidecars.
    rasters = [
        s
        for s in sources
        if s.path.suffix.lower() not in SIDECAR_ENDINGS and not PICTURE.fullmatch(s.name)
    ]
    return stacks.open_band_files(rasters, scene_name(paths[0].parent), names, mask_clouds)


def _as_in_folder(members: Sequence[Source]) -> list[Source]:
    """The members of an archive that would count if it were unpacked, and its topmost folder of rasters given."""
    telling = [
        member
        for member in members
        if rasters_among([member]) or product_file(member.name, "metadata")
    ]
    depth = min((len(member.folder.parts) for member in telling), default=0)
    if products_among(telling, "metadata"):
        return list(members)  # a product picks its own files
    return [member for member in members if len(member.folder.parts) == depth]


def _is_needed(name: str, names: Names) -> bool:
    """Whether to unpack an archive's member, which is decided before its metadata has been seen."""
    if (file := registry.recognise(name)) and file.product_id:
        return file.kind in ("metadata", "quality") or file.band in (
            *REFLECTIVE_BANDS,
            *RED_EDGE_BANDS,
            *filter(None, names),
        )
    return bool(file and file.kind == "metadata") or name.lower().endswith(
        (".tif", ".tiff", ".jp2")
    )


def _is_by_pixel_size(source: Source) -> bool:
    return re.fullmatch(r"R\d0m", source.folder.name) is not None
