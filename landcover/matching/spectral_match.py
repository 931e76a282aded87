"""The match from one date's spectra to another's: a linear part, and a shift for each cover."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import kernel
from landcover.matching.statistics import (
    kmeans,
    matrix_power,
    spread_and_correlation,
    squared_distances,
    weighted_covariance,
    weighted_mean,
)

_NOISE = 0.01  # of a band's variance; it keeps the match from magnifying the sensor's noise
# A pixel whose squared Mahalanobis distance from the linear match is within this many times the
# number of bands differs only by its season. It counts in the fit, or fields that have ripened
# would be left out, and would then be mapped as another class.
_SEASONAL_DISTANCE = 8
_CROWDED = (0.07, 0.12)  # of the pixels, near that limit; real pairs have up to the first share
_CLUSTERS = 24
_PIXELS_OF_A_CLUSTER = 100
_CLUSTER_ROUNDNESS = 0.3  # added to each variance, so that minor axes do not rule the clusters
_SHIFT_RIDGE = 5  # in pixels; it holds back the shift of a cluster that has few
# A cluster's weight is (1 + d² / 16)⁻⁸, which is close to a Gaussian and quicker to compute.
_WEIGHT_SCALE = 16
_NO_SHIFT_WEIGHT = 0.002  # far from every cluster, only the linear part applies
_FARTHEST = 1000.0  # of d², so that the weight never becomes a slow subnormal number
_BLOCK = 256


class _Linear(NamedTuple):
    matrix: np.ndarray
    offset: np.ndarray

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.matrix + self.offset


@dataclass(frozen=True, eq=False)
class SpectralMatch:
    """A smooth function from spectra to spectra. It depends on nothing but the pixel itself.

    All arrays are float32.
    """

    matrix: np.ndarray  # (bands, bands): a row of values times this, plus `offset`
    offset: np.ndarray  # (bands,)
    to_clusters: np.ndarray  # (bands, bands): from that result to the space of `centres`
    centres: np.ndarray  # (clusters, bands)
    shifts: np.ndarray  # (clusters, bands): what is added near each centre

    @classmethod
    def fit(cls, reference: np.ndarray, values: np.ndarray, weights: np.ndarray) -> SpectralMatch:
        """Fit the match that takes `values` to `reference`. Both are (n, bands)."""
        linear = _fit_linear(reference, values, weights)
        matched = linear.apply(values)
        spread, correlation = spread_and_correlation(reference, weights)
        roundness = _CLUSTER_ROUNDNESS * np.eye(len(spread))
        to_clusters = matrix_power(correlation + roundness, -0.5) / spread[:, None]
        # Clusters of either date alone would pull every shift towards the mean, as regression does.
        midway = (reference + matched) / 2 @ to_clusters
        members = midway[weights > 0.5]
        count = np.clip(len(members) // _PIXELS_OF_A_CLUSTER, 1, _CLUSTERS)
        centres, _ = kmeans(members, count)
        radius = np.sqrt(squared_distances(members, centres).min(axis=1).mean() / 3 + _NOISE)
        shares = _cluster_shares(midway / radius, centres / radius)
        weighted = shares.T * weights
        ridge = _SHIFT_RIDGE * np.eye(len(centres))
        shifts = np.linalg.solve(weighted @ shares + ridge, weighted @ (reference - matched))
        arrays = linear.matrix, linear.offset, to_clusters / radius, centres / radius, shifts
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return the matched float32 values of (bands, ...)."""
        bands = len(self.offset)
        if len(values) != bands:
            raise ValueError(f"Expected {bands} bands, got {len(values)}.")
        flat = np.ascontiguousarray(values, np.float32).reshape(bands, -1)
        matched = np.empty_like(flat)
        _apply(flat, self.matrix, self.offset, self.to_clusters, self.centres, self.shifts, matched)
        return matched.reshape(values.shape)

    def apply_to_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the matched float32 values of (pixels, bands)."""
        return self.apply(rows.T).T


def weigh_pixels(reference: np.ndarray, values: np.ndarray, unchanged: np.ndarray) -> np.ndarray:
    """Return each pixel's weight in the fit, given the probability that it is `unchanged`."""
    spread, _ = spread_and_correlation(reference, unchanged)
    errors = (reference - _fit_linear(reference, values, unchanged).apply(values)) / spread
    bands = len(spread)
    scatter = weighted_covariance(errors, unchanged) + 1e-4 * np.eye(bands)
    distances = (errors @ np.linalg.inv(scatter) * errors).sum(axis=1) / bands
    # A season leaves few pixels near the limit. Many there are a real change that lies across it,
    # as a clearing does in the dry season. The limit then draws back, to leave all of it out.
    share_near_limit = np.mean(np.abs(distances - _SEASONAL_DISTANCE) < 0.4 * _SEASONAL_DISTANCE)
    limit = _SEASONAL_DISTANCE * np.interp(share_near_limit, _CROWDED, (1, 0.5))
    return np.maximum(unchanged, distances < limit)


