"""Training a classifier of spectra for each date, on ground that has not changed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from landcover.changes.classes import DateClassifiers, SpectralClassifier
from landcover.changes.comparisons import Comparisons
from landcover.changes.date_samples import DateSamples, KnownPixels, draw
from landcover.changes.dated_labels import DatedLabels
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import BandLayout
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.features import catalogue
from landcover.mapping.classify_tile import classify_tile
from landcover.model import Model
from landcover.training.fitting import Learner
from landcover.training.recipe import Recipe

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
        for absent in np.setdiff1d(samples.pixels.classes, classes).tolist():
            more_spectra, more_places = samples.converted_to(date, absent, comparisons)
            spectra = np.concatenate([spectra, more_spectra])
            classes = np.concatenate([classes, np.full(len(more_places), absent)])
            places = np.concatenate([places, more_places])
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
    return DateClassifiers(prepared, model, spectral, labels, comparisons.striped)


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
