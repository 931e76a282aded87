"""Applying a user's masks to a scene."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Area, Pixels, Read, Scene, Status
from landcover.io.scenes.aligning import align, footprint
from landcover.io.scenes.bands import NO_QUALITY_BAND
from landcover.io.scenes.reading.cloud_and_fill import zero_out
from landcover.io.scenes.user_mask import Mask, SceneLabel
from landcover.io.study_area import StudyArea, area_files, polygon_mask


def apply_masks(scene: Scene, masks: Sequence[Mask], cloud_values: Collection[int] | None) -> Scene:
    """Return `scene` with cloud or shadow under each raster, and with each polygon left out."""
    for mask in masks:
        if mask.has_date or mask.goes_with(SceneLabel.of(scene)):
            scene = scene.with_notes(f"The mask {mask.source.name} is used for {scene.name}.")
        if mask.is_raster:
            scene = under_cloud(scene, mask.statuses(cloud_values))
        else:
            assert not isinstance(mask.source, Scene)
            scene = _without_polygons(scene, mask.source)
    return without_quality_note(scene) if masks else scene


def without_quality_note(scene: Scene) -> Scene:
    """Drop the note that cloud is not masked, which no longer holds once there are masks."""
    return replace(scene, notes=tuple(note for note in scene.notes if note != NO_QUALITY_BAND))


def under_cloud(scene: Scene, statuses: Scene) -> Scene:
    """Return `scene` with the cloud and shadow of a mask that `Mask.statuses` has opened."""
    aligned = align(statuses, scene.grid, nearest=True)
    scene = scene.wrap(lambda read: partial(_read_clouded, aligned.read, read))
    scene = replace(scene, files=(*scene.files, *statuses.files)).with_notes(*statuses.notes)
    if footprint(statuses.grid, scene.grid).empty:
        return scene.with_notes(_misses(statuses.name))
    return scene


def _without_polygons(scene: Scene, polygons: StudyArea) -> Scene:
    covers = polygon_mask(polygons, scene.grid)
    scene = replace(scene, files=(*scene.files, *area_files(polygons)))
    if covers is None:
        return scene.with_notes(_misses(polygons.name))
    scene = scene.wrap(lambda read: partial(_read_without, covers, read)).with_notes(*covers.notes)
    return replace(scene, area=partial(_outside, covers, scene.area))


def _misses(mask_name: str) -> str:
    return f"The mask {mask_name} does not reach the scene, so it leaves nothing out."


def _read_clouded(read_statuses: Read, read: Read, window: Window) -> Pixels:
    pixels = read(window)
    statuses = read_statuses(window).values[0].astype(np.uint8)
    return _hide(pixels, pixels.valid & (statuses > 0), statuses)


def _read_without(covers: Area, read: Read, window: Window) -> Pixels:
    return _hide(read(window), covers(window), np.uint8(Status.LEFT_OUT))


def _hide(pixels: Pixels, hidden: np.ndarray, status: np.ndarray | np.uint8) -> Pixels:
    if not hidden.any():
        return pixels
    zero_out(pixels.values, hidden)
    return Pixels(pixels.values, pixels.status * ~hidden + status * hidden)


def _outside(covers: Area, area: Area | None, window: Window) -> np.ndarray:
    outside = ~covers(window)
    return outside & area(window) if area else outside
