"""Fill that no tag declares: a border with one value in all bands, which reaches a corner."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Read

FEWEST_BANDS = 2

# A sensor's brightest pixels hold one of these, so a roof or a cloud may have it in all bands too.
_SATURATED = (1, 255, 4095, 32767, 65535)
# A border takes at least this share of the raster's edge, or this many pixels at a corner.
_EDGE_SHARE = 0.01
_EDGE_SHARE_IF_SATURATED = 0.15
_CORNER_PIXELS = 50
_BRIGHT = 0.7  # of the saturated value, in every band
_STRIP_PIXELS = 2**21
_STRIP_ROWS = 256


@dataclass(frozen=True)
class Border:
    """Pixels as runs along rows, in reading order. Each run ends just before its stop."""

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def covers(self, window: Window) -> np.ndarray:
        """Return True, as (rows, cols), for the pixels of `window` that lie in the border."""
        height, width = window.shape
        in_window = slice(*np.searchsorted(self.rows, [window.top, window.bottom]))
        rows = self.rows[in_window] - window.top
        steps = np.zeros((height, width + 1), np.int8)
        np.add.at(steps, (rows, np.clip(self.starts[in_window] - window.left, 0, width)), 1)
        np.add.at(steps, (rows, np.clip(self.stops[in_window] - window.left, 0, width)), -1)
        return steps.cumsum(axis=1, dtype=np.int8)[:, :width] > 0


@dataclass
class _Search:
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_done: bool = False
    border: Border | None = None


@lru_cache(maxsize=256)
def _search_of(token: str) -> _Search:
    return _Search()


def border_of(token: str, extent: Window, read: Read) -> Border | None:
    """Find the border of the raster that `token` stands for, once in each process.

    `read` gives the stored numbers of the reflective bands. Only the four corner pixels are read,
    unless one of them is valid and has one value in all bands.
    """
    search = _search_of(token)
    with search.lock:
        if not search.is_done:
            traced = (_trace(value, extent, read) for value in _corner_values(extent, read))
            search.border = next(filter(None, traced), None)
            search.is_done = True
    return search.border


def _corner_values(extent: Window, read: Read) -> list[float]:
    values = set()
    for row in (0, extent.bottom - 1):
        for col in (0, extent.right - 1):
            corner = read(Window(row, col, row + 1, col + 1))
            spectrum = corner.values.ravel()
            if corner.valid.all() and (spectrum == spectrum[0]).all():
                values.add(float(spectrum[0]))
    return sorted(values)


def _trace(value: float, extent: Window, read: Read) -> Border | None:
    """Return the border that has `value`, or None if its pixels are ground or cloud."""
    is_saturated = value in _SATURATED
    runs = _find_runs(value, extent, read, in_any_band=False)
    edge_share = _EDGE_SHARE_IF_SATURATED if is_saturated else _EDGE_SHARE
    is_wide = runs.pixels_on_edge().sum() >= edge_share * 2 * sum(extent.shape)
    # In only two bands, dark water can have one value over a small patch.
    corner_counts = is_saturated or runs.band_count > FEWEST_BANDS
    if not is_wide and not (corner_counts and runs.fill_a_corner()):
        return None

    chosen = runs.joined_to_edge() if is_saturated else slice(None)
    valid_ends = runs.valid_ends[chosen].sum()
    if is_saturated and runs.bright_ends[chosen].sum() > valid_ends / 2:
        return None  # a cloud fades into the ground, whereas fill ends at once
    if runs.partial_ends[chosen].sum() > valid_ends / 4:
        # Each band has an edge of its own, as Landsat's bands do.
        runs = _find_runs(value, extent, read, in_any_band=True)
        chosen = runs.joined_to_edge() if is_saturated else slice(None)
    return Border(runs.rows[chosen], runs.starts[chosen], runs.stops[chosen])


@dataclass(frozen=True)
class _Runs(Border):
    """Runs of one value. The last three arrays count, of the two pixels beyond each run's ends:"""

    extent: Window
    band_count: int
    valid_ends: np.ndarray  # those that are valid
    partial_ends: np.ndarray  # those that have the value in some band
    bright_ends: np.ndarray  # those that are nearly as bright in every band

    def pixels_on_edge(self) -> np.ndarray:
        """Count the pixels of each run that lie on the raster's edge."""
        return np.where(self._is_in_outer_row, self.stops - self.starts, self._sides_reached)

    def joined_to_edge(self) -> np.ndarray:
        """Return True for the runs in a patch that reaches the raster's edge."""
        return self._joined_to(self.pixels_on_edge() > 0)

    def fill_a_corner(self) -> bool:
        """Tell whether the patches at the raster's corners are larger than a roof."""
        lengths = self.stops - self.starts
        if lengths.sum() < _CORNER_PIXELS:
            return False
        at_corner = self._joined_to(self._is_in_outer_row & (self._sides_reached > 0))
        return bool(lengths[at_corner].sum() >= _CORNER_PIXELS)

    @property
    def _is_in_outer_row(self) -> np.ndarray:
        return (self.rows == 0) | (self.rows == self.extent.bottom - 1)

    @property
    def _sides_reached(self) -> np.ndarray:
        return (self.starts == 0).astype(int) + (self.stops == self.extent.right)

    def _joined_to(self, is_seed: np.ndarray) -> np.ndarray:
        patches = _number_patches(self, self.extent.right)
        return np.isin(patches, patches[is_seed])


