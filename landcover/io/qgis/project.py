"""Writing QGIS projects. Their paths are relative, so that their folder can be moved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from rasterio.crs import CRS

from landcover.core.false_colour import SWIR_BANDS, FalseColour
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.io.layer_paths import with_layer
from landcover.io.maps import object_files
from landcover.io.maps.geotiff import writing_raster
from landcover.io.outputs import path_from, write_text
from landcover.io.qgis import styles
from landcover.io.qgis.styles import QGIS_VERSION, add, xml_text
from landcover.io.rasters import open_raster

# Outlines hide the map, and are slow to draw, once a pixel is smaller than this on the screen.
_SMALLEST_OUTLINED_PIXEL_METRES = 0.001


@dataclass(frozen=True)
class Layer:
    """One layer of a project. Its `style` is made of parts from `styles`."""

    name: str
    path: Path
    crs: CRS | None
    style: Sequence[Element]
    table: str | None = None  # the layer of a vector file; None for a raster
    shown: bool = True
    min_scale: float = 0  # hidden when zoomed out past 1 : min_scale; 0 for never
    editable: bool = False
    geometry: str | None = None  # which kind to show, of a layer that may hold several


def qgis_project_files(map_path: Path) -> list[Path]:
    """Return the paths of the project beside a map, and of its picture of the scene."""
    return [map_path.with_name(map_path.stem + ending) for ending in (".qgs", "-scene.tif")]


def dated_picture_file(change_map: Path, date: str) -> Path:
    """Return the path of a change map's picture of one date, such as "before" or "2005"."""
    return change_map.with_name(f"{change_map.stem}-{date}-scene.tif")


def write_qgis_project(
    map_path: Path,
    scene: Scene,
    legend: Legend,
    *,
    confidence: Path | None = None,
    objects: Path | None = None,
    labels: Sequence[Layer] = (),
    workers: int | None = None,
) -> Path:
    """Write a project beside a map, with a picture of the scene, and return its path.

    From top to bottom it has the layers of `labels`, the objects if they are a GeoPackage, the
    confidence raster, the map and the scene.
    """
    project, picture = qgis_project_files(map_path)
    grid = scene.grid
    layers = list(labels)
    if objects and objects.suffix.lower() == ".gpkg":
        outlines = styles.outline_style("#202020", millimetres=0.1)
        scale = grid.pixel_metres / _SMALLEST_OUTLINED_PIXEL_METRES
        layers.append(
            Layer("Objects", objects, grid.crs, [outlines], object_files.LAYER, min_scale=scale)
        )
    if confidence:
        layers.append(
            Layer("Confidence", confidence, grid.crs, [styles.confidence_style()], shown=False)
        )
    layers.append(Layer("Map", map_path, grid.crs, [styles.class_style(legend)]))
    layers.append(write_picture(picture, scene, workers))
    write_project(project, map_path.stem, grid, layers)
    return project


def write_picture(path: Path, scene: Scene, workers: int | None, name: str = "Scene") -> Layer:
    """Write the scene as an 8-bit GeoTIFF in false colour, and return its layer."""
    colours = FalseColour.of(scene, SWIR_BANDS)

    def paint(tile: Window) -> tuple[Window, np.ndarray]:
        pixels = scene.read(tile)
        return tile, colours.paint(pixels.values) * (pixels.valid & scene.inside(tile))

    tiles = tiles_of(scene.grid.window)
    with writing_raster(
        path,
        scene.grid,
        "uint8",
        0,
        bands=colours.names,
        tags={"LANDCOVER_PICTURE": name},
        workers=workers,
    ) as write:
        for tile, painted in track(stream(paint, tiles, workers), "Drawing the scene", len(tiles)):
            write(tile, painted)
    return picture_layer(path, name)


def picture_layer(path: Path, name: str) -> Layer:
    """Return the layer of a file from `write_picture`. Its title names the three bands."""
    with open_raster(path) as dataset:
        title = f"{name} ({', '.join(filter(None, dataset.descriptions))})"
        return Layer(title, path, dataset.crs, [styles.composite_style((1, 2, 3), [(0, 255)] * 3)])


def write_project(
    path: Path, title: str, grid: Grid, layers: Sequence[Layer], folder: Path | None = None
) -> None:
    """Write a project that opens on `grid`, with `layers` from top to bottom.

    `folder` is where the project will lie, if it is to be moved there afterwards.
    """
    root = Element("qgis", version=QGIS_VERSION, projectname=title)
    add(root, "title", title)
    _add_crs(add(root, "projectCrs"), grid.crs)
    tree = add(root, "layer-tree-group")
    definitions = add(root, "projectlayers")
    for number, layer in enumerate(layers):
        layer_id = f"landcover_layer_{number}"
        _add_tree_node(tree, layer_id, layer)
        _add_definition(definitions, layer_id, layer, folder or path.parent)
    canvas = add(root, "mapcanvas", name="theMapCanvas")
    _add_crs(add(canvas, "destinationsrs"), grid.crs)
    bounds = dict(zip(("xmin", "ymin", "xmax", "ymax"), grid.bounds, strict=True))
    extent = add(canvas, "extent")
    for side, value in bounds.items():
        add(extent, side, value)
    _add_crs(add(root, "ProjectViewSettings/DefaultViewExtent", **bounds), grid.crs)
    properties = add(root, "properties")
    add(properties, "Paths/Absolute", "false", type="bool")
    # QGIS ignores the project's CRS without this.
    add(properties, "SpatialRefSys/ProjectionsEnabled", 1, type="int")
    write_text(path, xml_text(root))


def _add_tree_node(tree: Element, layer_id: str, layer: Layer) -> None:
    add(
        tree,
        "layer-tree-layer",
        id=layer_id,
        name=layer.name,
        checked="Qt::Checked" if layer.shown else "Qt::Unchecked",
        expanded=int(layer.shown),
    )


def _add_definition(definitions: Element, layer_id: str, layer: Layer, folder: Path) -> None:
    source = _relative(layer.path, folder)
    if layer.table:
        source = with_layer(source, layer.table)
    if layer.geometry:
        source += f"|geometrytype={layer.geometry}"
    element = add(
        definitions,
        "maplayer",
        type="vector" if layer.table else "raster",
        labelsEnabled=1,
        readOnly=int(not layer.editable),
        hasScaleBasedVisibilityFlag=int(layer.min_scale > 0),
        minScale=layer.min_scale,
        maxScale=0,
    )
    add(element, "id", layer_id)
    add(element, "datasource", source)
    add(element, "layername", layer.name)
    add(element, "provider", "ogr" if layer.table else "gdal")
    _add_crs(add(element, "srs"), layer.crs)
    if not layer.table:
        add(element, "noData/noDataList", bandNo=1, useSrcNoData=1)
    element.extend(layer.style)


def _add_crs(parent: Element, crs: CRS | None) -> None:
    element = add(parent, "spatialrefsys")
    if crs:
        add(element, "wkt", crs.to_wkt(version="WKT2_2019"))
        authority = crs.to_authority(confidence_threshold=100)
        if authority:
            add(element, "authid", ":".join(authority))


def _relative(path: Path, folder: Path) -> str:
    path = path_from(folder, path)
    return path.as_posix() if path.is_absolute() else f"./{path.as_posix()}"
