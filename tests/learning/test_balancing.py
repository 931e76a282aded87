import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling import SMOTE

from landcover.config import load_config
from landcover.config.sections import SAMPLERS
from landcover.errors import ConfigError, TrainingError
from landcover.learning.balancing import balance
from landcover.learning.kmfos import KMFOS
from landcover.learning.noise_filters import SMOTEIPF
from landcover.training.fitting import mixtures

NAMES = ["agriculture", "developed", "forest", "herbaceous", "shrubland", "water"]


@pytest.fixture(scope="module")
def objects(data):
    table = pd.read_csv(data / "tables" / "remote_sensing" / "raleigh_objects.csv")
    y = table.pop("class").map(NAMES.index).to_numpy()
    return ((table - table.mean()) / table.std()).fillna(0).to_numpy(), y


def blobs(counts, seed=0):
    y = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(size=(len(y), 3)) + y[:, None], y


@pytest.mark.parametrize(
    ("method", "reduced"),
    [
        ("smote", "5 neighbours, so they were reduced to 2"),
        ("kmfos", "5 clusters, so they were reduced to 3"),
    ],
)
def test_a_class_of_three_rows_stays_and_is_named(objects, method, reduced):
    x, y = (np.delete(array, np.flatnonzero(objects[1] == 0)[3:], axis=0) for array in objects)
    balanced = balance(x, y, method, amount=200, names=NAMES)
    assert set(balanced.y) == set(range(6))
    assert "'agriculture' (3 rows)" in balanced.warnings[0]
    assert reduced in balanced.warnings[0]


def test_a_class_of_copies_reaches_its_count(objects):
    x, y = objects[0].copy(), objects[1]
    x[y == 5] = x[y == 5][0]
    # From 12, 851, 1142, 362, 193 and 20 rows: three times as many, but never past forest's.
    assert np.bincount(balance(x, y, "kmfos_unfiltered", amount=200).y).tolist() == [
        36,
        1142,
        1142,
        1086,
        579,
        60,
    ]
    filtered = balance(x, y, "kmfos", amount=200, names=NAMES)
    assert np.isfinite(filtered.x).all()
    assert np.count_nonzero(filtered.y == 5) == 60
    assert "'water' (20 rows) has one distinct row" in filtered.warnings[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", [name for name in SAMPLERS if name != "instance_hardness"])
@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=4),
    st.sampled_from([0, 50, 500, None]),
    st.booleans(),
)
def test_no_class_is_lost_or_raised_past_the_largest(method, counts, amount, coarse):
    x, y = blobs(counts)
    x = x.round() if coarse else x
    balanced = balance(x, y, method, amount=amount)
    assert set(balanced.y) == set(y)
    assert np.isfinite(balanced.x).all()
    assert np.bincount(balanced.y, minlength=1).max() <= max(counts)
    if not SAMPLERS[method].clean:
        assert np.array_equal(balanced.x[: len(y)], x)
        assert np.array_equal(balanced.y[: len(y)], y)


def test_hardness_threshold_with_absent_and_tiny_classes():
    assert set(balance(*blobs([20, 0, 2]), "instance_hardness").y) == {0, 2}
    balanced = balance(*blobs([20, 1]), "instance_hardness")
    assert len(balanced.y) == 21
    assert "cannot cross-validate class 1 (1 row)" in balanced.warnings[0]


@pytest.mark.parametrize(
    ("method", "sampler"),
    [
        ("smote", SMOTE),
        ("smote_enn", SMOTEENN),
        ("smote_tomek", SMOTETomek),
        ("smote_ipf", SMOTEIPF),
        ("kmfos", KMFOS),
    ],
)
def test_a_method_gives_the_rows_of_its_sampler(method, sampler):
    x, y = blobs([80, 20, 30])
    expected = sampler(random_state=3).fit_resample(x, y)[0]
    assert sorted(balance(x, y, method, amount="full", seed=3).x.tolist()) == sorted(
        expected.tolist()
    )


def test_a_method_that_cannot_work_says_so():
    x, y = blobs([30, 10])
    x[y == 1] += 100
    balanced = balance(x, y, "adasyn")
    assert np.bincount(balanced.y).tolist() == [30, 30]
    assert "SMOTE was used instead" in balanced.warnings[0]
    with pytest.raises(TrainingError, match="ADASYN cannot raise class 1"):
        balance(x, y, "adasyn", strict=True)


def test_threads_give_the_serial_result(objects):
    x, y = objects[0][::6], objects[1][::6]

    def run(seed):
        return balance(x, y, ("smote", "kmfos")[seed % 2], amount=200, seed=seed).x.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(12))) == list(map(run, range(12)))


def test_settings_are_the_keywords_of_balance():
    settings = load_config(
        overrides={"balancing.method": "Borderline-SMOTE", "balancing.amount": "Full"}
    ).balancing
    assert np.bincount(balance(*blobs([60, 15]), **settings.model_dump()).y).tolist() == [60, 60]
    with pytest.raises(ConfigError, match=r"balancing\.method: choose from none, random, smote"):
        load_config(overrides={"balancing.method": "rusboost"})


def test_the_settings_import_no_scikit_learn():
    code = (
        "import sys, landcover.config; sys.exit(bool({'sklearn', 'imblearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_mixture_lies_between_two_rows_and_takes_the_class_of_the_nearer():
    x, y = mixtures(np.array([[0.0, 10], [1, 20]]), np.array([3, 5]), 4000, np.ones(2))
    assert len(x) == 4000
    np.testing.assert_allclose(x[:, 1], 10 + 10 * x[:, 0])
    assert (y == np.where(x[:, 0] < 0.5, 3, 5))[x[:, 0] != 0.5].all()
    # Half of the pairs are one row twice; the others fill the gap evenly.
    assert np.histogram(x[:, 0], 4, (1e-9, 1 - 1e-9))[0] == pytest.approx([500] * 4, rel=0.15)
