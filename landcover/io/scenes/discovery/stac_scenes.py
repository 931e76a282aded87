"""Describing the scene of a STAC item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import InputError
from landcover.io.scenes.bands import Band, Names, first_reflective, read_bands
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery import stacks
from landcover.io.scenes.discovery.stac import Item
from landcover.io.scenes.discovery.stac_assets import QUALITY_KEYS
from landcover.io.scenes.missions import registry, sentinel2
from landcover.io.scenes.missions.products import Calibrated, choose_bands, product_description
from landcover.io.scenes.sources import Asset


def describe_item(item: Item, names: Names, mask_clouds: bool) -> SceneDescription:
    """Describe an item's scene, with the bands in `names` or else the usual ones."""
    if _is_read_as_product(item):
        description = registry.describe_product(_metadata(item), item.product, names, mask_clouds)
    else:
        description = _describe_assets(item, names, mask_clouds)
    metadata = description.metadata
    description = description.with_notes(*item.notes).with_metadata(
        sensor=metadata.sensor or item.sensor,
        level=item.level or metadata.level,
        date=item.date or metadata.date,
        sun=item.sun or metadata.sun,
    )
    if isinstance(item.origin, Path):
        description = description.with_files(item.origin)
    if description.offset_question:
        question = replace(description.offset_question, is_whole_product=True)
        description = replace(description, offset_question=question)
    return replace(description, name=item.name)


def _product_files(item: Item, kind: str) -> list[Asset]:
    files = {asset: registry.recognise(asset.name) for asset in item.product}
    return [asset for asset, file in files.items() if file and file.kind == kind]


def _reflective(item: Item) -> list[Asset]:
    return [asset for role, asset in item.assets if role in REFLECTIVE_BANDS]


def _is_read_as_product(item: Item) -> bool:
    """A mission's rules serve files that have their provider's names, unless the item suffices."""
    reflective = _reflective(item)
    states_scales = bool(reflective) and all(
        asset.address and asset.coding and asset.coding.scale != 1 for asset in reflective
    )
    return bool(_product_files(item, "band")) and not (item.level == "L2" and states_scales)


def _metadata(item: Item) -> Asset | None:
    """Pick the metadata file. Level 2 has one calibration, so its file is not worth a request."""
    usable = [
        asset
        for asset in _product_files(item, "metadata")
        if not asset.address or (asset.address.is_plain and item.level == "L1")
    ]
    usable.sort(key=lambda asset: (bool(asset.address), not asset.name.endswith(".txt")))
    return usable[0] if usable else None


def _describe_assets(item: Item, names: Names, mask_clouds: bool) -> SceneDescription:
    offered = dict(item.assets)
    if not _reflective(item):
        return _describe_stack_asset(item, names, mask_clouds)
    wanted, notes = choose_bands(f"The item {item}", offered, names, sentinel2.USUAL_BANDS)
    bands = {name: read_bands(offered[name])[0] for name in wanted}
    quality = []
    key = next((key for key in QUALITY_KEYS if key in offered), None)
    if key and mask_clouds:
        rule = registry.quality_rule(key, sensor=item.sensor)
        quality.append(replace(read_bands(offered[key])[0], quality=rule))
    calibrated = _calibrate(item, bands, quality)
    return product_description(item.name, calibrated, quality, mask_clouds, notes)


def _describe_stack_asset(item: Item, names: Names, mask_clouds: bool) -> SceneDescription:
    """Describe the asset with the most bands. Its role lists their names, with commas between."""
    offered = dict(item.assets)
    role = max(offered, key=lambda role: role.count(","), default="")
    if "," not in role:
        raise InputError(
            f"The item {item} has no asset for {', '.join(REFLECTIVE_BANDS)}. Give an item of "
            "optical imagery, whose assets state their bands' common names, or give the files."
        )
    stated = role.split(",")
    wanted = set(names or stated) - {"-"}
    given = [name if name in wanted else None for name in stated]
    return stacks.describe_stack(offered[role], item.name, given, mask_clouds)


def _calibrate(item: Item, bands: dict[str, Band], quality: Sequence[Band]) -> Calibrated:
    first = first_reflective(bands)
    if item.has_doubtful_offset and sentinel2.has_offset_tags(first):
        # The item asks for an offset whether or not it was applied, so that says nothing.
        stored = {name: replace(band, scale=1, offset=0) for name, band in bands.items()}
        return sentinel2.in_reflectance(stored, None, quality)
    stated = Calibrated(bands, "reflectance" if first.is_reflectance else None)
    if first.is_remote and stated.units:
        return stated  # a provider's own files are taken at their word, and no sample is fetched
    calibrated = registry.calibrate(bands, item.sensor, item.name.lower(), quality)
    return calibrated if calibrated and calibrated.units else stated
