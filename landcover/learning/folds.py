"""Cross-validation folds and subsamples that respect classes and groups.

`y` holds the class of each row. `groups` holds its group, such as the polygon that it came from.
"""

from __future__ import annotations

import numpy as np


def assign_folds(y: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int) -> np.ndarray:
    """Return a fold number for each row.

    A group stays in one fold, and each class is spread over as many folds as possible.
    """
    _, classes = np.unique(y, return_inverse=True)
    if groups is None:
        group_of = np.arange(len(y))
    else:
        _, group_of = np.unique(groups, return_inverse=True)
    counts = np.zeros((group_of.max() + 1, classes.max() + 1), np.int64)  # (groups, classes)
    np.add.at(counts, (group_of, classes), 1)
    main_class = counts.argmax(axis=1)
    sizes = counts.sum(axis=1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    order = shuffled[np.argsort(main_class[shuffled], kind="stable")]
    fold_of = np.empty(len(counts), np.int64)
    if sizes.max() == 1:
        fold_of[order] = np.arange(len(order)) % n_folds
        return fold_of[group_of]
    class_sizes = np.zeros((counts.shape[1], n_folds), np.int64)
    fold_sizes = np.zeros(n_folds, np.int64)
    for group in order:
        # Choose the fold with the fewest rows of this class. The smallest fold wins a tie.
        fold = (class_sizes[main_class[group]] * len(y) + fold_sizes).argmin()
        fold_of[group] = fold
        class_sizes[main_class[group], fold] += sizes[group]
        fold_sizes[fold] += sizes[group]
    return fold_of[group_of]


def count_groups(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return for each class the number of groups that hold it."""
    classes, _ = np.unique([y, groups], axis=1)
    return np.bincount(classes)


def loosen_lone_groups(y: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return groups for the inner folds, in which a class with one group is split into its rows.

    Otherwise that class would never be in both training and test rows, and the search would ignore
    it.
    """
    if groups is None:
        return np.arange(len(y))
    has_several_groups = count_groups(y, groups)[y] > 1
    single_row_groups = groups.max() + 1 + np.arange(len(y))
    return np.where(has_several_groups, groups, single_row_groups)


def outer_folds(y: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Do `assign_folds`, but give -1 to the rows of a group that is the only one of some class.

    Those rows are never held out, as training would lose that class. Unless two classes can be
    held out, every row gets -1.
    """
    folds = np.full(len(y), -1)
    only_groups = groups[count_groups(y, groups)[y] < 2]
    spare = ~np.isin(groups, only_groups)
    if len(np.unique(y[spare])) > 1 and len(np.unique(groups[spare])) > 1:
        folds[spare] = assign_folds(y[spare], groups[spare], n_folds, seed)
    return folds


def subsample(y: np.ndarray, groups: np.ndarray | None, limit: int, seed: int) -> np.ndarray:
    """Return the sorted indices of at most `limit` rows.

    Each class gets a minimum number of rows, and the rest are shared in proportion. A class's rows
    are drawn from its groups in turn, so that no group is lost while another has rows to spare.
    """
    if len(y) <= limit:
        return np.arange(len(y))
    _, classes = np.unique(y, return_inverse=True)
    counts = np.bincount(classes)
    floor = np.minimum(counts, limit // (4 * len(counts)))
    quota = floor + (counts - floor) * (limit - floor.sum()) // (counts - floor).sum()
    order = np.random.default_rng(seed).permutation(len(y))
    if groups is not None:
        order = order[np.argsort(_count_earlier(groups[order]), kind="stable")]
    return np.sort(order[_count_earlier(classes[order]) < quota[classes[order]]])


def _count_earlier(keys: np.ndarray) -> np.ndarray:
    """Return for each key how many equal keys come before it."""
    order = np.argsort(keys, kind="stable")
    earlier = np.empty(len(keys), np.int64)
    earlier[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return earlier
