"""The date in the name of a file."""

from __future__ import annotations

import datetime
import re
from functools import lru_cache

_YEAR = r"(?<!\d)(?P<year>19[7-9]\d|20\d\d)"
_MONTH_AND_DAY = re.compile(
    _YEAR + r"(?P<mark>[-_. ]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)(?:\d{6})?(?!\d)"
)
# As in HLS.L30.T10SEG.2025179T184546, and in the older Landsat ids such as LE70220492002106EDC00.
_DAY_OF_YEAR = re.compile(r"(?:\bL[A-Z]\d{7}|\.)(?P<year>19[7-9]\d|20\d\d)(?P<day>\d{3})(?!\d)")


@lru_cache(maxsize=4096)  # each mask of a batch is compared with each of its scenes
def date_in_name(name: str) -> str | None:
    """Return the first whole date in a name, as YYYY-MM-DD. The year must come first.

    >>> date_in_name("LC08_L2SP_098084_20210503_20210508_02_T1_fmask")
    '2021-05-03'
    >>> date_in_name("HLS.L30.T10SEG.2025179T184546.v2.0")
    '2025-06-28'
    >>> date_in_name("tile_2021_7") is None
    True
    """
    for match in _MONTH_AND_DAY.finditer(name):
        try:
            date = datetime.date(int(match["year"]), int(match["month"]), int(match["day"]))
        except ValueError:
            continue  # some other number
        return date.isoformat()
    for match in _DAY_OF_YEAR.finditer(name):
        day_of_year = int(match["day"])
        if 1 <= day_of_year <= 366:
            new_year = datetime.date(int(match["year"]), 1, 1)
            return (new_year + datetime.timedelta(day_of_year - 1)).isoformat()
    return None


def has_year(name: str) -> bool:
    """Tell whether a name holds a year, alone or in a date of any spelling."""
    return bool(date_in_name(name) or re.search(_YEAR + r"(?!\d)", name))
