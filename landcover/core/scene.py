"""A scene: a grid, named bands and a way to read any window, wherever the pixels are kept."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window

REFLECTIVE_BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")


class Status(IntEnum):
    """Whether a pixel can be used, and if not, why."""

    VALID = 0
    FILL = 1
    CLOUD = 2
    SHADOW = 3


# The bits of the float32 NaNs that stand for cloud and shadow in a masked stack or array. To other programs they are
# NaN like any other; to `BandReader` they tell cloud from fill. Stacks are stored with them, so they never change.
NAN_BITS = {Status.CLOUD: 0x7FC1C002, Status.SHADOW: 0x7FC1C003}


class Pixels(NamedTuple):
    """`values` is float32 (bands, rows, cols), finite, and 0 where `status`, uint8 (rows, cols), is not VALID."""

    values: np.ndarray
    status: np.ndarray

    @property
    def valid(self) -> np.ndarray:
        return self.status == 0

    def masked(self, inside: np.ndarray) -> np.ndarray:
        """The values, with NaN where they are not valid or not `inside`."""
        bits = np.full(self.status.shape, np.nan, np.float32).view(np.uint32)
        for status, nan in NAN_BITS.items():
            bits[(self.status == np.uint8(status)) & inside] = nan
        return np.where(self.valid & inside, self.values, bits.view(np.float32))

    @classmethod
    def blank(cls, bands: int, window: Window) -> Pixels:
        return cls(np.zeros((bands, *window.shape), np.float32), np.full(window.shape, Status.FILL, np.uint8))


@dataclass(frozen=True)
class Scene:
    """Stacks, products, a tile with its neighbours and arrays in memory are all this one thing.

    `read` and `area` are picklable and safe to call from several threads. `read` takes any window of `grid`, also
    past its edge, where it gives the surroundings if it has them and FILL if not. Surroundings and pixels outside
    `area` inform the objects near them, but are never trained on, counted or mapped.
    """

    name: str
    grid: Grid
    bands: tuple[str, ...]  # the reflective bands present, in the order of REFLECTIVE_BANDS, then any extra ones
    read: Callable[[Window], Pixels]
    units: str | None = None  # "reflectance" (0 to 1) where metadata says so; None where the file states none
    sensor: str | None = None  # "TM", "ETM" or "OLI_TIRS"
    level: str | None = None  # "L1" (top of atmosphere) or "L2" (surface)
    date: str | None = None  # of acquisition, as YYYY-MM-DD
    area: Callable[[Window], np.ndarray] | None = None  # True inside the study area
    files: tuple[Path, ...] = ()  # everything on disk that `read` and `area` depend on
    notes: tuple[str, ...] = ()  # what the reader assumed, for the summary

    def inside(self, window: Window) -> np.ndarray:
        return self.grid.inside(window, self.area)
