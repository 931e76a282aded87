"""A minimum mapping unit: each patch below it takes the class with which it shares its longest border.

A patch is pixels of one class that are joined by their sides. The minimum doubles from round to round, so the smallest
patches go first. A round visits pixels row by row, and mends the patch under each until it is large enough. What lies
behind is then final, so the rounds are a chain of filters on a stream of rows, and no tile has a say in the result.

GDAL's sieve counts pixels where we need ground, spares no class, and leaves small patches that have only small
neighbours.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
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
SETTLED, VISITED, CLASS = 0x8000, 0x4000, 0x3FFF
_READ_ROWS, _STRIP_ROWS = 512, 128
_ROUNDING = 1e-6  # so that ten pixels of 0.09 ha are 0.9 ha


class _Strip(NamedTuple):
    """Whole rows, each with a cell of no class at either end."""

    cells: np.ndarray
    hectares: np.ndarray  # of the same shape, or with no rows where all pixels are alike


@contextmanager
def sieved(
    class_map: ClassMap, hectares: float, spared: Collection[int], workers: int | None
) -> Iterator[ClassMap]:
    """The map with no patch under `hectares` that has a neighbour, but in `spared` classes. It is kept on disk."""
    grid = class_map.info.grid
    is_spared = np.isin(np.arange(-1, len(class_map.info.legend.classes)), list(spared))
    pixel = float(
        np.mean(grid.pixel_hectares(Window(0, 0, 1, 1).shift(grid.height // 2, grid.width // 2)))
    )
    strips = _read_strips(class_map, workers)
    for limit in round_limits(hectares, pixel):
        strips = _round(strips, limit, pixel, is_spared)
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
    limits = [hectares * (1 - _ROUNDING)]
    while limits[0] / 2 > pixel_hectares:
        limits.insert(0, limits[0] / 2)
    return limits


def _read_scratch(path: Path, grid: Grid, window: Window) -> np.ndarray:
    classes, part = np.full(window.shape, -1, np.int16), window.intersect(grid.window)
    classes[part.within(window)] = np.memmap(path, np.int16, "r", shape=grid.window.shape)[
        part.within(grid.window)
    ]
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
    for top, cells in track(
        stream(read, tops, 1 if workers == 1 else 2), "Joining small patches", len(tops)
    ):
        for start in range(0, len(cells), _STRIP_ROWS):
            rows = cells[start : start + _STRIP_ROWS]
            ground = grid.pixel_hectares(
                Window(0, -1, len(rows), grid.width + 1).shift(top + start, 0)
            )
            yield _Strip(
                rows,
                np.asarray(ground if np.ndim(ground) else np.empty((0, rows.shape[1])), np.float32),
            )


def _round(
    strips: Iterator[_Strip], limit: float, pixel: float, is_spared: np.ndarray
) -> Iterator[_Strip]:
    """Hold the last finished row, and as many after it as the patch in hand reaches."""
    cells, hectares = next(strips)
    width, varied = cells.shape[1], len(hectares) > 0
    edge = _Strip(np.zeros((1, width), np.uint16), np.zeros((int(varied), width), np.float32))
    cells, hectares = np.vstack([edge.cells, cells]), np.vstack([edge.hectares, hectares])
    cursor, ended = width, False
    while not ended:
        strip = next(strips, edge)
        ended = strip is edge
        cells, hectares = np.vstack([cells, strip.cells]), np.vstack([hectares, strip.hectares])
        ground = hectares.ravel() if varied else np.full(1, pixel, np.float32)
        cursor = _join_patches(
            cells.ravel(), width, cursor, ground, limit, is_spared, np.empty(cells.size, np.int64)
        )
        if done := cursor // width - 1:
            yield _Strip(cells[1 : done + 1] & np.uint16(CLASS), hectares[1 : done + 1])
            cells, hectares, cursor = cells[done:], hectares[done:], cursor - done * width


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
    """Mend the patches from `cursor` on. Returns the first cell whose patch may go on past the last row."""
    last_row, stride = len(cells) - width, int(len(hectares) > 1)
    borders, met = np.zeros(len(spared), np.int64), np.zeros(len(spared), np.int64)
    for seed in range(cursor, last_row):
        own = cells[seed]
        # Every patch behind the seed is large enough already.
        if (
            (own == cells[seed - 1] & CLASS)
            | (own == cells[seed - width] & CLASS)
            | (own == 0)
            | (own >= SETTLED)
        ):
            continue
        while not spared[own]:
            patch[0], size, walked, area = seed, 1, 0, 0.0
            cells[seed] |= VISITED
            while walked < size and area < limit:
                cell = patch[walked]
                if cell >= last_row:
                    for index in range(size):
                        cells[patch[index]] = own
                    return seed
                area += hectares[cell * stride]
                walked += 1
                for other in (cell - width, cell - 1, cell + 1, cell + width):
                    if cells[other] & (CLASS | VISITED) == own:
                        if other < seed or cells[other] >= SETTLED:
                            area = np.inf
                        else:
                            cells[other] |= VISITED
                            patch[size] = other
                            size += 1
            joined = (
                0
                if area >= limit
                else _longest_border(cells, width, patch, size, spared, borders, met)
            )
            for index in range(size):
                cells[patch[index]] = joined if joined else own | SETTLED
            if not joined:
                break
            own = cells[seed]
    return last_row


@kernel
def _longest_border(
    cells: np.ndarray,
    width: int,
    patch: np.ndarray,
    size: int,
    spared: np.ndarray,
    borders: np.ndarray,
    met: np.ndarray,
) -> int:
    """The class that a patch joins, or 0. A spared class comes last, and a tie goes to the first neighbouring pixel."""
    borders[:] = 0
    for index in range(size):
        cell = patch[index]
        for other in (cell - width, cell - 1, cell + 1, cell + width):
            if not cells[other] & VISITED:
                land = cells[other] & CLASS
                met[land] = min(met[land], other) if borders[land] else other
                borders[land] += 1
    best, longest = 0, 0
    for land in range(1, len(borders)):
        length = borders[land] + (0 if spared[land] else 4 * size)
        if borders[land] and (length > longest or (length == longest and met[land] < met[best])):
            best, longest = land, length
    return best
