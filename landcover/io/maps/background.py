"""Deciding which codes of another program's map mean "no class".

What the user or the file states comes first. A 0 that nothing explains is no-data only where it
lies all around the map, and otherwise the user is asked.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from landcover.assessment.class_pairing import is_named
from landcover.config.sections import LegendEntry
from landcover.core.legend import LandClass, Legend
from landcover.core.names import listed, name_key, tidy
from landcover.core.tiles import tiles_of
from landcover.errors import InputError, Message, Option
from landcover.io.maps.class_map import ClassMap

Entries = Mapping[str, LegendEntry]  # the config's legend

_NO_DATA_NAME = re.compile(r"no[ _-]?data", re.IGNORECASE)
_NO_CLASS_NAME = re.compile(
    r"(un|not?)[ _-]?(classified|class|data|mapped|defined|labell?ed)|background|masked( pixels)?",
    re.IGNORECASE,
)
# In a map of one thing, such as buildings, these name all the other land.
_OTHER_GROUND_NAME = re.compile(r"background|unclassified", re.IGNORECASE)


def settle_classes(
    class_map: ClassMap, entries: Entries, reference: Legend | None = None, has_codes: bool = True
) -> tuple[ClassMap, list[str]]:
    """Return the map as `without_background` does, with names from the config's legend."""
    class_map, notes = without_background(class_map, entries, reference, has_codes)
    return with_configured_names(class_map, entries), notes


def with_configured_names(class_map: ClassMap, entries: Entries) -> ClassMap:
    """Give each class that has no real name in the file its name and colour in `entries`."""
    classes = []
    for land in class_map.info.legend.classes:
        name = _configured_name(land, entries)
        if name and (not is_named(land) or _NO_CLASS_NAME.fullmatch(land.name)):
            colour = entries.get(str(land.code), LegendEntry()).colour
            land = land._replace(name=name, colour=colour or land.colour)
        classes.append(land)
    info = replace(class_map.info, legend=Legend(tuple(classes)))
    return replace(class_map, info=info)


def without_background(
    class_map: ClassMap,
    entries: Entries,
    reference: Legend | None = None,
    has_codes: bool = True,
    *,
    is_labels: bool = False,
) -> tuple[ClassMap, list[str]]:
    """Return the map with no-data in place of the codes that mean "no class", and notes.

    Args:
        class_map: A map as `open_map` returns it.
        entries: The config's legend. A code in it is a class, unless its name is "no-data".
        reference: The classes that the map will be compared with. They are classes here too.
        has_codes: Whether the codes of `reference` were stated, and not only made up.
        is_labels: Whether the raster holds labels, where 0 is customary for unlabelled land.

    Raises:
        InputError: If nothing shows whether 0 is a class.
    """
    classes = class_map.info.legend.classes
    compared = reference.classes if reference else ()
    compared_names = {name_key(land.name) for land in compared}
    compared_has_zero = has_codes and any(land.code == 0 for land in compared)

    declared = []
    inferred = []
    for land in classes:
        name = _configured_name(land, entries)
        if name is not None:
            if _NO_DATA_NAME.fullmatch(name):
                declared.append(land)
        elif name_key(land.name) in compared_names or (land.code == 0 and compared_has_zero):
            continue
        elif _is_background(land, class_map, is_labels):
            inferred.append(land)

    notes = list(class_map.notes)
    kept = [land for land in classes if land not in declared + inferred]
    if not kept or len(kept) == len(classes):
        return class_map, notes
    if inferred:
        codes = listed([str(land.code) for land in inferred])
        setting = Option(f"legend.{inferred[0].code}.name", "NAME")
        notes.append(
            Message(
                f"The value {codes} of {Path(class_map.name).name} was taken as no-data. "
                f"If it is a class, name it with {setting}."
            )
        )
    indices = [kept.index(land) if land in kept else -1 for land in classes]
    return class_map.with_legend(Legend(tuple(kept)), indices), notes


def certain_classes(class_map: ClassMap) -> Legend:
    """Return the classes that the map's metadata and codes alone show to be classes."""
    certain = []
    for land in class_map.info.legend.classes:
        if land.name == "0":
            is_certain = _zero_is_class(class_map)
        else:
            is_certain = not _is_background(land, class_map, is_labels=False)
        if is_certain:
            certain.append(land)
    return Legend(tuple(certain))


def class_entries(entries: Entries) -> dict[str, LegendEntry]:
    """Return the config's legend without the entries that declare a code to be no-data."""
    return {
        key: entry
        for key, entry in entries.items()
        if not (key.isdecimal() and _NO_DATA_NAME.fullmatch(tidy(entry.name or "")))
    }


def _configured_name(land: LandClass, entries: Entries) -> str | None:
    """Return the config's name for a code: None if it has no entry, and empty if no name."""
    if str(land.code) in entries:
        return tidy(entries[str(land.code)].name or "")
    for key, entry in entries.items():
        if entry.code == land.code and not key.isdecimal():
            return tidy(entry.name or key)
    return None


def _is_background(land: LandClass, class_map: ClassMap, is_labels: bool) -> bool:
    """Judge a class by the file alone."""
    classes = class_map.info.legend.classes
    if class_map.info.provenance:  # our own maps have only real classes
        return False
    if land.name != "0":
        if len(classes) == 2 and not is_labels and _OTHER_GROUND_NAME.fullmatch(land.name):
            return False
        return bool(_NO_CLASS_NAME.fullmatch(land.name))
    if is_labels:
        return not class_map.marks_nodata
    if _zero_is_class(class_map):
        return False
    others_are_named = all(is_named(other) for other in classes if other != land)
    if others_are_named or _zero_only_surrounds(class_map.uncropped or class_map):
        return True
    raise InputError(
        f"{class_map.name} has no no-data value, and holds 0 among its other classes, so 0 may "
        f"be a class or no-data. Name the class, as in {Option('legend.0.name', 'water')}, or "
        f"give {Option('legend.0.name', 'no-data')}."
    )


def _zero_is_class(class_map: ClassMap) -> bool:
    """Whether no-data is marked in another way, or the map is of one class and "all the rest"."""
    return class_map.marks_nodata or len(class_map.info.legend.classes) <= 2


def _zero_only_surrounds(class_map: ClassMap) -> bool:
    """Whether code 0 reaches the map's edge and no patch of it is enclosed, as with a collar."""
    from scipy import ndimage

    whole = class_map.info.grid.window
    reaches_edge = False
    for tile in tiles_of(whole):
        # Code 0 is first in the legend. The margin shows whether a patch leaves the tile.
        classes = class_map.read(tile.pad(1))
        is_zero = classes == 0
        if not is_zero.any():
            continue
        is_outside = classes < 0
        # With a frame around the window, all that reaches its edge is one patch.
        framed = np.pad(is_zero | is_outside, 1, constant_values=True)
        _, patches = ndimage.label(framed, structure=np.ones((3, 3)))
        if patches > 1:
            return False
        on_rim = np.ones(tile.shape, bool)
        on_rim[tile.intersect(whole.pad(-1)).within(tile)] = False
        reaches_edge |= bool(is_zero[1:-1, 1:-1][on_rim].any())
    return reaches_edge
