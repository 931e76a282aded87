"""Describing a scene that has no product metadata: a stack, band files or netCDF variables."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from landcover.errors import InputError
from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import Band, Names, describe_bands, read_bands
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.labelled_bands import LabelledBands, describe_labelled
from landcover.io.scenes.missions import registry
from landcover.io.scenes.reading.sampling import SPREAD_OUT, sample_numbers
from landcover.io.scenes.sources import Source, Variable

MAX_BAND_FILES = 300

_COORDINATE_VARIABLE = re.compile(r"lat(itude)?|lon(gitude)?|.*_(bnds|bounds)")
_OPAQUE = (1, 255, 65_535)  # what a data mask holds where there is data


def describe_stack(source: Source, name: str, given: Names, mask_clouds: bool) -> SceneDescription:
    """Describe one raster of several bands. `given` holds the names of `--bands`, if any."""
    with source.open() as dataset:
        bands = describe_bands(source, dataset)
        tags = dataset.tags()
        subdatasets = dataset.subdatasets
        parts = [Path(part) for part in dataset.files if os.path.isfile(part)]  # noqa: PTH113
    if not bands:
        variables = [Variable.of(source, address) for address in subdatasets]
        return _describe_variables(source, variables, name, given, tags, mask_clouds)
    if time_dimension(tags) and len(bands) not in (1, len(given)):
        raise InputError(f"{source} has several dates. Make one scene with `landcover composite`.")
    description = describe_labelled(name, label_stack(bands, tags, given), given, mask_clouds)
    # The parts of a file in an archive are only temporary copies.
    return description.with_files(*parts) if type(source) is Source else description


def time_dimension(tags: Mapping[str, str]) -> str | None:
    """Return the name of a netCDF variable's axis of time, from the tags that GDAL gives it."""
    for name in tags.get("NETCDF_DIM_EXTRA", "").strip("{}").split(","):
        if " since " in tags.get(f"{name}#units", ""):
            return name
    return None


def label_stack(bands: Sequence[Band], tags: Mapping[str, str], given: Names) -> LabelledBands:
    """Label the bands of one raster or array by their descriptions, and set its alpha aside."""
    source = bands[0].source
    alpha = [band for band in bands if band.is_alpha and band.description.lower() in ("", "alpha")]
    if given and len(given) == len(bands):
        # GDAL marks the fourth of four byte bands as alpha by default, so `given` overrules that.
        is_default = len(bands) == 4 and bands[3].dtype == "uint8"
        skipped = [band for band in alpha if given[band.index - 1] in (None, "alpha")]
        alpha = [] if is_default else skipped
    else:
        bands = [band for band in bands if band not in alpha]
    labels = _without_positions([band.description for band in bands])
    return LabelledBands(str(source), bands, labels, [source.name], tags, alpha)


def describe_band_files(
    sources: Sequence[Source], name: str, given: Names, mask_clouds: bool
) -> SceneDescription:
    """Describe a scene that has a file for each band."""
    _check_count(sources, name)
    bands = []
    data_masks = []
    for source in sources:
        own_bands, own_masks = read_band_file(source)
        if len(own_bands) != 1:
            raise InputError(
                f"{source} has {len(own_bands)} bands, so it is not a band file of {name}. "
                "Give it alone as the scene; for several scenes or tiles use `landcover batch`."
            )
        bands += own_bands
        data_masks += own_masks
    file_names = [source.name for source in sources]
    labels = band_labels.file_labels(file_names)
    descriptions = [band.description for band in bands]
    if _information(descriptions) > _information(labels):
        labels = list(map(_better_label, descriptions, labels))
    labelled = LabelledBands(
        f"The scene {name}", bands, labels, file_names, data_masks=data_masks, folder_name=name
    )
    return describe_labelled(name, labelled, given, mask_clouds)


def _better_label(description: str, file_label: str) -> str:
    """Prefer a band's description, unless it is a default "Band 1" and the name says more."""
    name_says_more = (
        _information([file_label]) > 0
        or band_labels.is_derived(file_label)
        or registry.quality_rule(file_label)
    )
    if name_says_more and band_labels.are_positions([description]):
        return file_label
    return description or file_label


def read_band_file(source: Source) -> tuple[list[Band], list[Band]]:
    """Return a file's bands of data, and its alpha band or data mask, if it has one."""
    bands = read_bands(source)
    if len(bands) == 2 and _is_data_mask(bands[1]):
        return bands[:1], bands[1:]
    return [band for band in bands if not band.is_alpha], []


def _is_data_mask(band: Band) -> bool:
    """Tell a data mask by its tags, or else by holding only 0 and one full value."""
    if band.is_alpha or band_labels.is_data_mask(band.description):
        return True
    if band.description:
        return False
    values = np.unique(sample_numbers({"mask": replace(band, nodata=None)}, SPREAD_OUT))
    values = values[values != 0]
    return values.size <= 1 and bool(np.isin(values, _OPAQUE).all())


def _describe_variables(
    source: Source,
    variables: Sequence[Source],
    name: str,
    given: Names,
    tags: Mapping[str, str],
    mask_clouds: bool,
) -> SceneDescription:
    """Describe a netCDF, HDF or Zarr file that has a variable for each band, in a fixed order."""
    _check_count(variables, name)
    bands = []
    labels = []
    titles = []
    for variable in variables:
        label = variable.name.strip("/").rpartition("/")[2]
        if _COORDINATE_VARIABLE.fullmatch(label.lower()):
            continue
        with variable.open() as dataset:
            own_bands = describe_bands(variable, dataset)
            attributes = dataset.tags(1)
        if len(own_bands) != 1:
            raise InputError(
                f"{variable} has {len(own_bands)} layers, and a band has one. "
                "Open the file with xarray, and give the array of one date."
            )
        bands += own_bands
        labels.append(label)
        titles.append(attributes.get("DESCRIPTION") or attributes.get("long_name", ""))
    labels = _without_positions(labels)
    titles_differ = len(set(_without_positions(titles))) > 1
    if titles_differ and (not any(labels) or _information(titles) > _information(labels)):
        labels = titles
    tags = {key.removeprefix("NC_GLOBAL#"): value for key, value in tags.items()}
    labelled = LabelledBands(str(source), bands, labels, [source.name], tags)
    return describe_labelled(name, labelled, given, mask_clouds)


def _check_count(sources: Sequence[Source], name: str) -> None:
    if not 0 < len(sources) <= MAX_BAND_FILES:
        raise InputError(
            f"{name} holds {len(sources)} rasters, where a scene has from 1 to a limit of "
            f"{MAX_BAND_FILES}. Give one scene; for separate tiles use `landcover batch`."
        )


def _without_positions(labels: list[str]) -> list[str]:
    return [""] * len(labels) if band_labels.are_positions(labels) else labels


def _information(labels: Sequence[str]) -> int:
    """Score how much labels tell of their bands. A role in words is worth two band numbers."""
    roles = set(band_labels.roles_in_words(labels)) - {None}
    numbers = {number for number in band_labels.band_numbers(labels) if "b" in number}
    return 2 * len(roles) + len(numbers)
