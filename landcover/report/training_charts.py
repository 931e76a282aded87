"""The geometry of the training report's scale bar and line chart, which its template draws."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from landcover.grid import Grid

_MEAN_EARTH_RADIUS = 6_371_009


class Frame(NamedTuple):
    """How a picture of a grid is shown true to the ground."""

    aspect: float  # width over height
    bar_share: float  # of the width
    bar_label: str

    @classmethod
    def of(cls, grid: Grid) -> Frame:
        """A grid is measured at its middle."""
        transform, unit = grid.transform, grid.crs.units_factor[1] if grid.crs else 1.0
        width = grid.width * math.hypot(transform.a, transform.d) * unit
        height = grid.height * math.hypot(transform.b, transform.e) * unit
        if grid.crs and grid.crs.is_geographic:
            latitude = (grid.bounds[1] + grid.bounds[3]) / 2 * unit
            width, height = width * _MEAN_EARTH_RADIUS * math.cos(latitude), height * _MEAN_EARTH_RADIUS
        else:
            scale = grid.pixel_metres / (math.sqrt(abs(transform.determinant)) * unit)
            width, height = width * scale, height * scale
        bar = _round_down(abs(width) / 3)
        return cls(width / height, bar / width, f"{bar / 1000:,g} km" if bar >= 1000 else f"{bar:g} m")


class Convergence(NamedTuple):
    """Positions are percentages of the plot, from its top left corner."""

    best: str  # the points of an SVG polyline
    mean: str
    across: list[tuple[float, str]]  # ticks
    down: list[tuple[float, str]]

    @classmethod
    def of(cls, history: np.ndarray) -> Convergence:
        """`history` has two or more rows of the best and the mean objective."""
        last, step = len(history) - 1, _round_down(max(np.ptp(history), 0.01) / 3)
        levels = np.arange(history.min() // step, history.max() // step + 2) * step

        def depth(value: float) -> float:
            return round(float(100 * (levels[-1] - value) / np.ptp(levels)), 2)

        best, mean = (
            " ".join(f"{100 * index / last:.2f},{depth(value)}" for index, value in enumerate(line))
            for line in history.T
        )
        ticks = range(0, last + 1, round(_round_down(max(last / 5, 1))))
        across = [(round(100 * tick / last, 2), f"{tick:,}") for tick in ticks]
        return cls(best, mean, across, [(depth(level), f"{level:.{3 if step < 0.01 else 2}f}") for level in levels])


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * next((digit for digit in (5, 2) if digit * power <= value), 1)
