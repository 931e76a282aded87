"""Reading the files and GeoDataFrames that labels come from."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import pandas as pd
import pyproj

from landcover.config.sections import LabelSettings
from landcover.core.names import name_key
from landcover.errors import InputError
from landcover.io import vectors
from landcover.io.geopackage import is_untouched
from landcover.io.labels.sample_points import points_layer
from landcover.io.labels.suggestion_file import suggestion_layers
from landcover.io.layer_paths import split_layer
from landcover.io.polygons import states_crs
from landcover.io.tables.workbooks import WORKBOOK_SUFFIXES
from landcover.io.vector_layers import ZIP_SUFFIXES

_ONE_LAYER_SUFFIXES = (".shp", ".geojson", ".json", ".fgb")
_IN_FOLDERS = (
    ".shp",
    ".gpkg",
    ".geojson",
    ".fgb",
    ".gpx",
    ".kml",
    ".csv",
    ".tsv",
    *ZIP_SUFFIXES,
    *WORKBOOK_SUFFIXES,
)


class VectorSource(NamedTuple):
    """One layer of labels."""

    path: Path | None  # of the file, or None for a table in memory
    name: str  # for messages
    layer: str | None  # as the user chose it
    features: gpd.GeoDataFrame  # whose CRS is None if it is not known

    @property
    def fields(self) -> pd.DataFrame:
        return vectors.fields_of(self.features)


def read_sources(
    given: Sequence[Path | gpd.GeoDataFrame], settings: LabelSettings, crs: pyproj.CRS | None
) -> list[VectorSource]:
    """Read each table, each file, and each file in a folder. `crs` is for those that state none."""
    sources = []
    seen = set()
    for number, item in enumerate(given, start=1):
        if not isinstance(item, Path):
            sources.append(_from_memory(item, f"table {number}", crs))
            continue
        for path in label_files(item):
            file, layer = split_layer(path)
            # Among several files, --layer is meant for those that can have several layers.
            is_one_of_several = len(given) > 1 or path != item
            if not (settings.layer and is_one_of_several and _has_one_layer(file)):
                layer = layer or settings.layer
            if (file.resolve(), layer) not in seen:
                seen.add((file.resolve(), layer))
                features = _with_known_crs(_read_file(file, layer, settings.field, crs), crs)
                sources.append(VectorSource(file, str(path), layer, features))
    return sources


def _has_one_layer(file: Path) -> bool:
    """Tell whether a file is of a kind that has no layer to choose, as suggested points are."""
    if file.suffix.lower() in _ONE_LAYER_SUFFIXES:
        return True
    return suggestion_layers(file) == [points_layer(file)]


def label_files(path: Path) -> list[Path]:
    """Return the path itself, or the files of labels in it if it is a folder."""
    if not path.is_dir() or path.suffix.lower() == ".gdb":
        return [path]
    files = [
        file
        for file in sorted(path.iterdir())
        if file.suffix.lower() in _IN_FOLDERS and not file.name.startswith((".", "~"))
    ]
    # The copy of the labels that --qgis writes may lie among them.
    files = [file for file in files if not (file.suffix == ".gpkg" and is_untouched(file))]
    if not files:
        raise InputError(
            f"The folder {path} holds no GeoPackage, shapefile, GeoJSON, KML, GPX or table. "
            "Give one that does."
        )
    return files


def _from_memory(features: gpd.GeoDataFrame, name: str, crs: pyproj.CRS | None) -> VectorSource:
    if getattr(features, "active_geometry_name", None) is None:
        raise InputError("The labels have no geometry. Give the path of a file, or a GeoDataFrame.")
    return VectorSource(path=None, name=name, layer=None, features=_with_known_crs(features, crs))


def _read_file(
    file: Path, layer: str | None, field: str | None, crs: pyproj.CRS | None
) -> gpd.GeoDataFrame:
    table_suffix = vectors.table_suffix(file)
    is_kml = file.suffix.lower() in vectors.KML_SUFFIXES
    if is_kml and name_key(field) == vectors.FOLDER_FIELD and not layer:
        return vectors.read_folders(file)
    if table_suffix in WORKBOOK_SUFFIXES and name_key(field) == vectors.SHEET_FIELD and not layer:
        features = vectors.read_all_sheets(file)
    else:
        features = vectors.read_vector(file, layer)
    # Neither lon and lat nor a UTM zone states a datum, so the user's CRS goes first.
    if table_suffix and crs and features.crs and crs.is_geographic == features.crs.is_geographic:
        return features.set_crs(crs, allow_override=True)
    return features


def _with_known_crs(features: gpd.GeoDataFrame, crs: pyproj.CRS | None) -> gpd.GeoDataFrame:
    if states_crs(features.geometry):
        return features
    return features.set_crs(crs, allow_override=True)
