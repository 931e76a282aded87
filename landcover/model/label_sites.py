"""The parts of a model that show where its labels lie. They are stored in its side file."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.core.grid import Grid
from landcover.core.places import TrainedPlaces
from landcover.learning.kriging import Kriging


class Correction(NamedTuple):
    """The kriging of the classifier's errors at the labels of one training scene."""

    grid: Grid
    # float32 (labels, bands): each label's pixel. It tells whether a scene is the labelled image.
    values: np.ndarray
    kriging: Kriging


class Folds(NamedTuple):
    """The cross-validation of a model, which a run with `--like` repeats without a search."""

    marks: np.ndarray  # (samples, 3): the x and y of each sample's centre, and its first feature
    numbers: np.ndarray  # the fold that held each sample out, or -1
    guesses: np.ndarray  # the class that was predicted for it in that fold, or -1
    subsets: dict[int, dict[str, float]]  # the features that each fold chose, with their weights


class LabelSites(NamedTuple):
    """All that a model knows of its labels' positions. Other scenes are mapped without it."""

    trained: tuple[TrainedPlaces, ...] = ()  # the labelled pixels of each training scene
    corrections: tuple[Correction, ...] = ()
    folds: Folds | None = None  # None if the model was not scored
    # The x and y of suggested points that got no answer, in the CRS of their scene.
    unanswered: tuple[tuple[float, float], ...] = ()


class MissingSites(NamedTuple):
    """Marks a model that was opened without its side file."""

    digest: str  # of the side file that belongs to the model
    reason: str  # a sentence for the user, such as "The side file a.model.trained is missing."
