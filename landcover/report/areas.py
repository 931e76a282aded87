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
    """Return the hectares and the share of each class, with their total in the last row."""
    rows = [
        [name, number(hectares, 1), percent(share)]
        for name, hectares, share in zip(legend.names, areas.hectares, areas.shares, strict=True)
    ]
    rows.append(["(all mapped)", number(areas.hectares.sum(), 1), percent(1)])
    return Table(["Class", heading, "Share"], rows, legend.colours)


def zone_summary(
    header: Sequence[str],
    zones: Sequence[Sequence[Sequence[str]]],
    text_columns: int = 2,
    whole_table: str = f"A CSV {Option('output')}",
) -> Iterator[str | Table]:
    """Yield a table of as many zones as fit a screen, and a note if there are more.

    `zones` holds the rows of each zone. Their first `text_columns` are the zone and the class.
    `whole_table` names the output that has every zone.
    """
    rows_so_far = accumulate(len(rows) for rows in zones)
    shown = max(sum(count <= _MOST_ZONE_ROWS for count in rows_so_far), 1)
    yield Table(header, [row for rows in zones[:shown] for row in rows], text_columns=text_columns)
    if len(zones) > shown:
        yield Message(f"These are {shown} of {len(zones):,} zones. {whole_table} holds all.")


def describe_obscured(areas: ClassAreas, obscured: ClassAreas) -> str:
    """Say how much of the scene is not mapped because of cloud, shadow or gaps."""
    imaged = areas.hectares.sum() + obscured.hectares.sum()
    parts = [
        f"{number(hectares, 1)} ha of {reason} ({percent(hectares / imaged)} of the scene)"
        for reason, hectares in zip(OBSCURED.values(), obscured.hectares, strict=True)
        if hectares
    ]
    if not parts:
        return "No ground was masked as cloud, shadow or gaps."
    return f"Not mapped: {' and '.join(parts)}."
