import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

from landcover.config.sections import SearchSettings
from landcover.learning.alo import search
from landcover.learning.validation import CrossValidation

PLANTED = [3, 11, 17]


class Watched(CrossValidation):
    """Keeps the subsets that reach the SVM."""

    def __init__(self, x, y):
        super().__init__(x, y, None, 3, lambda x, y: (x, y), 0)
        self.subsets = []

    def run(self, chosen, *settings):
        self.subsets.append(tuple(chosen))
        return super().run(chosen, *settings)


def alo(**changes):
    paper = {
        "ants": 30,
        "antlions": 20,
        "weight": 0.9,
        "good_enough": 0,
        "stall": 0,
        "max_features": 0,
    }
    return SearchSettings(**paper | changes)


@pytest.fixture
def planted():
    """Eight classes, each a corner of a cube in three of 24 columns."""
    rng = np.random.default_rng(0)
    x, corners = rng.normal(size=(240, 24)), rng.integers(0, 2, (240, 3))
    x[:, PLANTED] += 5 * corners
    return Watched(scale(x), corners @ [1, 2, 4])


@pytest.mark.parametrize("move", ["binary", "walk"])
@pytest.mark.parametrize("seed", range(3))
def test_features_planted_among_noise_are_recovered(planted, move, seed):
    found = search(planted, alo(iterations=60, move=move), seed)
    assert found.support[PLANTED].all()
    assert found.support.sum() <= len(PLANTED) + 1
    assert set(np.argsort(-found.frequency)[:3]) == set(PLANTED)


def test_the_objective_is_the_papers_and_never_rises(planted):
    settings = alo(iterations=8)
    found = search(planted, settings, 0)
    kappa = planted.run(np.flatnonzero(found.support), settings.cost, settings.gamma).kappas[-1]
    assert found.objective == pytest.approx(
        0.9 * (1 - kappa) + 0.1 * found.support.mean(), abs=0.01
    )
    assert (np.diff(found.history, axis=0) <= 1e-12).all()


@pytest.mark.parametrize("iterations", [0, 1, 7])
def test_it_stops_after_its_iterations_and_counts_every_proposal(planted, iterations):
    found = search(planted, alo(iterations=iterations), 0)
    assert (found.stopped_by, found.evaluations) == ("iterations", 20 + 30 * iterations)
    assert len(set(planted.subsets)) == len(planted.subsets) <= found.evaluations


def test_it_stops_as_soon_as_it_is_good_enough(planted):
    found = search(planted, alo(iterations=100, good_enough=0.05), 0)
    assert found.stopped_by == "good_enough"
    assert found.history[-1, 0] <= 0.05 < found.history[-2, 0]
    assert found.evaluations == 20 + 30 * (len(found.history) - 1)


def test_it_stops_when_it_stalls(planted):
    found = search(planted, alo(iterations=100, stall=4), 0)
    assert found.stopped_by == "stall"
    assert np.count_nonzero(found.history[:, 0] == found.objective) == 1 + 4


def test_no_subset_passes_the_limit(planted):
    search(planted, alo(iterations=5, max_features=2, mutation=0.5), 0)
    assert set(map(len, planted.subsets)) <= {1, 2}


def test_every_subset_holds_the_kept_features_and_only_allowed_others(planted):
    columns = np.arange(24)
    found = search(
        planted, alo(iterations=10, max_features=5), 0, allowed=columns < 15, kept=columns < 2
    )
    assert all(
        {0, 1} <= set(subset) <= set(range(15)) and len(subset) <= 5 for subset in planted.subsets
    )
    assert found.support[PLANTED].tolist() == [True, True, False]


@pytest.mark.parametrize("columns", [["f00"], ["f00", "f01"]])
def test_an_empty_subset_never_reaches_the_svm(data, columns):
    table = pd.read_csv(data / "tables" / "remote_sensing" / "raleigh_objects.csv")[::5]
    validation = Watched(scale(table[columns]), table["class"].to_numpy())
    assert all(search(validation, alo(iterations=5), seed).support.any() for seed in range(20))
    assert all(validation.subsets)


def test_workers_change_nothing_and_the_seed_does(planted):
    histories = [search(planted, alo(iterations=10), 0, workers).history for workers in (1, 2, 5)]
    assert all(np.array_equal(history, histories[0]) for history in histories)
    assert not np.array_equal(search(planted, alo(iterations=10), 1).history, histories[0])
