"""The labels in a map's QGIS project: the user's own files to edit, and a read-only copy that marks the doubtful."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from rasterio.crs import CRS

from landcover.core.grid import Grid
from landcover.core.legend import Legend
from landcover.core.names import listed
from landcover.errors import Message, Option
from landcover.io.geopackage import GEOMETRY, add_layer, is_untouched, seal, writing_geopackage
from landcover.io.qgis import styles
from landcover.io.qgis.project import Layer
from landcover.io.vectors import layer_name

if TYPE_CHECKING:
    from landcover.io.labels.reading import LabelLayer, Labels

# QGIS cannot save to a CSV of points or into a zip, and would strip a KML file of its styles.
_EDITABLE = (".gpkg", ".shp", ".geojson", ".json", ".sqlite")
# QGIS draws one kind of geometry in a layer.
_KINDS = {"points": ("Point", 0), "lines": ("LineString", 1), "polygons": ("Polygon", 2)}


class Shown(NamedTuple):
    layers: list[Layer]
    notes: list[str]
    warnings: list[str]


def copy_path(map_path: Path, inputs: Sequence[Path]) -> tuple[Path, list[Path]]:
    """Where the copy goes, and the files of that name which it passes over because they may hold a user's work."""
    read, passed = {path.resolve() for path in inputs}, []
    for number in count(1):
        path = map_path.with_name(
            f"{map_path.stem}-labels{f'-{number}' if number > 1 else ''}.gpkg"
        )
        if path.resolve() in read:
            continue
        if not path.exists() or is_untouched(path):
            break
        passed.append(path)
    return path, passed


def label_layers(map_path: Path, labels: Labels, doubts: Mapping[int, str], grid: Grid) -> Shown:
    """Write the copy. `doubts` gives the class that each doubtful place was taken for."""
    if labels.places is None:
        return Shown([], [], [])
    path, passed = copy_path(map_path, labels.files)
    stated = labels.places.crs or labels.on(grid).crs
    crs = CRS.from_user_input(stated) if stated else grid.crs
    fixed = [layer.source for layer in labels.layers if not _is_editable(layer)]
    marks, layers = [], []
    for table in _write_copy(path, labels, doubts, crs):
        _, dimension = _KINDS[table]
        marks.append(Layer(f"Doubtful {table}", path, crs, [styles.doubt_style(dimension)], table))
        if fixed:
            style = _copy_style(labels.legend, dimension)
            layers.append(Layer(f"Training {table} (read-only copy)", path, crs, [style], table))
    own = [
        shown
        for layer in labels.layers
        if _is_editable(layer)
        for shown in _own_layers(layer, labels, crs)
    ]
    note = (
        f"The project shows a read-only copy of {listed(source.name for source in fixed)}. "
        "To edit labels in QGIS, save them as a GeoPackage and train on that."
    )
    warning = Message(
        f"This run did not read {listed(passed)}, which may hold edits of yours and is kept. If it does, copy them "
        f"into your labels, or train on it with {Option('field', 'class')}. If not, delete it."
    )
    return Shown([*marks, *own, *layers], [note] if fixed else [], [warning] if passed else [])


def _copy_style(legend: Legend, dimension: int) -> Element:
    return styles.label_style(
        legend, dimension, "class", {index: [name] for index, name in enumerate(legend.names)}
    )


def _is_editable(layer: LabelLayer) -> bool:
    return layer.source.path is not None and layer.source.path.suffix.lower() in _EDITABLE


def _own_layers(layer: LabelLayer, labels: Labels, crs: CRS | None) -> list[Layer]:
    source, field = layer.source, layer.field
    assert source.path is not None
    table = layer_name(source.path, source.layer)
    declared = pyogrio.read_info(source.path, layer=table)["geometry_type"]
    cells = source.fields[field].astype(str).tolist() if field else [""] * len(layer.classes)
    values: dict[int, list[str]] = {}
    for index, cell in dict.fromkeys(zip(layer.classes.tolist(), cells, strict=True)):
        if index >= 0:
            values.setdefault(index, []).append(cell)
    crs = CRS.from_user_input(source.features.crs) if source.features.crs else crs
    dimensions, layers = shapely.get_dimensions(source.features.geometry.to_numpy()), []
    for plural, (kind, dimension) in _KINDS.items():
        if dimension in dimensions:
            style = [styles.label_style(labels.legend, dimension, field, values)]
            style += [styles.class_form(field)] if field else []
            name = (
                f"Training {plural}: {source.path.stem}"
                if len(labels.layers) > 1
                else f"Training {plural}"
            )
            only = None if kind in declared else kind
            layers.append(Layer(name, source.path, crs, style, table, editable=True, geometry=only))
    return layers


def _write_copy(
    path: Path, labels: Labels, doubts: Mapping[int, str], crs: CRS | None
) -> list[str]:
    """Write the labels with their doubts, and return the names of the file's layers."""
    places = labels.places
    assert places is not None
    geometry, features = places.geometry.to_numpy(), places["feature"].to_numpy()
    mapped_as = pa.array(map(doubts.get, range(len(places))), pa.string())
    columns = {
        "feature": pa.array(features if features.dtype.kind in "iu" else features.astype(str)),
        "class": pa.array(np.array(labels.legend.names)[places["class_index"]]),
        "mapped_as": mapped_as,
        "doubtful": mapped_as.is_valid(),
    }
    rows, tables = pa.table(columns | {GEOMETRY: shapely.to_wkb(geometry)}), []
    with writing_geopackage(path) as scratch:
        for table, (kind, dimension) in _KINDS.items():
            if (chosen := shapely.get_dimensions(geometry) == dimension).any():
                add_layer(
                    scratch,
                    table,
                    rows.filter(chosen),
                    kind,
                    crs,
                    _copy_style(labels.legend, dimension),
                )
                tables.append(table)
        seal(scratch)
    return tables
