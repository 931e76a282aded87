"""The project in which a sample is labelled: its points on the scene.

It has no map, since seeing the mapped class would bias the labels.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from landcover.core.grid import Grid
from landcover.core.scene import Scene
from landcover.errors import Message, Option
from landcover.io.labels.sample_points import labelling_style, points_layer
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.companions import Companions
from landcover.io.qgis.project import (
    Layer,
    dated_picture_file,
    picture_layer,
    qgis_project_files,
    write_picture,
    write_project,
)


class SampleProject(NamedTuple):
    """A project to write beside the file of `points`.

    Under the points it shows the `scene`, or else the `pictures` that exist already, by title.
    """

    points: Path
    scene: Scene | None
    pictures: dict[str, Path]

    @classmethod
    def beside(cls, points: Path, class_map: ClassMap, scene: Scene | None) -> SampleProject:
        """Plan the project. Without a scene, it uses the pictures that lie beside the map."""
        if scene or not class_map.files:
            return cls(points, scene, pictures={})
        map_file = class_map.files[0]
        _, scene_picture = qgis_project_files(map_file)
        # The latest date goes on top. A change map of release 0.2.0 does not name its pictures.
        candidates = dict(reversed(Companions.of(class_map).pictures.items())) or {
            "Scene after": dated_picture_file(map_file, "after"),
            "Scene before": dated_picture_file(map_file, "before"),
            "Scene": scene_picture,
        }
        pictures = {title: path for title, path in candidates.items() if path.is_file()}
        return cls(points, scene=None, pictures=pictures)

    @property
    def files(self) -> list[Path]:
        """The files that `write` makes."""
        project, picture = qgis_project_files(self.points)
        return [project, picture] if self.scene else [project]

    @property
    def warnings(self) -> list[str]:
        """A warning, if there is nothing to show under the points."""
        if self.scene or self.pictures:
            return []
        return [
            Message(f"The project has no scene under its points. Name it with {Option('scene')}.")
        ]

    def write(self, grid: Grid, names: Sequence[str], workers: int | None) -> Path:
        """Write the project, whose form offers the class `names`, and return its path."""
        project, picture = qgis_project_files(self.points)
        points = Layer(
            name="Sample points",
            path=self.points,
            crs=grid.crs,
            style=labelling_style(names),
            table=points_layer(self.points),
            editable=True,
        )
        layers = [points]
        if self.scene:
            layers.append(write_picture(picture, self.scene, workers))
        layers += [picture_layer(path, title) for title, path in self.pictures.items()]
        write_project(project, self.points.stem, grid, layers)
        return project
