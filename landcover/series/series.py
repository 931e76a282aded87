"""A series: scenes of several dates on one grid, with layers that have no date."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from landcover.core.scene import Scene
from landcover.series.stacking import stack, without_empty_dates

if TYPE_CHECKING:
    from landcover.series.layers import Layer


@dataclass(frozen=True)
class Series:
    """Scenes on one grid, each with its own date and its own mask.

    The first scene gives the series its name and its study area. Each method combines the dates
    into one `Scene`, so a new way to combine them is a new method here.

    Attributes:
        scenes: One scene for each date, in the order that the user gave.
        layers: What holds for every date, such as elevation.
        empty: The indexes of the scenes that have no valid pixel in the study area.
    """

    scenes: tuple[Scene, ...]
    layers: tuple[Layer, ...] = ()
    empty: frozenset[int] = frozenset()

    def stacked(self) -> Scene:
        """Return the bands of every date and layer side by side, as a model reads them.

        Small voids in the layers are interpolated. What is still missing is 0 until
        `prediction.complete` predicts it. A series of one scene gives that scene.
        """
        return stack(self.scenes, self.layers, self.empty, interpolate_voids=True)

    def measured(self) -> Scene:
        """Return the stack with measured values only: no interpolation, and no empty date."""
        stacked = stack(self.scenes, self.layers, self.empty, interpolate_voids=False)
        return without_empty_dates([stacked])[0]
