"""A user's mask: polygons of ground to leave out, or a raster of cloud."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Area, Pixels, Read, Scene, Status
from landcover.core.tiles import tiles_of
from landcover.errors import InputError, Option
from landcover.io.scenes.aligning import align, footprint, open_layer
from landcover.io.scenes.discovery.files import RASTER_ENDINGS
from landcover.io.study_area import AreaInMemory, StudyArea, area_files, polygon_mask

_FMASK = {2: Status.SHADOW, 4: Status.CLOUD}  # 0 is land, 1 water, 3 snow and 255 not observed
_FMASK_CLASSES = {0, 1, 2, 3, 4, 255}


class CloudMask(NamedTuple):
    statuses: Scene  # one band, whose values are those of Status


def open_mask(source: StudyArea | Scene | CloudMask) -> StudyArea | CloudMask:
    """A raster is read through once, since only all its values together tell what a 1 means."""
    if isinstance(source, AreaInMemory | CloudMask):
        return source
    if isinstance(source, Path) and source.suffix.lower() not in RASTER_ENDINGS:
        return source
    layer = open_layer(source, "mask") if isinstance(source, Path) else source
    found = _values_of(layer)
    if not found <= _FMASK_CLASSES:
        raise InputError(
            f"The mask {layer.name} holds the value {max(found - _FMASK_CLASSES):g}. {Option('mask')} takes 1 for "
            "cloud and 0 for clear, or Fmask's classes: 0 land, 1 water, 2 shadow, 3 snow and 4 cloud. Recode it."
        )
    meanings, notes = _FMASK, []
    if not found & {2, 3, 4}:
        if re.search(r"(?<![a-z])c?fmask", layer.name.lower()):
            notes = [
                f"The mask {layer.name} marks no cloud: by its name it holds Fmask's classes, where 1 is water."
            ]
        else:
            meanings = {1 if 1 in found else 255: Status.CLOUD}
    statuses = np.zeros(256, np.float32)
    statuses[list(meanings)] = list(meanings.values())
    return CloudMask(
        replace(layer, read=partial(_read_statuses, layer.read, statuses), notes=tuple(notes))
    )


def apply_mask(scene: Scene, mask: StudyArea | CloudMask) -> Scene:
    """Under a raster's marks the scene is cloud or shadow. Under polygons it is left out of its study area."""
    if isinstance(mask, CloudMask):
        marks = align(mask.statuses, scene.grid, nearest=True)
        name, files, meets = (
            marks.name,
            list(marks.files),
            not footprint(mask.statuses.grid, scene.grid).empty,
        )
        scene = scene.wrap(lambda read: partial(_read_clouded, marks.read, read)).with_notes(
            *marks.notes
        )
    else:
        name, files, covers = mask.name, area_files(mask), polygon_mask(mask, scene.grid)
        meets = covers is not None
        if covers:
            scene = scene.wrap(lambda read: partial(_read_without, covers, read))
            scene = replace(scene, area=partial(_outside, covers, scene.area))
    if not meets:
        scene = scene.with_notes(
            f"The mask {name} does not reach the scene, so it leaves nothing out."
        )
    return replace(scene, files=(*scene.files, *files))


def _values_of(layer: Scene) -> set[float]:
    """Enough of its values to tell its coding."""
    found: set[float] = set()
    for tile in tiles_of(layer.grid.window):
        values = layer.read(tile).values.ravel()
        found.update(np.unique(values[np.diff(values, prepend=np.float32(np.nan)) != 0]).tolist())
        if found - {0, 1, 255}:
            break
    return found


def _read_statuses(read: Read, statuses: np.ndarray, window: Window) -> Pixels:
    pixels = read(window)
    return pixels._replace(values=statuses.take(pixels.values.astype(np.int32), mode="clip"))


def _read_clouded(mask: Read, read: Read, window: Window) -> Pixels:
    pixels, marks = read(window), mask(window).values[0].astype(np.uint8)
    return _hide(pixels, pixels.valid & (marks > 0), marks)


def _read_without(covers: Area, read: Read, window: Window) -> Pixels:
    return _hide(read(window), covers(window), np.uint8(Status.LEFT_OUT))


def _hide(pixels: Pixels, hidden: np.ndarray, status: np.ndarray | np.uint8) -> Pixels:
    if not hidden.any():
        return pixels
    return Pixels(
        np.where(hidden, np.float32(0), pixels.values), np.where(hidden, status, pixels.status)
    )


def _outside(covers: Area, area: Area | None, window: Window) -> np.ndarray:
    return ~covers(window) & area(window) if area else ~covers(window)
