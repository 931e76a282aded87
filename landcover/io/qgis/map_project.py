"""A QGIS project in which to look a map over."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from landcover.core.false_colour import FalseColour
from landcover.core.grid import Window
from landcover.core.legend import Legend
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.io.maps import object_files
from landcover.io.maps.class_map import writing_raster
from landcover.io.qgis import styles
from landcover.io.qgis.project import Layer, write_project

# Outlines hide the map, and are slow to draw, once a pixel is smaller than this on the screen.
_SMALLEST_OUTLINED_PIXEL_METRES = 0.001


def qgis_project_files(map_path: Path) -> list[Path]:
    """The project and its picture of the scene."""
    return [map_path.with_name(map_path.stem + ending) for ending in (".qgs", "-scene.tif")]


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
    """Write a project beside the map. The layers of `labels` go on top."""
    project, picture = qgis_project_files(map_path)
    grid = scene.grid
    layers = list(labels)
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
