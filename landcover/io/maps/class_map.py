"""A class map: a grid, a legend and a way to read any window of it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.places import TrainedPlaces, trained_on
from landcover.core.sinks import MapTile, Sink, feed
from landcover.core.tiles import tiles_of
from landcover.version import VERSION

LEGEND_TAG = "LANDCOVER_LEGEND"
TRAINED_TAG = "LANDCOVER_TRAINED"
PROVENANCE_TAG = "LANDCOVER_PROVENANCE"


@dataclass(frozen=True)
class MapInfo:
    """The metadata of a map.

    `trained` locates the training pixels. `provenance` says how the map was made, in any values
    that JSON can hold. It is empty for a map from another program.
    """

    grid: Grid
    legend: Legend
    trained: tuple[TrainedPlaces, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def tags(self) -> dict[str, Any]:
        """The raster's tags. A map may be shared, so they do not locate the training pixels."""
        return {
            LEGEND_TAG: json.dumps(self.legend.to_json()),
            TRAINED_TAG: json.dumps(self._trained_mark),
            PROVENANCE_TAG: json.dumps(self.provenance),
            "LANDCOVER_VERSION": VERSION,
        }

    @property
    def trained_text(self) -> str | None:
        """The text of the side file that locates the training pixels, if any is on the map."""
        places = self._trained_here
        if not places.pixels:
            return None
        return json.dumps({"map": self._trained_mark, **places.to_json()})

    @property
    def _trained_mark(self) -> dict[str, Any]:
        """A mark that the map and its side file both hold, to show that they belong together."""
        return {"pixels": self._trained_here.pixels, "model": self.provenance.get("model")}

    @cached_property
    def _trained_here(self) -> TrainedPlaces:
        return trained_on(self.trained, self.grid)


@dataclass(frozen=True)
class ClassMap:
    """A map of classes: a file, an array, a mosaic, or another map with a step applied to it.

    `read(window)` returns a new int16 array (rows, cols) of each pixel's index in the legend. It
    holds -1 where a pixel has no class or lies outside the study area. Several threads may call
    it, and the window may reach past the edge. So a step on a finished map is a function that
    returns `replace(source, read=...)`, and reads a margin with `source.read(window.pad(margin))`.
    """

    name: str  # for messages
    info: MapInfo
    read: Callable[[Window], np.ndarray]
    area: Callable[[Window], np.ndarray] | None = None  # True inside the study area
    files: tuple[Path, ...] = ()  # everything on disk that `read` depends on
    warnings: tuple[str, ...] = ()  # about `info.trained`
    notes: tuple[str, ...] = ()  # what was inferred when the map was opened
    marks_nodata: bool = True  # False if the raster has no no-data value, mask or NaN
    uncropped: ClassMap | None = None  # the map before it was cropped to its study area

    def inside(self, window: Window) -> np.ndarray:
        """Return (rows, cols) booleans that are True on the grid and inside the study area."""
        return self.info.grid.inside(window, self.area)

    def read_tile(self, window: Window) -> MapTile:
        """Read a window as the tile that a sink takes."""
        return MapTile(window, self.read(window))

    def scan(
        self, stage: str | None = None, workers: int | None = 1, sinks: Sequence[Sink] = ()
    ) -> ClassAreas:
        """Read the map once, give each tile to all `sinks`, and return the areas of the classes.

        `stage` names the progress bar, and `workers` is the number of threads.
        """
        counter = _AreaCounter(self)
        feed([counter, *sinks], self.read_tile, tiles_of(self.info.grid.window), workers, stage)
        return counter.areas

    def with_legend(self, legend: Legend, indices: Sequence[int] | np.ndarray) -> ClassMap:
        """Return the map with another legend.

        `indices` has each present class's index in `legend`, or -1 if it becomes no-data.
        """
        # A pixel with no class holds -1, and so takes the last entry.
        lookup = np.append(indices, -1).astype(np.int16)
        return replace(
            self,
            info=replace(self.info, legend=legend),
            read=lambda window: lookup.take(self.read(window)),
        )


class _AreaCounter(Sink):
    def __init__(self, class_map: ClassMap) -> None:
        self._map = class_map
        self._n_classes = len(class_map.info.legend.classes)
        self.areas = ClassAreas.empty(self._n_classes)

    def prepare(self, tile: MapTile) -> ClassAreas:
        inside = self._map.area(tile.window) if self._map.area else None
        pixel_hectares = self._map.info.grid.pixel_hectares(tile.window)
        return ClassAreas.count(tile.classes, inside, pixel_hectares, self._n_classes)

    def add(self, tile_areas: ClassAreas) -> None:
        self.areas += tile_areas
