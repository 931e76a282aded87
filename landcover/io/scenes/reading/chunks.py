"""Reading a raster in chunks that threads share, so that a block is decompressed only once.

GDAL's own cache belongs to an open file, which only one thread may use. With a handle for each
thread, one thread does as well as here, but two decompress a tiled scene 1.6 times over and a
striped one up to 7 times. Open handles would also lock their files on Windows, and run out in a
batch of thousands. Here no file stays open.
"""

from __future__ import annotations

import math
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.memory import return_free_memory
from landcover.core.tiles import TILE_SIZE
from landcover.errors import BrokenTransferError, FileReplacedError
from landcover.io.network.failures import TRIES
from landcover.io.network.gdal import unmodified_since
from landcover.io.rasters import check_transfers, draws_on_network
from landcover.io.scenes.sources import Source

_CACHE_BYTES = 128 * 2**20
# JPEG 2000 is slow to decode and has blocks as large as a tile, so a row of tiles with their halos
# reads three rows of blocks. This keeps those of a Sentinel-2 tile, and each is decoded only once.
_MOST_CACHE_BYTES = 448 * 2**20
# A stack of many bands has large chunks and small tiles. Two such tiles lie on up to this many.
_FEWEST_CHUNKS_KEPT = 8
_CHUNK_SIDE = 256
_STRIP_ROWS = 64
_COARSER = 0.75  # a pixel of the scene is at most this share of a coarser one, along each side


class Chunk(NamedTuple):
    """A rectangle of a raster's numbers, as they are stored."""

    stored: np.ndarray  # (bands, rows, cols) in the file's type
    hidden: np.ndarray | None  # True where the file's mask band hides a pixel

    @property
    def nbytes(self) -> int:
        return self.stored.nbytes + (0 if self.hidden is None else self.hidden.nbytes)

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Chunk:
        """Apply `change` to the numbers and to any mask. It must act on the last two axes."""
        return Chunk(change(self.stored), None if self.hidden is None else change(self.hidden))

    def crop(self, part: Window, place: Window) -> Chunk:
        """Give a view of `part`, where the whole chunk lies at `place`."""
        inner = part.within(place)
        return self.map(lambda layers: layers[..., *inner])


class _Cache:
    """The chunks used most recently, of all rasters together."""

    def __init__(self) -> None:
        self._chunks: OrderedDict[Hashable, Chunk] = OrderedDict()
        self._loading: set[Hashable] = set()
        self._bytes = 0
        self._limit = _CACHE_BYTES
        self._changed = threading.Condition()

    def grow_to(self, limit: int) -> None:
        """Keep at least `limit` bytes from now on, whichever rasters are read in between."""
        with self._changed:
            self._limit = max(self._limit, limit)

    def next_of(self, keys: list[Hashable]) -> tuple[Hashable, Chunk | None]:
        """Give a key with its chunk, or else a key that the caller must load and then `settle`.

        A thread waits only when others are loading all that it still needs, so they share the work.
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
        """Keep a chunk, or None if it failed to load, and drop old ones past the limit."""
        with self._changed:
            self._loading.remove(key)
            if chunk is not None:
                self._chunks[key] = chunk
                self._bytes += chunk.nbytes
            while self._bytes > self._limit:
                _, oldest = self._chunks.popitem(last=False)
                self._bytes -= oldest.nbytes
            self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._chunks.clear()
            self._bytes = 0


_cache = _Cache()


def keep_two_dates() -> None:
    """From now on, keep a row of tiles of two scenes, or each tile would decompress it again."""
    _cache.grow_to(2 * _CACHE_BYTES)


def release_memory() -> None:
    """Free the chunks between passes over a scene, since the next pass would drop them unused."""
    _cache.clear()
    return_free_memory()


def chunk_shape(block: tuple[int, int], width: int, pixel_bytes: int) -> tuple[int, int]:
    """Choose the (rows, cols) of the chunks for a file with blocks of shape `block`.

    `width` is the file's, in pixels. `pixel_bytes` is what a pixel takes in all the scene's files.
    """

    def whole_blocks(side: int, least: int) -> int:
        return min(side * math.ceil(least / side), TILE_SIZE)

    block_rows, block_cols = block
    if block_cols < width and pixel_bytes == 1:  # a mask, where each call costs more than its work
        return whole_blocks(block_rows, _CHUNK_SIDE), whole_blocks(block_cols, TILE_SIZE)
    if block_cols < width:
        return whole_blocks(block_rows, _CHUNK_SIDE), whole_blocks(block_cols, _CHUNK_SIDE)
    # A strip is decompressed whole. Keep as much of its width as lets a row of tiles, with their
    # halos, stay in the cache.
    rows = whole_blocks(block_rows, _STRIP_ROWS)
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
    opened_at: float = field(default_factory=time.time, compare=False)

    def pieces(self, window: Window) -> Iterator[tuple[Window, Chunk]]:
        """Yield parts that together cover `window`, in any order. Do not write to them.

        The window must lie within the raster.
        """
        rows, cols = self.shape
        wanted: dict[Hashable, Window] = {}
        for top in range(window.top // rows * rows, window.bottom, rows):
            for left in range(window.left // cols * cols, window.right, cols):
                place = Window(top, left, top + rows, left + cols)
                wanted[self.token, top, left] = place.intersect(self.extent)
        try:
            for _ in range(TRIES - 1):
                with suppress(BrokenTransferError):
                    yield from self._take(wanted, window)
            yield from self._take(wanted, window)
        except FileReplacedError:
            _cache.clear()  # which may hold chunks of both versions
            raise

    def _take(
        self, wanted: dict[Hashable, Window], window: Window
    ) -> Iterator[tuple[Window, Chunk]]:
        """Yield the `wanted` chunks, and remove each from `wanted` once it is read."""
        with ExitStack() as stack:
            dataset = None
            while wanted:
                key, chunk = _cache.next_of(list(wanted))
                place = wanted[key]
                if chunk is None:
                    try:
                        dataset = dataset or self._open(stack)
                        chunk = self._load(dataset, place)
                        _cache.grow_to(self._cache_bytes(chunk))
                    finally:
                        _cache.settle(key, chunk)
                del wanted[key]
                part = place.intersect(window)
                yield part, chunk.crop(part, place)

    def _cache_bytes(self, chunk: Chunk) -> int:
        """Return the size of the cache that a raster with such chunks needs."""
        if self.source.name.lower().endswith(".jp2"):
            return _MOST_CACHE_BYTES
        return min(_FEWEST_CHUNKS_KEPT * chunk.nbytes, _MOST_CACHE_BYTES)

    def _open(self, stack: ExitStack) -> Any:
        dataset = stack.enter_context(self.source.open_for_pixels())
        is_vrt = getattr(dataset, "driver", None) == "VRT"  # an array has no driver
        if is_vrt and draws_on_network(dataset):
            stack.enter_context(unmodified_since(self.opened_at))
        return dataset

    def _load(self, dataset: Any, place: Window) -> Chunk:
        hidden = None
        if self.has_mask:
            hidden = dataset.read_masks(self.indexes[0], window=place.ranges) == 0
        chunk = Chunk(dataset.read(self.indexes, window=place.ranges), hidden)
        check_transfers()
        return chunk


@dataclass(frozen=True)
class CoarserRaster:
    """A raster seen on a finer grid. Each pixel takes the stored pixel that holds its centre.

    So classes and fill stay as they are, and the chunks are cached at their own, smaller size.
    """

    stored: ChunkedRaster
    rows: np.ndarray = field(compare=False)  # the stored row under each of the finer grid's
    cols: np.ndarray = field(compare=False)

    @classmethod
    def on(cls, grid: Grid, stored: ChunkedRaster, stored_grid: Grid) -> CoarserRaster | None:
        """Show a raster on the finer `grid`, or give None if it does not fit there.

        It fits if it has the grid's edges, give or take a pixel, as clipped bands do.
        """
        if stored_grid.crs != grid.crs or stored_grid.transform.is_degenerate:
            return None
        to_stored = ~stored_grid.transform * grid.transform
        left, top = to_stored * (0, 0)
        right, bottom = to_stored * (grid.width, grid.height)
        misfits = (left, top, right - stored_grid.width, bottom - stored_grid.height)
        is_rotated = max(abs(to_stored.b), abs(to_stored.d)) > 1e-9
        is_coarser = max(to_stored.a, to_stored.e) <= _COARSER
        if is_rotated or not is_coarser or max(map(abs, misfits)) > 1.5:
            return None
        rows = (np.arange(grid.height) + 0.5) * to_stored.e + to_stored.f
        cols = (np.arange(grid.width) + 0.5) * to_stored.a + to_stored.c
        return cls(
            stored,
            rows=np.clip(rows, 0, stored_grid.height - 1).astype(np.intp),
            cols=np.clip(cols, 0, stored_grid.width - 1).astype(np.intp),
        )

    @property
    def token(self) -> str:
        return self.stored.token

    def pieces(self, window: Window) -> Iterator[tuple[Window, Chunk]]:
        """Yield one part, which covers `window` of the finer grid."""
        rows = self.rows[window.top : window.bottom]
        cols = self.cols[window.left : window.right]
        under = Window(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1)

        def enlarge(layers: np.ndarray) -> np.ndarray:
            # Columns go first, while there are fewer rows: repeating a row is only a copy.
            return layers.take(cols - under.left, axis=-1).take(rows - under.top, axis=-2)

        yield window, self._read_stored(under).map(enlarge)

    def _read_stored(self, window: Window) -> Chunk:
        def allocate(layers: np.ndarray) -> np.ndarray:
            return np.empty((*layers.shape[:-2], *window.shape), layers.dtype)

        joined = None
        for part, chunk in self.stored.pieces(window):
            joined = joined or chunk.map(allocate)
            joined.stored[:, *part.within(window)] = chunk.stored
            if joined.hidden is not None:
                joined.hidden[part.within(window)] = chunk.hidden
        assert joined is not None
        return joined
