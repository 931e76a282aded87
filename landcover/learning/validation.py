"""Cross-validated kappa of an SVM on any subset of the features, and the tuning of its C and gamma."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from landcover.core.tiles import stream
from landcover.learning import _kernels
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
    """Folds of standardised rows, with whole groups. Only the training side of a fold is balanced."""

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
        self.n_features, self._classes = x.shape[1], int(y.max()) + 1
        fold_of = assign_folds(y, groups, n_folds, seed)
        blocks, truths = [], []
        for fold in np.unique(fold_of):
            tested = fold_of == fold
            fit_x, fit_y = balancer(x[~tested], y[~tested])
            blocks += [*(fit_x[fit_y == own] for own in range(self._classes)), x[tested]]
            truths.append(y[tested])
        self.n_folds = len(truths)
        self._columns, self._real, starts = lay_out(blocks)
        self._layout = np.lib.stride_tricks.sliding_window_view(starts, self._classes + 2)[
            :: self._classes + 1
        ].copy()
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
        bars: np.ndarray | None = None,
    ) -> Evaluation:
        """Score the features at the indices `chosen`, giving up after a fold whose kappa is below its bar.

        `gamma` is divided by the number of features. `start` is a finished evaluation whose C was at most `cost`.
        """
        if not hasattr(self._scratch, "cache"):
            # Kept between evaluations, since fresh memory costs more than the kernel rows that fill it.
            self._scratch.cache = np.empty(cache_size(self._layout[:, :-1]), np.float32)
        weights = (
            start.weights.copy()
            if start
            else np.zeros((len(self._real), self._classes), np.float32)
        )
        bars = np.full(self.n_folds, -np.inf) if bars is None else bars
        settings = float(cost), gamma / len(chosen), TOLERANCE
        folds = self._columns, self._real, self._truth, self._layout
        return Evaluation(
            _kernels.race(*folds, chosen, settings, bars, weights, self._scratch.cache), weights
        )

    def importance(self, chosen: np.ndarray, cost: float, gamma: float) -> np.ndarray:
        """The kappa lost when each chosen feature is left out."""
        whole = self.run(chosen, cost, gamma)
        if len(chosen) == 1:
            return whole.kappas[-1:]
        return whole.kappas[-1] - [
            self.run(chosen[chosen != one], cost, gamma, whole).kappas[-1] for one in chosen
        ]


def tune(
    validation: CrossValidation,
    chosen: np.ndarray,
    costs: Sequence[float],
    gammas: Sequence[float],
    workers: int | None,
) -> tuple[float, float]:
    """The pair with the best kappa, averaged with its neighbours on the grid, since one cell's is noisy."""
    costs, gammas = sorted(costs), sorted(gammas)
    if len(costs) == len(gammas) == 1:
        return costs[0], gammas[0]

    def along_costs(gamma: float) -> list[float]:
        kappas, evaluation = [], None
        for cost in costs:
            evaluation = validation.run(chosen, cost, gamma, evaluation)
            kappas.append(evaluation.kappas[-1])
        return kappas

    grid = np.pad(list(stream(along_costs, gammas, workers)), 1, "edge")
    grid = grid[:-2] + 2 * grid[1:-1] + grid[2:]
    grid = grid[:, :-2] + 2 * grid[:, 1:-1] + grid[:, 2:]
    gamma, cost = np.unravel_index(grid.argmax(), grid.shape)
    return costs[cost], gammas[gamma]
