"""Fitting the coefficients by which another date fills a scene, on windows that both show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.series.filling._kernels import (
    KINDS,
    LANES,
    OTHER_ONLY,
    REACH,
    SEEN,
    SHARED,
    TERMS,
    WANTED,
    Drift,
    FillCoefficients,
    find_depths,
    predict,
)

# Differences are taken between pixels this far apart, as a stripe's pixels are from its sides.
_LAG = 3
_MOST_PIXELS = 12_000  # in any one fit
# A trial hides 4, 8 or 12 rows of every 29, like SLC-off stripes from a scene's middle to its edge.
_TRIAL_GAPS = (4, 8, 12)
_TRIAL_PERIOD = 29
_RIDGE = 1e-3
_K_MEANS_ROUNDS = 6
_UNLIMITED = np.repeat(np.array([[-np.inf], [np.inf]], np.float32), LANES, axis=1)


class Overlap(NamedTuple):
    """The same window of both dates."""

    values: np.ndarray  # (bands, rows, cols) of the scene
    other: np.ndarray  # (other date's bands, rows, cols)
    roles: np.ndarray  # (rows, cols): which of the two dates show each pixel

    @classmethod
    def join(cls, windows: Sequence[Overlap]) -> Overlap:
        """Put windows one below the other, with margins of REACH in which nothing is seen."""
        width = max(window.roles.shape[1] for window in windows)

        def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
            band_margins = [(0, 0)] * (arrays[0].ndim - 2)
            padded = [
                np.pad(array, [*band_margins, (REACH, 0), (REACH, REACH + width - array.shape[-1])])
                for array in arrays
            ]
            bottom_margin = padded[0][..., :REACH, :]
            return np.concatenate([*padded, bottom_margin], axis=-2)

        return cls(
            values=joined([window.values for window in windows]),
            other=joined([window.other for window in windows]),
            roles=joined([window.roles for window in windows]),
        )


class _Kinds(NamedTuple):
    """The fields of these names in `FillCoefficients`."""

    centres: np.ndarray
    sharpness: float
    by_kind: np.ndarray
    slopes: np.ndarray


def fit(overlap: Overlap) -> tuple[FillCoefficients, float]:
    """Fit up to LANES bands. Return the coefficients, and their error in trial gaps.

    The error is the mean square, as a share of that of plain interpolation. Each correction gets
    the weight with which it best restores pixels that are hidden for the trial. So a date that
    says nothing about the scene gets no weight, and what is left is interpolation.
    """
    shared = overlap.roles == SHARED
    rows, cols = _sample_places(shared)
    spectra = overlap.values[:, rows, cols].T.astype(float)
    other_spectra = overlap.other[:, rows, cols].T.astype(float)
    mean = spectra.mean(axis=0)
    deviation = _deviation(spectra)
    other_mean = other_spectra.mean(axis=0)
    other_deviation = _deviation(other_spectra)
    seen = overlap.values[:, overlap.roles & SEEN != 0]
    limits = (np.stack([seen.min(axis=1), seen.max(axis=1)]) - mean) / deviation
    kinds = _fit_kinds((spectra - mean) / deviation, (other_spectra - other_mean) / other_deviation)

    rows, cols = _sample_places(shared[:-_LAG] & shared[_LAG:])
    steps = (overlap.values[:, rows + _LAG, cols] - overlap.values[:, rows, cols]).T
    other_steps = (overlap.other[:, rows + _LAG, cols] - overlap.other[:, rows, cols]).T
    detail, contrast = _fit_detail(steps / deviation, other_steps / other_deviation)

    unweighted = FillCoefficients(
        mean=_in_lanes(mean),
        deviation=_in_lanes(deviation),
        other_mean=other_mean,
        other_deviation=other_deviation,
        limits=_in_lanes(limits),
        detail=_in_lanes(detail),
        contrast=np.array([contrast]),
        weights=np.zeros(TERMS),
        centres=kinds.centres.T,
        sharpness=np.array([kinds.sharpness]),
        by_kind=_in_lanes(kinds.by_kind),
        slopes=_in_lanes(kinds.slopes),
    )
    weights, error = _fit_weights(overlap, _for_kernels(unweighted))
    return _for_kernels(unweighted._replace(weights=weights)), error


def copying(bands: Sequence[int], other_bands: int) -> FillCoefficients:
    """Return coefficients that take `bands` of the other date as they are.

    They serve dates with no ground in common. The other date has `other_bands` bands in all.
    """
    identity = _in_lanes(np.eye(other_bands)[:, bands])
    coefficients = FillCoefficients(
        mean=np.zeros(LANES),
        deviation=np.ones(LANES),
        other_mean=np.zeros(other_bands),
        other_deviation=np.ones(other_bands),
        limits=_UNLIMITED,
        detail=identity,
        contrast=np.ones(1),
        weights=np.zeros(TERMS),
        centres=np.zeros((other_bands, KINDS)),
        sharpness=np.ones(1),
        by_kind=np.zeros((KINDS, LANES)),
        slopes=identity,
    )
    return _for_kernels(coefficients)


def from_covariance(
    means: np.ndarray, covariance: np.ndarray, bands: Sequence[int], other_bands: Sequence[int]
) -> FillCoefficients:
    """Return coefficients for the stripes of some `bands` of a stack, from its `other_bands`.

    `means` (kinds, bands) and `covariance` are those of a `BandPredictor`. No pixel is needed, so
    all the scenes of a model are filled alike.
    """
    mean = means.mean(axis=0)
    deviation = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(deviation, deviation)
    cross = correlation[np.ix_(other_bands, bands)]
    detail = np.linalg.solve(correlation[np.ix_(other_bands, other_bands)], cross)
    centres = ((means - mean) / deviation)[np.arange(KINDS) % len(means)]
    limits = np.stack([centres.min(axis=0) - 3, centres.max(axis=0) + 3])
    coefficients = FillCoefficients(
        mean=_in_lanes(mean[bands]),
        deviation=_in_lanes(deviation[bands]),
        other_mean=mean[other_bands],
        other_deviation=deviation[other_bands],
        limits=_in_lanes(limits[:, bands]),
        detail=_in_lanes(detail),
        contrast=np.array([(detail * cross).sum() + 1e-6]),
        # As in NSPI: the similar neighbours, plus the other dates' detail as far as it holds.
        weights=np.array([0, 1, 0, 0, 0, 1, 0]),
        centres=centres[:, other_bands].T,
        sharpness=np.ones(1),
        by_kind=_in_lanes(centres[:, bands] - centres[:, other_bands] @ detail),
        slopes=_in_lanes(detail),
    )
    return _for_kernels(coefficients)


def _fit_detail(steps: np.ndarray, other_steps: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `detail` and `contrast`, from differences between near pixels on both dates."""
    if not len(steps):
        return np.zeros((other_steps.shape[1], steps.shape[1])), 1.0
    # The edges of unmasked cloud, and of fields that changed, would otherwise decide the fit.
    sizes = np.square(other_steps).sum(axis=1, keepdims=True)
    damping = 1 / np.sqrt(1 + sizes / (4 * np.median(sizes) + 1e-9))
    detail = _regress(other_steps * damping, steps * damping)
    return detail, np.median(np.square(other_steps @ detail).sum(axis=1)) + 1e-6


