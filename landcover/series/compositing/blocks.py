"""Cutting a series into the blocks that are composited, and the windows that are sampled."""

from __future__ import annotations

import math
from dataclasses import dataclass

from landcover.core.grid import Window
from landcover.core.scene import Scene

USUAL_CHUNK = Window(0, 0, 256, 256)

_CUBE_BYTES = 512 * 2**20  # for all dates of one block
_BLOCK_PIXELS = 2**19  # with fewer, the files are opened so often that it slows the reading
_FEWEST_ROWS = 32
_SAMPLE_SIDE = 128
# As shares of the grid's height and width. Each half of the grid has some, and each quarter.
_SAMPLED_PLACES = ((0.5, 0.5), (0.2, 0.2), (0.8, 0.8), (0.2, 0.8), (0.8, 0.2))
_PIXELS_FOR_MORE_PLACES = 4096**2
_MORE_PLACES = tuple((row / 8, col / 8) for row in (1, 3, 5, 7) for col in (1, 3, 5, 7))


@dataclass(frozen=True)
class Blocks:
    """Windows of one shape that cover `extent`. One of them has its corner at `first`'s."""

    extent: Window
    first: Window

    @classmethod
    def of(cls, extent: Window, chunk: Window, dates: int, bands: int) -> Blocks:
        """Choose blocks that are made of whole stored chunks, if the memory allows.

        `chunk` is one of the windows in which most dates are stored.
        """
        rows, cols = chunk.shape
        most_pixels = most_block_pixels(dates, bands)
        while rows * cols > most_pixels and rows > _FEWEST_ROWS:
            rows = math.ceil(rows / 2)
        cols = min(cols, max(most_pixels // rows, 1))
        wanted_pixels = min(most_pixels, _BLOCK_PIXELS)
        cols *= max(min(wanted_pixels // (rows * cols), math.ceil(extent.right / cols)), 1)
        rows *= max(wanted_pixels // (rows * cols), 1)

        # A side that fits into one block is not cut.
        height, width = extent.shape
        top = 0 if height <= rows else chunk.top
        left = 0 if width <= cols else chunk.left
        return cls(extent, Window(top, left, top + min(rows, height), left + min(cols, width)))

    def under(self, window: Window) -> list[Window]:
        """Return the blocks that hold a part of `window`, row by row."""
        window = window.intersect(self.extent)
        if window.empty:
            return []
        rows, cols = self.first.shape
        first_top = window.top - (window.top - self.first.top) % rows
        first_left = window.left - (window.left - self.first.left) % cols
        return [
            Window(top, left, top + rows, left + cols).intersect(self.extent)
            for top in range(first_top, window.bottom, rows)
            for left in range(first_left, window.right, cols)
        ]


def most_block_pixels(dates: int, bands: int) -> int:
    """Return how many pixels of all dates may be in memory at once."""
    return _CUBE_BYTES // (dates * (4 * bands + 1))


def sample_windows(scene: Scene) -> list[Window]:
    """Return small windows from all over a scene. They do not depend on how it is stored."""
    extent = scene.grid.window
    height, width = extent.shape
    places = _MORE_PLACES if height * width > _PIXELS_FOR_MORE_PLACES else _SAMPLED_PLACES
    windows = []
    for down, across in places:
        row = int(down * height)
        col = int(across * width)
        # In most files, a window within this is the cheapest to read.
        [stored] = Blocks(extent, USUAL_CHUNK).under(Window(row, col, row + 1, col + 1))
        top = max(min(row, stored.bottom - _SAMPLE_SIDE), stored.top)
        left = max(min(col, stored.right - _SAMPLE_SIDE), stored.left)
        windows.append(Window(top, left, top + _SAMPLE_SIDE, left + _SAMPLE_SIDE).intersect(stored))
    return list(dict.fromkeys(windows))
