"""The strata of a change map: ground where change was likely missed gets one of its own.

Nearly all missed change lies on the little ground that almost passed the threshold. Points there
narrow the interval of a rare change far more than points on plainly unchanged ground.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window
from landcover.core.legend import LandClass, Legend
from landcover.core.sinks import MapTile, Sink
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.companions import Companions
from landcover.io.maps.strength import open_likely_change

# Neyman's allocation gives a stratum points by its area times its standard deviation. That is about
# 0.3 where one point in ten is wrong, and 0.1 on plain ground, where one in a hundred may be.
_DOUBTFUL_WEIGHT = 3
_COLOUR = "#fee090"


class Strata(NamedTuple):
    """A map whose classes are the strata, and the weight of a hectare of each in the allocation."""

    map: ClassMap
    weights: np.ndarray
    warnings: list[str]

    @classmethod
    def of(cls, class_map: ClassMap, workers: int | None) -> Strata:
        """Split the class that holds the unchanged ground, if the map has a strength of change."""
        classes = class_map.info.legend.classes
        by_class = cls(class_map, np.ones(len(classes)), [])
        strength = Companions.of(class_map).strength
        if strength is None:
            return by_class
        is_likely = open_likely_change(strength, class_map.info.grid)
        if is_likely is None:
            warning = (
                f"The strength of change, {strength}, is gone or lies elsewhere, so likely missed "
                "change has no stratum of its own. The intervals will hold, but be wider."
            )
            return by_class._replace(warnings=[warning])

        # After `refine`, the unchanged ground may be in a class of any name.
        counter = _PlainCounter(is_likely, len(classes))
        areas = class_map.scan("Finding likely change", workers, [counter])
        unchanged = int(counter.pixels.argmax())
        if counter.pixels[unchanged] in (0, areas.pixels[unchanged]):
            return by_class

        def read(window: Window) -> np.ndarray:
            strata = class_map.read(window)
            strata[(strata == unchanged) & is_likely(window)] = len(classes)
            return strata

        parent = classes[unchanged]
        missed = LandClass(parent.code, f"{parent.name} (likely missed change)", _COLOUR)
        info = replace(class_map.info, legend=Legend((*classes, missed)))
        weights = np.full(len(classes) + 1, float(_DOUBTFUL_WEIGHT))
        weights[unchanged] = 1
        return cls(replace(class_map, info=info, read=read), weights, [])


class _PlainCounter(Sink):
    """Counts the pixels of each class on which change is not likely."""

    def __init__(self, is_likely: Callable[[Window], np.ndarray], n_classes: int) -> None:
        self._is_likely = is_likely
        self.pixels = np.zeros(n_classes, np.int64)

    def prepare(self, tile: MapTile) -> np.ndarray:
        is_plain = (tile.classes >= 0) & ~self._is_likely(tile.window)
        return np.bincount(tile.classes[is_plain], minlength=len(self.pixels))

    def add(self, pixels: np.ndarray) -> None:
        self.pixels += pixels
