"""Polygons, lines and points from one file or several, as one table of valid single shapes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from landcover.config.sections import LabelSettings
from landcover.core.names import column_key, find_name, listed, name_key
from landcover.errors import InputError, Option
from landcover.io import vectors
from landcover.io.geopackage import is_untouched
from landcover.io.labels.burning import could_be_degrees
from landcover.io.labels.class_field import choose_field, holds_classes, is_class_like
from landcover.io.tables.reading import WORKBOOK_SUFFIXES

_ONE_LAYER = (".shp", ".geojson", ".json", ".fgb")
_IN_FOLDERS = (
    ".shp",
    ".gpkg",
    ".geojson",
    ".fgb",
    ".gpx",
    ".kml",
    ".csv",
    ".tsv",
    *vectors.ZIP_SUFFIXES,
    *WORKBOOK_SUFFIXES,
)


class VectorSource(NamedTuple):
    path: Path | None  # None for a table in memory
    name: str
    layer: str | None  # as the user chose it
    features: gpd.GeoDataFrame  # whose CRS is None if it is not known

    @property
    def fields(self) -> pd.DataFrame:
        return vectors.fields_of(self.features)


class Joined(NamedTuple):
    features: gpd.GeoDataFrame
    field: str | None  # the class field, if the user or the joining settled it
    own_fields: list[str | None] | None  # that of each source, where it is not the joined table's
    notes: list[str]


def read_sources(
    given: Sequence[Path | gpd.GeoDataFrame], settings: LabelSettings, crs: pyproj.CRS | None
) -> list[VectorSource]:
    """A source for each table and file, and for each file in a folder. `crs` is for those that state none."""
    sources, seen = [], set()
    for number, item in enumerate(given, 1):
        if not isinstance(item, Path):
            if getattr(item, "active_geometry_name", None) is None:
                raise InputError(
                    "The labels have no geometry. Give the path of a file, or a GeoDataFrame."
                )
            sources.append(VectorSource(None, f"table {number}", None, _with_known_crs(item, crs)))
            continue
        for path in label_files(item):
            if path.resolve() not in seen:
                seen.add(path.resolve())
                layer = (
                    None
                    if (len(given) > 1 or path != item) and path.suffix.lower() in _ONE_LAYER
                    else settings.layer
                )
                features = _read(path, settings.field, layer, crs)
                sources.append(VectorSource(path, str(path), layer, _with_known_crs(features, crs)))
    return sources


def label_files(path: Path) -> list[Path]:
    """The file, or the files of labels in a folder."""
    if not path.is_dir() or path.suffix.lower() == ".gdb":
        return [path]
    files = [
        file
        for file in sorted(path.iterdir())
        if file.suffix.lower() in _IN_FOLDERS and file.name[0] not in ".~"
    ]
    # The copy that --qgis writes may lie among them.
    files = [file for file in files if not (file.suffix == ".gpkg" and is_untouched(file))]
    if not files:
        raise InputError(
            f"The folder {path} holds no GeoPackage, shapefile, GeoJSON, KML, GPX or table. Give one that does."
        )
    return files


def _read(
    path: Path, field: str | None, layer: str | None, crs: pyproj.CRS | None
) -> gpd.GeoDataFrame:
    table = vectors.table_suffix(path)
    if (
        path.suffix.lower() in vectors.KML_SUFFIXES
        and name_key(field) == vectors.FOLDER_FIELD
        and not layer
    ):
        return vectors.read_folders(path)
    by_sheet = table in WORKBOOK_SUFFIXES and name_key(field) == vectors.SHEET_FIELD and not layer
    features = vectors.read_all_sheets(path) if by_sheet else vectors.read_vector(path, layer)
    if table and crs and features.crs and crs.is_geographic == features.crs.is_geographic:
        return features.set_crs(
            crs, allow_override=True
        )  # neither lon and lat nor a UTM zone states a datum
    return features


def _with_known_crs(features: gpd.GeoDataFrame, crs: pyproj.CRS | None) -> gpd.GeoDataFrame:
    # GeoJSON is in degrees by definition, yet is often saved in metres with no word of it.
    if features.crs is None or (features.crs.is_geographic and not _in_degrees(features)):
        return features.set_crs(crs, allow_override=True)
    return features


def _in_degrees(features: gpd.GeoDataFrame) -> bool:
    corners = (
        pd.DataFrame(shapely.get_coordinates(features.geometry.to_numpy())).dropna().to_numpy()
    )
    return not len(corners) or could_be_degrees(*corners.T)


def join(sources: Sequence[VectorSource], field: str | None) -> Joined:
    """One table in one CRS. Features of several sources are known as `file:number`."""
    if len(sources) == 1:
        return Joined(sources[0].features, field, None, [])
    crs = _common_crs(sources)
    tables, own_fields, notes = _class_tables(sources, field)
    names = [Path(source.name).name for source in sources]
    names = names if len(set(names)) == len(names) else [source.name for source in sources]
    parts = []
    for source, name, table in zip(sources, names, tables, strict=True):
        shapes = source.features.geometry.to_crs(crs) if crs else source.features.geometry
        part = gpd.GeoDataFrame(table.reset_index(drop=True), geometry=shapes.to_numpy(), crs=crs)
        parts.append(part.set_axis([f"{name}:{number}" for number in source.features.index]))
    return Joined(pd.concat(parts), "class" if own_fields else field, own_fields, notes)


def _common_crs(sources: Sequence[VectorSource]) -> pyproj.CRS | None:
    unknown = [source.name for source in sources if source.features.crs is None]
    if unknown and (
        len(unknown) < len(sources) or len({_in_degrees(source.features) for source in sources}) > 1
    ):
        raise InputError(
            f"The CRS of {listed(unknown)} is not stated, and may not be that of the other labels. "
            f"Give it, as in {Option('labels.crs', 'EPSG:32617')}."
        )
    return sources[0].features.crs


def _class_tables(
    sources: Sequence[VectorSource], field: str | None
) -> tuple[list[pd.DataFrame], list[str | None] | None, list[str]]:
    """The fields that all sources share if the class is among them, or else one field, `class`, for each."""
    tables = [source.fields for source in sources]
    if lacking := [
        s.name
        for s, table in zip(sources, tables, strict=True)
        if field and not find_name(field, table)
    ]:
        raise InputError(
            f"There is no field {field!r} in {listed(lacking)}. Add it, or leave out {Option('field')}."
        )
    if not field and not any(map(holds_classes, tables)) and all(source.path for source in sources):
        stems = [Path(source.name).stem for source in sources]
        named = [
            pd.DataFrame({"class": stem}, table.index)
            for stem, table in zip(stems, tables, strict=True)
        ]
        return (
            named,
            [None] * len(sources),
            ["No file has a field of classes, so each file's name is its class."],
        )

    spellings = {column_key(name): name for table in reversed(tables) for name in table}
    alike = [table.rename(columns=lambda name: spellings[column_key(name)]) for table in tables]
    alike = [table.loc[:, ~table.columns.duplicated()] for table in alike]
    shared = [name for name in alike[0] if all(name in table for table in alike)]
    like_classes = any(is_class_like(name) for name in spellings.values())
    if (
        field
        or any(map(is_class_like, shared))
        or (not like_classes and any(holds_classes(t[shared]) for t in alike))
    ):
        return [table[shared] for table in alike], None, []

    if lacking := [
        source.name
        for source, table in zip(sources, tables, strict=True)
        if not holds_classes(table)
    ]:
        raise InputError(
            f"No field of {listed(lacking)} looks like classes, as in the other labels. Add one: class."
        )
    chosen = [
        choose_field(table, None, len(table), s.name)
        for s, table in zip(sources, tables, strict=True)
    ]
    found = ", ".join(
        f"{one.name!r} of {source.name}" for source, one in zip(sources, chosen, strict=True)
    )
    if len({one.column.integer for one in chosen}) > 1:
        raise InputError(
            f"Some labels have codes and others names: {found}. Give them all one kind of class field."
        )
    renamed = [
        table[[one.name]].set_axis(["class"], axis=1)
        for table, one in zip(tables, chosen, strict=True)
    ]
    return renamed, [one.name for one in chosen], [f"Classes come from the fields {found}."]


class Parts(NamedTuple):
    shapes: np.ndarray
    features: np.ndarray  # the position of each shape's feature, in rising order
    repaired: np.ndarray  # whether each feature was invalid


def split_features(geometry: np.ndarray) -> Parts:
    """The polygons, lines and points of each feature. A feature with nothing usable has no part."""
    shapes, features = _single_parts(geometry, np.arange(len(geometry)))
    corners, owners = shapely.get_coordinates(shapes, return_index=True)
    keep = np.ones(len(shapes), bool)
    keep[owners[~np.isfinite(corners).all(axis=1)]] = False
    shapes, features = shapely.force_2d(shapes[keep]), features[keep]

    rings = shapely.get_type_id(shapes) == shapely.GeometryType.LINEARRING
    shapes[rings] = [shapely.LineString(ring) for ring in shapes[rings]]
    invalid = ~shapely.is_valid(shapes)
    repaired = np.isin(
        np.arange(len(geometry)), features[invalid & (shapely.get_dimensions(shapes) == 2)]
    )
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return Parts(*_single_parts(shapes, features), repaired)


def _single_parts(shapes: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    while (
        shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT
    ).any():  # collections may nest
        shapes, owners = shapely.get_parts(shapes, return_index=True)
        features = features[owners]
    present = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    return shapes[present], features[present]
