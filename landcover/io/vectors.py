"""Reading a layer of features from any of the files that a GIS writes."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import geopandas as gpd
import pandas as pd

from landcover.core.names import find_name, listed, tidy
from landcover.errors import InputError, Option, ignoring
from landcover.io.input_files import SHAPEFILE_PARTS
from landcover.io.scp import with_scp_names
from landcover.io.tables.points import read_point_tables
from landcover.io.tables.reading import TABLE_SUFFIXES, zipped_tables

MAX_FEATURES = 2_000_000
MAX_UNPACKED_BYTES = 2 << 30
FOLDER_FIELD = "folder"
SHEET_FIELD = "sheet"
KML_SUFFIXES = (".kml", ".kmz")
ZIP_SUFFIXES = (
    ".zip",
    ".kmz",
    ".scp",
    ".scpx",
)  # GDAL's own reading of a KMZ loses the fields of a schema
_ZIPPED_SUFFIXES = (".shp", ".gpkg", ".geojson", ".kml", ".gpx", ".gdb")
_GPX_LAYERS = ("waypoints", "routes", "tracks")
# GDAL gives these fields to every KML layer. They say how to draw a feature, not what it is.
_KML_DISPLAY = (
    "timestamp",
    "begin",
    "end",
    "altitudeMode",
    "tessellate",
    "extrude",
    "visibility",
    "drawOrder",
    "icon",
)
# What pyogrio and GDAL say of faults that they mend, or that lie in values which labels do not use.
_HARMLESS = (
    r"Measured \(M\) geometry|Non closed ring|.* rings with invalid winding order|Several features with id"
    r"|Could not parse column|Error parsing datetimes"
)


class _Layer(NamedTuple):
    dataset: str
    name: str


def read_vector(
    path: Path, layer: str | None = None, remedy: str | None = None
) -> gpd.GeoDataFrame:
    """The features of one layer in two dimensions, indexed by feature id, or for a table by row number.

    `remedy` is the advice for a file of several layers, where --layer does not apply.
    """
    path = Path(path)
    if table_suffix(path):
        sheets = read_point_tables(path, layer)
        if len(sheets) > 1:
            remedy = (
                remedy
                or f"Choose one with {Option('layer')}, or give {Option('field', SHEET_FIELD)} if each is a class."
            )
            raise InputError(f"{path} has places on the sheets {listed(sheets)}. {remedy}")
        return next(iter(sheets.values()))
    with _reading(path):
        layers = _find_layers(path)
        chosen = find_name(layer, layers) if layer else next(iter(layers))
        if chosen is None:
            raise InputError(
                f"{path} has no layer {layer!r}, only {listed(layers)}. Choose one with {Option('layer')}."
            )
        # Beside waypoints, a GPS unit's track is only the way between them.
        if (
            not layer
            and len(layers) > 1
            and not (path.suffix.lower() == ".gpx" and chosen in _GPX_LAYERS)
        ):
            folders = (
                f", or give {Option('field', FOLDER_FIELD)} if each is a class"
                if path.suffix.lower() in KML_SUFFIXES
                else ""
            )
            remedy = remedy or f"Choose one with {Option('layer')}{folders}."
            raise InputError(f"{path} has the layers {listed(layers)}. {remedy}")
        features = _read_layer(layers[chosen], path)
        return with_scp_names(features, path) if path.suffix.lower() == ".scpx" else features


def table_suffix(path: Path) -> str | None:
    """The ending of the table that the file is, or that a zip with no layers holds. None for any other file."""
    if (suffix := path.suffix.lower()) != ".zip":
        return suffix if suffix in TABLE_SUFFIXES else None
    with _reading(path), zipfile.ZipFile(path) as archive:
        tables = [] if _zipped_datasets(path) else zipped_tables(archive)
    return tables[0].suffix.lower() if tables else None


def fields_of(features: gpd.GeoDataFrame) -> pd.DataFrame:
    """The columns other than the geometry, with their names as text."""
    return features.drop(columns=features.geometry.name).rename(columns=str)


def layer_name(path: Path, layer: str | None) -> str:
    """The exact name of the layer that `read_vector` has read."""
    with _reading(path):
        layers = _find_layers(path)
    return layers[(layer and find_name(layer, layers)) or next(iter(layers))].name


def read_folders(path: Path) -> gpd.GeoDataFrame:
    """All folders of a KML file as one layer, numbered from 1, with each feature's folder in a field."""
    with _reading(path):
        layers = [
            _read_layer(layer, path).assign(**{FOLDER_FIELD: name})
            for name, layer in _find_layers(path).items()
        ]
    features = pd.concat(layers, ignore_index=True)
    return features.set_axis(features.index + 1)


def read_all_sheets(path: Path) -> gpd.GeoDataFrame:
    """All sheets of a workbook as one layer, with each place's sheet in a field. A place is known as `sheet:row`."""
    sheets = read_point_tables(path)
    crs = next(iter(sheets.values())).crs
    if any((sheet.crs is None) != (crs is None) for sheet in sheets.values()):
        raise InputError(
            f"The sheets of {path} give their positions in different ways. Give them the same columns."
        )
    return pd.concat(
        (sheet.to_crs(crs) if crs else sheet)
        .assign(**{SHEET_FIELD: name})
        .set_axis([f"{name}:{row}" for row in sheet.index])
        for name, sheet in sheets.items()
    )


