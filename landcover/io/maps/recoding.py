"""Merging, renaming and recolouring a map's classes. The map remembers what its classes were, for `assess`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from landcover.config.sections import LegendEntry
from landcover.core.legend import LandClass, Legend
from landcover.core.names import listed, name_key, tidy
from landcover.errors import ConfigError
from landcover.io.labels.legend import build_legend, found_in
from landcover.io.maps.class_map import ClassMap, MapInfo

ClassList: TypeAlias = (
    str | int | Sequence[str | int]
)  # names or codes; text may hold several, between commas

_FORMER, INHERITED_WARNINGS = "former_classes", "inherited_warnings"  # keys of the provenance


def training_warnings(class_map: ClassMap) -> list[str]:
    """That the trained places are lost, for this map or for one that it was refined from."""
    return [*class_map.info.provenance.get(INHERITED_WARNINGS, ()), *class_map.warnings]


def former_classes(info: MapInfo) -> dict[LandClass, int]:
    """The classes that were merged or renamed, each with the index of the class that it is now."""
    indices = {land.code: index for index, land in enumerate(info.legend.classes)}
    stored = info.provenance.get(_FORMER, [])
    return {
        LandClass(old["code"], old["name"], ""): indices[old["now"]]
        for old in stored
        if old["now"] in indices
    }


def find_classes(wanted: ClassList, info: MapInfo) -> list[int]:
    """Legend indices. A name is tried before a code, and a present class before a former one."""
    present = {land: index for index, land in enumerate(info.legend.classes)}
    known: dict[str, int] = {}
    for classes in (former_classes(info), present):
        known |= {str(land.code): index for land, index in classes.items()}
        known |= {_key(land.name): index for land, index in classes.items()}
    found = []
    for text in [wanted] if isinstance(wanted, str | int) else wanted:
        parts = [part for part in str(text).split(",") if part.strip()]
        while parts:
            # A name may itself hold commas, so the longest that fits is taken.
            size = next(
                (
                    size
                    for size in range(len(parts), 0, -1)
                    if _key(",".join(parts[:size])) in known
                ),
                0,
            )
            if not size:
                raise ConfigError(
                    f"The map has no class {tidy(parts[0])!r}. Give the name or code of one of "
                    f"{listed(info.legend.names, len(present))}."
                )
            found.append(known[_key(",".join(parts[:size]))])
            del parts[:size]
    return found


def _key(name: str) -> str:
    return ",".join(map(name_key, name.split(",")))


def recode(
    class_map: ClassMap, merges: Sequence[tuple[str, ClassList]], entries: Mapping[str, LegendEntry]
) -> tuple[ClassMap, list[str]]:
    """The map with a config's legend and `merges` applied, and warnings.

    The legend goes first, so that merges can use the names that it gives. Its entries for merged classes go last.
    """
    new = {name_key(name) for name, _ in merges} - set(map(name_key, class_map.info.legend.names))
    last = {key: entry for key, entry in entries.items() if name_key(key) in new}
    first = {key: entry for key, entry in entries.items() if key not in last}
    class_map, warnings = _restyled(class_map, first)
    class_map, more = _restyled(_merged(class_map, merges) if merges else class_map, last)
    return class_map, warnings + more


def _restyled(
    class_map: ClassMap, entries: Mapping[str, LegendEntry]
) -> tuple[ClassMap, list[str]]:
    if not entries:
        return class_map, []
    built = build_legend(found_in(class_map.info.legend), entries, class_map.name)
    return _with_legend(class_map, built.legend, built.indices), built.warnings


def _merged(class_map: ClassMap, merges: Sequence[tuple[str, ClassList]]) -> ClassMap:
    """A merged class has the code and colour of the class of its name, if there is one, or else of its first member."""
    classes = class_map.info.legend.classes
    keys = [name_key(land.name) for land in classes]
    targets: dict[str, LandClass] = {}
    becomes: dict[int, LandClass] = {}
    for name, wanted in merges:
        matched = [index for index in _matching(wanted, keys) if index not in becomes]
        members, key = matched or find_classes(wanted, class_map.info), name_key(name)
        if not (key and members):
            raise ConfigError(
                "A merge needs a name and the classes that take it, as in green=forest,grass."
            )
        head = keys.index(key) if key in keys and keys.index(key) not in becomes else members[0]
        target = targets.setdefault(key, classes[head]._replace(name=tidy(name)))
        for index in (head, *members):
            if (other := becomes.setdefault(index, target)) != target:
                raise ConfigError(
                    f"The class {classes[index].name!r} would go into both {other.name!r} and {target.name!r}. "
                    "Merge it into one."
                )
    after = [becomes.get(index, land) for index, land in enumerate(classes)]
    kept = sorted(set(after))
    return _with_legend(
        class_map, Legend(tuple(kept)), np.array([kept.index(land) for land in after])
    )


def _matching(pattern: ClassList, keys: list[str]) -> list[int]:
    """The classes whose names fit a pattern such as `forest to *`. A class that is really so named is no pattern."""
    if not isinstance(pattern, str) or "*" not in pattern or name_key(pattern) in keys:
        return []
    expression = ".*".join(map(re.escape, name_key(pattern).split("*")))
    return [index for index, key in enumerate(keys) if re.fullmatch(expression, key)]


def _with_legend(class_map: ClassMap, legend: Legend, indices: np.ndarray) -> ClassMap:
    """`indices` says where each class of the map stands in `legend`."""
    info, lookup = class_map.info, np.append(indices, -1).astype(np.int16)
    earlier = [
        *former_classes(info).items(),
        *zip(info.legend.classes, range(len(indices)), strict=True),
    ]
    pairs = [(land, legend.classes[indices[index]]) for land, index in earlier]
    former = [
        {"code": old.code, "name": old.name, "now": now.code}
        for old, now in pairs
        if old[:2] != now[:2]
    ]
    info = replace(info, legend=legend, provenance=info.provenance | {_FORMER: former})
    return replace(class_map, info=info, read=lambda window: lookup.take(class_map.read(window)))
