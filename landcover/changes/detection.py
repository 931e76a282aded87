"""Finding the objects that changed more than season, haze and sensor explain."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from landcover.changes.no_change import NoChangeModel
from landcover.changes.pair import Pair
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.legend import LandClass, Legend
from landcover.core.patch import Patch
from landcover.errors import InputError
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.segmentation import Segmenter, calibrate

UNCHANGED = LandClass(1, "unchanged", "#e6e6e6")
CHANGED = LandClass(2, "changed", "#d7301f")

_WINDOW_SIDE = 96  # pixels
_SAMPLED_WINDOWS = 120
_CALIBRATION_WINDOWS = 10  # of those, for the segmenters
_FITTED_PIXELS = 50_000
_FEWEST_PIXELS = 200
# The weights of a pixel and of each neighbour in a Gaussian blur of about 0.7 pixels.
_BLUR_MIDDLE = np.float32(0.58)
_BLUR_SIDE = np.float32(0.21)
# Distances are capped at this multiple of the limit of unchanged ground. Otherwise the blur would
# carry a strong change on to the ground beside it.
_CEILING = 2.4


@dataclass(frozen=True)
class Detector:
    """Tells changed objects from unchanged ones.

    It is fitted on a sample before the first tile, so a pixel gets the same answer in any tile.
    """

    no_change: NoChangeModel
    before_segmenter: Segmenter
    after_segmenter: Segmenter
    ceiling: float  # of a pixel's distance from `no_change`
    threshold: float  # an object has changed if its mean departure is above this

    @classmethod
    def fit(cls, pair: Pair, config: Config) -> Detector:
        """Learn from random windows what unchanged ground looks like on both dates."""
        sample = list(islice(pair.sample(_WINDOW_SIDE, config.seed), _SAMPLED_WINDOWS))
        before_patches = [before for before, _ in sample]
        after_patches = [after for _, after in sample]
        pixels = sum(int(patch.valid.sum()) for patch in before_patches)
        if pixels < _FEWEST_PIXELS:
            raise InputError(
                f"{pair.before.name} and {pair.after.name} have {pixels} valid pixels in common, "
                f"and it takes {_FEWEST_PIXELS} to learn how the dates relate. "
                "Give larger scenes, or dates with less cloud."
            )
        step = math.ceil(pixels / _FITTED_PIXELS)
        before_spectra = _every_nth_spectrum(before_patches, step)
        after_spectra = _every_nth_spectrum(after_patches, step)
        no_change = NoChangeModel.fit(before_spectra, after_spectra, config.seed)
        distances = no_change.distances(before_spectra[None], after_spectra[None])

        settings: dict[str, Any] = config.segmentation.model_dump() | {"method": "multiresolution"}
        detector = cls(
            no_change,
            before_segmenter=calibrate(before_patches[:_CALIBRATION_WINDOWS], **settings),
            after_segmenter=calibrate(after_patches[:_CALIBRATION_WINDOWS], **settings),
            ceiling=_CEILING * no_change.limit(distances),
            threshold=np.inf,
        )
        departures = [detector._departures(before, after)[before.valid] for before, after in sample]
        return replace(detector, threshold=no_change.limit(np.concatenate(departures)))

    def changed(self, before: Patch, after: Patch) -> np.ndarray:
        """Return (rows, cols) int16: 1 on changed objects, 0 on others and -1 on no-data."""
        if not before.valid.any():
            return np.full(before.valid.shape, -1, np.int16)
        objects = self._objects(before, after) + 1  # so that no-data is object 0
        excess = self._departures(before, after) - self.threshold
        is_changed = np.bincount(objects.ravel(), weights=excess.ravel()) > 0
        return np.append(-1, is_changed[1:]).astype(np.int16).take(objects)

    def map(self, pair: Pair) -> ClassMap:
        """Return the map of unchanged and changed ground, which is worked out as it is read."""

        def read(window: Window) -> np.ndarray:
            around = window.pad(3 * self.before_segmenter.max_side)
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
        """Segment both dates together, so that an edge in either date separates objects."""
        first = self.before_segmenter
        second = self.after_segmenter
        joint = replace(
            first, gains=first.gains + second.gains, scale=(first.scale + second.scale) / 2
        )
        return joint(before._replace(blocks=(before.spectra, after.spectra)))

    def _departures(self, before: Patch, after: Patch) -> np.ndarray:
        """Return each pixel's distance from no change, lightly blurred over the valid ground."""
        distances = self.no_change.distances(before.spectra, after.spectra)
        distances = distances / self.no_change.edge_tolerance(before, after)
        distances = np.minimum(distances, np.float32(self.ceiling))
        weights = before.valid.astype(np.float32)
        return _blur(distances * weights) / np.maximum(_blur(weights), np.float32(1e-6))


def _every_nth_spectrum(patches: list[Patch], step: int) -> np.ndarray:
    return np.concatenate([patch.spectra[patch.valid][::step] for patch in patches])


def _blur(image: np.ndarray) -> np.ndarray:
    padded = np.pad(image, 1)
    vertical = _BLUR_MIDDLE * padded[1:-1] + _BLUR_SIDE * (padded[:-2] + padded[2:])
    return _BLUR_MIDDLE * vertical[:, 1:-1] + _BLUR_SIDE * (vertical[:, :-2] + vertical[:, 2:])
