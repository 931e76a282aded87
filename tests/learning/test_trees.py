"""Our extra trees against scikit-learn's, and their quick walk against a plain one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import REFERENCE, read, stack_values
from sklearn.ensemble import ExtraTreesClassifier

from landcover.learning.trees import Trees


def walked(trees, x, group):
    votes = np.zeros((len(x), len(trees.classes)))
    for row, values in enumerate(x):
        for node in trees.roots[group]:
            while trees.children[node] != node:
                node = trees.children[node] + (
                    values[trees.features[node]] > trees.thresholds[node]
                )
            votes[row] += trees.leaves[trees.features[node]] / 255 / trees.roots.shape[1]
    return votes


def all_groups(trees, x):
    places = [(row, col) for row in range(0, 8, 2) for col in range(0, 8, 2)]
    return np.mean(
        [trees.probabilities(x, np.full((len(x), 2), place, float)) for place in places], 0
    )


@given(st.integers(0, 10**6), st.integers(2, 150), st.integers(1, 9), st.integers(2, 12))
def test_the_walk_is_the_plain_one(seed, rows, features, classes):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(5, size=(rows, features)).astype("f4"), rng.integers(classes, size=rows)
    trees = Trees.fit(x, y, np.ones(classes), 3, seed)
    trees.check(features)
    # Two cells down and one across, whichever side of the origin.
    for place in ((4.5, 3.9), (-3.2, -5.5)):
        found = trees.probabilities(x, np.full((rows, 2), place))
        np.testing.assert_allclose(found, walked(trees, x, 2 * 4 + 1), atol=1e-5)
    np.testing.assert_allclose(found.sum(1), 1, atol=0.03)


def test_each_of_many_rows_is_walked_down_the_trees_of_its_own_place():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4203, 19)).astype("f4")  # whole blocks of neither rows nor features
    trees = Trees.fit(x[:300], rng.integers(9, size=300), np.ones(9), 2, 0)
    centres = rng.uniform(0, 8, (len(x), 2))
    groups = (centres // 2).astype(int) @ (4, 1)
    found = trees.probabilities(x, centres)
    for group in range(16):
        rows = groups == group
        np.testing.assert_allclose(found[rows], walked(trees, x[rows], group), atol=1e-5)


def test_they_classify_pixels_like_scikit_learns():
    x, y = stack_values().reshape(6, -1).T.astype("f4"), read(REFERENCE).ravel()
    fitted, tested = np.random.default_rng(0).choice(
        np.flatnonzero(x.all(1) & (y > 0)), (2, 2000), replace=False
    )
    trees = Trees.fit(x[fitted], y[fitted], np.ones(8), 8, 0)
    theirs = ExtraTreesClassifier(128, min_samples_split=28, random_state=0).fit(
        x[fitted], y[fitted]
    )
    ours = all_groups(trees, x[tested])
    assert np.abs(ours - theirs.predict_proba(x[tested])).mean() < 0.01
    assert np.mean(trees.classes[ours.argmax(1)] == theirs.predict(x[tested])) > 0.95


def test_weights_share_out_rows_that_cannot_be_parted():
    trees = Trees.fit(np.zeros((4, 1), "f4"), np.array([0, 0, 0, 1]), np.array([1.0, 9.0]), 2, 0)
    assert trees.probabilities(np.zeros((1, 1), "f4"), np.zeros((1, 2)))[0] == pytest.approx(
        [0.25, 0.75], abs=0.005
    )


@pytest.mark.parametrize("array", ["roots", "features", "children"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_nodes_that_lead_nowhere_are_refused(array, value):
    trees = Trees.fit(np.arange(9, dtype="f4")[:, None], np.arange(9) % 2, np.ones(2), 2, 0)
    damaged = getattr(trees, array).copy()
    damaged.flat[0] = value
    with pytest.raises(ValueError, match="nowhere"):
        replace(trees, **{array: damaged}).check(1)
