"""What a model records of each scene that it was trained on."""

from __future__ import annotations

from dataclasses import dataclass

from landcover.core.grid import Grid
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Metadata, Scene
from landcover.matching.scene_match import DateMatch


@dataclass(frozen=True, eq=False)
class TrainingScene:
    """The metadata, pixel size, grid and a random sample of the pixels of one training scene."""

    metadata: Metadata
    pixel_size: float | None  # metres; None for a scene with no CRS
    sample: PixelSample  # in the model's bands and units; empty in a model of format 1
    matches: tuple[DateMatch, ...] = ()  # to other training scenes; the sample has them applied

    @classmethod
    def of(cls, scene: Scene, sample: PixelSample) -> TrainingScene:
        """Make the record of `scene`, of which `sample` holds some pixels."""
        matches = tuple(match for match in scene.matches if match.spectral)
        return cls(scene.metadata.without_scaling(), pixel_metres(scene.grid), sample, matches)

    @property
    def grid(self) -> Grid:
        return self.sample.grid

    def describe(self) -> str:
        """List the sensor, processing level and pixel size, as far as they are known."""
        size = f"{self.pixel_size:.4g} m pixels" if self.pixel_size else None
        return ", ".join(filter(None, (self.metadata.sensor, self.metadata.level, size)))

    @property
    def title(self) -> str:
        """What a message calls it."""
        if self.metadata.date:
            return f"the training scene of {self.metadata.date}"
        return "the training scene"

    def match_of(self, date: int) -> DateMatch | None:
        """Return the match through which a date was read in training, if it had one."""
        return next((match for match in self.matches if match.date == date), None)

    def has_day_of(self, scene: Scene) -> bool:
        """Tell whether `scene` states the same day and sensor."""
        same_sensor = self.metadata.sensor == scene.metadata.sensor
        return (
            bool(self.metadata.date) and self.metadata.date == scene.metadata.date and same_sensor
        )

    def size_ratio(self, grid: Grid) -> float:
        """Return the larger pixel size over the smaller, or 1 if either is unknown."""
        size = pixel_metres(grid)
        if not size or not self.pixel_size:
            return 1
        return max(size / self.pixel_size, self.pixel_size / size)


def pixel_metres(grid: Grid) -> float | None:
    """Return a pixel's size on the ground in metres, or None for a grid with no CRS."""
    if not grid.crs:
        return None
    return grid.pixel_metres
