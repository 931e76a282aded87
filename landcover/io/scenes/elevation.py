"""Reading a layer as a DEM: heights in metres, with its voids as fill."""

from __future__ import annotations

import re
from functools import partial

from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene, Status

_LOWEST_GROUND = -9999  # this and less marks a void, with or without a no-data tag
# Files spell units freely, as in "ftUS" or "Foot_US". The first pattern that fits counts.
_METRES_PER_UNIT = {
    r"(us|survey)[ _-]*(ft|foot|feet)|(ft|foot|feet)[ _(-]*us": 1200 / 3937,
    r"\b(ft|foot|feet)": 0.3048,
    r"\b(dm\b|decimet)": 0.1,
    r"\b(cm\b|centimet)": 0.01,
    r"\b(mm\b|millimet)": 0.001,
}


def as_elevation(layer: Scene) -> Scene:
    """Return a layer in metres, by the unit of its band or else that of its vertical CRS."""
    unit = layer.metadata.units or _vertical_unit(layer)
    metres_per_unit = _metres_per(unit)
    if metres_per_unit != 1:
        note = f"The elevation states its unit as {unit!r}, and was converted to metres."
        layer = layer.with_notes(note)
    layer = layer.with_metadata(units="m")  # so that opening it again changes nothing
    return layer.wrap(lambda read: partial(_read_metres, read, metres_per_unit))


def _vertical_unit(layer: Scene) -> str:
    from pyproj import CRS

    axes = CRS.from_wkt(layer.grid.crs.to_wkt()).axis_info if layer.grid.crs else []
    return next((axis.unit_name for axis in axes if axis.direction == "up"), "")


def _metres_per(unit: str) -> float:
    for spelling, metres in _METRES_PER_UNIT.items():
        if re.search(spelling, unit.lower()):
            return metres
    return 1


def _read_metres(read: Read, metres_per_unit: float, window: Window) -> Pixels:
    pixels = read(window)
    [heights] = pixels.values
    is_void = heights <= _LOWEST_GROUND
    heights[is_void] = 0
    pixels.status[is_void] = Status.FILL
    heights *= metres_per_unit
    return pixels
