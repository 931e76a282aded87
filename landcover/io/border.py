"""Finding fill that no tag declares: a border that holds one value in all bands."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from landcover.grid import Window
from landcover.scene import Pixels

# What a sensor's brightest pixels hold, so that a roof or a cloud may have one of these in all bands too.
_SATURATED = (1, 255, 4095, 32767, 65535)
# The share of the raster's edge that a border takes at least: of a saturated value, and of any other.
_WIDE_IF_SATURATED, _WIDE = 0.15, 0.01
_FEWEST_BANDS = 2
_STRIP_PIXELS, _STRIP_ROWS = 2**21, 256

Read = Callable[[Window], Pixels]


@dataclass(frozen=True)
class Border:
    """Runs of pixels along rows, in reading order. Each ends before its `stops`."""

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def covers(self, window: Window) -> np.ndarray:
        height, width = window.shape
        near = slice(*np.searchsorted(self.rows, [window.top, window.bottom]))
        steps = np.zeros((height, width + 1), np.int8)
        for columns, step in ((self.starts, 1), (self.stops, -1)):
            np.add.at(steps, (self.rows[near] - window.top, np.clip(columns[near] - window.left, 0, width)), step)
        return steps.cumsum(axis=1, dtype=np.int8)[:, :width] > 0


@dataclass
class _Search:
    lock: threading.Lock = field(default_factory=threading.Lock)
    done: bool = False
    border: Border | None = None


@lru_cache(maxsize=256)
def _search_of(token: str) -> _Search:
    return _Search()


def border_of(token: str, extent: Window, read: Read) -> Border | None:
    """The border of the raster that `token` stands for, sought once in a process.

    Only the corners are read, unless one of them is valid and has one value in all bands.
    """
    search = _search_of(token)
    with search.lock:
        if not search.done:
            borders = (_trace(value, extent, read) for value in _corner_values(extent, read))
            search.border, search.done = next(filter(None, borders), None), True
    return search.border


def _corner_values(extent: Window, read: Read) -> list[float]:
    corners = [read(Window(r, c, r + 1, c + 1)) for r in (0, extent.bottom - 1) for c in (0, extent.right - 1)]
    spectra = [corner.values.ravel() for corner in corners if corner.valid.all()]
    return sorted({float(bands[0]) for bands in spectra if len(bands) >= _FEWEST_BANDS and (bands == bands[0]).all()})


def _trace(value: float, extent: Window, read: Read) -> Border | None:
    height, width = extent.shape
    runs, rims = zip(*_runs(value, extent, read), strict=True)
    rows, starts, stops = np.concatenate(runs, axis=1)
    on_edge = np.where((rows == 0) | (rows == height - 1), stops - starts, (starts == 0).astype(int) + (stops == width))
    share = on_edge.sum() / (2 * (height + width))
    if value not in _SATURATED:
        return Border(rows, starts, stops) if share >= _WIDE else None
    if share < _WIDE_IF_SATURATED:
        return None
    patches = _patches(rows, starts, stops, width)
    outer = np.isin(patches, patches[on_edge > 0])
    # Bands saturate one by one towards the middle of a cloud, whereas fill starts in all at once.
    bright, neighbours = np.concatenate(rims, axis=1)[:, outer].sum(axis=1)
    return None if 2 * bright > neighbours else Border(rows[outer], starts[outer], stops[outer])


def _runs(value: float, extent: Window, read: Read) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each strip, the runs that have `value` in all bands, as rows, starts and stops.

    With them come two counts of the pixels at each run's ends: those that have it in some band, and all valid ones.
    """
    step = min(max(_STRIP_PIXELS // extent.right, 1), _STRIP_ROWS)
    for top in range(0, extent.bottom, step):
        pixels = read(Window(top, -1, min(top + step, extent.bottom), extent.right + 1))
        same = pixels.values == np.float32(value)
        rows, columns = np.nonzero(np.diff(same.all(axis=0), axis=1))
        rows, starts, stops = rows[::2], columns[::2], columns[1::2]
        ends = rows, np.stack([starts, stops + 1])
        rim = [same.any(axis=0)[ends].sum(axis=0), pixels.valid[ends].sum(axis=0)]
        yield np.stack([rows + top, starts, stops]), np.stack(rim)


def _patches(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, width: int) -> np.ndarray:
    """A number for each run, shared by those that touch, if only at a corner."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    line = width + 1
    first_below = np.searchsorted(rows * line + stops, (rows + 1) * line + starts)
    counts = np.searchsorted(rows * line + starts, (rows + 1) * line + stops, side="right") - first_below
    offsets = np.append(0, counts.cumsum())
    below = np.arange(offsets[-1]) + np.repeat(first_below - offsets[:-1], counts)
    links = csr_array((np.ones(len(below)), below.astype(np.int32), offsets.astype(np.int32)), (len(rows), len(rows)))
    return connected_components(links, directed=False)[1]