def _fit_linear(reference: np.ndarray, values: np.ndarray, weights: np.ndarray) -> _Linear:
    """Whiten both dates, and rotate one onto the other (orthogonal Procrustes).

    A regression would shrink the contrast, and so the area of every extreme class.
    """
    bands = values.shape[1]
    spread, correlation = spread_and_correlation(np.hstack([values, reference]), weights)
    noise = _NOISE * np.eye(bands)
    whiten_values = matrix_power(correlation[:bands, :bands] + noise, -0.5)
    whiten_reference = matrix_power(correlation[bands:, bands:] + noise, -0.5)
    between = correlation[:bands, bands:] + noise
    left, _, right = np.linalg.svd(whiten_values @ between @ whiten_reference)
    matrix = whiten_values @ left @ right @ np.linalg.inv(whiten_reference)
    matrix *= spread[bands:] / spread[:bands, None]
    offset = weighted_mean(reference, weights) - weighted_mean(values, weights) @ matrix
    return _Linear(matrix, offset)


def _cluster_shares(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the (n, clusters) share of each cluster's shift that each point takes."""
    weights = (1 + squared_distances(points, centres) / _WEIGHT_SCALE) ** -8
    return weights / (weights.sum(axis=1, keepdims=True) + _NO_SHIFT_WEIGHT)


@kernel
def _apply(
    values: np.ndarray,
    matrix: np.ndarray,
    offset: np.ndarray,
    to_clusters: np.ndarray,
    centres: np.ndarray,
    shifts: np.ndarray,
    matched: np.ndarray,
) -> None:
    """The inner loops run along a block of pixels, so that they vectorise."""
    bands, pixels = values.shape
    one = np.float32(1)
    linear = np.empty((bands, _BLOCK), np.float32)
    points = np.empty((bands, _BLOCK), np.float32)
    shifted = np.empty((bands, _BLOCK), np.float32)
    weight = np.empty(_BLOCK, np.float32)
    total = np.empty(_BLOCK, np.float32)
    for first in range(0, pixels, _BLOCK):
        count = min(_BLOCK, pixels - first)
        for band in range(bands):
            linear[band] = offset[band]
            for source in range(bands):
                factor = matrix[source, band]
                block = values[source, first : first + count]
                for pixel in range(count):
                    linear[band, pixel] += block[pixel] * factor
        points[:] = 0
        for axis in range(bands):
            for band in range(bands):
                factor = to_clusters[band, axis]
                for pixel in range(count):
                    points[axis, pixel] += linear[band, pixel] * factor
        shifted[:] = 0
        total[:] = _NO_SHIFT_WEIGHT
        for cluster in range(len(centres)):
            weight[:] = 0
            for axis in range(bands):
                centre = centres[cluster, axis]
                for pixel in range(count):
                    weight[pixel] += (points[axis, pixel] - centre) ** 2
            for pixel in range(count):
                distance = min(weight[pixel], np.float32(_FARTHEST))
                power = one / (one + distance * np.float32(1 / _WEIGHT_SCALE))
                power *= power
                power *= power
                weight[pixel] = power * power
                total[pixel] += weight[pixel]
            for band in range(bands):
                shift = shifts[cluster, band]
                for pixel in range(count):
                    shifted[band, pixel] += weight[pixel] * shift
        for band in range(bands):
            block = matched[band, first : first + count]
            for pixel in range(count):
                block[pixel] = linear[band, pixel] + shifted[band, pixel] / total[pixel]
