"""From objects' features to their classes. Mapping and the held-out score both go through these two steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.learning.classifier import Classifier, Prediction, PredictionCache
from landcover.learning.kriging import Kriging
from landcover.mapping import detail
from landcover.mapping.smoothing import smooth


class MeasuredObjects(NamedTuple):
    table: np.ndarray
    centres: np.ndarray  # rows and columns of the scene
    colours: np.ndarray
    sizes: np.ndarray


def classify_in_context(
    objects: MeasuredObjects,
    ground_origin: tuple[int, int],
    classifier: Classifier,
    smoothing: float,
    keep_detail: bool,
    cache: PredictionCache | None = None,
) -> Prediction:
    """Ask the classifier, and smooth its probabilities."""
    prediction = classifier.predict(objects.table, objects.centres + ground_origin, cache)
    smoothed = smooth(
        prediction.probabilities, objects.centres, objects.colours, objects.sizes, smoothing
    )
    return prediction._replace(
        probabilities=detail.hold_firm(smoothed, prediction.probabilities)
        if keep_detail
        else smoothed
    )


def refine(
    prediction: Prediction,
    centres: np.ndarray,
    labels: np.ndarray,
    corner: tuple[int, int],
    krigings: Sequence[Kriging],
    keep_detail: bool,
) -> np.ndarray:
    """Put the errors at nearby labels right, then bring back what context has erased.

    `labels` is the image of the objects, whose first pixel is `corner` of the scene. Its last objects may have a
    spectrum only, and no probabilities.
    """
    probabilities, evidence, spectra = prediction
    if evidence is None or spectra is None:
        return probabilities
    count = len(probabilities)
    for kriging in krigings:
        probabilities = kriging.correct(probabilities, centres[:count], spectra[:count])
    return (
        detail.restore(probabilities, evidence, spectra, labels, centres - corner)
        if keep_detail
        else probabilities
    )
