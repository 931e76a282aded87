import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import runs
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import cohen_kappa_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import landcover as lc
from landcover.features import catalogue
from landcover.learning._prediction_kernels import vote
from landcover.learning.classifier import Classifier, Member, Projection, Scaling
from landcover.learning.folds import assign_folds
from landcover.learning.svm import Svm
from landcover.learning.thinning import thin
from landcover.learning.validation import CrossValidation, tune

SAMPLE_TABLES = ["objects", "forest or not", "pixels"]
# These add what the sample scene lacks: 147 features in nine classes, and very skewed features.
PUBLIC_TABLES = ["remote_sensing/urban_land_cover_testing", "defect/nasa_PC1"]
ROWS = 1200
FOREST = 5  # its code in the reference map


def predict(svm, x):
    """By the votes of the pairs, as libsvm does."""
    return svm.classes[vote(svm.decisions(x), len(svm.classes))[: len(x)].astype(int)]


def unbalanced(x, y):
    return x, y


@pytest.fixture(scope="module")
def sample_objects():
    """The features of random objects of the sample scene, with the reference map's class."""
    objects = lc.measure(runs.STACK).sample(ROWS, random_state=0)
    with rasterio.open(runs.REFERENCE) as reference:
        codes = [code for (code,) in reference.sample(zip(objects["x"], objects["y"], strict=True))]
    features = pd.DataFrame(objects[[feature.name for feature in catalogue()]])
    return features.assign(**{"class": codes})


def sample_pixels():
    """The bands of random 2 × 2 windows of the sample scene, with the reference map's class."""
    bands = runs.stack_values()
    codes = runs.read(runs.REFERENCE)
    usable = runs.valid_pixels() & (codes > 0)
    whole_windows = np.argwhere(sliding_window_view(usable, (2, 2)).all(axis=(2, 3)))
    corners = np.random.default_rng(0).choice(whole_windows, ROWS, replace=False)
    windows = [bands[:, row : row + 2, col : col + 2].ravel() for row, col in corners]
    return pd.DataFrame(windows).assign(**{"class": codes[*corners.T]})


@pytest.fixture(scope="module", params=SAMPLE_TABLES + PUBLIC_TABLES)
def table(request):
    """Standardised features, and classes numbered from 0."""
    if request.param in PUBLIC_TABLES:
        path = request.getfixturevalue("data") / "tables" / f"{request.param}.csv"
        rows = pd.read_csv(path).sample(frac=1, random_state=0)[:ROWS]
    elif request.param == "pixels":
        rows = sample_pixels()
    else:
        rows = request.getfixturevalue("sample_objects")
    labels = rows["class"]
    if request.param == "forest or not":
        labels = labels == FOREST
    _, y = np.unique(labels, return_inverse=True)
    return scale(rows.drop(columns="class").to_numpy(float)), y


def svc_by_fold(x, y, folds, cost):
    guesses = np.empty_like(y)
    for fold in np.unique(folds):
        tested = folds == fold
        guesses[tested] = SVC(C=cost, gamma="auto").fit(x[~tested], y[~tested]).predict(x[tested])
    return guesses


@pytest.mark.parametrize(("cost", "gamma"), [(1, 0.25), (10, 1), (100, 4)])
@pytest.mark.parametrize("duplicates", [False, True])
def test_predictions_agree_with_svc(table, cost, gamma, duplicates):
    x, y = table
    fit_x, fit_y = x[::2], y[::2]
    if duplicates:  # of which some contradict their originals
        fit_x, fit_y = (
            np.vstack([fit_x, fit_x[:200]]),
            np.concatenate([fit_y, fit_y[:170], fit_y[:30]]),
        )
    gamma /= x.shape[1]
    expected = SVC(C=cost, gamma=gamma).fit(fit_x, fit_y).predict(x)
    assert np.mean(predict(Svm.fit(fit_x, fit_y, cost, gamma), x) == expected) >= 0.99


