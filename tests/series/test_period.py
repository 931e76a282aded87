"""The period of `--from` and `--to`, as people type it."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landcover.errors import ConfigError, spell
from landcover.series.period import Period


@pytest.mark.parametrize(
    ("typed", "first", "last"),
    [
        (2012, "2012-01-01", "2012-12-31"),
        (" 2012 ", "2012-01-01", "2012-12-31"),
        ("2012-02", "2012-02-01", "2012-02-29"),
        ("2/2013", "2013-02-01", "2013-02-28"),
        ("SEPT. 2012", "2012-09-01", "2012-09-30"),
        (np.datetime64("2012-06"), "2012-06-01", "2012-06-30"),
    ],
)
def test_a_year_or_a_month_stands_for_all_its_days(typed, first, last):
    assert str(Period.parse(typed, typed)) == f"from {first} to {last}"


@pytest.mark.parametrize(
    "typed",
    [
        "2012-06-23",
        "2012/6/23",
        "20120623",
        "23.06.2012",
        "6/23/2012",
        "23 June 2012",
        "23-Jun-2012",
        "23jun2012",
        "June 23rd, 2012",
        "2012-06-23T10:00:00Z",
        datetime.date(2012, 6, 23),
        pd.Timestamp("2012-06-23 10:00", tz="UTC"),
        np.datetime64("2012-06-23T10:00:00", "ns"),
    ],
)
def test_a_day_in_any_clear_spelling(typed):
    day = datetime.date(2012, 6, 23)
    assert Period.parse(typed, typed) == Period(day, day)


@settings(derandomize=True, deadline=None)
@given(st.dates(datetime.date(1972, 1, 1), datetime.date(2099, 12, 31)), st.booleans())
def test_a_day_with_the_year_last_is_read_rightly_or_refused(day, is_day_first):
    typed = day.strftime("%d/%m/%Y" if is_day_first else "%m/%d/%Y")
    if day.day <= 12 and day.day != day.month:
        with pytest.raises(ConfigError, match=f"may be .*{day}"):
            Period.parse(typed)
    else:
        assert Period.parse(typed) == Period(start=day)


@pytest.mark.parametrize(
    "typed", ["", "12", "201206", "12-06-23", "2013-02-29", "2012-13", "2012-06-00", "summer 2012"]
)
def test_what_is_no_date_is_refused_with_its_option(typed):
    with pytest.raises(ConfigError) as refusal:
        Period.parse(to=typed)
    assert spell(refusal.value.message).startswith(f"--to is {typed!r}, which is not a day")


def test_a_period_cannot_end_before_it_starts():
    with pytest.raises(ConfigError, match="ends on 2011-12-31, before it starts on 2012-01-01"):
        Period.parse(2012, 2011)


def test_both_ends_are_included_and_may_be_open():
    june = Period.parse("2012-06", "2012-06")
    days = ["2012-05-31", "2012-06-01", datetime.datetime(2012, 6, 30, 23), "2012-07-01"]
    assert [day in june for day in days] == [False, True, True, False]
    assert [day in Period.parse(from_="2012-06") for day in days] == [False, True, True, True]
    assert all(day in Period() for day in days)
