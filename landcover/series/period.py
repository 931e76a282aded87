"""A span of days, and the ways in which people type its two ends."""

from __future__ import annotations

import calendar
import datetime
import re
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TypeAlias

from landcover.core.band_names import MAX_DATES
from landcover.errors import ConfigError, Option
from landcover.series.dates import date_in_name

# A day, a month or a year. A number is a year.
DayLike: TypeAlias = str | int | datetime.date

# Not `calendar.month_name`, which changes with the locale.
_MONTH_NAMES = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_TIME_OF_DAY = r"(?:[t ]\d\d:\d\d[\d:.]*(?:z|[+-]\d\d:?\d\d)?)?"
_YEAR = r"(?P<year>19\d\d|20\d\d)"
_MONTH = r"(?P<month>\d\d?|[a-z]{3,})"
_MONTH_NAME = r"(?P<month>[a-z]{3,})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_GAP = r"[-/._, ]+"
_SPELLINGS = (
    _YEAR,
    _YEAR + _GAP + _MONTH,
    _MONTH + _GAP + _YEAR,
    _YEAR + _GAP + _MONTH + _GAP + _DAY + _TIME_OF_DAY,
    _YEAR + r"(?P<month>\d\d)(?P<day>\d\d)",
    # With two numbers before the year, both of these fit.
    _DAY + _GAP + _MONTH + _GAP + _YEAR,
    _MONTH + _GAP + _DAY + _GAP + _YEAR,
    _DAY + _MONTH_NAME + _YEAR,
)


@dataclass(frozen=True)
class Period:
    """The days from `start` to `end`, with both included. An end that is None is open."""

    start: datetime.date | None = None
    end: datetime.date | None = None

    @classmethod
    def parse(cls, from_: DayLike | None = None, to: DayLike | None = None) -> Period:
        """Read `--from` and `--to`. A year or a month stands for all of its days.

        >>> print(Period.parse("2012", "Feb 2016"))
        from 2012-01-01 to 2016-02-29
        >>> print(Period.parse(to="31/12/2012"))
        up to 2012-12-31
        """
        start = None
        end = None
        if from_ is not None:
            start, _ = _first_and_last_day(from_, Option("from_"))
        if to is not None:
            _, end = _first_and_last_day(to, Option("to"))
        if start and end and end < start:
            raise ConfigError(
                f"The period ends on {end}, before it starts on {start}. "
                f"Give the earlier day as {Option('from_')} and the later as {Option('to')}."
            )
        return cls(start, end)

    def __contains__(self, day: datetime.date | str) -> bool:
        """Tell whether a day is in the period. Text is YYYY-MM-DD, as in a scene's metadata."""
        day = datetime.date.fromisoformat(str(day)[:10])
        return (self.start or day) <= day <= (self.end or day)

    @property
    def ends(self) -> tuple[datetime.date, datetime.date]:
        """The first and the last day of a period that has both."""
        assert self.start
        assert self.end
        return self.start, self.end

    @property
    def days(self) -> int:
        start, end = self.ends
        return (end - start).days + 1

    @property
    def middle(self) -> datetime.date:
        start, _ = self.ends
        return start + datetime.timedelta((self.days - 1) // 2)

    def split(self, count: int) -> list[Period]:
        """Cut the period into `count` seasons of equal length, give or take a day.

        >>> [str(season) for season in Period.parse(2012, 2012).split(2)]
        ['from 2012-01-01 to 2012-07-01', 'from 2012-07-02 to 2012-12-31']
        """
        check_seasons(count)
        if count > self.days:
            raise ConfigError(
                f"The period {self} is too short for {count} seasons. "
                f"Give fewer in {Option('seasons')}."
            )
        start, _ = self.ends
        starts = [start + datetime.timedelta(self.days * n // count) for n in range(count + 1)]
        one_day = datetime.timedelta(1)
        return [Period(first, following - one_day) for first, following in pairwise(starts)]

    def __str__(self) -> str:
        if self.start and self.end:
            return f"from {self.start} to {self.end}"
        if self.start:
            return f"from {self.start} on"
        if self.end:
            return f"up to {self.end}"
        return "at any time"


ANY_TIME = Period()


def period_of_name(name: str) -> Period | None:
    """Return the day in a name, or else the day, the month or the year that is all of the name.

    >>> print(period_of_name("scene_20120630"), "and", period_of_name("2012"))
    from 2012-06-30 to 2012-06-30 and from 2012-01-01 to 2012-12-31
    """
    text = date_in_name(name) or name
    try:
        return Period.parse(text, text)
    except ConfigError:
        return None


def check_seasons(count: object) -> None:
    """Refuse a number of seasons that a stack cannot hold."""
    if not isinstance(count, Integral) or not 1 <= int(count) <= MAX_DATES:
        raise ConfigError(
            f"{Option('seasons')} is {count!r}. Give a whole number from 1 to the limit of "
            f"{MAX_DATES}."
        )


def _first_and_last_day(given: DayLike, option: Option) -> tuple[datetime.date, datetime.date]:
    """Return the ends of the year, the month or the day that was given for `option`."""
    text = str(given).strip()
    readings = set()
    for spelling in _SPELLINGS:
        match = re.fullmatch(spelling, text.lower())
        if not match:
            continue
        try:
            readings.add(_days_of(**match.groupdict()))
        except ValueError:
            continue  # the calendar has no such month or day
    if not readings:
        raise ConfigError(
            f"{option} is {text!r}, which is not a day of the calendar, a month or a year. "
            "Write it as 2012-06-30, 2012-06 or 2012."
        )
    if len(readings) > 1:
        days = " or ".join(str(first) for first, _ in sorted(readings))
        raise ConfigError(f"{option} is {text!r}, which may be {days}. Write one of these.")
    return readings.pop()


def _days_of(
    year: str, month: str | None = None, day: str | None = None
) -> tuple[datetime.date, datetime.date]:
    if month is None:
        return datetime.date(int(year), 1, 1), datetime.date(int(year), 12, 31)
    first = datetime.date(int(year), _month_number(month), int(day or 1))
    if day is not None:
        return first, first
    _, days_in_month = calendar.monthrange(first.year, first.month)
    return first, first.replace(day=days_in_month)


def _month_number(month: str) -> int:
    for number, name in enumerate(_MONTH_NAMES, start=1):
        if name.startswith(month):
            return number
    return int(month)
