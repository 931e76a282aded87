"""Weighted moments and k-means, for a few thousand spectra.

scikit-learn has both, but importing it takes longer than matching and mapping a small scene.
"""

from __future__ import annotations

import numpy as np

_KMEANS_ROUNDS = 8


def weighted_mean(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean of (n, bands)."""
    return weights @ rows / weights.sum()


def weighted_covariance(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (bands, bands) covariance of (n, bands)."""
    centred = rows - weighted_mean(rows, weights)
    return (centred.T * weights) @ centred / weights.sum()


def spread_and_correlation(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's standard deviation, which is never 0, and the bands' correlations."""
    covariance = weighted_covariance(rows, weights)
    spread = np.sqrt(covariance.diagonal())
    is_constant = spread <= 1e-9 * np.abs(rows).max(axis=0)
    spread = np.where(is_constant, 1, spread)
    return spread, covariance / np.outer(spread, spread)


def regress(inputs: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (inputs, outputs) coefficients of weighted least squares on standardised data."""
    weighted = inputs.T * weights
    ridge = 1e-6 * np.eye(inputs.shape[1])
    return np.linalg.solve(weighted @ inputs + ridge, weighted @ outputs)


def robust_spread(rows: np.ndarray) -> np.ndarray:
    """Return each band's standard deviation without its extreme values. It is never 0."""
    low, high = np.percentile(rows, (1, 99), axis=0)
    spread = rows.clip(low, high).std(axis=0)
    return np.where(spread > 0, spread, 1)


def matrix_power(covariance: np.ndarray, power: float) -> np.ndarray:
    """Raise a positive definite matrix to any power."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * variances**power) @ axes.T


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the (n, centres) squared Euclidean distances."""
    return (rows**2).sum(axis=1)[:, None] - 2 * rows @ centres.T + (centres**2).sum(axis=1)


def kmeans(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` centres, and the (n, centres) membership of the rows as 0 or 1."""
    centres = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    for _ in range(_KMEANS_ROUNDS):
        nearest = ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
        members = np.eye(len(centres))[nearest]
        members = members[:, members.any(axis=0)]
        centres = members.T @ rows / members.sum(axis=0)[:, None]
    return centres, members
