"""Reading a raster in chunks that threads share, so that no block is decompressed once for every tile it touches.

GDAL's own cache belongs to an open file, which only one thread may use. With a handle for each thread, one thread does
as well as here, but two decompress a tiled scene 1.6 times over and a striped one up to 7 times. Open handles would
also lock their files on Windows, and run out in a batch of thousands. Here no file stays open.
"""

from __future__ import annotations

import math
import threading
import uuid
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from landcover.core.grid import Window
from landcover.core.tiles import TILE_SIZE
from landcover.io.scenes.sources import Source

_CACHE_BYTES = 128 * 2**20
_CHUNK_SIDE = 256
_STRIP_ROWS = 64


class Chunk(NamedTuple):
    stored: np.ndarray  # (bands, rows, cols) in the file's type
    hidden: np.ndarray | None  # True where the file's mask band hides a pixel

    @property
    def nbytes(self) -> int:
        return self.stored.nbytes + (0 if self.hidden is None else self.hidden.nbytes)


class _Cache:
    """The chunks used most recently, of all rasters together."""

    def __init__(self) -> None:
        self._chunks: OrderedDict[Hashable, Chunk] = OrderedDict()
        self._loading: set[Hashable] = set()
        self._bytes = 0
        self._changed = threading.Condition()

    def next_of(self, keys: list[Hashable]) -> tuple[Hashable, Chunk | None]:
        """A key with its chunk, or else a key that the caller must load and then `settle`.

        A thread waits only when others are loading all that it still needs, so two threads share the work.
        """
        with self._changed:
            while True:
                for key in keys:
                    if key in self._chunks:
                        self._chunks.move_to_end(key)
                        return key, self._chunks[key]
                for key in keys:
                    if key not in self._loading:
                        self._loading.add(key)
                        return key, None
                self._changed.wait()

    def settle(self, key: Hashable, chunk: Chunk | None) -> None:
        with self._changed:
            self._loading.remove(key)
            if chunk is not None:
                self._chunks[key] = chunk
                self._bytes += chunk.nbytes
            while self._bytes > _CACHE_BYTES:
                self._bytes -= self._chunks.popitem(last=False)[1].nbytes
            self._changed.notify_all()


_cache = _Cache()


def chunk_shape(block: tuple[int, int], width: int, pixel_bytes: int) -> tuple[int, int]:
    """The chunks for a file with blocks of shape `block`, in a scene whose files take `pixel_bytes` a pixel in all."""

    def whole_blocks(side: int, least: int) -> int:
        return min(side * math.ceil(least / side), TILE_SIZE)

    if block[1] < width:
        return whole_blocks(block[0], _CHUNK_SIDE), whole_blocks(block[1], _CHUNK_SIDE)
    # A strip is decompressed whole, so keep as much of its width as lets a row of tiles and their halos stay cached.
    rows = whole_blocks(block[0], _STRIP_ROWS)
    spans = math.ceil((TILE_SIZE + 4 * _STRIP_ROWS) * width * pixel_bytes / _CACHE_BYTES)
    return rows, math.ceil(width / spans)


@dataclass(frozen=True)
class ChunkedRaster:
    """Some bands of one file, all of one type."""

    source: Source
    indexes: tuple[int, ...]
    extent: Window
    shape: tuple[int, int]
    has_mask: bool
    # Tells this reading of a file from a later one, by when the file may have changed.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def pieces(self, window: Window) -> Iterator[tuple[Window, Chunk]]:
        """Parts that together cover `window`, which must lie within the raster, in any order. Do not write to them."""
        rows, cols = self.shape
        wanted: dict[Hashable, Window] = {
            (self.token, top, left): Window(top, left, top + rows, left + cols).intersect(self.extent)
            for top in range(window.top // rows * rows, window.bottom, rows)
            for left in range(window.left // cols * cols, window.right, cols)
        }
        with ExitStack() as stack:
            dataset = None
            while wanted:
                key, chunk = _cache.next_of(list(wanted))
                place = wanted.pop(key)
                if chunk is None:
                    try:
                        dataset = dataset or stack.enter_context(self.source.open())
                        chunk = self._load(dataset, place)
                    finally:
                        _cache.settle(key, chunk)
                part = place.intersect(window)
                inner = part.within(place)
                yield part, Chunk(chunk.stored[:, *inner], None if chunk.hidden is None else chunk.hidden[inner])

    def _load(self, dataset: Any, place: Window) -> Chunk:
        hidden = dataset.read_masks(self.indexes[0], window=place.ranges) == 0 if self.has_mask else None
        return Chunk(dataset.read(self.indexes, window=place.ranges), hidden)
