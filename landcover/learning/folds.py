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


def count_groups(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How many groups hold each class."""
    return np.bincount(np.unique([y, groups], axis=1)[0])


def loosen_lone_groups(y: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Groups for inner folds. A class with one group is dealt row by row, or the search could never see it matter."""
    if groups is None:
        return np.arange(len(y))
    return np.where(count_groups(y, groups)[y] > 1, groups, groups.max() + 1 + np.arange(len(y)))


def outer_folds(y: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Like `assign_folds`, with -1 for rows that are never held out, as training would lose their class.

    Unless two classes can be held out, every row gets -1.
    """
    folds = np.full(len(y), -1)
    spare = ~np.isin(groups, groups[count_groups(y, groups)[y] < 2])
    if len(np.unique(y[spare])) > 1 and len(np.unique(groups[spare])) > 1:
        folds[spare] = assign_folds(y[spare], groups[spare], n_folds, seed)
    return folds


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
