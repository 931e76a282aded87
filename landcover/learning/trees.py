"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), laid out so that millions of objects can be asked.

scikit-learn's take several times as long to grow, and a model that held them could not be applied without it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from landcover._numba.lanes import fill8, inlined, kernel, load8, store

_BLOCK, _LEVELS = (
    64,
    4,
)  # rows walked together, and steps after which those that have reached a leaf are dropped
_JURY_SIDE = 4  # the juries take turns over the ground, in squares of so many cells of 2 × 2 pixels
_JURIES = _JURY_SIDE**2
_SMALLEST_SPLIT, _ROWS_A_SPLIT = (
    28,
    25,
)  # rows of a node; fewer in a table with under so many rows for each
_MAX_DEPTH = 20


@dataclass(frozen=True, eq=False)
class Trees:
    """Each object is judged by one jury of trees. Smoothing pools its neighbours, and with them all the juries.

    A node sends a row to `children`, or to the node after that if its feature is above the threshold. A leaf is its own
    child.
    """

    ARRAYS: ClassVar = {
        "classes": "<i8",
        "roots": "<i4",
        "features": "<i4",
        "thresholds": "<f4",
        "children": "<i4",
        "leaves": "u1",
    }

    classes: np.ndarray
    roots: np.ndarray  # (juries, trees of each)
    features: np.ndarray  # of each node; for a leaf, its row in `leaves`
    thresholds: np.ndarray
    children: np.ndarray
    leaves: np.ndarray  # (leaves, classes): their rows' mix of classes, in 255ths

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray, jury: int, seed: int) -> Trees:
        """`weights` is how much a row of each class counts, by its value in `y`; `jury` is its number of trees."""
        classes, y = np.unique(y, return_inverse=True)
        columns, roots = np.ascontiguousarray(x.T, np.float32), np.empty(_JURIES * jury, np.int32)
        room, tries = len(roots) * len(y), max(round(len(columns) ** 0.5), 1)
        nodes = (
            np.empty(2 * room, np.int32),
            np.empty(2 * room, np.float32),
            np.empty(2 * room, np.int32),
        )
        leaves, weights = (
            np.empty((room, len(classes)), np.uint8),
            weights[classes].astype(np.float64),
        )
        smallest = max(min(len(y) // _ROWS_A_SPLIT, _SMALLEST_SPLIT), 2)
        count, used = _grow(
            columns, y.astype(np.uint8), weights, (tries, smallest, seed), roots, *nodes, leaves
        )
        features, thresholds, children = (array[:count].copy() for array in nodes)
        return cls(
            classes, roots.reshape(-1, jury), features, thresholds, children, leaves[:used].copy()
        )

    def probabilities(self, x: np.ndarray, centres: np.ndarray) -> np.ndarray:
        votes = _vote(
            np.ascontiguousarray(x.T, np.float32), centres, self.roots, self._nodes, self._votes
        )
        return votes[:, : len(self.classes)]

    def check(self, inputs: int) -> None:
        count = len(self.children)
        if self.roots.shape[:-1] != (
            _JURIES,
        ) or not self.features.shape == self.thresholds.shape == (count,):
            raise ValueError("the trees' arrays do not fit together")
        leaves = self.children == np.arange(count)
        descends = (self.children > np.arange(count)) & (self.children < count - 1)
        if not (
            self.roots.size
            and self.leaves.shape[1:] == self.classes.shape
            and np.where(leaves, self.thresholds == np.inf, descends).all()
            and ((self.roots >= 0) & (self.roots < count)).all()
            and (
                (self.features >= 0) & (self.features < np.where(leaves, len(self.leaves), inputs))
            ).all()
        ):
            raise ValueError("the trees' nodes lead nowhere")

    @cached_property
    def _votes(self) -> np.ndarray:
        """Each leaf's part in its jury's probabilities, padded to whole vectors."""
        padded = np.pad(self.leaves, ((0, 0), (0, -len(self.classes) % 8)))
        return padded * np.float32(1 / (255 * self.roots.shape[1]))

    @cached_property
    def _nodes(self) -> np.ndarray:
        """Side by side, for one read from memory: feature, the threshold's bits, child and leaf."""
        inner = self.children != np.arange(len(self.children))
        return np.column_stack(
            [self.features * inner, self.thresholds.view(np.int32), self.children, self.features]
        )


@inlined
def _uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) of SplitMix64. Numba's own generator is shared by all that runs on a thread."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)) / 2.0**53


@inlined
def _purity(
    values: np.ndarray, owns: np.ndarray, cut: float, weights: np.ndarray, sums: np.ndarray
) -> float:
    """How pure the two sides of a cut are, by Gini's measure; higher is better."""
    for own in range(len(weights)):
        sums[0, own] = sums[1, own] = 0
    for at in range(len(values)):
        sums[np.uint8(values[at] > cut), owns[at]] += 1
    purity = 0.0
    for side in range(2):
        squares, whole = 0.0, 1e-9
        for own in range(len(weights)):
            squares += (sums[side, own] * weights[own]) ** 2
            whole += sums[side, own] * weights[own]
        purity += squares / whole
    return purity


@inlined
def _fill_leaf(owns: np.ndarray, weights: np.ndarray, sums: np.ndarray, leaf: np.ndarray) -> None:
    whole = 0.0
    for own in range(len(leaf)):
        sums[own] = 0
    for own in owns:
        sums[own], whole = sums[own] + 1, whole + weights[own]
    for own in range(len(leaf)):
        leaf[own] = 255 * sums[own] * weights[own] / whole + 0.5


@kernel
def _grow(
    columns: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    settings: tuple,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
) -> tuple:
    """Split each node at the best of `tries` random cuts. Returns the numbers of nodes and leaves."""
    tries, smallest, seed = settings
    state, rows, owns = np.full(1, seed, np.uint64), np.arange(len(y)).astype(np.uint32), y.copy()
    values, sums = np.empty(len(y), np.float32), np.empty((2, len(weights)), np.int32)
    spans = np.empty((2 * len(y), 3), np.int64)  # each node's first and last row, and its depth
    count = used = 0
    for tree in range(len(roots)):
        root = node = roots[tree] = count
        spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(y), 0
        count += 1
        while node < count:
            start, end, depth = spans[node - root, 0], spans[node - root, 1], spans[node - root, 2]
            mixed = False
            for at in range(start, end):
                mixed |= owns[at] != owns[start]
            thresholds[node], children[node], best = np.inf, node, 0.0
            for _ in range(
                tries if mixed and end - start >= smallest and depth < _MAX_DEPTH else 0
            ):
                feature, low, high = (
                    int(_uniform(state) * len(columns)),
                    np.float32(np.inf),
                    np.float32(-np.inf),
                )
                for at in range(np.uint64(start), np.uint64(end)):
                    value = values[at] = columns[feature, rows[at]]
                    low, high = min(low, value), max(high, value)
                cut = np.float32(low + _uniform(state) * (high - low))
                purity = (
                    _purity(values[start:end], owns[start:end], cut, weights, sums)
                    if cut < high
                    else 0.0
                )
                if purity > best:
                    features[node], thresholds[node], best = feature, cut, purity
            if best:
                middle = start
                for at in range(start, end):
                    below = columns[features[node], rows[at]] <= thresholds[node]
                    rows[at], rows[middle], owns[at], owns[middle] = (
                        rows[middle],
                        rows[at],
                        owns[middle],
                        owns[at],
                    )
                    middle += below
                children[node], at = count, count - root
                spans[at, 0], spans[at, 1], spans[at, 2] = start, middle, depth + 1
                spans[at + 1, 0], spans[at + 1, 1], spans[at + 1, 2] = middle, end, depth + 1
                count += 2
            else:
                _fill_leaf(owns[start:end], weights, sums[0], leaves[used])
                features[node], used = used, used + 1
            node += 1
    return count, used


@kernel
def _vote(
    columns: np.ndarray,
    centres: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    """The walks of a block of rows go down a level at a time, so that none waits for another's read from memory."""
    rows, jury, classes = columns.shape[1], roots.shape[1], leaves.shape[1]
    votes, values = np.empty((rows, classes), np.float32), columns.reshape(-1)
    numbers, thresholds = nodes.reshape(-1), nodes.reshape(-1).view(np.float32)
    reached, walking = np.empty(_BLOCK * jury, np.uint32), np.empty(_BLOCK * jury, np.uint32)
    ends = np.empty(_BLOCK * jury, np.uint32)
    for first in range(0, rows, _BLOCK):
        size, count = min(_BLOCK, rows - first), 0
        for row in range(size):
            down, across = (
                int(np.floor(centres[first + row, 0] / 2)),
                int(np.floor(centres[first + row, 1] / 2)),
            )
            for tree in range(jury):
                walking[count] = tree * _BLOCK + row
                reached[count] = roots[down % _JURY_SIDE * _JURY_SIDE + across % _JURY_SIDE, tree]
                count += 1
        while count:
            for _ in range(_LEVELS):
                for at in range(np.uint64(count)):
                    node = np.uint64(reached[at]) * np.uint64(4)
                    value = values[
                        np.uint64(numbers[node] * rows + first + (walking[at] & (_BLOCK - 1)))
                    ]
                    reached[at] = numbers[node + np.uint64(2)] + (
                        value > thresholds[node + np.uint64(1)]
                    )
            left = np.uint64(0)
            for at in range(np.uint64(count)):
                node, walk = reached[at], walking[at]
                ends[walk], reached[left], walking[left] = nodes[node, 3], node, walk
                left += np.uint64(nodes[node, 2] != node)
            count = int(left)
        for row in range(size):
            for own in range(0, classes, 8):
                total = fill8(0)
                for tree in range(jury):
                    total += load8(leaves, ends[tree * _BLOCK + row] * classes + own)
                store(votes, (first + row) * classes + own, total)
    return votes
