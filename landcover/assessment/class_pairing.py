"""Pairing the classes of a reference with those of a map."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from landcover.core.legend import LandClass, Legend


class ClassPair(NamedTuple):
    reference: LandClass
    mapped: LandClass


class ClassPairing(NamedTuple):
    """Which class of the map each class of the reference is."""

    classes: list[LandClass]  # the map's, then those that only the reference has
    indices: np.ndarray  # where each class of the reference stands among them
    by_code: list[ClassPair]  # pairs that share a code, although their names differ


def pair_classes(
    mapped: Legend, reference: Legend, has_codes: bool, key: Callable[[str], str]
) -> ClassPairing:
    """Pair classes by their names, which are compared through `key`.

    Codes decide for a class that has no name, or when the two legends share no name at all.
    `has_codes` says whether the reference's codes come from its file.
    """
    index_of_name = {
        key(land.name): index for index, land in enumerate(mapped.classes) if is_named(land)
    }
    index_of_code = {str(land.code): index for index, land in enumerate(mapped.classes)}
    shares_names = any(key(land.name) in index_of_name for land in reference.classes)
    classes = list(mapped.classes)
    indices = np.zeros(len(reference.classes), np.intp)
    by_code = []
    for position, land in enumerate(reference.classes):
        index = index_of_name.get(key(land.name))
        # In a field of text, a class may have been typed as its code.
        has_name = not land.name.isdecimal()
        code = str(land.code) if has_codes and has_name else land.name
        if index is None and code in index_of_code:
            candidate = mapped.classes[index_of_code[code]]
            names_decide = shares_names and has_name and is_named(candidate)
            if not names_decide:
                index = index_of_code[code]
                if land.name != candidate.name:
                    by_code.append(ClassPair(land, candidate))
        if index is None:
            index = len(classes)
            classes.append(land)
        elif has_name and not is_named(classes[index]):
            classes[index] = classes[index]._replace(name=land.name)
        indices[position] = index
    return ClassPairing(classes, indices, by_code)


def follow_merges(pairing: ClassPairing, former: Mapping[LandClass, int]) -> ClassPairing:
    """Redirect a pairing from classes that `refine` has merged to the classes that they became.

    The paired legend began with the `former` classes, and `former` gives each one's present index.
    """
    classes = pairing.classes[len(former) :]
    present_index = np.array([*former.values(), *range(len(classes))], np.intp)
    return ClassPairing(classes, present_index[pairing.indices], pairing.by_code)


def is_named(land: LandClass) -> bool:
    """Whether a class has a name other than its code."""
    return land.name != str(land.code)
