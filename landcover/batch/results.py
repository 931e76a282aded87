"""What became of each input of a batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
from landcover.report.areas import area_table, describe_obscured

State = Literal["done", "skipped", "empty", "failed"]
STATES: tuple[State, ...] = get_args(State)
AREA_COLUMNS = ("input", "code", "class", "pixels", "hectares")
_LISTED = 20  # inputs of one state, notes or warnings; failures are all listed


class InputResult(NamedTuple):
    state: State
    reason: str = ""
    areas: ClassAreas | None = None  # of its map, if it has one
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unfamiliar_share: float | None = None  # of a map that this run made
    obscured: ClassAreas | None = None  # likewise
    filled_pixels: int = 0  # from other dates, likewise

    @classmethod
    def failure(cls, error: BaseException) -> InputResult:
        return cls(
            "failed",
            error.message if isinstance(error, LandcoverError) else f"Unexpected error: {error}",
        )


@dataclass(frozen=True, eq=False, repr=False)
class BatchResult(Result):
    """Each input's entry in `outcomes` and `maps`. A bad input raises nothing: it is among `inputs("failed")`."""

    legend: Legend
    outcomes: dict[str, InputResult]  # by input, as the user knows it
    maps: dict[str, Path]  # of the inputs that are done or skipped
    areas: ClassAreas  # of the mosaic if there is one, or else the sum over the maps
    mosaic_error: str | None
    timings: Timings

    def inputs(self, state: State) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if outcome.state == state]

    def describe_obscured(self) -> list[str]:
        """A map does not record why a pixel has no class, so this is known only of the maps that this run made."""
        made = [
            (one.areas, one.obscured)
            for one in self.outcomes.values()
            if one.areas and one.obscured
        ]
        if not any(obscured.pixels.any() for _, obscured in made):
            return []
        areas, obscured = (reduce(add, parts) for parts in zip(*made, strict=True))
        return [
            f"{describe_obscured(areas, obscured)} That is in the {counted(len(made), 'map')} made by this run."
        ]

    def failure(self) -> str | None:
        problems = []
        if failed := self.inputs("failed"):
            problems += [f"{counted(len(failed), 'input')} failed: {listed(failed, 3)}. "]
            problems += ["The first: " if len(failed) > 1 else "", self.outcomes[failed[0]].reason]
        if self.mosaic_error:
            problems += [" " if failed else "", "No mosaic was made. ", self.mosaic_error]
        return Message(*problems) or None

    def _summary(self) -> Iterator[str | Table]:
        if self.maps:
            heading = (
                "Hectares in the mosaic" if "mosaic" in self.written else "Hectares in all maps"
            )
            yield area_table(self.legend, self.areas, heading)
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
        yield f"{self.written['areas'].parent} has {counted(len(self.maps), 'map')}."
        if self.mosaic_error:
            yield Message("There is no mosaic: ", self.mosaic_error)

    def _shown(self, messages: list[str]) -> list[str]:
        if len(messages) <= _LISTED:
            return messages
        return [
            *messages[:_LISTED],
            f"... and {len(messages) - _LISTED:,} more, which the result's JSON lists.",
        ]

    def _figures(self) -> dict[str, Any]:
        keys = ("code", "name", "pixels", "hectares")
        return {
            **{state: self.inputs(state) for state in STATES},
            "reasons": {
                name: outcome.reason for name, outcome in self.outcomes.items() if outcome.reason
            },
            "unfamiliar_shares": {
                name: outcome.unfamiliar_share
                for name, outcome in self.outcomes.items()
                if outcome.state == "done"
            },
            "filled_pixels": {
                name: self.outcomes[name].filled_pixels for name in self.inputs("done")
            },
            "obscured": {
                name: obscured_json(one.obscured)
                for name, one in self.outcomes.items()
                if one.obscured
            },
            "maps": {name: str(path) for name, path in self.maps.items()},
            "areas": [
                dict(zip(keys, row, strict=True)) for row in area_rows(self.legend, self.areas)
            ],
            "files": {key: str(path) for key, path in self.written.items()},
            "mosaic_error": self.mosaic_error,
            "timings": self.timings,
        }


def write_areas(path: Path, legend: Legend, areas: Iterable[tuple[str, ClassAreas]]) -> None:
    write_csv(
        path,
        AREA_COLUMNS,
        ((name, *row) for name, counted in areas for row in area_rows(legend, counted)),
    )


def area_rows(legend: Legend, areas: ClassAreas) -> Iterator[tuple[int, str, int, float]]:
    for land, pixels, hectares in zip(
        legend.classes, areas.pixels.tolist(), areas.hectares.tolist(), strict=True
    ):
        yield land.code, land.name, pixels, round(hectares, 6)
