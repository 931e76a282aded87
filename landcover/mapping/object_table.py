"""Classifying a scene while writing its objects with their classes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.io.maps.object_files import WriteObjects
from landcover.mapping.classify_tile import TileClasses, judge, paint
from landcover.mapping.stitching import Share, stitch
from landcover.model import Model

_Verdict = tuple[TileClasses, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def tiles_with_objects(scene: Scene, model: Model, config: Config, write: WriteObjects) -> Iterator[TileClasses]:
    """Yield the same tiles as `classified_tiles`, passing each one's objects to `write` on the way."""
    names, fill_gaps = np.array(model.legend.names, object), config.map.fill_gaps

    def classify(tile: Window) -> tuple[Window, Window, np.ndarray, _Verdict]:
        judged = judge(scene, model, tile, fill_gaps)
        labels, done = judged.objects.labels, paint(scene, judged, tile, fill_gaps, True)
        return tile, judged.window, labels, (done, labels, judged.table, judged.probabilities, judged.familiarity)

    def describe(item: tuple[Share, _Verdict]) -> tuple[TileClasses, dict[str, np.ndarray], np.ndarray]:
        share, (done, labels, table, probabilities, familiarity) = item
        # Stitching may cut an object, at the study area's edge for one; each piece takes after the whole.
        source = np.zeros(share.labels.max() + 2, np.int32)
        source[share.labels] = labels
        rows = source[share.claimed]
        best, second = np.argsort(-probabilities[rows], axis=1, kind="stable")[:, :2].T
        columns = {
            "object": share.object_ids,
            "class": names[best],
            "class_code": model.legend.codes[best].astype(np.int32),
            "confidence": (probabilities[rows, best] * familiarity[rows]).astype(np.float32),
            "runner_up": names[second],
            "area_ha": share.hectares(scene.grid),
            **dict(zip(model.feature_names, table[rows].T.astype(np.float32), strict=True)),
        }
        return done._replace(objects=len(rows)), columns, share.outlines(scene.grid)

    tiles = tiles_of(scene.grid.window, config.map.tile_size)
    shares = stitch(scene, stream(classify, tiles, config.workers))
    for done, columns, outlines in track(map(describe, shares), "Classifying", len(tiles)):
        write(columns, outlines)
        yield done
