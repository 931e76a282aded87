"""Positions as people, GPS units and survey forms write them in a cell."""

from __future__ import annotations

import math
import re

import shapely

_NUMBER = r"\d+(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW])?\s*(?P<sign>[-+−])?\s*(?P<degrees>{_NUMBER})"
    rf"(?:[\s°º˚D:*_-]+(?P<minutes>{_NUMBER})(?:(?:[\s'′’‘´:_-]+|(?P<lettered>M)\s*)(?P<seconds>{_NUMBER})(?(lettered)S))?)?"
    r"[\s°º˚DM'′’‘´\"″”“]*(?P<after>[NSEW])?"
)
_HEMISPHERES = {"latitude": "NS", "longitude": "EW"}
_LONGEST = 80  # characters of an angle, or of a pair


def parse_angle(text: str, axis: str) -> float:
    """Decimal degrees, or degrees and minutes with or without seconds, signed or with a hemisphere. NaN if neither."""
    found = _ANGLE.fullmatch(text.strip().upper()) if len(text) <= _LONGEST else None
    if not found:
        return math.nan
    parts = [
        float(part.replace(",", "."))
        for part in found.group("degrees", "minutes", "seconds")
        if part
    ]
    letter, minus = (found["before"] or "") + (found["after"] or ""), found["sign"] in ("-", "−")
    if letter not in ("", *_HEMISPHERES[axis]) or (minus and letter in ("N", "E")):
        return math.nan
    # Seconds that were rounded may reach 60.
    if any(part > 60 for part in parts[1:]) or not all(part.is_integer() for part in parts[:-1]):
        return math.nan
    angle = sum(part / 60**place for place, part in enumerate(parts))
    return (
        math.nan
        if angle > (90 if axis == "latitude" else 360)
        else -angle
        if minus or letter in ("S", "W")
        else angle
    )


def parse_place(text: str, longitude_first: bool = False) -> shapely.Geometry | None:
    """A latitude and longitude in one cell, or ODK's trace or shape: several of them between semicolons."""
    text = text.strip("()[]; ")
    if corner := _corner(text, longitude_first):
        return shapely.Point(corner)
    parts = text.split(";")
    corners = [corner for part in parts if (corner := _corner(part.strip(), longitude_first))]
    if len(corners) < max(len(parts), 2):
        return None
    return (
        shapely.Polygon(corners)
        if len(corners) > 3 and corners[0] == corners[-1]
        else shapely.LineString(corners)
    )


def _corner(text: str, longitude_first: bool) -> tuple[float, float] | None:
    if len(text) > 2 * _LONGEST:
        return None
    # Height and accuracy may follow, as in ODK's geopoint.
    if plain := re.fullmatch(
        r"(-?\d+\.\d+)[\s,;]+(-?\d+\.\d+)(?:[\s,;]+-?[\d.]+(?:[eE]-?\d+)?){0,2}", text
    ):
        x, y = (
            (float(plain[1]), float(plain[2]))
            if longitude_first
            else (float(plain[2]), float(plain[1]))
        )
        return (x, y) if abs(x) <= 360 and abs(y) <= 90 else None
    text = text.upper()
    halves = re.fullmatch(r"([NSEW].*?)[\s,;/]*([NSEW][^NSEW]*)", text) or re.fullmatch(
        r"(.*?[NSEW])[\s,;/]*(.*[NSEW])", text
    )
    for first, second in (halves.groups(), halves.groups()[::-1]) if halves else ():
        x, y = parse_angle(second, "longitude"), parse_angle(first, "latitude")
        if math.isfinite(x + y):
            return x, y
    return None
