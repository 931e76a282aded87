"""From what to what: two class maps as a from-to table and a map of transitions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from landcover.changes.detection import UNCHANGED
from landcover.core.grid import Window
from landcover.core.legend import LandClass, Legend, default_colours
from landcover.core.sinks import MapTile, Sink
from landcover.errors import InputError
from landcover.io.maps.class_map import ClassMap, MapInfo

FROM_TO_HEADING = "from \\ to (ha)"  # in the table's first cell
_MAX_TRANSITIONS = 16_000  # the sieve keeps a class in 14 bits


class Transition(NamedTuple):
    """A change from one class to another. `code` and `colour` are those of the change map."""

    code: int
    before: LandClass
    after: LandClass
    hectares: float
    colour: str = ""

    @property
    def land(self) -> LandClass:
        """The transition as a class of the change map."""
        return LandClass(self.code, f"{self.before.name} to {self.after.name}", self.colour)

    def to_json(self) -> dict[str, object]:
        return {
            "code": self.code,
            "from": self.before.name,
            "to": self.after.name,
            "hectares": self.hectares,
        }


@dataclass(frozen=True, eq=False)
class FromTo:
    """The from-to table of two maps that share a legend."""

    legend: Legend
    hectares: np.ndarray  # a row for each class before, and a column for each class after

    @cached_property
    def transitions(self) -> list[Transition]:
        """The transitions that occur, in order of code.

        Codes count all pairs of different classes from 2, row by row. So one legend always gives
        the same codes, whichever transitions occur.
        """
        classes = self.legend.classes
        pairs = np.argwhere(~np.eye(len(classes), dtype=bool)).tolist()
        occurring = [
            Transition(code, classes[old], classes[new], float(self.hectares[old, new]))
            for code, (old, new) in enumerate(pairs, start=UNCHANGED.code + 1)
            if self.hectares[old, new]
        ]
        if len(occurring) > _MAX_TRANSITIONS:
            raise InputError(
                f"The maps have {len(occurring):,} different transitions, past the limit of "
                f"{_MAX_TRANSITIONS:,}. Merge some classes with `landcover refine --merge`."
            )
        # The largest choose first among the customary shades of their new class.
        occurring.sort(key=lambda transition: -transition.hectares)
        new_names = [transition.after.name for transition in occurring]
        colours = default_colours(new_names, taken=[UNCHANGED.colour, "#ffffff"])
        return sorted(
            transition._replace(colour=colour)
            for transition, colour in zip(occurring, colours, strict=True)
        )

    def with_totals(self) -> tuple[list[str], list[tuple[str, list[float]]]]:
        """Return a header, and a name and hectares for each row. The last row and column sum."""
        names = self.legend.names
        rows = [
            (name, [*cells, sum(cells)])
            for name, cells in zip(names, self.hectares.tolist(), strict=True)
        ]
        rows.append(("total", [*self.hectares.sum(axis=0).tolist(), float(self.hectares.sum())]))
        return [FROM_TO_HEADING, *names, "total"], rows


def tabulate(before: ClassMap, after: ClassMap, workers: int | None) -> FromTo:
    """Cross-tabulate two maps that share a grid and a legend."""
    counter = _FromToCounter(after)
    before.scan("Comparing", workers, [counter])
    return FromTo(before.info.legend, counter.hectares[1:, 1:])


class _FromToCounter(Sink):
    """Takes the tiles of the earlier map. The first row and column are for no-data."""

    def __init__(self, after: ClassMap) -> None:
        self._after = after
        self._size = len(after.info.legend.classes) + 1
        self.hectares = np.zeros((self._size, self._size))

    def prepare(self, tile: MapTile) -> np.ndarray:
        rows = tile.classes.astype(np.intp) + 1
        columns = self._after.read(tile.window) + 1
        cells = (rows * self._size + columns).ravel()
        pixel_hectares = self._after.info.grid.pixel_hectares(tile.window)
        if isinstance(pixel_hectares, np.ndarray):
            return np.bincount(cells, weights=pixel_hectares.ravel(), minlength=self._size**2)
        return np.bincount(cells, minlength=self._size**2) * pixel_hectares

    def add(self, cell_hectares: np.ndarray) -> None:
        self.hectares += cell_hectares.reshape(self.hectares.shape)


def transition_map(
    before: ClassMap, after: ClassMap, table: FromTo, provenance: dict[str, object]
) -> ClassMap:
    """Return the change map, whose classes are `UNCHANGED` and the transitions that occur.

    Its training pixels are those of both maps.
    """
    index_of_class = {land: index for index, land in enumerate(table.legend.classes)}
    # No-data is -1 in a map, and so takes the last row or column.
    lookup = np.pad(np.zeros(table.hectares.shape, np.int16), (0, 1), constant_values=-1)
    for index, transition in enumerate(table.transitions, start=1):
        lookup[index_of_class[transition.before], index_of_class[transition.after]] = index

    def read(window: Window) -> np.ndarray:
        return lookup[before.read(window), after.read(window)]

    legend = Legend((UNCHANGED, *(transition.land for transition in table.transitions)))
    trained = (*before.info.trained, *after.info.trained)
    info = MapInfo(before.info.grid, legend, trained, provenance)
    return ClassMap("the change map", info, read, before.area)
