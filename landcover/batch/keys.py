"""Digests of all that a map is made from. A map is up to date while its key stays the same.

Keys are stored in users' maps. So add to a key only what an earlier release did not have, and only
where it is used: any other change here makes every user redo every map.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from landcover.batch.marks import digest
from landcover.config import Config
from landcover.core.tiles import tiles_of
from landcover.errors import ModelError, NetworkError
from landcover.io.input_files import files_behind
from landcover.io.model_file import fingerprint
from landcover.io.network import Address
from landcover.io.remote_rasters import layout_digest
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.discovery.stac import Item
from landcover.io.scenes.supplements import Supplement
from landcover.io.study_area import StudyArea, outline_digest
from landcover.matching.spectral_match import SpectralMatch
from landcover.model import Model

# The first keys of this format began with the version of landcover, and had these scene settings.
_FIRST_VERSION = "0.1.0"
_FIRST_SCENE_SETTINGS = {"bands", "mask_clouds"}

_BLOCK_BYTES = 2**16
_BLOCKS_SAMPLED = 64
_ADDED_BY_VIEWERS = (".aux.xml", ".ovr")


class Contents(NamedTuple):
    """Two digests of an input's files."""

    identity: str  # the same for a copy, wherever it is
    stamp: str  # changes when a file's name, contents or time does


class _Sample(NamedTuple):
    name: str
    contents: str
    version: object  # a file's time, or what a server gives in its place


class Recipes(NamedTuple):
    """Digests of all that a run's results depend on, except their inputs."""

    of_maps: list[str]  # the one for new maps, and then any that a map with no match may have
    of_pixels: str  # that are read for matching

    @classmethod
    def of(
        cls, model: Model, config: Config, area: StudyArea | None, supplements: Sequence[Supplement]
    ) -> Recipes:
        stamps = [(supplement.role, _stamp_of(supplement)) for supplement in supplements]
        model_name = fingerprint(model)
        if model_name is None:
            raise ModelError(
                "Only a model that can be saved can run in a batch. Train one with the default SVM."
            )
        scene_settings = config.scene.model_dump(include=_FIRST_SCENE_SETTINGS)
        scene_settings |= config.scene.model_dump(exclude_defaults=True)
        parts = [
            _FIRST_VERSION,
            model_name,
            scene_settings,
            config.map.fill_gaps,
            config.map.accept_unfamiliar,
            outline_digest(area) if area else [],
            *stamps,
        ]
        if model.missing_sites:  # these maps lack the corrections near labels
            parts.append("without the sample sites")
        of_maps = [digest(*parts)]
        if not config.map.match:
            of_maps.insert(0, digest(*parts, "not matched"))
        return cls(of_maps, of_pixels=digest(model_name, scene_settings, stamps))


def match_digest(match: SpectralMatch) -> str:
    """Return a digest of a match's numbers."""
    numbers = b"".join(array.tobytes() for array in vars(match).values())
    return hashlib.sha256(numbers).hexdigest()[:16]


def _stamp_of(supplement: Supplement) -> str:
    """Return a digest that changes when a supplement does. An array is known by its pixels."""
    array = supplement.array
    if array is None:
        files = {*supplement.files, *files_behind(supplement.files)}
        return read_contents(files, supplement.places).stamp
    contents = hashlib.sha256()
    for tile in tiles_of(array.grid.window):
        pixels = array.read(tile)
        contents.update(pixels.values.tobytes() + pixels.status.tobytes())
    return digest(array.grid.to_json(), array.bands, contents.hexdigest())


def place_of(locations: Iterable[Location]) -> str:
    """Return where files are, as a digest, since maps are shared and paths are private."""
    return digest(sorted({_location_text(location) for location in locations}))


def _location_text(location: Location) -> str:
    if isinstance(location, Item):  # it is the same item in whichever search it is found
        return f"{location.name} {location.date}"
    if isinstance(location, Path):
        return os.path.normcase(location.resolve())
    return str(location)  # an address, without its token


def read_contents(files: Iterable[Path], locations: Sequence[Location] = ()) -> Contents:
    """Sample an input's `files` on disk, and those of its `locations` that are remote."""
    # A file that lists items may change while an item in it does not.
    item_lists = {location.origin for location in locations if isinstance(location, Item)}
    on_disk = {
        path: _sample_file(path) for path in files if not path.is_dir() and path not in item_lists
    }
    samples = list(on_disk.values())
    samples += [_sample_item(item, on_disk) for item in locations if isinstance(item, Item)]
    samples += [_sample_remote(remote) for remote in locations if isinstance(remote, Address)]
    contents = [
        sample.contents for sample in samples if not sample.name.lower().endswith(_ADDED_BY_VIEWERS)
    ]
    return Contents(identity=digest(sorted(contents)), stamp=digest(sorted(samples)))


def _sample_item(item: Item, on_disk: Mapping[Path, _Sample]) -> _Sample:
    """Add which file on disk serves as each band, and its coding. An item's version lacks both."""
    local_assets = [
        (role, asset.coding, on_disk[asset.path].contents)
        for role, asset in item.assets
        if asset.path in on_disk
    ]
    return _Sample(item.name, item.version, digest(sorted(local_assets)) if local_assets else 0)


def _sample_remote(remote: Address) -> _Sample:
    response = remote.head_response
    if response:
        return _Sample(remote.name, digest(response.size, response.start.hex()), response.version)
    try:
        return _Sample(remote.name, digest(str(remote)), layout_digest(remote))
    except NetworkError:  # mapping it will say why
        return _Sample(remote.name, digest(str(remote)), 0)


def _sample_file(path: Path) -> _Sample:
    """Hash a file's size and blocks that are spread over it. They cover all of a small file."""
    status = path.stat()
    contents = hashlib.sha256(b"%d:" % status.st_size)
    last_start = max(status.st_size - _BLOCK_BYTES, 0)
    step = max(_BLOCK_BYTES, last_start // _BLOCKS_SAMPLED)
    with path.open("rb") as file:
        for start in (*range(0, last_start, step), last_start):
            file.seek(start)
            contents.update(file.read(_BLOCK_BYTES))
    return _Sample(path.name, contents.hexdigest(), status.st_mtime_ns)
