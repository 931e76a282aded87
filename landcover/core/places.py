"""The pixels that a model was trained on, so that no later accuracy figure counts them."""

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
_ROUNDING = 1e-6  # of a pixel


@dataclass(frozen=True, eq=False)
class TrainedPlaces:
    """The labelled pixels of one training scene, as runs of pixels.

    `edges` holds the flat index at which each run starts, and the index just past its end, in
    rising order. So a pixel is in a run if an odd number of edges are at or before it.
    """

    grid: Grid
    edges: np.ndarray

    @classmethod
    def of(cls, grid: Grid, rows: np.ndarray, cols: np.ndarray) -> TrainedPlaces:
        """Encode the pixels at `rows` and `cols`, which may repeat."""
        flat = np.sort(rows.astype(np.int64) * grid.width + cols)
        flat = flat[np.diff(flat, prepend=-1) > 0]  # np.unique hashes, which is much slower here
        return cls(grid, np.setxor1d(flat, flat + 1, assume_unique=True))

    @classmethod
    def union(cls, grid: Grid, parts: Sequence[TrainedPlaces]) -> TrainedPlaces:
        """Join parts that do not overlap. Two runs that touch become one."""
        all_edges = np.concatenate([part.edges for part in parts])
        edges, counts = np.unique(all_edges, return_counts=True)
        return cls(grid, edges[counts == 1])

    @property
    def pixels(self) -> int:
        """The number of labelled pixels."""
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def hold(self, x: np.ndarray, y: np.ndarray, crs: CRS | None) -> np.ndarray:
        """Return whether each point, given in `crs`, lies in a pixel that was trained on."""
        if crs and self.grid.crs and crs != self.grid.crs and len(x):
            x, y = np.asarray(transform(crs, self.grid.crs, x, y))
        cols, rows = np.floor(~self.grid.transform * (x, y))
        on_grid = self.grid.window.holds(rows, cols)
        held = np.zeros_like(on_grid)
        held[on_grid] = self._edges_up_to(rows[on_grid] * self.grid.width + cols[on_grid]) % 2 == 1
        return held

    def mask(self, window: Window) -> np.ndarray:
        """Return a uint8 image of a window of its own grid, with 1 at each trained pixel."""
        width = window.shape[1]
        row_starts = np.arange(window.top, window.bottom, dtype=np.int64) * self.grid.width
        row_starts += window.left
        before = self._edges_up_to(row_starts)
        touched = (before % 2 == 1) | (before != self._edges_up_to(row_starts + width))
        mask = np.zeros(window.shape, np.uint8)
        mask[touched] = self._edges_up_to(row_starts[touched, None] + np.arange(width)) % 2
        return mask

    def _edges_up_to(self, flat_indices: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, flat_indices, side="right")

    def to_json(self) -> dict[str, Any]:
        packed = zlib.compress(np.diff(self.edges, prepend=0).astype("<i8").tobytes())
        return {"grid": self.grid.to_json(), "runs": base64.b64encode(packed).decode("ascii")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> TrainedPlaces:
        packed = base64.b64decode(stored["runs"])
        steps = zlib.decompressobj().decompress(packed, _MAX_UNPACKED_BYTES)
        return cls(Grid.from_json(stored["grid"]), np.frombuffer(steps, "<i8").cumsum())


def trained_mask(trained: Iterable[TrainedPlaces], grid: Grid) -> np.ndarray:
    """Return True for each pixel of `grid` that overlaps a trained pixel.

    The whole mask is made in memory, so `grid` should be that of one tile.
    """
    mask = np.zeros((grid.height, grid.width), bool)
    for places in trained:
        # A grid with no CRS is taken to share the other's. GDAL wants one even if both lack it.
        crs = grid.crs or places.grid.crs or CRS.from_epsg(3857)
        source_crs = places.grid.crs or crs
        bounds = grid.bounds
        if crs != source_crs:
            bounds = transform_bounds(crs, source_crs, *bounds)
        window = _window_under(places.grid, bounds)
        source = places.mask(window)
        if not source.any():
            continue
        if places.grid[window] != grid:
            source, _ = reproject(
                source,
                np.zeros(mask.shape, np.uint8),
                src_transform=places.grid[window].transform,
                src_crs=source_crs,
                dst_transform=grid.transform,
                dst_crs=crs,
                resampling=Resampling.max,
            )
        mask |= source.astype(bool)
    return mask


def trained_on(trained: Sequence[TrainedPlaces], grid: Grid) -> TrainedPlaces:
    """Return the trained pixels of `grid` itself, which tell nothing of the labels elsewhere."""
    if len(trained) == 1 and trained[0].grid == grid:
        return trained[0]
    parts = [TrainedPlaces(grid, np.empty(0, np.int64))]
    for tile in tiles_of(grid.window, 2048):
        mask = trained_mask(trained, grid[tile])
        if mask.any():
            rows, cols = np.nonzero(mask)
            parts.append(TrainedPlaces.of(grid, rows + tile.top, cols + tile.left))
    return TrainedPlaces.union(grid, parts)


def _window_under(grid: Grid, bounds: tuple[float, float, float, float]) -> Window:
    """Return the pixels of `grid` under `bounds`, which are not finite beyond its CRS's reach."""
    if not np.isfinite(bounds).all():
        return Window(0, 0, 0, 0)
    west, south, east, north = bounds
    x = np.array([west, west, east, east])
    y = np.array([south, north, south, north])
    cols, rows = ~grid.transform * (x, y)
    window = Window(
        top=int(np.floor(rows.min() + _ROUNDING)),
        left=int(np.floor(cols.min() + _ROUNDING)),
        bottom=int(np.ceil(rows.max() - _ROUNDING)),
        right=int(np.ceil(cols.max() - _ROUNDING)),
    )
    return window.intersect(grid.window)
