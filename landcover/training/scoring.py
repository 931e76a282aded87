"""The held-out score: the whole training is repeated without each fold, whose places are then mapped and checked."""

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

NEW = -2
_RESAMPLES = 400


@dataclass(frozen=True, eq=False)
class Score:
    """Confusion matrices count labelled pixels; a point or a table's row counts once."""

    confusion: Confusion
    on_all_features: Confusion | None
    interval: tuple[float, float]  # of kappa, at 95%, from resampling whole groups
    folds: int
    groups: int
    probabilities: np.ndarray  # of each sample while held out; NaN for one that never was
    sample_folds: np.ndarray  # the fold that held each sample out, or -1
    subsets: dict[int, np.ndarray]  # the columns that each fold chose
    unscored: list[int]  # classes with too few places to hold one out

    def confusion_of(self, votes: Votes) -> Confusion:
        return _confusion(self.probabilities, votes)


class EarlierFolds(NamedTuple):
    """The folds of an earlier score. A fold's subset may be used again, but only on places that it never saw."""

    numbers: np.ndarray  # of each sample: its fold then, -1 if it was never held out, or NEW
    subsets: dict[int, np.ndarray]  # masks of the columns


def hold_out(
    learner: Learner,
    samples: tuple[np.ndarray, np.ndarray, np.ndarray],
    votes: Votes,
    apply: Callable[[Sequence[Fit], np.ndarray], ArrayLike],
    unlearned: np.ndarray | None = None,
    earlier: EarlierFolds | None = None,
) -> Score | None:
    """`samples` is x, y and groups. `apply(fits, used)` gives every sample's probabilities as they would be delivered
    by each of the fits on the samples in the mask `used`.

    `unlearned` samples are tested but never learned from, since leaving mixed ground out would flatter the score.
    With `earlier`, no fold searches. None if there are too few groups to hold any out.
    """
    (x, y, groups), config = samples, learner.config
    sure = np.ones(len(y), bool) if unlearned is None else ~unlearned
    folds = _deal(y, groups, sure, config.score.folds, config.seed, earlier)
    numbers = np.unique(folds[folds >= 0]).tolist()
    if not numbers:
        return None

    # Folds run side by side, since each spends much of its time in Python, where a second thread would wait.
    workers = count_workers(config.workers)
    each = min(workers, 2 * workers // min(workers, len(numbers)))
    learner = replace(learner, config=config.model_copy(update={"workers": each}))

    def score_fold(number: int) -> tuple[np.ndarray, np.ndarray]:
        used = sure & (folds != number)
        rows = x[used], y[used], groups[used]
        fits = (
            [learner.fit_on(earlier.subsets[number], *rows, config.search.folds)]
            if earlier
            else learner.fit_fold(*rows)
        )
        return fits[0].chosen, np.asarray(apply(fits, used))[:, folds == number]

    held, subsets = (
        np.full((1 if earlier else 2, len(y), len(learner.names)), np.nan, np.float32),
        {},
    )
    with THREAD_POOLS.limit(
        limits=1
    ):  # once for all, or one fold would lift the limit under another
        scored = track(
            stream(score_fold, numbers, workers), "Scoring on held-out places", len(numbers)
        )
        for number, found in zip(numbers, scored, strict=True):
            subsets[number], held[:, folds == number] = found
    votes = votes.take(folds[votes.objects] >= 0)
    places = np.unique(groups[votes.objects], return_inverse=True)[1]
    return Score(
        confusion=_confusion(held[0], votes),
        on_all_features=None if earlier else _confusion(held[1], votes),
        interval=_interval(held[0], votes, places, config.seed),
        folds=len(numbers),
        groups=int(places.max()) + 1,
        probabilities=held[0],
        sample_folds=folds,
        subsets=subsets,
        unscored=np.setdiff1d(y[sure], y[sure & (folds >= 0)]).tolist(),
    )


def _deal(
    y: np.ndarray,
    groups: np.ndarray,
    sure: np.ndarray,
    n_folds: int,
    seed: int,
    earlier: EarlierFolds | None,
) -> np.ndarray:
    """Each sample's fold, or -1 if it is never held out."""
    dealt = outer_folds(y[sure], groups[sure], len(earlier.subsets) if earlier else n_folds, seed)
    if dealt.max() < 0:
        return np.full(len(y), -1)
    members = np.unique(groups, return_inverse=True)[1]
    by_group = np.resize(np.unique(dealt[dealt >= 0]), members.max() + 1)
    by_group[members[sure]] = dealt
    if earlier:
        by_group = np.append(list(earlier.subsets), -1)[by_group]
        pairs = np.unique([members, earlier.numbers], axis=1)
        old_groups, old_folds = pairs[:, pairs[1] != NEW]
        # Every fold's search saw a part of a place that now joins places of several folds.
        by_group[old_groups] = np.where(np.bincount(old_groups)[old_groups] > 1, -1, old_folds)
        for own in np.unique(y[sure]):  # training must never lose a class
            if np.ptp(by_group[members[sure & (y == own)]]) == 0:
                by_group[members[sure & (y == own)]] = -1
        if len(np.unique(y[by_group[members] >= 0])) < 2:
            by_group[:] = -1
    return by_group[members]


def finite(value: float) -> float | None:
    return round(float(value), 6) if np.isfinite(value) else None


def _tally(
    guesses: np.ndarray, votes: Votes, classes: int, weights: np.ndarray | int = 1
) -> Confusion:
    """`guesses` is a class for each sample, and `weights` how many times each of the votes counts."""
    counts = np.bincount(
        guesses[votes.objects] * classes + votes.classes, weights * votes.pixels, classes**2
    )
    return Confusion(counts.astype(np.int64).reshape(classes, classes))


def _confusion(probabilities: np.ndarray, votes: Votes) -> Confusion:
    held_out = votes.take(~np.isnan(probabilities[votes.objects, 0]))
    return _tally(probabilities.argmax(1), held_out, probabilities.shape[1])


def kappa_of(guesses: np.ndarray, votes: Votes, weights: np.ndarray | int = 1) -> float:
    return _tally(
        guesses, votes, max(guesses[votes.objects].max(), votes.classes.max()) + 1, weights
    ).kappa


def resampled_kappas(
    guesses: np.ndarray, votes: Votes, places: np.ndarray, seed: int
) -> np.ndarray:
    """Of samples of whole places, drawn with replacement. One seed draws the same places whatever the guesses."""
    rng, count = np.random.default_rng(seed), places.max() + 1
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
    )
    return np.array([kappa_of(guesses, votes, times[places]) for times in draws])


def _interval(
    probabilities: np.ndarray, votes: Votes, places: np.ndarray, seed: int
) -> tuple[float, float]:
    groups = places.max() + 1
    low, high = np.nanpercentile(
        resampled_kappas(probabilities.argmax(1), votes, places, seed), (2.5, 97.5)
    )
    # Resampling knows only the errors that it has seen. Even with none, this share of places may be wholly wrong
    # (Clopper and Pearson's bound), and kappa counts them against the errors of chance.
    unseen, shares = (
        1 - 0.025 ** (1 / groups),
        np.bincount(votes.classes, votes.pixels) / votes.pixels.sum(),
    )
    return float(min(low, max(1 - unseen / (1 - shares @ shares), -1))), float(high)
