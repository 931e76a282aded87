"""Choosing the SVM's C and gamma."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from landcover.learning.validation import CrossValidation
from landcover.tiles import stream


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
        kappas, trial = [], None
        for cost in costs:
            trial = validation.run(chosen, cost, gamma, trial)
            kappas.append(trial.kappas[-1])
        return kappas

    grid = np.pad(list(stream(along_costs, gammas, workers)), 1, "edge")
    grid = grid[:-2] + 2 * grid[1:-1] + grid[2:]
    grid = grid[:, :-2] + 2 * grid[:, 1:-1] + grid[:, 2:]
    gamma, cost = np.unravel_index(grid.argmax(), grid.shape)
    return costs[cost], gammas[gamma]
