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
from landcover.series.dates import date_labels, keeping_dates
from landcover.series.relation import Relation, seen_sample

_PIXELS_JUDGED = 400
_SEASON = 30  # days by which a swap must bring each of two dates nearer to the model's
_CLEARLY = 2  # times by which a swap must lessen the misfit of a typical pixel


def with_needed_dates(scene: Scene, signature: Signature) -> Scene:
    """`scene` with as many dates as the model's. One that shows nothing keeps its place only if it is needed."""
    needed, held = count_dates(signature.bands), count_dates(scene.bands)
    if held < needed == len(scene.other_dates) + 1:
        return keeping_dates(scene, [True] * len(scene.other_dates))
    if held < needed:
        raise ModelError(
            f"The model needs {describe_dates(signature)}, and {scene.name} comes with {held}. Give the first as the "
            f"scene and each other in {Option('with_')}, in that order; or train a model on the dates that you have."
        )
    if held > needed and scene.other_dates:
        raise ModelError(
            f"The model was trained on {counted(needed, 'date')}, and {scene.name} comes with {held}. "
            f"Give fewer in {Option('with_')}, or train a model on them all."
        )
    if lacking := [
        band for band in signature.bands if undated(band)[1] > 1 and band not in scene.bands
    ]:
        band, date = undated(lacking[0])
        raise ModelError(
            f"The model needs the band {band} on date {date}, which lacks it. Check the order of the dates, or train "
            "a model on the bands that they have."
        )
    return scene


def describe_dates(signature: Signature) -> str:
    count = counted(count_dates(signature.bands), "date")
    return f"{count}, like {' and then '.join(signature.dates)}" if signature.dates else count


def wrong_order(scene: Scene, signature: Signature, relation: Relation) -> str | None:
    """Which dates of a scene in the model's bands seem swapped: by their days if all are known, or else by spectra."""
    if (count := count_dates(signature.bands)) == 1:
        return None
    given, pairs = date_labels(scene), list(combinations(range(count), 2))
    try:
        days = [
            list(map(datetime.date.fromisoformat, labels)) for labels in (signature.dates, given)
        ]
    except ValueError:
        days = []
    if days and len(days[0]) == len(days[1]) == count:
        swapped = [
            pair for pair in pairs if _swapped_by_days(*([own[at] for at in pair] for own in days))
        ]
    else:
        swapped = _swapped_by_spectra(seen_sample(scene, _PIXELS_JUDGED, 3), relation, pairs)
    if not swapped:
        return None
    one, other = (f"{at + 1} ({given[at]})" if len(given) == count else at + 1 for at in swapped[0])
    return f"The dates {one} and {other} seem to be in the wrong order: the model needs {describe_dates(signature)}."


def _swapped_by_days(then: Sequence[datetime.date], now: Sequence[datetime.date]) -> bool:
    def apart(one: datetime.date, other: datetime.date) -> float:
        return abs(((one - other).days + 182.625) % 365.25 - 182.625)

    if then[0] != then[1] and then == now[::-1]:
        return True
    return sum(map(apart, then, now)) - sum(map(apart, then, now[::-1])) > 2 * _SEASON


def _swapped_by_spectra(
    values: np.ndarray, relation: Relation, pairs: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The pairs whose swap makes the pixels clearly more like those of training, the clearest first."""
    if not len(values):
        return []
    misfits, bands = {}, relation.bands
    for one, other in pairs:
        partners = {one + 1: other + 1, other + 1: one + 1}
        names = [dated(name, partners.get(date, date)) for name, date in map(undated, bands)]
        order = [bands.index(name) if name in bands else at for at, name in enumerate(names)]
        misfits[one, other] = np.median(relation.misfit(values[:, order]))
    as_given = np.median(relation.misfit(values))
    return sorted(
        (pair for pair in pairs if _CLEARLY * misfits[pair] < as_given), key=misfits.__getitem__
    )
