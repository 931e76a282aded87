import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.pipeline import make_pipeline
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from landcover import KMFOS, AloSelector

SMALL = {"ants": 4, "antlions": 3, "iterations": 2, "random_state": 0}


@pytest.fixture(scope="module")
def planted():
    """The class is a chequerboard in two of twelve columns, so neither tells anything alone."""
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(300, 12)) * 10.0 ** random.integers(-3, 4, 12)).add_prefix(
        "f"
    )
    return x, np.where(x["f3"] * x["f8"] > 0, "wet", "dry")


@parametrize_with_checks([AloSelector(**SMALL)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_planted_features_are_found_with_any_number_of_threads(planted):
    one, two = (
        AloSelector(iterations=15, random_state=1, n_jobs=jobs).fit(*planted) for jobs in (1, 2)
    )
    assert list(one.get_feature_names_out()) == ["f3", "f8"]
    np.testing.assert_array_equal(one.history_, two.history_)
    assert (one.n_evaluations_, one.n_iter_, one.stopped_by_) == (20 + 15 * 30, 15, "iterations")
    assert set(np.argsort(one.frequency_)[-2:]) == {3, 8}


def test_groups_keep_copies_from_scoring_each_other():
    """Classes are random, so kappa is near 1 only if copies of a row lie in different folds."""
    random, groups = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    x, y = random.normal(size=(60, 8))[groups], random.integers(2, size=60)[groups]
    selector = AloSelector(**SMALL, weight=1, gamma=20)
    assert selector.fit(x, y).objective_ < 0.1
    assert selector.fit(x, y, groups=groups.astype(str)).objective_ > 0.5


def test_a_sampler_sees_only_the_training_side_of_each_fold(planted):
    sizes = []

    class Counting(KMFOS):
        def _fit_resample(self, X, y):
            sizes.append(len(y))
            return super()._fit_resample(X, y)

    AloSelector(**SMALL, balancing=Counting(), folds=3).fit(*planted)
    assert sizes == [200, 200, 200]


@pytest.mark.lowest
def test_a_grid_search_routes_groups_and_keeps_column_names(planted):
    with sklearn.config_context(enable_metadata_routing=True):
        selector = AloSelector(**SMALL).set_fit_request(groups=True).set_output(transform="pandas")
        pipeline = make_pipeline(selector, KMFOS(random_state=0), SVC())
        grid = GridSearchCV(
            pipeline, {"aloselector__max_features": [2, 3]}, cv=GroupKFold(2), error_score="raise"
        )
        best = grid.fit(*planted, groups=np.arange(300) // 5).best_estimator_
    assert list(best[-1].feature_names_in_) == list(planted[0].columns[best[0].support_])
    assert best[0].support_.sum() <= 3


@pytest.mark.parametrize(
    "bad", [{"ants": 0}, {"weight": 0}, {"move": "hop"}, {"balancing": "smoke"}, {"folds": 1}]
)
def test_a_bad_parameter_is_named(planted, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        AloSelector(**bad).fit(*planted)
