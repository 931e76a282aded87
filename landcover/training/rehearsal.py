"""Mapping the ground around the labels as the map will have it: to learn from its errors there, and to score it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from landcover.core.tiles import stream
from landcover.learning.classifier import Prediction, PredictionCache
from landcover.learning.folds import subsample
from landcover.learning.kriging import Kriging
from landcover.mapping.object_classes import classify_in_context, refine
from landcover.model import Correction
from landcover.training.fitting import Fit
from landcover.training.samples import LabelledObjects, Neighbourhood

# Reach in pixels, likeness and noise. An error at a random point says more of its region than one at a picked place.
_SCATTERED, _HAND_PICKED = (180.0, 0.7, 1.5), (60.0, 6.0, 0.7)
# A line also crosses objects of its banks, whose errors would flood the like ground beside it if they reached far.
_ALONG_LINES = (10.0, 6.0, 0.12)
_MOST_KRIGED = 3000  # samples of one scene


def keeps_detail(found: LabelledObjects, fit: Fit) -> bool:
    return found.config.map.keep_detail and fit.classifier.spectral is not None


def classify(found: LabelledObjects, *fits: Fit) -> list[Sequence[Prediction]]:
    """For each fit, its prediction of each neighbourhood."""
    steps = float(found.config.map.smoothing), keeps_detail(found, fits[0])

    def in_context(near: Neighbourhood) -> list[Prediction]:
        origin, cache = found.grids[near.scene].ground_origin, PredictionCache()
        return [
            classify_in_context(near.measured, origin, fit.classifier, *steps, cache)
            for fit in fits
        ]

    return list(zip(*stream(in_context, found.neighbourhoods, found.config.workers), strict=True))


def at_samples(found: LabelledObjects, predictions: Sequence[Prediction]) -> np.ndarray:
    return np.concatenate([prediction.probabilities for prediction in predictions])[found.rows]


def correct(
    found: LabelledObjects, predictions: Sequence[Prediction], used: np.ndarray
) -> list[tuple[int, Correction]]:
    """The krigings of what `predictions` get wrong at the samples in the mask `used`, each with its scene."""
    parts = [prediction.spectra for prediction in predictions if prediction.spectra is not None]
    if not (found.config.map.kriging and parts):
        return []
    spectra, probabilities = np.concatenate(parts)[found.rows], at_samples(found, predictions)
    residuals, corrections = np.eye(probabilities.shape[1])[found.y] - probabilities, []
    on_line = found.shapes == "LineString"
    for scene, lines in np.unique([found.scenes[used], on_line[used]], axis=1).T.tolist():
        own = np.flatnonzero(used & (found.scenes == scene) & (on_line == lines))
        own = own[subsample(found.y[own], found.groups[own], _MOST_KRIGED, found.config.seed)]
        own = own[
            np.lexsort(found.pixels[own].T[::-1] // 32)
        ]  # neighbours together, which the kernel is quicker on
        settings = _ALONG_LINES if lines else _HAND_PICKED if found.hand_picked else _SCATTERED
        kriging = Kriging.fit(
            found.pixels[own].astype(np.int32), spectra[own], residuals[own], *settings
        )
        if (kept := kriging.matters).any():
            corrections.append(
                (scene, Correction(found.grids[scene], found.values[own[kept]], kriging.take(kept)))
            )
    return corrections


def as_mapped(found: LabelledObjects, fits: Sequence[Fit], used: np.ndarray) -> np.ndarray:
    """The samples' probabilities in each fit's map. All were fitted on the mask `used`, and share companions."""
    predictions, keep_detail = classify(found, *fits), keeps_detail(found, fits[0])
    corrected = np.isin(found.groups, found.groups[used]) & ~found.tied
    corrections = [correct(found, of_fit, corrected) for of_fit in predictions]

    def finish(index: int) -> list[np.ndarray]:
        near, own = found.neighbourhoods[index], [of_fit[index] for of_fit in predictions]
        centres, labels = near.measured.centres, near.labels
        if keep_detail and len(near.outer_centres):
            outer = fits[0].classifier.spectral_only().predict(near.outer_means, near.outer_centres)
            evidence, spectra = (
                np.r_[own[0].evidence, outer.evidence],
                np.r_[own[0].spectra, outer.spectra],
            )
            own = [Prediction(prediction.probabilities, evidence, spectra) for prediction in own]
            centres = np.concatenate([centres, near.outer_centres])
        krigings = [
            [one.kriging for scene, one in of_fit if scene == near.scene] for of_fit in corrections
        ]
        return [
            refine(prediction, centres, labels, near.window[:2], of_fit, keep_detail)
            for prediction, of_fit in zip(own, krigings, strict=True)
        ]

    finished = stream(finish, range(len(found.neighbourhoods)), found.config.workers)
    return np.concatenate(list(finished), axis=1)[:, found.rows]