def read_dbf(path: Path) -> pd.DataFrame:
    import pyogrio

    return _with_sound_text(pyogrio.read_dataframe(path, read_geometry=False))


def vector_files(path: Path) -> list[Path]:
    """The file, and the others that belong to it if it is a shapefile."""
    if path.suffix.lower() not in SHAPEFILE_PARTS:
        return [path]
    return sorted(
        file
        for file in path.parent.iterdir()
        if file.stem == path.stem and file.suffix.lower() in SHAPEFILE_PARTS
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"{path} does not exist. Check its path.")
    try:
        if path.suffix.lower() in SHAPEFILE_PARTS:
            _check_shapefile(path)
        with ignoring(Warning, _HARMLESS):
            yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"The text in {path} is not UTF-8. Export it again with the encoding UTF-8."
        ) from error
    except (DataSourceError, DataLayerError, OSError, zipfile.BadZipFile) as error:
        cause = tidy(error).partition("; It might help")[0].rstrip(".")
        raise InputError(
            f"Cannot read {path} ({cause}). Give a whole GeoPackage, shapefile, GeoJSON, KML, GPX or table."
        ) from error


def _check_shapefile(path: Path) -> None:
    present = {file.suffix.lower(): file for file in vector_files(path)}
    if missing := [path.stem + part for part in (".shp", ".shx") if part not in present]:
        raise InputError(
            f"The shapefile {path} lacks {listed(missing)}. Keep all its files in one folder."
        )
    # GDAL would read the features past a cut as having no geometry. The header gives the length in 16-bit words.
    with present[".shp"].open("rb") as file:
        if present[".shp"].stat().st_size < 2 * int.from_bytes(file.read(28)[24:]):
            raise InputError(f"The shapefile {path} is cut short. Copy or export it again.")


def _find_layers(path: Path) -> dict[str, _Layer]:
    """The layers that have geometry, by the name that a user would give."""
    import pyogrio

    zipped = path.suffix.lower() in ZIP_SUFFIXES
    found = [
        _Layer(dataset, name)
        for dataset in (_zipped_datasets(path) if zipped else [str(path.absolute())])
        for name, geometry_type in pyogrio.list_layers(dataset)
        if geometry_type is not None
    ]
    if len(found) > 1:
        found = [
            layer
            for layer in found
            if pyogrio.read_info(layer.dataset, layer=layer.name, force_feature_count=True)[
                "features"
            ]
        ] or found
    if not found:
        raise InputError(
            f"{path} has no layer of polygons, lines or points. Give a file that has one."
        )
    names = [layer.name for layer in found]
    return {
        layer.name if names.count(layer.name) == 1 else layer.dataset.partition("}/")[2]: layer
        for layer in found
    }


def _zipped_datasets(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB. Zip one layer only."
        )
    names = [PurePosixPath(member.filename) for member in members]
    names += [name.parent for name in names if name.suffix == ".gdbtable"]
    return [
        f"/vsizip/{{{path.absolute()}}}/{name}"
        for name in dict.fromkeys(names)
        if name.suffix.lower() in _ZIPPED_SUFFIXES
        and not name.name.startswith("._")  # macOS adds those
    ]


def _read_layer(layer: _Layer, path: Path) -> gpd.GeoDataFrame:
    import pyogrio

    info = pyogrio.read_info(layer.dataset, layer=layer.name, force_feature_count=True)
    if info["features"] > MAX_FEATURES:
        raise InputError(
            f"{path} has {info['features']:,} features, past the limit of {MAX_FEATURES:,}. Keep fewer."
        )
    features = pyogrio.read_dataframe(
        layer.dataset, layer=layer.name, fid_as_index=True, force_2d=True, on_invalid="fix"
    )
    if features.crs and features.crs.name.startswith(
        "Undefined"
    ):  # a GeoPackage's way to state none
        features = features.set_crs(None, allow_override=True)
    if "KML" in info["driver"]:
        # GDAL gives the name `id` to a placemark's XML attribute, and calls the file's own field `id2`.
        # With no schema, it still puts that field's values in `id`.
        if list(features.columns[:2]) == ["id", "Name"] and (
            own := find_name("id2", features.columns)
        ):
            values, placemarks = features.pop(own), features.pop("id")
            features[own[:-1]] = values if values.notna().any() else placemarks
        return features.drop(columns=list(_KML_DISPLAY), errors="ignore")
    return _with_sound_text(features) if info["driver"] == "ESRI Shapefile" else features


def _with_sound_text(table: Any) -> Any:
    """A dBase file that states no encoding, or the wrong one, is read as Latin-1, though most are UTF-8."""
    from ftfy import fix_encoding

    for name in table.columns[
        [pd.api.types.infer_dtype(table[name]) == "string" for name in table]
    ]:
        texts = list(table[name].dropna().unique())
        mended = fix_encoding("\0".join(texts)).split(
            "\0"
        )  # together, since one short word gives little to go by
        table[name] = table[name].map(dict(zip(texts, mended, strict=False)))
    return table.rename(columns=fix_encoding)
