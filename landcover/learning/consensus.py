"""The consensus of several short searches, which depends less on the seed than one long search.

Many subsets score almost the same, so which of them wins a search is largely chance. How often the
antlions of several searches hold a feature is much steadier.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from landcover.learning.alo import Search

_MAX_ITERATIONS = 10  # of one search; later its antlions are mostly copies of the elite
_MIN_WEIGHT = 0.1  # such a feature adds 1% of what a full one adds to a squared distance


def split_iterations(iterations: int) -> list[int]:
    """Share `iterations` among as few short searches as possible, and return those of each."""
    count = max(math.ceil(iterations / _MAX_ITERATIONS), 1)
    return [len(part) for part in np.array_split(range(iterations), count)]


def feature_weights(frequency: np.ndarray, max_features: int) -> np.ndarray:
    """Return a weight from 0 to 1 for each feature, by the share of antlions that held it.

    At most `max_features` are above 0, unless every antlion held more; 0 sets no limit. The weights
    fall towards 0 at that limit, so it matters little which feature is the last to be kept.
    """
    squares = frequency**2
    cut = 0.0
    if 0 < max_features < len(squares):
        not_held_by_all = np.sort(squares[squares < 1])[::-1]
        places_left = max(max_features - np.count_nonzero(squares == 1), 0)
        cut = not_held_by_all[places_left:].max(initial=0)
    weights = (squares - cut) / (1 - cut)
    # A feature that hardly counts is not worth measuring on a whole scene.
    return np.where(weights >= _MIN_WEIGHT, weights, 0)


def consensus(searches: Sequence[Search], max_features: int) -> tuple[Search, np.ndarray]:
    """Return the searches as one, with their mean history, and each feature's weight."""
    frequency = np.mean([search.frequency for search in searches], axis=0)
    weights = feature_weights(frequency, max_features)
    longest = max(searches, key=lambda search: len(search.history))
    histories = [
        np.pad(search.history, ((0, len(longest.history) - len(search.history)), (0, 0)), "edge")
        for search in searches
    ]
    joined = Search(
        support=weights > 0,
        objective=float(np.mean([search.objective for search in searches])),
        evaluations=sum(search.evaluations for search in searches),
        history=np.mean(histories, axis=0),
        frequency=frequency,
        stopped_by=longest.stopped_by,
    )
    return joined, weights
