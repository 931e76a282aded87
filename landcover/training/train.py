"""From scenes and labels to a model and its held-out score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.band_names import spectrum_of
from landcover.core.legend import Legend
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.errors import TrainingError
from landcover.features import Feature
from landcover.learning.folds import count_groups
from landcover.learning.temperature import TemperatureScaling
from landcover.model import Correction, LabelSites, Model
from landcover.model.model import MIN_CALIBRATED
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.training import local_maps
from landcover.training.doubts import Doubt, find_doubts
from landcover.training.fitting import Fit, Learner
from landcover.training.plan import Plan, PreparedScenes, Validation
from landcover.training.recipe import Recipe
from landcover.training.retraining import LikeModel, by_name, record_folds
from landcover.training.samples import Samples, TrainingData, collect_samples
from landcover.training.scoring import Paired, Score, finite
from landcover.training.several_scenes import training_order
from landcover.version import VERSION

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels

_NOT_RECORDED = {"workers", "suggest", "compare"}  # settings that do not change a model


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """What training found. `workflows.train.Training` puts it into words."""

    model: Model
    config: Config
    labels: Labels
    fit: Fit
    candidates: list[Feature]  # every feature, in the order of the search's `frequency`
    objects: int  # in the labelled tiles
    places: np.ndarray  # for each class, the number of groups that hold it
    samples: np.ndarray  # for each class, the number of objects that were learned from
    score: Score | None
    paired: Paired | None  # beside the score of the model that it was trained like
    held_out_by: str  # what counts as one group, such as a polygon
    scene_kappas: dict[str, float | None]
    doubts: list[Doubt]  # the strongest first
    notes: list[str]
    warnings: list[str]
    timings: Timings


def train(
    scenes: Sequence[Scene],
    labels: Labels,
    config: Config,
    estimator: Any = None,
    like: Model | None = None,
) -> Trained:
    """Train a model on the labelled objects of `scenes`, and score it on held-out labels.

    `estimator` is a scikit-learn classifier with `predict_proba`, to use in place of the ensemble.
    `like` is an earlier model, which fixes the objects, the features and the folds.
    """
    _check_estimator(estimator)
    plan = LikeModel(like) if like else Plan()
    timings = Timings()

    with timings.stage("objects"):
        order = training_order(scenes, labels)
        prepared = plan.prepare_scenes([scenes[index] for index in order], config)
        prepared = prepared._replace(order=order)
        data = collect_samples(prepared.scenes, labels, config, plan.calibration)
    fitted = _fit(plan, data, labels.legend, estimator, timings)
    with timings.stage("score"):
        validation = _cross_validate(plan, fitted.learner, data, labels.legend)
    with timings.stage("objects"):  # it samples the scenes' pixels
        model = _build_model(prepared, data, fitted, validation.score, labels)

    return _gather_results(model, plan, prepared, labels, data, fitted, validation, timings)


class _Fitted(NamedTuple):
    learner: Learner
    fit: Fit
    corrections: tuple[Correction, ...]
    probabilities: np.ndarray  # of the samples, smoothed but not yet corrected


def _check_estimator(estimator: Any) -> None:
    if estimator is not None and not hasattr(estimator, "predict_proba"):
        raise TrainingError(
            f"{type(estimator).__name__} gives no probabilities. "
            "Use a classifier with predict_proba."
        )


def _fit(
    plan: Plan, data: TrainingData, legend: Legend, estimator: Any, timings: Timings
) -> _Fitted:
    """Fit the classifier, and krige the errors that its map makes at the labels."""
    samples = data.samples
    # Beside polygons, points and lines mark what is too small or thin to have a pure interior.
    mixed_groups = np.unique(samples.groups[samples.geometry_types != "Polygon"]).tolist()
    averages_dates = data.calibration.segmenter.averages_dates
    recipe = Recipe.for_objects(
        samples.features, data.config, mixed_groups, estimator, averages_dates
    )
    learner = Learner(data.config, legend.names, recipe)
    fit = plan.fit(learner, samples, timings)
    with timings.stage("fit"):
        [predictions] = local_maps.predict_smoothed(data, [fit])
        by_scene = local_maps.krige_errors(data, predictions, used=~samples.tied)
    return _Fitted(
        learner=learner,
        fit=fit,
        corrections=tuple(correction for of_scene in by_scene.values() for correction in of_scene),
        probabilities=local_maps.probabilities_at_samples(data, predictions),
    )


def _cross_validate(plan: Plan, learner: Learner, data: TrainingData, legend: Legend) -> Validation:
    if not data.config.score.enabled:
        return Validation()
    return plan.cross_validate(learner, data, legend)


def _build_model(
    prepared: PreparedScenes,
    data: TrainingData,
    fitted: _Fitted,
    score: Score | None,
    labels: Labels,
) -> Model:
    samples = data.samples
    x, y, _ = samples.for_fitting()
    spectrum = spectrum_of(prepared.scenes[0].bands)
    spectra = x[:, samples.feature_mask([f"mean_{band}" for band in spectrum])]
    domain = TrainingDomain.of(prepared.scenes, spectra, y, data.config.workers)
    classifier = fitted.fit.classifier
    columns = classifier.columns
    folds = record_folds(data, score) if score else None
    return Model(
        signature=Signature.of(prepared.scenes[0], domain.values),
        domain=domain.hiding(spectra),
        calibration=data.calibration,
        columns=tuple(samples.features[column].name for column in columns),
        classifier=classifier.for_columns(columns),
        smoothing=float(data.config.map.smoothing),
        keep_detail=local_maps.keeps_detail(data, classifier),
        legend=labels.legend,
        record=_record(data, fitted.fit, score) | _record_of_labels(labels),
        sites=LabelSites(data.account.trained, fitted.corrections, folds, labels.unanswered),
        relation=prepared.relation,
        temperature_scaling=_calibrate_probabilities(data, score, classifier.classes),
    )


def _calibrate_probabilities(
    data: TrainingData, score: Score | None, classes: np.ndarray
) -> TemperatureScaling | None:
    """Fit the probabilities to the held-out predictions, if those stand for the whole map."""
    if score is None or data.hand_picked:
        return None
    votes = data.samples.scored_votes
    is_held_out = score.sample_folds[votes.objects] >= 0
    votes = votes.take(is_held_out & np.isin(votes.classes, classes))
    if len(votes.objects) < MIN_CALIBRATED:
        return None
    # Every group counts the same, or a few polygons added as fixes would outweigh the points.
    _, groups = np.unique(data.samples.groups[votes.objects], return_inverse=True)
    weights = votes.pixels / np.bincount(groups, votes.pixels)[groups]
    probabilities = score.probabilities[votes.objects]
    return TemperatureScaling.fit(probabilities, votes.classes, weights, tuple(classes.tolist()))


def _record(data: TrainingData, fit: Fit, score: Score | None) -> dict[str, Any]:
    """Return what a model and its maps keep of the training, as JSON values."""
    record: dict[str, Any] = {
        "version": VERSION,
        "settings": data.config.model_dump(exclude=_NOT_RECORDED, exclude_none=True),
        "feature_weights": by_name(data.samples, fit.weights),
        "kappa": None,
        "kappa_interval": None,
        "overall_accuracy": None,
        "kappa_all_features": None,
        "hand_picked": data.hand_picked,
    }
    if score:
        record["kappa"] = finite(score.confusion.kappa)
        record["kappa_interval"] = [finite(end) for end in score.interval]
        record["overall_accuracy"] = finite(score.confusion.overall_accuracy)
        if score.on_all_features:
            record["kappa_all_features"] = finite(score.on_all_features.kappa)
    return record


def _record_of_labels(labels: Labels) -> dict[str, Any]:
    """Return what `--suggest` needs to ask for more labels like these."""
    record: dict[str, Any] = {}
    if labels.field:
        record["class_field"] = {"name": labels.field, "values": list(labels.field_values)}
    if labels.answers:
        record["suggested_rounds"] = max(answer.suggestion.round for answer in labels.answers)
    return record


def _gather_results(
    model: Model,
    plan: Plan,
    prepared: PreparedScenes,
    labels: Labels,
    data: TrainingData,
    fitted: _Fitted,
    validation: Validation,
    timings: Timings,
) -> Trained:
    score = validation.score
    _, y, groups = data.samples.for_fitting()
    class_count = len(labels.legend.classes)
    group_counts = count_groups(y, groups)
    probabilities = score.probabilities if score else fitted.probabilities
    of_reading = [text for scene in prepared.scenes for text in scene.warnings_on_reading()]
    scene_notes = dict.fromkeys(note for scene in prepared.scenes for note in scene.notes)
    return Trained(
        model=model,
        config=data.config,
        labels=labels,
        fit=fitted.fit,
        candidates=data.samples.features,
        objects=data.account.object_count,
        places=np.pad(group_counts, (0, class_count - len(group_counts))),
        samples=np.bincount(y, minlength=class_count),
        score=score,
        paired=validation.paired,
        held_out_by=data.samples.held_out_by,
        scene_kappas=_scene_kappas(score, data.samples, prepared),
        doubts=find_doubts(probabilities, data.samples.votes, labels),
        notes=[*scene_notes, *labels.notes, *data.account.notes, *fitted.learner.notes(len(y))],
        warnings=[
            *plan.warnings,
            *of_reading,
            *labels.warnings,
            *data.account.warnings,
            *fitted.fit.warnings,
        ],
        timings=timings,
    )


def _scene_kappas(
    score: Score | None, samples: Samples, prepared: PreparedScenes
) -> dict[str, float | None]:
    """Return the held-out kappa of each scene's labels, by its name and in the given order."""
    names = [prepared.scenes[index].name for index in np.argsort(prepared.order)]
    scene_of_vote = np.array(prepared.order)[samples.positions.scenes[samples.scored_votes.objects]]
    kappas: dict[str, float | None] = {}
    for index, name in enumerate(names):
        key = name if names.count(name) == 1 else f"{name} ({index + 1})"
        votes = samples.scored_votes.take(scene_of_vote == index)
        kappas[key] = finite(score.confusion_of(votes).kappa) if score else None
    return kappas
