"""What became of each input of a batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from landcover.assessment.areas import ClassAreas, obscured_json
from landcover.core.legend import Legend
from landcover.core.names import counted, listed
from landcover.core.progress import Timings
from landcover.core.summary import Result, Table
from landcover.errors import LandcoverError, Message
from landcover.io.outputs import write_csv
from landcover.mapping.agreement import PairAgreement
from landcover.report.areas import area_table, describe_obscured
from landcover.report.formats import number

State = Literal["done", "skipped", "empty", "failed"]
STATES: tuple[State, ...] = get_args(State)
AREA_COLUMNS = ("input", "code", "class", "pixels", "hectares")
_LISTED = 20  # inputs of one state, notes or warnings; failures are all listed


class InputResult(NamedTuple):
    """What became of one input."""

    state: State
    reason: str = ""
    areas: ClassAreas | None = None  # of its map, if it has one
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    matches: tuple[dict[str, Any], ...] = ()  # as its map's provenance has them
    # The rest is known only of a map that this run made.
    unfamiliar_share: float | None = None
    obscured: ClassAreas | None = None
    filled_pixels: int = 0  # from other dates

    @classmethod
    def failure(cls, error: BaseException) -> InputResult:
        if isinstance(error, LandcoverError):
            return cls("failed", error.message)
        return cls("failed", f"Unexpected error: {error}")


class DateAreas(NamedTuple):
    """The areas in the maps of one date."""

    date: str  # or else the name of an input
    inputs: list[str]
    areas: ClassAreas


@dataclass(frozen=True, eq=False, repr=False)
class BatchResult(Result):
    """The `outcomes` and `maps` of a batch. A bad input is among `inputs("failed")`."""

    legend: Legend
    outcomes: dict[str, InputResult]  # by input, as the user knows it
    maps: dict[str, Path]  # of the inputs that are done or skipped
    # Of the mosaic, or else the sum over the maps. None if that would add dates of one place.
    areas: ClassAreas | None
    dates: list[DateAreas]  # empty unless the maps show one place on several dates
    overlaps: list[PairAgreement]  # of the maps in the mosaic
    mosaic_error: str | None
    timings: Timings

    def inputs(self, state: State) -> list[str]:
        """Return the inputs that are "done", "skipped", "empty" or "failed"."""
        return [name for name, outcome in self.outcomes.items() if outcome.state == state]

    def describe_obscured(self) -> list[str]:
        """Describe the land under cloud or gaps. Only the maps that this run made record it."""
        areas = []
        obscured = []
        for outcome in self.outcomes.values():
            if outcome.areas and outcome.obscured:
                areas.append(outcome.areas)
                obscured.append(outcome.obscured)
        if not any(part.pixels.any() for part in obscured):
            return []
        if self.dates:
            return ["Cloud, shadow or gaps hide land in some maps, and it is not in these areas."]
        text = describe_obscured(reduce(add, areas), reduce(add, obscured))
        return [f"{text} That is in the {counted(len(areas), 'map')} made by this run."]

    def failure(self) -> str | None:
        """Return what went wrong with the inputs or the mosaic, or None if nothing did."""
        texts = []
        failed = self.inputs("failed")
        if failed:
            texts.append(f"{counted(len(failed), 'input')} failed: {listed(failed, 3)}. ")
            if len(failed) > 1:
                texts.append("The first: ")
            texts.append(self.outcomes[failed[0]].reason)
        if failed and self.mosaic_error:
            texts.append(" ")
        if self.mosaic_error:
            texts += ["No mosaic was made. ", self.mosaic_error]
        return Message(*texts) or None

    def _summary(self) -> Iterator[str | Table]:
        if self.dates:
            yield "The maps show the same land on several dates, so their areas are not added up."
            yield self._date_table()
        if self.maps and self.areas:
            counted_in = "the mosaic" if "mosaic" in self.written else "all maps"
            yield area_table(self.legend, self.areas, f"Hectares in {counted_in}")
        yield from self.describe_obscured()
        rows: list[tuple[str, str, str]] = []
        for state in STATES:
            names = self.inputs(state)
            if len(names) > _LISTED and state != "failed":
                reasons = dict.fromkeys(self.outcomes[name].reason for name in names)
                rows.append((counted(len(names), "input"), state, " ".join(reasons)))
            else:
                rows += [(name, state, self.outcomes[name].reason) for name in names]
        yield Table(["Input", "Result", "Reason"], rows, text_columns=3)
        yield ", ".join(f"{len(self.inputs(state)):,} {state}" for state in STATES)
        matched = [outcome for outcome in self.outcomes.values() if outcome.matches]
        if matched:
            yield f"Matched to the model by shared land: {counted(len(matched), 'input')}."
        yield f"{self.written['areas'].parent} has {counted(len(self.maps), 'map')}."
        if self.mosaic_error:
            yield Message("No mosaic was made. ", self.mosaic_error)

    def _date_table(self) -> Table:
        rows = [
            [date.date, *(number(hectares, 1) for hectares in date.areas.hectares)]
            for date in self.dates
        ]
        return Table(["Hectares on", *self.legend.names], rows)

    def _areas_json(self, areas: ClassAreas | None) -> list[dict[str, Any]]:
        keys = ("code", "name", "pixels", "hectares")
        rows = area_rows(self.legend, areas) if areas else ()
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def _shown(self, messages: list[str]) -> list[str]:
        if len(messages) <= _LISTED:
            return messages
        return [
            *messages[:_LISTED],
            f"... and {len(messages) - _LISTED:,} more, which the result's JSON lists.",
        ]

    def _figures(self) -> dict[str, Any]:
        outcomes = self.outcomes.items()
        done = {name: self.outcomes[name] for name in self.inputs("done")}
        return {
            **{state: self.inputs(state) for state in STATES},
            "reasons": {name: outcome.reason for name, outcome in outcomes if outcome.reason},
            "unfamiliar_shares": {name: outcome.unfamiliar_share for name, outcome in done.items()},
            "filled_pixels": {name: outcome.filled_pixels for name, outcome in done.items()},
            "obscured": {
                name: obscured_json(outcome.obscured)
                for name, outcome in outcomes
                if outcome.obscured
            },
            "matches": {name: list(outcome.matches) for name, outcome in outcomes if outcome.areas},
            "maps": {name: str(path) for name, path in self.maps.items()},
            "areas": self._areas_json(self.areas),
            "dates": [
                date._asdict() | {"areas": self._areas_json(date.areas)} for date in self.dates
            ],
            "overlaps": [pair.to_json() for pair in self.overlaps],
            "files": {key: str(path) for key, path in self.written.items()},
            "mosaic_error": self.mosaic_error,
            "timings": self.timings,
        }


def area_rows(legend: Legend, areas: ClassAreas) -> Iterator[tuple[int, str, int, float]]:
    """Yield the code, name, pixels and hectares of each class."""
    columns = (legend.classes, areas.pixels.tolist(), areas.hectares.tolist())
    for land_class, pixels, hectares in zip(*columns, strict=True):
        yield land_class.code, land_class.name, pixels, round(hectares, 6)


def write_areas(path: Path, legend: Legend, name: str, areas: ClassAreas) -> None:
    """Write the table of areas of one map, which is called `name` in it."""
    write_csv(path, AREA_COLUMNS, ((name, *row) for row in area_rows(legend, areas)))


def is_area_table(path: Path) -> bool:
    """Tell whether a file has the header of a table of areas that `batch` writes."""
    try:
        with path.open("rb") as file:
            return file.readline(100).rstrip() == ",".join(AREA_COLUMNS).encode()
    except OSError:
        return False
