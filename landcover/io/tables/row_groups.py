"""Rows of a table that must stay on one side of a fold: those of one polygon, and copies."""

from __future__ import annotations

import numpy as np
import pandas as pd

from landcover.io.tables.class_column import ClassColumn

# Equal rows are copies only if some column is too fine to repeat by chance: among at least so
# many different rows, this share of its values differ.
_MIN_DIFFERENT_ROWS = 20
_FINE_SHARE = 0.98


def number_groups(column: pd.Series) -> np.ndarray:
    """Return a number for each row's group. A row with an empty cell is a group of its own."""
    groups = ClassColumn.of(column)
    is_alone = groups.indices < 0
    new_numbers = len(groups.names) + np.cumsum(is_alone) - 1
    return np.where(is_alone, new_numbers, groups.indices)


def polygon_column(identifiers: pd.DataFrame, y: np.ndarray) -> str | None:
    """Return the identifier that the rows of one polygon or plot share, if there is one.

    Its values repeat, each lies within one class, and most classes have several of them.
    """
    group_counts = {}
    for name in identifiers:
        groups = number_groups(identifiers[name])
        group_count = len(np.unique(groups))
        _, group_classes = np.unique([groups, y], axis=1)
        repeats_within_classes = len(group_classes) == group_count < len(y)
        if repeats_within_classes and np.median(np.bincount(group_classes)) >= 2:
            group_counts[name] = group_count
    return min(group_counts, key=lambda name: group_counts[name], default=None)


def first_copies(x: np.ndarray) -> np.ndarray:
    """Return for each row of (rows, columns) features the first row that it copies, or itself."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(x), index=False).to_numpy()
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    may_have_copies = _MIN_DIFFERENT_ROWS <= len(firsts) < len(x) and x.shape[1] > 1
    if may_have_copies and any(_is_fine(column[firsts]) for column in x.T):
        return firsts[inverse]
    return np.arange(len(x))


def _is_fine(values: np.ndarray) -> bool:
    return len(pd.unique(values)) >= _FINE_SHARE * len(values)


def seen_before(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Tell for each row of `x` whether it copies a row of `known`."""
    return first_copies(np.vstack([known, x]))[len(known) :] < len(known)


def join_groups(firsts: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return groups in which no row is parted from the row that it copies."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if groups is None:
        return firsts
    count = groups.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, groups[firsts])), shape=(count, count))
    _, joined = connected_components(links, directed=False)
    return joined[groups]
