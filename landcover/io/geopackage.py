"""Writing GeoPackage layers that QGIS opens with their style."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element

import pyarrow as pa
from rasterio.crs import CRS

from landcover.errors import ignoring
from landcover.io.maps.geotiff import INCOMPLETE
from landcover.io.outputs import replacing
from landcover.io.qgis.styles import qml

GEOMETRY = "geometry"
_LAYERS = "SELECT table_name, description FROM gpkg_contents WHERE table_name != 'layer_styles'"


@contextmanager
def writing_geopackage(path: Path) -> Iterator[Path]:
    """Yield a scratch path for `add_layer`, which replaces `path` once it is whole."""
    from pyogrio.errors import DataLayerError, DataSourceError

    with replacing(path) as scratch:
        try:
            yield scratch
        except (DataLayerError, DataSourceError) as error:
            raise OSError(INCOMPLETE) from error
    # SQLite would apply the journal of an earlier file of this name to the new one.
    for ending in ("-wal", "-shm"):
        path.with_name(path.name + ending).unlink(missing_ok=True)


def seal(path: Path) -> None:
    """Record what the layers hold, so that an edit can be told later."""
    try:
        with closing(sqlite3.connect(path)) as database, database:
            for table, digest in _digests(database).items():
                database.execute(
                    "UPDATE gpkg_contents SET description = ? WHERE table_name = ?", (digest, table)
                )
    except sqlite3.Error as error:
        raise OSError(INCOMPLETE) from error


def is_untouched(path: Path) -> bool:
    """Tell whether the layers are as they were sealed.

    SQLite also sees the edits that an open QGIS has saved only to its journal.
    """
    try:
        with closing(sqlite3.connect(path)) as database:
            sealed = dict(database.execute(_LAYERS))
            return bool(sealed) and sealed == _digests(database)
    except sqlite3.Error:
        return False


def _digests(database: sqlite3.Connection) -> dict[str, str]:
    digests = {}
    for table, _ in database.execute(_LAYERS).fetchall():
        digest = hashlib.sha256()
        escaped = table.replace('"', '""')
        for row in database.execute(f'SELECT * FROM "{escaped}" ORDER BY rowid'):
            digest.update(repr(row).encode())
        digests[table] = f"Written by landcover: {digest.hexdigest()[:16]}"
    return digests


def add_layer(
    path: Path,
    name: str,
    rows: pa.Table | pa.RecordBatchReader,
    kind: str,
    crs: CRS | None,
    *style: Element,
) -> None:
    """Add a layer to a GeoPackage, with any elements of a QGIS style.

    `rows` has WKB in its column GEOMETRY, of a `kind` such as "Polygon".
    """
    import pyogrio

    with ignoring(UserWarning, "'crs' was not provided"):
        pyogrio.write_arrow(
            rows,
            path,
            layer=name,
            driver="GPKG",
            geometry_name=GEOMETRY,
            geometry_type=kind,
            crs=crs.to_wkt() if crs else None,
            dataset_options={"VERSION": "1.2"},  # older QGIS warns of anything newer
            layer_options={"GEOMETRY_NAME": GEOMETRY},
        )
    # GDAL builds the spatial index last, while it closes the file, and may not report a failure.
    if not pyogrio.read_info(path, layer=name)["capabilities"]["fast_spatial_filter"]:
        raise OSError(INCOMPLETE)
    if style:
        _add_style(path, name, qml(*style))


def _add_style(path: Path, layer: str, style: str) -> None:
    """Make a style the default of a layer, in the table where QGIS keeps styles."""
    import pyogrio

    entry = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": GEOMETRY,
        "styleName": layer,
        "styleQML": style,
        "styleSLD": "",
        "useAsDefault": True,
        "description": "",
        "owner": "",
        "ui": "",
        # QGIS sorts by the time, and fails without it.
        "update_time": datetime.now(UTC).replace(microsecond=0),
    }
    pyogrio.write_arrow(
        pa.Table.from_pylist([entry]), path, layer="layer_styles", driver="GPKG", append=True
    )
