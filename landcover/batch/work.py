"""What runs on the workers. They read the inputs and write the maps; only small results go back."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from landcover.batch.folder import Contents, Folder, keeping_style, mark, read_contents
from landcover.batch.neighbours import WithMargins
from landcover.batch.results import InputResult
from landcover.batch.tiles import BatchTile, kept_confidence
from landcover.config import Config
from landcover.core.grid import Grid, Window, same_grid
from landcover.core.scene import Pixels, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError, LandcoverError
from landcover.io.input_files import files_behind
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import side_files
from landcover.io.outputs import write_text
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.opening import open_input
from landcover.io.scenes.sources import is_archive
from landcover.io.scenes.supplements import Supplements
from landcover.io.study_area import StudyArea, read_area
from landcover.mapping.classified_tile import TileCounts
from landcover.mapping.classify_scene import EmptyMapError, write_map
from landcover.mapping.classify_tile import classify_tile
from landcover.mapping.summary import absent_classes
from landcover.model import Model

Paths = tuple[Location, ...]

_OPEN_SCENES = (
    256  # a few rows of tiles, so that each is opened once and not once for every neighbour
)
_OPEN_ARCHIVES = 2  # besides those in use; each may hold an unpacked copy on disk
_LEAST_AGREEMENT = 0.99  # of two maps of one input, which may have been cut into other tiles


class Header(NamedTuple):
    """What the client must know of an input to plan the work."""

    grid: Grid
    date: str | None
    files: tuple[Path, ...]
    contents: Contents
    crop: Window | InputError  # the part to map, or why the study area leaves none


class Job(NamedTuple):
    name: str
    paths: Paths
    key: str  # of all that the map depends on
    origin: dict[str, str]  # where its input is and what it holds, for the map's mark
    crop: Window
    neighbours: tuple[tuple[Window, Paths], ...]


@dataclass
class TaskRunner:
    """Its public methods are the tasks of a run. It is sent to each worker once."""

    model: Model
    config: Config
    folder: Folder
    area: StudyArea | None
    supplements: Supplements
    overwrite: bool

    def __post_init__(self) -> None:
        self._open_plain = lru_cache(_OPEN_SCENES)(self._adapted)
        self._open_archive = lru_cache(_OPEN_ARCHIVES)(self._adapted)
        self._supplements = cache(partial(self.supplements.opened, self.config.scene))
        self._masks = lru_cache(4)(read_area)
        self._unpacking, self._opening = threading.Lock(), threading.Lock()
        self.stopped = threading.Event()  # ends the tasks of this process at their next tile

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskRunner, (
            self.model,
            self.config,
            self.folder,
            self.area,
            self.supplements,
            self.overwrite,
        )

    def survey(self, inputs: Sequence[Paths]) -> list[Header | InputResult]:
        headers: list[Header | InputResult] = []
        for paths in inputs:
            try:
                headers.append(self._header(paths))
            except Exception as error:  # whatever is wrong with one input, the rest go on
                headers.append(InputResult.failure(error))
        return headers

    def recount(self, job: Job) -> InputResult:
        """The areas of a finished map. Reading it through also shows that it is whole."""
        path = self.folder.map(job.name)
        made = open_map(path)
        areas = made.scan()
        for file, text in side_files(path, replace(made.info, trained=self.model.trained)).items():
            if not file.exists():  # a run was killed just after the map's rename
                write_text(file, text)
        return InputResult("skipped", "Its map is up to date.", areas)

    def reproduces(self, job: Job) -> bool:
        """Whether the input gives the map that has its name, compared on that map's most varied tile."""
        made, scene = open_map(self.folder.map(job.name)), self._scene(job)
        if not same_grid(made.info.grid, scene.grid):
            return False
        tile = max(
            tiles_for(job, self.config), key=lambda tile: np.count_nonzero(np.diff(made.read(tile)))
        )
        old, new = made.read(tile), self._classify(job, scene, tile).classes
        return bool(
            np.count_nonzero(old != new) <= (1 - _LEAST_AGREEMENT) * np.count_nonzero(old >= 0)
        )

    def map_input(self, job: Job) -> InputResult:
        scene = self._scene(job)
        return self._write(job, scene, partial(self._classify, job, scene), workers=1)

    def map_tile(self, job: Job, window: Window, scratch: Path) -> tuple[Window, TileCounts]:
        tile = self._classify(job, self._scene(job), window)
        tile.save(scratch)
        return window, tile.counts

    def assemble(self, job: Job, scratch: Path, counts: dict[Window, TileCounts]) -> InputResult:
        def load(window: Window) -> BatchTile:
            return BatchTile.load(scratch, window, counts[window])

        return self._write(job, self._scene(job), load, self.config.workers)

    def _header(self, paths: Paths) -> Header:
        scene = open_input(paths, self.config.scene)
        contents = read_contents({*scene.files, *files_behind(scene.files)}, paths)
        try:
            crop = read_area(self.area, scene.grid)[0] if self.area else scene.grid.window
        except InputError as error:
            if scene.grid.crs is None:
                raise
            return Header(
                scene.grid, scene.metadata.date, scene.files, contents, InputError(error.message)
            )
        return Header(scene.grid, scene.metadata.date, scene.files, contents, crop)

    def _adapted(self, paths: Paths) -> Scene:
        """With a study area, only the part inside it must suit the model."""
        with self._opening:
            supplements = self._supplements()
        scene = supplements.add_to(
            open_input(paths, self.config.scene), self.config.scene, one_of_many=True
        )
        accept = self.config.map.accept_unfamiliar
        if not self.area:
            return self.model.prepare(scene, accept)
        try:
            crop, mask = self._masks(self.area, scene.grid)
        except InputError:
            return self.model.prepare(scene, accept)
        part = replace(self.model.prepare(scene.crop(crop, mask), accept), area=None)
        return replace(part.crop(scene.grid.window.shift(-crop.top, -crop.left)), grid=scene.grid)

    def _open(self, paths: Paths) -> Scene:
        if not is_archive(paths[0]):
            return self._open_plain(paths)
        with self._unpacking:  # or each thread would unpack a copy of its own
            return self._open_archive(paths)

    def _read_neighbour(self, paths: Paths, window: Window) -> Pixels:
        try:
            return self._open(paths).read(window)
        except OSError as error:
            raise LandcoverError(str(error)) from error

    def _scene(self, job: Job) -> Scene:
        scene = self._open(job.paths)
        neighbours = [
            (place, partial(self._read_neighbour, paths)) for place, paths in job.neighbours
        ]
        mask = self._masks(self.area, scene.grid)[1] if self.area else None
        return replace(
            scene,
            read=WithMargins(scene.read, neighbours),
            metadata=scene.metadata.without_scaling(),
        ).crop(job.crop, mask)

    def _classify(self, job: Job, scene: Scene, window: Window) -> BatchTile:
        if self.stopped.is_set():
            raise LandcoverError("The run was stopped.")
        neighbours = [place.shift(-job.crop.top, -job.crop.left) for place, _ in job.neighbours]
        tile = classify_tile(scene, self.model, window, self.config.map.fill_gaps, neighbours)
        return BatchTile.of(tile)

    def _write(
        self, job: Job, scene: Scene, make_tile: Callable[[Window], BatchTile], workers: int | None
    ) -> InputResult:
        path = self.folder.map(job.name)
        config = self.config.model_copy(update={"workers": workers})
        provenance = mark(key=job.key, **job.origin)
        confidence = kept_confidence(
            self.folder.confidence(job.name), mark(key=job.key), scene.grid
        )
        try:
            with keeping_style(path, not self.overwrite):
                mapped = write_map(
                    scene, self.model, make_tile, path, config, [confidence], provenance=provenance
                )
        except EmptyMapError:
            return InputResult(
                "empty", f"It has no valid pixel{' in the study area' if self.area else ''}."
            )
        self.folder.drop_outdated(job.name)
        # One tile need not hold every class.
        warnings = [
            text for text in mapped.warnings if text not in absent_classes(self.model, mapped.areas)
        ]
        figures = mapped.unfamiliar_share, mapped.obscured, mapped.filled_pixels
        return InputResult("done", "", mapped.areas, tuple(mapped.notes), tuple(warnings), *figures)


def tiles_for(job: Job, config: Config) -> list[Window]:
    return tiles_of(Window(0, 0, *job.crop.shape), config.map.tile_size)
