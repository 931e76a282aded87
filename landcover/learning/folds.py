"""Cross-validation folds and subsamples that respect classes and places."""

from __future__ import annotations

import numpy as np


def assign_folds(y: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int) -> np.ndarray:
    """A fold number for each row. A group stays whole, and each class is spread over as many folds as it can be."""
    classes = np.unique(y, return_inverse=True)[1]
    members = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((members.max() + 1, classes.max() + 1), np.int64)
    np.add.at(counts, (members, classes), 1)
    main_class, sizes = counts.argmax(1), counts.sum(1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    order = shuffled[np.argsort(main_class[shuffled], kind="stable")]
    fold_of = np.empty(len(counts), np.int64)
    if sizes.max() == 1:
        fold_of[order] = np.arange(len(order)) % n_folds
        return fold_of[members]
    by_class, totals = np.zeros((counts.shape[1], n_folds), np.int64), np.zeros(n_folds, np.int64)
    for group in order:
        # The fold with the fewest rows of this class, and of those the smallest.
        fold = fold_of[group] = (by_class[main_class[group]] * len(y) + totals).argmin()
        by_class[main_class[group], fold] += sizes[group]
        totals[fold] += sizes[group]
    return fold_of[members]


def subsample(y: np.ndarray, groups: np.ndarray | None, limit: int, seed: int) -> np.ndarray:
    """The indices of at most `limit` rows, in order.

    Classes keep their shares, except that each keeps a floor of rows, and a class's rows are drawn from its groups
    in turn, so that no place is lost while another has rows to spare.
    """
    if len(y) <= limit:
        return np.arange(len(y))
    classes = np.unique(y, return_inverse=True)[1]
    counts = np.bincount(classes)
    floor = np.minimum(counts, limit // (4 * len(counts)))
    quota = floor + (counts - floor) * (limit - floor.sum()) // (counts - floor).sum()
    order = np.random.default_rng(seed).permutation(len(y))
    if groups is not None:
        order = order[np.argsort(_turns(groups[order]), kind="stable")]
    return np.sort(order[_turns(classes[order]) < quota[classes[order]]])


def _turns(keys: np.ndarray) -> np.ndarray:
    """How many equal keys come before each one."""
    order = np.argsort(keys, kind="stable")
    turns = np.empty(len(keys), np.int64)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns
