"""The consensus of short searches, and that maps depend little on the seed."""

import numpy as np
import pytest
from runs import POLYGONS, STACK

import landcover as lc
from landcover.learning.alo import Search
from landcover.learning.consensus import consensus, feature_weights, split_iterations
from landcover.learning.validation import Evaluation, tune


@pytest.mark.parametrize(
    ("iterations", "parts"), [(0, [0]), (2, [2]), (10, [10]), (11, [6, 5]), (40, [10] * 4)]
)
def test_iterations_are_shared_among_short_searches(iterations, parts):
    assert split_iterations(iterations) == parts


def test_weights_by_hand():
    # The squares are 1, 0.64, 0.25, 0.36 and 0.04. With room for three, the cut is at 0.25.
    frequency = np.array([1, 0.8, 0.5, 0.6, 0.2])
    assert feature_weights(frequency, 3) == pytest.approx([1, 0.39 / 0.75, 0, 0.11 / 0.75, 0])
    assert feature_weights(frequency, 0) == pytest.approx([1, 0.64, 0.25, 0.36, 0])


@pytest.mark.parametrize("seed", range(20))
def test_weights_keep_the_limit_and_the_features_that_all_held(seed):
    random = np.random.default_rng(seed)
    frequency = random.integers(0, 6, 30) / 5  # with many ties
    limit = random.integers(1, 35)
    weights = feature_weights(frequency, limit)
    assert np.count_nonzero(weights) <= max(limit, np.sum(frequency == 1))
    assert (weights[frequency == 1] == 1).all()
    assert (np.diff(weights[frequency.argsort()]) >= 0).all()


def test_a_search_that_stopped_early_keeps_its_last_objective_in_the_mean():
    mask = np.ones(2, bool)
    early = Search(mask, 0.0, 20, np.array([[0.0, 0.2]]), np.array([1, 0.2]), "good_enough")
    history = np.array([[0.4, 0.6], [0.2, 0.4]])
    whole = Search(mask, 0.2, 50, history, np.array([1, 0.8]), "iterations")
    joined, weights = consensus([early, whole], max_features=0)
    assert joined.evaluations == 70
    assert joined.history == pytest.approx(np.array([[0.2, 0.4], [0.1, 0.3]]))
    assert weights == pytest.approx([1, 0.25])


@pytest.mark.parametrize(("groups", "chosen"), [(20, (1, 1)), (100_000, (1, 2))])
def test_tuning_leaves_the_smoothest_svm_only_for_a_clear_gain(groups, chosen):
    class Validation:
        n_groups = groups

        def run(self, features, cost, gamma, start):
            return Evaluation(np.array([0.7 + gamma / 50]), None)

    assert tune(Validation(), np.arange(2), [1, 2], [1, 2], 1, prefer_smooth=True) == chosen


def test_two_seeds_search_differently_and_map_alike():
    config = lc.load_config(overrides={"score.enabled": False})
    models = [lc.train(STACK, POLYGONS, field="id", seed=seed, config=config) for seed in (0, 1)]
    first, second = (training.model.record["feature_weights"] for training in models)
    assert first != second
    assert max(len(first), len(second)) <= 24
    maps = [lc.classify(STACK, training).to_numpy() for training in models]
    assert (maps[0] == maps[1])[maps[0] > 0].mean() >= 0.97
