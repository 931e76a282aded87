"""Reading labels: polygons, lines, points or a class raster, with their legend."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeGuard

import numpy as np
import pyproj

from landcover.config.sections import LabelSettings, LegendEntry
from landcover.core.grid import Grid
from landcover.core.legend import MAX_CLASSES, Legend
from landcover.core.names import counted, find_name, listed
from landcover.errors import ConfigError, InputError
from landcover.io.labels.class_raster import place_raster
from landcover.io.labels.legend import FoundClass, build_legend, found_in
from landcover.io.labels.placing import LabelPixels, PlacedLabels
from landcover.io.layer_paths import split_layer
from landcover.io.maps.background import class_entries, without_background
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.rasters import RASTER_SUFFIXES

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import Index

    from landcover.io.labels.answers import Answer
    from landcover.io.labels.class_field import ClassField
    from landcover.io.labels.sources import VectorSource

__all__ = ["LabelLayer", "LabelPixels", "LabelSource", "Labels", "PlacedLabels", "read_labels"]

LabelSource: TypeAlias = "Path | ClassMap | GeoDataFrame | Sequence[Path | GeoDataFrame]"

_NUMBERS_SHOWN = 5


class LabelLayer(NamedTuple):
    """Where some of the labels came from."""

    source: VectorSource
    field: str | None  # None where the file's name is the class
    classes: np.ndarray  # of each feature, as an index into the legend; -1 for none


@dataclass(frozen=True, eq=False)
class Labels:
    """Labels as they were read, in their own CRS. `on(grid)` lays them on a grid."""

    legend: Legend  # every class in the file, on the scene or not
    field: str | None
    kind: Literal["points", "polygons", "raster"]  # "polygons" if any label is a polygon or a line
    has_codes: bool  # the codes came from the file or the config, not from sorting names
    notes: list[str]
    warnings: list[str]
    skipped: dict[str, int]  # features, by reason: "no class" or "no geometry"
    files: tuple[Path, ...]
    # A row for each single polygon, line or point: `feature`, `class_index` and `geometry`, and
    # the `position` of its feature among those of all `layers`. `suggested` marks suggested points.
    places: GeoDataFrame | None
    on: Callable[[Grid], PlacedLabels]
    layers: tuple[LabelLayer, ...] = ()
    field_values: tuple[str | int, ...] = ()  # what `field` holds for each class of the legend
    answers: tuple[Answer, ...] = ()  # one for each suggested point, also if it has no class

    @property
    def unanswered(self) -> tuple[tuple[float, float], ...]:
        """The x and y of the suggested points that have no class, in the CRS of their scene."""
        suggestions = [answer.suggestion for answer in self.answers if answer.class_index < 0]
        return tuple((suggestion.x, suggestion.y) for suggestion in suggestions)

    def is_suggested(self, places: np.ndarray) -> np.ndarray:
        """Tell for each of these rows of `self.places` whether it is a suggested point."""
        if self.places is None or not self.answers:
            return np.zeros(len(places), bool)
        return self.places["suggested"].to_numpy()[places]

    def take(self, rows: np.ndarray) -> Labels:
        """Return the labels at these rows of `places`, with the whole legend."""
        from landcover.io.labels.burning import place_shapes

        if self.places is None or len(rows) == len(self.places):
            return self
        places = self.places.iloc[rows].reset_index(drop=True)
        return replace(self, places=places, on=partial(place_shapes, places))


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
        labels = _from_features(given, title, settings, legend or {}, max_classes)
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
    labelled, background = without_background(source, entries, against, is_labels=True)
    if len(labelled.info.legend.classes) >= min_classes:
        source = labelled
    else:  # 0 is a class in a raster of "this" and "not this"
        background = list(source.notes)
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
        notes=notes + background,
        warnings=built.warnings,
        skipped={},
        files=source.files,
        places=None,
        on=partial(place_raster, source, built.indices, crs),
    )


def _from_features(
    given: Sequence[Path | GeoDataFrame],
    title: str,
    settings: LabelSettings,
    entries: Mapping[str, LegendEntry],
    max_classes: int,
) -> Labels:
    import geopandas as gpd
    import shapely

    from landcover.io.labels import answers
    from landcover.io.labels.burning import place_shapes
    from landcover.io.labels.class_field import choose_field
    from landcover.io.labels.joining import join
    from landcover.io.labels.parts import split_features
    from landcover.io.labels.sources import read_sources
    from landcover.io.vectors import fields_of, vector_files

    all_sources = read_sources(given, settings, _given_crs(settings))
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
