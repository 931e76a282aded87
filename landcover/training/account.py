"""The account of the labels: which were used, which were left out, and why."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.core.names import counted
from landcover.core.places import TrainedPlaces
from landcover.core.scene import Scene
from landcover.training.labelled_tiles import LabelledTile, MeasuredTile, Overlap

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels, PlacedLabels


class LabelAccount(NamedTuple):
    """What became of the labels."""

    trained: tuple[TrainedPlaces, ...]  # the pixels that were used, for each labelled scene
    object_count: int  # of all the objects in the labelled tiles
    notes: list[str]
    warnings: list[str]


def account_for(
    labels: Labels,
    scenes: Sequence[Scene],
    placed: Sequence[PlacedLabels],
    tiles: Sequence[LabelledTile],
    measured: Sequence[MeasuredTile],
    overlaps: Sequence[Overlap],
) -> LabelAccount:
    """Sum up the use of the labels. `placed` has an entry for each scene."""
    notes = []
    if labels.places is not None:
        notes.append(_describe_use(labels.places.geom_type, tiles, measured, overlaps))
    small_polygons = max(on_scene.small for on_scene in placed)
    if small_polygons:
        polygons = counted(small_polygons, "polygon")
        notes.append(f"{polygons} smaller than a pixel took the pixel beneath.")

    warnings = []
    if overlaps:
        pixels = counted(sum(overlap.pixels for overlap in overlaps), "pixel")
        warnings.append(f"Skipped {pixels} where labels of different classes overlap.")
    trained = []
    for index, scene in enumerate(scenes):
        on_scene = [tile for tile in measured if tile.neighbourhood.scene == index]
        if on_scene:
            trained.append(TrainedPlaces.union(scene.grid, [tile.trained for tile in on_scene]))
        if not any(len(tile.usable_places) for tile in on_scene):
            warnings.append(
                f"No usable label falls on {scene.name}, so it takes no part in training."
            )
    object_count = sum(tile.object_count for tile in measured)
    return LabelAccount(tuple(trained), object_count, notes, warnings)


def _describe_use(
    geometry_types: Sequence[str],
    tiles: Sequence[LabelledTile],
    measured: Sequence[MeasuredTile],
    overlaps: Sequence[Overlap],
) -> str:
    """Say how many labels were used, as in "Used 28 of 34 polygons; 6 are on no-data or cloud."."""
    places_on_scene = [tile.places for tile in tiles]
    on_scene = _count_distinct(places_on_scene)
    with_covered = _count_distinct(places_on_scene + [overlap.places for overlap in overlaps])
    usable = _count_distinct([tile.usable_places for tile in measured])
    left_out = {
        "off the scene or study area": len(geometry_types) - with_covered,
        "on no-data or cloud": on_scene - usable,
        "under a label of another class": with_covered - on_scene,
    }
    reasons = [
        f"{count:,} {'is' if count == 1 else 'are'} {reason}"
        for reason, count in left_out.items()
        if count
    ]
    used = f"Used {usable:,} of {counted(len(geometry_types), _noun_for(geometry_types))}"
    if reasons:
        return f"{used}; {' and '.join(reasons)}."
    return f"{used}."


def _noun_for(geometry_types: Sequence[str]) -> str:
    """Return "point", "line" or "polygon", or "label" for a mix of them."""
    shapes = {name.removeprefix("Multi").removesuffix("String") for name in geometry_types}
    return shapes.pop().lower() if len(shapes) == 1 else "label"


def _count_distinct(arrays: Sequence[np.ndarray]) -> int:
    return len(np.unique(np.concatenate(arrays)))
