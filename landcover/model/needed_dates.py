"""Whether a scene comes with the dates that a model needs, in their order."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from landcover.core.band_names import count_dates, dated, undated
from landcover.core.names import counted
from landcover.core.scene import Scene
from landcover.errors import ModelError, Option
from landcover.model.signature import Signature
from landcover.series.prediction import BandPredictor, sample_seen
from landcover.series.seasons import describe_seasons
from landcover.series.stacking import date_labels, without_empty_dates

_PIXELS_JUDGED = 400
_YEAR = 365.25  # days
_SEASON = 30  # days by which a swap must bring each of two dates nearer to the model's
_CLEARLY_BETTER = 2  # the factor by which a swap must reduce the misfit of a typical pixel


def with_needed_dates(scene: Scene, signature: Signature) -> Scene:
    """Return `scene` with as many dates as the model has, or raise a ModelError.

    A date that shows nothing, being all cloud for example, is kept only if the model needs it.
    """
    needed = count_dates(signature.bands)
    if count_dates(scene.bands) != needed:
        [scene] = without_empty_dates([scene])
    shown = count_dates(scene.bands)
    if shown < needed and signature.seasons:
        raise ModelError(
            f"The model needs {describe_dates(signature)}. {scene.name} has only "
            f"{counted(shown, 'date')}. Give a series with dates in those seasons, of any year; "
            "or train a model on the dates that you have."
        )
    if shown < needed:
        raise ModelError(
            f"The model needs {describe_dates(signature)}, and {scene.name} comes with {shown}. "
            f"Give the first as the scene and each other in {Option('with_')}, in that order; "
            "or train a model on the dates that you have."
        )
    if shown > needed and scene.parts:
        raise ModelError(
            f"The model was trained on {counted(needed, 'date')}, and {scene.name} comes with "
            f"{shown}. Give fewer in {Option('with_')}, or train a model on them all."
        )
    for name in signature.bands:
        band, date = undated(name)
        if date > 1 and name not in scene.bands:
            raise ModelError(
                f"The model needs the band {band} on date {date}, which lacks it. "
                "Check the order of the dates, or train a model on the bands that they have."
            )
    return scene


def describe_dates(signature: Signature) -> str:
    """Describe a model's dates, as in "2 dates, like 2000-05-01 and then 2000-09-12"."""
    if signature.seasons:
        return describe_seasons(signature.seasons)
    count = counted(count_dates(signature.bands), "date")
    if not signature.dates:
        return count
    return f"{count}, like {' and then '.join(signature.dates)}"


def wrong_order(scene: Scene, signature: Signature, relation: BandPredictor) -> str | None:
    """Say which two dates of a scene in the model's bands seem to be swapped, if any.

    The calendar decides if all the days are known. Otherwise the spectra decide.
    """
    count = count_dates(signature.bands)
    if count == 1:
        return None
    labels = date_labels(scene)
    pairs = list(combinations(range(count), 2))
    trained_days = _as_days(signature.dates)
    given_days = _as_days(labels)
    if len(trained_days) == len(given_days) == count:
        swapped = [pair for pair in pairs if _swapped_by_days(trained_days, given_days, *pair)]
    else:
        swapped = _swapped_by_spectra(sample_seen(scene, _PIXELS_JUDGED, 3), relation, pairs)
    if not swapped:
        return None
    if len(labels) == count:
        names = [f"{index + 1} ({labels[index]})" for index in swapped[0]]
    else:
        names = [str(index + 1) for index in swapped[0]]
    return (
        f"The dates {' and '.join(names)} seem to be in the wrong order: "
        f"the model needs {describe_dates(signature)}."
    )


def _as_days(labels: Sequence[str]) -> list[datetime.date]:
    """Return the labels as days, or an empty list if any of them is a scene's name."""
    try:
        return [datetime.date.fromisoformat(label) for label in labels]
    except ValueError:
        return []


def _swapped_by_days(
    trained: Sequence[datetime.date], given: Sequence[datetime.date], first: int, second: int
) -> bool:
    """Return whether the dates at `first` and `second` fit the model's seasons better swapped."""
    exactly_swapped = trained[first] == given[second] and trained[second] == given[first]
    if exactly_swapped and trained[first] != trained[second]:
        return True
    as_given = sum(_days_apart(trained[index], given[index]) for index in (first, second))
    if_swapped = _days_apart(trained[first], given[second])
    if_swapped += _days_apart(trained[second], given[first])
    return as_given - if_swapped > 2 * _SEASON


def _days_apart(first: datetime.date, second: datetime.date) -> float:
    """Return the distance between two days in the calendar, whatever their years."""
    days = (first - second).days % _YEAR
    return min(days, _YEAR - days)


def _swapped_by_spectra(
    values: np.ndarray, relation: BandPredictor, pairs: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Return the pairs whose swap makes the pixels clearly more familiar, the clearest first."""
    if not len(values):
        return []
    misfits = {}
    for first, second in pairs:
        order = _swapped_bands(relation.bands, first + 1, second + 1)
        misfits[first, second] = np.median(relation.misfit(values[:, order]))
    as_given = np.median(relation.misfit(values))
    better = [pair for pair in pairs if _CLEARLY_BETTER * misfits[pair] < as_given]
    return sorted(better, key=lambda pair: misfits[pair])


def _swapped_bands(bands: Sequence[str], first: int, second: int) -> list[int]:
    """Return the band order that swaps two dates, which are counted from 1."""
    other_date = {first: second, second: first}
    order = []
    for index, name in enumerate(bands):
        band, date = undated(name)
        partner = dated(band, other_date.get(date, date))
        order.append(bands.index(partner) if partner in bands else index)
    return order
