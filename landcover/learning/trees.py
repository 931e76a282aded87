"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), for millions of objects.

scikit-learn's take several times as long to grow, and applying a model would need that package.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from landcover._numba.lanes import (
    Vector,
    aligned,
    fill8,
    fill16,
    gather,
    inlined,
    kernel,
    load8,
    load16,
    store,
    where_above,
    where_equal,
)

_BLOCK = 64  # rows that go down a tree together
_STRETCH = 2048  # rows that are sorted into their groups at a time, few enough to stay in the cache
# The groups of trees repeat over the ground, in a square of so many cells of 2 × 2 pixels a side.
_GROUPS_PER_SIDE = 4
_GROUPS = _GROUPS_PER_SIDE**2
_MIN_SPLIT_ROWS = 28  # a node with fewer rows is a leaf
_SMALL_TABLE_DIVISOR = 25  # in a small table, that limit is its rows divided by this
_MAX_DEPTH = 20


class _Splits(NamedTuple):
    """The inner nodes of all the trees, in the layout that the kernel reads."""

    features: np.ndarray
    splits: np.ndarray  # (nodes, 3): the threshold, and the leftmost leaf of each of its two sides
    bounds: np.ndarray  # where each tree's nodes start, and where those of the last end
    first_leaves: np.ndarray  # each tree's leftmost leaf


