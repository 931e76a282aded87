"""The ground that a model was trained on, so that no later score counts it."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.warp import transform

from landcover.grid import Grid

_MAX_UNPACKED_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class TrainedPlaces:
    """The labelled pixels of one training scene. `edges` holds where each run of them starts and ends, row by row."""

    grid: Grid
    edges: np.ndarray

    @classmethod
    def of(cls, grid: Grid, rows: np.ndarray, cols: np.ndarray) -> TrainedPlaces:
        flat = np.unique(rows.astype(np.int64) * grid.width + cols)
        return cls(grid, np.setxor1d(flat, flat + 1, assume_unique=True))

    @classmethod
    def union(cls, grid: Grid, parts: Sequence[TrainedPlaces]) -> TrainedPlaces:
        """Of parts that do not overlap. Where one run ends and another starts, the two become one."""
        edges, counts = np.unique(np.concatenate([part.edges for part in parts]), return_counts=True)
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
        held[held] = np.searchsorted(self.edges, rows[held] * self.grid.width + cols[held], "right") % 2 == 1
        return held

    def to_json(self) -> dict[str, Any]:
        packed = zlib.compress(np.diff(self.edges, prepend=0).astype("<i8").tobytes())
        return {"grid": self.grid.to_json(), "runs": base64.b64encode(packed).decode("ascii")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> TrainedPlaces:
        steps = zlib.decompressobj().decompress(base64.b64decode(stored["runs"]), _MAX_UNPACKED_BYTES)
        return cls(Grid.from_json(stored["grid"]), np.frombuffer(steps, "<i8").cumsum())
