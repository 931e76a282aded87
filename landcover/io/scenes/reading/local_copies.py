"""Fetching what a series needs of its slow sources into temporary files, once.

A composite reads a little of every date at a time, so no cache could keep a remote block until its
last use. The same holds for a lazy array, and for one file that holds all the dates.
"""

from __future__ import annotations

import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from landcover.core.grid import Grid, Window
from landcover.core.progress import track
from landcover.core.tiles import stream
from landcover.errors import InputError, Option, OutputError
from landcover.io.claims import KeptFolder
from landcover.io.network import persisting
from landcover.io.rasters import check_transfers, gdal_env
from landcover.io.scenes.bands import Band
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.sources import Source

TRANSFERS = 12  # at a time

_BLOCK = 256
_PIECE_BYTES = 16 * 2**20
_COMPRESSED_SHARE = 0.6  # of imagery's size
_MOST_COMPRESSED_BANDS = 16  # with more, GDAL's cache may drop a block before it is whole


@dataclass(frozen=True)
class _Copy(Source):
    folder_kept: KeptFolder = field(compare=False)  # it lasts as long as any copy in it is in use


@dataclass
class _Transfer:
    """Some bands of one source, all of one type, and the window that is needed of them."""

    first: Band
    window: Window
    copy: _Copy
    indexes: list[int] = field(default_factory=list)

    @property
    def pixel_bytes(self) -> int:
        return len(self.indexes) * np.dtype(self.first.dtype).itemsize

    def moved(self, band: Band, grid: Grid) -> Band:
        """Return a band as the copy holds it."""
        index = self.indexes.index(band.index) + 1
        block = (_BLOCK, _BLOCK)
        return replace(band, source=self.copy, index=index, grid=grid, block=block, is_remote=False)


def with_local_copies(
    descriptions: Sequence[SceneDescription], windows: Sequence[Window]
) -> list[SceneDescription | InputError]:
    """Return each description with its slow bands in local files, or why that failed.

    `windows` holds the part of each scene's grid that is needed. A copied scene is cropped to it.
    """
    uses: Counter[Source] = Counter()
    for scene in descriptions:
        uses.update({band.source for band in scene.stored_bands})
    is_slow = [
        any(band.is_remote or uses[band.source] > 1 for band in scene.stored_bands)
        for scene in descriptions
    ]
    if not any(is_slow):
        return list(descriptions)

    folder = KeptFolder()
    transfers: dict[tuple[Source, str], _Transfer] = {}
    for scene, window, needs_copy in zip(descriptions, windows, is_slow, strict=True):
        if not needs_copy:
            continue
        for band in scene.stored_bands:
            key = band.source, band.dtype
            if key not in transfers:
                copy = _Copy(folder.path / f"{len(transfers)}.tif", folder)
                transfers[key] = _Transfer(band, _under(window, scene.grid, band.grid), copy)
            if band.index not in transfers[key].indexes:
                transfers[key].indexes.append(band.index)
    _check_space(folder.path, list(transfers.values()))
    outcomes = stream(_try_copying, transfers.values(), TRANSFERS)
    errors = dict(
        zip(transfers, track(outcomes, "Fetching the dates", len(transfers)), strict=True)
    )

    def moved(band: Band) -> Band:
        transfer = transfers[band.source, band.dtype]
        return transfer.moved(band, band.grid[transfer.window])

    results: list[SceneDescription | InputError] = []
    for scene, needs_copy in zip(descriptions, is_slow, strict=True):
        if not needs_copy:
            results.append(scene)
            continue
        errors_of_bands = (errors[band.source, band.dtype] for band in scene.stored_bands)
        failure = next(filter(None, errors_of_bands), None)
        if failure:
            results.append(failure)
        else:
            bands = {name: moved(band) for name, band in scene.bands.items()}
            results.append(replace(scene, bands=bands, masks=tuple(map(moved, scene.masks))))
    return results


def _under(window: Window, grid: Grid, band_grid: Grid) -> Window:
    """Return the window of a band, which may have larger pixels, under a window of its scene."""
    to_band = ~band_grid.transform * grid.transform
    left, top = np.round(to_band * (window.left, window.top), 2)
    right, bottom = np.round(to_band * (window.right, window.bottom), 2)
    under = Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    return under.intersect(band_grid.window)


def _check_space(folder: Path, transfers: Sequence[_Transfer]) -> None:
    stored = sum(transfer.pixel_bytes * math.prod(transfer.window.shape) for transfer in transfers)
    needed = stored * _COMPRESSED_SHARE
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OutputError(
            f"The series needs about {needed / 1e9:,.1f} GB in {folder.parent}, which has "
            f"{free / 1e9:,.1f} GB free. Give a smaller {Option('area')} or a shorter period, "
            "or name another folder in the variable TMPDIR."
        )


def _try_copying(transfer: _Transfer) -> InputError | None:
    try:
        persisting(partial(_copy, transfer))
    except InputError as error:
        return error
    return None


def _copy(transfer: _Transfer) -> None:
    first = transfer.first
    window = transfer.window
    is_compressed = len(transfer.indexes) <= _MOST_COMPRESSED_BANDS
    layout: dict[str, Any] = {"compress": "deflate", "zlevel": 1} if is_compressed else {}
    with (
        gdal_env(),
        rasterio.open(
            transfer.copy.path,
            "w",
            "GTiff",
            count=len(transfer.indexes),
            dtype=first.dtype,
            tiled=True,
            blockxsize=_BLOCK,
            blockysize=_BLOCK,
            interleave="band",
            bigtiff="if_safer",
            **layout,
            **first.grid[window].profile,
        ) as target,
        first.source.open() as dataset,
    ):
        for piece in _pieces(window, first.block, transfer.pixel_bytes):
            values = dataset.read(transfer.indexes, window=piece.ranges)
            mask = dataset.read_masks(first.index, window=piece.ranges) if first.has_mask else None
            check_transfers()
            place = piece.shift(-window.top, -window.left).ranges
            try:
                target.write(values, window=place)
                if mask is not None:
                    target.write_mask(mask, window=place)
            except RasterioError as error:
                raise OutputError(
                    f"Cannot write in {transfer.copy.path.parent}. Free some space there, or name "
                    "another folder in the variable TMPDIR."
                ) from error


def _pieces(window: Window, block: tuple[int, int], pixel_bytes: int) -> Iterator[Window]:
    """Cut a window along the edges of its source's blocks, so that no block is in two pieces."""
    block_rows, block_cols = block
    most_blocks = max(_PIECE_BYTES // (block_rows * block_cols * pixel_bytes), 1)
    blocks_across = min(most_blocks, math.ceil(window.right / block_cols))
    cols = block_cols * blocks_across
    rows = block_rows * (most_blocks // blocks_across)
    for top in range(window.top // block_rows * block_rows, window.bottom, rows):
        for left in range(window.left // block_cols * block_cols, window.right, cols):
            yield Window(top, left, top + rows, left + cols).intersect(window)
