"""Tables of objects, with or without their outlines, written a tile at a time."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.errors import OutputError
from landcover.io.geopackage import GEOMETRY, add_layer, writing_geopackage
from landcover.io.outputs import as_text, replacing
from landcover.io.qgis.styles import object_style

LAYER = "objects"

WriteObjects = Callable[[Mapping[str, np.ndarray], np.ndarray | None], None]


def outline_objects(labels: np.ndarray, window: Window, grid: Grid) -> np.ndarray:
    """Return a polygon for each object, in the CRS of `grid`.

    `labels` covers `window`. Its objects are 4-connected and numbered from 0, and -1 is no object.
    """
    from landcover.io.maps.outlines import trace_rings

    if labels.shape != window.shape:
        raise ValueError(f"labels must have the window's shape {window.shape}, got {labels.shape}.")
    padded = np.pad(labels.astype(np.int32, order="C"), 1, constant_values=-1)
    unlabelled = np.count_nonzero(padded < 0)
    order = np.argsort(padded, axis=None, kind="stable")[unlabelled:]
    if not len(order):
        return np.empty(0, object)
    corners, rings, objects = trace_rings(padded, order)
    if (np.diff(objects) <= 0).any():
        raise ValueError("labels must use every number from 0 to their largest.")
    # Whole-grid indices give a corner the very same coordinates in every tile.
    cols = corners[:, 0] + (window.left - 1.0)
    rows = corners[:, 1] + (window.top - 1.0)
    x, y = grid.transform * (cols, rows)
    return shapely.from_ragged_array(
        shapely.GeometryType.POLYGON, np.column_stack([x, y]), (rings, objects)
    )


def check_format(path: Path) -> None:
    """Refuse a path whose ending names no format for objects."""
    if path.suffix.lower() not in _FORMATS:
        raise OutputError(
            f"Cannot write objects to {path}. End its name in one of {', '.join(_FORMATS)}."
        )


@contextmanager
def writing_objects(path: Path, grid: Grid, legend: Legend | None = None) -> Iterator[WriteObjects]:
    """Open a table of objects, and yield `write(columns, outlines)`.

    Every call gives the same columns. They hold numbers, or objects that are str or None. A
    GeoPackage needs outlines, and with a `legend` it is styled by the column `class_code`. Parquet
    keeps any outlines as GeoParquet, and CSV leaves them out.
    """
    check_format(path)
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        writer = None  # it is opened with the first rows, which give the schema
        schema = None

        def write(columns: Mapping[str, np.ndarray], outlines: np.ndarray | None = None) -> None:
            nonlocal writer, schema
            table = _as_table(columns, outlines, for_csv=suffix == ".csv")
            if writer is None:
                schema = table.schema
                writer = stack.enter_context(_FORMATS[suffix](path, schema, grid, legend))
            if table.num_rows:
                writer.write_table(table.cast(schema))

        yield write
        if writer is None:
            names = ["object", "class_code"] if legend else ["object"]
            write(dict.fromkeys(names, np.empty(0, np.int64)), np.empty(0, object))


def _as_table(
    columns: Mapping[str, np.ndarray], outlines: np.ndarray | None, for_csv: bool
) -> pa.Table:
    arrays = {}
    for name, values in columns.items():
        is_text = values.dtype.kind in "OU"
        array = pa.array(values, pa.string() if is_text else None, from_pandas=True)
        if is_text and for_csv:
            words = array.dictionary_encode()
            escaped = pa.array(map(as_text, words.dictionary.to_pylist()), pa.string())
            array = escaped.take(words.indices)
        arrays[as_text(name) if for_csv else name] = array
    if outlines is not None and not for_csv:
        arrays[GEOMETRY] = pa.array(shapely.to_wkb(outlines), pa.binary())
    return pa.table(arrays)


@contextmanager
def _csv(path: Path, schema: pa.Schema, grid: Grid, legend: Legend | None) -> Iterator[Any]:
    from pyarrow.csv import CSVWriter

    with (
        replacing(path) as scratch,
        pa.OSFile(str(scratch), "wb") as file,
        CSVWriter(file, schema) as writer,
    ):
        yield writer


@contextmanager
def _parquet(path: Path, schema: pa.Schema, grid: Grid, legend: Legend | None) -> Iterator[Any]:
    from pyarrow.parquet import ParquetWriter

    if GEOMETRY in schema.names:
        crs = grid.crs.to_dict(projjson=True) if grid.crs else None
        column = {"encoding": "WKB", "geometry_types": ["Polygon"], "crs": crs}
        geo = {"version": "1.0.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: column}}
        schema = schema.with_metadata({"geo": json.dumps(geo)})
    text = [column.name for column in schema if column.type == pa.string()]
    with replacing(path) as scratch, ParquetWriter(scratch, schema, use_dictionary=text) as writer:
        yield writer


@contextmanager
def _geopackage(path: Path, schema: pa.Schema, grid: Grid, legend: Legend | None) -> Iterator[Any]:
    with writing_geopackage(path) as scratch:
        # Appending would grow the spatial index row by row. So the rows wait in a file, and GDAL
        # gets them as one stream and builds the index at once.
        spool = str(scratch.with_name("spool"))
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            pa.OSFile(spool, "wb") as file,
            pa.ipc.new_stream(file, schema, options=options) as writer,
        ):
            yield writer
        with pa.OSFile(spool) as file, pa.ipc.open_stream(file) as rows:
            style = [object_style(legend)] if legend else []
            add_layer(scratch, LAYER, rows, "Polygon", grid.crs, *style)


_FORMATS = {".gpkg": _geopackage, ".csv": _csv, ".parquet": _parquet}
