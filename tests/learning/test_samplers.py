"""KMFOS, CLNI and IPF as imbalanced-learn samplers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import parametrize_with_checks as sampler_checks
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks as estimator_checks
from threadpoolctl import threadpool_limits

from landcover.learning.kmfos import KMFOS, ClusterOverSampler, pair_counts
from landcover.learning.neighbours import nearest_others
from landcover.learning.noise_filters import CLNI, IPF, SMOTEIPF

OURS = [
    KMFOS(random_state=0),
    ClusterOverSampler(random_state=0),
    SMOTEIPF(random_state=0),
    CLNI(),
    IPF(random_state=0),
]


@pytest.mark.parametrize(("estimator", "check"), list(sampler_checks(OURS).args[1]))
def test_imbalanced_learns_checks(estimator, check):
    check(estimator)


@estimator_checks(OURS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_counts_and_weights_by_hand():
    # Clusters of 1, 2 and 3 rows at 0, 30 and 100, and N = 30 − 6 = 24. A pair gives (nᵢ + nⱼ) /
    # (2·6) · 24 rows: 6 at 2/3·0 + 1/3·30 = 10, 8 at 3/4·0 + 1/4·100 = 25, and 10 at 3/5·30 +
    # 2/5·100 = 58.
    x = np.array([0, 30, 30, 100, 100, 100, *range(500, 530)], float)[:, None]
    y = np.repeat([1, 0], [6, 30])
    new_x, new_y = ClusterOverSampler(n_clusters=3, random_state=0).fit_resample(x, y)
    assert np.sort(new_x[36:, 0]) == pytest.approx([10] * 6 + [25] * 8 + [58] * 10)
    assert new_y[36:].tolist() == [1] * 24
    assert np.array_equal(new_x[:36], x)


@given(st.lists(st.integers(1, 500), min_size=2, max_size=50), st.integers(0, 100_000))
def test_rounded_shares_add_up(sizes, n_new):
    sizes = np.array(sizes)
    first, second, counts = pair_counts(sizes, n_new)
    assert counts.sum() == n_new
    assert (
        np.abs(
            counts - (sizes[first] + sizes[second]) / (len(sizes) - 1) / sizes.sum() * n_new
        ).max()
        < 1
    )


def test_clni_removes_the_outvoted_and_keeps_ties():
    x = np.array([0, 1, 2.1, 3.3, 4.6, 20, 21, 22.1, 23.3])[:, None]
    y = np.array([0, 0, 1, 0, 0, 1, 1, 1, 1])
    # Of two neighbours, the row at 2.1 has none of its class; those around it have one of each.
    clni = CLNI(n_neighbors=2)
    clni.fit_resample(x, y)
    assert clni.sample_indices_.tolist() == [0, 1, 3, 4, 5, 6, 7, 8]


def test_clni_needs_one_class_to_outnumber_a_row():
    # Each "a" sees two of its own, two "b" and two "c". Each "b" and "c" is outvoted, but is all of
    # its class.
    clni = CLNI(n_neighbors=6)
    _, y = clni.fit_resample(np.arange(7.0)[:, None], np.array(list("aaabbcc")))
    assert "".join(y) == "aaabbcc"
    assert clni.spared_classes_.tolist() == ["b", "c"]


def test_ipf_removes_planted_wrong_labels():
    y = np.repeat([0, 1, 2], 300)
    x = np.random.default_rng(0).normal(size=(900, 2)) + 12 * y[:, None]
    wrong = np.arange(0, 900, 45)
    y[wrong] = (y[wrong] + 1) % 3
    ipf = IPF(random_state=0)
    ipf.fit_resample(x, y)
    assert np.setdiff1d(np.arange(900), ipf.sample_indices_).tolist() == wrong.tolist()


@given(
    st.integers(0, 999),
    st.integers(2, 700),
    st.sampled_from([1, 3, 8, 40]),
    st.sampled_from([1e-60, 1, 1e60]),
)
def test_neighbours_match_a_full_distance_matrix(seed, rows, features, scale):
    random = np.random.default_rng(seed)
    x = (
        random.lognormal(0, 4, (rows, features))[random.integers(rows, size=rows)] * scale
    )  # with outliers and copies
    k = min(15, rows - 1)
    distances = cdist(x, x)
    np.fill_diagonal(distances, np.inf)
    found = np.take_along_axis(distances, nearest_others(x, k), axis=1)
    np.testing.assert_allclose(found, np.sort(distances)[:, :k], rtol=1e-6)


@pytest.mark.parametrize("features", [4, 12])
def test_threads_do_not_change_kmfos(features):
    random = np.random.default_rng(0)
    x, y = (
        random.integers(0, 3, (4000, features)).astype(float),
        random.random(4000) < 0.25,
    )  # full of ties
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            results.append(KMFOS(random_state=0).fit_resample(x, y)[0])
    assert np.array_equal(*results)


@pytest.mark.parametrize(
    ("sampler", "key"), [(KMFOS, "kmfos__n_clusters"), (SMOTEIPF, "smoteipf__k_neighbors")]
)
def test_in_a_grid_search_with_named_columns(sampler, key):
    x, y = make_classification(
        240,
        6,
        n_informative=4,
        n_classes=3,
        n_clusters_per_class=1,
        weights=[0.7, 0.2],
        class_sep=2,
        random_state=0,
    )
    table, classes = (
        pd.DataFrame(x, columns=list("abcdef")),
        pd.Series(np.array(["x", "y", "z"])[y], name="class"),
    )
    search = GridSearchCV(
        make_pipeline(sampler(random_state=0), SVC()), {key: [3, 5]}, cv=3, error_score="raise"
    )
    assert search.fit(table, classes).best_score_ > 0.85
    assert search.best_estimator_[-1].feature_names_in_.tolist() == list("abcdef")


@pytest.mark.parametrize(
    ("kind", "name"),
    [(KMFOS, "n_clusters"), (KMFOS, "n_neighbors"), (IPF, "tolerance"), (SMOTEIPF, "n_partitions")],
)
def test_a_bad_parameter_is_named(kind, name):
    x, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 4 == 0
    with pytest.raises(ValueError, match=name):
        kind(**{name: 0}).fit_resample(x, y)
