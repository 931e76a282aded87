"""From the inputs of a run to the descriptions of its scenes.

`discover` has three steps. `find_scenes` divides the inputs into scenes, `describe` reads the
headers of each, and `settle` decides what needs all of them. A batch runs the middle one on its
workers.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from landcover.config.sections import SceneSettings
from landcover.core.names import listed
from landcover.errors import InputError
from landcover.io.network import Address, persisting
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery import stac, stacks
from landcover.io.scenes.discovery.band_names import parse_band_option
from landcover.io.scenes.discovery.files import (
    RASTER_ENDINGS,
    Location,
    expand_patterns,
    folder_name,
    items_in,
    product_file,
    scene_name,
)
from landcover.io.scenes.discovery.finding import find_scenes
from landcover.io.scenes.discovery.offsets import settle, with_users_answer
from landcover.io.scenes.discovery.scene_files import (
    Product,
    Rasters,
    SceneFiles,
    files_at,
    files_listed,
    product_among,
)
from landcover.io.scenes.discovery.stac_scenes import describe_item
from landcover.io.scenes.missions import registry
from landcover.io.scenes.reading.band_reader import BandReader
from landcover.io.scenes.sources import ARCHIVE_ENDINGS, Asset, Source

_FETCHED_WHOLE = (*ARCHIVE_ENDINGS, ".nc", ".hdf", ".h5")


def discover(
    inputs: Sequence[Location], settings: SceneSettings | None = None
) -> list[SceneDescription]:
    """Describe every scene among files, folders, patterns, addresses and STAC items.

    The descriptions are ready for `open_scene`. Whatever they infer holds for the whole run.
    """
    return settle([describe(scene.paths, settings) for scene in find_scenes(inputs)])


def describe(places: Sequence[Location], settings: SceneSettings | None = None) -> SceneDescription:
    """Describe the one scene that `places` make: a product, a stack, band files or a STAC item.

    Headers are read, and a sample of pixels where they do not say how the numbers are coded. The
    description must pass through `settle` before it is opened.
    """
    if not places:
        raise InputError(
            f"No scene was given. Give a {registry.mission_names()} product, a stack or band files."
        )
    settings = settings or SceneSettings()
    paths = expand_patterns([place for place in places if isinstance(place, Path)])
    addresses = [place for place in places if isinstance(place, Address)]
    if item := _only_item([*paths, *(place for place in places if not isinstance(place, Path))]):
        names = parse_band_option(settings.bands)
        description = persisting(lambda: describe_item(item, names, settings.mask_clouds))
    elif addresses:
        description = persisting(lambda: _describe_addresses(addresses, paths, settings))
    elif len(paths) == 1:
        description = _describe_path(paths[0], settings)
    else:
        description = _describe_files(files_listed(paths), scene_name(paths[0].parent), settings)

    BandReader.of(description)  # which refuses bands that are not on one grid
    description = replace(description, files=tuple(filter(os.path.exists, description.files)))
    if description.grid.crs is None:
        note = "The scene has no CRS, so its coordinates are taken as metres."
        description = description.with_notes(note)
    return with_users_answer(description, settings)


def _only_item(places: Sequence[Location]) -> stac.Item | None:
    """Return the STAC item that the places come to. A pattern may also match the item's files."""
    items = list(dict.fromkeys(item for place in places for item in items_in(place)))
    if len(items) > 1:
        raise InputError(
            f"{items[0].origin or 'The input'} gives {len(items)} STAC items "
            f"({listed([item.name for item in items], 3)}). "
            "Give one; for several use `landcover batch` or `landcover train`."
        )
    has_rasters = any(str(place).lower().endswith(RASTER_ENDINGS) for place in places)
    return items[0] if items and (not has_rasters or items[0].is_at_hand) else None


def _describe_path(path: Path, settings: SceneSettings) -> SceneDescription:
    files = files_at(path, parse_band_option(settings.bands))
    return _describe_files(files, scene_name(path), settings)


def _describe_addresses(
    addresses: Sequence[Address], paths: Sequence[Path], settings: SceneSettings
) -> SceneDescription:
    """Nothing is sought beside an address, so metadata and quality bands count only if given."""
    first = addresses[0]
    sources = [*map(Asset.at, addresses), *map(Source, paths)]
    if len(sources) > 1:
        files = product_among(sources, "The list of addresses") or Rasters(sources)
        return _describe_files(files, folder_name(first), settings)
    if first.name.lower().endswith(_FETCHED_WHOLE):
        return replace(_describe_path(first.download(), settings), files=())
    if product_file(first.name, "metadata"):
        raise InputError(
            f"{first} is only a product's metadata. "
            "Add the addresses of its bands, or give its STAC item."
        )
    return _describe_files(Rasters(sources), scene_name(first), settings)


def _describe_files(files: SceneFiles, name: str, settings: SceneSettings) -> SceneDescription:
    names = parse_band_option(settings.bands)
    if isinstance(files, Product):
        return registry.describe_product(files.metadata, files.sources, names, settings.mask_clouds)
    if len(files.sources) == 1:
        return stacks.describe_stack(files.sources[0], name, names, settings.mask_clouds)
    return stacks.describe_band_files(files.sources, name, names, settings.mask_clouds)
