"""From the same pixels on two dates to a match, or to the reason why none can be trusted.

Real change must survive a match. So a match is refused wherever the evidence would fit a change of
cover as well as it fits haze or a season.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.matching.spectral_match import SpectralMatch, weigh_pixels
from landcover.matching.statistics import (
    kmeans,
    regress,
    robust_spread,
    spread_and_correlation,
    squared_distances,
    weighted_covariance,
    weighted_mean,
)
from landcover.matching.unchanged import find_unchanged

LEAST_PAIRS = 100
# The comments give what real pairs of dates reach, from the same season to wet against dry.
_LEAST_UNCHANGED = 0.3  # of the pixels in the fit; 1.0 to 0.4
_LEAST_CORRELATION = 0.35  # between a band's two dates, as the mean over the bands; 0.95 to 0.45
_LEAST_VARIETY = 0.5  # of the whole scene's variance; a strip has 0.7 or more, one cover 0.1 to 0.5
_LEAST_COVERAGE = 0.8  # see `_coverage`; nearly all strips have 0.85 or more, one cover 0.3 to 0.76
_KINDS = 8
_LEAST_RIVAL = 0.1  # of the pixels; real pairs leave out 0.04 or less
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


_TWO_PARTS = PoorMatch(
    "two parts of the shared land changed differently, and either could be cloud or real change"
)
_ONE_COVER = PoorMatch(
    "the unchanged land that they share has too few kinds of cover to tell haze or a season from "
    "real change"
)


def match_pairs(
    reference: np.ndarray,
    values: np.ndarray,
    reference_spread: np.ndarray,
    whole_reference: np.ndarray | None = None,
) -> Match | PoorMatch:
    """Fit the match that takes `values` to `reference`.

    Args:
        reference: (n, bands) spectra of valid pixels, in random order.
        values: The same pixels on the other date, in any units.
        reference_spread: The `robust_spread` of the whole reference scene. It shows whether the
            shared pixels hold only a part of that scene's covers.
        whole_reference: (pixels, bands) from all over that scene, in random order, if they are
            known. They show the same more surely.
    """
    if len(values) < LEAST_PAIRS:
        return PoorMatch(f"only {len(values)} sampled pixels are clear on both dates")
    reference = reference.astype(np.float64)
    values = values.astype(np.float64)
    if whole_reference is not None and _coverage(reference, whole_reference) < _LEAST_COVERAGE:
        return _ONE_COVER
    unchanged = find_unchanged(reference, values)
    in_group = _choose_group(reference, values, unchanged)
    if in_group is None:
        return _TWO_PARTS
    unchanged *= in_group
    if unchanged.sum() < LEAST_PAIRS / 4:
        return PoorMatch("nearly all of the shared land has changed, or lies under cloud")
    weights = weigh_pixels(reference, values, unchanged) * in_group
    correlation = _band_correlation(reference, values, weights)
    if unchanged.sum() < _LEAST_UNCHANGED * weights.sum() or correlation < _LEAST_CORRELATION:
        return PoorMatch("most of the shared land has changed, or lies under cloud")
    if _variety(reference / reference_spread, weights) < _LEAST_VARIETY:
        return _ONE_COVER
    if _has_rival(reference / reference_spread, values / reference_spread, weights):
        return _TWO_PARTS
    return Match(SpectralMatch.fit(reference, values, weights), weights, correlation)


def _band_correlation(reference: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    _, correlation = spread_and_correlation(np.hstack([reference, values]), weights)
    return float(correlation.diagonal(offset=values.shape[1]).mean())


def _variety(spectra: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean variance of the bands."""
    return float(weighted_covariance(spectra, weights).diagonal().mean())


def _coverage(shared: np.ndarray, whole: np.ndarray) -> float:
    """Return the share of a scene's kinds of cover that its `shared` pixels hold, from 0 to 1.

    A kind is a spectral cluster. It counts in full from half of its share in the whole scene.
    """
    spread = robust_spread(whole)
    centres, members = kmeans(whole / spread, _KINDS)
    nearest = squared_distances(shared / spread, centres).argmin(axis=1)
    shares = np.bincount(nearest, minlength=len(centres)) / len(shared)
    return float(np.minimum(2 * shares / members.mean(axis=0), 1).mean())


def _has_rival(reference: np.ndarray, values: np.ndarray, weights: np.ndarray) -> bool:
    """Tell whether the pixels that the fit leaves out may be the unchanged ones.

    A veil of cloud over most of the land keeps its pattern, and so passes for haze. The clear land
    is then left out. Unlike a real change, it has kept its pattern too, holds many covers, and is
    darker or has moved less. Both arrays are in standard deviations of the reference scene.
    """
    is_left_out = weights < 0.5
    if is_left_out.sum() < max(LEAST_PAIRS / 2, _LEAST_RIVAL * len(weights)):
        return False
    moves = values - reference
    move_of_fit = weighted_mean(moves, weights)
    reference = reference[is_left_out]
    values = values[is_left_out]
    unchanged = find_unchanged(reference, values)
    if unchanged.sum() < _LEAST_UNCHANGED * _LEAST_RIVAL * len(weights):
        return False
    has_pattern = _band_correlation(reference, values, unchanged) >= _LEAST_CORRELATION
    if not has_pattern or _variety(reference, unchanged) < _LEAST_VARIETY:
        return False
    move_of_rival = weighted_mean(moves[is_left_out], unchanged)
    is_darker = (move_of_rival < move_of_fit).all()
    return bool(is_darker or np.linalg.norm(move_of_rival) < np.linalg.norm(move_of_fit) / 2)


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
