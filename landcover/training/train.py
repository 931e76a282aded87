"""Scenes and labels to a model and its honest score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.legend import Legend
from landcover.core.progress import Timings
from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.errors import TrainingError
from landcover.features import Feature
from landcover.learning.folds import count_groups
from landcover.model import Correction, LabelSites, Model
from landcover.model.conversion import convert_together
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.series.prediction import complete_together
from landcover.training import rehearsal, retraining
from landcover.training.fitting import Fit, Learner, Recipe
from landcover.training.samples import LabelledObjects, gather
from landcover.training.scoring import NEW, EarlierFolds, Score, finite, hold_out
from landcover.version import VERSION

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels

# A place is doubtful when another class is more probable there than its own by this much.
_DOUBT = 0.5
_SAMPLES_OF_A_LINE = 10


class Doubt(NamedTuple):
    """A labelled place that the model disagrees with."""

    place: int  # its row in `Labels.places`
    feature: Any  # its id in the label file
    labelled: str
    mapped: str
    margin: float  # the mapped class's probability less the labelled one's


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """What training found. `workflows.train.Training` puts it into words."""

    model: Model
    config: Config
    labels: Labels
    fit: Fit
    candidates: list[Feature]  # every feature, in the order of the search's `frequency`
    objects: int
    places: np.ndarray  # groups that hold each class
    samples: np.ndarray  # labelled objects of each class
    score: Score | None
    paired: retraining.Paired | None  # beside the model that it was trained like
    held_out_by: str  # what counts as one place, such as a polygon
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
    """Gather the labelled objects, fit, score, and pack the model.

    `estimator` is any scikit-learn classifier with `predict_proba`, to stand in for the final SVM. With `like`, that
    model's objects and features are used, and there is no search.
    """
    if estimator is not None and not hasattr(estimator, "predict_proba"):
        raise TrainingError(
            f"{type(estimator).__name__} gives no probabilities. Use a classifier with predict_proba."
        )
    timings, names = Timings(), labels.legend.names
    with timings.stage("objects"):
        if like:
            scenes, relation = [like.prepare(one, judge=False) for one in scenes], like.relation
        else:
            scenes, relation = complete_together(scenes, config.workers)
            scenes = convert_together(scenes)
        found = gather(scenes, labels, config, like.calibration if like else None)
        config, unlearned = found.config, _unlearned(found, names)
        x, y, groups = found.x[~unlearned], found.y[~unlearned], found.groups[~unlearned]
        experience = TrainingDomain.of(scenes, _spectra(x, found, scenes[0]), y, config.workers)
    # Beside polygons, points and lines mark what is too small or thin to have a pure inside.
    mixed_groups = np.unique(found.groups[found.shapes != "Polygon"]).tolist()
    learner = Learner(
        config, names, Recipe.for_objects(found.features, config, mixed_groups, estimator)
    )
    if like:
        with timings.stage("fit"):
            fit = learner.fit_on(
                _mask_of(like.feature_names, found), x, y, groups, config.svm.folds
            )
    else:
        fit = learner.fit(x, y, groups, timings)
    with timings.stage("fit"):
        [opinions] = rehearsal.classify(found, fit)
        corrections = rehearsal.correct(found, opinions, ~found.tied)
    with timings.stage("score"):
        score, paired = (
            _score(learner, found, unlearned, labels.legend, like)
            if config.score.enabled
            else (None, None)
        )
    places, scene_notes = (
        count_groups(y, groups),
        dict.fromkeys(note for scene in scenes for note in scene.notes),
    )
    return Trained(
        model=replace(
            _model(scenes[0], labels, found, experience, fit, corrections, score), relation=relation
        ),
        config=config,
        labels=labels,
        fit=fit,
        candidates=found.features,
        objects=found.objects,
        places=np.pad(places, (0, len(names) - len(places))),
        samples=np.bincount(y, minlength=len(names)),
        score=score,
        paired=paired,
        held_out_by=found.held_out_by,
        scene_kappas=_scene_kappas(score, found, scenes),
        doubts=_doubts(
            score.probabilities if score else rehearsal.at_samples(found, opinions), found, labels
        ),
        notes=[*scene_notes, *labels.notes, *found.notes, *learner.notes(len(y))],
        warnings=[*labels.warnings, *found.warnings, *fit.warnings, *retraining.warnings(like)],
        timings=timings,
    )


def _unlearned(found: LabelledObjects, names: list[str]) -> np.ndarray:
    """The samples that the classifier is not fitted on: those that are tied, and most of each line's.

    A line runs over mixed pixels, and so many of those would draw like ground all over the scene into its class.
    """
    unlearned, places = found.tied.copy(), found.votes.winners().places
    for line in np.unique(places[found.shapes == "LineString"]):
        own = np.flatnonzero((places == line) & ~found.tied)
        unlearned[np.setdiff1d(own, own[:: len(own) // _SAMPLES_OF_A_LINE + 1])] = True
    y = found.y[~unlearned]
    if not len(y):
        raise TrainingError(
            "In every labelled object two classes have equal labels. Remove those that are wrong."
        )
    if y.min() == y.max():
        raise TrainingError(
            f"Only one class, {names[y[0]]!r}, has labels on valid pixels. Label at least two classes there."
        )
    return unlearned


def _spectra(x: np.ndarray, found: LabelledObjects, scene: Scene) -> np.ndarray:
    names = [feature.name for feature in found.features]
    return x[:, [names.index(f"mean_{band}") for band in scene.bands if band in REFLECTIVE_BANDS]]


def _mask_of(names: Sequence[str], found: LabelledObjects) -> np.ndarray:
    return np.array([feature.name in names for feature in found.features])


def _score(
    learner: Learner,
    found: LabelledObjects,
    unlearned: np.ndarray,
    legend: Legend,
    like: Model | None,
) -> tuple[Score | None, retraining.Paired | None]:
    scored = partial(
        hold_out,
        learner,
        (found.x, found.y, found.groups),
        found.votes,
        partial(rehearsal.as_mapped, found),
    )
    if like and like.sites.folds and (rows := retraining.match(found, like.sites.folds)).max() >= 0:
        subsets = {fold: _mask_of(names, found) for fold, names in like.sites.folds.subsets.items()}
        if score := scored(
            unlearned,
            EarlierFolds(np.where(rows >= 0, like.sites.folds.numbers[rows], NEW), subsets),
        ):
            return score, retraining.compare(found, score, legend, like, rows, found.config.seed)
    # A subset that was chosen with these places would flatter them, so each fold searches for its own.
    return scored(unlearned), None


def _model(
    scene: Scene,
    labels: Labels,
    found: LabelledObjects,
    experience: TrainingDomain,
    fit: Fit,
    corrections: list[tuple[int, Correction]],
    score: Score | None,
) -> Model:
    columns = fit.classifier.columns
    return Model(
        signature=Signature.of(scene, experience.values),
        domain=experience.hiding(_spectra(found.x, found, scene)),
        calibration=found.calibration,
        columns=tuple(found.features[column].name for column in columns),
        classifier=fit.classifier.reading(columns),
        smoothing=float(found.config.map.smoothing),
        keep_detail=rehearsal.keeps_detail(found, fit),
        legend=labels.legend,
        record=_record(found.config, score) | {"hand_picked": bool(found.hand_picked)},
        sites=LabelSites(
            found.trained,
            tuple(correction for _, correction in corrections),
            retraining.folds_of(found, score) if score else None,
        ),
    )


def _record(config: Config, score: Score | None) -> dict[str, Any]:
    return {
        "version": VERSION,
        "settings": config.model_dump(exclude={"workers", "compare"}, exclude_none=True),
        "kappa": score and finite(score.confusion.kappa),
        "kappa_interval": score and list(map(finite, score.interval)),
        "overall_accuracy": score and finite(score.confusion.overall_accuracy),
        "kappa_all_features": score
        and score.on_all_features
        and finite(score.on_all_features.kappa),
    }


def _scene_kappas(
    score: Score | None, found: LabelledObjects, scenes: Sequence[Scene]
) -> dict[str, float | None]:
    owners, names = found.scenes[found.votes.objects], [scene.name for scene in scenes]
    return {
        name if names.count(name) == 1 else f"{name} ({index + 1})": (
            finite(score.confusion_of(found.votes.take(owners == index)).kappa) if score else None
        )
        for index, name in enumerate(names)
    }


def _doubts(probabilities: np.ndarray, found: LabelledObjects, labels: Labels) -> list[Doubt]:
    if labels.places is None:
        return []
    votes = found.votes.take(~np.isnan(probabilities[found.votes.objects, 0]))
    sums = np.zeros((len(labels.places), probabilities.shape[1]))
    np.add.at(sums, votes.places, probabilities[votes.objects] * votes.pixels[:, None])
    own, features, names = (
        labels.places["class_index"].to_numpy(),
        labels.places["feature"].tolist(),
        labels.legend.names,
    )
    margins = (sums.max(1) - sums[np.arange(len(own)), own]) / np.maximum(sums.sum(1), 1e-9)
    return [
        Doubt(
            place,
            features[place],
            names[own[place]],
            names[sums[place].argmax()],
            round(float(margins[place]), 3),
        )
        for place in np.argsort(-margins, kind="stable")[
            : np.count_nonzero(margins > _DOUBT)
        ].tolist()
    ]
