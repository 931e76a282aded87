"""Reducing a scene and a map to the size of a picture, so that roads and rivers stay whole.

A pixel of the picture stands for a block of `step` by `step` pixels. Taking only one pixel of each
block would break every line that is thinner than a block into dashes.
"""

from __future__ import annotations

import math
import threading

import numpy as np

from landcover.core.grid import Window

# The rows and columns of a pixel's neighbours, in order around it.
_RING = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))


def reduced(window: Window, step: int) -> Window:
    """Return the window of the picture whose blocks begin inside a window of the grid."""
    return Window(*(math.ceil(edge / step) for edge in window))


class ReducedScene:
    """The mean of three bands over the valid pixels of each block.

    `means` is float32 (3, rows, cols), and `counts` holds how many pixels each mean is of.
    """

    def __init__(self, grid_window: Window, step: int) -> None:
        self._grid_window = grid_window
        self._step = step
        self._lock = threading.Lock()
        shape = reduced(grid_window, step).shape
        self.means = np.zeros((3, *shape), np.float32)
        self.counts = np.zeros(shape, np.min_scalar_type(step**2))

    def add(self, window: Window, bands: list[np.ndarray], valid: np.ndarray) -> None:
        """Take the three bands of a window, which are 0 where not `valid`. Windows may overlap."""
        part = window.intersect(self._grid_window)
        if part.empty:
            return
        step = self._step
        blocks = reduced(part, step)
        if blocks.empty:
            return
        in_window = Window(blocks.top * step, blocks.left * step, part.bottom, part.right).within(
            window
        )
        rows, cols = blocks.within(reduced(self._grid_window, step))
        if step == 1:
            for means, band in zip(self.means, bands, strict=True):
                means[rows, cols] = band[in_window]
            self.counts[rows, cols] = valid[in_window]
            return
        counts = _block_sums(valid[in_window].view(np.uint8), step, self.counts.dtype)
        sums = [_block_sums(band[in_window], step, self.means.dtype) for band in bands]
        with self._lock:
            # The window's edge may cut a block that another window holds whole.
            is_fuller = counts > self.counts[rows, cols]
            for means, band_sums in zip(self.means, sums, strict=True):
                np.divide(band_sums, counts, out=means[rows, cols], where=is_fuller)
            np.maximum(self.counts[rows, cols], counts, out=self.counts[rows, cols])


def _block_sums(values: np.ndarray, step: int, dtype: np.dtype) -> np.ndarray:
    """Sum (rows, cols) values in blocks. The last blocks of each axis may be smaller."""
    row_sums = values[::step].astype(dtype)
    for offset in range(1, step):
        rows = values[offset::step]
        row_sums[: len(rows)] += rows
    sums = row_sums[:, ::step].copy()
    for offset in range(1, step):
        cols = row_sums[:, offset::step]
        sums[:, : cols.shape[1]] += cols
    return sums


class ReducedMap:
    """The class of the first pixel of each block, and the thin lines that pass between those.

    The first pixels are the nodes of a mesh. A line must cross the mesh's rows or columns, and at
    each crossing the nearest node takes its class. So only those rows and columns are kept.
    """

    def __init__(self, grid_window: Window, step: int, dtype: type = np.int8) -> None:
        self._step = step
        shape = reduced(grid_window, step).shape
        self._nodes: np.ndarray = np.full(shape, -1, dtype)
        # Layer k holds the pixels k + 1 to the right of the nodes, or as far below them.
        self._right: np.ndarray = np.full((step - 1, *shape), -1, dtype)
        self._below: np.ndarray = np.full((step - 1, *shape), -1, dtype)

    def add(self, window: Window, classes: np.ndarray) -> None:
        """Take the (rows, cols) class indices of a window; -1 is no class."""
        self._keep(self._nodes, window, classes, down=0, across=0)
        for offset in range(1, self._step):
            self._keep(self._right[offset - 1], window, classes, down=0, across=offset)
            self._keep(self._below[offset - 1], window, classes, down=offset, across=0)

    def _keep(
        self, layer: np.ndarray, window: Window, classes: np.ndarray, down: int, across: int
    ) -> None:
        """Copy to `layer` the pixels that lie this far down and across from a node."""
        step = self._step
        top = math.ceil((window.top - down) / step)
        left = math.ceil((window.left - across) / step)
        kept = classes[(down - window.top) % step :: step, (across - window.left) % step :: step]
        layer[top : top + kept.shape[0], left : left + kept.shape[1]] = kept

    def classes(self) -> np.ndarray:
        """Return the (rows, cols) class indices of the picture."""
        nodes = self._nodes
        if self._step == 1:
            return nodes
        is_free = (nodes >= 0) & ~_is_thin(nodes) & ~_is_thin(nodes.T).T
        picture = nodes.copy()
        for offset in range(1, self._step):
            is_nearer_next = 2 * offset > self._step
            right = self._right[offset - 1]
            below = self._below[offset - 1]
            _draw_crossings(picture, nodes, right, is_free, is_nearer_next)
            _draw_crossings(picture.T, nodes.T, below.T, is_free.T, is_nearer_next)
        _undo_specks(picture, nodes)
        return picture


def _is_thin(nodes: np.ndarray) -> np.ndarray:
    """Return which nodes differ from those on their left and right, and so show a line already."""
    differs = nodes[:, 1:] != nodes[:, :-1]
    is_thin = np.zeros_like(nodes, bool)
    is_thin[:, 1:-1] = differs[:, 1:] & differs[:, :-1]
    return is_thin


def _draw_crossings(
    picture: np.ndarray,
    nodes: np.ndarray,
    between: np.ndarray,
    is_free: np.ndarray,
    is_nearer_next: bool,
) -> None:
    """Draw each class that lies `between` two nodes of a row, and that neither of them has."""
    between = between[:, :-1]
    is_missed = (between != nodes[:, :-1]) & (between != nodes[:, 1:]) & (between >= 0)
    nearest = slice(1, None) if is_nearer_next else slice(None, -1)
    np.copyto(picture[:, nearest], between, where=is_missed & is_free[:, nearest])


def _undo_specks(picture: np.ndarray, nodes: np.ndarray) -> None:
    """Undo each crossing that does not join two parts of its class, since it is no line."""
    rows, cols = np.divmod(np.flatnonzero(picture != nodes), picture.shape[1])
    padded = np.pad(picture, 1, constant_values=-1)
    drawn_at = np.ravel_multi_index((rows + 1, cols + 1), padded.shape)
    drawn = padded.take(drawn_at)
    is_same = np.array(
        [padded.take(drawn_at + down * padded.shape[1] + across) == drawn for down, across in _RING]
    )
    parts = (is_same & ~np.roll(is_same, 1, axis=0)).sum(axis=0, dtype=np.uint8)
    specks = (rows[parts < 2], cols[parts < 2])
    picture[specks] = nodes[specks]
