"""The held-out score: the whole training is repeated without each fold, whose places are then mapped and checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.core.progress import track
from landcover.learning.folds import outer_folds
from landcover.training.fitting import Fit, Learner
from landcover.training.labelling import Votes

_RESAMPLES = 400


@dataclass(frozen=True, eq=False)
class Score:
    """Confusion matrices count labelled pixels; a point or a table's row counts once."""

    confusion: Confusion
    on_all_features: Confusion
    interval: tuple[float, float]  # of kappa, at 95%, from resampling whole groups
    folds: int
    groups: int
    probabilities: np.ndarray  # of each sample while held out; NaN for one that never was
    unscored: list[int]  # classes with too few places to hold one out

    def confusion_of(self, votes: Votes) -> Confusion:
        return _confusion(self.probabilities, votes)


def hold_out(
    learner: Learner,
    samples: tuple[np.ndarray, np.ndarray, np.ndarray],
    votes: Votes,
    apply: Callable[[Fit, np.ndarray], np.ndarray],
    unlearned: np.ndarray | None = None,
) -> Score | None:
    """`samples` is x, y and groups. `apply(fit, used)` gives every sample's probabilities as they would be delivered
    by a fit on the samples in the mask `used`.

    `unlearned` samples are tested but never learned from, since leaving mixed ground out would flatter the score.
    None if there are too few groups to hold any out.
    """
    (x, y, groups), config = samples, learner.config
    sure = np.ones(len(y), bool) if unlearned is None else ~unlearned
    folds = outer_folds(y[sure], groups[sure], config.score.folds, config.seed)
    numbers = np.unique(folds[folds >= 0])
    if not len(numbers):
        return None
    members = np.unique(groups, return_inverse=True)[1]
    by_group = np.resize(numbers, members.max() + 1)
    by_group[members[sure]] = folds
    folds = by_group[members]
    held = np.full((2, len(y), len(learner.names)), np.nan, np.float32)
    for number in track(numbers, "Scoring on held-out places", len(numbers)):
        tested = folds == number
        used = sure & ~tested
        for found, fit in zip(held, learner.fit_fold(x[used], y[used], groups[used]), strict=True):
            found[tested] = apply(fit, used)[tested]
    votes = votes.take(folds[votes.objects] >= 0)
    members = np.unique(groups[votes.objects], return_inverse=True)[1]
    return Score(
        _confusion(held[0], votes),
        _confusion(held[1], votes),
        _interval(held[0], votes, members, config.seed),
        len(numbers),
        int(members.max()) + 1,
        held[0],
        np.setdiff1d(y[sure], y[sure & (folds >= 0)]).tolist(),
    )


def finite(value: float) -> float | None:
    return round(float(value), 6) if np.isfinite(value) else None


def _confusion(probabilities: np.ndarray, votes: Votes) -> Confusion:
    votes, classes = votes.take(~np.isnan(probabilities[votes.objects, 0])), probabilities.shape[1]
    cells = probabilities.argmax(1)[votes.objects] * classes + votes.classes
    return Confusion(np.bincount(cells, votes.pixels, classes**2).astype(np.int64).reshape(classes, classes))


def _interval(probabilities: np.ndarray, votes: Votes, members: np.ndarray, seed: int) -> tuple[float, float]:
    rng, groups, classes = np.random.default_rng(seed), members.max() + 1, probabilities.shape[1]
    cells = probabilities.argmax(1)[votes.objects] * classes + votes.classes
    kappas = []
    for _ in range(_RESAMPLES):
        weights = np.bincount(rng.integers(groups, size=groups), minlength=groups)[members] * votes.pixels
        kappas.append(Confusion(np.bincount(cells, weights, classes**2).reshape(classes, classes)).kappa)
    low, high = np.nanpercentile(kappas, (2.5, 97.5))
    # Resampling knows only the errors that it has seen. Even with none, this share of places may be wholly wrong
    # (Clopper and Pearson's bound), and kappa counts them against the errors of chance.
    unseen, shares = 1 - 0.025 ** (1 / groups), np.bincount(votes.classes, votes.pixels) / votes.pixels.sum()
    return float(min(low, max(1 - unseen / (1 - shares @ shares), -1))), float(high)
