"""Reading labels: polygons, points or a class raster, with their legend."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyproj

from landcover.config.labels import LabelSettings, LegendEntry
from landcover.errors import ConfigError, InputError
from landcover.grid import Grid
from landcover.io.label_legend import FoundClass, build_legend
from landcover.io.names import counted, listed, name_key
from landcover.io.placed_labels import LabelPixels, PlacedLabels
from landcover.legend import Legend

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame

__all__ = ["LabelPixels", "Labels", "PlacedLabels", "read_labels"]

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".img", ".asc", ".jp2", ".png", ".nc", ".bil", ".dat", ".rst", ".sdat")
_SKIP_WORDING = {
    "no class": "with no class",
    "no geometry": "with no geometry, or an empty one",
    "line": "drawn as a line (buffer lines to use them)",
}


@dataclass(frozen=True, eq=False)
class Labels:
    legend: Legend  # every class in the file, on the scene or not
    field: str | None
    kind: Literal["points", "polygons", "raster"]
    has_codes: bool  # the codes came from the file or the config, not from sorting names
    notes: list[str]
    warnings: list[str]
    skipped: dict[str, int]  # features, by reason: "no class", "no geometry" or "line"
    files: tuple[Path, ...]
    places: GeoDataFrame | None  # one row a single polygon or point: `feature`, `class_index`, `geometry`
    attributes: DataFrame | None  # the file's other fields, for each place
    on: Callable[[Grid], PlacedLabels]


def read_labels(
    source: Path | GeoDataFrame,
    settings: LabelSettings | None = None,
    legend: Mapping[str, LegendEntry] | None = None,
    *,
    min_classes: int = 2,
    against: Legend | None = None,
) -> Labels:
    """Read, repair and name the labels in a file or a GeoDataFrame. `Labels.on` then lays them on a grid."""
    settings = settings or LabelSettings()
    path = Path(source) if isinstance(source, str | Path) else None
    title = str(path or "the labels")
    if path and path.suffix.lower() in RASTER_SUFFIXES:
        labels = _from_raster(path, settings, legend or {}, against)
    else:
        labels = _from_features(_read_features(path, settings) if path else source, path, settings, legend or {})
    present = labels.legend.names
    if labels.places is not None:
        present = [present[index] for index in np.unique(labels.places["class_index"])]
    if len(present) < min_classes:
        where = f"the field {labels.field!r} of {title}" if labels.field else title
        raise InputError(
            f"The only class with usable labels in {where} is {listed(present)}. Label at least {min_classes} classes."
        )
    return labels


def _given_crs(settings: LabelSettings) -> pyproj.CRS | None:
    try:
        return pyproj.CRS.from_user_input(settings.crs) if settings.crs else None
    except pyproj.exceptions.CRSError as error:
        raise ConfigError(f"labels.crs, {settings.crs!r}, is not a known CRS. Give one such as EPSG:4326.") from error


def _from_raster(
    path: Path, settings: LabelSettings, entries: Mapping[str, LegendEntry], against: Legend | None
) -> Labels:
    """`against` is the legend of the map that this raster is to score."""
    from landcover.io.maps import open_map
    from landcover.io.raster_labels import place_raster

    source, background = open_map(path), list[str]()
    if against and not any(entry.code == 0 for entry in entries.values()):
        source, background = source.without_background(against, has_codes=True)
    found = [
        FoundClass(code, None if name == str(code) else name, colour)
        for code, name, colour in source.info.legend.classes
    ]
    built = build_legend(found, entries, str(path))
    crs = source.info.grid.crs or _given_crs(settings)
    notes = [] if crs else [f"The CRS of {path} is not stated, so it is taken as that of the raster under it."]
    notes += background
    if built.legend.names[0] == "0":
        notes.append(f"The value 0 in {path} is read as a class. If it means unlabelled, make it the no-data value.")
    place = partial(place_raster, source, built.indices, crs)
    return Labels(built.legend, None, "raster", True, notes, built.warnings, {}, (path,), None, None, place)


def _read_features(path: Path, settings: LabelSettings) -> GeoDataFrame:
    from landcover.io import vectors

    suffix = path.suffix.lower()
    if suffix in vectors.KML_SUFFIXES and name_key(settings.field) == vectors.FOLDER_FIELD and not settings.layer:
        return vectors.read_folders(path)
    features = vectors.read_vector(path, settings.layer)
    if suffix in vectors.TABLE_SUFFIXES and (given := _given_crs(settings)) and given.is_geographic:
        return features.set_crs(given, allow_override=True)  # columns named lon and lat do not state a datum
    return features


def _from_features(
    features: GeoDataFrame, path: Path | None, settings: LabelSettings, entries: Mapping[str, LegendEntry]
) -> Labels:
    import geopandas as gpd
    import shapely

    from landcover.io.burning import could_be_degrees, place_shapes
    from landcover.io.class_field import choose_field
    from landcover.io.shapes import split_features
    from landcover.io.vectors import vector_files

    title = str(path or "the labels")
    if getattr(features, "active_geometry_name", None) is None:
        raise InputError("The labels have no geometry. Give the path of a file, or a GeoDataFrame.")
    parts = split_features(features.geometry.to_numpy())
    if not len(parts.shapes):
        found = "only lines" if parts.has_lines.any() else "no polygons or points"
        raise InputError(f"There are {found} in {title}. Draw polygons or points, and save the layer's edits.")
    fields = features.drop(columns=features.geometry.name).rename(columns=str)
    field = choose_field(fields, settings.field, len(parts.shapes), title)
    unknown = [None] * len(field.column.names)
    built = build_legend(list(map(FoundClass, field.codes or unknown, field.names or unknown)), entries, title)

    has_class = field.column.indices >= 0
    has_shape = np.isin(np.arange(len(features)), parts.features)
    reasons = {
        "no class": has_shape & ~has_class,
        "no geometry": ~has_shape & ~parts.has_lines,
        "line": ~has_shape & parts.has_lines,
    }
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
    shapes, owners = parts.shapes[has_class[parts.features]], parts.features[has_class[parts.features]]
    if not len(shapes):
        raise InputError(f"No polygon or point of {title} has a class in {field.name!r}. Fill in that field.")

    notes = list(field.column.notes)
    if field.partner or not settings.field:
        paired = f", and their {'names' if field.column.integer else 'codes'} from {field.partner!r}"
        notes.insert(0, f"Classes come from the field {field.name!r}{paired if field.partner else ''}.")
    crs = features.crs
    # GeoJSON is in degrees by definition, yet is often saved in metres with no word of it.
    if crs is None or (crs.is_geographic and not could_be_degrees(*shapely.get_coordinates(shapes).T)):
        crs = _given_crs(settings)
    if crs is None:
        notes.append(
            f"The CRS of {title} is not stated, so it is taken as the raster's own or as longitude and latitude, "
            "whichever fits. Set labels.crs if it is another."
        )
    classes = built.indices[field.column.indices[owners]]
    places = gpd.GeoDataFrame(
        {"feature": features.index[owners].to_numpy(), "class_index": classes}, geometry=shapes, crs=crs
    )
    return Labels(
        legend=built.legend,
        field=field.name,
        kind="polygons" if shapely.get_dimensions(shapes).any() else "points",
        has_codes=built.has_codes,
        notes=notes,
        warnings=warnings,
        skipped=skipped,
        files=tuple(vector_files(path)) if path else (),
        places=places,
        attributes=fields.drop(columns=field.name).iloc[owners].reset_index(drop=True),
        on=partial(place_shapes, places),
    )


def _numbers(features: GeoDataFrame, where: np.ndarray, most: int = 5) -> str:
    """The ids of some features, by which to find them in a GIS."""
    ids = features.index[where]
    return f"number{'s' * (len(ids) > 1)} {', '.join(map(str, ids[:most]))}{' and more' * (len(ids) > most)}"
