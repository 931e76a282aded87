"""From what to what: two class maps as a from-to table and a map of transitions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from landcover.assessment.class_pairing import is_named, pair_classes
from landcover.changes.detection import UNCHANGED
from landcover.changes.pair import Pair
from landcover.core.grid import Window
from landcover.core.legend import LandClass, Legend, default_colours
from landcover.core.names import listed, name_key
from landcover.core.scene import Pixels, Scene
from landcover.errors import InputError
from landcover.io.maps.class_map import ClassMap, MapInfo


class Transition(NamedTuple):
    code: int
    before: LandClass
    after: LandClass
    hectares: float
    colour: str = ""

    @property
    def land(self) -> LandClass:
        """As a class of the change map."""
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
    legend: Legend
    hectares: np.ndarray  # a row for each class before, and a column for each after

    @cached_property
    def transitions(self) -> list[Transition]:
        """Those that occur. Codes count all pairs of unlike classes from 2, row by row, so one legend gives one set."""
        classes = self.legend.classes
        pairs = np.argwhere(~np.eye(len(classes), dtype=bool)).tolist()
        found = [
            Transition(code, classes[old], classes[new], float(self.hectares[old, new]))
            for code, (old, new) in enumerate(pairs, UNCHANGED.code + 1)
            if self.hectares[old, new]
        ]
        # The largest choose first among the customary shades of their new class.
        found.sort(key=lambda one: -one.hectares)
        colours = default_colours(
            [one.after.name for one in found], taken=[UNCHANGED.colour, "#ffffff"]
        )
        return sorted(
            one._replace(colour=colour) for one, colour in zip(found, colours, strict=True)
        )


def tabulate(before: ClassMap, after: ClassMap, workers: int | None) -> FromTo:
    """Of two maps that share a grid and a legend."""
    grid, legend = before.info.grid, before.info.legend
    size = len(legend.classes) + 1
    hectares = np.zeros(size**2)

    def count(tile: Window, classes: np.ndarray) -> np.ndarray:
        cells, each = (
            ((classes + 1) * size + after.read(tile) + 1).ravel(),
            grid.pixel_hectares(tile),
        )
        if isinstance(each, np.ndarray):
            return np.bincount(cells, each.ravel(), size**2)
        return np.bincount(cells, minlength=size**2) * each

    before.scan(
        "Comparing", workers, count, lambda counted: np.add(hectares, counted, out=hectares)
    )
    return FromTo(legend, hectares.reshape(size, size)[1:, 1:])


def transition_map(
    before: ClassMap, after: ClassMap, table: FromTo, provenance: dict[str, object]
) -> ClassMap:
    """Its classes are `UNCHANGED` and the transitions that occur. It was trained wherever either map was."""
    transitions, classes = table.transitions, table.legend.classes
    indices = np.pad(np.zeros(table.hectares.shape, np.int16), (0, 1), constant_values=-1)
    for index, one in enumerate(transitions, 1):
        indices[classes.index(one.before), classes.index(one.after)] = index
    legend = Legend((UNCHANGED, *(one.land for one in transitions)))
    return ClassMap(
        "the change map",
        MapInfo(before.info.grid, legend, (*before.info.trained, *after.info.trained), provenance),
        lambda window: indices[before.read(window), after.read(window)],
        before.area,
    )


def as_scene(class_map: ClassMap) -> Scene:
    """The map's legend indices as a band, which can be aligned and whose edges can be matched."""

    def read(window: Window) -> Pixels:
        classes = class_map.read(window)
        return Pixels(classes.clip(0).astype(np.float32)[None], (classes < 0).view(np.uint8))

    return Scene(class_map.name, class_map.info.grid, ("red",), read, area=class_map.area)


def in_common(
    before: ClassMap, after: ClassMap, pair: Pair
) -> tuple[ClassMap, ClassMap, list[str]]:
    """Both maps on the first's grid with one legend, and warnings on how their classes were matched."""
    first, second = before.info.legend, after.info.legend
    matching = pair_classes(first, second, True, name_key)
    added, clashes = (
        matching.classes[len(first.classes) :],
        [two for two in matching.by_code if all(map(is_named, two))],
    )
    if clashes or len(added) == len(second.classes):
        raise InputError(
            f"{before.name} ({listed(first.names)}) and {after.name} ({listed(second.names)}) have no class in "
            "common. Give the same class the same name in both, with `landcover refine --merge`."
        )
    indices = np.append(matching.indices, -1).astype(np.int16)

    def read(window: Window) -> np.ndarray:
        values, status, _ = pair.after.read(window)
        return indices.take(np.where(status == 0, values[0], -1).astype(np.int16))

    legend, warnings = Legend(tuple(matching.classes)), []
    lone = [
        land.name
        for at, land in enumerate(legend.classes)
        if at not in matching.indices or land in added
    ]
    if lone:
        warnings.append(
            f"Only one of the maps has {listed(lone)}, so all such ground counts as changed."
        )
    info = replace(before.info, legend=legend)
    return (
        replace(before, info=info),
        replace(before, info=replace(info, trained=after.info.trained), read=read),
        warnings,
    )