def _fit_kinds(spectra: np.ndarray, other_spectra: np.ndarray) -> _Kinds:
    """Fit a plane, with an offset for each cluster of the other date's spectra.

    The offsets are needed since two crops that are alike on one date may differ on the other.
    """

    def squared_distances(centres: np.ndarray) -> np.ndarray:
        return (
            np.square(centres).sum(axis=1)
            - 2 * other_spectra @ centres.T
            + np.square(other_spectra).sum(axis=1, keepdims=True)
        )

    centres = other_spectra[np.linspace(0, len(other_spectra) - 1, KINDS).astype(int)]
    for _ in range(_K_MEANS_ROUNDS):
        members = np.eye(KINDS)[squared_distances(centres).argmin(axis=1)]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes, members.T @ other_spectra / np.maximum(sizes, 1), centres)

    distances = squared_distances(centres)
    sharpness = 1 / max(distances.min(axis=1).mean(), 1e-3)
    shares = np.exp2((distances.min(axis=1, keepdims=True) - distances) * sharpness)
    shares /= shares.sum(axis=1, keepdims=True)
    solution = _regress(np.hstack([shares, other_spectra]), spectra, _RIDGE / 10)
    return _Kinds(centres, sharpness, by_kind=solution[:KINDS], slopes=solution[KINDS:])


