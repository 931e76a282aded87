"""Matching a reference's classes to a map's, their confusion matrix, and the figures that follow from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landcover.core.legend import LandClass, Legend


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and NaN where the whole is nothing."""
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True, eq=False)
class Confusion:
    """Rows are the map and columns the reference. Cells are counts, or areas. An undefined figure is NaN."""

    counts: np.ndarray

    @classmethod
    def of(cls, mapped: np.ndarray, reference: np.ndarray, n_classes: int) -> Confusion:
        """Count pairs of class indices."""
        cells = np.asarray(mapped, np.intp) * n_classes + np.asarray(reference, np.intp)
        return cls(np.bincount(cells.ravel(), minlength=n_classes**2).reshape(n_classes, n_classes))

    @property
    def total(self) -> float:
        return self.counts.sum().item()

    @property
    def map_totals(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @property
    def reference_totals(self) -> np.ndarray:
        return self.counts.sum(axis=0)

    @property
    def overall_accuracy(self) -> float:
        return self._share(self.counts.trace())

    @property
    def kappa(self) -> float:
        """Cohen's kappa, undefined when map and reference hold one and the same class."""
        chance = self._share(self._share(self.map_totals.astype(float) @ self.reference_totals))
        return (self.overall_accuracy - chance) / (1 - chance) if chance < 1 else np.nan

    @property
    def users(self) -> np.ndarray:
        """Of what is mapped as each class, the share that is right."""
        return ratio(self.counts.diagonal(), self.map_totals)

    @property
    def producers(self) -> np.ndarray:
        """Of what truly is each class, the share that the map found."""
        return ratio(self.counts.diagonal(), self.reference_totals)

    @property
    def f1(self) -> np.ndarray:
        return ratio(2 * self.counts.diagonal(), self.map_totals + self.reference_totals)

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that occur in the map or the reference."""
        return float(np.nanmean(self.f1)) if self.total else np.nan

    @property
    def quantity_disagreement(self) -> float:
        """The error due to classes having the wrong amounts (Pontius and Millones 2011)."""
        return self._share(np.abs(self.map_totals - self.reference_totals).sum() / 2)

    @property
    def allocation_disagreement(self) -> float:
        """The rest of the error, due to classes lying in the wrong places."""
        return self._share(
            (np.minimum(self.map_totals, self.reference_totals) - self.counts.diagonal()).sum()
        )

    def _share(self, part: float) -> float:
        return float(part / self.total) if self.total else np.nan


class Matching(NamedTuple):
    classes: list[LandClass]  # the map's, then those that only the reference has
    indices: np.ndarray  # where each class of the reference stands among them
    by_code: list[
        tuple[LandClass, LandClass]
    ]  # the reference's and the map's, where their names differ


def match_classes(
    mapped: Legend, reference: Legend, has_codes: bool, key: Callable[[str], str]
) -> Matching:
    """Names decide, compared by `key`. Codes decide for a class with no name, or when no name is shared at all."""
    by_name = {key(land.name): at for at, land in enumerate(mapped.classes) if is_named(land)}
    by_code = {str(land.code): at for at, land in enumerate(mapped.classes)}
    shares_names = any(key(land.name) in by_name for land in reference.classes)
    matching = Matching(list(mapped.classes), np.zeros(len(reference.classes), np.intp), [])
    for position, land in enumerate(reference.classes):
        at = by_name.get(key(land.name))
        # In a field of text, a class may have been typed as its code.
        code = str(land.code) if has_codes and not land.name.isdecimal() else land.name
        if at is None and code in by_code:
            ours = mapped.classes[by_code[code]]
            if not (shares_names and is_named(ours) and not land.name.isdecimal()):
                at = by_code[code]
                if land.name != ours.name:
                    matching.by_code.append((land, ours))
        if at is None:
            at = len(matching.classes)
            matching.classes.append(land)
        elif not is_named(matching.classes[at]) and not land.name.isdecimal():
            matching.classes[at] = matching.classes[at]._replace(name=land.name)
        matching.indices[position] = at
    return matching


def with_former(matching: Matching, former: Mapping[LandClass, int]) -> Matching:
    """A matching to a legend that began with `former` classes, as one to the classes that those have become."""
    indices = np.append(
        list(former.values()), np.arange(len(matching.classes) - len(former))
    ).astype(np.intp)
    return Matching(matching.classes[len(former) :], indices[matching.indices], matching.by_code)


def is_named(land: LandClass) -> bool:
    return land.name != str(land.code)
