"""A scene: a grid, named bands and a way to read any window, wherever the pixels are kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.errors import InputError

REFLECTIVE_BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
RED_EDGE_BANDS = (
    "rededge1",
    "rededge2",
    "rededge3",
    "nir08",
)  # with the narrow near infrared, where it ends


class Status(IntEnum):
    """Whether a pixel can be used, and if not, why."""

    VALID = 0
    FILL = 1
    CLOUD = 2
    SHADOW = 3
    FILLED = 4  # valid too, but predicted from another date
    LEFT_OUT = 5  # by a mask's polygons, so it is never filled


UNUSABLE = 3  # the bits of a status that are clear only in VALID and FILLED


# The bits of the float32 NaNs that stand for cloud and shadow in a masked stack or array. To other programs they are
# NaN like any other; read back here, they tell cloud from fill. Stacks are stored with them, so they never change.
NAN_BITS = {Status.CLOUD: 0x7FC1C002, Status.SHADOW: 0x7FC1C003}


class Pixels(NamedTuple):
    """`values` is float32 (bands, rows, cols), finite, and 0 where `status`, uint8 (rows, cols), is not valid."""

    values: np.ndarray
    status: np.ndarray

    @property
    def valid(self) -> np.ndarray:
        return self.status & UNUSABLE == 0

    def masked(self, inside: np.ndarray) -> np.ndarray:
        """The values, with NaN where they are not valid or not `inside`."""
        bits = np.full(self.status.shape, np.nan, np.float32).view(np.uint32)
        for status, nan in NAN_BITS.items():
            bits[(self.status == np.uint8(status)) & inside] = nan
        return np.where(self.valid & inside, self.values, bits.view(np.float32))

    @classmethod
    def blank(cls, bands: int, window: Window) -> Pixels:
        return cls(
            np.zeros((bands, *window.shape), np.float32),
            np.full(window.shape, Status.FILL, np.uint8),
        )


Read = Callable[[Window], Pixels]
Area = Callable[[Window], np.ndarray]  # True inside a study area


class OtherDate(NamedTuple):
    """A further date that was given with a scene."""

    name: str
    date: str | None
    bands: tuple[str, ...]
    seen: bool  # one that shows nothing of the scene has no bands in it


@dataclass(frozen=True)
class Metadata:
    """What is known of one acquisition. A field is None, or empty, where nothing states it."""

    sensor: str | None = None  # a key such as "ETM", which models and stacks store
    level: str | None = None  # "L1" (top of atmosphere) or "L2" (surface)
    date: str | None = None  # of acquisition, as YYYY-MM-DD
    sun: tuple[float, float] | None = None  # its elevation and azimuth in degrees
    units: str | None = None  # "reflectance", from 0 to 1
    # For each band, value = stored number * scale + offset. Both are empty where the stored
    # numbers are the values, or where they cannot be recovered from the values.
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()

    def without_scaling(self) -> Metadata:
        """Return the metadata of a scene whose stored numbers cannot be recovered."""
        return replace(self, scale=(), offset=())

    def tags(self) -> dict[str, str]:
        """Return the known fields as the tags of a stack or the attributes of an array."""
        fields = {
            "UNITS": self.units,
            "SENSOR": self.sensor,
            "LEVEL": self.level,
            "DATE": self.date,
        }
        if self.sun:
            elevation, azimuth = self.sun
            fields |= {"SUN_ELEVATION": str(elevation), "SUN_AZIMUTH": str(azimuth)}
        return {f"LANDCOVER_{name}": value for name, value in fields.items() if value}


@dataclass(frozen=True)
class Scene:
    """Stacks, products, a tile with its neighbours and arrays in memory are all this one thing.

    `read` and `area` are picklable and safe to call from several threads. `read` takes any window of `grid`, also
    past its edge, where it gives the surroundings if it has them and FILL if not. Surroundings and pixels outside
    `area` inform the objects near them, but are never trained on, counted or mapped.
    """

    name: str
    grid: Grid
    bands: tuple[
        str, ...
    ]  # the reflective bands present, in the order of REFLECTIVE_BANDS, then any extra ones
    read: Read
    metadata: Metadata = Metadata()
    area: Area | None = None
    files: tuple[Path, ...] = ()  # everything on disk that `read` and `area` depend on
    notes: tuple[str, ...] = ()  # what the reader assumed, for the summary
    is_filled: bool = False  # from other dates, so that `read` may give FILLED
    other_dates: tuple[OtherDate, ...] = ()
    # With other dates or layers: NaN for the values that `read` predicts, and the status of the first date alone.
    read_seen: Read | None = None

    def inside(self, window: Window) -> np.ndarray:
        return self.grid.inside(window, self.area)

    def wrap(self, wrapper: Callable[[Read], Read]) -> Scene:
        """This scene, read through `wrapper`: the way to mask, fill or extend it."""
        read_seen = self.read_seen and wrapper(self.read_seen)
        return replace(self, read=wrapper(self.read), read_seen=read_seen)

    def crop(self, window: Window, area: Area | None = None) -> Scene:
        """The part in `window`, with the rest as its surroundings. `area` takes windows of the cropped grid."""
        if self.area:
            area = partial(_inside_both, self.area, window, area)
        cropped = self.wrap(lambda read: partial(_read_cropped, read, window))
        return replace(cropped, grid=self.grid[window], area=area)

    def select(self, bands: Sequence[str]) -> Scene:
        """Only `bands`, in their order. A pixel stays masked if a band that is left out masks it."""
        if tuple(bands) == self.bands:
            return self
        indexes = [self.bands.index(band) for band in bands]
        metadata = self.metadata
        if metadata.scale:
            metadata = replace(
                metadata,
                scale=tuple(metadata.scale[index] for index in indexes),
                offset=tuple(metadata.offset[index] for index in indexes),
            )
        selected = self.wrap(lambda read: partial(_read_selected, read, indexes))
        return replace(selected, bands=tuple(bands), metadata=metadata)

    def unscaled(self) -> Scene | None:
        """Return the scene with the numbers that its file stores, or None if it has no scaling."""
        if not self.metadata.scale:
            return None
        stored = self.wrap(lambda read: partial(_read_stored_numbers, read, self.metadata))
        return replace(stored, metadata=replace(self.metadata.without_scaling(), units=None))

    def with_metadata(self, **fields: Any) -> Scene:
        """Return the scene with these fields of its metadata replaced."""
        return replace(self, metadata=replace(self.metadata, **fields))

    def with_notes(self, *notes: str) -> Scene:
        return replace(self, notes=(*self.notes, *notes))


def _read_cropped(read: Read, crop: Window, window: Window) -> Pixels:
    return read(window.shift(crop.top, crop.left))


def _read_selected(read: Read, indexes: list[int], window: Window) -> Pixels:
    values, status = read(window)
    return Pixels(values[indexes], status)


def _read_stored_numbers(read: Read, metadata: Metadata, window: Window) -> Pixels:
    pixels = read(window)
    scale = np.array(metadata.scale, np.float32)[:, None, None]
    offset = np.array(metadata.offset, np.float32)[:, None, None]
    values = pixels.values.astype(np.float64)
    numbers = (values - offset) / scale
    # Scaling in float32 rounded each value. A number within that error of a whole one was whole.
    error = np.finfo(np.float32).eps * (np.abs(values) + np.abs(offset)) / np.abs(scale)
    whole = np.rint(numbers)
    np.copyto(numbers, whole, where=np.abs(numbers - whole) <= error)
    numbers[:, ~pixels.valid] = 0
    return pixels._replace(values=numbers.astype(np.float32))


def _inside_both(uncropped: Area, crop: Window, cropped: Area | None, window: Window) -> np.ndarray:
    inside = uncropped(window.shift(crop.top, crop.left))
    return inside & cropped(window) if cropped else inside


def no_valid_pixels(scene: Scene) -> InputError:
    where = " in the study area" if scene.area else ""
    return InputError(
        f"{scene.name} has no valid pixel{where}: all is no-data or cloud. Check it with `landcover info`."
    )
