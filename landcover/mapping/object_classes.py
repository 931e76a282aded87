"""From objects' features to their probabilities: two steps that mapping and scoring share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.learning.classifier import Classifier, Prediction, PredictionCache
from landcover.learning.kriging import Kriging
from landcover.mapping import detail
from landcover.mapping.smoothing import smooth


class MeasuredObjects(NamedTuple):
    """What classifying and smoothing need to know of objects. Each array has a row for each."""

    table: np.ndarray  # the features
    centres: np.ndarray  # rows and columns of the scene
    colours: np.ndarray  # from `smoothing.colours_of`
    sizes: np.ndarray  # pixels


def classify_in_context(
    objects: MeasuredObjects,
    ground_origin: tuple[int, int],
    classifier: Classifier,
    smoothing: float,
    keep_detail: bool,
    cache: PredictionCache | None = None,
) -> Prediction:
    """Predict the objects' class probabilities, and smooth them among similar objects nearby.

    `ground_origin` is that of the scene's grid, and `smoothing` is a standard deviation in pixels.
    `cache` saves work where several classifiers share members.
    """
    prediction = classifier.predict(objects.table, objects.centres + ground_origin, cache)
    smoothed = smooth(
        prediction.probabilities, objects.centres, objects.colours, objects.sizes, smoothing
    )
    if keep_detail:
        smoothed = detail.hold_firm(smoothed, prediction.probabilities)
    return prediction._replace(probabilities=smoothed)


def refine(
    prediction: Prediction,
    centres: np.ndarray,
    labels: np.ndarray,
    corner: tuple[int, int],
    krigings: Sequence[Kriging],
    keep_detail: bool,
) -> np.ndarray:
    """Correct the errors at nearby labels, then restore the detail that smoothing has erased.

    `labels` is the image of the objects, and its first pixel is `corner` of the scene. Its last
    objects may have a spectrum and no probabilities. Returns (objects, classes) probabilities.
    """
    probabilities, evidence, spectra = prediction
    if evidence is None or spectra is None:
        return probabilities
    count = len(probabilities)
    for kriging in krigings:
        probabilities = kriging.correct(probabilities, centres[:count], spectra[:count])
    if keep_detail:
        return detail.restore(probabilities, evidence, spectra, labels, centres - corner)
    return probabilities
