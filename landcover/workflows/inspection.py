"""A QGIS project in which to look a map over."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import shapely

from landcover.grid import Grid, Window
from landcover.io import object_files, styles
from landcover.io.geopackage import GEOMETRY, add_layer, writing_geopackage
from landcover.io.maps import writing_raster
from landcover.io.qgis_project import Layer, write_project
from landcover.legend import Legend
from landcover.progress import track
from landcover.scene import Scene
from landcover.tiles import stream, tiles_of
from landcover.workflows.false_colour import FalseColour

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

# Outlines hide the map, and are slow to draw, once a pixel is smaller than this on the screen.
_SMALLEST_OUTLINED_PIXEL_METRES = 0.001


def qgis_project_files(map_path: Path) -> list[Path]:
    """The project, its picture of the scene and its copy of the labels."""
    return [map_path.with_name(map_path.stem + ending) for ending in (".qgs", "-scene.tif", "-labels.gpkg")]


def write_qgis_project(
    map_path: Path,
    scene: Scene,
    legend: Legend,
    *,
    confidence: Path | None = None,
    objects: Path | None = None,
    labels: GeoDataFrame | None = None,
    workers: int | None = None,
) -> Path:
    """Write a project beside the map. `labels` has the columns `class`, `doubtful`, `mapped_as` and `feature`."""
    project, picture, label_copy = qgis_project_files(map_path)
    grid = scene.grid
    layers = []
    if labels is not None and len(labels):
        layers += _copy_labels(label_copy, labels, legend, grid)
    if objects and objects.suffix.lower() == ".gpkg":
        outlines, scale = styles.outline_style("#202020", 0.1), grid.pixel_metres / _SMALLEST_OUTLINED_PIXEL_METRES
        layers.append(Layer("Objects", objects, grid.crs, [outlines], object_files.LAYER, min_scale=scale))
    if confidence:
        layers.append(Layer("Confidence", confidence, grid.crs, [styles.confidence_style()], shown=False))
    layers.append(Layer("Map", map_path, grid.crs, [styles.class_style(legend)]))
    layers.append(_write_picture(picture, scene, workers))
    write_project(project, map_path.stem, grid, layers)
    return project


def _write_picture(path: Path, scene: Scene, workers: int | None) -> Layer:
    colours = FalseColour.of(scene)

    def paint(tile: Window) -> tuple[Window, np.ndarray]:
        pixels = scene.read(tile)
        return tile, colours.paint(pixels.values) * (pixels.valid & scene.inside(tile))

    tiles = tiles_of(scene.grid.window)
    with writing_raster(path, scene.grid, "uint8", 0, bands=colours.names, workers=workers) as write:
        for tile, painted in track(stream(paint, tiles, workers), "Drawing the scene", len(tiles)):
            write(tile, painted)
    return Layer(colours.title, path, scene.grid.crs, [styles.composite_style((1, 2, 3), [(0, 255)] * 3)])


def _copy_labels(path: Path, labels: GeoDataFrame, legend: Legend, grid: Grid) -> list[Layer]:
    """QGIS draws one kind of geometry in a layer, so points and polygons get one each."""
    if labels.crs and grid.crs:
        labels = labels.to_crs(grid.crs.to_wkt())
    labels = labels.explode()
    geometry = labels.geometry.to_numpy()
    types = {"feature": pa.int64(), "class": pa.string(), "mapped_as": pa.string(), "doubtful": pa.bool_()}
    columns = {name: pa.array(labels[name], from_pandas=True).cast(kind) for name, kind in types.items()}
    rows = pa.table(columns | {GEOMETRY: shapely.to_wkb(geometry, output_dimension=2)})
    is_point = shapely.get_dimensions(geometry) == 0
    layers = []
    with writing_geopackage(path) as scratch:
        for table, kind, chosen in (("points", "Point", is_point), ("polygons", "Polygon", ~is_point)):
            if chosen.any():
                style = styles.label_style(legend, points=table == "points")
                add_layer(scratch, table, rows.filter(chosen), kind, grid.crs, style)
                layers.append(Layer(f"Training {table}", path, grid.crs, [style], table))
    return layers
