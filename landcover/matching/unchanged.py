"""Finding the pixels whose cover is the same on two dates, even where most of them have changed.

Where the cover is unchanged, the new spectrum follows from the old one by a linear relation. Where
it has changed, or lies under cloud, the old spectrum says nothing of the new one. The pixels are
a mixture of those two kinds, which expectation-maximisation separates.

The best relation is the one that predicts the new spectra most exactly, not the one that most
pixels follow. A relation that turns a clearing back into forest may hold for most pixels, but it
cannot predict how they differ from each other, so it loses to the true one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover.matching.statistics import kmeans, regress, robust_spread, weighted_mean

# Errors follow Student's t with this many degrees of freedom, since seasons give them long tails.
_DEGREES = 4
_NOISE = 1e-3  # the least variance of an error, as a share of its band's
_CLUSTERS = 8
_LEAST_MEMBERS = 15
_PIXELS_SEARCHED = 1024
_SEARCH_ROUNDS = 4
_FINAL_ROUNDS = 8


class _Search(NamedTuple):
    probability: np.ndarray  # (n,): that each pixel is unchanged
    information: float  # how much the old spectrum tells of the new one, in nats for each pixel


class _Fit(NamedTuple):
    """Student's t distribution of the new spectra around what was predicted for them."""

    log_density: np.ndarray  # (n,)
    influence: np.ndarray  # (n,): the weight that each pixel has in the next fit

    @classmethod
    def of(cls, errors: np.ndarray, weights: np.ndarray) -> _Fit:
        bands = errors.shape[1]
        scatter = (errors.T * weights) @ errors / weights.sum() + _NOISE * np.eye(bands)
        root = np.linalg.cholesky(scatter)
        whitened = errors @ np.linalg.inv(root).T
        distances = np.einsum("nb,nb->n", whitened, whitened)
        log_density = -(_DEGREES + bands) / 2 * np.log1p(distances / _DEGREES)
        log_density -= np.log(root.diagonal()).sum()
        return cls(log_density, (_DEGREES + bands) / (_DEGREES + distances))


def find_unchanged(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the probability that each pixel is unchanged.

    Both arrays are (n, bands), and hold the same pixels in random order.
    """
    old = (reference - np.median(reference, axis=0)) / robust_spread(reference)
    old = np.column_stack([old, np.ones(len(old))])
    new = (values - np.median(values, axis=0)) / robust_spread(values)
    if_changed, clusters = _density_of_spectra(new)

    # Some cluster of the new spectra holds only unchanged pixels, so each one starts a search.
    few = slice(_PIXELS_SEARCHED)
    starts = [np.ones(len(new)), *clusters.T]
    searches = [
        _separate(old[few], new[few], if_changed[few], start[few], _SEARCH_ROUNDS)
        for start in starts
    ]
    best = max(searches, key=lambda search: search.information)
    start = np.zeros(len(new))
    start[few] = best.probability
    return _separate(old, new, if_changed, start, _FINAL_ROUNDS).probability


def _density_of_spectra(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a mixture. Return each spectrum's log density, and its (n, clusters) membership."""
    _, members = kmeans(spectra, _CLUSTERS)
    sizes = members.sum(axis=0)
    members = members[:, sizes >= min(_LEAST_MEMBERS, sizes.max())]
    weights = members
    for _ in range(_SEARCH_ROUNDS):
        fits = [
            _Fit.of(spectra - weighted_mean(spectra, cluster), cluster) for cluster in weights.T
        ]
        joint = np.column_stack([fit.log_density for fit in fits]) + np.log(members.mean(axis=0))
        highest = joint.max(axis=1)
        members = np.exp(joint - highest[:, None]) + 1e-9
        total = members.sum(axis=1)
        members /= total[:, None]
        weights = members * np.column_stack([fit.influence for fit in fits])
    return highest + np.log(total), members


def _separate(
    old: np.ndarray, new: np.ndarray, if_changed: np.ndarray, start: np.ndarray, rounds: int
) -> _Search:
    """Run expectation-maximisation from the pixels `start`. `if_changed` is a log density."""
    weights = start + 1e-9
    unchanged_share = 0.5
    for _ in range(rounds):
        fit = _Fit.of(new - old @ regress(old, new, weights), weights)
        # The likelihood of each pixel as unchanged, and as either, over that as changed.
        as_unchanged = unchanged_share * np.exp(np.clip(fit.log_density - if_changed, -20, 20))
        as_either = as_unchanged + 1 - unchanged_share
        probability = as_unchanged / as_either
        unchanged_share = np.clip(probability.mean(), 0.02, 0.98)
        weights = probability * fit.influence
    return _Search(probability, float(np.log(as_either).mean()))
