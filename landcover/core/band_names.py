"""The names of bands that belong to a further date, such as `red_date2`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from landcover.core.scene import REFLECTIVE_BANDS

MAX_DATES = 6
TERRAIN = ("elevation", "slope", "illumination")
_DATED = re.compile(r"(.+)_date([2-9])")


def dated(name: str, date: int) -> str:
    """The name that a band or a feature has on a date. Dates count from 1."""
    return name if date == 1 else f"{name}_date{date}"


def undated(name: str) -> tuple[str, int]:
    return (match[1], int(match[2])) if (match := _DATED.fullmatch(name)) else (name, 1)


def count_dates(bands: Iterable[str]) -> int:
    return max((undated(band)[1] for band in bands), default=1)


def is_imaged(band: str) -> bool:
    """Whether a band is of a date's spectrum, unlike a layer such as elevation."""
    return undated(band)[0] in (*REFLECTIVE_BANDS, "coastal", "nir08") or band.startswith("rededge")
