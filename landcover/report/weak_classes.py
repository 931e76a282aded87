"""The one warning about the classes that the held-out score finds weak, with the remedy that fits each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.core.names import listed
from landcover.errors import Message, Option

_LEAST_ACCURACY = 0.5  # producer's and user's: below it a class is more often wrong than right
_ENOUGH_PLACES, _ENOUGH_SAMPLES = 10, 30
_MOST_DESCRIBED = 4  # for each remedy


class WeakClass(NamedTuple):
    name: str
    evidence: str
    has_few_labels: bool


def find_weak(
    names: Sequence[str],
    confusion: Confusion,
    unscored: Sequence[int],
    places: np.ndarray,
    samples: np.ndarray,
) -> list[WeakClass]:
    """The worst first, then those that are `unscored`. `places` and `samples` count each class's labels."""
    found, right = confusion.producers, confusion.users
    errors, accuracy = (
        confusion.counts - np.diag(confusion.counts.diagonal()),
        np.fmin(found, right),
    )
    weak = []
    for index in np.argsort(accuracy, kind="stable"):
        if accuracy[index] < _LEAST_ACCURACY and samples[index] and index not in unscored:
            if found[index] == accuracy[index]:
                fault = f"{found[index]:.0%} found, chiefly mistaken for {names[errors[:, index].argmax()]!r}"
            else:
                fault = f"{right[index]:.0%} right, chiefly taking ground from {names[errors[index].argmax()]!r}"
            has_few = bool(places[index] < _ENOUGH_PLACES or samples[index] < _ENOUGH_SAMPLES)
            weak.append(WeakClass(names[index], fault, has_few))
    return weak + [WeakClass(names[index], "left out of the score", True) for index in unscored]


def weak_warning(weak: Sequence[WeakClass], takes_dates: bool = True) -> str:
    """`takes_dates` is whether the command can be given further dates."""
    sentences = ["One class is weak." if len(weak) == 1 else f"{len(weak)} classes are weak."]
    if few := [one for one in weak if one.has_few_labels]:
        sentences.append(f" With too few labels: {_described(few)}. Label more places.")
    if confused := [one for one in weak if not one.has_few_labels]:
        or_date = f", or add another date with {Option('with_')}" if takes_dates else ""
        sentences.append(
            f" Well labelled: {_described(confused)}. Merge the confused classes{or_date}."
        )
    return Message(*sentences)


def _described(weak: Sequence[WeakClass]) -> str:
    *first, last = [f"{one.name!r} ({one.evidence})" for one in weak[:_MOST_DESCRIBED]]
    if rest := weak[_MOST_DESCRIBED:]:
        return ", ".join([*first, last, listed(one.name for one in rest)])
    return f"{', '.join(first)} and {last}" if first else last
