"""Reading labels: polygons, lines, points or a class raster, with their legend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
import pyproj

from landcover.config.sections import LabelSettings, LegendEntry
from landcover.core.legend import MAX_CLASSES, Legend
from landcover.core.names import listed
from landcover.errors import ConfigError, InputError
from landcover.io.labels.class_raster import place_raster
from landcover.io.labels.labels import Labels
from landcover.io.labels.legend import build_legend, found_in
from landcover.io.labels.placing import PlacedLabels
from landcover.io.layer_paths import split_layer
from landcover.io.maps.background import class_entries, without_background
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.rasters import RASTER_SUFFIXES

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


__all__ = ["LabelSource", "Labels", "PlacedLabels", "read_labels"]

LabelSource: TypeAlias = "Path | ClassMap | GeoDataFrame | Sequence[Path | GeoDataFrame]"


def read_labels(
    source: LabelSource,
    settings: LabelSettings | None = None,
    legend: Mapping[str, LegendEntry] | None = None,
    *,
    min_classes: int = 2,
    max_classes: int = MAX_CLASSES,
    against: Legend | None = None,
) -> Labels:
    """Read, repair and name the labels in files, folders, GeoDataFrames or a class raster.

    `legend` holds the entries of the config. `against` is the legend of a map that the labels
    are to score.
    """
    settings = settings or LabelSettings()
    several = source if isinstance(source, list | tuple) else [source]
    given = [Path(item) if isinstance(item, str) else item for item in several]
    if not given:
        raise InputError("The list of labels is empty. Give at least one file or GeoDataFrame.")
    title = str(given[0]) if len(given) == 1 and isinstance(given[0], Path) else "the labels"
    rasters = [item for item in given if is_raster(item)]
    if rasters and len(given) > 1:
        raise InputError(
            f"The class raster {rasters[0]} cannot be joined with other labels. "
            "Merge them into one file."
        )
    if rasters:
        labels = _from_raster(open_map(rasters[0]), settings, legend or {}, against, min_classes)
    else:
        from landcover.io.labels.from_features import read_feature_labels  # loads geopandas

        crs = _given_crs(settings)
        labels = read_feature_labels(given, title, settings, crs, legend or {}, max_classes)
    present = labels.legend.names
    if labels.places is not None:
        present = [present[index] for index in np.unique(labels.places["class_index"])]
    if len(labels.legend.classes) > max_classes:
        raise InputError(
            f"{title} has {len(labels.legend.classes)} classes, past the limit of {max_classes} "
            "classes. Merge some, for example with `landcover refine --merge`."
        )
    if len(present) < min_classes:
        where = f"the field {labels.field!r} of {title}" if labels.field else title
        raise InputError(
            f"The only class with usable labels in {where} is {listed(present)}. "
            f"Label at least {min_classes} classes."
        )
    return labels


def is_raster(source: object) -> TypeGuard[Path | ClassMap]:
    """Tell whether labels are a class raster, and not features."""
    if isinstance(source, Path):
        return split_layer(source).file.suffix.lower() in RASTER_SUFFIXES
    return isinstance(source, ClassMap)


def _given_crs(settings: LabelSettings) -> pyproj.CRS | None:
    try:
        return pyproj.CRS.from_user_input(settings.crs) if settings.crs else None
    except pyproj.exceptions.CRSError as error:
        raise ConfigError(
            f"labels.crs, {settings.crs!r}, is not a known CRS. Give one such as EPSG:4326."
        ) from error


def _from_raster(
    source: ClassMap,
    settings: LabelSettings,
    entries: Mapping[str, LegendEntry],
    against: Legend | None,
    min_classes: int,
) -> Labels:
    labelled, background_notes = without_background(source, entries, against, is_labels=True)
    if len(labelled.info.legend.classes) >= min_classes:
        source = labelled
    else:  # 0 is a class in a raster of "this" and "not this"
        background_notes = list(source.notes)
    built = build_legend(found_in(source.info.legend), class_entries(entries), source.name)
    crs = source.info.grid.crs or _given_crs(settings)
    notes = []
    if not crs:
        notes.append(
            f"The CRS of {source.name} is not stated, "
            "so it is taken as that of the raster under it."
        )
    return Labels(
        legend=built.legend,
        field=None,
        kind="raster",
        has_codes=True,
        notes=notes + background_notes,
        warnings=built.warnings,
        skipped={},
        files=source.files,
        places=None,
        on=partial(place_raster, source, built.indices, crs),
    )
