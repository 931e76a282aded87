"""The method of mapping, applied to one tile: the unit of work of `classify` and `batch`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from landcover.core.band_names import spectrum_of
from landcover.core.grid import Window
from landcover.core.scene import Scene
from landcover.features import Objects, measure
from landcover.mapping.classified_tile import ClassifiedObjects, ClassifiedTile
from landcover.mapping.corrections import krigings_for
from landcover.mapping.halo import Reach, objects_around, segmented_window
from landcover.mapping.object_classes import MeasuredObjects, classify_in_context, refine
from landcover.mapping.painting import paint
from landcover.mapping.smoothing import colours_of
from landcover.model import Model


def classify_tile(
    scene: Scene,
    model: Model,
    tile: Window,
    fill_gaps: bool = False,
    neighbours: Sequence[Window] = (),
) -> ClassifiedTile:
    """Classify one window of a scene that the model has prepared.

    With `fill_gaps`, SLC-off gaps get a class too. `neighbours` are the windows past the scene's
    edge in which it reads other files, which may be of another date.
    """
    segmenter = model.calibration.segmenter
    reach = Reach(model.smoothing, model.keep_detail, fill_gaps)

    # 1. Read the tile with its halo, and segment it into objects.
    window, objects = objects_around(scene, tile, model.calibration, model.measured, reach)
    if not objects.count:
        return paint(scene, tile, objects, _no_objects(model, window, objects), fill_gaps)

    # 2. Measure each object's features.
    corner = (window.top, window.left)
    centres = objects.centres + corner
    table = measure(objects, model.measured)
    measured = MeasuredObjects(table, centres, colours_of(objects, segmenter), objects.sizes)

    # 3. Predict class probabilities, and smooth them among similar objects nearby.
    prediction = classify_in_context(
        measured, scene.grid.ground_origin, model.classifier, model.smoothing, model.keep_detail
    )

    # 4. Correct the errors near labels by kriging, and restore small and thin things.
    krigings = krigings_for(scene, model, segmented_window(tile, segmenter, reach), neighbours)
    probabilities = refine(prediction, centres, objects.labels, corner, krigings, model.keep_detail)

    # 5. Give each pixel the class of its object.
    features = table[:, : len(model.feature_names)]
    familiarity = _familiarity(scene, model, objects)
    classified = ClassifiedObjects(
        window=window,
        labels=objects.labels,
        features=features,
        probabilities=probabilities,
        familiarity=familiarity,
        brightness=objects.means[:, objects.layout.lane(scene.bands[0])],
        temperature_scaling=model.temperature_scaling,
    )
    return paint(scene, tile, objects, classified, fill_gaps)


def _familiarity(scene: Scene, model: Model, objects: Objects) -> np.ndarray:
    """Return how much each object's mean spectrum is like those in training, from 0 to 1."""
    lanes = [objects.layout.lane(band) for band in spectrum_of(scene.bands)]
    return model.domain.familiarity(objects.means[:, lanes])


def _no_objects(model: Model, window: Window, objects: Objects) -> ClassifiedObjects:
    return ClassifiedObjects(
        window=window,
        labels=objects.labels,
        features=np.empty((0, len(model.feature_names))),
        probabilities=np.empty((0, len(model.legend.classes)), np.float32),
        familiarity=np.empty(0),
        brightness=np.empty(0),
    )
