"""Reading labels: polygons, lines, points or a class raster, with their legend."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
from landcover.io.labels.legend import FoundClass, build_legend, found_in
from landcover.io.labels.placing import LabelPixels, PlacedLabels, place_raster
from landcover.io.maps.background import class_entries, without_background
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.io.labels.sources import VectorSource

__all__ = ["LabelLayer", "LabelPixels", "LabelSource", "Labels", "PlacedLabels", "read_labels"]

LabelSource: TypeAlias = "Path | ClassMap | GeoDataFrame | Sequence[Path | GeoDataFrame]"

RASTER_SUFFIXES = (
    ".tif",
    ".tiff",
    ".vrt",
    ".img",
    ".asc",
    ".jp2",
    ".png",
    ".nc",
    ".bil",
    ".bsq",
    ".dat",
    ".rst",
    ".sdat",
)
_NUMBERS_SHOWN = 5
_SKIP_WORDING = {
    "no class": "with no class",
    "no geometry": "with no geometry, or an empty one",
}


class LabelLayer(NamedTuple):
    """Where some of the labels came from."""

    source: VectorSource
    field: str | None  # None where the file's name is the class
    classes: np.ndarray  # of each feature, as an index into the legend; -1 for none


@dataclass(frozen=True, eq=False)
class Labels:
    legend: Legend  # every class in the file, on the scene or not
    field: str | None
    kind: Literal["points", "polygons", "raster"]  # "polygons" if any label is a polygon or a line
    has_codes: bool  # the codes came from the file or the config, not from sorting names
    notes: list[str]
    warnings: list[str]
    skipped: dict[str, int]  # features, by reason: "no class" or "no geometry"
    files: tuple[Path, ...]
    places: (
        GeoDataFrame | None
    )  # one row a single polygon, line or point: `feature`, `class_index`, `geometry`
    on: Callable[[Grid], PlacedLabels]
    layers: tuple[LabelLayer, ...] = ()


def read_labels(
    source: LabelSource,
    settings: LabelSettings | None = None,
    legend: Mapping[str, LegendEntry] | None = None,
    *,
    min_classes: int = 2,
    max_classes: int = MAX_CLASSES,
    against: Legend | None = None,
) -> Labels:
    """Read, repair and name the labels in files, folders or GeoDataFrames. `Labels.on` then lays them on a grid.

    `against` is the legend of a map that they are to score.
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
            f"The class raster {rasters[0]} cannot be joined with other labels. Merge them into one file."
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
            f"The only class with usable labels in {where} is {listed(present)}. Label at least {min_classes} classes."
        )
    return labels


def is_raster(source: object) -> TypeGuard[Path | ClassMap]:
    return isinstance(source, ClassMap) or (
        isinstance(source, Path) and source.suffix.lower() in RASTER_SUFFIXES
    )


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
    notes = (
        []
        if crs
        else [
            f"The CRS of {source.name} is not stated, so it is taken as that of the raster under it."
        ]
    )
    notes += background
    place = partial(place_raster, source, built.indices, crs)
    return Labels(
        built.legend, None, "raster", True, notes, built.warnings, {}, source.files, None, place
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

    from landcover.io.labels.burning import place_shapes
    from landcover.io.labels.class_field import choose_field
    from landcover.io.labels.sources import join, read_sources, split_features
    from landcover.io.vectors import fields_of, vector_files

    read = read_sources(given, settings, _given_crs(settings))
    sources = [source for source in read if len(source.features)] or read[:1]
    features, wanted, own_fields, notes = join(sources, settings.field)
    parts = split_features(features.geometry.to_numpy())
    if not len(parts.shapes):
        raise InputError(
            f"There are no polygons, lines or points in {title}. Draw some, and save the layer's edits."
        )
    points = not shapely.get_dimensions(parts.shapes).any()
    field = choose_field(fields_of(features), wanted, len(parts.shapes), title, points, max_classes)
    unknown = [None] * len(field.column.names)
    found = map(
        FoundClass, field.codes or unknown, field.names or unknown, field.colours or unknown
    )
    built = build_legend(list(found), entries, title)

    has_class = field.column.indices >= 0
    has_shape = np.isin(np.arange(len(features)), parts.features)
    reasons = {"no class": has_shape & ~has_class, "no geometry": ~has_shape}
    skipped = {reason: int(where.sum()) for reason, where in reasons.items() if where.any()}
    warnings = built.warnings + [
        f"Skipped {counted(count, 'feature')} of {title} {_SKIP_WORDING[reason]}: "
        f"{_numbers(features, reasons[reason])}."
        for reason, count in skipped.items()
    ]
    if (repaired := parts.repaired & has_shape & has_class).any():
        warnings.append(
            f"Repaired {counted(int(repaired.sum()), 'invalid polygon')} of {title}: {_numbers(features, repaired)}."
        )
    shapes, owners = (
        parts.shapes[has_class[parts.features]],
        parts.features[has_class[parts.features]],
    )
    if not len(shapes):
        raise InputError(
            f"No feature of {title} has a class in {field.name!r}. Fill in that field."
        )

    notes += field.column.notes
    if field.partner or not wanted:
        paired = (
            f", and their {'names' if field.column.integer else 'codes'} from {field.partner!r}"
        )
        notes.insert(
            0, f"Classes come from the field {field.name!r}{paired if field.partner else ''}."
        )
    crs = features.crs
    if crs is None:
        notes.append(
            f"The CRS of {title} is not stated, so it is taken as the raster's own or as longitude and latitude, "
            "whichever fits. Set labels.crs if it is another."
        )
    classes = built.indices[field.column.indices[owners]]
    places = gpd.GeoDataFrame(
        {"feature": features.index[owners].to_numpy(), "class_index": classes},
        geometry=shapes,
        crs=crs,
    )
    ends = np.cumsum([len(source.features) for source in sources])
    by_source = np.split(np.append(built.indices, -1)[field.column.indices], ends[:-1])
    own_fields = own_fields or [find_name(field.name, source.fields) for source in sources]
    return Labels(
        legend=built.legend,
        field=field.name,
        kind="polygons" if shapely.get_dimensions(shapes).any() else "points",
        has_codes=built.has_codes,
        notes=notes,
        warnings=warnings,
        skipped=skipped,
        files=tuple(file for source in read if source.path for file in vector_files(source.path)),
        places=places,
        on=partial(place_shapes, places),
        layers=tuple(map(LabelLayer, sources, own_fields, by_source)),
    )


def _numbers(features: GeoDataFrame, where: np.ndarray) -> str:
    """The ids of some features, by which to find them in a GIS."""
    ids = features.index[where]
    shown, more = (
        ", ".join(map(str, ids[:_NUMBERS_SHOWN])),
        " and more" if len(ids) > _NUMBERS_SHOWN else "",
    )
    return f"number{'s' if len(ids) > 1 else ''} {shown}{more}"