def _find_runs(value: float, extent: Window, read: Read, in_any_band: bool) -> _Runs:
    """Find the runs that have `value` in all bands, or in any, reading one strip at a time."""
    strip_rows = min(max(_STRIP_PIXELS // extent.right, 1), _STRIP_ROWS)
    strips = []
    for top in range(0, extent.bottom, strip_rows):
        # With a column of fill on each side, every run has a start and a stop.
        pixels = read(Window(top, -1, min(top + strip_rows, extent.bottom), extent.right + 1))
        has_value = pixels.values == np.float32(value)
        in_run = has_value.any(axis=0) if in_any_band else has_value.all(axis=0)
        change_rows, change_cols = np.nonzero(np.diff(in_run, axis=1))
        rows = change_rows[::2]
        starts = change_cols[::2]
        stops = change_cols[1::2]
        end_cols = np.stack([starts, stops + 1])
        valid_ends = pixels.valid[rows, end_cols].sum(axis=0)
        partial_ends = has_value[:, rows, end_cols].any(axis=0).sum(axis=0)
        bright_ends = (pixels.values[:, rows, end_cols].min(axis=0) > _BRIGHT * value).sum(axis=0)
        strips.append([rows + top, starts, stops, valid_ends, partial_ends, bright_ends])
    rows, starts, stops, valid_ends, partial_ends, bright_ends = np.concatenate(strips, axis=1)
    band_count = len(pixels.values)
    return _Runs(rows, starts, stops, extent, band_count, valid_ends, partial_ends, bright_ends)


def _number_patches(runs: Border, width: int) -> np.ndarray:
    """Give each run a number, which it shares with those that it touches, if only at a corner."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    # With the rows laid end to end, the runs that touch one from below follow each other.
    line = width + 1
    starts = runs.rows * line + runs.starts
    stops = runs.rows * line + runs.stops
    first_below = np.searchsorted(stops, starts + line)
    counts = np.searchsorted(starts, stops + line, side="right") - first_below
    offsets = np.append(0, counts.cumsum())
    below = np.arange(offsets[-1]) + np.repeat(first_below - offsets[:-1], counts)
    links = csr_array(
        (np.ones(len(below)), below.astype(np.int32), offsets.astype(np.int32)),
        shape=(len(starts), len(starts)),
    )
    _, patches = connected_components(links, directed=False)
    return patches
