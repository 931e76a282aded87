"""From what to what: from-to tables, and the legends of the maps of change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from landcover.changes.dates import Date
from landcover.core.legend import LandClass, Legend, customary_shades, default_colours
from landcover.errors import InputError

UNCHANGED = LandClass(1, "unchanged", "#e6e6e6")
CHANGED = LandClass(2, "changed", "#d7301f")
CERTAINTY = Legend(
    (UNCHANGED, LandClass(2, "date certain", "#3b7dd8"), LandClass(3, "date uncertain", "#f28e1c"))
)
_RETURNED_COLOUR = "#00a3a3"
# Vivid reds and purples, which no common class has. The largest loss takes the first.
_LOSS_COLOURS = ("#e6007e", "#ff3b00", "#8a00d4", "#8f0038", "#ff7ad9", "#4b0082")
# From the earliest date to the latest, the colours run from blue through magenta to orange.
_DATE_RAMP = np.array([(13, 8, 135), (126, 3, 168), (214, 40, 110), (248, 149, 20)])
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
        # The largest choose first: among the colours of loss, or the shades of their new class.
        occurring.sort(key=lambda transition: -transition.hectares)
        losses = [transition for transition in occurring if self._is_loss(transition)]
        loss_colours = dict(zip(losses, _LOSS_COLOURS, strict=False))
        others = [transition for transition in occurring if transition not in loss_colours]
        taken = [UNCHANGED.colour, "#ffffff", _RETURNED_COLOUR, *loss_colours.values()]
        new_names = [transition.after.name for transition in others]
        colours = loss_colours | dict(zip(others, default_colours(new_names, taken), strict=True))
        return sorted(transition._replace(colour=colour) for transition, colour in colours.items())

    @property
    def returned(self) -> LandClass:
        """The class of the change map for ground that changed, and ended as it began."""
        n_classes = len(self.legend.classes)
        code = UNCHANGED.code + n_classes * (n_classes - 1) + 1
        return LandClass(code, "changed and changed back", _RETURNED_COLOUR)

    def _is_loss(self, transition: Transition) -> bool:
        return transition.before in self._watched and transition.after not in self._watched

    @cached_property
    def _watched(self) -> set[LandClass]:
        """The classes whose loss stands out: the forests, or else the class that shrank most."""
        forest_shades = customary_shades("forest")
        classes = self.legend.classes
        forests = {land for land in classes if customary_shades(land.name) == forest_shades}
        net_loss = self.hectares.sum(axis=1) - self.hectares.sum(axis=0)
        return forests or {classes[net_loss.argmax()]}

    def with_totals(self) -> tuple[list[str], list[tuple[str, list[float]]]]:
        """Return a header, and a name and hectares for each row. The last row and column sum."""
        names = self.legend.names
        rows = [
            (name, [*cells, sum(cells)])
            for name, cells in zip(names, self.hectares.tolist(), strict=True)
        ]
        rows.append(("total", [*self.hectares.sum(axis=0).tolist(), float(self.hectares.sum())]))
        return [FROM_TO_HEADING, *names, "total"], rows


def when_legend(dates: Sequence[Date]) -> Legend:
    """Return the legend of the map of dates: 1 never changed, or else the date's number."""
    positions = np.linspace(0, len(_DATE_RAMP) - 1, len(dates) - 1)
    stops = np.arange(len(_DATE_RAMP))
    channels = np.column_stack([np.interp(positions, stops, levels) for levels in _DATE_RAMP.T])
    colours = [f"#{rgb.tobytes().hex()}" for rgb in channels.astype(np.uint8)]
    later = map(LandClass, range(2, len(dates) + 1), [date.title for date in dates[1:]], colours)
    return Legend((UNCHANGED._replace(name="never changed"), *later))
