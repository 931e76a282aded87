"""Binary Ant Lion Optimization of a feature subset (Jayanthi and Sudha 2020; equation numbers are theirs)."""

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

# Mirjalili's schedule for eq. 8: past each share of the iterations, the exponent w goes up by one from 2.
_SHRINK_STAGES = (0.1, 0.5, 0.75, 0.9, 0.95)


class Search(NamedTuple):
    support: np.ndarray  # the elite, as a mask over the features
    objective: float  # its Z
    evaluations: int  # subsets proposed, whether scored, dropped early or seen before
    history: np.ndarray  # (iterations + 1, 2): the elite's Z and the antlions' mean Z
    frequency: np.ndarray  # the share of antlions that held each feature, over all iterations
    stopped_by: str  # "iterations", "good_enough" or "stall"


class _Antlion(NamedTuple):
    objective: float
    mask: np.ndarray
    partial: np.ndarray  # Z after each fold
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

    Every subset holds the features in the mask `kept`, and otherwise only those in `allowed`.
    The ants of an iteration all start from the same elite and face the same antlions, so threads change nothing.
    """
    rng, seen, workers = np.random.default_rng(seed), set[bytes](), count_workers(workers)
    allowed = np.ones(validation.n_features, bool) if allowed is None else allowed
    kept = np.zeros(validation.n_features, bool) if kept is None else kept
    lions: list[_Antlion] = []
    last = int(settings.iterations)
    history, held, stopped_by = [], np.zeros(validation.n_features), "iterations"
    with ThreadPoolExecutor(workers) as pool:
        for iteration in track(range(last + 1), stage, last + 1):
            if iteration:
                masks = _move_ants(lions, iteration, settings, rng)
            else:
                masks = rng.random((settings.antlions, validation.n_features)) < 0.5  # eq. 5
            fresh = {
                mask.tobytes(): mask
                for mask in _within_limits(masks, allowed, kept, settings.max_features, rng)
            }
            ants = [mask for key, mask in fresh.items() if key not in seen]
            seen.update(fresh)
            caught = _score_in_threads(_scorer(validation, settings, lions), ants, pool, workers)
            lions = sorted([*lions, *filter(None, caught)], key=lambda lion: lion.objective)[
                : settings.antlions
            ]  # eq. 12
            history.append((lions[0].objective, np.mean([lion.objective for lion in lions])))
            held += np.mean([lion.mask for lion in lions], 0)
            if lions[0].objective <= settings.good_enough:
                stopped_by = "good_enough"
                break
            if (
                0 < settings.stall <= iteration < last
                and history[-1 - settings.stall][0] == lions[0].objective
            ):
                stopped_by = "stall"
                break
    evaluations = settings.antlions + settings.ants * (len(history) - 1)
    return Search(
        lions[0].mask,
        lions[0].objective,
        evaluations,
        np.array(history),
        held / len(history),
        stopped_by,
    )


def _move_ants(
    lions: list[_Antlion], iteration: int, settings: SearchSettings, rng: np.random.Generator
) -> np.ndarray:
    masks = np.array([lion.mask for lion in lions])
    fitness = 1 / np.maximum([lion.objective for lion in lions], 1e-9)
    hosts = masks[rng.choice(len(lions), settings.ants, p=fitness / fitness.sum())]
    ants = np.where(rng.random(hosts.shape) <= settings.crossover, hosts, masks[0])  # eq. 13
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
    """Give an empty subset one feature, and cut one that is too large down to `most`, at random."""
    masks = masks & allowed | kept
    # Features are ranked: kept ones first, then chosen ones, then allowed ones, in random order within each.
    ranks = (rng.random(masks.shape) - masks - allowed - 2 * kept).argsort(1).argsort(1)
    return ranks < masks.sum(1, keepdims=True).clip(1, max(most, kept.sum()) if most else None)


def _scorer(
    validation: CrossValidation, settings: SearchSettings, lions: list[_Antlion]
) -> Callable[[np.ndarray], _Antlion | None]:
    """An ant is dropped as soon as it is worse than every antlion was after the same folds."""
    start, weight = lions[0].evaluation if lions else None, float(settings.weight)
    full = len(lions) == settings.antlions
    worst = (
        np.max([lion.partial for lion in lions], 0) if full else np.full(validation.n_folds, np.inf)
    )

    def score(mask: np.ndarray) -> _Antlion | None:
        chosen = np.flatnonzero(mask)
        size_term = (1 - weight) * len(chosen) / len(mask)
        evaluation = validation.run(
            chosen, settings.cost, settings.gamma, start, 1 - (worst - size_term) / weight
        )
        partial = weight * (1 - evaluation.kappas) + size_term
        return (
            _Antlion(float(partial[-1]), mask, partial, evaluation)
            if partial[-1] < worst[-1]
            else None
        )

    return score


def _score_in_threads(
    score: Callable[[np.ndarray], _Antlion | None],
    ants: list[np.ndarray],
    pool: ThreadPoolExecutor,
    workers: int,
) -> list[_Antlion | None]:
    """Threads, this one included, take ants from one queue: a future for each costs as much as a small fit."""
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
