"""Class maps on one grid and with one legend, so that they can be cross-tabulated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from landcover.assessment.class_pairing import is_named, pair_classes
from landcover.changes.pair import NoCommonGroundError, Pair
from landcover.changes.registration import Shift, checked_shift
from landcover.core.grid import Window
from landcover.core.legend import MAX_CLASSES, MAX_MAP_CLASSES, Legend
from landcover.core.names import listed, name_key
from landcover.core.scene import Pixels, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.maps.class_map import ClassMap

# In a class map, at least this share of the pixels equal their neighbour. In an image, fewer do.
_LEAST_EQUAL_SHARE = 0.4


class MapSeries(NamedTuple):
    """Class maps that all lie on the first one's grid, and have the same legend."""

    maps: list[ClassMap]
    shifts: list[Shift | None]  # of each later map against the first; None if not measured
    warnings: list[str]  # on how the classes were paired

    @classmethod
    def of(cls, maps: Sequence[ClassMap]) -> MapSeries:
        """Put maps on one grid, and pair their classes by name or else by code."""
        for class_map in maps:
            _refuse_image_band(class_map)
        first = maps[0]
        legend = first.info.legend
        indices = [np.arange(len(legend.classes))]  # of each map's classes in the common legend
        readers = [first.read]
        shifts = []
        for later in maps[1:]:
            pair = Pair.of(_as_scene(first), _as_scene(later), nearest=True)
            try:
                shifts.append(checked_shift(pair))
            except NoCommonGroundError:  # Other dates may still share its ground.
                shifts.append(None)
            readers.append(partial(_read_classes, pair.after))
            legend, later_indices = _common_legend(legend, first.name, later)
            indices.append(later_indices)

        aligned = []
        for class_map, read, class_indices in zip(maps, readers, indices, strict=True):
            info = replace(first.info, trained=class_map.info.trained)
            on_grid = replace(first, name=class_map.name, info=info, read=read)
            aligned.append(on_grid.with_legend(legend, class_indices))
        return cls(aligned, shifts, _unpaired_warnings(legend, indices))


def _read_classes(scene: Scene, window: Window) -> np.ndarray:
    pixels = scene.read(window)
    return np.where(pixels.valid, pixels.values[0], -1).astype(np.int16)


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


def _common_legend(earlier: Legend, first_name: str, after: ClassMap) -> tuple[Legend, np.ndarray]:
    """Add a map's classes to those of the maps before it. Also return the index of each."""
    later = after.info.legend
    pairing = pair_classes(earlier, later, has_codes=True, key=name_key)
    only_later = pairing.classes[len(earlier.classes) :]
    names_clash = any(is_named(first) and is_named(second) for first, second in pairing.by_code)
    if names_clash or len(only_later) == len(later.classes):
        raise InputError(
            f"{first_name} ({listed(earlier.names)}) and {after.name} ({listed(later.names)}) "
            "have no class in common. Give the same class the same name in both, with "
            "`landcover refine --merge`."
        )
    if len(pairing.classes) > MAX_MAP_CLASSES:
        raise InputError(
            f"{first_name} and {after.name} have {len(pairing.classes)} classes together, past "
            f"the limit of {MAX_MAP_CLASSES}. Merge some with `landcover refine --merge`."
        )
    return Legend(tuple(pairing.classes)), pairing.indices


def _unpaired_warnings(legend: Legend, indices: list[np.ndarray]) -> list[str]:
    unpaired = [
        name
        for index, name in enumerate(legend.names)
        if not all(index in class_indices for class_indices in indices)
    ]
    if not unpaired:
        return []
    which = "Only one of the maps has" if len(indices) == 2 else "Not every map has"
    return [f"{which} {listed(unpaired)}, so all such ground counts as changed."]
