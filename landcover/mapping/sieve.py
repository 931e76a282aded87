"""A minimum mapping unit: each smaller patch takes the class along most of its border.

A patch is a set of pixels of one class that are joined by their sides. The work is done in rounds,
and the minimum doubles from round to round, so the smallest patches go first. A round visits the
pixels row by row, and joins the patch under each to its neighbours until it is large enough. The
rows behind are then final. So the rounds are a chain of filters on a stream of rows, and the
result does not depend on tiles.

GDAL's sieve would not do. It counts pixels and not hectares, spares no class, and leaves small
patches that have only small neighbours.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import kernel
from landcover.core.grid import Grid, Window
from landcover.core.progress import track
from landcover.core.tiles import stream
from landcover.errors import OutputError
from landcover.io.maps.class_map import ClassMap

# A cell holds its legend index plus 1, or 0 for no class, under two flags.
CLASS = 0x3FFF
VISITED = 0x4000  # it is part of the patch that is being measured
SETTLED = 0x8000  # its patch is large enough, or has no neighbour to join
_READ_ROWS = 512
_STRIP_ROWS = 128
_ROUNDING = 1e-6  # so that ten pixels of 0.09 ha are 0.9 ha


class _Strip(NamedTuple):
    """Whole rows, each with a cell of no class at either end."""

    cells: np.ndarray
    hectares: np.ndarray  # of the same shape, or with no rows where all pixels are alike


@contextmanager
def sieved(
    class_map: ClassMap, hectares: float, spared: Collection[int], workers: int | None
) -> Iterator[ClassMap]:
    """Yield the map without patches under `hectares`. It is kept in a temporary file.

    A small patch stays if it has no neighbour, or if its legend index is in `spared`.
    """
    grid = class_map.info.grid
    is_spared = np.isin(np.arange(-1, len(class_map.info.legend.classes)), list(spared))
    middle_pixel = Window(0, 0, 1, 1).shift(grid.height // 2, grid.width // 2)
    pixel_hectares = float(np.mean(grid.pixel_hectares(middle_pixel)))
    strips = _read_strips(class_map, workers)
    for limit in round_limits(hectares, pixel_hectares):
        strips = _round(strips, limit, pixel_hectares, is_spared)
    with TemporaryDirectory(prefix="landcover-") as folder:
        path = Path(folder, "sieved")
        try:
            with path.open("wb") as file:
                for strip in strips:
                    (strip.cells[:, 1:-1].view(np.int16) - np.int16(1)).tofile(file)
        except OSError as error:
            raise OutputError(
                f"Cannot write to {folder}: {error.strerror}. Check its free space."
            ) from error
        yield replace(class_map, read=partial(_read_scratch, path, grid))


def round_limits(hectares: float, pixel_hectares: float) -> list[float]:
    """Return the minimum area of each round, in hectares."""
    limits = [hectares * (1 - _ROUNDING)]
    while limits[0] / 2 > pixel_hectares:
        limits.insert(0, limits[0] / 2)
    return limits


def _read_scratch(path: Path, grid: Grid, window: Window) -> np.ndarray:
    stored = np.memmap(path, np.int16, "r", shape=grid.window.shape)
    on_grid = window.intersect(grid.window)
    classes = np.full(window.shape, -1, np.int16)
    classes[on_grid.within(window)] = stored[on_grid.within(grid.window)]
    return classes


def _read_strips(class_map: ClassMap, workers: int | None) -> Iterator[_Strip]:
    grid = class_map.info.grid

    def read(top: int) -> tuple[int, np.ndarray]:
        window = Window(top, -1, min(top + _READ_ROWS, grid.height), grid.width + 1)
        cells = (class_map.read(window) + np.int16(1)).view(np.uint16)
        cells[:, [0, -1]] = 0
        return top, cells

    # One reader keeps ahead of the sieve, and each further one would hold rows in memory.
    tops = range(0, grid.height, _READ_ROWS)
    blocks = stream(read, tops, workers=1 if workers == 1 else 2)
    for top, cells in track(blocks, "Joining small patches", len(tops)):
        for start in range(0, len(cells), _STRIP_ROWS):
            rows = cells[start : start + _STRIP_ROWS]
            window = Window(0, -1, len(rows), grid.width + 1).shift(top + start, 0)
            hectares = grid.pixel_hectares(window)
            if np.ndim(hectares) == 0:
                hectares = np.empty((0, rows.shape[1]))
            yield _Strip(rows, np.asarray(hectares, np.float32))


def _round(
    strips: Iterator[_Strip], limit: float, pixel_hectares: float, is_spared: np.ndarray
) -> Iterator[_Strip]:
    """Join the patches under `limit` hectares, and yield the rows as they become final.

    It holds the last finished row, and as many rows after it as the current patch reaches.
    """
    first = next(strips)
    width = first.cells.shape[1]
    areas_vary = len(first.hectares) > 0
    # A row of no class stands above the map, and another below it.
    blank = _Strip(np.zeros((1, width), np.uint16), np.zeros((int(areas_vary), width), np.float32))
    cells = np.vstack([blank.cells, first.cells])
    hectares = np.vstack([blank.hectares, first.hectares])
    cursor = width  # the first cell that is not final
    for strip in chain(strips, [blank]):
        cells = np.vstack([cells, strip.cells])
        hectares = np.vstack([hectares, strip.hectares])
        cell_hectares = hectares.ravel() if areas_vary else np.full(1, pixel_hectares, np.float32)
        patch = np.empty(cells.size, np.int64)
        cursor = _join_patches(cells.ravel(), width, cursor, cell_hectares, limit, is_spared, patch)
        finished = cursor // width - 1
        if finished:
            yield _Strip(cells[1 : finished + 1] & np.uint16(CLASS), hectares[1 : finished + 1])
            cells = cells[finished:]
            hectares = hectares[finished:]
            cursor -= finished * width


@kernel
def _join_patches(
    cells: np.ndarray,
    width: int,
    cursor: int,
    hectares: np.ndarray,
    limit: float,
    spared: np.ndarray,
    patch: np.ndarray,
) -> int:
    """Join the small patches from `cursor` on. `patch` is room for the cells of one patch.

    Returns the first cell whose patch may go on past the last row.
    """
    last_row = len(cells) - width
    area_stride = int(len(hectares) > 1)  # 0 if all cells share one area
    borders = np.zeros(len(spared), np.int64)
    first_met = np.zeros(len(spared), np.int64)
    for seed in range(cursor, last_row):
        land = cells[seed]
        # Every patch behind the seed is large enough already.
        joins_left = land == cells[seed - 1] & CLASS
        joins_above = land == cells[seed - width] & CLASS
        if joins_left | joins_above | (land == 0) | (land >= SETTLED):
            continue
        while not spared[land]:
            # Grow the patch from the seed, until it is whole or known to be large enough.
            patch[0] = seed
            cells[seed] |= VISITED
            size = 1
            walked = 0
            area = 0.0
            while walked < size and area < limit:
                cell = patch[walked]
                if cell >= last_row:
                    for index in range(size):
                        cells[patch[index]] = land
                    return seed
                area += hectares[cell * area_stride]
                walked += 1
                for other in (cell - width, cell - 1, cell + 1, cell + width):
                    if cells[other] & (CLASS | VISITED) == land:
                        if other < seed or cells[other] >= SETTLED:
                            area = np.inf
                        else:
                            cells[other] |= VISITED
                            patch[size] = other
                            size += 1
            joined = 0
            if area < limit:
                joined = _longest_border(cells, width, patch, size, spared, borders, first_met)
            for index in range(size):
                cells[patch[index]] = joined if joined else land | SETTLED
            if not joined:
                break
            land = cells[seed]
    return last_row


@kernel
def _longest_border(
    cells: np.ndarray,
    width: int,
    patch: np.ndarray,
    size: int,
    spared: np.ndarray,
    borders: np.ndarray,
    first_met: np.ndarray,
) -> int:
    """Return the class that a patch joins, or 0 if it has no neighbour.

    A spared class comes last, and a tie goes to the class of the first neighbouring cell.
    `borders` and `first_met` are room for each class's length of border and first such cell.
    """
    borders[:] = 0
    for index in range(size):
        cell = patch[index]
        for other in (cell - width, cell - 1, cell + 1, cell + width):
            if not cells[other] & VISITED:
                land = cells[other] & CLASS
                first_met[land] = min(first_met[land], other) if borders[land] else other
                borders[land] += 1
    best = 0
    longest = 0
    for land in range(1, len(borders)):
        if not borders[land]:
            continue
        length = borders[land]
        if not spared[land]:
            length += 4 * size  # no border is longer than this
        if length > longest or (length == longest and first_met[land] < first_met[best]):
            best = land
            longest = length
    return best
