"""Making labels of polygons, lines and points: joining their sources, and finding their classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from pandas import Index

from landcover.config.sections import LabelSettings, LegendEntry
from landcover.core.names import counted, find_name
from landcover.errors import InputError
from landcover.io.labels import answers
from landcover.io.labels.burning import place_shapes
from landcover.io.labels.class_field import ClassField, choose_field
from landcover.io.labels.joining import join
from landcover.io.labels.labels import LabelLayer, Labels
from landcover.io.labels.legend import FoundClass, build_legend
from landcover.io.labels.parts import split_features
from landcover.io.labels.sources import VectorSource, read_sources
from landcover.io.vectors import fields_of, vector_files

_NUMBERS_SHOWN = 5


def read_feature_labels(
    given: Sequence[Path | gpd.GeoDataFrame],
    title: str,
    settings: LabelSettings,
    crs: pyproj.CRS | None,
    entries: Mapping[str, LegendEntry],
    max_classes: int,
) -> Labels:
    """Read the labels in files, folders and tables. `crs` is for those that state none."""
    all_sources = read_sources(given, settings, crs)
    sources = [source for source in all_sources if len(source.features)] or all_sources[:1]
    sources, answer_sources = answers.split_sources(sources)
    joined = join([answers.without_own_fields(source) for source in sources], settings.field)
    features = joined.features
    parts = split_features(features.geometry.to_numpy())
    if not len(parts.shapes):
        raise InputError(
            f"There are no polygons, lines or points in {title}. "
            "Draw some, and save the layer's edits."
        )
    is_point = shapely.get_dimensions(parts.shapes) == 0
    field = choose_field(
        fields_of(features),
        joined.field,
        places=len(parts.shapes),
        title=title,
        points=bool(is_point.all()),
        max_classes=max_classes,
    )
    classes = _classes_of(field)
    matched = answers.match_answers(answer_sources, field, classes, entries, title)
    classes += matched.new_classes
    built = build_legend(classes, entries, title)
    # A feature with no class has the index -1, which picks the -1 at the end.
    in_legend = np.append(built.indices, -1)
    feature_classes = in_legend[np.append(field.column.indices, matched.classes)]
    if answer_sources:
        features = answers.append_answers(features, answer_sources)
        parts = split_features(features.geometry.to_numpy())
        is_point = shapely.get_dimensions(parts.shapes) == 0
    source_fields = joined.source_fields
    if not source_fields:
        source_fields = [find_name(field.name, source.fields) for source in sources]
    sources += answer_sources
    records = [record for source in sources for record in answers.records_of(source)]
    is_suggested = np.array([record is not None for record in records])

    has_class = feature_classes >= 0
    has_shape = np.isin(np.arange(len(features)), parts.features)
    is_labelled = has_class[parts.features]
    if not is_labelled.any():
        raise InputError(
            f"No feature of {title} has a class in {field.name!r}. Fill in that field."
        )
    owners = parts.features[is_labelled]
    places = gpd.GeoDataFrame(
        {
            "feature": features.index[owners].to_numpy(),
            "position": owners,
            "class_index": feature_classes[owners],
            "suggested": is_suggested[owners],
        },
        geometry=parts.shapes[is_labelled],
        crs=features.crs,
    )

    notes = [*_field_notes(field, was_named=bool(joined.field)), *joined.notes, *field.column.notes]
    if features.crs is None:
        notes.append(
            f"The CRS of {title} is not stated, so it is taken as the raster's own or as "
            "longitude and latitude, whichever fits. Set labels.crs if it is another."
        )
    skipped = {
        "no class": features.index[has_shape & ~has_class & ~is_suggested],
        "no geometry": features.index[~has_shape],
    }
    repaired = features.index[parts.repaired & has_shape & has_class]
    files = [file for source in all_sources if source.path for file in vector_files(source.path)]
    return Labels(
        legend=built.legend,
        field=field.name,
        kind="points" if is_point[is_labelled].all() else "polygons",
        has_codes=built.has_codes,
        notes=notes,
        warnings=built.warnings + _repair_warnings(skipped, repaired, title),
        skipped={reason: len(ids) for reason, ids in skipped.items() if len(ids)},
        files=tuple(files),
        places=places,
        on=partial(place_shapes, places),
        layers=_layers(sources, [*source_fields, *matched.fields], feature_classes),
        field_values=tuple(_field_value(classes[i], field) for i in np.argsort(built.indices)),
        answers=answers.list_answers(records, features, feature_classes, classes, built),
    )


def _classes_of(field: ClassField) -> list[FoundClass]:
    unknown = [None] * len(field.column.names)
    codes = field.codes or unknown
    names = field.names or unknown
    colours = field.colours or unknown
    return list(map(FoundClass, codes, names, colours))


def _field_value(land_class: FoundClass, field: ClassField) -> str | int:
    """Return what the class field holds for a class."""
    if field.column.integer and land_class.code is not None:
        return land_class.code
    return land_class.name or str(land_class.code)


def _field_notes(field: ClassField, was_named: bool) -> list[str]:
    """Say which fields were used, unless the user named the only one."""
    if field.partner:
        given = "names" if field.column.integer else "codes"
        return [
            f"Classes come from the field {field.name!r}, and their {given} from {field.partner!r}."
        ]
    return [] if was_named else [f"Classes come from the field {field.name!r}."]


def _layers(
    sources: Sequence[VectorSource], fields: Sequence[str | None], feature_classes: np.ndarray
) -> tuple[LabelLayer, ...]:
    """Give each source its class field, and its part of the joined features' classes."""
    ends = np.cumsum([len(source.features) for source in sources])
    return tuple(map(LabelLayer, sources, fields, np.split(feature_classes, ends[:-1])))


def _repair_warnings(skipped: dict[str, Index], repaired: Index, title: str) -> list[str]:
    wording = {"no class": "with no class", "no geometry": "with no geometry, or an empty one"}
    warnings = [
        f"Skipped {counted(len(ids), 'feature')} of {title} {wording[reason]}: {_numbers(ids)}."
        for reason, ids in skipped.items()
        if len(ids)
    ]
    if len(repaired):
        polygons = counted(len(repaired), "invalid polygon")
        warnings.append(f"Repaired {polygons} of {title}: {_numbers(repaired)}.")
    return warnings


def _numbers(ids: Index) -> str:
    """List the ids of some features, by which to find them in a GIS."""
    if len(ids) == 1:
        return f"number {ids[0]}"
    shown = ", ".join(map(str, ids[:_NUMBERS_SHOWN]))
    return f"numbers {shown} and more" if len(ids) > _NUMBERS_SHOWN else f"numbers {shown}"
