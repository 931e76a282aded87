"""The outputs that are made from classified tiles, besides the map itself.

A new output is a `Sink` here, which `classify_scene.classify` opens. Each sink's `prepare` keeps
only what it needs of a `ClassifiedTile`, since a whole tile holds the features of all its objects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from landcover.core.grid import Window
from landcover.core.legend import Legend
from landcover.core.scene import Scene
from landcover.core.sinks import Sink, WritingSink
from landcover.io.maps.writing import writing_confidence, writing_probabilities
from landcover.mapping.classified_tile import ClassifiedObjects, ClassifiedTile, TileCounts
from landcover.mapping.stitching import Stitcher
from landcover.model import Model

if TYPE_CHECKING:
    from landcover.io.maps.object_files import WriteObjects


class CountSink(Sink):
    """Adds up the tiles' counts, for the summary of the map."""

    def __init__(self) -> None:
        self._by_tile: list[TileCounts] = []

    def prepare(self, tile: ClassifiedTile) -> TileCounts:
        return tile.counts

    def add(self, counts: TileCounts) -> None:
        self._by_tile.append(counts)

    def total(self) -> TileCounts:
        first, *others = self._by_tile
        return sum(others, first)


class ArraySink(Sink):
    """Fills an array of (rows, cols) or (bands, rows, cols) with `layer(tile)` of each tile."""

    def __init__(self, array: np.ndarray, layer: Callable[[ClassifiedTile], np.ndarray]) -> None:
        self._array = array
        self._layer = layer

    def prepare(self, tile: ClassifiedTile) -> tuple[Window, np.ndarray]:
        return tile.window, self._layer(tile)

    def add(self, tile: tuple[Window, np.ndarray]) -> None:
        window, values = tile
        self._array[..., window.top : window.bottom, window.left : window.right] = values


@contextmanager
def confidence_file(
    path: Path, scene: Scene, has_filled_pixels: bool, workers: int | None
) -> Iterator[Sink]:
    """Open a raster of confidence. With `has_filled_pixels`, a second band marks those pixels."""
    with writing_confidence(path, scene.grid, workers, gaps=has_filled_pixels) as write:
        yield WritingSink(write, ClassifiedTile.confidence, attrgetter("filled"))


@contextmanager
def probability_file(
    path: Path, scene: Scene, legend: Legend, workers: int | None
) -> Iterator[Sink]:
    """Open a raster with a band of probabilities for each class."""
    with writing_probabilities(path, scene.grid, legend, workers) as write:
        yield WritingSink(write, ClassifiedTile.pixel_probabilities)


class ObjectSink(Sink):
    """Writes each object once, with its class, confidence, features and outline."""

    def __init__(self, write: WriteObjects, scene: Scene, model: Model) -> None:
        self._write = write
        self._scene = scene
        self._model = model
        self._stitcher = Stitcher()

    @property
    def count(self) -> int:
        """The number of objects written."""
        return self._stitcher.count

    def prepare(self, tile: ClassifiedTile) -> tuple[Window, ClassifiedObjects]:
        return tile.window, tile.objects

    def add(self, tile: tuple[Window, ClassifiedObjects]) -> None:
        window, objects = tile
        grid = self._scene.grid
        inside = self._scene.inside(objects.window)
        stitched = self._stitcher.claim(objects.labels, objects.window, window, inside)

        # Stitching may cut an object, as at the study area's edge. Its pieces share its row.
        row_of_label = np.zeros(stitched.labels.max() + 2, np.int32)
        row_of_label[stitched.labels] = objects.labels
        rows = row_of_label[stitched.claimed]

        ranking = np.argsort(-objects.probabilities[rows], axis=1, kind="stable")
        best = ranking[:, 0]
        probabilities = objects.calibrated(objects.probabilities[rows])
        confidence = probabilities.max(axis=1) * objects.familiarity[rows]
        features = objects.features[rows].T.astype(np.float32)
        names = np.array(self._model.legend.names, object)
        columns = {
            "object": stitched.object_ids,
            "class": names[best],
            "class_code": self._model.legend.codes[best].astype(np.int32),
            "confidence": confidence.astype(np.float32),
            "runner_up": names[ranking[:, 1]],
            "area_ha": stitched.hectares(grid),
            **dict(zip(self._model.feature_names, features, strict=True)),
        }
        self._write(columns, stitched.outlines(grid))


@contextmanager
def object_file(path: Path, scene: Scene, model: Model) -> Iterator[ObjectSink]:
    """Open a table of classified objects: a GeoPackage, Parquet or CSV file."""
    from landcover.io.maps.object_files import writing_objects

    with writing_objects(path, scene.grid, model.legend) as write:
        yield ObjectSink(write, scene, model)
