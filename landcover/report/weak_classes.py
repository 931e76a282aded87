"""The one warning about the classes that score badly, with the remedy that fits each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.core.names import listed
from landcover.errors import Message, Option

_MIN_ACCURACY = 0.5  # producer's and user's; below it, a class is more often wrong than right
_ENOUGH_PLACES = 10
_ENOUGH_SAMPLES = 30
_MAX_DESCRIBED = 4  # classes for each remedy; the rest are only named


class WeakClass(NamedTuple):
    """A class that is more often wrong than right, or that could not be scored."""

    name: str
    problem: str  # such as "is confused with 'forest' (producer's accuracy 8%)"
    has_few_labels: bool


def find_weak(
    names: Sequence[str],
    confusion: Confusion,
    unscored: Sequence[int],
    places: np.ndarray,
    samples: np.ndarray,
) -> list[WeakClass]:
    """Return the weak classes, the worst first, and then the `unscored` ones.

    `places` counts each class's labelled sites, and `samples` its labelled objects.
    """
    errors = confusion.counts - np.diag(confusion.counts.diagonal())
    accuracies = np.fmin(confusion.producers, confusion.users)
    weak = []
    for index in np.argsort(accuracies, kind="stable"):
        accuracy = accuracies[index]
        if np.isnan(accuracy) or accuracy >= _MIN_ACCURACY:
            continue
        if not samples[index] or index in unscored:
            continue
        # The matrix has a row for each mapped class and a column for each labelled class.
        if confusion.producers[index] == accuracy:
            other = names[errors[:, index].argmax()]
            problem = f"is confused with {other!r} (producer's accuracy {accuracy:.0%})"
        else:
            other = names[errors[index].argmax()]
            problem = f"takes land from {other!r} (user's accuracy {accuracy:.0%})"
        has_few_labels = places[index] < _ENOUGH_PLACES or samples[index] < _ENOUGH_SAMPLES
        weak.append(WeakClass(names[index], problem, bool(has_few_labels)))
    for index in unscored:
        weak.append(WeakClass(names[index], "is left out of the score", has_few_labels=True))
    return weak


def weak_warning(weak: Sequence[WeakClass], takes_dates: bool = True) -> str:
    """Word the warning. `takes_dates` is whether the command can be given further dates."""
    sentences = ["One class is weak." if len(weak) == 1 else f"{len(weak)} classes are weak."]
    with_few = [land for land in weak if land.has_few_labels]
    if with_few:
        described = _describe(with_few, "too few labels", joint="and")
        sentences.append(f" {described} Label more places: `classify --suggest` shows where.")
    with_enough = [land for land in weak if not land.has_few_labels]
    if with_enough:
        described = _describe(with_enough, "enough labels", joint="but")
        or_date = f", or add another date with {Option('with_')}" if takes_dates else ""
        sentences.append(f" {described} Merge the confused classes{or_date}.")
    return Message(*sentences)


def _describe(weak: Sequence[WeakClass], labels: str, joint: str) -> str:
    """Write a sentence for each class, such as "'crop' has too few labels, and is ..."."""
    sentences = [
        f"{land.name!r} has {labels}, {joint} {land.problem}." for land in weak[:_MAX_DESCRIBED]
    ]
    others = [land.name for land in weak[_MAX_DESCRIBED:]]
    if others:
        sentences.append(f"Also weak, with {labels}: {listed(others)}.")
    return " ".join(sentences)
