"""A series: scenes of several dates on one grid, with layers that have no date."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from landcover.core.band_names import MAX_DATES
from landcover.core.grid import Window
from landcover.core.scene import Metadata, Scene
from landcover.errors import InputError
from landcover.series.compositing.blocks import USUAL_CHUNK
from landcover.series.stacking import stack, without_empty_dates

if TYPE_CHECKING:
    from landcover.series.compositing.compositor import Compositor
    from landcover.series.layers import Layer
    from landcover.series.period import Period


@dataclass(frozen=True)
class Series:
    """Scenes on one grid, each with its own date and its own mask.

    The first scene gives the series its name and its study area. Each method combines the dates
    into one `Scene`, so a new way to combine them is a new method here.

    Attributes:
        scenes: One scene for each date, in the order that the user gave.
        layers: What holds for every date, such as elevation.
        empty: The indexes of the scenes that have no valid pixel in the study area.
        period: The days that a series of DATES stands for. Its scenes all have a date and the
            same bands, and are in the order of time. One scene, with any `--with`, has None.
        chunk: One of the windows in which most dates are stored, and so are read fastest.
        compositor: What makes the scenes, if they are `seasons`.
    """

    scenes: tuple[Scene, ...]
    layers: tuple[Layer, ...] = ()
    empty: frozenset[int] = frozenset()
    period: Period | None = None
    chunk: Window = USUAL_CHUNK
    compositor: Compositor | None = None

    def seasons(self, periods: Sequence[Period], workers: int | None = None) -> Series:
        """Return a series with one cloud-free scene for each of `periods`. No pixel is read yet.

        A season weighs the dates by their distance from its middle, so one with no view of a pixel
        borrows from its neighbours. A single season weighs all dates alike. The scenes have no
        surroundings.
        """
        from landcover.series.compositing.compositor import Compositor
        from landcover.series.compositing.stored_blocks import StoredBlocks

        first = self.scenes[0]
        compositor = Compositor(self.scenes, self.chunk, periods, workers)
        blocks = StoredBlocks(compositor, len(periods), len(first.bands))
        files = tuple(dict.fromkeys(file for scene in self.scenes for file in scene.files))
        shared = replace(first, files=files, unreadable=compositor.unreadable)
        seasons = []
        for index, period in enumerate(periods):
            start, end = period.ends
            metadata = Metadata(
                sensor=self._shared("sensor"),
                level=self._shared("level"),
                units=self._shared("units"),
                date=str(period.middle),
                period=(str(start), str(end)),
            )
            name = f"{start} to {end}"
            read = partial(blocks.read, index)
            seasons.append(replace(shared, name=name, read=read, metadata=metadata))
        return Series(tuple(seasons), self.layers, compositor=compositor)

    def _shared(self, field: str) -> str | None:
        """Return the value of a field of the metadata, if all dates have the same."""
        values = {getattr(scene.metadata, field) for scene in self.scenes}
        return values.pop() if len(values) == 1 else None

    def stacked(self) -> Scene:
        """Return the bands of every date and layer side by side, as a model reads them.

        Small voids in the layers are interpolated. What is still missing is 0 until
        `prediction.complete` predicts it. A series of one scene gives that scene.
        """
        return self._stack(interpolate_voids=True)

    def measured(self) -> Scene:
        """Return the stack with measured values only: no interpolation, and no empty date."""
        return without_empty_dates([self._stack(interpolate_voids=False)])[0]

    def _stack(self, interpolate_voids: bool) -> Scene:
        if len(self.scenes) > MAX_DATES:
            raise InputError(
                f"The series has {len(self.scenes):,} dates, and a stack holds up to {MAX_DATES}. "
                "Make one with `landcover composite`, and give that."
            )
        return stack(self.scenes, self.layers, self.empty, interpolate_voids)
