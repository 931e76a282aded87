"""The layout of a line chart of each class's gain or loss since the first date."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.changes.dates import Date
from landcover.core.legend import LandClass, Legend
from landcover.report.previews import round_down

_LINES = 8  # for the classes that changed most
_DATE_LABELS = 7


class Line(NamedTuple):
    land: LandClass
    points: list[tuple[float, float]]  # x and y, from 0 to 1; y runs downward
    hectares: list[float]  # since the first date


class AreaChart(NamedTuple):
    """Lines, and the ticks of both axes as a position from 0 to 1 and a label."""

    lines: list[Line]
    date_ticks: list[tuple[float, str]]
    hectare_ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, dates: Sequence[Date], legend: Legend, hectares: np.ndarray) -> AreaChart:
        """Lay out (dates, classes) `hectares`.

        Gains and losses are drawn, since they are too small to see beside the areas themselves.
        """
        gains = hectares - hectares[0]
        tick = round_down(max(float(np.ptp(gains)), 1) / 3)
        lowest = math.floor(gains.min() / tick)
        highest = max(math.ceil(gains.max() / tick), lowest + 1)
        heights = (highest - gains / tick) / (highest - lowest)
        positions = _positions(dates).tolist()
        lines = [
            Line(
                legend.classes[index],
                list(zip(positions, heights[:, index].tolist(), strict=True)),
                gains[:, index].tolist(),
            )
            for index in np.argsort(-np.abs(gains).max(axis=0), kind="stable")[:_LINES]
        ]
        date_ticks: list[tuple[float, str]] = []
        for position, date in zip(positions, dates, strict=True):
            if not date_ticks or position - date_ticks[-1][0] >= 1 / (_DATE_LABELS + 1):
                date_ticks.append((position, date.date or date.key))
        hectare_ticks = [
            ((highest - count) / (highest - lowest), f"{count * tick:+,.10g}" if count else "0")
            for count in range(lowest, highest + 1)
        ]
        return cls(lines, date_ticks, hectare_ticks)


def _positions(dates: Sequence[Date]) -> np.ndarray:
    """Space the dates by time if all are known and in order, and otherwise evenly."""
    days = np.array([np.datetime64(date.date or "NaT", "D") for date in dates])
    if np.isnat(days).any() or not (days[1:] > days[:-1]).all():
        return np.linspace(0, 1, len(dates))
    return (days - days[0]) / (days[-1] - days[0])
