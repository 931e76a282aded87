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
from landcover.core.names import counted
from landcover.core.progress import Timings
from landcover.errors import LandcoverError
from landcover.io.outputs import write_csv
from landcover.report.areas import describe_obscured

State = Literal["done", "skipped", "empty", "failed"]
STATES: tuple[State, ...] = get_args(State)
AREA_COLUMNS = ("input", "code", "class", "pixels", "hectares")


class Outcome(NamedTuple):
    state: State
    reason: str = ""
    areas: ClassAreas | None = None  # of its map, if it has one
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unfamiliar_share: float | None = None  # of a map that this run made
    obscured: ClassAreas | None = None  # likewise

    @classmethod
    def failure(cls, error: BaseException) -> Outcome:
        return cls("failed", str(error) if isinstance(error, LandcoverError) else f"Unexpected error: {error}")


@dataclass(frozen=True, eq=False)
class BatchResult:
    legend: Legend
    outcomes: dict[str, Outcome]  # by input, as the user knows it
    maps: dict[str, Path]  # of the inputs that are done or skipped
    areas: ClassAreas  # of the mosaic if there is one, or else the sum over the maps
    files: dict[str, Path]
    mosaic_error: str | None
    notes: list[str]
    warnings: list[str]
    timings: Timings

    def inputs(self, state: State) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if outcome.state == state]

    def describe_obscured(self) -> list[str]:
        """A map does not record why a pixel has no class, so this is known only of the maps that this run made."""
        made = [(one.areas, one.obscured) for one in self.outcomes.values() if one.areas and one.obscured]
        if not any(obscured.pixels.any() for _, obscured in made):
            return []
        areas, obscured = (reduce(add, parts) for parts in zip(*made, strict=True))
        return [f"{describe_obscured(areas, obscured)} That is in the {counted(len(made), 'map')} made by this run."]

    def to_json(self) -> dict[str, Any]:
        keys = ("code", "name", "pixels", "hectares")
        return {
            **{state: self.inputs(state) for state in STATES},
            "reasons": {name: outcome.reason for name, outcome in self.outcomes.items() if outcome.reason},
            "unfamiliar_shares": {
                name: outcome.unfamiliar_share for name, outcome in self.outcomes.items() if outcome.state == "done"
            },
            "obscured": {name: obscured_json(one.obscured) for name, one in self.outcomes.items() if one.obscured},
            "maps": {name: str(path) for name, path in self.maps.items()},
            "areas": [dict(zip(keys, row, strict=True)) for row in area_rows(self.legend, self.areas)],
            "files": {key: str(path) for key, path in self.files.items()},
            "mosaic_error": self.mosaic_error,
            "notes": self.notes,
            "warnings": self.warnings,
            "timings": self.timings,
        }


def write_areas(path: Path, legend: Legend, areas: Iterable[tuple[str, ClassAreas]]) -> None:
    write_csv(path, AREA_COLUMNS, ((name, *row) for name, counted in areas for row in area_rows(legend, counted)))


def area_rows(legend: Legend, areas: ClassAreas) -> Iterator[tuple[int, str, int, float]]:
    for land, pixels, hectares in zip(legend.classes, areas.pixels.tolist(), areas.hectares.tolist(), strict=True):
        yield land.code, land.name, pixels, round(hectares, 6)
