"""Reading suggested points that come back as labels, with or without answers.

Their files have only the class field of the other labels. Joined in the usual way, all labels would
lose their other fields, such as codes and colours. So the other labels settle the classes first,
and the answers are then matched to those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from landcover.config.sections import LegendEntry
from landcover.core.names import column_key, find_name, name_key
from landcover.errors import InputError, Option
from landcover.io.labels.class_field import ClassField, choose_field
from landcover.io.labels.field_names import SHAPEFILE_NAME_LENGTH
from landcover.io.labels.joining import unstated_crs
from landcover.io.labels.legend import BuiltLegend, FoundClass, build_legend
from landcover.io.labels.sources import VectorSource
from landcover.io.labels.suggestion_file import OWN_FIELDS
from landcover.io.labels.suggestion_record import PREFIX, RECORD_FIELD, Suggestion, class_digest
from landcover.io.projecting import WGS84, could_be_degrees
from landcover.io.tables.class_column import ClassColumn

_ADDED_BY_MERGING = ("fid", "layer", "path")  # by QGIS


class Answer(NamedTuple):
    """A suggested point as it came back."""

    suggestion: Suggestion
    class_index: int  # in the legend, or -1 if it has no answer
    guess_index: int  # the class that the map had, or -1 if the labels no longer have it
    x: float  # where it lies now, in the labels' CRS
    y: float


class MatchedAnswers(NamedTuple):
    """The classes in the layers of suggested points, to which the user may have added features."""

    fields: list[str | None]  # of each layer; None if it has no answer
    classes: np.ndarray  # of each feature: an index in the known and then the new classes, or -1
    new_classes: list[FoundClass]  # that the other labels lack


def records_of(source: VectorSource) -> list[Suggestion | None]:
    """Return the record of each feature that is a suggested point, and None for the others."""
    is_record = _is_record(source)
    field = find_name(RECORD_FIELD, source.features.columns)
    records: list[Suggestion | None] = [None] * len(is_record)
    for row in np.flatnonzero(is_record):
        text = source.features[field].iloc[row]
        try:
            records[row] = Suggestion.from_text(text.strip())
        except ValueError as error:
            raise InputError(
                f"The field {RECORD_FIELD!r} of feature {source.features.index[row]} in "
                f"{source.name} was changed or cut short. Restore it from the original file, or "
                "empty it to use the point as an ordinary label."
            ) from error
    return records


def _is_record(source: VectorSource) -> np.ndarray:
    field = find_name(RECORD_FIELD, source.features.columns)
    if field is None:
        return np.zeros(len(source.features), bool)
    return source.features[field].astype(str).str.startswith(PREFIX, na=False).to_numpy(bool)


def split_sources(sources: Sequence[VectorSource]) -> tuple[list[VectorSource], list[VectorSource]]:
    """Return the sources that settle the classes, and the further layers of suggested points."""
    ordinary = [source for source in sources if not _is_record(source).any()]
    suggested = [_located(source) for source in sources if _is_record(source).any()]
    if ordinary:
        return ordinary, suggested
    filled_cells = [without_own_fields(source).fields.count().sum() for source in suggested]
    fullest = suggested.pop(int(np.argmax(filled_cells)))
    return [fullest], suggested


def without_own_fields(source: VectorSource) -> VectorSource:
    """Drop the fields of suggested points that could be taken for classes."""
    if not _is_record(source).any():
        return source
    own = [name for name in source.fields if column_key(name) in OWN_FIELDS + _ADDED_BY_MERGING]
    return source._replace(features=source.features.drop(columns=own))


def _located(source: VectorSource) -> VectorSource:
    """Use the recorded degrees where a layer has lost its CRS or decimals, and no point moved."""
    records = [record for record in records_of(source) if record and any(record.degrees)]
    if len(records) < len(source.features):
        return source
    degrees = np.array([record.degrees for record in records])
    shapes = source.features.geometry.to_numpy()
    if source.features.crs:
        needs_record = _are_rounded(shapely.get_coordinates(shapes), degrees)
    else:
        asked = shapely.points([(record.x, record.y) for record in records])
        needs_record = bool(shapely.equals_exact(shapes, asked, 0.01).all())
    if not needs_record:
        return source
    features = source.features.set_geometry(shapely.points(degrees), crs=WGS84)
    return source._replace(features=features)


def _are_rounded(positions: np.ndarray, degrees: np.ndarray) -> bool:
    """Tell whether (n, 2) positions are `degrees` as a spreadsheet shows and saves them."""
    return positions.shape == degrees.shape and any(
        np.abs(positions - positions.round(decimals)).max() < 1e-9
        and np.abs(positions - degrees).max() < 10.0**-decimals
        for decimals in range(7)
    )


def match_answers(
    sources: Sequence[VectorSource],
    field: ClassField,
    known: Sequence[FoundClass],
    entries: Mapping[str, LegendEntry],
    title: str,
) -> MatchedAnswers:
    """Find the class of each answer by its name or its code.

    `field` and the `known` classes are those of the other labels, and `entries` is the config's
    legend.
    """
    spellings = _spellings(known, build_legend(known, entries, title)) if sources else {}
    fields = [_answer_field(source, field) for source in sources]
    new_classes: list[FoundClass] = []
    classes: list[int] = []
    for source, name in zip(sources, fields, strict=True):
        if name is None:
            classes += [-1] * len(source.features)
            continue
        column = ClassColumn.of(source.fields[name])
        for value in column.names:
            if name_key(value) not in spellings:
                spellings[name_key(value)] = len(known) + len(new_classes)
                new_classes.append(_new_class(value))
        indices = np.array([*(spellings[name_key(value)] for value in column.names), -1])
        classes += indices[column.indices].tolist()
    return MatchedAnswers(fields, np.array(classes, int), new_classes)


def _spellings(classes: Sequence[FoundClass], built: BuiltLegend) -> dict[str, int]:
    """Return the index in `classes` for each name and code. The labels' own go before the map's."""
    in_map = [FoundClass(*built.legend.classes[index]) for index in built.indices]
    spellings = {}
    for index, land_class in [*enumerate(in_map), *enumerate(classes)]:
        for spelling in (land_class.code, land_class.name):
            if spelling is not None:
                spellings[name_key(spelling)] = index
    return spellings


def _new_class(value: str) -> FoundClass:
    if value.removeprefix("-").isdecimal():
        return FoundClass(code=int(value), name=None)
    return FoundClass(code=None, name=value)


def _answer_field(source: VectorSource, field: ClassField) -> str | None:
    """Return the field that holds the answers, or None if there are none."""
    fields = without_own_fields(source).fields
    filled = [name for name in fields if ClassColumn.of(fields[name]).filled]
    expected = [name for name in (field.name, field.partner) if name]
    expected += [name[:SHAPEFILE_NAME_LENGTH] for name in expected]
    for name in [*expected, "class"]:
        if answer_field := find_name(name, filled):
            return answer_field
    # Beside an empty class field, whatever else is filled in is a remark.
    if not filled or any(find_name(name, fields) for name in expected):
        return None
    return choose_field(fields[filled], None, len(fields), source.name).name


def append_answers(features: gpd.GeoDataFrame, sources: Sequence[VectorSource]) -> gpd.GeoDataFrame:
    """Return the shapes of the other labels' `features`, and then those of `sources`.

    All are in the CRS of `features`. The index of an appended shape is `file:number`.
    """
    parts = [features.geometry]
    for source in sources:
        shapes = source.features.geometry
        if features.crs and not shapes.crs:
            raise unstated_crs(source.name)
        if features.crs:
            shapes = shapes.to_crs(features.crs)
        elif shapes.crs:
            shapes = _like_unstated(source, features)
        name = Path(source.name).name
        parts.append(shapes.set_axis([f"{name}:{number}" for number in shapes.index]))
    return gpd.GeoDataFrame(geometry=pd.concat(parts))


def _like_unstated(source: VectorSource, features: gpd.GeoDataFrame) -> gpd.GeoSeries:
    """Put suggested points beside labels with no CRS, which are in degrees or in the scene's."""
    shapes = source.features.geometry
    if could_be_degrees(shapely.get_coordinates(features.geometry.to_numpy())):
        shapes = shapes.to_crs(WGS84)
    elif shapes.crs.is_geographic:
        raise InputError(
            f"The CRS of the other labels is not stated, and is not that of {source.name}. "
            f"Give it, as in {Option('labels.crs', 'EPSG:32617')}."
        )
    return shapes.set_crs(None, allow_override=True)


def list_answers(
    records: Sequence[Suggestion | None],
    features: gpd.GeoDataFrame,
    feature_classes: np.ndarray,
    classes: Sequence[FoundClass],
    built: BuiltLegend,
) -> tuple[Answer, ...]:
    """Return an `Answer` for each feature that has a record.

    `feature_classes` are indices in the legend, which was `built` from `classes`.
    """
    index_of_guess = {
        class_digest(spelling): int(built.indices[index])
        for spelling, index in _spellings(classes, built).items()
    }
    shapes = features.geometry.to_numpy()
    answers = []
    for record, shape, class_index in zip(records, shapes, feature_classes.tolist(), strict=True):
        if record:
            # The bounds of a lost geometry are NaN, so that point counts as moved.
            x, y, _, _ = shapely.bounds(shape)
            answers.append(Answer(record, class_index, index_of_guess.get(record.guess, -1), x, y))
    return tuple(answers)
