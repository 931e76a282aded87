"""Joining the objects of overlapping tiles, so that each object of a scene has one id."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.grid import Grid, Window
from landcover.segmentation.connecting import connected


class TileObjects(NamedTuple):
    """The objects that belong to one tile, with ids that run through the whole scene."""

    tile: Window
    window: Window  # the tile with its halo
    labels: np.ndarray  # over `window`; each of the tile's objects has a label to itself
    claimed: np.ndarray  # the labels of the tile's objects, whose ids run from `first_id`
    first_id: int
    ids: np.ndarray  # over `tile`, with 0 for no object

    @property
    def object_ids(self) -> np.ndarray:
        return self.first_id + np.arange(len(self.claimed))

    def claimed_image(self) -> np.ndarray:
        """Return an image over `window` of the tile's objects, from 0, with -1 elsewhere."""
        numbers = np.full(self.labels.max() + 2, -1, np.int32)
        numbers[self.claimed] = np.arange(len(self.claimed))
        return numbers.take(self.labels)

    def outlines(self, grid: Grid) -> np.ndarray:
        """Return a polygon for each of the tile's objects, in the CRS of the scene's `grid`."""
        from landcover.io.maps.object_files import outline_objects

        return outline_objects(self.claimed_image(), self.window, grid)

    def hectares(self, grid: Grid) -> np.ndarray:
        """Return the area of each of the tile's objects."""
        numbers = self.claimed_image()
        is_claimed = numbers >= 0
        hectares = np.broadcast_to(grid.pixel_hectares(self.window), numbers.shape)
        return np.bincount(numbers[is_claimed], hectares[is_claimed], len(self.claimed))


class Stitcher:
    """Numbers the objects of a scene from 1, as it is given the tiles row by row.

    An object belongs to the first tile that meets it. Tiles nearly always agree on the objects that
    they share. Where they do not, the later tile keeps what is left of its object, so every pixel
    still lies in exactly one connected object.
    """

    def __init__(self) -> None:
        self.count = 0
        # The row, column and id of each claimed pixel that lies in a tile still to come.
        self._overhang = np.empty((3, 0), np.int64)

    def claim(
        self, labels: np.ndarray, window: Window, tile: Window, inside: np.ndarray
    ) -> TileObjects:
        """Take the unclaimed objects that touch `tile`, cut to the study area.

        `labels` and `inside` cover `window`, which is the tile with its halo.
        """
        ids = np.zeros(window.shape, np.uint32)
        rows, cols, earlier_ids = self._overhang[:, window.holds(*self._overhang[:2])]
        ids[rows - window.top, cols - window.left] = earlier_ids

        # The pixels above the tile and to its left belong to earlier tiles.
        tile_rows, tile_cols = tile.within(window)
        free = inside & (ids == 0)
        free[: tile_rows.start] = False
        free[: tile_rows.stop, : tile_cols.start] = False

        # An object that is only partly free is cut into its free and its taken pieces.
        labels = connected(labels * 2 + free)
        tile_in_window = tuple(tile.shift(-window.top, -window.left))
        claimed = _claim_objects(labels, free, tile_in_window, self.count, ids)
        tile_ids = ids[tile_rows, tile_cols].copy()

        ids[tile_rows, tile_cols] = 0
        rows, cols = np.nonzero(ids > self.count)
        new_overhang = np.array([rows + window.top, cols + window.left, ids[rows, cols]])
        overhang = np.hstack([self._overhang, new_overhang])
        self._overhang = overhang[:, overhang[0] >= tile.top]

        first_id = self.count + 1
        self.count += len(claimed)
        return TileObjects(tile, window, labels, claimed, first_id, tile_ids)


@kernel
def _claim_objects(
    labels: np.ndarray, free: np.ndarray, core: tuple, last_id: int, ids: np.ndarray
) -> np.ndarray:
    """Give new ids to the `free` objects that touch the `core` window, and write them into `ids`.

    The ids follow `last_id`. Returns the labels of these objects, in the order of their ids.
    """
    top, left, bottom, right = core
    id_of = np.zeros(labels.max() + 2, np.uint32)
    claimed = np.empty(labels.max() + 1, np.int64)
    count = 0
    for row in range(top, bottom):
        for col in range(left, right):
            label = labels[row, col]
            if label >= 0 and free[row, col] and not id_of[label]:
                claimed[count] = label
                count += 1
                id_of[label] = last_id + count
    for row in range(top, labels.shape[0]):
        for col in range(labels.shape[1]):
            ids[row, col] += id_of[labels[row, col]]  # -1 reads the spare last entry, which stays 0
    return claimed[:count]
