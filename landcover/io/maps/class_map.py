"""A class map: a grid, a legend and a way to read any window of it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.names import listed, name_key
from landcover.core.places import TrainedPlaces, trained_on
from landcover.core.progress import track
from landcover.core.tiles import stream, tiles_of
from landcover.version import VERSION

Result = TypeVar("Result")

LEGEND_TAG, TRAINED_TAG, PROVENANCE_TAG = (
    "LANDCOVER_LEGEND",
    "LANDCOVER_TRAINED",
    "LANDCOVER_PROVENANCE",
)
_NO_CLASS = re.compile(
    r"(un|not?)[ _-]?(classified|class|data|mapped|defined|labell?ed)|background|masked( pixels)?",
    re.I,
)


@dataclass(frozen=True)
class MapInfo:
    """All that a map says of itself. `provenance` is anything that JSON can hold."""

    grid: Grid
    legend: Legend
    trained: tuple[TrainedPlaces, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def tags(self) -> dict[str, Any]:
        """Tags travel with a shared map, so they give the number of trained pixels but not their places."""
        stored = {
            LEGEND_TAG: self.legend.to_json(),
            TRAINED_TAG: self._trained_mark,
            PROVENANCE_TAG: self.provenance,
        }
        return {tag: json.dumps(value) for tag, value in stored.items()} | {
            "LANDCOVER_VERSION": VERSION
        }

    @property
    def trained_text(self) -> str | None:
        """The text of the side file that locates the trained pixels, if any is on the map."""
        places = self._trained_here
        return (
            json.dumps({"map": self._trained_mark, **places.to_json()}) if places.pixels else None
        )

    @property
    def _trained_mark(self) -> dict[str, Any]:
        """In both the map and its side file, so that another map's is not taken for it."""
        return {"pixels": self._trained_here.pixels, "model": self.provenance.get("model")}

    @cached_property
    def _trained_here(self) -> TrainedPlaces:
        return trained_on(self.trained, self.grid)


@dataclass(frozen=True)
class ClassMap:
    """A file, an array, a mosaic, or another map with a step applied to it.

    `read` gives a new array of each pixel's index in the legend, -1 where it has no class or is not `inside`. It is
    safe to call from several threads, and takes any window, also past the edge. So a step on a finished map is a
    function that returns `replace(source, read=...)`, and gets a margin from `source.read(window.pad(margin))`.
    """

    name: str  # for messages
    info: MapInfo
    read: Callable[[Window], np.ndarray]
    area: Callable[[Window], np.ndarray] | None = None  # True inside the study area
    files: tuple[Path, ...] = ()  # everything on disk that `read` depends on
    warnings: tuple[str, ...] = ()  # about `info.trained`

    def inside(self, window: Window) -> np.ndarray:
        return self.info.grid.inside(window, self.area)

    def scan(
        self,
        stage: str | None = None,
        workers: int | None = 1,
        work: Callable[[Window, np.ndarray], Result] | None = None,
        collect: Callable[[Result], object] | None = None,
    ) -> ClassAreas:
        """Stream over the map once, and return its areas. `stage` names the progress bar.

        `work(tile, classes)` runs on the threads, and `collect` gets its results in the tiles' order.
        """
        grid, n_classes = self.info.grid, len(self.info.legend.classes)

        def scan_tile(tile: Window) -> tuple[ClassAreas, Any]:
            classes, inside = self.read(tile), self.area(tile) if self.area else None
            counted = ClassAreas.count(classes, inside, grid.pixel_hectares(tile), n_classes)
            return counted, work(tile, classes) if work else None

        tiles, areas = tiles_of(grid.window), ClassAreas.empty(n_classes)
        for counted, result in track(stream(scan_tile, tiles, workers), stage, len(tiles)):
            areas += counted
            if collect:
                collect(result)
        return areas

    def without_background(
        self, reference: Legend | None = None, has_codes: bool = False
    ) -> tuple[ClassMap, list[str]]:
        """The map without what other programs write for "no class" and leave untagged, and a note if it had any.

        That is a 0 with no name, or a class named Unclassified or the like, unless the reference has it too.
        """
        classes, theirs = self.info.legend.classes, reference.classes if reference else ()
        names = {name_key(land.name) for land in theirs}
        blank = [
            land
            for land in classes
            if (land.name == "0" or _NO_CLASS.fullmatch(land.name))
            and name_key(land.name) not in names
            and not (has_codes and land.code == 0 and any(other.code == 0 for other in theirs))
        ]
        if self.info.provenance or not 0 < len(blank) < len(classes):
            return self, []
        kept = [land for land in classes if land not in blank]
        indices = np.array(
            [*(kept.index(land) if land in kept else -1 for land in classes), -1], np.int16
        )
        note = (
            f"The value {listed([str(land.code) for land in blank])} of {Path(self.name).name} was taken as no-data. "
            "If it is a class, give it a name of its own among the raster's category names."
        )
        info = replace(self.info, legend=Legend(tuple(kept)))
        return replace(self, info=info, read=lambda window: indices.take(self.read(window))), [note]
