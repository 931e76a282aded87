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
    legend: Legend
    indices: np.ndarray  # where each found class stands in the legend
    has_codes: bool
    warnings: list[str]


def found_in(legend: Legend) -> list[FoundClass]:
    """The classes of a raster. One that is called by its code has no name."""
    return [
        FoundClass(code, None if name == str(code) else name, colour)
        for code, name, colour in legend.classes
    ]


def build_legend(
    found: Sequence[FoundClass], entries: Mapping[str, LegendEntry], title: str
) -> BuiltLegend:
    """Classes that get no code from the file or the config take the free ones from 1 up, in the order given."""
    keys = [_entry_for(land, entries) for land in found]
    known = [
        land if key is None else _configured(land, key, entries[key])
        for land, key in zip(found, keys, strict=True)
    ]
    if outside := [
        land.code for land in known if land.code is not None and not 0 <= land.code <= MAX_CODE
    ]:
        raise InputError(
            f"The class code {outside[0]} in {title} is not between 0 and {MAX_CODE:,}. "
            "Recode it, or empty those cells if it means no class."
        )
    reserved = {land.code for land in known} | {
        _entry_code(key, entry) for key, entry in entries.items()
    }
    free = (code for code in itertools.count(1) if code not in reserved)
    codes = [next(free) if land.code is None else land.code for land in known]
    names = [land.name or str(code) for land, code in zip(known, codes, strict=True)]
    for what, values in (("code", codes), ("name", [name_key(name) for name in names])):
        for value in values:
            sharing = [
                land.name or land.code
                for land, own in zip(found, values, strict=True)
                if own == value
            ]
            if len(sharing) > 1 and any(keys):
                raise ConfigError(
                    f"The config's legend leaves the classes {listed(sharing)} with one {what}, {value!r}. "
                    f"Give each its own {what}."
                )

    order = np.argsort(codes)
    fixed = [land.colour for land in known if land.colour]
    spare = iter(default_colours([names[at] for at in order if not known[at].colour], fixed))
    legend = Legend(
        tuple(LandClass(codes[at], names[at], known[at].colour or next(spare)) for at in order)
    )
    unused = [key for key in entries if key not in keys]
    warnings = (
        [f"The config's legend has {listed(unused)}, but {title} has no such class."]
        if unused
        else []
    )
    return BuiltLegend(
        legend, np.argsort(order), all(land.code is not None for land in known), warnings
    )


def _entry_code(key: str, entry: LegendEntry) -> int | None:
    return int(key) if entry.code is None and key.isdecimal() else entry.code


def _entry_for(land: FoundClass, entries: Mapping[str, LegendEntry]) -> str | None:
    """The key of the class's legend entry: its name or code, or else that of an entry holding the name or code."""
    own = {name_key(part) for part in (land.code, land.name) if part is not None}
    keys = [key for key in entries if name_key(key) in own] or [
        key
        for key, entry in entries.items()
        if (land.name is None and not key.isdecimal() and entry.code == land.code)
        or (land.code is None and entry.name and name_key(entry.name) in own)
    ]
    if len(keys) > 1:
        raise ConfigError(
            f"The legend entries {listed(keys)} are for the same class. Join them into one."
        )
    return keys[0] if keys else None


def _configured(land: FoundClass, key: str, entry: LegendEntry) -> FoundClass:
    code = _entry_code(key, entry)
    name = tidy(entry.name or land.name or ("" if key.isdecimal() else key))
    # A class that was only a number until now takes the colour that suits its new name.
    colour = entry.colour or (land.colour if land.name or not name else None)
    return FoundClass(land.code if code is None else code, name, colour and colour.lower())
