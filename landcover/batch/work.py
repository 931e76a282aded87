"""What runs on the workers. They read the inputs and write the maps; only small results go back."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from landcover.batch.folder import Folder, keeping_style
from landcover.batch.jobs import Header, Input, Job, Paths
from landcover.batch.keys import read_contents
from landcover.batch.marks import mark
from landcover.batch.neighbours import WithMargins
from landcover.batch.results import InputResult
from landcover.batch.series import BatchSeries, stack_like
from landcover.batch.tiles import BatchTile, kept_confidence
from landcover.config import Config
from landcover.core.grid import Grid, Window, same_grid
from landcover.core.scene import Pixels, Read, Scene
from landcover.errors import InputError, LandcoverError, ModelError, Option
from landcover.io.input_files import files_behind
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import side_files
from landcover.io.outputs import write_text
from landcover.io.scenes.discovery.describing import describe
from landcover.io.scenes.reading.scenes import open_scene
from landcover.io.scenes.sources import is_archive
from landcover.io.scenes.supplements import Supplements
from landcover.io.study_area import StudyArea, read_area
from landcover.mapping.classified_tile import TileCounts
from landcover.mapping.classify_scene import EmptyMapError, write_map
from landcover.mapping.classify_tile import classify_tile
from landcover.mapping.summary import absent_classes
from landcover.matching.contacts import Places, Readings, read_places
from landcover.model import Model
from landcover.series.prediction import with_filled_stripes

_OPEN_SCENES = 256  # a few rows of tiles, so that each is not opened again for every neighbour
_OPEN_ARCHIVES = 2  # besides those in use; each may hold an unpacked copy on disk
_OPEN_AREAS = 4
# Two maps of one input may differ a little, if they were cut into other tiles or made on another
# kind of processor.
_LEAST_AGREEMENT = 0.99


@dataclass
class TaskRunner:
    """Its public methods are the tasks of a run. It is sent to each worker once."""

    model: Model
    config: Config
    folder: Folder
    area: StudyArea | None
    supplements: Supplements
    overwrite: bool
    series: BatchSeries | None = None  # if the jobs are cells of one series

    def __post_init__(self) -> None:
        self._open_plain = lru_cache(_OPEN_SCENES)(self._prepare)
        self._open_archive = lru_cache(_OPEN_ARCHIVES)(self._prepare)
        self._open_supplements = cache(partial(self.supplements.opened, self.config.scene))
        self._open_series = cache(self._prepare_series)
        self._read_area = lru_cache(_OPEN_AREAS)(read_area)
        self._archive_lock = threading.Lock()
        self._supplement_lock = threading.Lock()
        self._series_lock = threading.Lock()
        self.stopped = threading.Event()  # ends the tasks of this process at their next tile

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the fields. Each worker makes its own caches and locks."""
        return TaskRunner, tuple(getattr(self, field.name) for field in fields(self))

    def read_headers(self, inputs: Sequence[Paths]) -> list[Header | InputResult]:
        """Return each input's header, or its failure."""
        headers: list[Header | InputResult] = []
        for paths in inputs:
            try:
                headers.append(self._header(paths))
            except Exception as error:  # whatever is wrong with one input, the rest go on
                headers.append(InputResult.failure(error))
        return headers

    def read_overlaps(self, source: Input, wanted: Sequence[Places]) -> Readings:
        """Read the pixels by which an input is matched, whatever the study area."""
        return read_places(self.model.select_inputs(self._open_whole(source)), wanted)

    def recount(self, job: Job) -> InputResult:
        """Count the areas of a finished map. Reading all of it also shows that it is whole."""
        path = self.folder.map(job.name)
        class_map = open_map(path)
        areas = class_map.scan()
        info = replace(class_map.info, trained=self.model.trained)
        for file, text in side_files(path, info).items():
            if not file.exists():  # a run was killed just after it renamed the map
                write_text(file, text)
        matches = tuple(info.provenance.get("matches", ()))
        return InputResult("skipped", "Its map is up to date.", areas, matches=matches)

    def reproduces_unmatched(self, job: Job) -> bool:
        """Tell the same as `reproduces`, of a map from a release that matched no scenes."""
        settings = self.config.map.model_copy(update={"match": False, "accept_unfamiliar": True})
        config = self.config.model_copy(update={"map": settings})
        return replace(self, config=config).reproduces(job)

    def reproduces(self, job: Job) -> bool:
        """Tell whether the input gives the map that has its name, on the most varied tile."""
        class_map = open_map(self.folder.map(job.name))
        if not same_grid(class_map.info.grid, job.grid):
            return False

        def count_edges(window: Window) -> int:
            return int(np.count_nonzero(np.diff(class_map.read(window))))

        window = max(job.tiles(self.config), key=count_edges)
        old = class_map.read(window)
        new = self._classify(job, self._scene(job), window).classes
        allowed = (1 - _LEAST_AGREEMENT) * np.count_nonzero(old >= 0)
        return bool(np.count_nonzero(old != new) <= allowed)

    def map_input(self, job: Job) -> InputResult:
        """Classify a whole input and write its map, on this one thread."""
        scene = self._scene(job)
        return self._write(job, scene, partial(self._classify, job, scene), workers=1)

    def map_tile(self, job: Job, window: Window, scratch: Path) -> tuple[Window, TileCounts]:
        """Classify one tile of a large input, and leave its pixels in `scratch` for `assemble`."""
        tile = self._classify(job, self._scene(job), window)
        tile.save(scratch)
        return window, tile.counts

    def assemble(self, job: Job, scratch: Path, counts: dict[Window, TileCounts]) -> InputResult:
        """Write the map of a large input from the tiles that `map_tile` has left."""

        def load(window: Window) -> BatchTile:
            return BatchTile.load(scratch, window, counts[window])

        return self._write(job, self._scene(job), load, self.config.workers)

    def _header(self, paths: Paths) -> Header:
        description = describe(paths, self.config.scene)
        contents = read_contents({*description.files, *files_behind(description.files)}, paths)
        # A description holds on to what it has unpacked from an archive, and a copy does not.
        return Header(deepcopy(description), contents, self._part_to_map(description.grid))

    def _part_to_map(self, grid: Grid) -> Window | InputError:
        if not self.area:
            return grid.window
        try:
            crop, _ = read_area(self.area, grid)
        except InputError as error:
            if grid.crs is None:
                raise
            return InputError(error.message)  # without its cause, which may not be picklable
        return crop

    def _open_whole(self, source: Input) -> Scene:
        with self._supplement_lock:
            supplements = self._open_supplements()
        scene = open_scene(deepcopy(source.description))
        return supplements.add_to(scene, self.config.scene, one_of_many=True)

    def _prepare(self, source: Input) -> Scene:
        """Open an input for the model. With a study area, only the part inside must suit it."""
        scene = self._open_whole(source)
        if not self.area:
            return self._matched(source, scene)
        try:
            crop, mask = self._read_area(self.area, scene.grid)
        except InputError:  # it lies outside the study area, and only lends its margin
            return self._matched(source, scene)
        part = self._matched(source, scene.crop(crop, mask))
        # Undo the crop, since the neighbours' windows are on the grid of the whole input.
        whole = replace(part, area=None).crop(scene.grid.window.shift(-crop.top, -crop.left))
        return replace(whole, grid=scene.grid)

    def _prepare_series(self) -> Scene:
        assert self.series
        dates = self.series.open(self.config, self.supplements, self.area)
        stack = stack_like(self.model, dates, self.config.workers)
        settings = self.config.map
        return self.model.prepare(stack, settings.accept_unfamiliar, match=settings.match)

    def _matched(self, source: Input, scene: Scene) -> Scene:
        """Prepare a scene with its input's match, or refuse it if that match is poor."""
        settings = self.config.map
        model = self.model
        if model.relation:  # `_scene` fills the stripes, once it has the neighbours' margins
            model = replace(model, relation=replace(model.relation, fills_stripes=False))
        if not settings.match:
            return model.prepare(scene, settings.accept_unfamiliar, match=False)
        if source.poor:
            finding = (
                f"{scene.name} cannot be matched to the scenes that it overlaps: {source.poor}."
            )
            if not settings.accept_unfamiliar:
                raise ModelError(
                    f"{finding} Mask any cloud, add a scene that shares more unchanged land with "
                    "it, or train the model on this scene too. To map it as it is, give "
                    f"{Option('map.accept_unfamiliar', True)}."
                )
            scene = scene.with_notes(f"{finding} It was mapped all the same.")
        return model.prepare(
            scene, settings.accept_unfamiliar, match=not source.poor, solved=source.matches
        )

    def _open(self, source: Input) -> Scene:
        if not is_archive(source.paths[0]):
            return self._open_plain(source)
        with self._archive_lock:  # or each thread would unpack a copy of its own
            return self._open_archive(source)

    def _read_neighbour(self, neighbour: Input, window: Window) -> Pixels:
        try:
            return self._open(neighbour).read(window)
        except OSError as error:
            raise LandcoverError(str(error)) from error

    def _scene(self, job: Job) -> Scene:
        """Return the part of an input that is to be mapped, with its neighbours around it."""
        if self.series:
            with self._series_lock:
                return self._open_series().crop(job.crop)
        scene = self._open(job.input)
        neighbours: dict[Window, Read] = {
            window: partial(self._read_neighbour, neighbour)
            for window, neighbour in job.neighbours.items()
        }
        mask = None
        if self.area:
            _, mask = self._read_area(self.area, scene.grid)
        read = WithMargins(scene.read, neighbours)
        scene = replace(scene, read=read, metadata=scene.metadata.without_scaling())
        if self.model.relation:
            scene = with_filled_stripes(scene, self.model.relation)
        return scene.crop(job.crop, mask)

    def _classify(self, job: Job, scene: Scene, window: Window) -> BatchTile:
        if self.stopped.is_set():
            raise LandcoverError("The run was stopped.")
        neighbours = [beside.shift(-job.crop.top, -job.crop.left) for beside in job.neighbours]
        tile = classify_tile(scene, self.model, window, self.config.map.fill_gaps, neighbours)
        return BatchTile.of(tile, self.model.signature)

    def _write(
        self, job: Job, scene: Scene, make_tile: Callable[[Window], BatchTile], workers: int | None
    ) -> InputResult:
        path = self.folder.map(job.name)
        config = self.config.model_copy(update={"workers": workers})
        provenance = mark(key=job.key, place=job.place, input=job.identity)
        outputs = [kept_confidence(self.folder.confidence(job.name), mark(key=job.key), scene.grid)]
        try:
            with keeping_style(path, not self.overwrite):
                mapped = write_map(
                    scene, self.model, make_tile, path, config, outputs, provenance=provenance
                )
        except EmptyMapError:
            where = " in the study area" if self.area else ""
            return InputResult("empty", f"It has no valid pixel{where}.")
        self.folder.drop_outdated(job.name)
        # One input need not hold every class. The run warns of a class that all maps lack.
        of_absent_classes = absent_classes(self.model, mapped.areas)
        return InputResult(
            state="done",
            areas=mapped.areas,
            notes=tuple(mapped.notes),
            warnings=tuple(text for text in mapped.warnings if text not in of_absent_classes),
            matches=tuple(mapped.matches),
            unfamiliar_share=mapped.unfamiliar_share,
            obscured=mapped.obscured,
            filled_pixels=mapped.filled_pixels,
        )
