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
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.memory import return_free_memory
from landcover.core.tiles import TILE_SIZE
from landcover.errors import BrokenTransferError
from landcover.io.network import TRIES
from landcover.io.rasters import check_transfers
from landcover.io.scenes.sources import Source

_CACHE_BYTES = 128 * 2**20
# JPEG 2000 is slow to decode and has blocks as large as a tile, so a row of tiles with their halos reads three rows of
# them. This keeps those of a Sentinel-2 tile, and each is decoded once rather than three times.
_JPEG_2000_CACHE_BYTES = 448 * 2**20
_CHUNK_SIDE = 256
_STRIP_ROWS = 64
_COARSER = 0.75  # a pixel of the scene is at most this share of a coarser one, along each side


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
        self._bytes, self.dates = 0, 1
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

    def settle(self, key: Hashable, chunk: Chunk | None, limit: int) -> None:
        with self._changed:
            self._loading.remove(key)
            if chunk is not None:
                self._chunks[key] = chunk
                self._bytes += chunk.nbytes
            while self._bytes > max(limit, self.dates * _CACHE_BYTES):
                self._bytes -= self._chunks.popitem(last=False)[1].nbytes
            self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._chunks.clear()
            self._bytes = 0


_cache = _Cache()


def keep_two_dates() -> None:
    """From now on, keep a row of tiles of two scenes. With less, each tile would decompress their strips again."""
    _cache.dates = 2


def release_memory() -> None:
    """Between passes over a scene: drop the chunks, which the next would evict unused, and all that is free."""
    _cache.clear()
    return_free_memory()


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
            (self.token, top, left): Window(top, left, top + rows, left + cols).intersect(
                self.extent
            )
            for top in range(window.top // rows * rows, window.bottom, rows)
            for left in range(window.left // cols * cols, window.right, cols)
        }
        for _ in range(TRIES - 1):
            with suppress(BrokenTransferError):
                yield from self._take(wanted, window)
        yield from self._take(wanted, window)

    def _take(
        self, wanted: dict[Hashable, Window], window: Window
    ) -> Iterator[tuple[Window, Chunk]]:
        """Each chunk leaves `wanted` once it is had."""
        limit = (
            _JPEG_2000_CACHE_BYTES if self.source.name.lower().endswith(".jp2") else _CACHE_BYTES
        )
        with ExitStack() as stack:
            dataset = None
            while wanted:
                key, chunk = _cache.next_of(list(wanted))
                place = wanted[key]
                if chunk is None:
                    try:
                        dataset = dataset or stack.enter_context(self.source.open())
                        chunk = self._load(dataset, place)
                    finally:
                        _cache.settle(key, chunk, limit)
                del wanted[key]
                part = place.intersect(window)
                inner = part.within(place)
                yield (
                    part,
                    Chunk(
                        chunk.stored[:, *inner],
                        None if chunk.hidden is None else chunk.hidden[inner],
                    ),
                )

    def _load(self, dataset: Any, place: Window) -> Chunk:
        hidden = (
            dataset.read_masks(self.indexes[0], window=place.ranges) == 0 if self.has_mask else None
        )
        chunk = Chunk(dataset.read(self.indexes, window=place.ranges), hidden)
        check_transfers()
        return chunk


@dataclass(frozen=True)
class CoarserRaster:
    """A raster seen on a finer grid, where each pixel takes the numbers of the stored one that holds its centre.

    So classes and fill stay as they are, and the chunks are cached at their own, smaller size.
    """

    stored: ChunkedRaster
    rows: np.ndarray = field(compare=False)  # the stored row under each of the finer grid's
    cols: np.ndarray = field(compare=False)

    @classmethod
    def on(cls, grid: Grid, stored: ChunkedRaster, own: Grid) -> CoarserRaster | None:
        """None unless `own` is coarser than `grid` and has its edges, give or take a pixel, as clipped bands do."""
        if own.crs != grid.crs or own.transform.is_degenerate:
            return None
        to_own = ~own.transform * grid.transform
        edges = [
            *(to_own * (0, 0)),
            *np.subtract(to_own * (grid.width, grid.height), (own.width, own.height)),
        ]
        turned = max(abs(to_own.b), abs(to_own.d)) > 1e-9
        if turned or max(to_own.a, to_own.e) > _COARSER or max(map(abs, edges)) > 1.5:
            return None
        rows = np.clip((np.arange(grid.height) + 0.5) * to_own.e + to_own.f, 0, own.height - 1)
        cols = np.clip((np.arange(grid.width) + 0.5) * to_own.a + to_own.c, 0, own.width - 1)
        return cls(stored, rows.astype(np.intp), cols.astype(np.intp))

    @property
    def token(self) -> str:
        return self.stored.token

    def pieces(self, window: Window) -> Iterator[tuple[Window, Chunk]]:
        rows, cols = self.rows[window.top : window.bottom], self.cols[window.left : window.right]
        under = Window(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1)
        whole: list[np.ndarray | None] = [None, None]
        for part, chunk in self.stored.pieces(under):
            for at, layers in enumerate(chunk):
                if layers is not None:
                    if (joined := whole[at]) is None:
                        joined = whole[at] = np.empty(
                            (*layers.shape[:-2], *under.shape), layers.dtype
                        )
                    joined[..., *part.within(under)] = layers
        # Columns first, while there are fewer rows: repeating a row is only a copy.
        stored, hidden = (
            None
            if layers is None
            else layers.take(cols - under.left, axis=-1).take(rows - under.top, axis=-2)
            for layers in whole
        )
        assert stored is not None
        yield window, Chunk(stored, hidden)
