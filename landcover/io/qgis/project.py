"""A QGIS project whose paths are relative, so that its folder can be moved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from rasterio.crs import CRS

from landcover.core.grid import Grid
from landcover.io.outputs import write_text
from landcover.io.qgis.styles import QGIS_VERSION, add, xml_text


@dataclass(frozen=True)
class Layer:
    name: str
    path: Path
    crs: CRS | None
    style: Sequence[Element]
    table: str | None = None  # the layer of a vector file; None for a raster
    shown: bool = True
    min_scale: float = 0  # hidden when zoomed out past 1 : min_scale; 0 for never
    editable: bool = False
    geometry: str | None = None  # which kind to show, of a layer that may hold several


def write_project(path: Path, title: str, grid: Grid, layers: Sequence[Layer]) -> None:
    """A project that opens on `grid`, with `layers` from top to bottom."""
    root = Element("qgis", version=QGIS_VERSION, projectname=title)
    add(root, "title", title)
    _add_crs(add(root, "projectCrs"), grid.crs)
    tree, stored = add(root, "layer-tree-group"), add(root, "projectlayers")
    for number, layer in enumerate(layers):
        _add_layer(tree, stored, f"landcover_layer_{number}", layer, path.parent)
    canvas = add(root, "mapcanvas", name="theMapCanvas")
    _add_crs(add(canvas, "destinationsrs"), grid.crs)
    bounds = dict(zip(("xmin", "ymin", "xmax", "ymax"), grid.bounds, strict=True))
    extent = add(canvas, "extent")
    for side, value in bounds.items():
        add(extent, side, value)
    _add_crs(add(root, "ProjectViewSettings/DefaultViewExtent", **bounds), grid.crs)
    properties = add(root, "properties")
    add(properties, "Paths/Absolute", "false", type="bool")
    add(properties, "SpatialRefSys/ProjectionsEnabled", 1, type="int")  # QGIS ignores the project's CRS without it
    write_text(path, xml_text(root))


def _add_layer(tree: Element, stored: Element, key: str, layer: Layer, folder: Path) -> None:
    source = _relative(layer.path, folder) + (f"|layername={layer.table}" if layer.table else "")
    source += f"|geometrytype={layer.geometry}" if layer.geometry else ""
    kind, provider = ("vector", "ogr") if layer.table else ("raster", "gdal")
    checked = "Qt::Checked" if layer.shown else "Qt::Unchecked"
    add(tree, "layer-tree-layer", id=key, name=layer.name, checked=checked, expanded=int(layer.shown))
    scales = {"hasScaleBasedVisibilityFlag": int(layer.min_scale > 0), "minScale": layer.min_scale, "maxScale": 0}
    element = add(stored, "maplayer", type=kind, labelsEnabled=1, readOnly=int(not layer.editable), **scales)
    for tag, text in {"id": key, "datasource": source, "layername": layer.name, "provider": provider}.items():
        add(element, tag, text)
    _add_crs(add(element, "srs"), layer.crs)
    if not layer.table:
        add(element, "noData/noDataList", bandNo=1, useSrcNoData=1)
    element.extend(layer.style)


def _add_crs(parent: Element, crs: CRS | None) -> None:
    element = add(parent, "spatialrefsys")
    if crs:
        add(element, "wkt", crs.to_wkt(version="WKT2_2019"))
        if authority := crs.to_authority(confidence_threshold=100):
            add(element, "authid", ":".join(authority))


def _relative(path: Path, folder: Path) -> str:
    path, folder = path.resolve(), folder.resolve()
    if path.drive != folder.drive:
        return path.as_posix()
    return f"./{Path(os.path.relpath(path, folder)).as_posix()}"
