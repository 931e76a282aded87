"""Which objects changed beyond what the relation between the dates explains."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from landcover.changes.pair import Pair
from landcover.changes.relation import Relation
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.legend import LandClass, Legend
from landcover.core.patch import Patch
from landcover.errors import InputError
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.segmentation import Segmenter, calibrate

UNCHANGED, CHANGED = LandClass(1, "unchanged", "#e6e6e6"), LandClass(2, "changed", "#d7301f")

_WINDOW, _WINDOWS, _CALIBRATION_WINDOWS = 96, 120, 10
_FITTED_PIXELS, _FEWEST_PIXELS = 50_000, 200
_BLUR = (
    np.float32(0.58),
    np.float32(0.21),
)  # weights of a pixel and each neighbour: a Gaussian of about 0.7 pixels
_CEILING = 2.4  # times the limit: so that blurring does not carry a strong change on to the ground beside it


@dataclass(frozen=True)
class Detector:
    """Fixed on a sample before the first tile, so that a place gets the same answer in any tile."""

    relation: Relation
    segmenters: tuple[Segmenter, Segmenter]  # of each date alone
    ceiling: float
    threshold: float

    @classmethod
    def fit(cls, pair: Pair, config: Config) -> Detector:
        sample = list(islice(pair.sample(_WINDOW, config.seed), _WINDOWS))
        pixels = sum(int(before.valid.sum()) for before, _ in sample)
        if pixels < _FEWEST_PIXELS:
            raise InputError(
                f"{pair.before.name} and {pair.after.name} have {pixels} valid pixels in common, and it takes "
                f"{_FEWEST_PIXELS} to learn how the dates relate. Give larger scenes, or dates with less cloud."
            )
        dates, step = list(zip(*sample, strict=True)), -(-pixels // _FITTED_PIXELS)
        before, after = (
            np.concatenate([patch.spectra[patch.valid][::step] for patch in date]) for date in dates
        )
        relation = Relation.fit(before, after, config.seed)
        settings: dict[str, Any] = config.segmentation.model_dump() | {"method": "multiresolution"}
        first, second = (calibrate(date[:_CALIBRATION_WINDOWS], **settings) for date in dates)
        ceiling = _CEILING * relation.limit(relation.distances(before[None], after[None]))
        detector = cls(relation, (first, second), ceiling, np.inf)
        departures = np.concatenate(
            [detector._departures(*patches)[patches[0].valid] for patches in sample]
        )
        return replace(detector, threshold=relation.limit(departures))

    def changed(self, before: Patch, after: Patch) -> np.ndarray:
        """1 on changed objects, 0 on others and -1 where either date lacks the ground."""
        if not before.valid.any():
            return np.full(before.valid.shape, -1, np.int16)
        objects = self._objects(before, after) + 1
        excess = np.bincount(
            objects.ravel(), (self._departures(before, after) - self.threshold).ravel()
        )
        return np.append(-1, excess[1:] > 0).astype(np.int16).take(objects)

    def map(self, pair: Pair) -> ClassMap:
        """The map of unchanged and changed ground, worked out as it is read."""

        def read(window: Window) -> np.ndarray:
            around = window.pad(3 * self.segmenters[0].max_side)
            changed = self.changed(*pair.read(around))[window.within(around)]
            return np.where(pair.before.inside(window), changed, np.int16(-1))

        provenance = {
            "before": pair.before.name,
            "after": pair.after.name,
            "threshold": self.threshold,
        }
        info = MapInfo(pair.before.grid, Legend((UNCHANGED, CHANGED)), provenance=provenance)
        return ClassMap("the change map", info, read, pair.before.area)

    def _objects(self, before: Patch, after: Patch) -> np.ndarray:
        """Common to both dates: an edge in either parts them."""
        first, second = self.segmenters
        joint = replace(
            first, gains=first.gains + second.gains, scale=(first.scale + second.scale) / 2
        )
        return joint(before._replace(blocks=(before.spectra, after.spectra)))

    def _departures(self, before: Patch, after: Patch) -> np.ndarray:
        """Each pixel's distance from the relation, lightly blurred over the valid ground."""
        distances = self.relation.distances(
            before.spectra, after.spectra
        ) / self.relation.edge_slack(before, after)
        distances = np.minimum(distances, np.float32(self.ceiling))
        weights = before.valid.astype(np.float32)
        return _blur(distances * weights) / np.maximum(_blur(weights), np.float32(1e-6))


def _blur(image: np.ndarray) -> np.ndarray:
    middle, side = _BLUR
    padded = np.pad(image, 1)
    down = middle * padded[1:-1] + side * (padded[:-2] + padded[2:])
    return middle * down[:, 1:-1] + side * (down[:, :-2] + down[:, 2:])
