"""Masking cloud and shadow by a quality band, and fill by its tags or, where it has none, by its values."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.scene import NAN_BITS, Pixels, Read, Status

# Where the values of a quality band mean each status. Of several that apply, the first counts.
QualityRule = Callable[[np.ndarray], dict[Status, np.ndarray]]

HUGE = 1e15  # only no-data markers are so large, whether or not a tag says so
_FRINGE = 4  # rows
# What a sensor's brightest pixels hold, so that a roof or a cloud may have one of these in all bands too.
_SATURATED = (1, 255, 4095, 32767, 65535)
# The share of the raster's edge that a border takes at least: of a saturated value, and of any other.
_WIDE_IF_SATURATED, _WIDE = 0.15, 0.01
_BRIGHT = 0.7  # of the saturated value, in every band
_FEWEST_BANDS = 2
_STRIP_PIXELS, _STRIP_ROWS = 2**21, 256


def mask_clouds(quality: np.ndarray, rule: QualityRule) -> np.ndarray:
    """The Status of each pixel of a quality band."""
    return _status_table(rule).take(quality.astype(np.uint16, copy=False))


@cache
def _status_table(rule: QualityRule) -> np.ndarray:
    meanings = rule(np.arange(2**16))
    return np.select(list(meanings.values()), list(meanings)).astype(np.uint8)


def bits(word: np.ndarray, *positions: int) -> np.ndarray:
    """True where all are set. A confidence takes two bits, and both are set when it is high."""
    mask = sum(1 << position for position in positions)
    return word & mask == mask


def mask_stored_clouds(values: np.ndarray, status: np.ndarray) -> None:
    """Mark the cloud and shadow that a prepared stack keeps in the NaNs of each band."""
    for kind, nan in NAN_BITS.items():
        np.copyto(status, np.uint8(kind), where=values.view(np.uint32) == nan)


def mark_fill(stored: np.ndarray, floor: float, nodata: float | None, fill: np.ndarray) -> None:
    if stored.dtype.kind == "f":
        fill |= ~((stored > floor) & (stored < HUGE))  # NaN fails both
    elif floor >= np.iinfo(stored.dtype).min:
        fill |= stored <= int(floor)
    if nodata is not None and nodata > floor:
        fill |= equals(stored, nodata)


def equals(stored: np.ndarray, value: float) -> np.ndarray:
    # Compared with a Python float, an integer array would be widened to float64.
    return stored == (
        int(value) if stored.dtype.kind != "f" and float(value).is_integer() else value
    )


def blank_out(pixels: Pixels, fill: np.ndarray) -> None:
    np.copyto(pixels.status, np.uint8(Status.FILL), where=fill)
    np.copyto(pixels.values, np.float32(0), where=fill)


def read_without_fringes(read: Read, window: Window, grid: Grid, zeros: Sequence[float]) -> Pixels:
    """A stripe lies a little differently in each band, so just above and below fill, a stored 0 in any band is fill.

    `zeros` is the value of a stored 0 in each reflective band.
    """
    around = window._replace(top=window.top - _FRINGE, bottom=window.bottom + _FRINGE)
    values, status, _ = read(around)
    fill = (status == np.uint8(Status.FILL)) & grid.inside(around, None)
    pixels = Pixels(np.ascontiguousarray(values[:, _FRINGE:-_FRINGE]), status[_FRINGE:-_FRINGE])
    if fill.any():
        near, has_zero = np.zeros((2, *window.shape), bool)
        for shift in range(2 * _FRINGE + 1):
            near |= fill[shift : shift + len(near)]
        for band, zero in zip(pixels.values, zeros, strict=False):
            has_zero |= band == np.float32(zero)
        blank_out(pixels, near & has_zero & pixels.valid)
    return pixels


@dataclass(frozen=True)
class Border:
    """Untagged fill of one value in all bands, as runs along rows in reading order. Each ends before its stop."""

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def covers(self, window: Window) -> np.ndarray:
        height, width = window.shape
        near = slice(*np.searchsorted(self.rows, [window.top, window.bottom]))
        steps = np.zeros((height, width + 1), np.int8)
        for columns, step in ((self.starts, 1), (self.stops, -1)):
            np.add.at(
                steps,
                (self.rows[near] - window.top, np.clip(columns[near] - window.left, 0, width)),
                step,
            )
        return steps.cumsum(axis=1, dtype=np.int8)[:, :width] > 0


@lru_cache(maxsize=256)
def _search_of(token: str) -> tuple[threading.Lock, list[Border | None]]:
    """A lock for the search, and a place for its result."""
    return threading.Lock(), []


def border_of(token: str, extent: Window, read: Read) -> Border | None:
    """The border of the raster that `token` stands for, sought once in a process.

    Only the corners are read, unless one of them is valid and has one value in all bands.
    """
    lock, result = _search_of(token)
    with lock:
        if not result:
            borders = (_trace(value, extent, read) for value in _corner_values(extent, read))
            result.append(next(filter(None, borders), None))
    return result[0]


def _corner_values(extent: Window, read: Read) -> list[float]:
    corners = [
        read(Window(r, c, r + 1, c + 1))
        for r in (0, extent.bottom - 1)
        for c in (0, extent.right - 1)
    ]
    spectra = [corner.values.ravel() for corner in corners if corner.valid.all()]
    return sorted(
        {
            float(bands[0])
            for bands in spectra
            if len(bands) >= _FEWEST_BANDS and (bands == bands[0]).all()
        }
    )


def _trace(value: float, extent: Window, read: Read) -> Border | None:
    saturated = value in _SATURATED
    runs = _Runs.of(value, extent, read, np.all)
    if runs.on_edge.sum() < (_WIDE_IF_SATURATED if saturated else _WIDE) * 2 * sum(extent.shape):
        return None
    outer = runs.outer() if saturated else slice(None)
    rim, partly, bright = runs.rim[:, outer].sum(axis=1)
    if saturated and bright > rim / 2:  # a cloud fades into the ground, whereas fill ends at once
        return None
    if partly > rim / 4:  # each band has an edge of its own, as Landsat's do
        runs = _Runs.of(value, extent, read, np.any)
        outer = runs.outer() if saturated else slice(None)
    return Border(runs.rows[outer], runs.starts[outer], runs.stops[outer])


@dataclass(frozen=True)
class _Runs(Border):
    extent: Window
    rim: np.ndarray  # at each run's two ends: the valid pixels, those with the value in some band, and bright ones

    @classmethod
    def of(
        cls, value: float, extent: Window, read: Read, in_bands: Callable[..., np.ndarray]
    ) -> _Runs:
        """The runs that have `value` in all bands or in any, as `in_bands` is `np.all` or `np.any`."""
        step, runs, rims = min(max(_STRIP_PIXELS // extent.right, 1), _STRIP_ROWS), [], []
        for top in range(0, extent.bottom, step):
            pixels = read(Window(top, -1, min(top + step, extent.bottom), extent.right + 1))
            same = pixels.values == np.float32(value)
            rows, columns = np.nonzero(np.diff(in_bands(same, axis=0), axis=1))
            rows, starts, stops = rows[::2], columns[::2], columns[1::2]
            ends = rows, np.stack([starts, stops + 1])
            bright = pixels.values[:, *ends].min(axis=0) > _BRIGHT * value
            runs.append([rows + top, starts, stops])
            rims.append(np.sum([pixels.valid[ends], same[:, *ends].any(axis=0), bright], axis=1))
        rows, starts, stops = np.concatenate(runs, axis=1)
        return cls(rows, starts, stops, extent, np.concatenate(rims, axis=1))

    @property
    def on_edge(self) -> np.ndarray:
        """How many pixels of each run lie on the raster's edge."""
        height, width = self.extent.shape
        at_sides = (self.starts == 0).astype(int) + (self.stops == width)
        return np.where(
            (self.rows == 0) | (self.rows == height - 1), self.stops - self.starts, at_sides
        )

    def outer(self) -> np.ndarray:
        """True for the runs that are joined to the edge."""
        patches = _patches(self.rows, self.starts, self.stops, self.extent.right)
        return np.isin(patches, patches[self.on_edge > 0])


def _patches(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, width: int) -> np.ndarray:
    """A number for each run, shared by those that touch, if only at a corner."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    line = width + 1
    first_below = np.searchsorted(rows * line + stops, (rows + 1) * line + starts)
    counts = (
        np.searchsorted(rows * line + starts, (rows + 1) * line + stops, side="right") - first_below
    )
    offsets = np.append(0, counts.cumsum())
    below = np.arange(offsets[-1]) + np.repeat(first_below - offsets[:-1], counts)
    links = csr_array(
        (np.ones(len(below)), below.astype(np.int32), offsets.astype(np.int32)),
        (len(rows), len(rows)),
    )
    return connected_components(links, directed=False)[1]
