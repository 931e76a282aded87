"""Making a legend from the classes in a label file and the entries in the config."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from landcover.config.sections import LegendEntry
from landcover.core.legend import MAX_CODE, LandClass, Legend, default_colours
from landcover.core.names import listed, name_key, tidy
from landcover.errors import ConfigError, InputError


class FoundClass(NamedTuple):
    """What is known of a class: at least its code or its name."""

    code: int | None
    name: str | None
    colour: str | None = None


class BuiltLegend(NamedTuple):
    """A legend, and how the classes of the file relate to it."""

    legend: Legend
    indices: np.ndarray  # where each found class stands in the legend
    has_codes: bool  # whether the file or the config gave every class its code
    warnings: list[str]


def found_in(legend: Legend) -> list[FoundClass]:
    """Return the classes of a raster. A class that is called by its code has no name."""
    return [
        FoundClass(code, None if name == str(code) else name, colour)
        for code, name, colour in legend.classes
    ]


def build_legend(
    found: Sequence[FoundClass], entries: Mapping[str, LegendEntry], title: str
) -> BuiltLegend:
    """Return the legend of the classes in a file, with the config's `entries` applied.

    Classes that get no code from either take the free codes from 1 up, in the order given.
    """
    keys = [_entry_for(land_class, entries) for land_class in found]
    classes = [
        land_class if key is None else _configured(land_class, key, entries[key])
        for land_class, key in zip(found, keys, strict=True)
    ]
    codes = _codes(classes, entries, title)
    names = [land_class.name or str(code) for land_class, code in zip(classes, codes, strict=True)]
    if any(keys):
        _check_unique(found, codes, "code")
        _check_unique(found, [name_key(name) for name in names], "name")

    order = np.argsort(codes)
    given_colours = [land_class.colour for land_class in classes if land_class.colour]
    uncoloured = [names[index] for index in order if not classes[index].colour]
    new_colours = iter(default_colours(uncoloured, given_colours))
    legend_classes = [
        LandClass(codes[index], names[index], classes[index].colour or next(new_colours))
        for index in order
    ]
    warnings = []
    unused = [key for key in entries if key not in keys]
    if unused:
        warnings.append(f"The config's legend has {listed(unused)}, but {title} has no such class.")
    return BuiltLegend(
        legend=Legend(tuple(legend_classes)),
        indices=np.argsort(order),
        has_codes=all(land_class.code is not None for land_class in classes),
        warnings=warnings,
    )


def _codes(classes: list[FoundClass], entries: Mapping[str, LegendEntry], title: str) -> list[int]:
    given = [land_class.code for land_class in classes]
    for code in given:
        if code is not None and not 0 <= code <= MAX_CODE:
            raise InputError(
                f"The class code {code} in {title} is not between 0 and {MAX_CODE:,}. "
                "Recode it, or empty those cells if it means no class."
            )
    taken = {*given, *(_entry_code(key, entry) for key, entry in entries.items())}
    free = (code for code in itertools.count(1) if code not in taken)
    return [next(free) if code is None else code for code in given]


def _check_unique(found: Sequence[FoundClass], values: Sequence[int | str], what: str) -> None:
    for value in values:
        sharing = [
            land_class.name or land_class.code
            for land_class, other in zip(found, values, strict=True)
            if other == value
        ]
        if len(sharing) > 1:
            raise ConfigError(
                f"The config's legend leaves the classes {listed(sharing)} with one {what}, "
                f"{value!r}. Give each its own {what}."
            )


def _entry_code(key: str, entry: LegendEntry) -> int | None:
    return int(key) if entry.code is None and key.isdecimal() else entry.code


def _entry_for(land_class: FoundClass, entries: Mapping[str, LegendEntry]) -> str | None:
    """Return the key of a class's entry in the config, if it has one.

    The key is the class's name or code, or else the entry holds that name or code.
    """
    known_as = {name_key(part) for part in (land_class.code, land_class.name) if part is not None}

    def holds_class(key: str, entry: LegendEntry) -> bool:
        if land_class.name is None:
            return not key.isdecimal() and entry.code == land_class.code
        return land_class.code is None and bool(entry.name) and name_key(entry.name) in known_as

    keys = [key for key in entries if name_key(key) in known_as]
    if not keys:
        keys = [key for key, entry in entries.items() if holds_class(key, entry)]
    if len(keys) > 1:
        raise ConfigError(
            f"The legend entries {listed(keys)} are for the same class. Join them into one."
        )
    return keys[0] if keys else None


def _configured(land_class: FoundClass, key: str, entry: LegendEntry) -> FoundClass:
    code = _entry_code(key, entry)
    if code is None:
        code = land_class.code
    name_in_key = "" if key.isdecimal() else key
    name = tidy(entry.name or land_class.name or name_in_key)
    colour = entry.colour or land_class.colour
    if name and not land_class.name:
        # A class that was only a number until now takes the colour that suits its new name.
        colour = entry.colour
    return FoundClass(code, name, colour.lower() if colour else None)
