"""Merging, renaming and recolouring a map's classes.

The map remembers what its classes were, so that `assess` still accepts the former names.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from landcover.config.sections import LegendEntry
from landcover.core.legend import LandClass, Legend, customary_shades, default_colours
from landcover.core.names import listed, name_key, tidy
from landcover.errors import ConfigError
from landcover.io.labels.legend import build_legend, found_in
from landcover.io.maps.class_map import ClassMap, MapInfo

# Names or codes of classes. One text may hold several, between commas.
ClassList: TypeAlias = str | int | Sequence[str | int]
Merge: TypeAlias = tuple[str, ClassList]  # the merged class's name, and its members

# Keys of a map's provenance.
INHERITED_WARNINGS = "inherited_warnings"
_FORMER_CLASSES = "former_classes"


def training_warnings(class_map: ClassMap) -> list[str]:
    """Return warnings that this map, or one it was refined from, lost its training pixels."""
    return [*class_map.info.provenance.get(INHERITED_WARNINGS, ()), *class_map.warnings]


def former_classes(info: MapInfo) -> dict[LandClass, int]:
    """Return the classes that were merged or renamed, each with the index of its present class."""
    index_of_code = {land.code: index for index, land in enumerate(info.legend.classes)}
    return {
        LandClass(former["code"], former["name"], colour=""): index_of_code[former["now"]]
        for former in info.provenance.get(_FORMER_CLASSES, [])
        if former["now"] in index_of_code
    }


def find_classes(wanted: ClassList, info: MapInfo) -> list[int]:
    """Return the legend indices of the classes that a user gave by name or code.

    A name is tried before a code, and a present class before a former one.
    """
    present = {land: index for index, land in enumerate(info.legend.classes)}
    index_of_key: dict[str, int] = {}
    for classes in (former_classes(info), present):
        index_of_key |= {str(land.code): index for land, index in classes.items()}
        index_of_key |= {_key(land.name.split(",")): index for land, index in classes.items()}

    indices = []
    texts = [wanted] if isinstance(wanted, str | int) else wanted
    for text in texts:
        parts = [part for part in str(text).split(",") if part.strip()]
        while parts:
            # A name may itself hold commas, so the longest that fits is taken.
            length = len(parts)
            while length and _key(parts[:length]) not in index_of_key:
                length -= 1
            if not length:
                raise ConfigError(
                    f"The map has no class {tidy(parts[0])!r}. Give the name or code of one of "
                    f"{listed(info.legend.names, len(present))}."
                )
            indices.append(index_of_key[_key(parts[:length])])
            del parts[:length]
    return indices


def _key(parts: list[str]) -> str:
    """Return the form in which a name is compared, from the parts between its commas."""
    return ",".join(map(name_key, parts))


def recode(
    class_map: ClassMap, merges: Sequence[Merge], entries: Mapping[str, LegendEntry]
) -> tuple[ClassMap, list[str]]:
    """Return the map with the config's legend `entries` and the `merges` applied, and warnings.

    The legend goes first, so that merges can use the names that it gives. Only its entries for
    merged classes go last.
    """
    present_names = set(map(name_key, class_map.info.legend.names))
    new_names = {name_key(name) for name, _ in merges} - present_names
    for_merged = {key: entry for key, entry in entries.items() if name_key(key) in new_names}
    for_present = {key: entry for key, entry in entries.items() if key not in for_merged}
    class_map, warnings = _restyled(class_map, for_present)
    if merges:
        class_map = _merged(class_map, merges)
    class_map, later_warnings = _restyled(class_map, for_merged)
    return class_map, warnings + later_warnings


def _restyled(
    class_map: ClassMap, entries: Mapping[str, LegendEntry]
) -> tuple[ClassMap, list[str]]:
    if not entries:
        return class_map, []
    built = build_legend(found_in(class_map.info.legend), entries, class_map.name)
    return _recoded(class_map, built.legend, built.indices), built.warnings


def _merged(class_map: ClassMap, merges: Sequence[Merge]) -> ClassMap:
    """Apply merges. A merged class has the code of the class of its name, or its first member's."""
    classes = class_map.info.legend.classes
    keys = [name_key(land.name) for land in classes]
    merged_by_key: dict[str, LandClass] = {}
    merged_by_member: dict[int, LandClass] = {}
    for name, wanted in merges:
        key = name_key(name)
        members = [index for index in _matching(wanted, keys) if index not in merged_by_member]
        members = members or find_classes(wanted, class_map.info)
        if not (key and members):
            raise ConfigError(
                "A merge needs a name and the classes that take it, as in green=forest,grass."
            )
        if key in keys and keys.index(key) not in merged_by_member:
            members.insert(0, keys.index(key))
        merged = merged_by_key.setdefault(key, classes[members[0]]._replace(name=tidy(name)))
        for index in members:
            earlier = merged_by_member.setdefault(index, merged)
            if earlier != merged:
                raise ConfigError(
                    f"The class {classes[index].name!r} would go into both {earlier.name!r} and "
                    f"{merged.name!r}. Merge it into one."
                )
    becomes = [merged_by_member.get(index, land) for index, land in enumerate(classes)]
    kept = sorted(set(becomes))
    indices = np.array([kept.index(land) for land in becomes])
    return _recoded(class_map, _recoloured(kept, classes), indices)


def _recoloured(kept: list[LandClass], original: Sequence[LandClass]) -> Legend:
    """Give each class with a new name the customary colour of that name, if there is one."""
    original_names = {(land.code, name_key(land.name)) for land in original}
    renamed = [
        land
        for land in kept
        if (land.code, name_key(land.name)) not in original_names and customary_shades(land.name)
    ]
    taken = [land.colour for land in kept if land not in renamed]
    colours = default_colours([land.name for land in renamed], taken)
    colour_of = dict(zip(renamed, colours, strict=True))
    return Legend(tuple(land._replace(colour=colour_of.get(land, land.colour)) for land in kept))


def _matching(pattern: ClassList, keys: list[str]) -> list[int]:
    """Return the classes whose names fit a pattern such as `forest to *`, if it is a pattern."""
    if not isinstance(pattern, str) or "*" not in pattern:
        return []
    if name_key(pattern) in keys:  # a class really has this name
        return []
    expression = ".*".join(map(re.escape, name_key(pattern).split("*")))
    return [index for index, key in enumerate(keys) if re.fullmatch(expression, key)]


def _recoded(class_map: ClassMap, legend: Legend, indices: np.ndarray) -> ClassMap:
    """Apply `ClassMap.with_legend`, and record the former classes in the provenance."""
    info = class_map.info
    present = [(land, index) for index, land in enumerate(info.legend.classes)]
    former = []
    for old, index in [*former_classes(info).items(), *present]:
        new = legend.classes[indices[index]]
        if (old.code, old.name) != (new.code, new.name):
            former.append({"code": old.code, "name": old.name, "now": new.code})
    info = replace(info, provenance=info.provenance | {_FORMER_CLASSES: former})
    return replace(class_map, info=info).with_legend(legend, indices)
