"""The history of a tile: which of its pixels changed on which date, and their classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from landcover.changes.comparisons import Comparisons
from landcover.changes.detection import Detector, margin_of
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.scene import Scene
from landcover.io.maps.class_map import ClassMap

if TYPE_CHECKING:
    from landcover.changes.classes import DateClassifiers


@dataclass(frozen=True, eq=False)
class History:
    """One tile through all dates. A step leads from one date to the next.

    Attributes:
        mapped: (rows, cols), True on the study area's ground that two dates or more show, and in
            the stripes within it.
        seen: (dates, rows, cols), False where a date lacks a pixel and is bridged.
        changes: (steps, rows, cols), True where a step changes a mapped pixel.
        uncertain: (steps, rows, cols), True where a change might belong to another step.
        changed: (rows, cols), True where any step changes a pixel.
        classes: (dates, rows, cols) legend indices, -1 where not mapped; None without classes.
        strength: (rows, cols), the greatest of all steps; None for class maps.
        departed: (rows, cols), True where the spectrum changed, even if the class did not.
    """

    window: Window
    mapped: np.ndarray
    seen: np.ndarray
    changes: np.ndarray
    uncertain: np.ndarray
    changed: np.ndarray
    classes: np.ndarray | None = None
    strength: np.ndarray | None = None
    departed: np.ndarray | None = None

    def first_change(self) -> np.ndarray:
        """Return the index of the date that first shows a change: 0 if none, -1 if not mapped."""
        dates = self.mapped.astype(np.int16) - 1
        for step in reversed(range(len(self.changes))):
            np.putmask(dates, self.changes[step], step + 1)
        return dates


def history_of_scenes(
    scenes: Sequence[Scene],
    comparisons: Comparisons,
    classifiers: DateClassifiers | None,
    tile: Window,
) -> History:
    """Read a tile of each date once, and find its changes. With `classifiers`, map it too."""
    around = tile.pad(margin_of(comparisons))
    core = tile.within(around)
    patches = [Patch.read(scene, around) for scene in scenes]
    steps = list(Detector(comparisons, patches).steps())

    seen = np.array([patch.valid[core] for patch in patches])
    is_compared = np.any([step.compared[core] for step in steps], axis=0)
    mapped = is_compared & scenes[0].inside(tile)
    changes = np.array([step.changed[core] for step in steps]) & mapped
    departed = changes.any(axis=0)
    uncertain = ~(seen[:-1] & seen[1:])
    strengths = np.array([step.strength[core] for step in steps])
    classes = None
    if classifiers:
        classes = classifiers.classify(tile, around, patches, steps, mapped)
        mapped = classes[0] >= 0
        uncertain |= classifiers.labels.correct(classes, strengths, tile)
        changes = classes[1:] != classes[:-1]
    return History(
        tile,
        mapped,
        seen,
        changes,
        uncertain & changes,
        changes.any(axis=0),
        classes,
        strength=strengths.max(axis=0),
        departed=departed,
    )


def history_of_maps(maps: Sequence[ClassMap], tile: Window) -> History:
    """Read a tile of class maps that share a grid and a legend.

    A date that lacks a pixel takes the class of the date before, or else of the date after.
    """
    classes = np.array([class_map.read(tile) for class_map in maps])
    seen = classes >= 0
    mapped = (seen.sum(axis=0) > 1) & maps[0].inside(tile)
    for date in range(1, len(maps)):
        np.copyto(classes[date], classes[date - 1], where=~seen[date])
    for date in reversed(range(len(maps) - 1)):
        np.copyto(classes[date], classes[date + 1], where=classes[date] < 0)
    np.copyto(classes, -1, where=~mapped)
    changes = classes[1:] != classes[:-1]
    return History(tile, mapped, seen, changes, changes & ~seen[:-1], changes.any(axis=0), classes)
