"""What the dates of a change map are called, and whether they are in order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from landcover.series.dates import date_in_name

BEFORE_AND_AFTER = ("before", "after")
_YEAR = re.compile(r"(?<![^\W_])(?:19[7-9]\d|20\d\d)(?![^\W_])")


class Date(NamedTuple):
    """One scene or class map of a series."""

    name: str  # of the scene or the map
    date: str | None  # YYYY-MM-DD, or YYYY if only the year is known
    title: str  # in tables and legends; no other date of the series has it
    key: str  # in the names of files and layers: "before", "after", the date or a number


def name_dates(names: Sequence[str], stated: Sequence[str | None]) -> list[Date]:
    """Describe each date, from its name and from the date that its metadata state.

    >>> [date.key for date in name_dates(["a_2000", "b_2005", "c"], [None, None, "2010-06-01"])]
    ['2000', '2005', '2010-06-01']
    """
    days = [day or _date_of_name(name) for name, day in zip(names, stated, strict=True)]
    known_days = [day for day in days if day]
    titles = list(names)
    keys = [str(number) for number in range(1, len(names) + 1)]
    if len(set(known_days)) == len(names):
        titles = known_days
        keys = known_days
    elif len(set(names)) < len(names):
        titles = [f"date {key}" for key in keys]
    if len(names) == 2:
        keys = list(BEFORE_AND_AFTER)
    return list(map(Date, names, days, titles, keys))


def order_warnings(dates: Sequence[Date]) -> list[str]:
    """Warn if the dates that are known contradict the order in which they were given."""
    known = [(date.date, date.name) for date in dates if date.date]
    for (day, name), (next_day, next_name) in pairwise(known):
        common_length = min(len(day), len(next_day))  # a year is compared with a year
        if day[:common_length] > next_day[:common_length]:
            return [
                f"The dates are out of order: {name} ({day}) is later than {next_name} "
                f"({next_day}), which follows it. The order given is the order used, so loss "
                "reads as gain."
            ]
    return []


def _date_of_name(name: str) -> str | None:
    years = set(_YEAR.findall(name))
    only_year = years.pop() if len(years) == 1 else None
    return date_in_name(name) or only_year
