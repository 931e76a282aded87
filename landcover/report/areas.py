"""The table of a map's areas, and what it leaves out."""

from __future__ import annotations

from landcover.assessment.areas import OBSCURED, ClassAreas
from landcover.core.legend import Legend
from landcover.core.summary import Table
from landcover.report.formats import number, percent


def area_table(legend: Legend, areas: ClassAreas, heading: str = "Hectares") -> Table:
    rows = zip(
        [*legend.names, "(all mapped)"], [*areas.hectares, areas.hectares.sum()], [*areas.shares, 1], strict=True
    )
    cells = [[name, number(hectares, 1), percent(share)] for name, hectares, share in rows]
    return Table(["Class", heading, "Share"], cells, [land.colour for land in legend.classes])


def describe_obscured(areas: ClassAreas, obscured: ClassAreas) -> str:
    imaged = areas.hectares.sum() + obscured.hectares.sum()
    parts = [
        f"{number(hectares, 1)} ha of {reason} ({percent(hectares / imaged)} of the scene)"
        for reason, hectares in zip(OBSCURED.values(), obscured.hectares, strict=True)
        if hectares
    ]
    return f"Not mapped: {' and '.join(parts)}." if parts else "No ground was masked as cloud, shadow or gaps."
