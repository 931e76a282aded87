"""The tables and the report of `change`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.changes.dates import Date
from landcover.changes.tallies import Totals
from landcover.changes.transitions import FromTo, Transition
from landcover.core.grid import Grid
from landcover.core.legend import LandClass, Legend
from landcover.core.summary import Result, Table
from landcover.report.area_chart import AreaChart
from landcover.report.formats import number, percent
from landcover.report.page import render
from landcover.report.previews import Frame, Picture

_TRANSITIONS_IN_LEGEND = 12


class _PictureLegend(NamedTuple):
    title: str
    classes: Sequence[LandClass]
    pictures: Sequence[int]  # the positions of the pictures that it explains
    unlisted: int = 0  # classes that are too small to be listed


class _Stop(NamedTuple):
    """A position of the slider of dates, and the positions of the pictures that it shows."""

    title: str
    left: int
    right: int


def transition_table(from_to: FromTo, limit: int | None = None) -> Table:
    """Return the largest transitions, up to `limit`, with their hectares and shares."""
    changed_hectares = sum(transition.hectares for transition in from_to.transitions)
    shown = _largest(from_to, limit)
    rows = [
        [
            transition.land.name,
            transition.code,
            number(transition.hectares, 1),
            percent(transition.hectares / changed_hectares),
        ]
        for transition in shown
    ]
    colours = [transition.colour for transition in shown]
    return Table(["Transition", "Code", "Hectares", "Of the change"], rows, colours)


def balance_table(from_to: FromTo) -> Table:
    """Return the hectares of each class before and after, and what it lost and gained."""
    rows = []
    for index, name in enumerate(from_to.legend.names):
        before = from_to.hectares[index].sum()
        after = from_to.hectares[:, index].sum()
        kept = from_to.hectares[index, index]
        figures = (before, before - kept, after - kept, after)
        rows.append([name, *(number(hectares, 1) for hectares in figures)])
    return Table(["Hectares", "Before", "Lost", "Gained", "After"], rows, from_to.legend.colours)


def date_table(dates: Sequence[Date], legend: Legend, areas: Sequence[ClassAreas]) -> Table:
    """Return the hectares of each class on each date."""
    rows = [
        [name, *(number(date_areas.hectares[index], 1) for date_areas in areas)]
        for index, name in enumerate(legend.names)
    ]
    return Table(["Hectares", *(date.title for date in dates)], rows, legend.colours)


def step_table(dates: Sequence[Date], totals: Totals) -> Table:
    """Return the hectares that changed since the date before, and those that a date lacks."""
    changed = ["", *(number(hectares, 1) for hectares in totals.steps)]
    rows = [
        [date.title, date_changed, number(bridged, 1)]
        for date, date_changed, bridged in zip(dates, changed, totals.bridged, strict=True)
    ]
    return Table(["Date", "Changed (ha)", "Hidden and bridged (ha)"], rows)


def change_page(
    result: Result,
    map_name: str,
    grid: Grid,
    *,
    dates: Sequence[Date],
    totals: Totals,
    change_pictures: list[tuple[Picture, Legend]],
    scene_pictures: list[Picture],
    date_pictures: list[Picture],
    from_to: FromTo | None,
    steps: Sequence[FromTo],
) -> str:
    """Return the report of a `Change` as HTML.

    `change_pictures` begin with that of the change map. `date_pictures` show each date's classes,
    and like `from_to` and `steps` they exist only if there are classes.
    """
    pictures = [*(picture for picture, _ in change_pictures), *scene_pictures, *date_pictures]
    first_scene = len(change_pictures)
    first_map = first_scene + len(scene_pictures)
    legends = [
        _PictureLegend(picture.title, legend.classes, pictures=[index])
        for index, (picture, legend) in enumerate(change_pictures)
    ]
    # The slider shows each date's scene beside its map, or whichever there is beside the change.
    stops = [
        _Stop(
            date.title,
            left=first_scene + index,
            right=first_map + index if scene_pictures and date_pictures else 0,
        )
        for index, date in enumerate(dates)
    ]
    tables = {}
    step_tables = []
    chart = None
    first_and_last = None
    if len(dates) > 2:
        tables["steps"] = step_table(dates, totals)
    if from_to:
        unchanged, *others = legends[0].classes
        largest = [transition.land for transition in _largest(from_to, _TRANSITIONS_IN_LEGEND)]
        returned = others[len(from_to.transitions) :]
        unlisted = len(from_to.transitions) - len(largest)
        legends[0] = _PictureLegend("Change", [unchanged, *largest, *returned], [0], unlisted)
        first_and_last = _first_and_last_table(from_to)
        hectares = np.array([areas.hectares for areas in totals.dates])
        chart = AreaChart.of(dates, from_to.legend, hectares)
        tables["balance"] = balance_table(from_to)
        tables["from_to"] = _from_to_table(from_to)
        tables["transitions"] = transition_table(from_to)
    if from_to and len(dates) > 2:
        tables["dates"] = date_table(dates, from_to.legend, totals.dates)
        step_tables = [
            (f"From {before.title} to {after.title}", _from_to_table(step))
            for (before, after), step in zip(pairwise(dates), steps, strict=True)
        ]
    return render(
        "change.html",
        result=result,
        map_name=map_name,
        frame=Frame.of(grid),
        pictures=pictures,
        areas=first_and_last,
        legends=legends,
        stops=stops,
        opening=(first_scene, 0),
        chart=chart,
        tables=tables,
        step_tables=step_tables,
    )


def _first_and_last_table(from_to: FromTo) -> Table:
    """Return the hectares of each class on the first date and on the last."""
    balance = balance_table(from_to)
    rows = [[name, before, after] for name, before, _, _, after in balance.rows]
    return Table(["Hectares", "Before", "After"], rows, balance.colours)


def _from_to_table(from_to: FromTo) -> Table:
    header, rows = from_to.with_totals()
    formatted = [[name, *(number(cell, 1) for cell in cells)] for name, cells in rows]
    return Table(header, formatted, from_to.legend.colours)


def _largest(from_to: FromTo, limit: int | None) -> list[Transition]:
    return sorted(from_to.transitions, key=lambda transition: -transition.hectares)[:limit]
