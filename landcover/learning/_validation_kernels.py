"""The numba kernel that cross-validates an SVM without a return to Python between folds."""

import numpy as np

from landcover._numba.lanes import (
    kernel,
)
from landcover.learning._prediction_kernels import decide, vote
from landcover.learning._rbf_kernels import pack, unpack
from landcover.learning._solver_kernels import solve


@kernel
def cross_validate(
    columns: np.ndarray,
    real: np.ndarray,
    truth: np.ndarray,
    layout: np.ndarray,
    chosen: np.ndarray,
    settings: tuple,
    min_kappas: np.ndarray,
    weights: np.ndarray,
    cache: np.ndarray,
) -> np.ndarray:
    """Cross-validate, and return the kappa pooled over the first fold, the first two, and so on.

    It stops at a kappa below that fold's entry in `min_kappas`, and the later ones are then NaN.
    A fold's row of `layout` holds where each class of its training rows starts, and then where
    its test rows start and end.
    """
    cost, gamma, tolerance = settings
    classes = layout.shape[1] - 2
    kappas = np.full(len(layout), np.nan)
    predicted_counts = np.zeros(classes)
    true_counts = np.zeros(classes)
    correct = 0
    for fold in range(len(layout)):
        first = layout[fold, 0]
        middle = layout[fold, -2]
        end = layout[fold, -1]
        chunks = pack(columns, real[first:middle], first, chosen, gamma)
        starts = layout[fold, :-1] - first
        points = unpack(chunks)
        fitted = weights[first:middle]
        costs = np.empty(middle - first)
        for row in range(first, middle):
            costs[row - first] = cost * real[row]
        intercepts = solve(points, chunks, costs, starts, tolerance, fitted, cache)
        tested = pack(columns, real[middle:end], middle, chosen, gamma)
        predictions = vote(decide(points, starts, fitted, intercepts, tested), classes)
        for row in range(middle, end):
            prediction = int(predictions[row - middle])
            predicted_counts[prediction] += real[row]
            true_counts[truth[row]] += real[row]
            correct += real[row] & (prediction == truth[row])
        rows = true_counts.sum()
        chance = 0.0
        for class_index in range(classes):
            chance += predicted_counts[class_index] * true_counts[class_index] / rows**2
        kappas[fold] = (correct / rows - chance) / (1 - chance) if chance < 1 else 0.0
        if kappas[fold] < min_kappas[fold]:
            break
    return kappas