@dataclass(frozen=True, eq=False)
class Trees:
    """A forest in groups. An object is classified by one group, which its position selects.

    Smoothing averages neighbouring objects, and so all the groups. A node sends a row to the node
    `children`, or to the next node if its feature is above the threshold. A leaf is its own child.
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
    roots: np.ndarray  # (groups, trees in each)
    features: np.ndarray  # of each node; for a leaf, its row in `leaves`
    thresholds: np.ndarray
    children: np.ndarray
    leaves: np.ndarray  # (leaves, classes): the share of each class, in 255ths

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray, group_size: int, seed: int
    ) -> Trees:
        """Grow `group_size` trees in each group. `weights` is each class's, by its value in `y`."""
        classes, y = np.unique(y, return_inverse=True)
        roots = np.empty(_GROUPS * group_size, np.int32)
        max_leaves = len(roots) * len(y)
        features = np.empty(2 * max_leaves, np.int32)
        thresholds = np.empty(2 * max_leaves, np.float32)
        children = np.empty(2 * max_leaves, np.int32)
        leaves = np.empty((max_leaves, len(classes)), np.uint8)
        cuts_tried = max(round(x.shape[1] ** 0.5), 1)
        min_split_rows = max(min(len(y) // _SMALL_TABLE_DIVISOR, _MIN_SPLIT_ROWS), 2)
        node_count, leaf_count = _grow(
            np.ascontiguousarray(x.T, np.float32),
            y.astype(np.uint8),
            weights[classes].astype(np.float64),
            (cuts_tried, min_split_rows, seed),
            roots,
            features,
            thresholds,
            children,
            leaves,
        )
        return cls(
            classes=classes,
            roots=roots.reshape(-1, group_size),
            features=features[:node_count].copy(),
            thresholds=thresholds[:node_count].copy(),
            children=children[:node_count].copy(),
            leaves=leaves[:leaf_count].copy(),
        )

    def probabilities(self, x: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Return (rows, classes). `centres` is each row's position on the ground, in pixels."""
        columns = np.ascontiguousarray(x.T, np.float32)
        return _vote(
            columns, np.asfortranarray(centres), self._splits, self._votes, len(self.classes)
        )

    def check(self, inputs: int) -> None:
        """Raise a ValueError unless every walk stays inside the arrays and ends at a leaf."""
        count = len(self.children)
        nodes_match = self.features.shape == self.thresholds.shape == (count,)
        if self.roots.shape[:-1] != (_GROUPS,) or not nodes_match:
            raise ValueError("the trees' arrays do not fit together")
        is_leaf = self.children == np.arange(count)
        descends = (self.children > np.arange(count)) & (self.children < count - 1)
        feature_limits = np.where(is_leaf, len(self.leaves), inputs)
        if not (
            self.roots.size
            and self.leaves.shape[1:] == self.classes.shape
            and np.where(is_leaf, self.thresholds == np.inf, descends).all()
            and (np.diff(self.roots.ravel(), prepend=-1, append=count) > 0).all()
            and ((self.features >= 0) & (self.features < feature_limits)).all()
        ):
            raise ValueError("the trees' nodes lead nowhere")

    @cached_property
    def _votes(self) -> np.ndarray:
        """What each leaf adds to its group's probabilities, padded to whole vectors."""
        padded = np.pad(self.leaves, ((0, 0), (0, -len(self.classes) % 8)))
        return padded * np.float32(1 / (255 * self.roots.shape[1]))

    @cached_property
    def _splits(self) -> _Splits:
        leftmost = self.children
        while (leftmost[leftmost] != leftmost).any():
            leftmost = leftmost[leftmost]
        leaves = self.features[leftmost].astype(np.float32)
        inner = np.flatnonzero(self.children != np.arange(len(self.children)))
        sides = leaves[inner], leaves[self.children[inner] + 1]
        return _Splits(
            features=self.features[inner],
            splits=np.column_stack([self.thresholds[inner], *sides]),
            bounds=np.searchsorted(inner, np.append(self.roots, len(self.children))),
            first_leaves=leaves[self.roots.ravel()],
        )


@inlined
def _uniform(state: np.ndarray) -> float:
    """Return SplitMix64's next number in [0, 1). Numba's generator is shared within a thread."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)) / 2.0**53


@inlined
def _purity(
    values: np.ndarray, classes: np.ndarray, cut: float, weights: np.ndarray, counts: np.ndarray
) -> float:
    """Return the Gini purity of the two sides of a cut; higher is better. `counts` is scratch."""
    for class_index in range(len(weights)):
        counts[0, class_index] = 0
        counts[1, class_index] = 0
    for row in range(len(values)):
        counts[np.uint8(values[row] > cut), classes[row]] += 1
    purity = 0.0
    for side in range(2):
        squares = 0.0
        total = 1e-9
        for class_index in range(len(weights)):
            squares += (counts[side, class_index] * weights[class_index]) ** 2
            total += counts[side, class_index] * weights[class_index]
        purity += squares / total
    return purity


@inlined
def _fill_leaf(
    classes: np.ndarray, weights: np.ndarray, counts: np.ndarray, leaf: np.ndarray
) -> None:
    """Write the weighted share of each class into `leaf`, in 255ths. `counts` is scratch."""
    total = 0.0
    for class_index in range(len(leaf)):
        counts[class_index] = 0
    for class_index in classes:
        counts[class_index] += 1
        total += weights[class_index]
    for class_index in range(len(leaf)):
        leaf[class_index] = 255 * counts[class_index] * weights[class_index] / total + 0.5


@inlined
def _swap(array: np.ndarray, first: int, second: int) -> None:
    held = array[first]
    array[first] = array[second]
    array[second] = held


@inlined
def _set_span(spans: np.ndarray, node: int, start: int, end: int, depth: int) -> None:
    spans[node, 0] = start
    spans[node, 1] = end
    spans[node, 2] = depth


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
    """Split each node at the best of a few random cuts. Return the numbers of nodes and leaves."""
    cuts_tried, min_split_rows, seed = settings
    state = np.full(1, seed, np.uint64)
    # These two are reordered so that the rows of each node lie together.
    rows = np.arange(len(y)).astype(np.uint32)
    classes = y.copy()
    values = np.empty(len(y), np.float32)
    counts = np.empty((2, len(weights)), np.int32)
    spans = np.empty((2 * len(y), 3), np.int64)  # each node's start and end in `rows`, and depth
    node_count = 0
    leaf_count = 0
    for tree in range(len(roots)):
        root = node_count
        roots[tree] = root
        _set_span(spans, 0, 0, len(y), 0)
        node_count += 1
        node = root
        while node < node_count:
            start = spans[node - root, 0]
            end = spans[node - root, 1]
            depth = spans[node - root, 2]
            is_mixed = False
            for at in range(start, end):
                is_mixed |= classes[at] != classes[start]
            may_split = is_mixed and end - start >= min_split_rows and depth < _MAX_DEPTH

            # The node is a leaf unless a cut is found.
            thresholds[node] = np.inf
            children[node] = node
            best_purity = 0.0
            for _ in range(cuts_tried if may_split else 0):
                feature = int(_uniform(state) * len(columns))
                low = np.float32(np.inf)
                high = np.float32(-np.inf)
                for at in range(np.uint64(start), np.uint64(end)):
                    value = columns[feature, rows[at]]
                    values[at] = value
                    low = min(low, value)
                    high = max(high, value)
                cut = np.float32(low + _uniform(state) * (high - low))
                if cut < high:
                    purity = _purity(values[start:end], classes[start:end], cut, weights, counts)
                    if purity > best_purity:
                        features[node] = feature
                        thresholds[node] = cut
                        best_purity = purity

            if best_purity:
                middle = start
                for at in range(start, end):
                    is_below = columns[features[node], rows[at]] <= thresholds[node]
                    _swap(rows, at, middle)
                    _swap(classes, at, middle)
                    middle += is_below
                children[node] = node_count
                _set_span(spans, node_count - root, start, middle, depth + 1)
                _set_span(spans, node_count - root + 1, middle, end, depth + 1)
                node_count += 2
            else:
                _fill_leaf(classes[start:end], weights, counts[0], leaves[leaf_count])
                features[node] = leaf_count
                leaf_count += 1
            node += 1
    return node_count, leaf_count


@inlined
def _branch(leaves: Vector, values: Vector, split: tuple) -> Vector:
    """Move the rows that have reached a split, and are above its threshold, to its right side."""
    threshold, left, right = split
    return where_equal(leaves, left, where_above(values, threshold, right, left), leaves)


@inlined
def _find_leaves(
    block: np.ndarray, features: np.ndarray, splits: np.ndarray, start: float, found: np.ndarray
) -> None:
    """Write into `found` the leaf of each row of `block`, in the tree that has these `splits`.

    A row's place in the tree is kept as the leftmost leaf below it. Every row meets every split,
    parents first. In a tree so small, that is much quicker than following one row at a time.
    """
    a = b = c = d = fill16(start)
    for node in range(len(features)):
        at = features[node] * _BLOCK
        split = (splits[node, 0], splits[node, 1], splits[node, 2])
        a = _branch(a, load16(block, at), split)
        b = _branch(b, load16(block, at + 16), split)
        c = _branch(c, load16(block, at + 32), split)
        d = _branch(d, load16(block, at + 48), split)
    store(found, 0, a)
    store(found, 16, b)
    store(found, 32, c)
    store(found, 48, d)


@inlined
def _copy_by_row(columns: np.ndarray, first: int, starts: np.ndarray, stretch: np.ndarray) -> None:
    """Transpose (features, rows) `columns` into `stretch`, from the row `first` on."""
    count, rows = columns.shape
    width = stretch.shape[1]
    length = min(len(stretch), rows - first)
    for left in range(0, count, 16):
        for at in range(16):
            starts[at] = min(left + at, count - 1) * rows + first
        for top in range(0, length - 7, 8):
            for row, values in enumerate(gather(columns, starts, top)):
                store(stretch, (top + row) * width + left, values)
    for row in range(length // 8 * 8, length):
        for feature in range(count):
            stretch[row, feature] = columns[feature, first + row]


@kernel
def _vote(
    columns: np.ndarray, centres: np.ndarray, forest: _Splits, leaves: np.ndarray, classes: int
) -> np.ndarray:
    """Return each row's probabilities, from the trees of its group."""
    features, splits, bounds, first_leaves = forest
    group_size = len(first_leaves) // _GROUPS
    padded_classes = leaves.shape[1]
    votes = np.empty((len(centres), classes), np.float32)
    totals = aligned((_BLOCK, padded_classes))
    width = (len(columns) + 15) // 16 * 16
    stretch = aligned((_STRETCH, width))
    block = aligned((width, _BLOCK))
    starts = np.empty(16, np.int64)
    found = aligned((group_size, _BLOCK))
    members = np.empty((_GROUPS, _STRETCH), np.uint32)
    for first in range(0, len(centres), _STRETCH):
        _copy_by_row(columns, first, starts, stretch)
        sizes = np.zeros(_GROUPS, np.int64)
        for row in range(first, min(first + _STRETCH, len(centres))):
            down = int(np.floor(centres[row, 0] / 2))
            across = int(np.floor(centres[row, 1] / 2))
            group = down % _GROUPS_PER_SIDE * _GROUPS_PER_SIDE + across % _GROUPS_PER_SIDE
            members[group, sizes[group]] = row
            sizes[group] += 1
        for group in range(_GROUPS):
            for start in range(0, sizes[group], _BLOCK):
                rows = members[group, start : min(start + _BLOCK, sizes[group])]
                for lane in range(0, len(rows), 16):
                    for at in range(16):
                        starts[at] = (rows[min(lane + at, len(rows) - 1)] - first) * width
                    for left in range(0, len(columns), 8):
                        for feature, values in enumerate(gather(stretch, starts, left)):
                            store(block, (left + feature) * _BLOCK + lane, values)
                for number in range(group_size):
                    tree = group * group_size + number
                    nodes = slice(bounds[tree], bounds[tree + 1])
                    _find_leaves(
                        block, features[nodes], splits[nodes], first_leaves[tree], found[number]
                    )
                for lane in range(len(rows)):
                    for column in range(0, padded_classes, 8):
                        total = fill8(0)
                        for number in range(group_size):
                            leaf = int(found[number, lane])
                            total += load8(leaves, leaf * padded_classes + column)
                        store(totals, lane * padded_classes + column, total)
                for lane in range(len(rows)):
                    for column in range(classes):
                        votes[rows[lane], column] = totals[lane, column]
    return votes
