"""The objects of a whole scene, each once and under one id, streamed tile by tile."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from landcover.grid import Grid, Window
from landcover.scene import Scene
from landcover.segmentation.stitching import Stitcher

Extra = TypeVar("Extra")


class Share(NamedTuple):
    """A tile's share of the scene's objects."""

    tile: Window
    window: Window
    labels: np.ndarray  # over `window`; each of the tile's own objects has a label to itself
    claimed: np.ndarray  # the labels of its own objects, whose ids run from `first_id`
    first_id: int
    ids: np.ndarray  # over `tile`, with 0 for no object

    @property
    def object_ids(self) -> np.ndarray:
        return self.first_id + np.arange(len(self.claimed))

    def own_labels(self) -> np.ndarray:
        """Over `window`: the tile's own objects from 0, and -1 elsewhere."""
        numbers = np.full(self.labels.max() + 2, -1, np.int32)
        numbers[self.claimed] = np.arange(len(self.claimed))
        return numbers.take(self.labels)

    def outlines(self, grid: Grid) -> np.ndarray:
        from landcover.io.object_files import outline_objects

        return outline_objects(self.own_labels(), self.window, grid)

    def hectares(self, grid: Grid) -> np.ndarray:
        own = self.own_labels()
        hectares = np.broadcast_to(grid.pixel_hectares(self.window), own.shape)
        return np.bincount(own[own >= 0], hectares[own >= 0], len(self.claimed))


def stitch(scene: Scene, tiles: Iterable[tuple[Window, Window, np.ndarray, Extra]]) -> Iterator[tuple[Share, Extra]]:
    """Each item is a tile, its padded window, the window's labels, and anything to pass along."""
    stitcher = Stitcher()
    for tile, window, labels, extra in tiles:
        first_id = stitcher.count + 1
        labels, claimed, ids = stitcher.claim(labels, window, tile, scene.inside(window))
        yield Share(tile, window, labels, claimed, first_id, ids), extra
