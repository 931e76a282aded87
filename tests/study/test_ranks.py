import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from landcover.assessment.confusion import Confusion
from landcover.study.measures import measure
from landcover.study.standings import (
    RankTest,
    cliffs_delta,
    critical_difference,
    effect_level,
    rank,
)


@given(st.integers(0, 999), st.integers(5, 24), st.integers(3, 15))
def test_friedman_matches_scipy_with_ties(seed, tables, methods):
    scores = np.random.default_rng(seed).random((tables, methods)).round(1)
    test = RankTest.of(scores)
    assert (test.statistic, test.p_value) == pytest.approx(
        tuple(stats.friedmanchisquare(*scores.T)), abs=1e-9
    )


def test_friedman_with_two_methods_and_with_no_difference():
    # With two methods it is the sign test: (wins − losses)² / tables = (7 − 1)² / 8.
    assert RankTest.of(np.array([[1.0, 0]] * 7 + [[0, 1]])).statistic == pytest.approx(4.5)
    assert RankTest.of(np.ones((4, 3))).p_value == 1


def test_critical_difference_matches_demsar():
    published = [1.960, 2.344, 2.569, 2.728, 2.850, 2.948, 3.031, 3.102, 3.164]
    q = [critical_difference(k, 1) / np.sqrt(k * (k + 1) / 6) for k in range(2, 11)]
    assert q == pytest.approx(published, abs=6e-4)
    assert critical_difference(4, 14) == pytest.approx(1.2536, abs=1e-4)


def test_failures_rank_last_and_ties_share():
    assert rank(np.array([np.nan, 0.1 + 0.2, 0.9, 0.3, np.nan])).tolist() == [4.5, 2.5, 1, 2.5, 4.5]


def test_spans_of_methods_that_do_not_differ():
    ranks = np.array([3.0, 1.0, 2.2, 1.5, 5.0])
    assert RankTest(ranks, 20, 0.001, 1.25).alike() == [(1.0, 2.2), (2.2, 3.0)]
    assert RankTest(ranks, 2, 0.4, 1.25).alike() == [(1.0, 5.0)]


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=20)] * 2)
def test_cliffs_delta_follows_from_mann_whitney(first, second):
    u = stats.mannwhitneyu(first, second).statistic
    assert cliffs_delta(np.array(first), np.array(second)) == pytest.approx(
        2 * u / len(first) / len(second) - 1
    )


def test_effect_levels_start_at_the_papers_bounds():
    levels = [effect_level(delta) for delta in (0.146, 0.147, -0.332, 0.333, 0.473, -0.474)]
    assert levels == ["negligible", "small", "small", "medium", "medium", "large"]


def test_measures_by_hand():
    # 7 of 10 defects are found, and 40 of 100 clean rows raise an alarm: bal = 1 − √(0.3² + 0.4²) /
    # √2.
    scores = measure(Confusion(np.array([[60, 3], [40, 7]])), positive=1)
    assert [scores["recall"], scores["false_alarm_rate"], scores["bal"]] == pytest.approx(
        [0.7, 0.4, 1 - 0.5 / 2**0.5]
    )
    # Recalls 1, 1/2 and 1; false-alarm rates 5/20, 0 and 0.
    scores = measure(Confusion(np.array([[10, 5, 0], [0, 5, 0], [0, 0, 10]])), positive=None)
    expected = [2.5 / 3, 0.25 / 3, 1 - (0.25 + 0.5) / 2**0.5 / 3]
    assert [scores["recall"], scores["false_alarm_rate"], scores["bal"]] == pytest.approx(expected)
