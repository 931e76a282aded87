"""The table of a map's areas, and what it leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate

from landcover.assessment.areas import OBSCURED, ClassAreas
from landcover.core.legend import Legend
from landcover.core.summary import Table
from landcover.errors import Message, Option
from landcover.report.formats import number, percent

_MOST_ZONE_ROWS = 24


def area_table(legend: Legend, areas: ClassAreas, heading: str = "Hectares") -> Table:
    rows = zip(
        [*legend.names, "(all mapped)"],
        [*areas.hectares, areas.hectares.sum()],
        [*areas.shares, 1],
        strict=True,
    )
    cells = [[name, number(hectares, 1), percent(share)] for name, hectares, share in rows]
    return Table(["Class", heading, "Share"], cells, [land.colour for land in legend.classes])


def zone_summary(
    header: Sequence[str], zones: Sequence[Sequence[Sequence[str]]], text_columns: int = 2
) -> Iterator[str | Table]:
    """A table of the rows of as many zones as fit a screen. The rows begin with the zone and, by default, the class."""
    shown = max(sum(rows <= _MOST_ZONE_ROWS for rows in accumulate(map(len, zones))), 1)
    yield Table(header, [row for rows in zones[:shown] for row in rows], text_columns=text_columns)
    if len(zones) > shown:
        yield Message(
            f"These are {shown} of {len(zones):,} zones. A CSV {Option('output')} holds all."
        )


def describe_obscured(areas: ClassAreas, obscured: ClassAreas) -> str:
    imaged = areas.hectares.sum() + obscured.hectares.sum()
    parts = [
        f"{number(hectares, 1)} ha of {reason} ({percent(hectares / imaged)} of the scene)"
        for reason, hectares in zip(OBSCURED.values(), obscured.hectares, strict=True)
        if hectares
    ]
    return (
        f"Not mapped: {' and '.join(parts)}."
        if parts
        else "No ground was masked as cloud, shadow or gaps."
    )
