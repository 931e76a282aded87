"""`--like`: training again with an earlier model's choices, so that only the labels differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landcover.config import CHOSEN_FOR_EACH_MAP, TRAINING_SECTIONS, Config
from landcover.core.legend import Legend
from landcover.core.names import listed, name_key
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.errors import ConfigError
from landcover.model import Calibration, Folds, Model
from landcover.training.fitting import Fit, Learner
from landcover.training.plan import Plan, PreparedScenes, Validation, score_local_maps
from landcover.training.samples import Samples, TrainingData
from landcover.training.scoring import NEW, EarlierFolds, Score, compare_kappas

_SAME_CENTRE = 0.01  # pixels


@dataclass(frozen=True)
class LikeModel(Plan):
    """Training in which an earlier model fixes the calibration, the features and the folds."""

    earlier: Model

    @property
    def calibration(self) -> Calibration:
        return self.earlier.calibration

    @property
    def warnings(self) -> list[str]:
        if not self.earlier.missing_sites:
            return []
        return [
            f"{self.earlier.missing_sites.reason} Without it, the two scores cannot be compared, "
            "and the earlier map lacks its corrections near the labels. "
            "Put the model's own side file beside it."
        ]

    def prepare_scenes(self, scenes: Sequence[Scene], config: Config) -> PreparedScenes:
        """Give the scenes the earlier model's dates, bands and units, and match them to it."""
        prepared = [
            self.earlier.prepare(scene, match=config.map.match, judge=False) for scene in scenes
        ]
        return PreparedScenes(prepared, self.earlier.relation)

    def fit(self, learner: Learner, samples: Samples, timings: Timings) -> Fit:
        """Fit the classifier on the earlier model's features, with no search."""
        # Models of formats 1 and 2 record no weights, since theirs were equal.
        equal = dict.fromkeys(self.earlier.feature_names, 1.0)
        weights = _by_column(samples, self.earlier.record.get("feature_weights", equal))
        with timings.stage("fit"):
            return learner.fit_on(weights, *samples.for_fitting(), learner.config.svm.folds)

    def cross_validate(self, learner: Learner, data: TrainingData, legend: Legend) -> Validation:
        """Score on the earlier model's folds, and compare the two scores.

        If those folds cannot be used, each new fold runs a search of its own. The model's features
        were chosen with the held-out labels, so they would flatter the score.
        """
        folds = self.earlier.sites.folds
        if folds is None:
            return super().cross_validate(learner, data, legend)
        earlier_rows = _find_earlier_rows(data, folds)
        is_old = earlier_rows >= 0
        score = None
        if is_old.any():
            numbers = np.where(is_old, folds.numbers[earlier_rows], NEW)
            subsets = {
                fold: _by_column(data.samples, weights) for fold, weights in folds.subsets.items()
            }
            score = score_local_maps(learner, data, EarlierFolds(numbers, subsets))
        if score is None:
            return super().cross_validate(learner, data, legend)

        # Both models are judged by today's labels. New labels are left out, since they are drawn
        # where the old map was wrong.
        old_classes = np.where(is_old, folds.guesses[earlier_rows], -1)
        held_out_by_both = (old_classes >= 0) & (score.sample_folds >= 0)
        votes = data.samples.votes
        paired = compare_kappas(
            before=indices_in(legend, self.earlier, data.config)[old_classes],
            after=score.predicted,
            votes=votes.take(held_out_by_both[votes.objects]),
            groups=data.samples.groups,
            seed=data.config.seed,
        )
        return Validation(score, paired)


def settings_like(model: Model, config: Config) -> Config:
    """Return the settings that `model` was trained with, overridden by those that `config` sets."""
    given = config.model_dump(exclude_unset=True)
    recorded = model.record.get("settings", {})
    changed = [
        f"segmentation.{key}"
        for key, value in given.get("segmentation", {}).items()
        if value != recorded["segmentation"][key]
    ]
    if changed:
        raise ConfigError(
            f"A run like a model keeps that model's objects. Leave out {listed(changed)}."
        )
    settings = {key: recorded[key] for key in ("seed", "legend") if key in recorded} | given
    for section in TRAINING_SECTIONS:
        old = recorded.get(section, {})
        new = given.get(section, {})
        inherited = {key: value for key, value in old.items() if key not in CHOSEN_FOR_EACH_MAP}
        overrides = {key: value for key, value in new.items() if value != "auto"}
        settings[section] = inherited | overrides
    return Config.model_validate(settings)


def record_folds(data: TrainingData, score: Score) -> Folds:
    """Keep what a later run with `--like` needs of this run's cross-validation."""
    subsets = {fold: by_name(data.samples, weights) for fold, weights in score.subsets.items()}
    return Folds(_marks(data), score.sample_folds, score.predicted, subsets)


def by_name(samples: Samples, weights: np.ndarray) -> dict[str, float]:
    """Return the weights of the chosen features by their names, from one for each column."""
    chosen = np.flatnonzero(weights)
    return {samples.features[column].name: float(weights[column]) for column in chosen}


def _by_column(samples: Samples, weights: dict[str, float]) -> np.ndarray:
    return np.array([weights.get(feature.name, 0.0) for feature in samples.features])


def _find_earlier_rows(data: TrainingData, folds: Folds) -> np.ndarray:
    """Return each sample's row in `folds`, or -1 if that object was not a sample then."""
    from scipy.spatial import KDTree

    marks = _marks(data)
    pixel_size = abs(data.grids[0].transform.determinant) ** 0.5
    # The first feature tells the object from one of another image that has the same centre.
    feature_step = np.abs(marks[:, 2]).mean() / 100 or 1
    units = np.array([pixel_size, pixel_size, feature_step])
    distances, rows = KDTree(folds.marks / units).query(marks / units)
    return np.where(distances < _SAME_CENTRE, rows, -1)


def _marks(data: TrainingData) -> np.ndarray:
    """Return the x and y of each sample's centre and its first feature, as (samples, 3)."""
    positions = data.samples.positions
    marks = np.empty((len(positions.centres), 3))
    for index, grid in enumerate(data.grids):
        in_scene = positions.scenes == index
        rows, cols = positions.centres[in_scene].T
        marks[in_scene, :2] = np.transpose(grid.transform * (cols, rows))
    marks[:, 2] = data.samples.x[:, 0]
    return marks


def indices_in(legend: Legend, earlier: Model, config: Config) -> np.ndarray:
    """Return where each class of `earlier` stands in `legend`, or an index past its end.

    Classes are matched by name. A class that the `legend` setting renames is still the same class.
    """
    earlier_entries = earlier.record.get("settings", {}).get("legend", {})
    index_of = {name_key(name): index for index, name in enumerate(legend.names)}
    keys = _entry_keys(legend, config.model_dump()["legend"])
    index_of_key = {key: index for index, key in enumerate(keys)}
    indices = []
    earlier_keys = _entry_keys(earlier.legend, earlier_entries)
    for name, key in zip(earlier.legend.names, earlier_keys, strict=True):
        if key in index_of_key:
            indices.append(index_of_key[key])
        else:
            indices.append(index_of.setdefault(name_key(name), len(index_of)))
    return np.array(indices)


def _entry_keys(legend: Legend, entries: dict[str, dict]) -> list[str]:
    """What each class was called before an entry of the `legend` setting renamed it."""
    key_of = {name_key(entry["name"]): key for key, entry in entries.items() if entry.get("name")}
    return [name_key(key_of.get(name_key(name), name)) for name in legend.names]
