"""The short way from inputs to scenes: discover them, open them and crop them to a study area."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from landcover.config.sections import SceneSettings
from landcover.core.scene import Scene
from landcover.errors import InputError
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.describing import describe, discover
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.discovery.offsets import settle
from landcover.io.scenes.reading.scenes import open_scene
from landcover.io.study_area import StudyArea, area_files, read_area


def open_input(
    source: Location | Sequence[Location],
    settings: SceneSettings | None = None,
    area: StudyArea | None = None,
) -> Scene:
    """Open one scene: a product, a stack, single-band files or a STAC item.

    With `area`, the grid is cropped to its polygons, and `read` still sees past the crop.
    """
    places = source if isinstance(source, Sequence) else [source]
    (description,) = settle([describe(places, settings)])
    scene = open_scene(description)
    return scene if area is None else crop_to_area(scene, area)


def open_inputs(
    inputs: Sequence[Location], settings: SceneSettings | None = None, area: StudyArea | None = None
) -> list[Scene]:
    """Open every scene among `inputs`. Those that `area` misses are left out, unless all are."""
    scenes = [open_scene(description) for description in discover(inputs, settings)]
    if area is None:
        return scenes
    cropped = []
    misses = []
    for scene in scenes:
        try:
            cropped.append(crop_to_area(scene, area))
        except InputError as error:
            misses.append(error)
    if not cropped:
        raise misses[0]
    return cropped


def open_together(entries: Sequence[SceneDescription | Scene]) -> list[Scene]:
    """Settle and open the descriptions of one run. A scene that is open stays as it is."""
    settled = iter(settle([entry for entry in entries if isinstance(entry, SceneDescription)]))
    return [entry if isinstance(entry, Scene) else open_scene(next(settled)) for entry in entries]


def crop_to_area(scene: Scene, area: StudyArea) -> Scene:
    """Crop a scene to the polygons of `area`, or raise an InputError if they miss it."""
    crop, mask = read_area(area, scene.grid)
    cropped = scene.crop(crop, mask).with_notes(*mask.notes)
    return replace(cropped, files=(*scene.files, *area_files(area)))
