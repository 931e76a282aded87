"""The classes of every date. The maps differ only where the ground changed.

The first date is mapped as by `classify`. Later dates are classified only where they changed, by
the spectrum alone, since the surroundings of a new clearing are still forest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.changes.comparisons import Comparisons, present_dates
from landcover.changes.date_samples import DateSamples, KnownPixels, draw
from landcover.changes.dated_labels import DatedLabels
from landcover.changes.detection import Step
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import BandLayout, Patch
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.features import Objects, catalogue
from landcover.learning.classifier import Classifier
from landcover.mapping import smoothing
from landcover.mapping.classify_tile import classify_tile
from landcover.model import Model
from landcover.segmentation import Segmenter
from landcover.training.fitting import Learner
from landcover.training.recipe import Recipe

_SMOOTHING = 1.5  # pixels, among changed objects alone
_FEWEST_SAMPLES = 30  # of a class
_TOP_UP_WINDOWS = 16  # at random, and as many again around the labels of scarce classes
_TOP_UP_REACH = 32  # pixels around such a label
# Only the SVM on the band means is kept, so little is spent on the ensemble's other members.
_SPECTRAL_SETTINGS = {
    "search": {"enabled": False},
    "svm": {
        "cost": [3.0],
        "gamma": [1.5],
        "means_share": 0.5,
        "trees_share": 0.0,
        "rare_boost": 0.0,
    },
}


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
        core = tile.within(around)
        classes = np.full((len(patches), *around.shape), -1, np.int16)
        fill_gaps = len(patches) > 2
        classes[0][core] = classify_tile(self.first_scene, self.model, tile, fill_gaps).classes
        unclassified = ~patches[0].valid
        unclassified[core] = classes[0][core] < 0
        for step in steps:
            patch = patches[step.date]
            classes[step.date] = classes[step.date - 1]
            spectral = self.spectral[step.date]
            if spectral is None:
                continue
            self._reclassify(classes, step, patch, around)

            # Ground that no earlier date shows gets its class now, for those dates too.
            is_new = unclassified & patch.valid
            if (is_new[core] & mapped).any():
                labels = spectral.segmenter(patch._replace(valid=is_new))
                new_classes = spectral.classify(patch, labels, around)[labels[is_new]]
                so_far = classes[: step.date + 1, is_new]
                classes[: step.date + 1, is_new] = np.where(so_far < 0, new_classes, so_far)
            unclassified &= ~is_new
        classes = classes[:, core[0], core[1]]
        return np.where(mapped & (classes[0] >= 0), classes, np.int16(-1))

    def _reclassify(self, classes: np.ndarray, step: Step, patch: Patch, around: Window) -> None:
        """Give the changed objects of a date their new class, in place."""
        objects = step.objects
        spectral = self.spectral[step.date]
        if spectral is None or not len(objects.baselines):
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
        # Ground that looks as it first did gets its first class back, and not a second opinion.
        today[pixels] = np.where(
            objects.has_returned[members], classes[0].take(pixels), pixel_classes
        )


def train_dates(
    scenes: Sequence[Scene],
    first_scene: Scene,
    model: Model,
    labels: DatedLabels,
    samples: DateSamples,
    comparisons: Comparisons,
    config: Config,
) -> DateClassifiers:
    """Train a classifier of spectra for each of the comparable `scenes`.

    `model` is that of `first_scene`, and `config` is that of its training, with no "auto" left.
    """
    random = np.random.default_rng(config.seed)
    prepared = model.prepare(first_scene, judge=False)
    missing = _FEWEST_SAMPLES - samples.counts(len(model.legend.classes))
    # A class with few samples is made up from the first map. Otherwise, all of it that changed in
    # spectrum would have to become another class.
    is_scarce = (missing > 0).any(axis=0)
    mapped = _mapped_pixels(prepared, model, is_scarce, samples.pixels, comparisons, random)
    spares = DateSamples.read(mapped, scenes, comparisons, config.workers)

    sections = {
        name: getattr(config, name).model_copy(update=values)
        for name, values in _SPECTRAL_SETTINGS.items()
    }
    config = config.model_copy(update=sections)
    spectral: list[SpectralClassifier | None] = []
    for date, scene in enumerate(scenes):
        used = samples.usable[date]
        added = draw(np.where(spares.usable[date], mapped.classes, -1), missing[date], random)
        spectra = np.concatenate([samples.spectra[date, used], spares.spectra[date, added]])
        classes = np.concatenate([samples.pixels.classes[used], mapped.classes[added]])
        places = np.concatenate([samples.pixels.places[used], mapped.places[added]])
        segmenter = comparisons.segmenters[date]
        if segmenter is None or len(np.unique(classes)) < 2:
            spectral.append(None)
            continue
        lanes = [BandLayout.of(scene.bands).lane(band) for band in scene.bands]
        band_means = [feature for feature in catalogue(scene.bands) if feature.is_band_mean]
        learner = Learner(config, model.legend.names, Recipe.for_objects(band_means, config, ()))
        _, groups = np.unique(places, return_inverse=True)
        fitted = learner.fit(spectra[:, lanes], classes, groups, Timings())
        spectral.append(SpectralClassifier(fitted.classifier.spectral_only(), lanes, segmenter))
    return DateClassifiers(prepared, model, spectral, labels)


def _mapped_pixels(
    scene: Scene,
    model: Model,
    is_scarce: np.ndarray,
    labelled: KnownPixels,
    comparisons: Comparisons,
    random: np.random.Generator,
) -> KnownPixels:
    """Map a few windows of the first date, and draw pixels of the scarce classes from them."""
    n_dates = len(comparisons.segmenters)
    if not is_scarce.any():
        return KnownPixels.joined([], n_dates)
    near_labels = labelled.take(
        draw(labelled.classes, is_scarce * max(_TOP_UP_WINDOWS // is_scarce.sum(), 1), random)
    )
    windows = [
        Window(row, col, row + 1, col + 1).pad(_TOP_UP_REACH)
        for row, col in zip(near_labels.rows.tolist(), near_labels.cols.tolist(), strict=True)
    ]
    parts = []
    for window in [*windows, *comparisons.windows[:_TOP_UP_WINDOWS]]:
        window = window.intersect(scene.grid.window)
        if window.empty:
            continue
        classes = classify_tile(scene, model, window).classes.ravel()
        drawn = draw(classes, is_scarce * _FEWEST_SAMPLES, random)
        rows, cols = np.unravel_index(drawn, window.shape)
        rows = rows + window.top
        cols = cols + window.left
        places = -1 - rows * scene.grid.width - cols  # each pixel is a place, unlike any label's
        no_label = np.zeros((len(drawn), n_dates), bool)
        parts.append(
            KnownPixels(rows, cols, classes[drawn], np.zeros_like(drawn), places, no_label)
        )
    return KnownPixels.joined(parts, n_dates)
