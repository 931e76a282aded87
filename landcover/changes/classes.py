"""Both dates' classes from the first date's labels. They differ only where the ground changed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.core.tiles import tiles_of
from landcover.errors import TrainingError
from landcover.features import Feature, Objects, catalogue, measure
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.io.model_file import fingerprint
from landcover.learning.classifier import Classifier
from landcover.mapping import smoothing
from landcover.mapping.classify_tile import classify_tile
from landcover.mapping.halo import Reach, halo
from landcover.model import Model
from landcover.segmentation import Segmenter
from landcover.training.fitting import Learner
from landcover.training.recipe import Recipe

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels

_SMOOTHING = 1.5  # pixels, among changed objects alone
_FEWEST_SAMPLES = 30  # of a class
_SAMPLES_PER_TILE = 2000  # the most of a class
_UNCHANGED = 0  # indices in the legend of the detected change
_CHANGED = 1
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


class _Samples(NamedTuple):
    """Training pixels of the second date."""

    spectra: np.ndarray  # (pixels, bands)
    classes: np.ndarray
    places: np.ndarray  # pixels of one place stay together in cross-validation


def first_map(before: Scene, model: Model, detected: ClassMap) -> ClassMap:
    """Return the model's map of the ground that both dates show, worked out as it is read."""
    scene = model.prepare(before, judge=False)

    def read(window: Window) -> np.ndarray:
        common = detected.read(window) >= 0
        if not common.any():
            return np.full(window.shape, -1, np.int16)
        return np.where(common, classify_tile(scene, model, window).classes, np.int16(-1))

    provenance = {"model": fingerprint(model), "scene": scene.name}
    info = MapInfo(scene.grid, model.legend, model.trained, provenance)
    return ClassMap(scene.name, info, read, scene.area)


def train_second_date(
    after: Scene, labels: Labels, first: ClassMap, detected: ClassMap, config: Config
) -> Classifier:
    """Train a classifier of the second date from the labels on unchanged ground.

    It judges an object by its own spectrum alone, since the surroundings of a new clearing are
    still forest. `first` is the first date's map, `detected` is the map of changed ground, and
    `config` is that of the first date's training, with no "auto" left.
    """
    random = np.random.default_rng(config.seed)
    samples = _labelled_samples(after, labels, detected, random)
    samples = _top_up(samples, after, first, detected, random)
    if len(np.unique(samples.classes)) < 2:
        raise TrainingError(
            "Fewer than two classes are left on ground that is unchanged and clear in "
            f"{after.name}, so its classes cannot be learned. "
            "Label at least two classes on such ground."
        )
    sections = {
        name: getattr(config, name).model_copy(update=values)
        for name, values in _SPECTRAL_SETTINGS.items()
    }
    config = config.model_copy(update=sections)
    recipe = Recipe.for_objects(_band_means(after), config, ())
    learner = Learner(config, labels.legend.names, recipe)
    _, groups = np.unique(samples.places, return_inverse=True)
    fitted = learner.fit(samples.spectra, samples.classes, groups, Timings())
    return fitted.classifier.spectral_only()


def _labelled_samples(
    after: Scene, labels: Labels, detected: ClassMap, random: np.random.Generator
) -> _Samples:
    """Draw labelled pixels that have not changed."""
    placed = labels.on(after.grid)
    quotas = np.full(len(labels.legend.classes), _SAMPLES_PER_TILE)
    no_spectra = np.empty((0, len(after.bands)), np.float32)
    parts = [_Samples(no_spectra, classes=np.empty(0, int), places=np.empty(0, int))]
    for tile in tiles_of(after.grid.window):
        pixels = placed.pixels(tile)
        if not len(pixels.rows):
            continue
        rows = pixels.rows - tile.top
        cols = pixels.cols - tile.left
        classes = np.where(detected.read(tile)[rows, cols] == _UNCHANGED, pixels.classes, -1)
        drawn = _draw(classes, quotas, random)
        spectra = after.read(tile).values[:, rows[drawn], cols[drawn]].T
        parts.append(_Samples(spectra, classes[drawn], pixels.places[drawn]))
    return _joined(parts)


def _top_up(
    samples: _Samples,
    after: Scene,
    first: ClassMap,
    detected: ClassMap,
    random: np.random.Generator,
) -> _Samples:
    """Add unchanged pixels of the first date's map to the classes that have few samples.

    Otherwise, all of such a class that changed in spectrum would have to become another class.
    """
    n_classes = len(first.info.legend.classes)
    tiles = tiles_of(after.grid.window)
    for index in random.permutation(len(tiles)):
        missing = _FEWEST_SAMPLES - np.bincount(samples.classes, minlength=n_classes)
        if (missing <= 0).all():
            break
        tile = tiles[index]
        classes = np.where(detected.read(tile) == _UNCHANGED, first.read(tile), -1).ravel()
        drawn = _draw(classes, missing, random)
        if len(drawn):
            spectra = after.read(tile).values.reshape(len(after.bands), -1)[:, drawn].T
            places = -1 - drawn  # each pixel is a place of its own, unlike any label's
            samples = _joined([samples, _Samples(spectra, classes[drawn], places)])
    return samples


def _joined(parts: list[_Samples]) -> _Samples:
    return _Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _draw(classes: np.ndarray, quotas: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return random positions in `classes`, up to each class's quota."""
    drawn = [
        random.permutation(np.flatnonzero(classes == index))[: quotas[index]]
        for index in np.flatnonzero(quotas > 0)
    ]
    return np.concatenate(drawn)


def _band_means(scene: Scene) -> list[Feature]:
    return [feature for feature in catalogue(scene.bands) if feature.is_band_mean]


def second_map(
    after: Scene, classifier: Classifier, segmenter: Segmenter, first: ClassMap, detected: ClassMap
) -> ClassMap:
    """Return the first date's map, with the changed ground segmented and classified again."""
    features = _band_means(after)
    margin = halo(segmenter, [], Reach(_SMOOTHING))

    def read(window: Window) -> np.ndarray:
        classes = first.read(window)
        around = window.pad(margin)
        core = window.within(around)
        changed = detected.read(around) == _CHANGED
        if not changed[core].any():
            return classes
        patch = Patch.read(after, around)._replace(valid=changed)
        objects = Objects(patch, segmenter(patch), {})
        probabilities = classifier.probabilities(measure(objects, features))
        centres = objects.centres + np.array([around.top, around.left])
        colours = smoothing.colours_of(objects, segmenter)
        smoothed = smoothing.smooth(probabilities, centres, colours, objects.sizes, _SMOOTHING)
        object_classes = smoothed.argmax(axis=1)
        classes[changed[core]] = object_classes[objects.labels[core][changed[core]]]
        return classes

    info = replace(first.info, provenance=first.info.provenance | {"scene": after.name})
    return ClassMap(after.name, info, read, first.area)