@pytest.mark.parametrize("start", ["cold", "other features", "lower cost"])
def test_cross_validation_agrees_with_svc_cold_and_warm(table, start):
    x, y = table
    rng = np.random.default_rng(0)
    chosen, others = (np.sort(rng.choice(x.shape[1], 15, replace=False)) for _ in range(2))
    validation, folds = CrossValidation(x, y, None, 3, unbalanced, 0), assign_folds(y, None, 3, 0)
    warm = {
        "cold": None,
        "other features": validation.run(others, 10, 1),
        "lower cost": validation.run(chosen, 1, 1),
    }
    guesses = svc_by_fold(x[:, chosen], y, folds, 10)
    pooled = [cohen_kappa_score(y[folds <= fold], guesses[folds <= fold]) for fold in range(3)]
    assert validation.run(chosen, 10, 1, warm[start]).kappas == pytest.approx(pooled, abs=0.025)


@pytest.mark.parametrize("warm", [False, True])
def test_the_searchs_solver_agrees_with_svc_row_by_row(table, warm):
    # A trial reports only kappa, so each fold is given the same rows to train on, and SVC's guesses
    # as its truth.
    x, y = table
    chosen, fit_x, fit_y = np.arange(0, x.shape[1], 2), x[::2], y[::2]
    guesses = SVC(C=10, gamma="auto").fit(fit_x[:, chosen], fit_y).predict(x[:, chosen])
    truth = np.concatenate([guesses, np.unique(y)])
    rows = np.vstack(
        [x, [x[guesses == own][0] if own in guesses else x[0] for own in np.unique(y)]]
    )
    validation = CrossValidation(rows, truth, None, 2, lambda *_: (fit_x, fit_y), 0)
    start = validation.run(np.arange(1, x.shape[1], 3), 10, 1) if warm else None
    chance = np.square(np.bincount(truth) / len(truth)).sum()
    assert chance + validation.run(chosen, 10, 1, start).kappas[-1] * (1 - chance) >= 0.99


@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(1, 20))
def test_any_sizes_of_classes_agree_with_svc(seed, classes, features):
    rng = np.random.default_rng(seed)
    y = 3 * np.repeat(np.arange(classes), rng.choice([1, 2, 15, 16, 17, 33], classes))
    centres = rng.normal(0, 2, (3 * classes, features))
    x, tested = (rng.normal(centres[rows]) for rows in (y, rng.choice(y, 300)))
    expected = SVC(C=10, gamma="auto").fit(x, y).predict(tested)
    assert np.mean(predict(Svm.fit(x, y, 10, 1 / features), tested) == expected) >= 0.97


def test_probabilities_couple_svcs_decisions(table):
    x, y = table
    machine, classes = SVC(C=3, gamma="auto", decision_function_shape="ovo").fit(x, y), y.max() + 1
    decisions = machine.decision_function(x).reshape(len(x), -1) * (-1 if classes == 2 else 1)
    log_odds = np.zeros((len(x), classes, classes))
    log_odds[:, *np.triu_indices(classes, 1)] = 2 * decisions
    expected = 1 / np.exp(log_odds.transpose(0, 2, 1) - log_odds).sum(2)  # Price et al. 1994
    found = replace(Svm.fit(x, y, 3, 1 / x.shape[1]), slope=2).probabilities(x)
    assert np.allclose(found, expected / expected.sum(1, keepdims=True), atol=0.02)


def test_a_trial_stops_at_the_first_bar_that_it_misses(table):
    x, y = table
    validation, chosen = CrossValidation(x, y, None, 3, unbalanced, 0), np.arange(8)
    kappas = validation.run(chosen, 3, 1, min_kappas=np.array([-1.0, 1, -1])).kappas
    assert np.array_equal(
        kappas, [*validation.run(chosen, 3, 1).kappas[:2], np.nan], equal_nan=True
    )


def test_balancing_sees_only_the_training_side_of_whole_groups():
    groups, seen = np.arange(120) // 10, []

    def spy(x, y):
        seen.append(x[:, 0])
        return x, y

    CrossValidation(groups[:, None] * 1.0, groups % 3, groups, 4, spy, 0)
    counts = np.array([np.bincount(rows.astype(int), minlength=12) for rows in seen])
    assert np.sort(counts, 0).T.tolist() == [[0, 10, 10, 10]] * 12


