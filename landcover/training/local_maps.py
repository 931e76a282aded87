"""Mapping only the area around the labels, with the steps that make the whole map.

These local maps give the errors that kriging corrects, and the predictions that are scored.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from landcover.core.tiles import stream
from landcover.learning.classifier import Classifier, Prediction, PredictionCache
from landcover.learning.folds import subsample
from landcover.learning.kriging import Kriging
from landcover.mapping.object_classes import classify_in_context, refine
from landcover.model import Correction
from landcover.training.fitting import Fit
from landcover.training.label_design import KRIGING_ALONG_LINES, SCATTERED
from landcover.training.labelled_tiles import Neighbourhood
from landcover.training.samples import TrainingData

_MAX_KRIGED = 3000  # samples of one scene


def keeps_detail(data: TrainingData, classifier: Classifier) -> bool:
    """Return whether the map has the detail step, which needs the SVM on band means."""
    return data.config.map.keep_detail and classifier.spectral is not None


def predict_smoothed(data: TrainingData, fits: Sequence[Fit]) -> list[Sequence[Prediction]]:
    """Return, for each fit, its smoothed prediction for each neighbourhood."""
    smoothing = float(data.config.map.smoothing)
    keep_detail = keeps_detail(data, fits[0].classifier)

    def predict_tile(tile: Neighbourhood) -> list[Prediction]:
        origin = data.grids[tile.scene].ground_origin
        cache = PredictionCache()
        return [
            classify_in_context(
                tile.measured, origin, fit.classifier, smoothing, keep_detail, cache
            )
            for fit in fits
        ]

    by_tile = stream(predict_tile, data.neighbourhoods.tiles, data.config.workers)
    return list(zip(*by_tile, strict=True))


def probabilities_at_samples(data: TrainingData, predictions: Sequence[Prediction]) -> np.ndarray:
    """Pick the samples' probabilities out of the predictions for all the neighbourhoods."""
    return data.neighbourhoods.at_samples([tile.probabilities for tile in predictions])


def krige_errors(
    data: TrainingData, predictions: Sequence[Prediction], used: np.ndarray
) -> dict[int, list[Correction]]:
    """Krige the errors of `predictions` at the samples in the mask `used`.

    Return the corrections by the index of their scene. Lines get a correction of their own. So do
    suggested points beside hand-picked labels, since their errors tell of a wider region.
    """
    samples = data.samples
    positions = samples.positions
    corrections: dict[int, list[Correction]] = {index: [] for index in range(len(data.grids))}
    tile_spectra = [tile.spectra for tile in predictions if tile.spectra is not None]
    if not data.config.map.kriging or not tile_spectra:
        return corrections
    spectra = data.neighbourhoods.at_samples(tile_spectra)
    probabilities = probabilities_at_samples(data, predictions)
    residuals = np.eye(probabilities.shape[1])[samples.y] - probabilities
    on_line = samples.geometry_types == "LineString"
    apart = samples.suggested & ~on_line & data.design.hand_picked
    kinds = [
        (~on_line & ~apart, data.design.kriging),
        (on_line, KRIGING_ALONG_LINES),
        (apart, SCATTERED.kriging),
    ]

    for scene, grid in enumerate(data.grids):
        for of_kind, settings in kinds:
            rows = np.flatnonzero(used & of_kind & (positions.scenes == scene))
            if not len(rows):
                continue
            seed = data.config.seed
            rows = rows[subsample(samples.y[rows], samples.groups[rows], _MAX_KRIGED, seed)]
            # The kernel is quicker when neighbours follow each other.
            block_rows, block_cols = positions.pixels[rows].T // 32
            rows = rows[np.lexsort((block_cols, block_rows))]
            pixels = positions.pixels[rows].astype(np.int32)
            kriging = Kriging.fit(pixels, spectra[rows], residuals[rows], **settings._asdict())
            kept = kriging.matters
            if kept.any():
                values = positions.pixel_values[rows[kept]]
                corrections[scene].append(Correction(grid, values, kriging.take(kept)))
    return corrections


def probabilities_as_mapped(
    data: TrainingData, fits: Sequence[Fit], used: np.ndarray
) -> np.ndarray:
    """Return the samples' probabilities in each fit's map, as (fits, samples, classes).

    All the fits learned from the samples in the mask `used`, and differ only in their first member.
    """
    samples = data.samples
    tiles = data.neighbourhoods.tiles
    keep_detail = keeps_detail(data, fits[0].classifier)
    predictions = predict_smoothed(data, fits)
    # Kriging also uses the samples of a line that the classifier does not learn from.
    kriged = np.isin(samples.groups, samples.groups[used]) & ~samples.tied
    corrections = [krige_errors(data, of_fit, kriged) for of_fit in predictions]

    def refine_tile(index: int) -> list[np.ndarray]:
        tile = tiles[index]
        of_tile = [of_fit[index] for of_fit in predictions]
        centres = tile.measured.centres
        if keep_detail and len(tile.outer_centres):
            of_tile = _with_outer_objects(of_tile, tile, fits[0].classifier)
            centres = np.concatenate([centres, tile.outer_centres])
        labels = tile.labels
        corner = (tile.window.top, tile.window.left)
        refined = []
        for prediction, by_scene in zip(of_tile, corrections, strict=True):
            krigings = [correction.kriging for correction in by_scene[tile.scene]]
            # Only the close objects can change a sample's class from here on.
            probabilities = prediction.probabilities.copy()
            close = prediction._replace(probabilities=probabilities[: tile.close_count])
            probabilities[: tile.close_count] = refine(
                close, centres, labels, corner, krigings, keep_detail
            )
            refined.append(probabilities)
        return refined

    by_tile = list(stream(refine_tile, range(len(tiles)), data.config.workers))
    return np.concatenate(by_tile, axis=1)[:, data.neighbourhoods.sample_rows]


def _with_outer_objects(
    predictions: Sequence[Prediction], tile: Neighbourhood, classifier: Classifier
) -> list[Prediction]:
    """Append the spectral evidence of a tile's outer objects, which is the same for every fit."""
    outer = classifier.spectral_only().predict(tile.outer_means, tile.outer_centres)
    evidence = np.r_[predictions[0].evidence, outer.evidence]
    spectra = np.r_[predictions[0].spectra, outer.spectra]
    return [Prediction(prediction.probabilities, evidence, spectra) for prediction in predictions]
