"""The held-out score: the whole training is repeated without each fold, which is then predicted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from landcover.assessment.confusion import Confusion
from landcover.core.progress import track
from landcover.core.tiles import count_workers, stream
from landcover.learning.folds import outer_folds
from landcover.learning.thinning import THREAD_POOLS
from landcover.training.fitting import Fit, Learner
from landcover.training.labelling import Votes

NEW = -2  # the earlier fold of a sample that the earlier model did not have
_RESAMPLES = 400


@dataclass(frozen=True, eq=False)
class Score:
    """A held-out score. Its matrices count labelled pixels; a point or a table's row is one."""

    confusion: Confusion
    on_all_features: Confusion | None  # the same with no feature selection
    interval: tuple[float, float]  # of kappa, at 95%, from resampling whole groups
    folds: int
    groups: int
    probabilities: np.ndarray  # of each sample while it was held out; NaN if it never was
    sample_folds: np.ndarray  # the fold that held each sample out, or -1
    subsets: dict[int, np.ndarray]  # each fold's weight for every column; 0 if not chosen
    unscored: list[int]  # the classes with too few groups to hold one out

    @property
    def predicted(self) -> np.ndarray:
        """Each sample's class while it was held out, or -1 if it never was."""
        return np.where(self.sample_folds >= 0, self.probabilities.argmax(axis=1), -1)

    def confusion_of(self, votes: Votes) -> Confusion:
        """Return the confusion matrix of a part of the labels."""
        return _confusion(self.probabilities, votes)


class EarlierFolds(NamedTuple):
    """The folds of an earlier score. A fold's features may score only groups that it never saw."""

    numbers: np.ndarray  # each sample's earlier fold, -1 if it was never held out, or NEW
    subsets: dict[int, np.ndarray]  # each fold's weight for every column


class Paired(NamedTuple):
    """The held-out kappas of an earlier model and a new one, on the same groups."""

    places: int  # the number of those groups
    before: float
    after: float
    interval: tuple[float, float]  # of after − before, at 95%


