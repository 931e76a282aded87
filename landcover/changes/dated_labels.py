"""Which date each label is for, and the corrections that dated labels make where they lie."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from landcover.changes.dates import Date
from landcover.core.grid import Grid, Window
from landcover.core.names import counted, find_name, listed, name_key
from landcover.core.places import TrainedPlaces
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.labels.reading import Labels, PlacedLabels

if TYPE_CHECKING:
    from pandas import Series

    from landcover.io.labels.sources import VectorSource

_UNDATED = -1
_DATE_FIELDS = ("date", "year")
_SPREADSHEET_DAY_ZERO = datetime.date(1899, 12, 30)
# A date states its year if that has four digits, or is the last of three parts.
_HAS_YEAR = re.compile(r"\d{4}|\d[-/. ]\w+[-/. ]\d\d")


@dataclass(frozen=True, eq=False)
class DatedLabels:
    """Labels on a grid, sorted by date. A label with no date is for the first.

    Attributes:
        labels: All of them.
        places: For each date, the positions of its labels in `labels.places`.
        placed: For each date, its labels on the grid, or None if it has none.
        is_dated: Whether each of `labels.places` has a date of its own.
    """

    labels: Labels
    places: list[np.ndarray]
    placed: list[PlacedLabels | None]
    is_dated: np.ndarray
    notes: list[str]
    warnings: list[str]

    @classmethod
    def of(
        cls, labels: Labels, dates: Sequence[Date], field: str | None, grid: Grid
    ) -> DatedLabels:
        """Sort labels by the dates in `field`, or else in a field called `date` or `year`."""
        notes: list[str] = []
        warnings: list[str] = []
        if field and not any(find_name(field, layer.source.fields) for layer in labels.layers):
            raise InputError(
                f"The labels have no field {field!r}, which labels.date_field names. "
                "Add it, or leave out that setting."
            )
        place_dates = np.empty(0, int)
        if labels.places is not None:
            feature_dates = [
                _dates_of_features(layer.source, dates, field, notes, warnings)
                for layer in labels.layers
            ]
            place_dates = np.concatenate(feature_dates)[labels.places["position"].to_numpy()]
        is_dated = place_dates != _UNDATED
        places = [np.flatnonzero(place_dates.clip(0) == date) for date in range(len(dates))]
        placed = [labels.take(part).on(grid) if len(part) else None for part in places]
        if labels.places is None:  # a class raster
            placed[0] = labels.on(grid)
        return cls(labels, places, placed, is_dated, notes, warnings)

    def correct(self, classes: np.ndarray, strengths: np.ndarray, tile: Window) -> np.ndarray:
        """Make a tile's (dates, rows, cols) `classes` agree with the dated labels, in place.

        `strengths` is (steps, rows, cols). The result has that shape too, and is True where labels
        add a change whose step is a guess.
        """
        guessed = np.zeros(strengths.shape, bool)
        if not self.is_dated.any():
            return guessed
        labelled, has_dated_label = self.burn(tile)
        chosen = has_dated_label & (classes[0] >= 0)
        classes[:, chosen], guessed[:, chosen] = corrected(
            classes[:, chosen], labelled[:, chosen], strengths[:, chosen]
        )
        return guessed

    def burn(self, tile: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the (dates, rows, cols) labelled classes, and where any label has a date."""
        labelled = np.full((len(self.placed), *tile.shape), -1, np.int16)
        has_dated_label = np.zeros(tile.shape, bool)
        for date, placed in enumerate(self.placed):
            if placed is None:
                continue
            pixels = placed.pixels(tile)
            rows = pixels.rows - tile.top
            cols = pixels.cols - tile.left
            labelled[date, rows, cols] = pixels.classes
            if self.is_dated.any():
                is_dated = self.is_dated[self.places[date]]
                covered, further_places = pixels.beneath
                chosen = is_dated[pixels.places]
                chosen[covered[is_dated[further_places]]] = True
                has_dated_label[rows[chosen], cols[chosen]] = True
        return labelled, has_dated_label

    def corrected_pixels(self, grid: Grid) -> tuple[TrainedPlaces, ...]:
        """Locate the pixels under dated labels, which no accuracy figure may count."""
        if not self.is_dated.any():
            return ()
        parts = []
        for tile in tiles_of(grid.window):
            rows, cols = np.nonzero(self.burn(tile)[1])
            parts.append(TrainedPlaces.of(grid, rows + tile.top, cols + tile.left))
        return (TrainedPlaces.union(grid, parts),)


