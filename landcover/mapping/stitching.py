"""Joining the objects of overlapping tiles, so that each of a scene's objects comes once and under one id."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.scene import Scene
from landcover.segmentation import _kernels
from landcover.segmentation.segmenter import connected


class Stitcher:
    """Give it the tiles row by row. An object belongs to the first tile that meets it, and is numbered from 1.

    Tiles nearly always agree on the objects that they share. Where they do not, the later tile keeps what is left of
    its object, so every pixel still lies in exactly one connected object.
    """

    def __init__(self) -> None:
        self.count = 0
        self._spilled = np.empty(
            (3, 0), np.int64
        )  # row, column and id of pixels claimed for tiles still to come

    def claim(
        self, labels: np.ndarray, window: Window, core: Window, inside: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Take the unclaimed objects that touch `core`, cut to `inside`. `labels` covers the padded `window`.

        Returns the labels, recut so that each claimed object has one of its own; the labels claimed, in the order of
        their ids; and the ids of the core's pixels, 0 where there is no object.
        """
        ids = np.zeros(window.shape, np.uint32)
        rows, cols, earlier = self._spilled[:, window.holds(*self._spilled[:2])]
        ids[rows - window.top, cols - window.left] = earlier
        free = inside & (ids == 0)
        in_core = core.within(window)
        free[: in_core[0].start] = free[: in_core[0].stop, : in_core[1].start] = False
        labels = connected(labels * 2 + free)
        claimed = _kernels.claim_objects(
            labels, free, tuple(core.shift(-window.top, -window.left)), self.count, ids
        )
        core_ids = ids[in_core].copy()
        ids[in_core] = 0
        rows, cols = np.nonzero(ids > self.count)
        spilled = np.hstack(
            [self._spilled, np.array([rows + window.top, cols + window.left, ids[rows, cols]])]
        )
        self._spilled = spilled[:, spilled[0] >= core.top]
        self.count += len(claimed)
        return labels, claimed, core_ids


Extra = TypeVar("Extra")


class TileObjects(NamedTuple):
    """The objects that belong to one tile, with ids that run through the whole scene."""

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
        from landcover.io.maps.object_files import outline_objects

        return outline_objects(self.own_labels(), self.window, grid)

    def hectares(self, grid: Grid) -> np.ndarray:
        own = self.own_labels()
        hectares = np.broadcast_to(grid.pixel_hectares(self.window), own.shape)
        return np.bincount(own[own >= 0], hectares[own >= 0], len(self.claimed))


def stitch(
    scene: Scene, tiles: Iterable[tuple[Window, Window, np.ndarray, Extra]]
) -> Iterator[tuple[TileObjects, Extra]]:
    """Each item is a tile, its padded window, the window's labels, and anything to pass along."""
    stitcher = Stitcher()
    for tile, window, labels, extra in tiles:
        first_id = stitcher.count + 1
        labels, claimed, ids = stitcher.claim(labels, window, tile, scene.inside(window))
        yield TileObjects(tile, window, labels, claimed, first_id, ids), extra
