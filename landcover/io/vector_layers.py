"""Finding and reading the layers of a vector file through GDAL, also inside a zip."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import geopandas as gpd
import pandas as pd

from landcover.core.names import find_name, listed, tidy
from landcover.errors import InputError, ignoring
from landcover.io.input_files import SHAPEFILE_PARTS

MAX_FEATURES = 2_000_000
MAX_UNPACKED_BYTES = 2 << 30
# A KMZ is opened as a zip, since GDAL's own reading of it loses the fields of a schema.
ZIP_SUFFIXES = (".zip", ".kmz", ".scp", ".scpx")
_ZIPPED_SUFFIXES = (".shp", ".gpkg", ".geojson", ".kml", ".gpx", ".gdb")
# GDAL gives these fields to every KML layer. They say how to draw a feature, not what it is.
_KML_DISPLAY_FIELDS = (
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
# Warnings on faults that GDAL mends, or that lie in values which labels do not use.
_HARMLESS_WARNINGS = (
    r"Measured \(M\) geometry|Non closed ring|.* rings with invalid winding order"
    r"|Several features with id|Could not parse column|Error parsing datetimes"
)


class Layer(NamedTuple):
    """A layer as GDAL addresses it."""

    dataset: str
    name: str

    def field_names(self) -> list[str]:
        import pyogrio

        return list(pyogrio.read_info(self.dataset, layer=self.name)["fields"])

    def feature_count(self) -> int:
        import pyogrio

        info = pyogrio.read_info(self.dataset, layer=self.name, force_feature_count=True)
        return int(info["features"])

    def values_of(self, field: str) -> pd.Series:
        """Read one field, without the geometry."""
        import pyogrio

        table = pyogrio.read_dataframe(
            self.dataset, layer=self.name, columns=[field], read_geometry=False
        )
        return table[field]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Check that a vector file is whole, and turn failures to read it into messages."""
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"{path} does not exist. Check its path.")
    try:
        if path.suffix.lower() in SHAPEFILE_PARTS:
            _check_shapefile(path)
        with ignoring(Warning, _HARMLESS_WARNINGS):
            yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"The text in {path} is not UTF-8. Export it again with the encoding UTF-8."
        ) from error
    except (DataSourceError, DataLayerError, OSError, zipfile.BadZipFile) as error:
        cause = tidy(error).partition("; It might help")[0].rstrip(".")
        raise InputError(
            f"Cannot read {path} ({cause}). "
            "Give a whole GeoPackage, shapefile, GeoJSON, KML, GPX or table."
        ) from error


def shapefile_parts(path: Path) -> list[Path]:
    """Return the files on disk that make up a shapefile."""
    return sorted(
        file
        for file in path.parent.iterdir()
        if file.stem == path.stem and file.suffix.lower() in SHAPEFILE_PARTS
    )


def _check_shapefile(path: Path) -> None:
    parts = {file.suffix.lower(): file for file in shapefile_parts(path)}
    missing = [path.stem + suffix for suffix in (".shp", ".shx") if suffix not in parts]
    if missing:
        raise InputError(
            f"The shapefile {path} lacks {listed(missing)}. Keep all its files in one folder."
        )
    # GDAL would read the features past a cut as having no geometry.
    with parts[".shp"].open("rb") as file:
        header = file.read(28)
    stated_bytes = 2 * int.from_bytes(header[24:])  # The header counts 16-bit words.
    if parts[".shp"].stat().st_size < stated_bytes:
        raise InputError(f"The shapefile {path} is cut short. Copy or export it again.")


def find_layers(path: Path) -> dict[str, Layer]:
    """Return the layers that have geometry, by the name that a user would give.

    Empty layers are left out, unless all are empty.
    """
    import pyogrio

    is_zip = path.suffix.lower() in ZIP_SUFFIXES
    datasets = zipped_datasets(path) if is_zip else [str(path.absolute())]
    layers = [
        Layer(dataset, name)
        for dataset in datasets
        for name, geometry_type in pyogrio.list_layers(dataset)
        if geometry_type is not None
    ]
    if not layers:
        raise InputError(
            f"{path} has no layer of polygons, lines or points. Give a file that has one."
        )
    if len(layers) > 1:
        layers = [layer for layer in layers if layer.feature_count()] or layers
    names = [layer.name for layer in layers]
    by_name = {}
    for layer in layers:
        path_in_zip = layer.dataset.partition("}/")[2]
        by_name[layer.name if names.count(layer.name) == 1 else path_in_zip] = layer
    return by_name


def zipped_datasets(path: Path) -> list[str]:
    """Return GDAL's address of each vector file in a zip."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB. "
            "Zip one layer only."
        )
    names = [PurePosixPath(member.filename) for member in members]
    names += [name.parent for name in names if name.suffix == ".gdbtable"]
    return [
        f"/vsizip/{{{path.absolute()}}}/{name}"
        for name in dict.fromkeys(names)
        # macOS adds a file that begins with ._ for each real one.
        if name.suffix.lower() in _ZIPPED_SUFFIXES and not name.name.startswith("._")
    ]


def read_layer(layer: Layer, path: Path) -> gpd.GeoDataFrame:
    """Return the features of a layer in two dimensions, indexed by feature id."""
    import pyogrio

    info = pyogrio.read_info(layer.dataset, layer=layer.name, force_feature_count=True)
    if info["features"] > MAX_FEATURES:
        raise InputError(
            f"{path} has {info['features']:,} features, past the limit of {MAX_FEATURES:,}. "
            "Keep fewer."
        )
    features = pyogrio.read_dataframe(
        layer.dataset, layer=layer.name, fid_as_index=True, force_2d=True, on_invalid="fix"
    )
    # This is how a GeoPackage says that it has no CRS.
    if features.crs and features.crs.name.startswith("Undefined"):
        features = features.set_crs(None, allow_override=True)
    if "KML" in info["driver"]:
        return _with_kml_fields(features)
    if info["driver"] == "ESRI Shapefile":
        return with_mended_text(features)
    return features


def _with_kml_fields(features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return the features with the fields that the file has, and not those that GDAL adds.

    GDAL gives the name `id` to a placemark's XML attribute, and calls the file's own field `id2`.
    If the file has no schema, GDAL still puts that field's values in `id`.
    """
    if list(features.columns[:2]) == ["id", "Name"]:
        renamed = find_name("id2", features.columns)
        if renamed:
            values = features.pop(renamed)
            placemark_ids = features.pop("id")
            features[renamed.removesuffix("2")] = values if values.notna().any() else placemark_ids
    return features.drop(columns=list(_KML_DISPLAY_FIELDS), errors="ignore")


def with_mended_text(table: pd.DataFrame) -> pd.DataFrame:
    """Mend the text of a dBase table. GDAL reads it as Latin-1 unless told, but most are UTF-8."""
    from ftfy import fix_encoding

    for name in table.columns:
        if pd.api.types.infer_dtype(table[name]) == "string":
            texts = list(table[name].dropna().unique())
            # They are mended together, since one short word gives ftfy little evidence.
            mended = fix_encoding("\0".join(texts)).split("\0")
            table[name] = table[name].map(dict(zip(texts, mended, strict=False)))
    return table.rename(columns=fix_encoding)
