"""Two class maps on one grid and with one legend, so that they can be cross-tabulated."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from landcover.assessment.class_pairing import is_named, pair_classes
from landcover.changes.pair import Pair
from landcover.changes.registration import Shift, checked_shift
from landcover.core.grid import Window
from landcover.core.legend import MAX_CLASSES, MAX_MAP_CLASSES, Legend
from landcover.core.names import listed, name_key
from landcover.core.scene import Pixels, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.maps.class_map import ClassMap

# Of pixels that equal their neighbour. An image has fewer, and a map has more.
_LEAST_EQUAL_SHARE = 0.4


class MapPair(NamedTuple):
    """Both maps lie on the first one's grid, and have the same legend."""

    before: ClassMap
    after: ClassMap
    shift: Shift | None  # None if it could not be measured
    warnings: list[str]  # on how the classes were paired


def pair_maps(before: ClassMap, after: ClassMap) -> MapPair:
    """Put two maps on one grid, and pair their classes by name or else by code."""
    _refuse_image_band(before)
    _refuse_image_band(after)
    aligned = Pair.of(_as_scene(before), _as_scene(after), nearest=True)
    shift = checked_shift(aligned)
    legend, after_indices, warnings = _common_legend(before, after)

    def read_after(window: Window) -> np.ndarray:
        pixels = aligned.after.read(window)
        return np.where(pixels.status == 0, pixels.values[0], -1).astype(np.int16)

    first = replace(before, info=replace(before.info, legend=legend))
    second = replace(before, info=replace(before.info, trained=after.info.trained), read=read_after)
    return MapPair(first, second.with_legend(legend, after_indices), shift, warnings)


def _refuse_image_band(class_map: ClassMap) -> None:
    """Refuse one band of an 8-bit image, which has few enough values to pass for a map."""
    classes = class_map.info.legend.classes
    if len(classes) <= MAX_CLASSES or any(map(is_named, classes)):
        return
    equal = 0
    compared = 0
    for tile in tiles_of(class_map.info.grid.window):
        indices = class_map.read(tile)
        left = indices[:, :-1]
        equal += int(np.count_nonzero((left >= 0) & (left == indices[:, 1:])))
        compared += int(np.count_nonzero(left >= 0))
    if equal < _LEAST_EQUAL_SHARE * compared:
        raise InputError(
            f"{class_map.name} has {len(classes)} values that vary from pixel to pixel, so it is "
            "one band of an image and not a class map. Give each date with all of its bands."
        )


def _as_scene(class_map: ClassMap) -> Scene:
    """Return the map's legend indices as a band, so that it can be aligned like a scene."""

    def read(window: Window) -> Pixels:
        classes = class_map.read(window)
        return Pixels(classes.clip(0).astype(np.float32)[None], (classes < 0).view(np.uint8))

    return Scene(class_map.name, class_map.info.grid, ("red",), read, area=class_map.area)


def _common_legend(before: ClassMap, after: ClassMap) -> tuple[Legend, np.ndarray, list[str]]:
    """Return the classes of both maps, the index there of each later class, and warnings."""
    earlier = before.info.legend
    later = after.info.legend
    pairing = pair_classes(earlier, later, True, name_key)
    only_later = pairing.classes[len(earlier.classes) :]
    names_clash = any(is_named(first) and is_named(second) for first, second in pairing.by_code)
    if names_clash or len(only_later) == len(later.classes):
        raise InputError(
            f"{before.name} ({listed(earlier.names)}) and {after.name} ({listed(later.names)}) "
            "have no class in common. Give the same class the same name in both, with "
            "`landcover refine --merge`."
        )
    if len(pairing.classes) > MAX_MAP_CLASSES:
        raise InputError(
            f"{before.name} and {after.name} have {len(pairing.classes)} classes together, past "
            f"the limit of {MAX_MAP_CLASSES}. Merge some with `landcover refine --merge`."
        )
    unpaired = [
        land.name
        for index, land in enumerate(pairing.classes)
        if index not in pairing.indices or land in only_later
    ]
    warnings = []
    if unpaired:
        warnings.append(
            f"Only one of the maps has {listed(unpaired)}, so all such ground counts as changed."
        )
    return Legend(tuple(pairing.classes)), pairing.indices, warnings