def test_tuning_finds_the_narrow_kernel_that_a_chessboard_needs():
    x = np.random.default_rng(0).uniform(-2, 2, (600, 2))
    validation = CrossValidation(x, np.floor(x).sum(1).astype(int) % 2, None, 3, unbalanced, 0)
    assert tune(validation, np.arange(2), [10, 0.01, 1], [8, 0.01, 0.1], 2) == (10, 8)


def test_empty_cells_wild_values_and_untrained_classes_give_probabilities():
    x, y = (
        np.array([[0, 5, np.nan], [1, 5, np.nan], [9, 5, np.nan], [10, 5, np.nan]]),
        np.array([0, 0, 2, 2]),
    )
    scaling = Scaling.of(x)
    member = Member(
        np.arange(3), Projection(scaling, np.eye(3)), Svm.fit(scaling(x), y, 10, 1), 1.0
    )
    classifier = Classifier((member,), np.ones(3))
    found = classifier.probabilities(
        np.array([[0, 5, 0], [10, np.nan, np.nan], [1e30, -1e30, np.inf]])
    )
    assert found.sum(1) == pytest.approx(1)
    assert found[:2].argmax(1).tolist() == [0, 2]
    assert not found[:, 1].any()


@given(st.integers(0, 10**6), st.integers(1, 600), st.integers(1, 30), st.integers(1, 30))
def test_projection_is_a_matrix_product_that_other_rows_do_not_change(seed, rows, features, inputs):
    rng = np.random.default_rng(seed)
    x, matrix = rng.normal(size=(rows, features)), rng.normal(size=(features, inputs))
    project, columns = (
        Projection(Scaling(np.ones(features), np.full(features, 2.0)), matrix),
        rng.permutation(features),
    )
    for table in (x, x.astype("f4")):
        assert np.allclose(project(table, columns), (x[:, columns] - 1) / 2 @ matrix, atol=1e-4)
        assert np.array_equal(
            project(table, columns)[rows // 3 :], project(table[rows // 3 :], columns)
        )


@pytest.mark.parametrize(("cost", "gamma"), [(3, 1), (100, 0.25)])
def test_a_thinned_svm_still_predicts_like_svc(table, cost, gamma):
    x, y = table[0][:, :6], table[1]
    svm = Svm.fit(x[::2], y[::2], cost, gamma / 6)
    thinned, expected = thin(svm, 0.1), SVC(C=cost, gamma=gamma / 6).fit(x[::2], y[::2]).predict(x)
    assert np.mean(predict(thinned, x) == expected) >= 0.97
    # The large weights of a high cost may leave nothing that can go within the error.
    assert cost == 100 or len(thinned.support) < len(svm.support)
    assert thin(svm, 0) is svm


def test_thinning_joins_repeated_vectors_and_adds_their_weights():
    support = np.float32([[0], [0], [5], [9], [9]])
    weights = np.float32([[0, 1], [0, 2], [0, 0.5], [-3, 0], [-0.5, 0]])
    thinned = thin(
        Svm(np.arange(2), support, np.array([0, 3, 5]), weights, np.zeros((2, 2), "f4"), 1.0), 0.1
    )
    assert (thinned.support.tolist(), thinned.starts.tolist()) == ([[0], [5], [9]], [0, 2, 3])
    np.testing.assert_allclose(thinned.weights, [[0, 3], [0, 0.5], [-3.5, 0]], atol=1e-5)


def test_narrow_vectors_give_the_decisions_of_wide_ones(tmp_path):
    """A processor without AVX-512 takes one chunk of rows at a time."""
    script = """
import sys, numpy as np
from landcover._numba import lanes
from landcover.learning.svm import Svm
random = np.random.default_rng(0)
y = np.repeat([0, 1, 2], [40, 70, 10])
x = random.normal(y[:, None], 1, (120, 5))
np.save(sys.argv[1], Svm.fit(x, y, 3, 0.2).probabilities(x[:100]))
print(lanes.WIDE)
"""
    narrow = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    for name, settings in (("own", {}), ("narrow", narrow)):
        command = [sys.executable, "-c", script, tmp_path / name]
        width = subprocess.check_output(command, env=os.environ | settings, text=True)
    assert width.strip() == "16"
    own, narrow = (np.load(tmp_path / f"{name}.npy") for name in ("own", "narrow"))
    np.testing.assert_allclose(narrow, own, atol=0.02)  # without FMA, the solver takes another path
