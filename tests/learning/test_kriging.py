import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from landcover.learning.kriging import Kriging


def covariance(places, spectra, others, their_spectra, reach, likeness):
    near = np.maximum(1 - cdist(places, others) / reach, 0)
    unlike = cdist(spectra, their_spectra, "sqeuclidean") / spectra.shape[1]
    return (0.2 * near**2 + 0.8 * near**8) * np.exp(-likeness * unlike)


@given(st.integers(0, 10**6), st.integers(1, 80), st.integers(1, 70), st.integers(1, 12))
def test_the_field_is_the_gaussian_process_mean(seed, labels, objects, bands):
    rng = np.random.default_rng(seed)
    places, centres = (
        rng.integers(200, size=(labels, 2), dtype=np.int32),
        rng.uniform(-50, 250, (objects, 2)),
    )
    spectra, theirs = (rng.normal(size=(count, bands)).astype("f4") for count in (labels, objects))
    residuals = rng.uniform(-1, 1, (labels, 3))
    weights = np.linalg.solve(
        covariance(places, spectra, places, spectra, 90, 0.7) + 1.5 * np.eye(labels), residuals
    )
    kriging = Kriging.fit(places, spectra, residuals, 90, 0.7, 1.5)
    field = kriging.field(centres, theirs)
    np.testing.assert_allclose(
        field, covariance(centres, theirs, places, spectra, 90, 0.7) @ weights, atol=0.015
    )
    assert np.array_equal(
        field[objects // 2 :], kriging.field(centres[objects // 2 :], theirs[objects // 2 :])
    )


def test_one_label_moves_like_ground_nearby_and_nothing_else():
    kriging = Kriging.fit(np.int32([[0, 0]]), np.float32([[0]]), np.array([[0.8, -0.8]]), 10, 1, 1)
    centres, spectra = np.array([[0.0, 0], [0, 10], [0, 0]]), np.float32([[0], [0], [9]])
    # With as much noise as signal, half of the residual is believed.
    expected = [[0.6, 0.4], [0.2, 0.8], [0.2, 0.8]]
    assert kriging.correct(np.float32([[0.2, 0.8]] * 3), centres, spectra) == pytest.approx(
        np.array(expected), abs=1e-4
    )
