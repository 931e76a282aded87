"""Checking a model that was read from a file. The kernels check no bounds, so this must."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import ArrayLike

from landcover.core.band_names import count_dates
from landcover.core.legend import MAX_CLASSES, MAX_CODE
from landcover.core.patch import BLOCK_BANDS
from landcover.features.objects import MAX_GREY_LEVELS
from landcover.matching.scene_match import DateMatch, bands_by_date
from landcover.model import Model
from landcover.series.prediction import KINDS, BandPredictor

_MAX_REACH = 1000  # pixels, of a correction


def check_model(model: Model) -> None:
    """Raise a ValueError that names the first part of the model which is not valid."""
    _check_classifier(model)
    _check_legend(model)
    _check_calibration(model)
    _check_domain(model)
    _check_sites(model)
    if model.relation:
        _check_relation(model.relation)


def _check_classifier(model: Model) -> None:
    classifier = model.classifier
    classifier.check(len(model.measured))
    class_count = len(model.legend.classes)
    classes = classifier.classes.tolist()
    _require("classes", 1 < len(classes) == len(set(classes) & set(range(class_count))))
    _require("class weights", len(classifier.boosts) == class_count, _positive(classifier.boosts))
    _require("ensemble weights", _positive([member.share for member in classifier.members]))
    if model.temperature_scaling:
        _require("temperature and floor", model.temperature_scaling.is_valid())


def _check_legend(model: Model) -> None:
    classes = model.legend.classes
    codes = [land.code for land in classes]
    rising = (np.diff([-1, *codes, MAX_CODE + 1]) > 0).all()
    _require("codes", len(codes) <= MAX_CLASSES, rising)
    _require("colours", all(re.fullmatch("#[0-9a-fA-F]{6}", land.colour) for land in classes))


def _check_calibration(model: Model) -> None:
    segmenter, grey_cuts = model.calibration
    _require("bands", len(segmenter.gains) == BLOCK_BANDS * count_dates(model.signature.bands))
    _require("segmentation settings", _finite(segmenter.gains, segmenter.scale))
    _require("grey levels", all(len(cuts) < MAX_GREY_LEVELS for cuts in grey_cuts.values()))


def _check_domain(model: Model) -> None:
    _require("training scenes", len(model.domain.scenes) > 0)
    for scene in model.domain.scenes:
        count = len(scene.sample.places)
        _require(
            "pixel samples",
            scene.sample.places.shape == (count, 2),
            scene.sample.values.shape == (count, len(model.signature.bands)),
            _finite(scene.sample.values),
        )
        for match in scene.matches:
            _check_match(match, model.signature.bands)
    known = model.domain.known
    if known:
        bands = len(model.signature.reflective)
        _require(
            "known spectra",
            known.spectra.shape == (*known.reach.shape, bands),
            known.metric.shape == (bands, bands),
            _finite(known.spectra, known.metric),
            _positive(known.reach, len(known.reach)),
        )


def _check_match(match: DateMatch, model_bands: tuple[str, ...]) -> None:
    spectral = match.spectral
    assert spectral
    bands = len(bands_by_date(model_bands).get(match.date, ()))
    _require(
        "matches",
        bands > 0,
        spectral.matrix.shape == spectral.to_clusters.shape == (bands, bands),
        spectral.offset.shape == (bands,),
        spectral.centres.shape == spectral.shifts.shape == (len(spectral.centres), bands),
        _finite(*vars(spectral).values()),
    )


def _check_sites(model: Model) -> None:
    classifier = model.classifier
    band_means = 0
    if classifier.spectral is not None:
        band_means = len(classifier.members[classifier.spectral].columns)
    for _, values, kriging in model.corrections:
        count = len(values)
        _require(
            "corrections",
            values.shape == (count, len(model.signature.bands)),
            kriging.places.shape == (count, 2),
            kriging.spectra.shape == (count, band_means),
            kriging.weights.shape == (count, len(model.legend.classes)),
            _finite(values, kriging.spectra, kriging.weights),
            _positive(kriging.reach, kriging.likeness),
            kriging.reach < _MAX_REACH,
        )
    folds = model.sites.folds
    if folds:
        _require("folds", folds.marks.shape == (len(folds.numbers), 3) == (len(folds.guesses), 3))


def _check_relation(relation: BandPredictor) -> None:
    bands = len(relation.bands)
    _require(
        "relations between dates",
        relation.shares.shape == (KINDS,),
        relation.means.shape == (KINDS, bands),
        relation.covariance.shape == (bands, bands),
        _finite(relation.means),
        _positive(relation.shares, np.linalg.eigvalsh(relation.covariance)),
    )


def _require(part: str, *conditions: bool | np.bool_) -> None:
    if not all(conditions):
        raise ValueError(f"its {part} are not valid")


def _finite(*arrays: ArrayLike) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def _positive(*arrays: ArrayLike) -> bool:
    return _finite(*arrays) and all((np.asarray(array) > 0).all() for array in arrays)
