"""Reading a layer of features from any of the files that a GIS writes."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import geopandas as gpd
import pandas as pd

from landcover.core.names import find_name, listed, tidy
from landcover.errors import InputError, Option, ignoring

MAX_FEATURES = 2_000_000
MAX_UNPACKED_BYTES = 2 << 30
FOLDER_FIELD = "folder"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
KML_SUFFIXES = (".kml", ".kmz")
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_ZIPPED_SUFFIXES = (".shp", ".gpkg", ".geojson", ".kml")
# GDAL gives these fields to every KML layer. They say how to draw a feature, not what it is.
_KML_DISPLAY = ("timestamp", "begin", "end", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")
# What pyogrio and GDAL say of faults that they mend, or that lie in values which labels do not use.
_HARMLESS = (
    r"Measured \(M\) geometry|Non closed ring|.* rings with invalid winding order|Several features with id"
    r"|Could not parse column|Error parsing datetimes"
)


class _Layer(NamedTuple):
    dataset: str
    name: str


def read_vector(path: Path, layer: str | None = None, remedy: str | None = None) -> gpd.GeoDataFrame:
    """The features of one layer in two dimensions, indexed by feature id, or for a CSV by row number.

    `remedy` is the advice for a file of several layers, where --layer does not apply.
    """
    path = Path(path)
    if path.suffix.lower() in TABLE_SUFFIXES:
        from landcover.io.tables.points import read_point_table

        return read_point_table(path)
    with _reading(path):
        layers = _find_layers(path)
        chosen = find_name(layer, layers) if layer else next(iter(layers))
        if chosen is None:
            raise InputError(
                f"{path} has no layer {layer!r}, only {listed(layers)}. Choose one with {Option('layer')}."
            )
        if not layer and len(layers) > 1:
            folders = (
                f", or give {Option('field', FOLDER_FIELD)} if each is a class"
                if path.suffix.lower() in KML_SUFFIXES
                else ""
            )
            remedy = remedy or f"Choose one with {Option('layer')}{folders}."
            raise InputError(f"{path} has the layers {listed(layers)}. {remedy}")
        return _read_layer(layers[chosen], path)


def layer_name(path: Path, layer: str | None) -> str:
    """The exact name of the layer that `read_vector` has read."""
    with _reading(path):
        layers = _find_layers(path)
    return layers[(layer and find_name(layer, layers)) or next(iter(layers))].name


def read_folders(path: Path) -> gpd.GeoDataFrame:
    """All folders of a KML file as one layer, numbered from 1, with each feature's folder in a field."""
    with _reading(path):
        layers = [_read_layer(layer, path).assign(**{FOLDER_FIELD: name}) for name, layer in _find_layers(path).items()]
    features = pd.concat(layers, ignore_index=True)
    return features.set_axis(features.index + 1)


def vector_files(path: Path) -> list[Path]:
    """The file, and the others that belong to it if it is a shapefile."""
    if path.suffix.lower() not in _SHAPEFILE_PARTS:
        return [path]
    return sorted(
        file for file in path.parent.iterdir() if file.stem == path.stem and file.suffix.lower() in _SHAPEFILE_PARTS
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"{path} does not exist. Check its path.")
    try:
        if path.suffix.lower() in _SHAPEFILE_PARTS:
            _check_shapefile(path)
        with ignoring(Warning, _HARMLESS):
            yield
    except UnicodeDecodeError as error:
        raise InputError(f"The text in {path} is not UTF-8. Export it again with the encoding UTF-8.") from error
    except (DataSourceError, DataLayerError, OSError, zipfile.BadZipFile) as error:
        cause = tidy(error).partition("; It might help")[0].rstrip(".")
        raise InputError(
            f"Cannot read {path} ({cause}). Give a whole GeoPackage, shapefile, GeoJSON, KML or CSV file."
        ) from error


def _check_shapefile(path: Path) -> None:
    present = {file.suffix.lower(): file for file in vector_files(path)}
    if missing := [path.stem + part for part in (".shp", ".shx") if part not in present]:
        raise InputError(f"The shapefile {path} lacks {listed(missing)}. Keep all its files in one folder.")
    # GDAL would read the features past a cut as having no geometry. The header gives the length in 16-bit words.
    with present[".shp"].open("rb") as file:
        if present[".shp"].stat().st_size < 2 * int.from_bytes(file.read(28)[24:]):
            raise InputError(f"The shapefile {path} is cut short. Copy or export it again.")


def _find_layers(path: Path) -> dict[str, _Layer]:
    """The layers that have geometry, by the name that a user would give."""
    import pyogrio

    zipped = path.suffix.lower() in (".zip", ".kmz")  # GDAL's own reading of a KMZ loses the fields of a schema
    found = [
        _Layer(dataset, name)
        for dataset in (_zipped_datasets(path) if zipped else [str(path.absolute())])
        for name, geometry_type in pyogrio.list_layers(dataset)
        if geometry_type is not None
    ]
    if len(found) > 1:
        found = [layer for layer in found if pyogrio.read_info(layer.dataset, layer=layer.name)["features"]] or found
    if not found:
        raise InputError(f"{path} has no layer of polygons, lines or points. Give a file that has one.")
    names = [layer.name for layer in found]
    return {layer.name if names.count(layer.name) == 1 else layer.dataset.partition("}/")[2]: layer for layer in found}


def _zipped_datasets(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB. Zip one layer only.")
    names = [PurePosixPath(member.filename) for member in members]
    return [
        f"/vsizip/{{{path.absolute()}}}/{name}"
        for name in names
        if name.suffix.lower() in _ZIPPED_SUFFIXES and not name.name.startswith("._")  # macOS adds those
    ]


def _read_layer(layer: _Layer, path: Path) -> gpd.GeoDataFrame:
    import pyogrio

    info = pyogrio.read_info(layer.dataset, layer=layer.name, force_feature_count=True)
    if info["features"] > MAX_FEATURES:
        raise InputError(f"{path} has {info['features']:,} features, past the limit of {MAX_FEATURES:,}. Keep fewer.")
    features = pyogrio.read_dataframe(
        layer.dataset, layer=layer.name, fid_as_index=True, force_2d=True, on_invalid="fix"
    )
    if features.crs and features.crs.name.startswith("Undefined"):  # a GeoPackage's way to state none
        features = features.set_crs(None, allow_override=True)
    return features.drop(columns=list(_KML_DISPLAY), errors="ignore") if "KML" in info["driver"] else features
