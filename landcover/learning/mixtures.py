"""Synthetic mixed pixels, for labels that show only the pure insides of their classes."""

from __future__ import annotations

import numpy as np


def add_mixtures(x: np.ndarray, y: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Append `count` blends of two random rows, each of the class of its larger part."""
    rng = np.random.default_rng(seed)
    larger, smaller = rng.integers(len(y), size=(2, count))
    shares = rng.uniform(0.5, 1, (count, 1)).astype(x.dtype)
    return np.vstack([x, shares * x[larger] + (1 - shares) * x[smaller]]), np.concatenate([y, y[larger]])
