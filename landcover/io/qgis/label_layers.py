"""The labels in a map's QGIS project.

The user's own files are there to be edited. A read-only copy marks the doubtful labels.
"""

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
    from landcover.io.labels.labels import LabelLayer, Labels

# QGIS cannot save to a CSV of points or into a zip, and would strip a KML file of its styles.
_EDITABLE = (".gpkg", ".shp", ".geojson", ".json", ".sqlite")


class _Kind(NamedTuple):
    """A kind of geometry. QGIS draws only one kind in a layer."""

    plural: str  # also the name of its layer in the copy
    geometry_type: str
    dimension: int


_KINDS = (
    _Kind("points", "Point", dimension=0),
    _Kind("lines", "LineString", dimension=1),
    _Kind("polygons", "Polygon", dimension=2),
)


class LabelLayers(NamedTuple):
    """The `layers` for a project, from top to bottom, and what the user should be told."""

    layers: list[Layer]
    notes: list[str]
    warnings: list[str]


def copy_path(map_path: Path, inputs: Sequence[Path]) -> tuple[Path, list[Path]]:
    """Return a path for the copy of the labels, and the files that were passed over for it.

    An earlier copy is passed over if it was edited, since it may hold the user's work. One that is
    among the `inputs` is passed over too, but not listed.
    """
    input_files = {path.resolve() for path in inputs}
    edited_copies = []
    for number in count(1):
        ending = "-labels.gpkg" if number == 1 else f"-labels-{number}.gpkg"
        path = map_path.with_name(map_path.stem + ending)
        if path.resolve() in input_files:
            continue
        if not path.exists() or is_untouched(path):
            break
        edited_copies.append(path)
    return path, edited_copies


def label_layers(
    map_path: Path, labels: Labels, doubts: Mapping[int, str], grid: Grid
) -> LabelLayers:
    """Write the copy of the labels beside a map, and return the layers that show the labels.

    `doubts` gives the class that the model predicts for each doubtful label, by its row in
    `labels.places`. Labels from a raster have no layers.
    """
    if labels.places is None:
        return LabelLayers(layers=[], notes=[], warnings=[])
    path, edited_copies = copy_path(map_path, labels.files)
    stated_crs = labels.places.crs or labels.on(grid).crs
    crs = CRS.from_user_input(stated_crs) if stated_crs else grid.crs
    kinds = _write_copy(path, labels, doubts, crs)

    layers = []
    for kind in kinds:
        style = styles.doubt_style(kind.dimension)
        layers.append(Layer(f"Doubtful {kind.plural}", path, crs, [style], table=kind.plural))
    for layer in labels.layers:
        if _is_editable(layer):
            layers += _editable_layers(layer, labels, crs)

    notes = []
    read_only = [layer.source.name for layer in labels.layers if not _is_editable(layer)]
    if read_only:
        for kind in kinds:
            name = f"Training {kind.plural} (read-only copy)"
            style = _copy_style(labels.legend, kind)
            layers.append(Layer(name, path, crs, [style], table=kind.plural))
        notes.append(
            f"The project shows a read-only copy of {listed(read_only)}. "
            "To edit labels in QGIS, save them as a GeoPackage and train on that."
        )

    warnings: list[str] = []
    if edited_copies:
        warnings.append(
            Message(
                f"This run did not read {listed(edited_copies)}, which may hold edits of yours "
                "and is kept. If it does, copy them into your labels, or train on it with "
                f"{Option('field', 'class')}. If not, delete it."
            )
        )
    return LabelLayers(layers, notes, warnings)


def _copy_style(legend: Legend, kind: _Kind) -> Element:
    spellings = {index: [name] for index, name in enumerate(legend.names)}
    return styles.label_style(legend, kind.dimension, "class", spellings)


def _is_editable(layer: LabelLayer) -> bool:
    return layer.source.path is not None and layer.source.path.suffix.lower() in _EDITABLE


def _editable_layers(layer: LabelLayer, labels: Labels, crs: CRS | None) -> list[Layer]:
    """A layer for each kind of geometry in one of the user's own files."""
    source = layer.source
    assert source.path is not None
    if source.features.crs:
        crs = CRS.from_user_input(source.features.crs)
    table = layer_name(source.path, source.layer)
    declared_type = pyogrio.read_info(source.path, layer=table)["geometry_type"]
    dimensions = shapely.get_dimensions(source.features.geometry.to_numpy())
    spellings = _spellings(layer)

    layers = []
    for kind in _KINDS:
        if kind.dimension not in dimensions:
            continue
        name = f"Training {kind.plural}"
        if len(labels.layers) > 1:
            name += f": {source.path.stem}"
        style = [styles.label_style(labels.legend, kind.dimension, layer.field, spellings)]
        if layer.field:
            style.append(styles.class_form(layer.field))
        # QGIS must be told which kind to draw, unless the file declares that it has only this one.
        geometry = None if kind.geometry_type in declared_type else kind.geometry_type
        layers.append(Layer(name, source.path, crs, style, table, editable=True, geometry=geometry))
    return layers


def _spellings(layer: LabelLayer) -> dict[int, list[str]]:
    """The values in the class field that mean each class, by its index in the legend."""
    values = [""] * len(layer.classes)
    if layer.field:
        values = layer.source.fields[layer.field].astype(str).tolist()
    distinct_pairs = dict.fromkeys(zip(layer.classes.tolist(), values, strict=True))
    spellings: dict[int, list[str]] = {}
    for class_index, value in distinct_pairs:
        if class_index >= 0:
            spellings.setdefault(class_index, []).append(value)
    return spellings


def _write_copy(
    path: Path, labels: Labels, doubts: Mapping[int, str], crs: CRS | None
) -> list[_Kind]:
    """Write the labels with their doubts, a layer for each kind, and return the kinds."""
    places = labels.places
    assert places is not None
    geometries = places.geometry.to_numpy()
    feature_ids = places["feature"].to_numpy()
    if not np.issubdtype(feature_ids.dtype, np.integer):
        feature_ids = feature_ids.astype(str)
    mapped_as = pa.array([doubts.get(row) for row in range(len(places))], pa.string())
    rows = pa.table(
        {
            "feature": pa.array(feature_ids),
            "class": pa.array(np.array(labels.legend.names)[places["class_index"]]),
            "mapped_as": mapped_as,
            "doubtful": mapped_as.is_valid(),
            GEOMETRY: shapely.to_wkb(geometries),
        }
    )

    dimensions = shapely.get_dimensions(geometries)
    kinds = [kind for kind in _KINDS if kind.dimension in dimensions]
    with writing_geopackage(path) as scratch:
        for kind in kinds:
            rows_of_kind = rows.filter(dimensions == kind.dimension)
            style = _copy_style(labels.legend, kind)
            add_layer(scratch, kind.plural, rows_of_kind, kind.geometry_type, crs, style)
        seal(scratch)
    return kinds
