"""Matching the classes of a reference to those of a map."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from landcover.core.legend import LandClass, Legend


class Matching(NamedTuple):
    classes: list[LandClass]  # the map's, then those that only the reference has
    indices: np.ndarray  # where each class of the reference stands among them
    by_code: list[tuple[LandClass, LandClass]]  # the reference's and the map's, where their names differ


def match_classes(mapped: Legend, reference: Legend, has_codes: bool, key: Callable[[str], str]) -> Matching:
    """Names decide, compared by `key`. Codes decide for a class with no name, or when no name is shared at all."""
    by_name = {key(land.name): at for at, land in enumerate(mapped.classes) if is_named(land)}
    by_code = {str(land.code): at for at, land in enumerate(mapped.classes)}
    shares_names = any(key(land.name) in by_name for land in reference.classes)
    matching = Matching(list(mapped.classes), np.zeros(len(reference.classes), np.intp), [])
    for position, land in enumerate(reference.classes):
        at = by_name.get(key(land.name))
        # In a field of text, a class may have been typed as its code.
        code = str(land.code) if has_codes and not land.name.isdecimal() else land.name
        if at is None and code in by_code:
            ours = mapped.classes[by_code[code]]
            if not (shares_names and is_named(ours) and not land.name.isdecimal()):
                at = by_code[code]
                if land.name != ours.name:
                    matching.by_code.append((land, ours))
        if at is None:
            at = len(matching.classes)
            matching.classes.append(land)
        elif not is_named(matching.classes[at]) and not land.name.isdecimal():
            matching.classes[at] = matching.classes[at]._replace(name=land.name)
        matching.indices[position] = at
    return matching


def is_named(land: LandClass) -> bool:
    return land.name != str(land.code)
