"""Cross-validated kappa of an SVM on any subset of features, and the tuning of C and gamma."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import aligned
from landcover.core.tiles import stream
from landcover.learning._validation_kernels import cross_validate
from landcover.learning.folds import assign_folds
from landcover.learning.svm import cache_size, lay_out

Balancer = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
# Looser than a final fit's: under 1% of predictions change, and the solver takes far fewer steps.
TOLERANCE = 0.05


class Evaluation(NamedTuple):
    """One subset of the features, cross-validated."""

    kappas: np.ndarray  # pooled over the first fold, the first two, and so on
    weights: np.ndarray  # of the SVMs, to warm-start another evaluation


class CrossValidation:
    """Cross-validation folds, prepared once so that many subsets of features can be scored.

    `x` is (rows, features), standardised. Rows of one group stay in one fold. Only the training
    rows of a fold are balanced.
    """

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
        n_folds: int,
        balancer: Balancer,
        seed: int,
    ) -> None:
        y = np.unique(y, return_inverse=True)[1]
        self.n_features = x.shape[1]
        self.n_groups = len(y) if groups is None else len(np.unique(groups))
        self._classes = int(y.max()) + 1
        fold_of = assign_folds(y, groups, n_folds, seed)
        blocks: list[np.ndarray] = []
        truths = []
        for fold in np.unique(fold_of):
            tested = fold_of == fold
            fit_x, fit_y = balancer(x[~tested], y[~tested])
            blocks.extend(fit_x[fit_y == label] for label in range(self._classes))
            blocks.append(x[tested])
            truths.append(y[tested])
        self.n_folds = len(truths)
        self._columns, self._real, starts = lay_out(blocks)
        # A row for each fold: where each of its blocks starts, and where the last one ends.
        blocks_per_fold = self._classes + 1
        windows = np.lib.stride_tricks.sliding_window_view(starts, blocks_per_fold + 1)
        self._layout = windows[::blocks_per_fold].copy()
        self._truth = np.zeros(len(self._real), np.int64)
        for start, truth in zip(self._layout[:, -2], truths, strict=True):
            self._truth[start : start + len(truth)] = truth
        self._scratch = threading.local()

    def run(
        self,
        chosen: np.ndarray,
        cost: float,
        gamma: float,
        start: Evaluation | None = None,
        min_kappas: np.ndarray | None = None,
    ) -> Evaluation:
        """Score the features at the indices `chosen`.

        `gamma` is divided by the number of features. `start` is a finished evaluation to
        warm-start from, whose C was at most `cost`. `min_kappas` holds the lowest acceptable kappa
        after each fold: below it, the remaining folds are skipped.
        """
        if not hasattr(self._scratch, "cache"):
            # It is reused, since fresh memory costs more than the kernel rows that fill it.
            self._scratch.cache = aligned((cache_size(self._layout[:, :-1]),))
        if start:
            weights = start.weights.copy()
        else:
            weights = np.zeros((len(self._real), self._classes), np.float32)
        if min_kappas is None:
            min_kappas = np.full(self.n_folds, -np.inf)
        settings = (float(cost), gamma / len(chosen), TOLERANCE)
        folds = (self._columns, self._real, self._truth, self._layout)
        cache = self._scratch.cache
        kappas = cross_validate(*folds, chosen, settings, min_kappas, weights, cache)
        return Evaluation(kappas, weights)

    def importance(self, chosen: np.ndarray, cost: float, gamma: float) -> np.ndarray:
        """Return the kappa that is lost when each chosen feature is left out."""
        with_all = self.run(chosen, cost, gamma)
        if len(chosen) == 1:
            return with_all.kappas[-1:]
        kappas_without = [
            self.run(chosen[chosen != feature], cost, gamma, start=with_all).kappas[-1]
            for feature in chosen
        ]
        return with_all.kappas[-1] - kappas_without


def tune(
    validation: CrossValidation,
    chosen: np.ndarray,
    costs: Sequence[float],
    gammas: Sequence[float],
    workers: int | None,
    prefer_smooth: bool = False,
) -> tuple[float, float]:
    """Return the best C and gamma by a grid search.

    One cell's kappa is noisy, so it is first averaged with those of its neighbours on the grid.
    With `prefer_smooth`, the cells within one standard error of the best count as equal, and the
    lowest gamma and then the lowest C among them is taken.
    """
    costs = sorted(costs)
    gammas = sorted(gammas)
    if len(costs) == len(gammas) == 1:
        return costs[0], gammas[0]

    def along_costs(gamma: float) -> list[float]:
        kappas = []
        evaluation = None
        for cost in costs:
            evaluation = validation.run(chosen, cost, gamma, evaluation)
            kappas.append(evaluation.kappas[-1])
        return kappas

    grid = np.pad(list(stream(along_costs, gammas, workers)), 1, "edge")
    grid = grid[:-2] + 2 * grid[1:-1] + grid[2:]
    grid = (grid[:, :-2] + 2 * grid[:, 1:-1] + grid[:, 2:]) / 16
    enough = grid.max()
    if prefer_smooth:
        enough -= _standard_error(grid.max(), validation.n_groups)
    best_gamma, best_cost = np.unravel_index((grid >= enough).argmax(), grid.shape)
    return costs[best_cost], gammas[best_gamma]


def _standard_error(kappa: float, groups: int) -> float:
    """Return roughly how far a kappa is uncertain, as if it were the share of right groups."""
    share = (max(kappa, 0) * groups + 1) / (groups + 2)  # never 0 or 1, which would have no error
    return (share * (1 - share) / groups) ** 0.5
