"""What runs on the workers. They read the inputs and write the maps; only small results go back."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from landcover.batch.folder import Contents, Folder, keeping_style, mark, read_contents
from landcover.batch.neighbours import WithMargins
from landcover.batch.results import InputResult
from landcover.config import Config
from landcover.core.grid import Grid, Window, same_grid
from landcover.core.scene import Pixels, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError, LandcoverError
from landcover.io.input_files import files_behind
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import side_files
from landcover.io.outputs import replacing, write_text
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.opening import open_input
from landcover.io.scenes.sources import is_archive
from landcover.io.scenes.supplements import Supplements
from landcover.io.study_area import StudyArea, read_area
from landcover.mapping.classify_scene import absent_classes, write_map
from landcover.mapping.classify_tile import TileClasses, TileCounts, classify_tile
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


class _NoValidPixels(Exception):
    pass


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
        old, new = made.read(tile), self._classify(scene, tile).classes
        return bool(
            np.count_nonzero(old != new) <= (1 - _LEAST_AGREEMENT) * np.count_nonzero(old >= 0)
        )

    def map_input(self, job: Job) -> InputResult:
        scene = self._scene(job)
        return self._write(
            job, scene, (self._classify(scene, tile) for tile in tiles_for(job, self.config))
        )

    def map_tile(self, job: Job, tile: Window, scratch: Path) -> tuple[Window, TileCounts]:
        """Classify one tile of a large input, and leave its pixels in `scratch` for `assemble`."""
        done = self._classify(self._scene(job), tile)
        with replacing(_tile_file(scratch, tile)) as path, path.open("wb") as file:
            np.save(file, done.classes)
            np.save(file, np.asarray(done.confidence))
        return tile, done.counts

    def assemble(self, job: Job, scratch: Path, counts: dict[Window, TileCounts]) -> InputResult:
        def load(tile: Window) -> TileClasses:
            with _tile_file(scratch, tile).open("rb") as file:
                return TileClasses(tile, np.load(file), np.load(file), None, counts[tile])

        return self._write(
            job, self._scene(job), map(load, tiles_for(job, self.config)), workers=None
        )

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

    def _classify(self, scene: Scene, tile: Window) -> TileClasses:
        """With confidence in levels from 0 to 255, or below 0 if filled: so seen ground wins in a mosaic."""
        if self.stopped.is_set():
            raise LandcoverError("The run was stopped.")
        done, _ = classify_tile(scene, self.model, tile, self.config.map.fill_gaps, confidence=True)
        assert done.confidence is not None
        assert done.filled is not None
        levels = (np.fmax(done.confidence, 0) * 255).astype(np.int16) - done.filled * np.int16(256)
        return done._replace(confidence=levels)

    def _write(
        self, job: Job, scene: Scene, tiles: Iterable[TileClasses], workers: int | None = 1
    ) -> InputResult:
        path = self.folder.map(job.name)
        config = self.config.model_copy(update={"workers": workers or self.config.workers})
        provenance = mark(key=job.key, **job.origin)
        try:
            with (
                keeping_style(path, not self.overwrite),
                closing(self._keep_confidence(job, scene, tiles)) as kept,
            ):
                mapped = write_map(scene, self.model, kept, path, config, provenance=provenance)
        except _NoValidPixels:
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

    def _keep_confidence(
        self, job: Job, scene: Scene, tiles: Iterable[TileClasses]
    ) -> Generator[TileClasses]:
        """Pass the tiles on. The confidence is whole before the map appears."""
        with self.folder.writing_confidence(job.name, job.key, scene.grid) as write:
            classified = False
            for done in tiles:
                assert done.confidence is not None
                write(done.tile, done.confidence)
                classified = classified or done.classes.max() >= 0
                yield done
            if not classified:
                raise _NoValidPixels


def tiles_for(job: Job, config: Config) -> list[Window]:
    return tiles_of(Window(0, 0, *job.crop.shape), config.map.tile_size)


def _tile_file(scratch: Path, tile: Window) -> Path:
    return scratch / f"{tile.top}-{tile.left}"
