import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.spatial.distance import cdist

from landcover._numba.lanes import exp2, load16, store
from landcover.mapping.smoothing import REACH_IN_DEVIATIONS, fill_gaps, smooth

seeds = st.integers(0, 10**6)


def test_exp2_agrees_with_numpy():
    @njit
    def in_place(values):
        for at in range(0, len(values), 16):
            store(values, at, exp2(load16(values, at)))

    powers = np.concatenate([np.linspace(-60, 126, 15_984), -np.logspace(2, 30, 15), [0]]).astype(
        np.float32
    )
    in_place(found := powers.copy())
    assert np.allclose(found, 2.0 ** powers.astype(float).clip(-60), rtol=5e-6, atol=0)
    assert found[-1] == 1


@given(
    seeds,
    st.integers(1, 300),
    st.integers(2, 20),
    st.floats(0.2, 10),
    st.sampled_from([0, -50, 3e6]),
)
def test_smoothing_agrees_with_all_pairs(seed, count, classes, deviation, offset):
    rng = np.random.default_rng(seed)
    probabilities, sizes = rng.dirichlet(np.ones(classes), count), rng.integers(1, 30, count)
    centres = rng.random((count, 2)) * rng.integers(1, 90, 2) + offset
    colours = np.pad(rng.normal(0, 0.4, (count, 6)), ((0, 0), (0, 2)))
    squares = cdist(centres, centres, "sqeuclidean") / deviation**2 + cdist(
        colours, colours, "sqeuclidean"
    )
    weights = (np.exp(-squares / 2) - np.exp(-(REACH_IN_DEVIATIONS**2) / 2)).clip(0) * sizes
    expected = weights @ probabilities / weights.sum(1, keepdims=True)
    assert np.allclose(
        smooth(probabilities, centres, colours, sizes, deviation), expected, atol=2e-4
    )


def test_a_pond_keeps_its_class_in_a_forest_and_a_stray_tree_does_not():
    centres = np.indices((9, 9)).reshape(2, -1).T * 2.0
    probabilities, colours = np.tile([0.9, 0.1], (81, 1)), np.zeros((81, 8))
    pond, stray = 30, 50
    probabilities[[pond, stray]], colours[pond, :6] = (0.1, 0.9), 2
    assert np.flatnonzero(
        smooth(probabilities, centres, colours, np.ones(81), 3).argmax(1)
    ).tolist() == [pond]
    assert np.array_equal(smooth(probabilities, centres, colours, np.ones(81), 0), probabilities)


@given(seeds, st.integers(1, 6))
def test_a_gap_takes_the_first_object_in_each_direction_by_inverse_distance(seed, reach):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 14, 2)
    labels = np.where(rng.random(shape) < rng.random(), rng.integers(0, 5, shape), -1).astype(
        np.int32
    )
    gaps, probabilities = (labels < 0) & (rng.random(shape) < 0.7), rng.dirichlet(np.ones(3), 5)
    padded, steps = np.pad(labels, reach, constant_values=-1), np.arange(1, reach + 1)
    for (row, col), found in zip(
        np.argwhere(gaps) + reach, fill_gaps(labels, gaps, probabilities, reach), strict=True
    ):
        total = np.zeros(3)
        for down, across in np.argwhere([[1, 1, 1], [1, 0, 1], [1, 1, 1]]) - 1:
            ray = padded[row + down * steps, col + across * steps]
            for first in np.flatnonzero(ray >= 0)[:1]:
                total += probabilities[ray[first]] / (steps[first] * np.hypot(down, across))
        assert found == pytest.approx(
            total / total.sum() if total.any() else [np.nan] * 3, abs=1e-5, nan_ok=True
        )
