"""The ground that a model was trained on, so that no later score counts it."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject, transform, transform_bounds

from landcover.core.grid import Grid, Window
from landcover.core.tiles import tiles_of

_MAX_UNPACKED_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class TrainedPlaces:
    """The labelled pixels of one training scene. `edges` holds where each run of them starts and ends, row by row."""

    grid: Grid
    edges: np.ndarray

    @classmethod
    def of(cls, grid: Grid, rows: np.ndarray, cols: np.ndarray) -> TrainedPlaces:
        flat = np.sort(rows.astype(np.int64) * grid.width + cols)
        flat = flat[np.diff(flat, prepend=-1) > 0]  # np.unique hashes, which is much slower here
        return cls(grid, np.setxor1d(flat, flat + 1, assume_unique=True))

    @classmethod
    def union(cls, grid: Grid, parts: Sequence[TrainedPlaces]) -> TrainedPlaces:
        """Of parts that do not overlap. Where one run ends and another starts, the two become one."""
        edges, counts = np.unique(
            np.concatenate([part.edges for part in parts]), return_counts=True
        )
        return cls(grid, edges[counts == 1])

    @property
    def pixels(self) -> int:
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def hold(self, x: np.ndarray, y: np.ndarray, crs: CRS | None) -> np.ndarray:
        """Whether each point lies in a pixel that was trained on."""
        if crs and self.grid.crs and crs != self.grid.crs and len(x):
            x, y = (np.asarray(axis) for axis in transform(crs, self.grid.crs, x, y))
        cols, rows = np.floor(~self.grid.transform * (x, y))
        held = self.grid.window.holds(rows, cols)
        held[held] = (
            np.searchsorted(self.edges, rows[held] * self.grid.width + cols[held], "right") % 2 == 1
        )
        return held

    def to_json(self) -> dict[str, Any]:
        packed = zlib.compress(np.diff(self.edges, prepend=0).astype("<i8").tobytes())
        return {"grid": self.grid.to_json(), "runs": base64.b64encode(packed).decode("ascii")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> TrainedPlaces:
        steps = zlib.decompressobj().decompress(
            base64.b64decode(stored["runs"]), _MAX_UNPACKED_BYTES
        )
        return cls(Grid.from_json(stored["grid"]), np.frombuffer(steps, "<i8").cumsum())


_ROUNDING = 1e-6  # of a pixel


def trained_mask(trained: Iterable[TrainedPlaces], grid: Grid) -> np.ndarray:
    """True for each pixel of `grid`, a window's own grid, that overlaps a trained pixel."""
    mask = np.zeros((grid.height, grid.width), bool)
    for places in trained:
        # A grid with no CRS is taken to share the other's; GDAL wants one even then.
        crs = grid.crs or places.grid.crs or CRS.from_epsg(3857)
        their_crs = places.grid.crs or crs
        box = _covering(
            places.grid,
            grid.bounds if crs == their_crs else transform_bounds(crs, their_crs, *grid.bounds),
        )
        starts = np.arange(box.top, box.bottom, dtype=np.int64) * places.grid.width + box.left
        first, last = (
            np.searchsorted(places.edges, at, "right") for at in (starts, starts + box.shape[1])
        )
        touched = (first % 2 == 1) | (first != last)
        if box.empty or not touched.any():
            continue
        theirs = np.zeros(box.shape, np.uint8)
        theirs[touched] = (
            np.searchsorted(places.edges, starts[touched, None] + np.arange(box.shape[1]), "right")
            % 2
        )
        if places.grid[box] != grid:
            theirs, _ = reproject(
                theirs,
                np.zeros(mask.shape, np.uint8),
                src_transform=places.grid[box].transform,
                src_crs=their_crs,
                dst_transform=grid.transform,
                dst_crs=crs,
                resampling=Resampling.max,
            )
        mask |= theirs.astype(bool)
    return mask


def trained_on(trained: Sequence[TrainedPlaces], grid: Grid) -> TrainedPlaces:
    """The trained pixels of `grid` itself, which tell nothing of labels elsewhere."""
    if len(trained) == 1 and trained[0].grid == grid:
        return trained[0]
    parts = [TrainedPlaces(grid, np.empty(0, np.int64))]
    for tile in tiles_of(grid.window, 2048):
        if (mask := trained_mask(trained, grid[tile])).any():
            rows, cols = np.nonzero(mask)
            parts.append(TrainedPlaces.of(grid, rows + tile.top, cols + tile.left))
    return TrainedPlaces.union(grid, parts)


def _covering(grid: Grid, bounds: tuple[float, float, float, float]) -> Window:
    """The pixels of `grid` under `bounds`, which are not finite where its CRS does not reach."""
    if not np.isfinite(bounds).all():
        return Window(0, 0, 0, 0)
    west, south, east, north = bounds
    cols, rows = ~grid.transform * (
        np.array([west, west, east, east]),
        np.array([south, north, south, north]),
    )
    top, left = (int(np.floor(axis.min() + _ROUNDING)) for axis in (rows, cols))
    bottom, right = (int(np.ceil(axis.max() - _ROUNDING)) for axis in (rows, cols))
    return Window(top, left, bottom, right).intersect(grid.window)
