"""Classifying a scene while writing its objects with their classes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.io.maps.object_files import WriteObjects
from landcover.mapping.classify_tile import ClassifiedObjects, TileClasses, classify_tile
from landcover.mapping.stitching import TileObjects, stitch
from landcover.model import Model

_Classified = tuple[TileClasses, ClassifiedObjects]


def tiles_with_objects(scene: Scene, model: Model, config: Config, write: WriteObjects) -> Iterator[TileClasses]:
    """Yield the same tiles as `classified_tiles`, passing each one's objects to `write` on the way."""
    names, fill_gaps = np.array(model.legend.names, object), config.map.fill_gaps

    def classify(tile: Window) -> tuple[Window, Window, np.ndarray, _Classified]:
        done, objects = classify_tile(scene, model, tile, fill_gaps, confidence=True)
        return tile, objects.window, objects.labels, (done, objects)

    def describe(item: tuple[TileObjects, _Classified]) -> tuple[TileClasses, dict[str, np.ndarray], np.ndarray]:
        owned, (done, (_, labels, table, probabilities, familiarity)) = item
        # Stitching may cut an object, at the study area's edge for one; each piece takes after the whole.
        source = np.zeros(owned.labels.max() + 2, np.int32)
        source[owned.labels] = labels
        rows = source[owned.claimed]
        best, second = np.argsort(-probabilities[rows], axis=1, kind="stable")[:, :2].T
        columns = {
            "object": owned.object_ids,
            "class": names[best],
            "class_code": model.legend.codes[best].astype(np.int32),
            "confidence": (probabilities[rows, best] * familiarity[rows]).astype(np.float32),
            "runner_up": names[second],
            "area_ha": owned.hectares(scene.grid),
            **dict(zip(model.feature_names, table[rows].T.astype(np.float32), strict=True)),
        }
        return done._replace(counts=replace(done.counts, objects=len(rows))), columns, owned.outlines(scene.grid)

    tiles = tiles_of(scene.grid.window, config.map.tile_size)
    stitched = stitch(scene, stream(classify, tiles, config.workers))
    for done, columns, outlines in track(map(describe, stitched), "Classifying", len(tiles)):
        write(columns, outlines)
        yield done
