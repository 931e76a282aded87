"""Binary Ant Lion Optimization of a feature subset.

The method and the equation numbers are those of Jayanthi and Sudha (2020). An ant is a proposed
subset. The antlions are the best subsets so far, and the best of them is the elite.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.config.sections import SearchSettings
from landcover.core.progress import track
from landcover.core.tiles import count_workers

if TYPE_CHECKING:
    from landcover.learning.validation import CrossValidation, Evaluation

# Mirjalili's schedule for eq. 8. The exponent w is 2 after the first of these shares of the
# iterations, and goes up by one after each of the others.
_SHRINK_STAGES = (0.1, 0.5, 0.75, 0.9, 0.95)


class Search(NamedTuple):
    """The result of a feature search. Z is the objective, which is minimised."""

    support: np.ndarray  # the elite, as a mask over the features
    objective: float  # its Z
    evaluations: int  # subsets proposed, whether scored, dropped early or seen before
    history: np.ndarray  # (iterations + 1, 2): the elite's Z and the antlions' mean Z
    frequency: np.ndarray  # the share of antlions that held each feature, over all iterations
    stopped_by: str  # "iterations", "good_enough" or "stall"


class _Antlion(NamedTuple):
    objective: float
    mask: np.ndarray
    z_by_fold: np.ndarray  # Z after each fold
    evaluation: Evaluation


def search(
    validation: CrossValidation,
    settings: SearchSettings,
    seed: int,
    workers: int | None = 1,
    stage: str | None = "Searching features",
    *,
    allowed: np.ndarray | None = None,
    kept: np.ndarray | None = None,
) -> Search:
    """Minimise Z = W (1 − kappa) + (1 − W) selected / total (eq. 2).

    `allowed` and `kept` are masks over the features. Every subset holds the `kept` features, and
    otherwise only `allowed` ones. `stage` names the progress bar.

    All ants of an iteration start from the same elite and are compared with the same antlions, so
    the result does not depend on the number of `workers`.
    """
    rng = np.random.default_rng(seed)
    workers = count_workers(workers)
    if allowed is None:
        allowed = np.ones(validation.n_features, bool)
    if kept is None:
        kept = np.zeros(validation.n_features, bool)
    seen: set[bytes] = set()
    lions: list[_Antlion] = []  # best first
    last = int(settings.iterations)
    history = []
    frequency_sum = np.zeros(validation.n_features)
    stopped_by = "iterations"
    with ThreadPoolExecutor(workers) as pool:
        for iteration in track(range(last + 1), stage, last + 1):
            if iteration:
                masks = _move_ants(lions, iteration, settings, rng)
            else:
                masks = rng.random((settings.antlions, validation.n_features)) < 0.5  # eq. 5
            masks = _within_limits(masks, allowed, kept, settings.max_features, rng)
            proposed = {mask.tobytes(): mask for mask in masks}
            ants = [mask for key, mask in proposed.items() if key not in seen]
            seen.update(proposed)

            # Eq. 12: better ants take the places of the worst antlions.
            scored = _score_in_threads(_scorer(validation, settings, lions), ants, pool, workers)
            candidates = lions + [ant for ant in scored if ant is not None]
            lions = sorted(candidates, key=lambda lion: lion.objective)[: settings.antlions]

            elite = lions[0]
            history.append((elite.objective, np.mean([lion.objective for lion in lions])))
            frequency_sum += np.mean([lion.mask for lion in lions], axis=0)
            if elite.objective <= settings.good_enough:
                stopped_by = "good_enough"
                break
            if 0 < settings.stall <= iteration < last:
                earlier_best, _ = history[-1 - settings.stall]
                if earlier_best == elite.objective:
                    stopped_by = "stall"
                    break
    return Search(
        support=lions[0].mask,
        objective=lions[0].objective,
        evaluations=settings.antlions + settings.ants * (len(history) - 1),
        history=np.array(history),
        frequency=frequency_sum / len(history),
        stopped_by=stopped_by,
    )


def _move_ants(
    lions: list[_Antlion], iteration: int, settings: SearchSettings, rng: np.random.Generator
) -> np.ndarray:
    """Propose (ants, features) masks: cross a random antlion with the elite, and then mutate."""
    masks = np.array([lion.mask for lion in lions])
    fitness = 1 / np.maximum([lion.objective for lion in lions], 1e-9)
    parents = masks[rng.choice(len(lions), settings.ants, p=fitness / fitness.sum())]
    ants = np.where(rng.random(parents.shape) <= settings.crossover, parents, masks[0])  # eq. 13
    chance = settings.mutation  # eq. 14
    if settings.move == "walk":
        elapsed = iteration / int(settings.iterations)
        stage = sum(elapsed > share for share in _SHRINK_STAGES)
        shrinkage = 10 ** (stage + 1) * elapsed if stage else 1  # eq. 8
        chance = max(0.5 / shrinkage, 1 / max(masks.shape[1], 2))
    return ants ^ (rng.random(ants.shape) <= chance)


def _within_limits(
    masks: np.ndarray, allowed: np.ndarray, kept: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Give an empty subset one feature, and cut a large one down to `most`, at random."""
    masks = masks & allowed | kept
    # Kept features rank first, then chosen ones, then allowed ones, each kind in random order.
    sort_keys = rng.random(masks.shape) - masks - allowed - 2 * kept
    ranks = sort_keys.argsort(axis=1).argsort(axis=1)
    largest_size = max(most, kept.sum()) if most else None
    sizes = masks.sum(axis=1, keepdims=True).clip(1, largest_size)
    return ranks < sizes


def _scorer(
    validation: CrossValidation, settings: SearchSettings, lions: list[_Antlion]
) -> Callable[[np.ndarray], _Antlion | None]:
    """Return a function that scores an ant, or gives None if it cannot replace an antlion.

    An ant is dropped as soon as it is worse than every antlion was after the same folds.
    """
    start = lions[0].evaluation if lions else None
    weight = float(settings.weight)
    if len(lions) == settings.antlions:
        worst = np.max([lion.z_by_fold for lion in lions], axis=0)
    else:
        worst = np.full(validation.n_folds, np.inf)

    def score(mask: np.ndarray) -> _Antlion | None:
        chosen = np.flatnonzero(mask)
        size_term = (1 - weight) * len(chosen) / len(mask)
        min_kappas = 1 - (worst - size_term) / weight  # eq. 2, solved for kappa
        evaluation = validation.run(chosen, settings.cost, settings.gamma, start, min_kappas)
        z_by_fold = weight * (1 - evaluation.kappas) + size_term
        if z_by_fold[-1] < worst[-1]:
            return _Antlion(float(z_by_fold[-1]), mask, z_by_fold, evaluation)
        return None

    return score


def _score_in_threads(
    score: Callable[[np.ndarray], _Antlion | None],
    ants: list[np.ndarray],
    pool: ThreadPoolExecutor,
    workers: int,
) -> list[_Antlion | None]:
    """Score the ants on several threads, including this one.

    They take ants from one queue, since a future for each ant would cost as much as a small fit.
    """
    results: list[_Antlion | None] = [None] * len(ants)
    queue = iter(list(enumerate(ants)))

    def work() -> None:
        for index, mask in queue:
            results[index] = score(mask)

    others = [pool.submit(work) for _ in range(workers - 1)]
    try:
        work()
    finally:
        list(queue)  # on Ctrl-C, leave the others nothing to take
    for other in others:
        other.result()
    return results
