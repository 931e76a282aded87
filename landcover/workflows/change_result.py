"""The result of `change`: its summary and its JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from landcover.assessment.areas import ClassAreas
from landcover.changes.dates import Date
from landcover.changes.registration import Shift
from landcover.changes.tallies import Totals
from landcover.changes.transitions import FromTo, Transition
from landcover.core.legend import Legend
from landcover.core.summary import Result, Table
from landcover.report.change import balance_table, date_table, step_table, transition_table
from landcover.report.formats import command_line, number, percent

if TYPE_CHECKING:
    from landcover.workflows.train import Training

_TRANSITIONS_IN_SUMMARY = 5
_LEAST_SHOWN_HECTARES = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Change(Result):
    """The `changed_hectares` and the files `written`.

    If there are classes, `transitions` lead from the first date to the last, `steps` has the
    from-to table of each date and the next, and `date_areas` has the classes' areas on each date.
    """

    legend: Legend  # of the change map, whose first class is the unchanged ground
    areas: ClassAreas
    dates: list[Date]
    shifts: list[Shift | None]  # of each later date; None if it could not be measured
    totals: Totals
    from_to: FromTo | None = None
    steps: list[FromTo] = field(default_factory=list)
    training: Training | None = None  # of the first date

    @property
    def changed_hectares(self) -> float:
        return float(self.areas.hectares[1:].sum())

    @property
    def changed_share(self) -> float:
        """The changed part of the mapped ground, from 0 to 1."""
        return float(self.areas.shares[1:].sum())

    @property
    def transitions(self) -> list[Transition]:
        return self.from_to.transitions if self.from_to else []

    @property
    def date_areas(self) -> list[ClassAreas]:
        return self.totals.dates

    @property
    def shift(self) -> Shift | None:
        """The largest shift that was measured against the first date."""
        measured = [shift for shift in self.shifts if shift]
        return max(measured, key=lambda shift: shift.pixels, default=None)

    @property
    def is_series(self) -> bool:
        return len(self.dates) > 2

    def describe(self) -> Iterator[str]:
        """Yield the sentences on how much changed."""
        showing = "two dates or more" if self.is_series else "both dates"
        yield (
            f"Changed: {number(self.changed_hectares, 1)} ha, {percent(self.changed_share)} of the "
            f"{number(self.areas.hectares.sum(), 1)} ha that {showing} show."
        )
        if self.from_to and self.legend.classes[-1] == self.from_to.returned:
            returned = number(self.areas.hectares[-1], 1)
            yield f"Of that, {returned} ha changed back, and ended in their first class."
        if self.totals.uncertain:
            yield (
                f"The date of the change is uncertain on {number(self.totals.uncertain, 1)} ha, "
                "mostly where cloud or a gap hid the ground."
            )
        same_class = self.totals.departed - self.changed_hectares
        if same_class >= _LEAST_SHOWN_HECTARES:
            yield (
                f"Another {number(same_class, 1)} ha changed in spectrum but kept their class, "
                "and count as unchanged."
            )
        if self.areas.unmapped_pixels:
            reason = "fewer than two dates show" if self.is_series else "one date or both lack"
            yield f"No-data: {number(self.areas.unmapped_hectares, 1)} ha that {reason}."

    def _summary(self) -> Iterator[str | Table]:
        yield from self.describe()
        if self.is_series:
            yield step_table(self.dates, self.totals)
        if self.from_to and self.transitions:
            yield transition_table(self.from_to, _TRANSITIONS_IN_SUMMARY)
            unlisted = len(self.transitions) - _TRANSITIONS_IN_SUMMARY
            if unlisted > 0:
                yield f"The report and the table have the other {unlisted:,}."
        if self.from_to and self.is_series:
            yield date_table(self.dates, self.from_to.legend, self.date_areas)
        elif self.from_to and self.transitions:
            yield balance_table(self.from_to)

    def _next_steps(self) -> Iterator[str]:
        if self.changed_hectares:
            sample = command_line("sample", self.written["map"], "-n", 500, "-o", "points.gpkg")
            yield (
                f"These areas hold the map's errors. For areas with intervals, start with: {sample}"
            )

    def _figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {
            "changed_hectares": self.changed_hectares,
            "unchanged_hectares": float(self.areas.hectares[0]),
            "unmapped_hectares": self.areas.unmapped_hectares,
            "uncertain_hectares": self.totals.uncertain,
        }
        if self.from_to:
            figures["transitions"] = [transition.to_json() for transition in self.transitions]
        figures["dates"] = [self._date_figures(index) for index in range(len(self.dates))]
        figures["steps"] = list(self._step_figures())
        figures["shift_pixels"] = self.shift.pixels if self.shift else None
        figures["files"] = self._files()
        return figures

    def _date_figures(self, index: int) -> dict[str, Any]:
        date = self.dates[index]
        return {
            "date": date.date,
            "name": date.name,
            "map": self._files().get(date.key),
            "areas": self.date_areas[index].to_json(self.from_to.legend) if self.from_to else None,
            "bridged_hectares": float(self.totals.bridged[index]),
        }

    def _step_figures(self) -> Iterator[dict[str, Any]]:
        for index, (before, after) in enumerate(pairwise(self.dates)):
            figures: dict[str, Any] = {
                "from": before.title,
                "to": after.title,
                "changed_hectares": float(self.totals.steps[index]),
            }
            if self.steps:
                transitions = self.steps[index].transitions
                figures["transitions"] = [transition.to_json() for transition in transitions]
            yield figures
