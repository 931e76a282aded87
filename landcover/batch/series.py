"""A batch whose inputs are one series. Its ground is cut into square cells, each with a map.

The cells are crops of one stack of seasons, so their borders do not show.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from landcover.batch.jobs import Input, Job, Paths
from landcover.batch.keys import place_of, read_contents
from landcover.batch.marks import digest
from landcover.config import Config
from landcover.core.band_names import count_dates
from landcover.core.grid import Window
from landcover.core.scene import Scene
from landcover.errors import LandcoverError
from landcover.io.input_files import files_behind
from landcover.io.scenes.dates import open_dates
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.describing import describe
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.discovery.finding import FoundScene, find_scenes
from landcover.io.scenes.supplements import Supplements
from landcover.io.study_area import StudyArea
from landcover.matching.footprints import Footprint
from landcover.model import Model
from landcover.series.period import Period
from landcover.series.seasons import seasons_like, seasons_of, stack_seasons
from landcover.series.series import Series

CELL_SIDE = 1536  # pixels; a run that is stopped loses at most the cells in hand


def is_series(inputs: Sequence[Location], model: Model, config: Config, folder: Path) -> bool:
    """Tell whether the inputs are dates for a model of seasons, and not composites already."""
    if not model.signature.seasons:
        return False
    for scene in find_scenes(inputs, folder):
        try:
            description = describe(scene.paths, config.scene)
        except LandcoverError:  # it is a cube, or it is reported when its turn comes
            continue
        return not description.metadata.period and count_dates(description.bands) == 1
    return True


@dataclass(frozen=True)
class BatchSeries:
    """The dates of a run. Each worker opens them for itself."""

    paths: Paths
    period: Period

    def open(self, config: Config, supplements: Supplements, area: StudyArea | None) -> Series:
        """Open the dates. Remote ones are read only as each cell needs them."""
        return open_dates(
            self.paths, config.scene, supplements, area, self.period, config.workers, fetch=False
        )

    def cells(self, stack: Scene) -> dict[str, FoundScene]:
        """Return what stands for each cell's input, by the name of its map."""
        return {name: FoundScene(name, self.paths, Path(name)) for name in _cells(stack)}

    def jobs(self, stack: Scene, recipe: str) -> list[Job]:
        """Return a job for each cell. `recipe` is the digest of the model and the settings."""
        contents = read_contents({*stack.files, *files_behind(stack.files)}, self.paths)
        stamp = digest(contents.stamp, stack.name, [str(season) for season in seasons_of(stack)])
        place = place_of(self.paths)
        footprint = Footprint(stack.name, stack.grid, stack.metadata.date)
        jobs = []
        for name, cell in _cells(stack).items():
            source = Input(name, self.paths[:1], SceneDescription(name, {}), stamp, footprint)
            key = digest(recipe, stamp, cell)
            jobs.append(Job(source, key, place, contents.identity, crop=cell, neighbours={}))
        return jobs


def stack_like(model: Model, dates: Series, workers: int | None) -> Scene:
    """Return the stack of the model's seasons, in the year that the dates are of."""
    return stack_seasons(dates, seasons_like(model.signature.seasons, dates), workers)


def _cells(stack: Scene) -> dict[str, Window]:
    """Return the cells that hold some of the study area, by names such as 2018_row0_col1."""
    year = str(seasons_of(stack)[0].start)[:4]
    grid = stack.grid
    cells = {}
    for row, top in enumerate(range(0, grid.height, CELL_SIDE)):
        for col, left in enumerate(range(0, grid.width, CELL_SIDE)):
            cell = Window(top, left, top + CELL_SIDE, left + CELL_SIDE).intersect(grid.window)
            if stack.inside(cell).any():
                cells[f"{year}_row{row}_col{col}"] = cell
    return cells
