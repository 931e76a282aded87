"""The steps of training that a run with `--like` does differently, as an ordinary run does them.

`retraining.LikeModel` overrides them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from landcover.core.legend import Legend
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.model import Calibration
from landcover.model.conversion import convert_together
from landcover.series.prediction import BandPredictor, complete_together
from landcover.training.fitting import Fit, Learner
from landcover.training.local_maps import probabilities_as_mapped
from landcover.training.samples import Samples, TrainingData
from landcover.training.scoring import EarlierFolds, Paired, Score, hold_out


class PreparedScenes(NamedTuple):
    """The training scenes, all in the bands and units that the model will read."""

    scenes: list[Scene]
    relation: BandPredictor | None  # predicts what a date or a layer lacks; None for one date


class Validation(NamedTuple):
    """The result of cross-validation."""

    score: Score | None = None  # None if it is turned off, or if there are too few labels
    paired: Paired | None = None  # beside the score of the model that was given with `--like`


class Plan:
    """Training in which the labels decide everything: calibration, features and folds."""

    @property
    def calibration(self) -> Calibration | None:
        """The calibration to use, or None to make one."""
        return None

    @property
    def warnings(self) -> list[str]:
        return []

    def prepare_scenes(self, scenes: Sequence[Scene], workers: int | None) -> PreparedScenes:
        """Give all the scenes the same dates, bands and units."""
        completed, relation = complete_together(scenes, workers)
        return PreparedScenes(convert_together(completed), relation)

    def fit(self, learner: Learner, samples: Samples, timings: Timings) -> Fit:
        """Search for the features, and fit the classifier."""
        return learner.fit(*samples.for_fitting(), timings)

    def cross_validate(self, learner: Learner, data: TrainingData, legend: Legend) -> Validation:
        """Score the method on held-out labels. Each fold runs a search of its own."""
        return Validation(score_local_maps(learner, data))


def score_local_maps(
    learner: Learner, data: TrainingData, earlier: EarlierFolds | None = None
) -> Score | None:
    """Repeat the training without each fold, and score its map at that fold's labels."""
    samples = data.samples
    return hold_out(
        learner,
        (samples.x, samples.y, samples.groups),
        samples.votes,
        partial(probabilities_as_mapped, data),
        learned=samples.learned,
        earlier=earlier,
    )
