"""The table of a map's areas, and what it leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from landcover.assessment.areas import OBSCURED, ClassAreas
from landcover.core.legend import Legend
from landcover.core.summary import Table
from landcover.errors import Message, Option
from landcover.report.formats import number, percent

_MOST_SHOWN_ZONES = 30


def area_table(legend: Legend, areas: ClassAreas, heading: str = "Hectares") -> Table:
    rows = zip(
        [*legend.names, "(all mapped)"], [*areas.hectares, areas.hectares.sum()], [*areas.shares, 1], strict=True
    )
    cells = [[name, number(hectares, 1), percent(share)] for name, hectares, share in rows]
    return Table(["Class", heading, "Share"], cells, [land.colour for land in legend.classes])


def zone_summary(header: Sequence[str], zones: Sequence[Sequence[Sequence[str]]]) -> Iterator[str | Table]:
    """A table of the first zones' rows, which begin with the zone and the class."""
    yield Table(header, [row for rows in zones[:_MOST_SHOWN_ZONES] for row in rows], text_columns=2)
    if len(zones) > _MOST_SHOWN_ZONES:
        yield Message(f"These are {_MOST_SHOWN_ZONES} of {len(zones):,} zones. A CSV {Option('output')} holds all.")


def describe_obscured(areas: ClassAreas, obscured: ClassAreas) -> str:
    imaged = areas.hectares.sum() + obscured.hectares.sum()
    parts = [
        f"{number(hectares, 1)} ha of {reason} ({percent(hectares / imaged)} of the scene)"
        for reason, hectares in zip(OBSCURED.values(), obscured.hectares, strict=True)
        if hectares
    ]
    return f"Not mapped: {' and '.join(parts)}." if parts else "No ground was masked as cloud, shadow or gaps."
