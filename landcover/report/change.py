"""The tables and the report of `change`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from landcover.changes.transitions import FromTo, Transition
from landcover.core.legend import LandClass
from landcover.core.summary import Result, Table
from landcover.io.maps.class_map import MapInfo
from landcover.report.formats import number, percent
from landcover.report.page import render
from landcover.report.previews import Frame, Picture

_TRANSITIONS_IN_LEGEND = 12


class _PictureLegend(NamedTuple):
    title: str
    classes: Sequence[LandClass]
    pictures: Sequence[int]  # the positions of the pictures that it explains
    unlisted: int = 0  # classes that are too small to be listed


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
    return Table(["Hectares", "Before", "Lost", "Gained", "After"], rows, _class_colours(from_to))


def change_page(
    result: Result,
    map_name: str,
    info: MapInfo,
    *,
    change_picture: Picture,
    scene_pictures: list[Picture],
    date_pictures: list[Picture],
    from_to: FromTo | None,
) -> str:
    """Return the report of a `Change` as HTML.

    `info` describes the change map. `date_pictures` show each date's classes, and like `from_to`
    they exist only if there are classes.
    """
    pictures = [change_picture, *scene_pictures, *date_pictures]
    legends = [_PictureLegend("Change", info.legend.classes, pictures=[0])]
    tables = {}
    if from_to:
        largest = [transition.land for transition in _largest(from_to, _TRANSITIONS_IN_LEGEND)]
        unchanged = info.legend.classes[0]
        unlisted = len(from_to.transitions) - len(largest)
        date_positions = range(len(pictures) - len(date_pictures), len(pictures))
        legends = [
            _PictureLegend("Change", [unchanged, *largest], pictures=[0], unlisted=unlisted),
            _PictureLegend("Classes", from_to.legend.classes, pictures=date_positions),
        ]
        tables = {
            "balance": balance_table(from_to),
            "from_to": _from_to_table(from_to),
            "transitions": transition_table(from_to),
        }
    return render(
        "change.html",
        result=result,
        map_name=map_name,
        frame=Frame.of(info.grid),
        pictures=pictures,
        legends=legends,
        tables=tables,
    )


def _from_to_table(from_to: FromTo) -> Table:
    header, rows = from_to.with_totals()
    formatted = [[name, *(number(cell, 1) for cell in cells)] for name, cells in rows]
    return Table(header, formatted, _class_colours(from_to))


def _largest(from_to: FromTo, limit: int | None) -> list[Transition]:
    return sorted(from_to.transitions, key=lambda transition: -transition.hectares)[:limit]


def _class_colours(from_to: FromTo) -> list[str]:
    return [land.colour for land in from_to.legend.classes]
