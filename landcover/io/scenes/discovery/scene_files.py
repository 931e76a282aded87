"""Which files form one scene, in a folder, an archive or a list. This is decided only here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

from landcover.core.grid import Grid, same_grid
from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS
from landcover.errors import InputError
from landcover.io.scenes.bands import Names, read_bands
from landcover.io.scenes.discovery.files import (
    BAND_KINDS,
    DOCUMENT_ENDINGS,
    RASTER_ENDINGS,
    SIDECAR_ENDINGS,
    are_one_product,
    find_metadata,
    is_picture,
    is_result,
    list_scene_folder,
    natural_order,
    product_file,
    products_among,
    rasters_among,
)
from landcover.io.scenes.discovery.stacks import read_band_file
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import Source, is_archive, list_archive, list_folder


class Product(NamedTuple):
    """Files among which a mission's rules pick those of its product."""

    metadata: Source | None
    sources: Sequence[Source]


class Rasters(NamedTuple):
    """One stack, or a file for each band."""

    sources: Sequence[Source]


SceneFiles = Product | Rasters


def files_at(path: Path, names: Names) -> SceneFiles:
    """Return the files of the scene at `path`: a file, a folder or an archive.

    `names` holds any bands that the user asked for, which are then unpacked with the usual ones.
    """
    if product_file(path.name, "metadata"):
        return Product(Source(path), list_scene_folder(path.parent))
    if is_archive(path):
        sources = _list_scene_archive(path, names)
    elif path.is_dir() and path.suffix.lower() != ".zarr":
        sources = list_scene_folder(path)
    else:
        return Rasters([Source(path)])
    if product := product_among(sources, path):
        return product
    rasters = _scene_rasters(sources)
    if not rasters:
        raise InputError(
            f"{path} holds no {registry.mission_names()} product and no band files. Give the "
            "scene's own folder, archive or file; for a folder of several scenes use "
            "`landcover batch`."
        )
    return Rasters(rasters)


def files_listed(paths: Sequence[Path]) -> SceneFiles:
    """Return the files of the scene that a list of paths, or a pattern's matches, make."""
    for path in paths:
        if path.is_dir() or is_archive(path):
            raise InputError(
                f"{path} is not a band file. Give one scene; for several use `landcover batch`."
            )
    sources = [Source(path) for path in paths]
    products = products_among(sources, *BAND_KINDS)
    all_are_known = all(registry.recognise(source.name) for source in rasters_among(sources))
    metadata = find_metadata(sources, "The list of files")
    if metadata or (len(products) == 1 and all_are_known):
        # Bands picked from a product still have its calibration and clouds, which lie beside them.
        folder = paths[0].parent
        beside = [
            source
            for source in list_folder(folder)
            if products_among([source], "metadata", "quality") & products
        ]
        metadata = metadata or find_metadata(beside, folder)
        if metadata or are_one_product(sources):
            return Product(metadata, [*beside, *sources])
    # A pattern such as bands/* also matches what only lies beside the bands.
    return Rasters(
        [
            source
            for source in sources
            if source.path.suffix.lower() not in (*SIDECAR_ENDINGS, *DOCUMENT_ENDINGS)
            and not is_picture(source.name)
        ]
    )


def product_among(sources: Sequence[Source], place: object) -> Product | None:
    """Return the product that `sources` make, if they make one. They lie in `place`."""
    metadata = find_metadata(sources, place)
    if metadata is None:
        return Product(None, sources) if are_one_product(sources) else None
    # A stack that was made from a product is not that product, even beside its metadata.
    if not products_among(sources, *BAND_KINDS):
        rasters = [source for source in rasters_among(sources) if not is_picture(source.name)]
        if rasters and all(map(is_stack, rasters)):
            return None
    return Product(metadata, sources)


def is_one_scene(folder: Path) -> bool:
    """Tell whether a folder is one scene, rather than a folder of scenes."""
    sources = list_scene_folder(folder)
    if len(products_among(sources, "metadata")) > 1:
        return False
    product = product_among(sources, folder)
    if product and product.metadata:
        return True
    # The first raster of a folder of tiles usually settles it, and the rest need not be opened.
    rasters = rasters_among(sources)
    if rasters and is_stack(rasters[0]):
        return False
    return are_band_files(_scene_rasters(sources))


def are_band_files(sources: Sequence[Source]) -> bool:
    """Tell whether `sources` are the single bands of one scene, rather than several scenes."""
    if len(sources) < 2:
        return False
    if are_one_product(sources):
        return True
    grids = []
    for source in sources:
        try:
            bands, _ = read_band_file(source)
        except InputError:
            continue  # it is reported when it is opened, as a band or as a scene
        if len(bands) != 1:
            return False
        grids.append(bands[0].grid)
    on_same_ground = sum(_cover_same_ground(grids[0], grid) for grid in grids)
    return on_same_ground > max(1, len(grids) / 2)


def is_stack(source: Source) -> bool:
    """Tell whether a file is a raster with more bands than a picture has."""
    try:
        return source.name.lower().endswith(RASTER_ENDINGS) and len(read_bands(source)) > 3
    except InputError:
        return False


def _cover_same_ground(first: Grid, other: Grid) -> bool:
    """The bands of a scene have one grid, or the same edges and other pixel sizes."""
    if first.window == other.window:
        return same_grid(first, other)
    pixel_size = max(abs(first.transform.a), abs(other.transform.a))
    edges = zip(first.bounds, other.bounds, strict=True)
    edges_meet = all(abs(edge - other_edge) <= 1.5 * pixel_size for edge, other_edge in edges)
    return first.crs == other.crs and edges_meet and first.transform.a != other.transform.a


def _scene_rasters(sources: Sequence[Source]) -> list[Source]:
    """Return the rasters that are not our own maps. A band in both R10m and R20m counts once."""
    rasters: dict[tuple[PurePath, str], Source] = {}
    for source in rasters_among(sources):
        is_by_pixel_size = re.fullmatch(r"R\d0m", source.folder.name)
        folder = source.folder.parent if is_by_pixel_size else source.folder
        if not is_result(source.path):
            rasters.setdefault((folder, source.name), source)
    return sorted(rasters.values(), key=lambda source: natural_order(source.name))


def _list_scene_archive(path: Path, names: Names) -> list[Source]:
    """List the members that would count if the archive's topmost folder of rasters were given."""
    members = list_archive(path, lambda member: _is_needed(PurePosixPath(member).name, names))
    if products_among(members, "metadata"):
        return members  # a product picks its own files
    depths = [
        len(member.folder.parts)
        for member in members
        if member.name.lower().endswith(RASTER_ENDINGS)
    ]
    top = min(depths, default=0)
    return [member for member in members if len(member.folder.parts) == top]


def _is_needed(name: str, names: Names) -> bool:
    """Tell whether to unpack a member. That is decided before any metadata have been seen."""
    file = registry.recognise(name)
    if file and file.kind == "metadata":
        return True
    if file and file.product_id:
        wanted = (*REFLECTIVE_BANDS, *RED_EDGE_BANDS, *filter(None, names))
        return file.kind == "quality" or file.band in wanted
    return name.lower().endswith((".tif", ".tiff", ".jp2"))
