"""What `change` found, as a summary and as a report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from landcover.assessment.areas import ClassAreas
from landcover.changes.pair import Shift
from landcover.changes.transitions import FromTo, Transition
from landcover.core.grid import Grid
from landcover.core.legend import Legend
from landcover.core.summary import Result, Table
from landcover.report.formats import command_line, number, percent
from landcover.report.page import render
from landcover.report.previews import Frame, Picture

if TYPE_CHECKING:
    from landcover.training.train import Trained

_IN_SUMMARY, _IN_LEGEND = 5, 12  # transitions


@dataclass(frozen=True, eq=False, repr=False)
class Change(Result):
    """The `changed_hectares`, the files `written`, and where there are classes the `transitions`."""

    legend: Legend  # of the change map
    areas: ClassAreas
    names: tuple[str, str]  # of the dates
    shift: Shift | None  # None if it could not be measured
    from_to: FromTo | None = None
    training: Trained | None = None  # of the first date
    detected_hectares: float | None = (
        None  # where the spectra changed, whether or not the class did
    )

    @property
    def changed_hectares(self) -> float:
        return float(self.areas.hectares[1:].sum())

    @property
    def changed_share(self) -> float:
        return float(self.areas.shares[1:].sum())

    @property
    def transitions(self) -> list[Transition]:
        return self.from_to.transitions if self.from_to else []

    def largest(self, most: int | None = None) -> list[Transition]:
        return sorted(self.transitions, key=lambda one: -one.hectares)[:most]

    def transition_table(self, most: int | None = None) -> Table:
        shown = self.largest(most)
        rows = [
            [
                one.land.name,
                one.code,
                number(one.hectares, 1),
                percent(one.hectares / self.changed_hectares),
            ]
            for one in shown
        ]
        return Table(
            ["Transition", "Code", "Hectares", "Of the change"],
            rows,
            [one.land.colour for one in shown],
        )

    def balance_table(self) -> Table:
        assert self.from_to
        legend, hectares = self.from_to.legend, self.from_to.hectares
        before, after, kept = hectares.sum(1), hectares.sum(0), hectares.diagonal()
        figures = zip(legend.names, before, before - kept, after - kept, after, strict=True)
        rows = [[name, *(number(cell, 1) for cell in cells)] for name, *cells in figures]
        return Table(
            ["Hectares", "Before", "Lost", "Gained", "After"],
            rows,
            [land.colour for land in legend.classes],
        )

    def describe(self) -> Iterator[str]:
        yield (
            f"Changed: {number(self.changed_hectares, 1)} ha, {percent(self.changed_share)} of the "
            f"{number(self.areas.hectares.sum(), 1)} ha that both dates show."
        )
        if (
            self.detected_hectares is not None
            and (kept := self.detected_hectares - self.changed_hectares) >= 0.05
        ):
            yield f"Another {number(kept, 1)} ha changed in spectrum but kept their class, and count as unchanged."
        if self.areas.unmapped_pixels:
            yield f"No-data: {number(self.areas.unmapped_hectares, 1)} ha that one date or both lack."

    def _summary(self) -> Iterator[str | Table]:
        yield from self.describe()
        if self.transitions:
            yield self.transition_table(_IN_SUMMARY)
            if (more := len(self.transitions) - _IN_SUMMARY) > 0:
                yield f"The report and the table have the other {more:,}."
            yield self.balance_table()

    def _next_steps(self) -> Iterator[str]:
        if self.changed_hectares:
            sample = command_line("sample", self.written["map"], "-n", 500, "-o", "points.gpkg")
            yield f"These areas hold the map's errors. For areas with intervals, start with: {sample}"

    def _figures(self) -> dict[str, Any]:
        transitions = (
            {"transitions": [one.to_json() for one in self.transitions]} if self.from_to else {}
        )
        return {
            "changed_hectares": self.changed_hectares,
            "unchanged_hectares": float(self.areas.hectares[0]),
            "unmapped_hectares": self.areas.unmapped_hectares,
            **transitions,
            "shift_pixels": self.shift and self.shift.pixels,
            "files": self._files(),
        }


def from_to_rows(table: FromTo) -> list[list[Any]]:
    """A header, then a row of hectares for each class before, with totals."""
    names, hectares = table.legend.names, table.hectares
    rows = [
        [name, *cells, sum(cells)] for name, cells in zip(names, hectares.tolist(), strict=True)
    ]
    return [
        ["from \\ to (ha)", *names, "total"],
        *rows,
        ["total", *hectares.sum(0).tolist(), float(hectares.sum())],
    ]


def change_page(result: Change, map_name: str, grid: Grid, pictures: list[Picture]) -> str:
    """The first of the `pictures` is the change map."""
    largest = [one.land for one in result.largest(_IN_LEGEND)]
    header, *rows = from_to_rows(result.from_to) if result.from_to else [[]]
    return render(
        "change.html",
        result=result,
        map_name=map_name,
        frame=Frame.of(grid),
        pictures=pictures,
        legend=[result.legend.classes[0], *largest] if result.from_to else result.legend.classes,
        from_to=(header, [[name, *(number(cell, 1) for cell in cells)] for name, *cells in rows]),
    )