def corrected(
    classes: np.ndarray, labelled: np.ndarray, strengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply labels to the (dates, pixels) classes. `labelled` is -1 where a date has no label.

    A label holds from the change before it to the change after it. Between two labels of one
    class there is no change. Between two labels of different classes there is one, and if none was
    found, it goes to the step of greatest `strengths`. Those guesses are returned second.

    >>> labelled = np.array([[0], [-1], [1]])
    >>> corrected(np.zeros((3, 1), int), labelled, np.array([[80], [10]]))[0].ravel().tolist()
    [0, 1, 1]
    """
    changes = classes[1:] != classes[:-1]
    guessed = np.zeros_like(changes)
    steps = np.arange(len(changes))[:, None]
    last_date = np.full(classes.shape[1], _UNDATED)
    last_class = np.full(classes.shape[1], -1)
    for date, date_labels in enumerate(labelled):
        has_label = date_labels >= 0
        follows_label = has_label & (last_date != _UNDATED)
        between = follows_label & (steps >= last_date) & (steps < date)
        is_same = date_labels == last_class
        changes &= ~(between & is_same)
        missed = np.flatnonzero(follows_label & ~is_same & ~(changes & between).any(axis=0))
        likeliest = np.where(between, strengths, -1)[:, missed].argmax(axis=0)
        changes[likeliest, missed] = True
        guessed[likeliest, missed] = date - last_date[missed] > 1
        last_date[has_label] = date
        last_class[has_label] = date_labels[has_label]

    # The dates between two changes form a period.
    periods = np.pad(changes.cumsum(axis=0), ((1, 0), (0, 0)))
    for date_labels, period in zip(labelled, periods, strict=True):
        classes = np.where((date_labels >= 0) & (periods == period), date_labels, classes)
    return classes, guessed


def _dates_of_features(
    source: VectorSource,
    dates: Sequence[Date],
    named_field: str | None,
    notes: list[str],
    warnings: list[str],
) -> np.ndarray:
    """Return the date of each feature of one layer, and add to `notes` and `warnings`."""
    fields = source.fields
    doubts = []
    for wanted in [named_field] if named_field else _DATE_FIELDS:
        field = find_name(wanted, fields)
        if field is None:
            continue
        texts = _as_texts(fields[field])
        matches = {text: _dates_named(text, dates, bool(named_field)) for text in set(texts) - {""}}
        unclear = sorted(text for text, named in matches.items() if len(named) != 1)
        if matches and not unclear:
            used = counted(len({named[0] for named in matches.values()}), "date")
            notes.append(f"The field {field!r} of {source.name} gives its labels {used}.")
            return np.array([matches[text][0] if text else _UNDATED for text in texts], int)
        if not unclear:
            continue
        problem = (
            f"In the field {field!r} of {source.name}, {listed(unclear[:3])} does not name exactly "
            f"one of the dates {listed([date.title for date in dates])}."
        )
        if named_field:
            raise InputError(f"{problem} Give a scene's date, year, name or number.")
        doubts.append((problem, len(unclear) < len(matches)))
    for problem, names_some in doubts:
        # A field that names no scene at all is likely the day of a survey.
        messages = warnings if names_some else notes
        messages.append(f"{problem} So all its labels are taken for the first date.")
    return np.full(len(fields), _UNDATED)


def _as_texts(column: Series) -> list[str]:
    """Return each value as text, which is empty where there is no value."""
    texts = []
    for value, is_missing in zip(column, column.isna(), strict=True):
        if is_missing:
            texts.append("")
        elif isinstance(value, datetime.date):
            texts.append(value.isoformat()[:10])
        else:
            texts.append(str(value).strip().removesuffix(".0"))
    return texts


def _dates_named(text: str, dates: Sequence[Date], may_be_number: bool) -> list[int]:
    """Return the positions of the dates that a value may mean."""
    named = []
    for index, date in enumerate(dates):
        is_name = name_key(text) in (name_key(date.name), name_key(Path(date.name).stem))
        is_number = may_be_number and text == str(index + 1)
        if is_name or is_number or (date.date and _may_mean(text, date.date)):
            named.append(index)
    return named


def _may_mean(text: str, day: str) -> bool:
    """Tell whether a day, a month or a year in any usual spelling fits YYYY-MM-DD or YYYY."""
    from dateutil import parser

    if day.isdecimal():  # Only the year is known, and a day in it may be that of a survey.
        return text == day
    if re.fullmatch(r"\d{5}(\.\d+)?", text):  # a spreadsheet's date that has lost its format
        text = str(_SPREADSHEET_DAY_ZERO + datetime.timedelta(days=float(text)))
    if not _HAS_YEAR.search(text):
        return False
    # The parts that the text leaves out are taken from `day`, so only the others can differ.
    default = parser.isoparse(day)
    starts_with_year = text[:4].isdecimal()
    for is_day_first in [False] if starts_with_year else [False, True]:
        with suppress(ValueError, OverflowError):
            parsed = parser.parse(text, default=default, dayfirst=is_day_first, ignoretz=True)
            if parsed.date() == default.date():
                return True
    return False
