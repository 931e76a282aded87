"""The steps of training that a run with `--like` does differently, as an ordinary run does them.

`retraining.LikeModel` overrides them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.legend import Legend
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.learning.folds import count_groups
from landcover.model import Calibration
from landcover.series.prediction import BandPredictor, complete_together
from landcover.training.fitting import Fit, Learner
from landcover.training.local_maps import probabilities_as_mapped
from landcover.training.samples import Samples, TrainingData
from landcover.training.scoring import EarlierFolds, Paired, Score, hold_out
from landcover.training.several_scenes import bring_together


class PreparedScenes(NamedTuple):
    """The training scenes, all in the bands and units that the model will read."""

    scenes: list[Scene]
    relation: BandPredictor | None  # predicts what a date or a layer lacks; None for one date
    order: Sequence[int] = (0,)  # where each stood among the scenes as they were given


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

    def prepare_scenes(self, scenes: Sequence[Scene], config: Config) -> PreparedScenes:
        """Give all the scenes the same dates, bands and units, and match those that overlap."""
        matched = bring_together(scenes, config.map.match, config.workers)
        return PreparedScenes(*complete_together(matched, config.workers))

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
    _, y, groups = samples.for_fitting()
    can_be_held_out = np.flatnonzero(count_groups(y, groups) > 1)
    if len(np.intersect1d(samples.scored_votes.classes, can_be_held_out)) < 2:
        return None
    return hold_out(
        learner,
        (samples.x, samples.y, samples.groups),
        samples.scored_votes,
        partial(probabilities_as_mapped, data),
        learned=samples.learned,
        earlier=earlier,
    )
