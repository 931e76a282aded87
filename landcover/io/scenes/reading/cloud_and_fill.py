"""Masking cloud and shadow by a quality band, and fill by its no-data value."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.scene import NAN_BITS, Pixels, Read, Status
from landcover.io.scenes.bands import HUGE, QualityRule

_FRINGE_ROWS = 4


def mask_clouds(quality: np.ndarray, rule: QualityRule) -> np.ndarray:
    """Return the Status of each pixel of a quality band, as uint8 of the same shape."""
    return _status_table(rule).take(quality.astype(np.uint16, copy=False))


@cache
def _status_table(rule: QualityRule) -> np.ndarray:
    meanings = rule(np.arange(2**16))
    return np.select(list(meanings.values()), list(meanings)).astype(np.uint8)


def bits(word: np.ndarray, *positions: int) -> np.ndarray:
    """Return True where all these bits are set, as both bits of a high confidence are."""
    mask = sum(1 << position for position in positions)
    return word & mask == mask


def mask_stored_clouds(values: np.ndarray, status: np.ndarray) -> None:
    """Mark in `status` the cloud and shadow that a prepared stack keeps in one band's NaNs."""
    for kind, nan in NAN_BITS.items():
        np.copyto(status, np.uint8(kind), where=values.view(np.uint32) == nan)


def mark_fill(stored: np.ndarray, floor: float, nodata: float | None, fill: np.ndarray) -> None:
    """Set `fill` to True where `stored` is no-data, NaN, huge, or at most `floor`."""
    if stored.dtype.kind == "f":
        fill |= ~((stored > floor) & (stored < HUGE))  # NaN fails both
    elif floor >= np.iinfo(stored.dtype).min:
        fill |= stored <= int(floor)
    if nodata is not None and nodata > floor:
        fill |= equals(stored, nodata)


def equals(stored: np.ndarray, value: float) -> np.ndarray:
    """Return `stored == value`, without widening an array of integers to float64."""
    if stored.dtype.kind != "f" and float(value).is_integer():
        value = int(value)
    return stored == value


def zero_out(values: np.ndarray, hidden: np.ndarray) -> None:
    """Set float32 (bands, rows, cols) to 0 where `hidden` is True, in place.

    Clearing the bits is several times as fast as an assignment with a mask.
    """
    kept_bits = np.subtract(hidden, 1, dtype=np.int32)
    words = values.view(np.int32)
    words &= kept_bits


def blank_out(pixels: Pixels, fill: np.ndarray) -> None:
    """Turn the pixels where `fill` is True into fill, in place."""
    np.copyto(pixels.status, np.uint8(Status.FILL), where=fill)
    zero_out(pixels.values, fill)


def read_without_fringes(read: Read, window: Window, grid: Grid, zeros: Sequence[float]) -> Pixels:
    """Read a window, and mask the pixels just above and below fill that store a 0 in any band.

    A Landsat 7 stripe lies a little differently in each band, so its fringe is 0 in only some.
    `zeros` holds the value that a stored 0 has in each reflective band.
    """
    around = window._replace(top=window.top - _FRINGE_ROWS, bottom=window.bottom + _FRINGE_ROWS)
    padded = read(around)
    rows = slice(_FRINGE_ROWS, -_FRINGE_ROWS)
    pixels = Pixels(np.ascontiguousarray(padded.values[:, rows]), padded.status[rows])
    is_fill = (padded.status == np.uint8(Status.FILL)) & grid.inside(around, None)
    if not is_fill.any():
        return pixels
    is_near_fill = np.zeros(window.shape, bool)
    for shift in range(2 * _FRINGE_ROWS + 1):
        is_near_fill |= is_fill[shift : shift + len(is_near_fill)]
    has_zero = np.zeros(window.shape, bool)
    for band, zero in zip(pixels.values, zeros, strict=False):
        has_zero |= band == np.float32(zero)
    blank_out(pixels, is_near_fill & has_zero & pixels.valid)
    return pixels
