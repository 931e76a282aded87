"""Positions as people, GPS units and survey forms write them in a cell."""

from __future__ import annotations

import math
import re

import numpy as np
import pandas as pd
import shapely

from landcover.errors import InputError

_NUMBER = r"\d+(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"""
    (?P<before>[NSEW])? \s* (?P<sign>[-+−])? \s* (?P<degrees>{_NUMBER})
    (?:
        (?P<gap>[\s°º˚D:*_-]+) (?P<minutes>{_NUMBER})
        (?:
            (?: [\s'′’‘´:_-]+ | (?P<lettered>M) \s* )
            (?P<seconds>{_NUMBER})
            (?(lettered)S)  # In 3d45m10s the s is for seconds, not for south.
        )?
    )?
    [\s°º˚DM'′’‘´"″”“]* (?P<after>[NSEW])?
    """,
    re.VERBOSE,
)
# Two decimal angles. A height and an accuracy may follow, as in ODK's geopoint.
_DECIMAL_PAIR = re.compile(r"(-?\d+\.\d+)[\s,;]+(-?\d+\.\d+)(?:[\s,;]+-?[\d.]+(?:[eE]-?\d+)?){0,2}")
_LETTERS_FIRST = re.compile(r"([NSEW].*?)[\s,;/]*([NSEW][^NSEW]*)")
_LETTERS_LAST = re.compile(r"(.*?[NSEW])[\s,;/]*(.*[NSEW])")
_HEMISPHERES = {"latitude": "NS", "longitude": "EW"}
_LARGEST = {"latitude": 90, "longitude": 360}
_LONGEST_ANGLE = 80  # characters


def parse_angle(text: str, axis: str) -> float:
    """Return a "latitude" or a "longitude" in decimal degrees, or NaN if the text is neither.

    It may have minutes and seconds, and a sign or the letter of its hemisphere.

    >>> parse_angle("3°45'S", "latitude")
    -3.75
    """
    match = _ANGLE.fullmatch(text.strip().upper()) if len(text) <= _LONGEST_ANGLE else None
    if not match:
        return math.nan
    written = match.group("degrees", "minutes", "seconds")
    parts = [float(part.replace(",", ".")) for part in written if part]
    while len(parts) > 1 and parts[-1] == 0:
        parts.pop()  # Decimal minutes may be followed by 0 seconds.
    letter = (match["before"] or "") + (match["after"] or "")
    has_minus = match["sign"] in ("-", "−")
    # Under one degree, the sign may stand on the minutes: 0° -13.2'.
    if parts[0] == 0 and re.fullmatch(r"[\s°º˚]+-", match["gap"] or ""):
        has_minus = True
    if letter not in ("", *_HEMISPHERES[axis]) or (has_minus and letter in ("N", "E")):
        return math.nan
    # Seconds that were rounded may reach 60.
    if any(part > 60 for part in parts[1:]) or not all(part.is_integer() for part in parts[:-1]):
        return math.nan
    angle = sum(part / 60**place for place, part in enumerate(parts))
    if angle > _LARGEST[axis]:
        return math.nan
    return -angle if has_minus or letter in ("S", "W") else angle


def parse_place(text: str, longitude_first: bool = False) -> shapely.Geometry | None:
    """Return the shape in a cell, or None if it holds none.

    A point is a latitude and a longitude. ODK's trace or shape is several, between semicolons.
    """
    text = text.strip("()[]; ")
    point = _parse_corner(text, longitude_first)
    if point:
        return shapely.Point(point)
    parts = text.split(";")
    if len(parts) < 2:
        return None
    corners = [_parse_corner(part.strip(), longitude_first) for part in parts]
    if None in corners:
        return None
    if len(corners) > 3 and corners[0] == corners[-1]:
        return shapely.Polygon(corners)
    return shapely.LineString(corners)


def _parse_corner(text: str, longitude_first: bool) -> tuple[float, float] | None:
    """Return the longitude and the latitude in a text, or None."""
    if len(text) > 2 * _LONGEST_ANGLE:
        return None
    decimal = _DECIMAL_PAIR.fullmatch(text)
    if decimal:
        longitude = float(decimal[1 if longitude_first else 2])
        latitude = float(decimal[2 if longitude_first else 1])
        if abs(longitude) > _LARGEST["longitude"] or abs(latitude) > _LARGEST["latitude"]:
            return None
        return longitude, latitude
    lettered = _LETTERS_FIRST.fullmatch(text.upper()) or _LETTERS_LAST.fullmatch(text.upper())
    if not lettered:
        return None
    first, second = lettered.groups()
    for latitude_text, longitude_text in ((first, second), (second, first)):
        longitude = parse_angle(longitude_text, "longitude")
        latitude = parse_angle(latitude_text, "latitude")
        if math.isfinite(longitude) and math.isfinite(latitude):
            return longitude, latitude
    return None


def refuse_unread(column: pd.Series, is_unread: np.ndarray, title: str, form: str) -> None:
    """Name the first filled cell of a column that gave no position, and the `form` to use."""
    cells = column[is_unread].dropna()
    if len(cells):
        raise InputError(
            f"In {title}, row {cells.index[0]}, column {column.name!r}, "
            f"{str(cells.iloc[0])[:60]!r} is not a position. Write it as {form}."
        )
