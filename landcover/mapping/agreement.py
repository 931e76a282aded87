"""How well the maps of a mosaic agree where they overlap."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from landcover.core.legend import Legend
from landcover.core.names import counted, listed

# Matched maps of two real dates give 70% to 95% of the land the same class, and their class areas
# drift by up to a tenth.
_LEAST_AGREEMENT = 0.6
_MOST_DRIFT = 0.15
_LEAST_PIXELS = 1000  # a smaller overlap says too little of a whole map


class PairAgreement(NamedTuple):
    """Two maps, on the land that both give a class."""

    first: str
    second: str
    matrix: np.ndarray  # pixels by the first map's class (rows) and the second's (columns)

    @property
    def pixels(self) -> int:
        return int(self.matrix.sum())

    @property
    def agreement(self) -> float:
        """The share of the land that has the same class in both."""
        return float(self.matrix.trace() / self.pixels)

    @property
    def class_shares(self) -> np.ndarray:
        """The share of each class in the first map and in the second, as (2, classes)."""
        return np.array([self.matrix.sum(axis=1), self.matrix.sum(axis=0)]) / self.pixels

    @property
    def drift(self) -> float:
        """The share of the land by which their class areas differ."""
        return float(np.abs(np.diff(self.class_shares, axis=0)).sum() / 2)

    @property
    def is_poor(self) -> bool:
        differs = self.agreement < _LEAST_AGREEMENT or self.drift > _MOST_DRIFT
        return differs and self.pixels >= _LEAST_PIXELS

    def to_json(self) -> dict[str, Any]:
        return {
            "maps": [self.first, self.second],
            "pixels": self.pixels,
            "agreement": round(self.agreement, 4),
            "drift": round(self.drift, 4),
        }


class OverlapCounter:
    """Counts the classes that pairs of maps give the same pixels. Several threads may add to it."""

    def __init__(self, class_count: int) -> None:
        self._class_count = class_count
        self._matrices: dict[tuple[str, str], np.ndarray] = {}
        self._lock = threading.Lock()

    def add(self, names: tuple[str, str], first: np.ndarray, second: np.ndarray) -> None:
        """Add the same window of two maps. They hold each pixel's index in the legend, or -1."""
        in_both = (first >= 0) & (second >= 0)
        if not in_both.any():
            return
        count = self._class_count
        cells = first[in_both].astype(np.int32) * count + second[in_both]
        matrix = np.bincount(cells, minlength=count**2).reshape(count, count)
        with self._lock:
            self._matrices[names] = self._matrices.get(names, 0) + matrix

    def pairs(self) -> list[PairAgreement]:
        """Return what has been counted, in the order of the maps' names."""
        return [PairAgreement(*names, self._matrices[names]) for names in sorted(self._matrices)]


def describe_agreement(pairs: Sequence[PairAgreement]) -> list[str]:
    """Return a note on all the overlaps, if there are any."""
    if not pairs:
        return []
    mean = np.average([pair.agreement for pair in pairs], weights=[pair.pixels for pair in pairs])
    note = f"Where the maps overlap, they give {mean:.0%} of the land the same class."
    large = [pair for pair in pairs if pair.pixels >= _LEAST_PIXELS]
    if len(large) > 1:
        worst = min(large, key=lambda pair: pair.agreement)
        note += (
            f" Of {counted(len(large), 'overlap')}, that of {worst.first!r} and {worst.second!r} "
            f"agrees least ({worst.agreement:.0%})."
        )
    return [note]


def name_disagreeing(
    pairs: Sequence[PairAgreement], legend: Legend, labelled: Collection[str]
) -> list[str]:
    """Return a warning for each map that disagrees with its neighbours.

    Of two maps that disagree, one of the `labelled` image is trusted, and then the one that agrees
    with more of its other neighbours. If nothing tells them apart, both are named.
    """
    poor = [pair for pair in pairs if pair.is_poor]
    overlap_counts = Counter(name for pair in pairs for name in (pair.first, pair.second))
    poor_counts = Counter(name for pair in poor for name in (pair.first, pair.second))

    def doubt(name: str) -> tuple[bool, float, int]:
        return name not in labelled, poor_counts[name] / overlap_counts[name], poor_counts[name]

    by_suspect: dict[str, list[PairAgreement]] = {}
    for pair in poor:
        if doubt(pair.first) >= doubt(pair.second):
            by_suspect.setdefault(pair.first, []).append(pair)
        else:
            turned = PairAgreement(pair.second, pair.first, pair.matrix.T)
            by_suspect.setdefault(pair.second, []).append(turned)

    warnings = []
    for name, its_pairs in sorted(by_suspect.items()):
        worst = min(its_pairs, key=lambda pair: pair.agreement)
        shares = worst.class_shares
        index = int(np.abs(shares[0] - shares[1]).argmax())
        suspects = [name]
        if doubt(name) == doubt(worst.second):
            suspects.append(worst.second)
        others = listed([pair.second for pair in its_pairs], 3)
        warnings.append(
            f"{name!r} disagrees with {others}. It has the class of {worst.second!r} on "
            f"{worst.agreement:.0%} of their overlap, and maps {shares[0, index]:.0%} of that as "
            f"{legend.names[index]}, against {shares[1, index]:.0%}. Look at {listed(suspects)} "
            "for cloud, another season or real change."
        )
    return warnings
