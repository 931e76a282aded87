"""Reading a user's raster of cloud: which of its values mean cloud, and which shadow."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene, Status
from landcover.core.tiles import tiles_of
from landcover.errors import InputError, Option
from landcover.io.maps.class_names import names_in_file
from landcover.io.rasters import open_raster
from landcover.io.scenes.layers import open_layer

# In Fmask's classes, 0 is land, 1 water, 3 snow and 255 not observed.
_FMASK_SHADOW = 2
_FMASK_CLOUD = 4
_FMASK_CLASSES = {0, 1, 2, 3, 4, 255}
_FMASK = {_FMASK_SHADOW: Status.SHADOW, _FMASK_CLOUD: Status.CLOUD}
_SAYS_FMASK = re.compile(r"(?<![a-z])c?fmask")
_SAYS_CLEAR = re.compile(
    r"(?<![a-z])(clear|valid|usable|(not?|non)[ _-]?clouds?y?|cloud[ _-]?(free|less))(?![a-z])"
)
_VALUES_LISTED = 12


class _Coding(NamedTuple):
    hidden: Mapping[int, Status]  # the values that hide the ground, and what each one means
    note: str | None = None  # says what was chosen, unless that is evident


def open_cloud_mask(
    raster: Path | Scene, cloud_values: Collection[int] | None, fellows: Sequence[Path]
) -> Scene:
    """Open a mask as a scene whose one band holds the `Status` that it gives each pixel.

    The values that mean cloud are `cloud_values` if the user gave them, or else those that the
    file's class names call so. Failing both, the mask's values must leave no doubt, or those
    of its `fellows`, which are the other masks of the run.
    """
    mask = raster if isinstance(raster, Scene) else open_layer(raster, "mask")
    if cloud_values:
        coding = _Coding(dict.fromkeys(cloud_values, Status.CLOUD))
    elif isinstance(raster, Scene):
        coding = _coding_by_values(mask, mask.name, fellows)
    else:
        with open_raster(raster) as dataset:
            class_names = names_in_file(dataset, raster).names
            title = f"{mask.name} {dataset.descriptions[0] or ''}"
        coding = _coding_by_names(mask, class_names) or _coding_by_values(mask, title, fellows)

    notes = (coding.note,) if coding.note else ()
    return replace(mask, read=partial(_read_statuses, mask.read, coding.hidden), notes=notes)


def _coding_by_names(mask: Scene, class_names: Mapping[int, str]) -> _Coding | None:
    hidden = {}
    for value, name in class_names.items():
        name = name.lower()
        if _SAYS_CLEAR.search(name):
            continue
        if "shadow" in name:
            hidden[value] = Status.SHADOW
        elif "cloud" in name or "cirrus" in name:
            hidden[value] = Status.CLOUD
    if not hidden:
        return None
    classes = ", ".join(f"{value} ({class_names[value]})" for value in hidden)
    return _Coding(hidden, f"The mask {mask.name} names its classes. These are hidden: {classes}.")


def _coding_by_values(mask: Scene, title: str, fellows: Sequence[Path]) -> _Coding:
    """`title` is what the mask calls itself: its file's name and its band's description."""
    says_fmask = bool(_SAYS_FMASK.search(title.lower()))
    values = _distinct_values(mask, says_fmask)
    marks = values - {0, 255}

    hides_every_mark = bool(marks) and marks <= _FMASK.keys()
    is_fmask = says_fmask and values <= _FMASK_CLASSES
    if is_fmask and _FMASK_CLOUD not in marks:  # A clear date does not show the classes itself.
        is_fmask = any(map(_has_fmask_cloud, fellows))
    if hides_every_mark or is_fmask:
        note = f"The mask {mask.name} is read as Fmask's classes: 2 is shadow and 4 is cloud."
        return _Coding(_FMASK, note)
    if says_fmask and marks == {1}:
        raise InputError(
            f"The mask {mask.name} is called Fmask, in whose classes 1 is water, but it marks "
            f"only 1, as a mask of cloud does. Give {Option('scene.cloud_values', '1')} if 1 is "
            f"cloud, or {Option('scene.cloud_values', '2,4')} if it is water."
        )
    if not _SAYS_CLEAR.search(title.lower()):
        if marks == {1}:
            return _Coding({1: Status.CLOUD})
        if not marks:
            return _Coding({255: Status.CLOUD})

    listed = ", ".join(f"{value:g}" for value in sorted(values)[:_VALUES_LISTED])
    if len(values) > _VALUES_LISTED:
        listed += " and more"
    raise InputError(
        f"The mask {mask.name} holds the values {listed}, and does not say which of them are "
        f"cloud or shadow. List those as in {Option('scene.cloud_values', '2,4')}, which is right "
        "for Fmask's classes."
    )


def _has_fmask_cloud(path: Path) -> bool:
    """Tell whether a file is called Fmask, and holds cloud in Fmask's classes."""
    if not _SAYS_FMASK.search(path.name.lower()):
        return False
    try:
        values = _distinct_values(open_layer(path, "mask"), says_fmask=True)
    except InputError:  # which is reported with that file's own date
        return False
    return _FMASK_CLOUD in values and values <= _FMASK_CLASSES


def _distinct_values(mask: Scene, says_fmask: bool) -> set[float]:
    """Read the mask until its values settle its coding, or show that they cannot."""
    distinct: set[float] = set()
    for tile in tiles_of(mask.grid.window):
        values = mask.read(tile).values.ravel()
        distinct.update(_distinct(values))
        if distinct - _FMASK_CLASSES or (says_fmask and _FMASK_CLOUD in distinct):
            break
    return distinct


def _distinct(values: np.ndarray) -> list[float]:
    """Do `np.unique`, but with no sort for a mask of only two values."""
    lowest = float(values.min())
    highest = float(values.max())
    if ((values == lowest) | (values == highest)).all():
        return [lowest, highest]
    run_starts = np.diff(values, prepend=np.float32(np.nan)) != 0
    return np.unique(values[run_starts]).tolist()


def _read_statuses(read: Read, hidden: Mapping[int, Status], window: Window) -> Pixels:
    pixels = read(window)
    statuses = np.zeros(pixels.values.shape, np.uint8)
    for value, status in hidden.items():
        is_marked = pixels.values == value
        if value == 0:  # which is also what no-data is read as
            is_marked &= pixels.valid
        statuses |= is_marked * np.uint8(status)
    pixels.values[:] = statuses
    return pixels
