"""Which seasons a series is cut into: chosen from its dates, or a model's in another year."""

from __future__ import annotations

import calendar
import datetime
import math
from collections.abc import Sequence
from dataclasses import replace

from landcover.core.band_names import MAX_DATES
from landcover.core.names import counted, listed
from landcover.core.scene import Scene
from landcover.errors import ConfigError, ModelError, Option
from landcover.series.period import Period
from landcover.series.series import Series

_LEAST_SHARE_WITH_DATES = 2 / 3  # of the seasons that are chosen; the others repeat a neighbour
_MOST_DAYS_OUTSIDE = 31  # by which a date may miss the ends of a model's seasons
_DAYS_A_YEAR = 365


def choose_seasons(series: Series, count: int | None = None) -> list[Period]:
    """Cut the period of a series into `count` seasons of equal length.

    With no `count`, take as many as a stack holds and the dates can fill.
    """
    assert series.period
    days = _days(series)
    if count is not None:
        seasons = series.period.split(count)
        if _misses_most(seasons, days):
            raise ConfigError(
                f"Only {_count_with_dates(seasons, days)} of the {count} seasons {series.period} "
                f"would have a date. Give fewer in {Option('seasons')}, or a shorter period."
            )
        return seasons
    for tried in range(min(MAX_DATES, len(set(days))), 1, -1):
        seasons = series.period.split(tried)
        if _count_with_dates(seasons, days) >= _LEAST_SHARE_WITH_DATES * tried:
            return seasons
    return [series.period]


def seasons_like(trained: Sequence[Period], series: Series) -> list[Period]:
    """Move a model's seasons by whole years, to where the dates of `series` are.

    Raise a ModelError if most of them would have no date, or if two separate years would do.
    """
    days = _days(series)
    first_start, _ = trained[0].ends
    _, last_end = trained[-1].ends
    candidates = []
    for years in range(days[0].year - last_end.year - 1, days[-1].year - first_start.year + 2):
        candidates.append([_in_other_year(season, years) for season in trained])

    def coverage(seasons: list[Period]) -> tuple[int, int]:
        return _count_with_dates(seasons, days), sum(day in _span(seasons) for day in days)

    best = max(candidates, key=coverage)
    if _misses_most(best, days):
        raise ModelError(
            f"The model needs {describe_seasons(trained)}. The dates of the series, from "
            f"{days[0]} to {days[-1]}, fall in {_count_with_dates(best, days)} of them. "
            "Add dates of the other seasons, or train a model on this series."
        )
    for other in candidates:
        is_apart = abs((other[0].middle - best[0].middle).days) >= _span(best).days - 1
        if is_apart and not _misses_most(other, days):
            raise ModelError(
                f"The series, from {days[0]} to {days[-1]}, has the model's seasons in more than "
                f"one year. Choose the year to map with {Option('from_')} and {Option('to')}."
            )
    return best


def stack_seasons(series: Series, seasons: Sequence[Period], workers: int | None) -> Scene:
    """Return the stack of a series' cloud-free seasons, with notes on what each is made of."""
    first = series.scenes[0]
    span = _span(seasons)
    days = _days(series)
    used = [scene for scene, day in zip(series.scenes, days, strict=True) if day in span]
    # The first date holds these for the whole series, and may not be among those that are used.
    used[0] = replace(used[0], notes=first.notes, area=first.area, files=first.files)

    counts = [sum(day in season for day in days) for season in _widened(seasons)]
    described = [
        f"{season.start} to {season.end} ({counted(count, 'date')})"
        for season, count in zip(seasons, counts, strict=True)
    ]
    notes = [f"The series was cut into {counted(len(seasons), 'season')}: {', '.join(described)}."]
    if 0 in counts:
        notes.append(
            "A season with no date takes its values from the nearest dates, so classes that "
            "differ only in that season are confused."
        )
    unused = [str(day) for day in days if day not in span]
    if unused:
        notes.append(f"The dates outside the model's seasons were not used: {listed(unused, 3)}.")

    stack = replace(series, scenes=tuple(used)).seasons(seasons, workers).stacked()
    name = f"{counted(len(used), 'date')} {Period(seasons[0].start, seasons[-1].end)}"
    return replace(stack, name=f"the series of {name}").with_notes(*notes)


def seasons_of(stack: Scene) -> tuple[Period, ...]:
    """Return the period of each date of a scene, or nothing unless all of them are composites."""
    periods = [part.period for part in stack.parts if not part.is_layer]
    seasons = []
    for period in periods or [stack.metadata.period]:
        if period is None:
            return ()
        seasons.append(Period.parse(*period))
    return tuple(seasons)


def describe_seasons(seasons: Sequence[Period]) -> str:
    """Describe a model's seasons by their calendar days.

    >>> describe_seasons(Period.parse("2017-10", "2018-09").split(2))
    '2 seasons: 10-01 to 03-31 (year 2), 04-01 (year 2) to 09-30 (year 2), as month-day'
    """
    first_day, _ = seasons[0].ends

    def spelled(day: datetime.date) -> str:
        if day.year == first_day.year:
            return f"{day:%m-%d}"
        return f"{day:%m-%d} (year {day.year - first_day.year + 1})"

    spans = [" to ".join(map(spelled, season.ends)) for season in seasons]
    return f"{counted(len(seasons), 'season')}: {', '.join(spans)}, as month-day"


def _days(series: Series) -> list[datetime.date]:
    return [datetime.date.fromisoformat(str(scene.metadata.date)) for scene in series.scenes]


def _in_other_year(season: Period, years: int) -> Period:
    def moved(day: datetime.date) -> datetime.date:
        year = day.year + years
        _, days_in_month = calendar.monthrange(year, day.month)
        return datetime.date(year, day.month, min(day.day, days_in_month))

    return Period(*map(moved, season.ends))


def _widened(seasons: Sequence[Period]) -> list[Period]:
    """Return the seasons with a margin at both ends, but never into the next year's seasons.

    A period often runs from the first date to the last, and those differ from year to year.
    """
    start, _ = seasons[0].ends
    _, end = seasons[-1].ends
    days = Period(start, end).days
    spare_days = max(math.ceil(days / 366) * _DAYS_A_YEAR - days, 0)
    margin = datetime.timedelta(min(_MOST_DAYS_OUTSIDE, spare_days // 2))
    widened = list(seasons)
    widened[0] = replace(widened[0], start=start - margin)
    widened[-1] = replace(widened[-1], end=end + margin)
    return widened


def _span(seasons: Sequence[Period]) -> Period:
    widened = _widened(seasons)
    return Period(widened[0].start, widened[-1].end)


def _count_with_dates(seasons: Sequence[Period], days: Sequence[datetime.date]) -> int:
    return sum(any(day in season for day in days) for season in _widened(seasons))


def _misses_most(seasons: Sequence[Period], days: Sequence[datetime.date]) -> bool:
    return _count_with_dates(seasons, days) < len(seasons) / 2
