"""From objects' features to their classes. Mapping and the held-out score both go through these two steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.learning.classifier import Classifier, Heard, Opinion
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
    heard: Heard | None = None,
) -> Opinion:
    """Ask the classifier, and smooth its probabilities."""
    opinion = classifier.ask(objects.table, objects.centres + ground_origin, heard)
    smoothed = smooth(
        opinion.probabilities, objects.centres, objects.colours, objects.sizes, smoothing
    )
    return opinion._replace(
        probabilities=detail.hold_firm(smoothed, opinion.probabilities) if keep_detail else smoothed
    )


def refine(
    opinion: Opinion,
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
    probabilities, evidence, spectra = opinion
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
