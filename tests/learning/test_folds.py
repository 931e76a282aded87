import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from landcover.learning.folds import assign_folds, loosen_lone_groups, outer_folds, subsample

seeds, fold_counts = st.integers(0, 10**6), st.integers(2, 10)


def places(seed, mixed=False):
    """Classes and groups of rows: two to six classes with one to nine groups each, of very unequal
    sizes.
    """
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(6), rng.integers(1, 10, 6) * (np.arange(6) < rng.integers(2, 7)))
    groups = rng.permutation(
        np.repeat(np.arange(len(classes)), rng.choice([1, 3, 40], len(classes)))
    )
    y = classes[groups]
    return np.where(rng.random(len(y)) < 0.05 * mixed, rng.permutation(y), y), 7 * groups


@given(seeds, fold_counts)
def test_rows_of_each_class_are_dealt_evenly(seed, n_folds):
    y, _ = places(seed)
    folds = assign_folds(y, None, n_folds, seed)
    for rows in [*(y == own for own in np.unique(y)), y >= 0]:
        assert np.ptp(np.bincount(folds[rows], minlength=n_folds)) <= 1


@given(seeds, fold_counts)
def test_groups_stay_whole_and_classes_reach_every_fold_they_can(seed, n_folds):
    y, groups = places(seed)
    folds = assign_folds(y, groups, n_folds, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    for own in np.unique(y):
        assert len(set(folds[y == own])) == min(n_folds, len(set(groups[y == own])))


@given(seeds, fold_counts)
def test_outer_folds_never_take_a_class_from_training(seed, n_folds):
    y, groups = places(seed)
    folds = outer_folds(y, groups, n_folds, seed)
    for fold in set(folds) - {-1}:
        assert set(y[folds != fold]) == set(y)


@given(seeds, fold_counts)
def test_outer_folds_keep_groups_of_mixed_classes_whole(seed, n_folds):
    y, groups = places(seed, mixed=True)
    assert len(set(zip(groups, outer_folds(y, groups, n_folds, seed), strict=True))) == len(
        set(groups)
    )


def test_nothing_is_held_out_unless_two_classes_can_be():
    y, groups = np.array([0, 0, 1, 1, 1]), np.array([0, 0, 1, 2, 3])
    assert outer_folds(y, groups, 5, 0).tolist() == [-1] * 5


def test_only_a_class_with_one_group_is_dealt_row_by_row():
    loose = loosen_lone_groups(np.array([0, 0, 1, 1, 1]), np.array([4, 4, 1, 1, 3]))
    assert loose[2:].tolist() == [1, 1, 3]
    assert len(set(loose)) == 4


@given(seeds, st.integers(24, 300))
def test_a_subsample_keeps_every_class_and_spreads_over_groups(seed, limit):
    y, groups = places(seed)
    rows = subsample(y, groups, limit, seed)
    assert min(limit, len(y)) - 6 <= len(rows) <= limit
    assert (np.diff(rows) > 0).all()
    assert set(y[rows]) == set(y)
    for own in np.unique(y):
        kept = groups[rows][y[rows] == own]
        assert len(set(kept)) == min(len(kept), len(set(groups[y == own])))
