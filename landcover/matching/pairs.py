"""From the same pixels on two dates to a match, or to the reason why none can be trusted.

Real change must survive a match. So a match is refused wherever the evidence would fit a change of
cover as well as it fits haze or a season.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.matching.spectral_match import SpectralMatch, weigh_pixels
from landcover.matching.statistics import (
    regress,
    robust_spread,
    spread_and_correlation,
    weighted_covariance,
)
from landcover.matching.unchanged import find_unchanged

LEAST_PAIRS = 100
# The comments give what real pairs of dates reach, from the same season to wet against dry.
_LEAST_UNCHANGED = 0.3  # of the pixels in the fit; 1.0 to 0.4
_LEAST_CORRELATION = 0.35  # between a band's two dates, as the mean over the bands; 0.95 to 0.45
_LEAST_VARIETY = 0.5  # of the whole scene's variance; a strip has 0.7 or more, one cover 0.1 to 0.5
# The Mahalanobis distance between two groups of pixels that changed differently. Cutting one
# Gaussian in half gives 2.7.
_DISTINCT_GROUPS = 4.5
_MORE_VARIED = 1.25
_GROUPING_ROUNDS = 10


class Match(NamedTuple):
    """A match that can be trusted, with its evidence."""

    spectral: SpectralMatch
    weights: np.ndarray  # (n,): of each pixel in the fit
    correlation: float  # between a band's two dates on those pixels, as the mean over the bands


class PoorMatch(NamedTuple):
    """Why the shared pixels give no match. The reason completes "The match is poor, since ..."."""

    reason: str


def match_pairs(
    reference: np.ndarray, values: np.ndarray, reference_spread: np.ndarray
) -> Match | PoorMatch:
    """Fit the match that takes `values` to `reference`.

    Args:
        reference: (n, bands) spectra of valid pixels, in random order.
        values: The same pixels on the other date, in any units.
        reference_spread: The `robust_spread` of the whole reference scene. It shows whether the
            shared pixels hold only a part of that scene's covers.
    """
    if len(values) < LEAST_PAIRS:
        return PoorMatch(f"only {len(values)} sampled pixels are clear on both dates")
    reference = reference.astype(np.float64)
    values = values.astype(np.float64)
    unchanged = find_unchanged(reference, values)
    in_group = _choose_group(reference, values, unchanged)
    if in_group is None:
        return PoorMatch(
            "two parts of the shared land changed differently, and either could be real change"
        )
    unchanged *= in_group
    if unchanged.sum() < LEAST_PAIRS / 4:
        return PoorMatch("nearly all of the shared land has changed, or lies under cloud")
    weights = weigh_pixels(reference, values, unchanged) * in_group
    correlation = _band_correlation(reference, values, weights)
    if unchanged.sum() < _LEAST_UNCHANGED * weights.sum() or correlation < _LEAST_CORRELATION:
        return PoorMatch("most of the shared land has changed, or lies under cloud")
    if _variety(reference / reference_spread, weights) < _LEAST_VARIETY:
        return PoorMatch(
            "the unchanged land that they share has too few kinds of cover to tell haze or a "
            "season from real change"
        )
    return Match(SpectralMatch.fit(reference, values, weights), weights, correlation)


def _band_correlation(reference: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    _, correlation = spread_and_correlation(np.hstack([reference, values]), weights)
    return float(correlation.diagonal(offset=values.shape[1]).mean())


def _variety(spectra: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean variance of the bands."""
    return float(weighted_covariance(spectra, weights).diagonal().mean())


def _choose_group(
    reference: np.ndarray, values: np.ndarray, unchanged: np.ndarray
) -> np.ndarray | None:
    """Return True for the pixels that may be fitted, or None if that cannot be decided.

    A clearing that keeps its pattern, as a hillside does, is still predictable from its old
    spectra, and so passes for unchanged. But it forms a second group, apart from the other pixels.
    """
    old = (reference - reference.mean(axis=0)) / robust_spread(reference)
    new = (values - values.mean(axis=0)) / robust_spread(values)
    in_first, distance = _split_in_two(old, new, unchanged)
    groups = [in_first, ~in_first]
    sizes = [unchanged[group].sum() for group in groups]
    if distance < _DISTINCT_GROUPS or min(sizes) < 0.02 * sum(sizes):
        return np.ones(len(old), bool)
    # A change usually takes one cover, so the unchanged group is the more varied one.
    varieties = [_variety(old[group], unchanged[group]) for group in groups]
    if max(varieties) > _MORE_VARIED * min(varieties):
        return groups[np.argmax(varieties)]
    # Otherwise, trust the larger group if it has also moved less.
    moves = (values - reference) / robust_spread(reference)
    moved = [np.linalg.norm(np.median(moves[group], axis=0)) for group in groups]
    larger = int(np.argmax(sizes))
    return groups[larger] if larger == np.argmin(moved) else None


def _split_in_two(
    old: np.ndarray, new: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit one relation with two offsets. Return each pixel's group, and the groups' distance."""
    difference = new - old
    _, axes = np.linalg.eigh(weighted_covariance(difference, weights))
    along_main_axis = difference @ axes[:, -1]
    in_first = along_main_axis > np.average(along_main_axis, weights=weights)
    for _ in range(_GROUPING_ROUNDS):
        inputs = np.column_stack([old, np.ones(len(old)), in_first])
        relation = regress(inputs, new, weights)
        errors = new - inputs @ relation
        step = relation[-1]
        scatter = weighted_covariance(errors, weights) + 1e-3 * np.eye(len(step))
        discriminant = np.linalg.solve(scatter, step)
        squared_distance = step @ discriminant
        in_first = errors @ discriminant + in_first * squared_distance > squared_distance / 2
    return in_first, float(np.sqrt(squared_distance))
