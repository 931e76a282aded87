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
from landcover.io.qgis.project import (
    Layer,
    dated_picture_file,
    picture_layer,
    qgis_project_files,
    write_picture,
    write_project,
)


class SampleProject(NamedTuple):
    points: Path
    scene: Scene | None
    pictures: dict[
        str, Path
    ]  # by title: those that `classify` or `change` left beside the map, if no scene is given

    @classmethod
    def beside(cls, points: Path, class_map: ClassMap, scene: Scene | None) -> SampleProject:
        if scene or not class_map.files:
            return cls(points, scene, {})
        pictures = {
            f"Scene {date}": dated_picture_file(class_map.files[0], date)
            for date in ("after", "before")
        }
        pictures["Scene"] = qgis_project_files(class_map.files[0])[1]
        return cls(
            points, None, {title: path for title, path in pictures.items() if path.is_file()}
        )

    @property
    def files(self) -> list[Path]:
        project, picture = qgis_project_files(self.points)
        return [project, picture] if self.scene else [project]

    @property
    def warnings(self) -> list[str]:
        warning = Message(
            f"The project has no scene under its points. Name it with {Option('scene')}."
        )
        return [] if self.scene or self.pictures else [warning]

    def write(self, grid: Grid, names: Sequence[str], workers: int | None) -> Path:
        project, picture = qgis_project_files(self.points)
        style = labelling_style(names)
        layers = [
            Layer(
                "Sample points",
                self.points,
                grid.crs,
                style,
                points_layer(self.points),
                editable=True,
            )
        ]
        if self.scene:
            layers.append(write_picture(picture, self.scene, workers))
        layers += [picture_layer(path, title) for title, path in self.pictures.items()]
        write_project(project, self.points.stem, grid, layers)
        return project
