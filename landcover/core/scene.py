"""A scene: a grid, named bands and a way to read any window, wherever the pixels are kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.errors import InputError, Message

REFLECTIVE_BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
# The narrow near infrared is where the red edge ends.
RED_EDGE_BANDS = ("rededge1", "rededge2", "rededge3", "nir08")


class Status(IntEnum):
    """Whether a pixel can be used, and if not, why."""

    VALID = 0
    FILL = 1
    CLOUD = 2
    SHADOW = 3
    FILLED = 4  # valid, but filled from another date
    LEFT_OUT = 5  # by a mask's polygons, so it is never filled
    PREDICTED = 8  # valid, but some date or layer of a stack lacks it


UNUSABLE = 3  # the bits that are clear in the status of every valid pixel

# The bits of the float32 NaNs that stand for cloud and shadow in a masked stack or array. Other
# programs see a plain NaN, but we can tell cloud from fill. Stored stacks hold them, so they must
# never change.
NAN_BITS = {Status.CLOUD: 0x7FC1C002, Status.SHADOW: 0x7FC1C003}


class Pixels(NamedTuple):
    """One window of a scene.

    Attributes:
        values: float32 (bands, rows, cols). They are finite, and 0 where a pixel is not valid.
        status: uint8 (rows, cols), each a `Status`.
        seen: uint32 (rows, cols) in a stack, and otherwise None. The `bit` of a `StackPart` is
            set where that date or layer has a value.
    """

    values: np.ndarray
    status: np.ndarray
    seen: np.ndarray | None = None

    @property
    def valid(self) -> np.ndarray:
        return self.status & UNUSABLE == 0

    def masked(self, inside: np.ndarray) -> np.ndarray:
        """Return the values, with NaN where they are not valid or not `inside`."""
        bits = np.full(self.status.shape, np.nan, np.float32).view(np.uint32)
        for status, nan in NAN_BITS.items():
            bits[(self.status == np.uint8(status)) & inside] = nan
        return np.where(self.valid & inside, self.values, bits.view(np.float32))

    @classmethod
    def blank(cls, bands: int, window: Window) -> Pixels:
        """Return a window that is all fill."""
        return cls(
            np.zeros((bands, *window.shape), np.float32),
            np.full(window.shape, Status.FILL, np.uint8),
        )


Read = Callable[[Window], Pixels]
Area = Callable[[Window], np.ndarray]  # True inside a study area


class StackPart(NamedTuple):
    """One date or one layer of a stack."""

    name: str
    date: str | None
    bands: tuple[str, ...]  # as the stack names them
    bit: int  # its value in `Pixels.seen`
    is_layer: bool = False
    is_empty: bool = False  # a date with no valid pixel in the study area
    period: tuple[str, str] | None = None  # of a season, as in `Metadata`

    @property
    def title(self) -> str:
        """The words with which a message about it starts."""
        return f"The layer {self.bands[0]}" if self.is_layer else f"The date {self.name}"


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
    period: tuple[str, str] | None = None  # a composite's first and last day; `date` is its middle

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
        if self.period:
            fields["PERIOD"] = "/".join(self.period)
        if self.sun:
            elevation, azimuth = self.sun
            fields |= {"SUN_ELEVATION": str(elevation), "SUN_AZIMUTH": str(azimuth)}
        return {f"LANDCOVER_{name}": value for name, value in fields.items() if value}


@dataclass(frozen=True)
class Scene:
    """One acquisition, or what a `Series` makes of several. Files and arrays are all this.

    `read` and `area` can be pickled, and called from several threads.

    Attributes:
        bands: The reflective bands in the order of REFLECTIVE_BANDS, then any others.
        read: Reads any window of `grid`. Past the edge it gives the surroundings if it has them,
            and FILL if not.
        area: The study area. Pixels outside it inform the objects near them, as the surroundings
            do, but are never trained on, counted or mapped.
        files: Everything on disk that `read` and `area` depend on.
        notes: What was assumed, for the summary.
        is_filled: Whether other dates fill its gaps, so that `read` may give FILLED.
        parts: The dates and layers of a stack. A single acquisition has none.
        completed_by: The predictor that gives the values which a stack lacks, once it has one.
        matches: The `DateMatch` of each date that is read through one.
        unreadable: Why a date of a composite was left out of some block, by the date's name. It
            grows as the scene is read.
    """

    name: str
    grid: Grid
    bands: tuple[str, ...]
    read: Read
    metadata: Metadata = Metadata()
    area: Area | None = None
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    is_filled: bool = False
    parts: tuple[StackPart, ...] = ()
    completed_by: object = None
    matches: tuple[Any, ...] = ()
    unreadable: Mapping[str, str] = field(default_factory=dict, compare=False)

    def inside(self, window: Window) -> np.ndarray:
        """Return True for the pixels of `window` that are on the grid and in the study area."""
        return self.grid.inside(window, self.area)

    def wrap(self, wrapper: Callable[[Read], Read]) -> Scene:
        """Return the scene as read through `wrapper`. This is how to mask, fill or extend it."""
        return replace(self, read=wrapper(self.read))

    def crop(self, window: Window, area: Area | None = None) -> Scene:
        """Return the part in `window`, with the rest as its surroundings.

        `area` takes windows of the cropped grid.
        """
        if self.area:
            area = partial(_inside_both, self.area, window, area)
        cropped = self.wrap(lambda read: partial(_read_cropped, read, window))
        return replace(cropped, grid=self.grid[window], area=area)

    def select(self, bands: Sequence[str]) -> Scene:
        """Return only `bands`, in that order. What any band masked stays masked."""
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
        """Return the scene with more notes for the summary."""
        return replace(self, notes=(*self.notes, *notes))

    def warnings_on_reading(self) -> list[str]:
        """Return a warning for each date that could not be read so far."""
        return [
            f"The date {name} was left out where it could not be read. {reason}"
            for name, reason in sorted(self.unreadable.items())
        ]

    def new_notes_of(self, other: Scene) -> list[str]:
        """Return the notes of another date that this scene lacks. Each one names that date."""
        notes = [note for note in other.notes if note not in self.notes]
        return [note if other.name in note else Message(f"{other.name}: ", note) for note in notes]


def _read_cropped(read: Read, crop: Window, window: Window) -> Pixels:
    return read(window.shift(crop.top, crop.left))


def _read_selected(read: Read, indexes: list[int], window: Window) -> Pixels:
    pixels = read(window)
    return pixels._replace(values=pixels.values[indexes])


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
    """Return the error for a scene that cannot be used at all."""
    where = " in the study area" if scene.area else ""
    return InputError(
        f"{scene.name} has no valid pixel{where}: all is no-data or cloud. "
        "Check it with `landcover info`."
    )
