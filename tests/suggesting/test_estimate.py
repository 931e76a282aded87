"""The estimate of accuracy, on made-up maps whose true accuracy is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from landcover.io.labels.suggestion_record import PROFILE_PARTS, Suggestion
from landcover.suggesting.estimate import Round, estimate_accuracy

PROFILE = np.column_stack([np.linspace(-1, 3, PROFILE_PARTS), np.zeros(PROFILE_PARTS)])


def chance_of_being_right(predictors):
    """The map is less often right than it says."""
    return expit(0.8 * predictors[:, 0] - 0.4)


def hard_round(random, count, skipped_share=0.0):
    """Three points in four are from the less sure half. Only wrong points are skipped."""
    parts = random.integers(PROFILE_PARTS // 2, size=count)
    parts[::4] = random.integers(PROFILE_PARTS, size=len(parts[::4]))
    predictors = PROFILE[parts]
    was_right = random.random(count) < chance_of_being_right(predictors)
    is_skipped = np.zeros(count, bool)
    is_skipped[np.flatnonzero(~was_right)[: round(skipped_share * count)]] = True
    return Round(
        1, PROFILE, predictors[~is_skipped], was_right[~is_skipped], predictors[is_skipped]
    )


@pytest.mark.parametrize("skipped_share", [0, 0.2])
def test_the_interval_holds_the_truth_though_the_points_are_hard(skipped_share):
    truth = chance_of_being_right(PROFILE).mean()
    random = np.random.default_rng(0)
    rounds = [hard_round(random, 150, skipped_share) for _ in range(100)]
    assert np.mean([entry.was_right.mean() for entry in rounds]) != pytest.approx(truth, abs=0.02)
    estimates = [estimate_accuracy([entry], PROFILE) for entry in rounds]
    assert np.mean([entry.low_95 <= truth <= entry.high_95 for entry in estimates]) >= 0.9
    if not skipped_share:
        assert np.mean([entry.estimate for entry in estimates]) == pytest.approx(truth, abs=0.02)


def test_with_no_predictor_to_help_it_is_the_share_right_with_a_binomial_interval():
    # 700 of 1,000: the standard error is √(0.7 × 0.3 / 1000) = 0.0145.
    flat = np.zeros((PROFILE_PARTS, 2))
    answers = Round(1, flat, np.zeros((1000, 2)), np.arange(1000) < 700, np.empty((0, 2)))
    estimate = estimate_accuracy([answers], flat)
    assert estimate[:3] == pytest.approx([0.7, 0.7 - 0.0284, 0.7 + 0.0284], abs=0.002)


def test_a_round_helped_if_the_map_became_surer_and_few_answers_give_no_estimate():
    random = np.random.default_rng(0)
    answers = hard_round(random, 60)
    assert estimate_accuracy([answers], PROFILE + np.array([0.3, 0])).last_round_helped
    assert not estimate_accuracy([answers], PROFILE).last_round_helped
    assert estimate_accuracy([hard_round(random, 25)], PROFILE) is None


@given(st.integers(1, 1000), st.floats(-1e7, 1e7), st.floats(-3.9, 3.9))
def test_a_record_fits_a_shapefile_and_reads_back(number, x, predictor):
    fields = (3, number, x, -x, (-179.5, 89.25), 2**32 - 1)
    text = Suggestion(*fields, np.full(2, predictor), PROFILE).to_text()
    assert len(text) <= 80
    read = Suggestion.from_text(text)
    assert read[:6] == fields
    assert read.predictors == pytest.approx([predictor] * 2, abs=0.032)


def test_the_stored_layout_stays_readable():
    # Round 1, point 2, 28 bytes of zeros, and then the bytes 30 and 16, which are one unit each.
    read = Suggestion.from_text("lc1_AQACAAAA" + "A" * 32 + "AAAeEAAA" + "A" * 24)
    assert read[:6] == (1, 2, 0, 0, (0, 0), 0)
    assert read.predictors.tolist() == [1, 1]
