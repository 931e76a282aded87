"""Both dates' classes from the first date's labels. They differ only where the ground changed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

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
_FEWEST_ROWS, _ROWS_A_TILE = 30, 2000  # of a class
# Only the SVM on the band means is kept, so little is spent on the other members.
_SPECTRAL = {
    "search": {"enabled": False},
    "svm": {
        "cost": [3.0],
        "gamma": [1.5],
        "means_share": 0.5,
        "trees_share": 0.0,
        "rare_boost": 0.0,
    },
}


def first_map(before: Scene, model: Model, detected: ClassMap) -> ClassMap:
    """The model's map of the ground that both dates show, worked out as it is read."""
    scene = model.prepare(before, judge=False)

    def read(window: Window) -> np.ndarray:
        common = detected.read(window) >= 0
        return np.where(
            common,
            classify_tile(scene, model, window).classes if common.any() else -1,
            np.int16(-1),
        )

    info = MapInfo(
        scene.grid, model.legend, model.trained, {"model": fingerprint(model), "scene": scene.name}
    )
    return ClassMap(scene.name, info, read, scene.area)


def train_second_date(
    after: Scene, labels: Labels, first: ClassMap, detected: ClassMap, config: Config
) -> Classifier:
    """From the labels on unchanged ground. `config` has no "auto" left.

    It judges an object by its own spectrum, since the surroundings of a new clearing are still forest.
    """
    x, y, groups = _samples(after, labels, first, detected, np.random.default_rng(config.seed))
    if len(np.unique(y)) < 2:
        raise TrainingError(
            f"Fewer than two classes are left on ground that is unchanged and clear in {after.name}, so its classes "
            "cannot be learned. Label at least two classes on such ground."
        )
    sections = {
        name: getattr(config, name).model_copy(update=values) for name, values in _SPECTRAL.items()
    }
    config = config.model_copy(update=sections)
    learner = Learner(
        config, labels.legend.names, Recipe.for_objects(_band_means(after), config, ())
    )
    return learner.fit(x, y, groups, Timings()).classifier.spectral_only()


def _samples(
    after: Scene, labels: Labels, first: ClassMap, detected: ClassMap, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spectra, classes and places of unchanged pixels.

    A class that has few labels there is made up from the first date's map, or all of it that changed in spectrum
    would have to become another class.
    """
    placed, tiles, n_classes = (
        labels.on(after.grid),
        tiles_of(after.grid.window),
        len(labels.legend.classes),
    )
    parts = [(np.empty((0, len(after.bands)), np.float32), np.empty(0, int), np.empty(0, int))]
    for tile in tiles:
        if len((pixels := placed.pixels(tile)).rows):
            rows, cols = pixels.rows - tile.top, pixels.cols - tile.left
            classes = np.where(detected.read(tile)[rows, cols] == 0, pixels.classes, -1)
            kept = _draw(classes, np.full(n_classes, _ROWS_A_TILE), random)
            parts.append(
                (
                    after.read(tile).values[:, rows[kept], cols[kept]].T,
                    classes[kept],
                    pixels.places[kept],
                )
            )
    for index in random.permutation(len(tiles)):
        wanted = _FEWEST_ROWS - np.bincount(
            np.concatenate([part[1] for part in parts]), minlength=n_classes
        )
        if (wanted <= 0).all():
            break
        tile = tiles[index]
        classes = np.where(detected.read(tile) == 0, first.read(tile), -1).ravel()
        if len(kept := _draw(classes, wanted, random)):
            values = after.read(tile).values.reshape(len(after.bands), -1)
            parts.append(
                (values[:, kept].T, classes[kept], -1 - kept)
            )  # each pixel is a place of its own
    x, y, places = map(np.concatenate, zip(*parts, strict=True))
    return x, y, np.unique(places, return_inverse=True)[1]


def _draw(classes: np.ndarray, most: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The positions of up to `most` of each class."""
    drawn = [
        random.permutation(np.flatnonzero(classes == own))[: most[own]]
        for own in np.flatnonzero(most > 0)
    ]
    return np.concatenate(drawn)


def _band_means(scene: Scene) -> list[Feature]:
    return [feature for feature in catalogue(scene.bands) if feature.is_band_mean]


def second_map(
    after: Scene, classifier: Classifier, segmenter: Segmenter, first: ClassMap, detected: ClassMap
) -> ClassMap:
    """The first date's map, with the changed ground cut into objects and classified again."""
    features, margin = _band_means(after), halo(segmenter, [], Reach(_SMOOTHING))

    def read(window: Window) -> np.ndarray:
        around, classes = window.pad(margin), first.read(window)
        changed, core = detected.read(around) == 1, window.within(around)
        if changed[core].any():
            patch = Patch.read(after, around)._replace(valid=changed)
            objects = Objects(patch, segmenter(patch), {})
            probabilities = classifier.probabilities(measure(objects, features))
            colours = smoothing.colours_of(objects, segmenter)
            smoothed = smoothing.smooth(
                probabilities, objects.centres + around[:2], colours, objects.sizes, _SMOOTHING
            )
            classes[changed[core]] = smoothed.argmax(1)[objects.labels[core][changed[core]]]
        return classes

    info = replace(first.info, provenance=first.info.provenance | {"scene": after.name})
    return ClassMap(after.name, info, read, first.area)