def _fit_weights(overlap: Overlap, coefficients: FillCoefficients) -> tuple[np.ndarray, float]:
    """Hide stripes of seen pixels. Return the weights that best restore them, and the error."""
    height, width = overlap.roles.shape
    rows, cols = np.ogrid[:height, :width]
    stripe, row_in_stripe = np.divmod(rows + cols // 6, _TRIAL_PERIOD)
    hidden = row_in_stripe < np.take(_TRIAL_GAPS, stripe, mode="wrap")
    rows, cols = _sample_places(hidden & (overlap.roles == SHARED))
    if len(rows) < 10 * TERMS:
        return np.zeros(TERMS), 1.0

    roles = np.where(hidden, overlap.roles & OTHER_ONLY, overlap.roles)
    roles[rows, cols] = WANTED
    depths = find_depths(roles)
    values = overlap.values.copy()
    deviation = coefficients.deviation[: len(values), None]

    def predicted(weights: np.ndarray) -> np.ndarray:
        trial = _for_kernels(coefficients._replace(weights=weights, limits=_UNLIMITED))
        predict(values, overlap.other, roles, depths, trial, Drift())
        return (values[:, rows, cols] / deviation).ravel().astype(float)

    interpolated = predicted(np.zeros(TERMS))
    corrections = np.column_stack([predicted(weights) - interpolated for weights in np.eye(TERMS)])
    errors = (overlap.values[:, rows, cols] / deviation).ravel() - interpolated
    weights = _regress(corrections, errors)
    error_with = np.square(errors - corrections @ weights).mean() + 1e-9
    error_without = np.square(errors).mean() + 1e-9
    return weights, float(error_with / error_without)


def _regress(predictors: np.ndarray, targets: np.ndarray, ridge: float = _RIDGE) -> np.ndarray:
    """Solve a ridge regression. `ridge` is a share of the predictors' mean sum of squares."""
    gram = predictors.T.astype(float) @ predictors
    penalty = (ridge * gram.diagonal().mean() + 1e-9) * np.eye(len(gram))
    return np.linalg.solve(gram + penalty, predictors.T @ targets)


def _sample_places(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of at most _MOST_PIXELS of `mask`, in order."""
    places = np.flatnonzero(mask)
    if len(places) > _MOST_PIXELS:
        places = np.sort(np.random.default_rng(0).choice(places, _MOST_PIXELS, replace=False))
    return np.unravel_index(places, mask.shape)


def _deviation(spectra: np.ndarray) -> np.ndarray:
    """Return each band's standard deviation, or 1 for a constant band."""
    deviation = spectra.std(axis=0)
    return np.where(deviation > 1e-6 * np.abs(spectra).max(axis=0), deviation, 1)


def _in_lanes(by_band: np.ndarray) -> np.ndarray:
    """Pad the last axis with zeros, to the width of the kernels' vectors."""
    other_axes = [(0, 0)] * (by_band.ndim - 1)
    return np.pad(by_band, [*other_axes, (0, LANES - by_band.shape[-1])])


def _for_kernels(coefficients: FillCoefficients) -> FillCoefficients:
    return FillCoefficients(*(np.array(array, np.float32, order="C") for array in coefficients))
