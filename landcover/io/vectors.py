"""Reading a layer of features from any file that a GIS writes, or from a table of positions.

A path may name its layer, as in `districts.gpkg|layername=level2`.
"""

from __future__ import annotations

import zipfile
from itertools import chain
from pathlib import Path

import geopandas as gpd
import pandas as pd

from landcover.core.names import find_name, listed
from landcover.errors import InputError, Option
from landcover.io.input_files import SHAPEFILE_PARTS
from landcover.io.layer_paths import split_layer, with_layer
from landcover.io.scp import with_scp_names
from landcover.io.tables.points import read_point_tables
from landcover.io.tables.reading import TABLE_SUFFIXES, zipped_tables
from landcover.io.vector_layers import (
    Layer,
    find_layers,
    read_layer,
    reading,
    shapefile_parts,
    with_mended_text,
    zipped_datasets,
)

FOLDER_FIELD = "folder"
SHEET_FIELD = "sheet"
KML_SUFFIXES = (".kml", ".kmz")
_GPX_LAYERS = ("waypoints", "routes", "tracks")


def read_vector(
    path: Path, layer: str | None = None, *, are_labels: bool = True
) -> gpd.GeoDataFrame:
    """Return one layer's features in two dimensions, indexed by feature id or by a table's row.

    A layer that the path names goes before `layer`. If the file has several and none is chosen,
    the message tells how to choose, with the options that only labels have if `are_labels`.
    """
    file, layer = _file_and_layer(Path(path), layer)
    if table_suffix(file):
        sheets = read_point_tables(file, layer)
        if len(sheets) > 1:
            remedy = _how_to_choose(file, list(sheets), are_labels, SHEET_FIELD)
            raise InputError(f"{file} has places on the sheets {listed(sheets)}. {remedy}")
        return next(iter(sheets.values()))
    with reading(file):
        features = read_layer(_choose_layer(file, layer, are_labels), file)
        if file.suffix.lower() == ".scpx":
            return with_scp_names(features, file)
        return features


def _file_and_layer(path: Path, layer: str | None) -> tuple[Path, str | None]:
    file, layer_in_path = split_layer(path)
    has_other_parts = "|" in (layer_in_path or "") or ("|" in file.name and not file.exists())
    if has_other_parts:
        raise InputError(
            f"Cannot read {path}: only |layername=NAME may follow the name of a file. "
            "To use some of a layer's features, save them in a file of their own."
        )
    return file, layer_in_path or layer


def _choose_layer(file: Path, wanted: str | None, are_labels: bool = True) -> Layer:
    layers = find_layers(file)
    names = list(layers)
    if wanted:
        name = find_name(wanted, names)
        if name is None:
            remedy = _how_to_choose(file, names, are_labels)
            raise InputError(f"{file} has no layer {wanted!r}, only {listed(names)}. {remedy}")
        return layers[name]
    # Beside waypoints, the track of a GPS unit is only the way between them.
    is_gps_file = file.suffix.lower() == ".gpx" and names[0] in _GPX_LAYERS
    if len(names) > 1 and not is_gps_file:
        class_field = FOLDER_FIELD if file.suffix.lower() in KML_SUFFIXES else None
        remedy = _how_to_choose(file, names, are_labels, class_field)
        raise InputError(f"{file} has the layers {listed(names)}. {remedy}")
    return layers[names[0]]


def _how_to_choose(
    file: Path, layers: list[str], are_labels: bool, class_field: str | None = None
) -> str:
    example = f'"{with_layer(file, layers[0])}"'
    if not are_labels:
        return f"Name one, as in {example}."
    remedy = f"Choose one with {Option('layer')}, or as in {example}."
    if class_field:
        remedy += f" If each is a class, give {Option('field', class_field)}."
    return remedy


def layer_with_field(path: Path, field: str) -> str | None:
    """Return the layer to read for a field, in a file of several layers.

    It is the only layer that has the field. GADM repeats the names of provinces in its layers of
    districts, so layers that only subdivide another are passed over. The result is None if the
    path names its layer, if there is only one, or if the field does not settle the choice.
    """
    file, layer_in_path = _file_and_layer(path, None)
    if layer_in_path or table_suffix(file):
        return None
    with reading(file):
        layers = find_layers(file)
        if len(layers) == 1:
            return None
        fields = {name: layer.field_names() for name, layer in layers.items()}
        values = {}
        for name, layer in layers.items():
            if spelling := find_name(field, fields[name]):
                values[name] = layer.values_of(spelling)
    if not values:
        raise InputError(
            f"No layer of {file} has a field {field!r}. Its layers are {listed(layers)}, with the "
            f"fields {listed(dict.fromkeys(chain(*fields.values())), 40)}."
        )
    coarsest, *others = sorted(values, key=lambda name: len(values[name]))

    def subdivides_coarsest(name: str) -> bool:
        has_more_features = len(values[name]) > len(values[coarsest])
        has_further_fields = not set(fields[name]) <= set(fields[coarsest])
        has_same_values = values[name].dropna().isin(values[coarsest]).all()
        return has_more_features and has_further_fields and has_same_values

    return coarsest if all(map(subdivides_coarsest, others)) else None


def table_suffix(file: Path) -> str | None:
    """Return the ending of a table, also of one in a zip with no layers. None for other files."""
    suffix = file.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return suffix
    if suffix != ".zip":
        return None
    with reading(file), zipfile.ZipFile(file) as archive:
        tables = [] if zipped_datasets(file) else zipped_tables(archive)
    return tables[0].suffix.lower() if tables else None


def fields_of(features: gpd.GeoDataFrame) -> pd.DataFrame:
    """Return the columns other than the geometry, with their names as text."""
    return features.drop(columns=features.geometry.name).rename(columns=str)


def layer_name(file: Path, layer: str | None) -> str:
    """Return the exact name of the layer that `read_vector` reads."""
    with reading(file):
        return _choose_layer(file, layer).name


def read_folders(file: Path) -> gpd.GeoDataFrame:
    """Return all folders of a KML file as one layer, numbered from 1, with a field `folder`."""
    with reading(file):
        folders = [
            read_layer(layer, file).assign(**{FOLDER_FIELD: name})
            for name, layer in find_layers(file).items()
        ]
    features = pd.concat(folders, ignore_index=True)
    return features.set_axis(features.index + 1)


def read_all_sheets(file: Path) -> gpd.GeoDataFrame:
    """Return all sheets of a workbook as one layer, indexed `sheet:row`, with a field `sheet`."""
    sheets = read_point_tables(file)
    crs = next(iter(sheets.values())).crs
    if any((sheet.crs is None) != (crs is None) for sheet in sheets.values()):
        raise InputError(
            f"The sheets of {file} give their positions in different ways. "
            "Give them the same columns."
        )
    parts = []
    for name, sheet in sheets.items():
        part = sheet.to_crs(crs) if crs else sheet
        part = part.assign(**{SHEET_FIELD: name})
        parts.append(part.set_axis([f"{name}:{row}" for row in sheet.index]))
    return pd.concat(parts)


def read_dbf(file: Path) -> pd.DataFrame:
    """Read a dBase table, such as the attribute table of an ArcGIS raster."""
    import pyogrio

    return with_mended_text(pyogrio.read_dataframe(file, read_geometry=False))


def vector_files(path: Path) -> list[Path]:
    """Return the file of a layer, and the others that belong to it if it is a shapefile."""
    file = split_layer(path).file
    if file.suffix.lower() in SHAPEFILE_PARTS and file.exists():
        return shapefile_parts(file)
    return [file]
