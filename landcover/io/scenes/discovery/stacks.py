"""A scene with no product metadata: one raster of several bands, or several rasters of one band each."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS, Scene
from landcover.errors import InputError
from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import (
    NO_QUALITY_BAND,
    SPREAD_OUT,
    Band,
    Calibrated,
    Names,
    describe_bands,
    read_bands,
    read_sun,
    reflective_of,
    sample_numbers,
    scene_of_bands,
)
from landcover.io.scenes.discovery import band_names
from landcover.io.scenes.missions import registry
from landcover.io.scenes.sources import Source, Variable

MAX_BAND_FILES = 100

_SENSOR_TAGS = (
    "spacecraft_name",
    "spacecraft_id",
    "platform",
    "sensor",
    "product_uri",
    "processing_baseline",
)
_LOWEST_MARKER = -9999  # no band that we know measures this or less, so it is fill even with no tag
_LARGEST_REFLECTANCE_SCALE = (
    0.005  # a byte spread over 0 to 1; larger scales lead to radiance or percent
)


def open_stack(source: Source, name: str, given: Names, mask_clouds: bool) -> Scene:
    with source.open() as dataset:
        bands, tags = describe_bands(source, dataset), dataset.tags()
        variables = [
            Variable(source.path, part.rpartition(":")[2], part, source)
            for part in dataset.subdatasets
        ]
        parts = [Path(part) for part in dataset.files if os.path.isfile(part)]  # noqa: PTH113
    if not bands:
        return _open_variables(source, variables, name, given, tags, mask_clouds)
    # The fourth of four byte bands is marked as alpha by default, so a name or a place in --bands overrules that.
    alpha = [band for band in bands if band.is_alpha and band.description.lower() in ("", "alpha")]
    if given and len(given) == len(bands):
        by_default = len(bands) == 4 and bands[3].dtype == "uint8"
        alpha = [
            band for band in alpha if given[band.index - 1] in (None, "alpha") and not by_default
        ]
    else:
        bands = [band for band in bands if band not in alpha]
    labels = [band.description for band in bands]
    labels = [""] * len(bands) if band_labels.are_positions(labels) else labels
    naming = _naming(str(source), bands, labels, [source.name], tags, of_files=False)
    scene = _assemble(name, bands, given, naming, alpha, tags, mask_clouds)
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
    file_names = [source.name for source in sources]
    labels, described = band_labels.file_labels(file_names), [band.description for band in bands]
    if _told(described) > _told(labels):
        labels = [text or label for text, label in zip(described, labels, strict=True)]
    naming = _naming(
        f"The scene {name}", bands, labels, file_names, {"platform": name}, of_files=True
    )
    return _assemble(name, bands, given, naming, [], {}, mask_clouds)


def _open_variables(
    source: Source,
    variables: Sequence[Source],
    name: str,
    given: Names,
    tags: Mapping[str, str],
    mask_clouds: bool,
) -> Scene:
    """A netCDF, HDF or Zarr file with a variable for each band. Unlike files, variables have an order."""
    if not 0 < len(variables) <= MAX_BAND_FILES:
        return open_band_files(variables, name, given, mask_clouds)
    bands, labels, titles = [], [], []
    for variable in variables:
        own = variable.name.strip("/").rpartition("/")[2]
        if re.fullmatch(r"lat(itude)?|lon(gitude)?|.*_(bnds|bounds)", own.lower()):
            continue
        with variable.open() as dataset:
            found, attributes = describe_bands(variable, dataset), dataset.tags(1)
        if len(found) != 1:
            return open_band_files(variables, name, given, mask_clouds)
        bands += found
        labels.append(own)
        titles.append(attributes.get("DESCRIPTION") or attributes.get("long_name", ""))
    if band_labels.are_positions(labels):
        labels = [""] * len(bands)
    if (
        not band_labels.are_positions(titles)
        and len(set(titles)) > 1
        and (not any(labels) or _told(titles) > _told(labels))
    ):
        labels = titles
    tags = {key.removeprefix("NC_GLOBAL#"): value for key, value in tags.items()}
    naming = _naming(str(source), bands, labels, [source.name], tags, of_files=False)
    return _assemble(name, bands, given, naming, [], tags, mask_clouds)


def _told(labels: Sequence[str]) -> int:
    """How much the labels tell of their bands, where a role in words is worth more than a number."""
    roles = set(band_labels.roles_in_words(labels)) - {None}
    return 2 * len(roles) + len(
        {number for number in band_labels.band_numbers(labels) if "b" in number}
    )


def _naming(
    place: str,
    bands: Sequence[Band],
    labels: Sequence[str],
    files: Sequence[str],
    tags: Mapping[str, str],
    of_files: bool,
) -> band_names.Naming:
    stated = [value for key, value in tags.items() if key.lower() in _SENSOR_TAGS]
    sensor = (
        tags.get("LANDCOVER_SENSOR")
        or registry.sensor_named([*files, *labels])
        or registry.sensor_named(stated)
    )
    wavelengths = [
        b.wavelength or band_labels.nanometres(label, {})
        for b, label in zip(bands, labels, strict=True)
    ]
    return band_names.Naming(place, labels, wavelengths, sensor, of_files)


def _assemble(
    name: str,
    bands: Sequence[Band],
    given: Names,
    naming: band_names.Naming,
    alpha: Sequence[Band],
    tags: Mapping[str, str],
    mask_clouds: bool,
) -> Scene:
    is_own = any(
        tag.startswith("LANDCOVER_") for tag in tags
    )  # converted and masked when it was written
    names = naming.choose(given, keep_extras=is_own)
    named = {
        name: band for name, band in zip(names, bands, strict=True) if name and band not in alpha
    }
    chosen = {
        name: _with_fill_rules(name, band)
        for name, band in named.items()
        if not registry.quality_rule(name)
    }
    sensor = naming.sensor or registry.sensor_named([naming.numbering])
    stated = [f"{key}={value}" for key, value in tags.items() if key.lower() in _SENSOR_TAGS]
    clues = " ".join([name, *(band.source.name for band in bands), *naming.labels, *stated]).lower()
    calibrated = (None if is_own else registry.calibrate(chosen, sensor, clues)) or Calibrated(
        chosen, units=None
    )
    masks, notes = (
        [replace(band, floor=0, nodata=None) for band in alpha],
        [*naming.notes, *calibrated.notes],
    )
    if mask_clouds:
        labels = [
            name if name and registry.quality_rule(name) else label
            for name, label in zip(names, naming.labels, strict=True)
        ]
        quality, doubts = _quality_bands(bands, labels, chosen, sensor)
        masks += quality
        notes += doubts or ([] if quality or is_own else [NO_QUALITY_BAND])
    tagged = tags.get("LANDCOVER_UNITS") == "reflectance" or all(
        map(is_reflectance, reflective_of(chosen).values())
    )
    return (
        scene_of_bands(name, calibrated.bands, masks)
        .with_notes(*notes)
        .with_metadata(
            units="reflectance" if tagged else calibrated.units,
            sensor=tags.get("LANDCOVER_SENSOR") or calibrated.sensor,
            level=tags.get("LANDCOVER_LEVEL") or calibrated.level,
            date=tags.get("LANDCOVER_DATE") or None,
            sun=read_sun(tags.get("LANDCOVER_SUN_ELEVATION"), tags.get("LANDCOVER_SUN_AZIMUTH")),
        )
    )


def _quality_bands(
    bands: Sequence[Band], labels: Sequence[str], chosen: Mapping[str, Band], sensor: str | None
) -> tuple[list[Band], list[str]]:
    """Those that can mask cloud, and notes on those that cannot."""
    usable, notes = [], []
    ground = dict(list(reflective_of(chosen).items())[:1])  # so that no fill is sampled
    for band, label in zip(bands, labels, strict=True):
        if not registry.quality_rule(label):
            continue
        seen = sample_numbers(
            {**ground, "quality": replace(band, nodata=None, floor=-1)}, SPREAD_OUT
        )[-1]
        if rule := registry.quality_rule(label, seen, sensor):
            usable.append(replace(band, quality=rule))
        else:
            notes.append(
                f"{label} was averaged or scaled, and no longer holds its codes, so it was not used to mask cloud. "
                "Mask each image before making a composite."
            )
    return usable, notes


def _with_fill_rules(name: str, band: Band) -> Band:
    if name in ("elevation", "slope") and band.nodata == 0:
        # A stack has one tag for all its bands, and here 0 is sea level or flat ground.
        band = replace(band, nodata=None)
    return (
        replace(band, floor=_LOWEST_MARKER)
        if name in (*REFLECTIVE_BANDS, *RED_EDGE_BANDS, *band_names.USUAL_EXTRAS)
        else band
    )


def is_reflectance(band: Band) -> bool:
    unit = band.unit.lower()
    if unit not in ("", "1", "unitless") and "reflectance" not in unit:
        return False
    return 0 < band.scale <= _LARGEST_REFLECTANCE_SCALE or (
        unit == "reflectance" and band.dtype.startswith("float")
    )
