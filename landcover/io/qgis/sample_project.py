"""The project in which a sample is labelled: its points on the scene, and no map to sway the judge."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from landcover.core.grid import Grid
from landcover.core.scene import Scene
from landcover.errors import Message, Option
from landcover.io.labels.sample_points import labelling_style, points_layer
from landcover.io.maps.class_map import ClassMap
from landcover.io.qgis.project import Layer, picture_layer, qgis_project_files, write_picture, write_project


class SampleProject(NamedTuple):
    points: Path
    scene: Scene | None
    picture: Path | None  # the one that `classify` left beside the map, if no scene is given

    @classmethod
    def beside(cls, points: Path, class_map: ClassMap, scene: Scene | None) -> SampleProject:
        if scene or not class_map.files:
            return cls(points, scene, None)
        _, picture = qgis_project_files(class_map.files[0])
        return cls(points, None, picture if picture.is_file() else None)

    @property
    def files(self) -> list[Path]:
        project, picture = qgis_project_files(self.points)
        return [project, picture] if self.scene else [project]

    @property
    def warnings(self) -> list[str]:
        warning = Message(f"The project has no scene under its points. Name it with {Option('scene')}.")
        return [] if self.scene or self.picture else [warning]

    def write(self, grid: Grid, names: Sequence[str], workers: int | None) -> Path:
        project, picture = qgis_project_files(self.points)
        style = labelling_style(names)
        layers = [Layer("Sample points", self.points, grid.crs, style, points_layer(self.points), editable=True)]
        if self.scene:
            layers.append(write_picture(picture, self.scene, workers))
        elif self.picture:
            layers.append(picture_layer(self.picture))
        write_project(project, self.points.stem, grid, layers)
        return project
