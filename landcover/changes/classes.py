"""The classes of every date. The maps differ only where the ground changed.

The first date is mapped as by `classify`. Later dates are classified only where they changed, by
the spectrum alone, since the surroundings of a new clearing are still forest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.changes.comparisons import present_dates
from landcover.changes.dated_labels import DatedLabels
from landcover.changes.detection import NEIGHBOUR_REACH, Step
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.scene import Scene
from landcover.features import Objects
from landcover.learning.classifier import Classifier
from landcover.mapping import smoothing
from landcover.mapping.classify_tile import classify_tile
from landcover.model import Model
from landcover.segmentation import Segmenter

_SMOOTHING = 1.5  # pixels, among changed objects alone


class SpectralClassifier(NamedTuple):
    """Classifies one date's objects by their mean spectra."""

    classifier: Classifier
    lanes: list[int]  # of the date's bands
    segmenter: Segmenter

    def probabilities(self, spectra: np.ndarray) -> np.ndarray:
        """Return the (n, classes) probabilities of (n, LANES) spectra."""
        return self.classifier.probabilities(np.ascontiguousarray(spectra[:, self.lanes]))

    def classify(self, patch: Patch, labels: np.ndarray, window: Window) -> np.ndarray:
        """Return the class of each object in `labels`, smoothed among those objects."""
        objects = Objects(patch, labels, {})
        smoothed = smoothing.smooth(
            self.probabilities(objects.means),
            objects.centres + np.array([window.top, window.left]),
            smoothing.colours_of(objects, self.segmenter),
            objects.sizes,
            _SMOOTHING,
        )
        return smoothed.argmax(axis=1)


@dataclass(frozen=True, eq=False)
class DateClassifiers:
    """All that it takes to map every date."""

    first_scene: Scene  # as `model` has prepared it
    model: Model  # of the first date
    spectral: list[SpectralClassifier | None]  # None for a date with samples of under two classes
    labels: DatedLabels
    striped: list[bool]  # as in `Comparisons`

    def classify(
        self,
        tile: Window,
        around: Window,
        patches: Sequence[Patch],
        steps: Sequence[Step],
        mapped: np.ndarray,
    ) -> np.ndarray:
        """Return a tile's (dates, rows, cols) classes, which are -1 where it is not `mapped`.

        `patches` and `steps` cover the window `around` it.
        """
        if not mapped.any():
            return np.full((len(patches), *tile.shape), -1, np.int16)
        classes = np.full((len(patches), *around.shape), -1, np.int16)
        # A stripe may take its classes from a neighbour outside the tile.
        window = tile.pad(NEIGHBOUR_REACH) if any(self.striped) else tile
        first_map = classify_tile(self.first_scene, self.model, window, fill_gaps=self.striped[0])
        classes[0][window.within(around)] = first_map.classes
        by_pixel = classes.reshape(len(classes), -1)
        was_seen = patches[0].valid.copy()
        for step in steps:
            patch = patches[step.date]
            # A stripe that has no class yet shares the past of its neighbours.
            lacking = by_pixel[0, step.gaps] < 0
            by_pixel[:, step.gaps[lacking]] = by_pixel[:, step.neighbours[lacking]]
            classes[step.date] = classes[step.date - 1]
            spectral = self.spectral[step.date]
            if spectral is None:
                continue
            self._reclassify(classes, step, spectral, patch, around)

            # Ground that no earlier date shows gets its class now, for those dates too.
            is_new = patch.valid & ~was_seen & (classes[0] < 0)
            if len(steps) > 1 and is_new.any():
                labels = spectral.segmenter(patch._replace(valid=is_new))
                new_classes = spectral.classify(patch, labels, around)
                classes[: step.date + 1, is_new] = new_classes[labels[is_new]]
            was_seen |= patch.valid
        rows, cols = tile.within(around)
        classes = classes[:, rows, cols]
        return np.where(mapped & (classes[0] >= 0), classes, np.int16(-1))

    def _reclassify(
        self,
        classes: np.ndarray,
        step: Step,
        spectral: SpectralClassifier,
        patch: Patch,
        around: Window,
    ) -> None:
        """Give the changed objects of a date their new class, in place."""
        objects = step.objects
        if not len(objects.baselines):
            return
        new_classes = spectral.classify(patch, objects.labels, around)

        # A road that the first map missed must not pass for new. So an object keeps its class if
        # its earlier spectrum, judged in the same way, already had the new one.
        is_new = np.ones(len(new_classes), bool)
        for baseline in present_dates(objects.baselines):
            earlier = self.spectral[baseline]
            if earlier:
                chosen = objects.baselines == baseline
                old_classes = earlier.probabilities(objects.before[chosen]).argmax(axis=1)
                is_new[chosen] = old_classes != new_classes[chosen]

        labels = objects.labels.ravel().copy()
        labels[step.gaps] = labels[step.neighbours]
        pixels = np.flatnonzero(labels >= 0)
        members = labels[pixels]
        today = classes[step.date].reshape(-1)
        pixel_classes = np.where(is_new[members], new_classes[members], today[pixels])
        # Ground that looks as it first did gets its first class back, whatever `spectral` says.
        today[pixels] = np.where(
            objects.has_returned[members], classes[0].take(pixels), pixel_classes
        )
