"""Solving the matches of many overlapping images together.

Some images are fixed, since they already have the model's spectra. The match spreads from those
through the overlaps. Each image is fitted to all of its matched neighbours at once, and where
overlaps form loops the fits are repeated, so that no seam is left where two paths meet.

An image that hangs on a single overlap closes no loop, and changes no other image's match.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from landcover.matching.pairs import Match, PoorMatch, match_pairs
from landcover.matching.spectral_match import SpectralMatch

MOST_PAIRS = 4096  # in one fit
_SWEEPS = 3


class Overlap(NamedTuple):
    """The same clear pixels in two images, in random order. Both arrays are (pixels, bands)."""

    first: str  # the images' keys
    second: str
    in_first: np.ndarray
    in_second: np.ndarray


class _Side(NamedTuple):
    """An overlap as one of its images sees it."""

    neighbour: str
    own_values: np.ndarray
    neighbour_values: np.ndarray


class SolvedMatch(NamedTuple):
    spectral: SpectralMatch
    neighbours: tuple[str, ...]  # the images that it was fitted to
    correlation: float


def solve_overlaps(
    overlaps: Sequence[Overlap],
    fixed: Collection[str],
    reference_spread: np.ndarray,
    anchored: Collection[str] = (),
    whole_reference: np.ndarray | None = None,
) -> dict[str, SolvedMatch | PoorMatch]:
    """Return the match of each image that overlaps a fixed or a matched one, by its key.

    `reference_spread` is the `robust_spread` of the fixed images, and `whole_reference` some of
    their pixels, as in `match_pairs`. An `anchored` image that can be matched to the fixed ones
    keeps that match, even on a loop. The result does not depend on the order of `overlaps`.
    """
    if not overlaps:
        return {}
    sides: dict[str, list[_Side]] = defaultdict(list)
    for overlap in sorted(overlaps, key=lambda overlap: sorted((overlap.first, overlap.second))):
        sides[overlap.first].append(_Side(overlap.second, overlap.in_first, overlap.in_second))
        sides[overlap.second].append(_Side(overlap.first, overlap.in_second, overlap.in_first))
    network = _Network(sides, set(fixed), reference_spread, whole_reference)
    # The matrices are small, so more threads would only wait for each other.
    with threadpool_limits(1):
        network.spread()
        network.close_loops(anchored)
    return {**network.poor, **network.solved}


class _Network:
    def __init__(
        self,
        sides: Mapping[str, list[_Side]],
        fixed: set[str],
        reference_spread: np.ndarray,
        whole_reference: np.ndarray | None,
    ) -> None:
        self._sides = sides
        self._fixed = fixed
        self._reference_spread = reference_spread
        self._whole_reference = whole_reference
        self.solved: dict[str, SolvedMatch] = {}  # in the order in which they were reached
        self.poor: dict[str, PoorMatch] = {}
        # For each image, the weights of the pixels of each overlap in which it is unchanged.
        self._weights: dict[str, dict[int, np.ndarray]] = {}

    def spread(self) -> None:
        """Match ring after ring of neighbours, starting from the fixed images."""
        ring = self._fixed
        while ring:
            neighbours = {side.neighbour for image in ring for side in self._sides.get(image, ())}
            waiting = sorted(neighbours - self._fixed - self.solved.keys())
            # All of a ring are fitted before any counts as matched, so their order cannot matter.
            results = {image: self._search(image) for image in waiting}
            ring = set()
            for image, result in results.items():
                if isinstance(result, PoorMatch):
                    self.poor[image] = result
                else:
                    self.solved[image] = result
                    ring.add(image)

    def close_loops(self, anchored: Collection[str]) -> None:
        """Fit the images on loops again, each to all its neighbours there, and then the rest."""
        settled = self._fixed | {
            image
            for image, match in self.solved.items()
            if image in anchored and self._fixed.issuperset(match.neighbours)
        }
        on_loops = self._images_on_loops(settled)
        allowed = settled | set(on_loops)
        for image in on_loops:
            result = self._search(image, allowed)
            if isinstance(result, SolvedMatch):
                self.solved[image] = result
        for _ in range(_SWEEPS):
            for image in on_loops:
                self._refit(image)
        moved = set(on_loops)
        for image, match in list(self.solved.items()):
            if image not in moved and moved.intersection(match.neighbours):
                self._refit(image)
                moved.add(image)

    def _images_on_loops(self, settled: set[str]) -> list[str]:
        """Peel off images with one neighbour until none is left. The `settled` ones stay."""
        remaining = self._fixed | self.solved.keys()
        waiting = list(self.solved)
        while waiting:
            image = waiting.pop()
            if image in settled or image not in remaining:
                continue
            neighbours = {side.neighbour for side in self._sides[image]} & remaining
            if len(neighbours) <= 1 or neighbours <= self._fixed:
                remaining.remove(image)
                waiting += neighbours
        return [image for image in self.solved if image in remaining and image not in settled]

    def _search(
        self, image: str, allowed: Collection[str] | None = None
    ) -> SolvedMatch | PoorMatch:
        """Find the unchanged pixels in the overlaps with matched neighbours, and fit to them."""
        usable = [
            index
            for index, side in enumerate(self._sides[image])
            if (side.neighbour in self._fixed or side.neighbour in self.solved)
            and (allowed is None or side.neighbour in allowed)
        ]
        result = self._search_in(image, usable)
        if isinstance(result, SolvedMatch) or len(usable) == 1:
            return result
        # One neighbour, such as a cloudy one, may have spoiled what another can give alone.
        for index in usable:
            result = self._search_in(image, [index])
            if isinstance(result, SolvedMatch):
                break
        return result

    def _search_in(self, image: str, indexes: Sequence[int]) -> SolvedMatch | PoorMatch:
        share = MOST_PAIRS // len(indexes)
        sides = [self._sides[image][index] for index in indexes]
        sizes = [min(len(side.own_values), share) for side in sides]
        reference, values = self._pairs(sides, sizes)
        order = np.arange(len(values))
        if len(sides) > 1:
            order = np.random.default_rng(0).permutation(order)
        # Further from the fixed images, the land may truly have other covers than theirs.
        whole = None
        if all(side.neighbour in self._fixed for side in sides):
            whole = self._whole_reference
        match = match_pairs(reference[order], values[order], self._reference_spread, whole)
        if not isinstance(match, Match):
            return match
        weights = np.split(match.weights[np.argsort(order)], np.cumsum(sizes)[:-1])
        self._weights[image] = dict(zip(indexes, weights, strict=True))
        neighbours = tuple(dict.fromkeys(side.neighbour for side in sides))
        return SolvedMatch(match.spectral, neighbours, match.correlation)

    def _refit(self, image: str) -> None:
        """Fit to the same pixels as before, with the neighbours' present matches."""
        weights = self._weights[image]
        sides = [self._sides[image][index] for index in weights]
        reference, values = self._pairs(sides, [len(part) for part in weights.values()])
        spectral = SpectralMatch.fit(reference, values, np.concatenate(list(weights.values())))
        self.solved[image] = self.solved[image]._replace(spectral=spectral)

    def _pairs(self, sides: Sequence[_Side], sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbours' matched values, and the image's own, at the first pixels."""
        reference = []
        values = []
        for side, size in zip(sides, sizes, strict=True):
            theirs = side.neighbour_values[:size]
            if side.neighbour not in self._fixed:
                theirs = self.solved[side.neighbour].spectral.apply_to_rows(theirs)
            reference.append(theirs)
            values.append(side.own_values[:size])
        return np.vstack(reference).astype(np.float64), np.vstack(values).astype(np.float64)