def hold_out(
    learner: Learner,
    samples: tuple[np.ndarray, np.ndarray, np.ndarray],
    votes: Votes,
    predict: Callable[[Sequence[Fit], np.ndarray], ArrayLike],
    learned: np.ndarray | None = None,
    earlier: EarlierFolds | None = None,
) -> Score | None:
    """Cross-validate `learner`. Return None if there are too few groups to hold any out.

    Args:
        samples: The features, classes and groups of all the samples.
        votes: The labelled pixels that are scored.
        predict: Called with a fold's fits and the mask of the samples that they learned from. It
            returns the probabilities of all the samples, as (fits, samples, classes).
        learned: A mask of the samples that may be learned from; all by default. The others are
            still scored, since leaving out mixed objects would flatter the score.
        earlier: Folds to use again, with their features. No fold then runs a search.
    """
    x, y, groups = samples
    config = learner.config
    if learned is None:
        learned = np.ones(len(y), bool)
    folds = assign_outer_folds(y, groups, learned, config.score.folds, config.seed, earlier)
    numbers = np.unique(folds[folds >= 0]).tolist()
    if not numbers:
        return None

    # Folds run side by side, since each spends much time in Python, where a second thread waits.
    workers = count_workers(config.workers)
    workers_per_fold = min(workers, 2 * workers // min(workers, len(numbers)))
    learner = replace(learner, config=config.model_copy(update={"workers": workers_per_fold}))

    def score_fold(number: int) -> tuple[np.ndarray, np.ndarray]:
        used = learned & (folds != number)
        rows = (x[used], y[used], groups[used])
        fits: Sequence[Fit]
        if earlier:
            fits = [learner.fit_on(earlier.subsets[number], *rows, config.search.folds)]
        else:
            fits = learner.fit_fold(*rows)
        return fits[0].weights, np.asarray(predict(fits, used))[:, folds == number]

    # The first layer is for the selected features, and the second for all features.
    fit_count = 1 if earlier else 2
    probabilities = np.full((fit_count, len(y), len(learner.names)), np.nan, np.float32)
    subsets = {}
    # The limit is set once for all folds, or one fold would lift it under another.
    with THREAD_POOLS.limit(limits=1):
        results = stream(score_fold, numbers, workers)
        results = track(results, "Scoring on held-out places", len(numbers))
        for number, (weights, held_out) in zip(numbers, results, strict=True):
            subsets[number] = weights
            probabilities[:, folds == number] = held_out

    votes = votes.take(folds[votes.objects] >= 0)
    group_of_vote = _number_groups(groups, votes)
    predicted = probabilities[0].argmax(axis=1)
    return Score(
        confusion=_confusion(probabilities[0], votes),
        on_all_features=None if earlier else _confusion(probabilities[1], votes),
        interval=_kappa_interval(predicted, votes, group_of_vote, config.seed),
        folds=len(numbers),
        groups=int(group_of_vote.max()) + 1,
        probabilities=probabilities[0],
        sample_folds=folds,
        subsets=subsets,
        unscored=np.setdiff1d(y[learned], y[learned & (folds >= 0)]).tolist(),
    )


def assign_outer_folds(
    y: np.ndarray,
    groups: np.ndarray,
    learned: np.ndarray,
    n_folds: int,
    seed: int,
    earlier: EarlierFolds | None,
) -> np.ndarray:
    """Return each sample's fold, or -1 if it is never held out. A group is never split."""
    if earlier:
        n_folds = len(earlier.subsets)
    folds = outer_folds(y[learned], groups[learned], n_folds, seed)
    if folds.max() < 0:
        return np.full(len(y), -1)
    _, group_of_sample = np.unique(groups, return_inverse=True)
    # The groups that have no learned sample go to each fold in turn.
    fold_of_group = np.resize(np.unique(folds[folds >= 0]), group_of_sample.max() + 1)
    fold_of_group[group_of_sample[learned]] = folds
    if not earlier:
        return fold_of_group[group_of_sample]

    # New groups get the numbers of the earlier folds, and old groups go back to their own.
    fold_of_group = np.append(list(earlier.subsets), -1)[fold_of_group]
    pairs = np.unique([group_of_sample, earlier.numbers], axis=1)
    old_groups, old_folds = pairs[:, pairs[1] != NEW]
    # If a group now joins samples of several folds, every fold's search has seen a part of it.
    joins_folds = np.bincount(old_groups)[old_groups] > 1
    fold_of_group[old_groups] = np.where(joins_folds, -1, old_folds)
    # Training must never lose a class.
    for class_index in np.unique(y[learned]):
        class_groups = group_of_sample[learned & (y == class_index)]
        if np.ptp(fold_of_group[class_groups]) == 0:
            fold_of_group[class_groups] = -1
    folds = fold_of_group[group_of_sample]
    if len(np.unique(y[folds >= 0])) < 2:
        return np.full(len(y), -1)
    return folds


def compare_kappas(
    before: np.ndarray, after: np.ndarray, votes: Votes, groups: np.ndarray, seed: int
) -> Paired | None:
    """Compare two predictions of each sample's class on `votes`, by a paired bootstrap.

    Return None if the votes hold fewer than two classes.
    """
    if len(np.unique(votes.classes)) < 2:
        return None
    group_of_vote = _number_groups(groups, votes)
    kappas_before = _bootstrap_kappas(before, votes, group_of_vote, seed)
    kappas_after = _bootstrap_kappas(after, votes, group_of_vote, seed)
    low, high = np.nanpercentile(kappas_after - kappas_before, (2.5, 97.5)).tolist()
    return Paired(
        places=int(group_of_vote.max()) + 1,
        before=_kappa(before, votes),
        after=_kappa(after, votes),
        interval=(low, high),
    )


def finite(value: float) -> float | None:
    """Round a figure for JSON, which has no NaN or infinity: those become None."""
    return round(float(value), 6) if np.isfinite(value) else None


def _number_groups(groups: np.ndarray, votes: Votes) -> np.ndarray:
    """Return the group of each vote, numbered from 0 with no gaps."""
    _, numbers = np.unique(groups[votes.objects], return_inverse=True)
    return numbers


def _tally(
    predicted: np.ndarray, votes: Votes, classes: int, weights: np.ndarray | int = 1
) -> Confusion:
    """`predicted` is a class for each sample, and `weights` how many times each vote counts."""
    cells = predicted[votes.objects] * classes + votes.classes
    counts = np.bincount(cells, weights * votes.pixels, minlength=classes**2)
    return Confusion(counts.astype(np.int64).reshape(classes, classes))


def _confusion(probabilities: np.ndarray, votes: Votes) -> Confusion:
    held_out = votes.take(~np.isnan(probabilities[votes.objects, 0]))
    return _tally(probabilities.argmax(axis=1), held_out, probabilities.shape[1])


def _kappa(predicted: np.ndarray, votes: Votes, weights: np.ndarray | int = 1) -> float:
    classes = max(predicted[votes.objects].max(), votes.classes.max()) + 1
    return _tally(predicted, votes, classes, weights).kappa


def _bootstrap_kappas(
    predicted: np.ndarray, votes: Votes, group_of_vote: np.ndarray, seed: int
) -> np.ndarray:
    """Return the kappas of resamples of whole groups. One seed always draws the same groups."""
    random = np.random.default_rng(seed)
    count = group_of_vote.max() + 1
    kappas = []
    for _ in range(_RESAMPLES):
        times_drawn = np.bincount(random.integers(count, size=count), minlength=count)
        kappas.append(_kappa(predicted, votes, times_drawn[group_of_vote]))
    return np.array(kappas)


def _kappa_interval(
    predicted: np.ndarray, votes: Votes, group_of_vote: np.ndarray, seed: int
) -> tuple[float, float]:
    kappas = _bootstrap_kappas(predicted, votes, group_of_vote, seed)
    low, high = np.nanpercentile(kappas, (2.5, 97.5))
    # Resampling knows only the errors that it has seen. Even with none, this share of the groups
    # may be wholly wrong (the Clopper-Pearson bound).
    unseen_error = 1 - 0.025 ** (1 / (group_of_vote.max() + 1))
    class_shares = np.bincount(votes.classes, votes.pixels) / votes.pixels.sum()
    chance_error = 1 - class_shares @ class_shares
    faultless_low = max(1 - unseen_error / chance_error, -1)
    return float(min(low, faultless_low)), float(high)
