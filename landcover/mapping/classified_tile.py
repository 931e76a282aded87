"""What `classify_tile` makes, and every output of a map is made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Window
from landcover.core.sinks import MapTile
from landcover.core.stripes import MAX_GAP
from landcover.learning.temperature import TemperatureScaling
from landcover.mapping import smoothing

# The values of `ClassifiedTile.filled`. The less is known of a pixel, the higher its value.
FROM_DATE = 1
ACROSS_GAP = 2

# A pixel's probabilities are whole multiples of 1 / _STEPS, which float32 adds up exactly.
_STEPS = 2**14


class ClassifiedObjects(NamedTuple):
    """The objects of a tile and of its halo."""

    window: Window  # the tile with its halo
    labels: np.ndarray  # (rows, cols) over `window`: each pixel's object, or -1
    features: np.ndarray  # (objects, features): those that the model's search chose
    probabilities: np.ndarray  # (objects, classes), in the legend's order; not calibrated
    familiarity: np.ndarray  # (objects,): 1 for a spectrum like those in training, else less
    brightness: np.ndarray  # (objects,): the mean of the band with the shortest waves
    temperature_scaling: TemperatureScaling | None = None  # the model's

    def calibrated(self, probabilities: np.ndarray) -> np.ndarray:
        """Return (rows, classes) `probabilities` as users get them: calibrated, if the model is."""
        if self.temperature_scaling is None:
            return probabilities
        return self.temperature_scaling(probabilities)


@dataclass(frozen=True, eq=False)
class TileCounts:
    """What a tile adds to the summary of its map. All is counted inside the study area."""

    areas: ClassAreas
    obscured: ClassAreas  # land left without a class, by the reasons of OBSCURED
    objects: int  # whose centres lie in the tile
    stripe_pixels: int
    imaged_pixels: int
    unfamiliar_pixels: int
    filled_pixels: int  # from other dates
    predicted_pixels: int  # that some date or layer of a stack lacks

    def __add__(self, other: TileCounts) -> TileCounts:
        sums = {name: count + getattr(other, name) for name, count in vars(self).items()}
        return TileCounts(**sums)


@dataclass(frozen=True, eq=False)
class ClassifiedTile(MapTile):
    """A tile's classes, with the objects and the probabilities that they come from.

    The probabilities of a pixel are `probabilities[rows[row, col]]`. They are kept by object and
    not by pixel, so an output that does not use them does not pay for them.
    """

    objects: ClassifiedObjects
    rows: np.ndarray  # (rows, cols): each pixel's row in `probabilities`, or -1 if it has no class
    probabilities: np.ndarray  # a row for each object, and then one for each pixel of `gaps`
    gaps: np.ndarray | None  # over `objects.window`: the SLC-off pixels to fill, if any are
    filled: np.ndarray  # uint8 (rows, cols): FROM_DATE, ACROSS_GAP, or 0 for an observed pixel
    counts: TileCounts

    def confidence(self) -> np.ndarray:
        """Return the probability of each pixel's class, times its familiarity.

        The result is float32 (rows, cols), from 0 to 1, and NaN where there is no class.
        """
        probabilities = self.objects.calibrated(self.probabilities)
        winners = probabilities.argmax(axis=1)
        by_row = probabilities[np.arange(len(winners)), winners] * self._familiarity()
        return np.append(by_row, np.nan).astype(np.float32).take(self.rows)

    def pixel_probabilities(self) -> np.ndarray:
        """Return float32 (classes, rows, cols) probabilities, and NaN where there is no class.

        Those of a pixel add up to exactly 1, and that of its class is larger than every other.
        """
        probabilities = self.objects.calibrated(self.probabilities)
        # All are rounded down, with a step to spare. The class gets the rest, which settles a tie.
        steps = np.floor(probabilities * (_STEPS - 1))
        winners = self.probabilities.argmax(axis=1)
        steps[np.arange(len(winners)), winners] += _STEPS - steps.sum(axis=1)
        by_class = np.pad(steps.T / _STEPS, ((0, 0), (0, 1)), constant_values=np.nan)
        return by_class.astype(np.float32, copy=False).take(self.rows, axis=1)

    def _familiarity(self) -> np.ndarray:
        """Return a value for each row. A gap is as familiar as the objects on its sides."""
        of_objects = self.objects.familiarity
        if self.gaps is None:
            return of_objects
        shares = np.column_stack([of_objects, 1 - of_objects])
        of_sides = smoothing.fill_gaps(self.objects.labels, self.gaps, shares, MAX_GAP)
        return np.append(of_objects, of_sides[:, 0] / of_sides.sum(axis=1))
