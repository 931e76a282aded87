"""The names of a stack's bands. This is the only place that builds or parses `red_date2`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from landcover.core.scene import REFLECTIVE_BANDS

MAX_DATES = 6
MAX_LAYERS = 16
TERRAIN = ("elevation", "slope", "illumination")
_DATED = re.compile(r"(?P<name>.+)_date(?P<number>[2-9])")


def dated(name: str, date: int) -> str:
    """Return the name that a band or a feature has on a date. Dates count from 1.

    >>> dated("red", 1), dated("red", 2)
    ('red', 'red_date2')
    """
    return name if date == 1 else f"{name}_date{date}"


def undated(name: str) -> tuple[str, int]:
    """Split a name into that of the band or feature, and the number of its date.

    >>> undated("red"), undated("red_date2")
    (('red', 1), ('red', 2))
    """
    match = _DATED.fullmatch(name)
    if not match:
        return name, 1
    return match["name"], int(match["number"])


def count_dates(bands: Iterable[str]) -> int:
    """Return the number of dates in a stack that has these bands."""
    return max((undated(band)[1] for band in bands), default=1)


def is_imaged(band: str) -> bool:
    """Tell whether a band is part of a date's spectrum, unlike a layer such as elevation."""
    name, _ = undated(band)
    return name in (*REFLECTIVE_BANDS, "coastal", "nir08") or name.startswith("rededge")


def spectrum_of(bands: Sequence[str]) -> tuple[str, ...]:
    """Return the first date's bands from which objects are made: those that are reflective.

    A series of an index has none. Its first band is used then, with those that later dates repeat.

    >>> spectrum_of(["red", "nir", "ndvi"]), spectrum_of(["ndvi", "elevation", "ndvi_date2"])
    (('red', 'nir'), ('ndvi',))
    """
    reflective = tuple(band for band in bands if band in REFLECTIVE_BANDS)
    if reflective:
        return reflective
    repeated = [band for band in bands[1:] if dated(band, 2) in bands]
    return (*bands[:1], *repeated)[: len(REFLECTIVE_BANDS)]
