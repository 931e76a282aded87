"""A scene with no product metadata: one raster of several bands, or several rasters of one band each."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.errors import InputError
from landcover.io.scenes import band_names, sensors
from landcover.io.scenes.bands import Band, Names, describe_bands, read_bands, scene_of_bands
from landcover.io.scenes.sources import Source, Variable

MAX_BAND_FILES = 100

_LOWEST_MARKER = -9999  # no band that we know measures this or less, so it is fill even with no tag
_LARGEST_REFLECTANCE_SCALE = 0.005  # a byte spread over 0 to 1; larger scales lead to radiance or percent


def open_stack(source: Source, name: str, given: Names, mask_clouds: bool) -> Scene:
    with source.open() as dataset:
        bands, tags = describe_bands(source, dataset), dataset.tags()
        variables = [Variable(source.path, address.rpartition(":")[2], address) for address in dataset.subdatasets]
        parts = [Path(part) for part in dataset.files if os.path.isfile(part)]  # noqa: PTH113
    if not bands:
        return open_band_files(variables, name, given, mask_clouds)
    # The fourth of four byte bands is marked as alpha by default, so a name or a place in --bands overrules that.
    alpha = [band for band in bands if band.is_alpha and band.description.lower() in ("", "alpha")]
    if given and len(given) == len(bands):
        by_default = len(bands) == 4 and bands[3].dtype == "uint8"
        alpha = [band for band in alpha if given[band.index - 1] in (None, "alpha") and not by_default]
    else:
        bands = [band for band in bands if band not in alpha]
    labels = [band.description for band in bands]
    labels = [""] * len(bands) if band_names.are_positions(labels) else labels
    sensor = tags.get("LANDCOVER_SENSOR") or sensors.sensor_named([source.name, *labels])
    naming = band_names.Naming(str(source), labels, sensor, of_files=False)
    own = any(tag.startswith("LANDCOVER_") for tag in tags)
    scene = _assemble(name, bands, naming.choose(given, keep_extras=own), naming, alpha, tags, mask_clouds)
    on_disk = parts if type(source) is Source else []
    return replace(scene, files=tuple(dict.fromkeys([source.path, *on_disk])))


def open_band_files(sources: Sequence[Source], name: str, given: Names, mask_clouds: bool) -> Scene:
    if not 0 < len(sources) <= MAX_BAND_FILES:
        raise InputError(
            f"{name} holds {len(sources)} rasters, where a scene has from 1 to a limit of {MAX_BAND_FILES}. "
            "Give one scene; for separate tiles use `landcover batch`."
        )
    bands = []
    for source in sources:
        found = [band for band in read_bands(source) if not band.is_alpha]
        if len(found) != 1:
            raise InputError(
                f"{source} has {len(found)} bands, so it is not a band file of {name}. "
                "Give it alone as the scene; for several scenes or tiles use `landcover batch`."
            )
        bands += found
    labels = band_names.file_labels([source.name for source in sources])
    if all(band_names.band_called(band.description) for band in bands) and not any(map(band_names.band_called, labels)):
        labels = [band.description for band in bands]
    sensor = sensors.sensor_named([source.name for source in sources])
    naming = band_names.Naming(f"The scene {name}", labels, sensor, of_files=True)
    return _assemble(name, bands, naming.choose(given), naming, [], {}, mask_clouds)


def _assemble(
    name: str,
    bands: Sequence[Band],
    names: Names,
    naming: band_names.Naming,
    alpha: Sequence[Band],
    tags: Mapping[str, str],
    mask_clouds: bool,
) -> Scene:
    named = {name: band for name, band in zip(names, bands, strict=True) if name and band not in alpha}
    chosen = {name: _with_fill_rules(name, band) for name, band in named.items()}
    masks = [replace(band, floor=0, nodata=None) for band in alpha]
    if mask_clouds:
        rules = map(sensors.quality_rule, naming.labels)
        masks += [replace(band, quality=rule) for band, rule in zip(bands, rules, strict=True) if rule][:1]
    in_reflectance = all(_is_reflectance(band) for name, band in chosen.items() if name in REFLECTIVE_BANDS)
    return replace(
        scene_of_bands(name, chosen, masks),
        units="reflectance" if in_reflectance or tags.get("LANDCOVER_UNITS") == "reflectance" else None,
        sensor=tags.get("LANDCOVER_SENSOR") or None,
        level=tags.get("LANDCOVER_LEVEL") or None,
        date=tags.get("LANDCOVER_DATE") or None,
        notes=tuple(naming.notes),
    )


def _with_fill_rules(name: str, band: Band) -> Band:
    if name in ("elevation", "slope") and band.nodata == 0:
        # A stack has one tag for all its bands, and here 0 is sea level or flat ground.
        band = replace(band, nodata=None)
    return replace(band, floor=_LOWEST_MARKER) if name in (*REFLECTIVE_BANDS, *band_names.USUAL_EXTRAS) else band


def _is_reflectance(band: Band) -> bool:
    unit = band.unit.lower()
    if unit not in ("", "1", "unitless") and "reflectance" not in unit:
        return False
    return 0 < band.scale <= _LARGEST_REFLECTANCE_SCALE or (unit == "reflectance" and band.dtype.startswith("float"))
