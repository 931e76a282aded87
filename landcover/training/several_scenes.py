"""Bringing several training scenes to one set of bands and, where they overlap, to one spectrum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from landcover.core.names import listed
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Scene, no_valid_pixels
from landcover.errors import Message, ModelError, Option, TrainingError
from landcover.matching.region import SceneMatch, match_scenes
from landcover.matching.scene_match import DateMatch, matched_scene
from landcover.model.conversion import check_values, without_needless_scaling
from landcover.model.signature import Signature
from landcover.model.training_scene import TrainingScene
from landcover.series.stacking import without_empty_dates

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels

_PIXELS_SAMPLED = 4096


def training_order(scenes: Sequence[Scene], labels: Labels) -> list[int]:
    """Return the indexes of the scenes in an order that does not depend on the given one.

    The others are matched to the first, so that is the scene with the most labels.
    """
    if len(scenes) == 1:
        return [0]

    def rank(index: int) -> tuple:
        scene = scenes[index]
        values = PixelSample.of(scene, count=16, across=2).values
        return (
            not len(values),
            # Scaled values can become plain numbers again, but not the other way round.
            scene.metadata.units is not None,
            -len(labels.on(scene.grid).boxes),
            scene.metadata.date or "unknown",  # which sorts after any day
            tuple(scene.grid.bounds),
            values.sum(),
        )

    return sorted(range(len(scenes)), key=rank)


def bring_together(scenes: Sequence[Scene], match: bool, workers: int | None) -> list[Scene]:
    """Give the scenes their common bands, and match those that overlap. Stacks stay incomplete.

    A scene that is not linked to the first is learned as it is, so it must have the first's units
    and processing level. Scenes that overlap it are then matched to it.
    """
    if len(scenes) == 1:
        return list(scenes)
    scenes = _with_common_bands(without_empty_dates(scenes))
    first = scenes[0]
    sample = PixelSample.of(first, _PIXELS_SAMPLED)
    if not len(sample.values):
        raise no_valid_pixels(first)
    signature = Signature.of(first, sample.values)
    record = TrainingScene.of(first, sample)
    scenes = [first, *(without_needless_scaling(scene, signature) for scene in scenes[1:])]

    done: dict[int, Scene] = {}
    poor: dict[int, str] = {}
    waiting = list(range(len(scenes)))
    while waiting:
        group = [scenes[index] for index in waiting]
        start = waiting[0]
        done[start] = group[0]
        if start > 0:
            done[start] = _checked_against(first, group[0], signature, record)
        if not match:
            waiting = waiting[1:]
            continue
        if start > 0:
            sample = PixelSample.of(group[0], _PIXELS_SAMPLED)
            if not len(sample.values):
                waiting = waiting[1:]
                continue
            reason = poor.get(start, f"no overlap links it to {first.name}")
            done[start] = done[start].with_notes(
                f"{group[0].name} is learned as it is, with no match, since {reason}."
            )
        results = match_scenes(group, sample.values, workers)
        for index, result in zip(waiting[1:], results[1:], strict=True):
            if result.is_linked:
                matched = _apply(scenes[index], result, group)
                done[index] = matched.with_metadata(units=signature.units)
            elif result.poor:
                poor[index] = result.poor
        waiting = [index for index in waiting if index not in done]
    return [done[index] for index in range(len(scenes))]


def _checked_against(
    first: Scene, scene: Scene, signature: Signature, record: TrainingScene
) -> Scene:
    """Return a scene that has no match, or refuse it if its values are unlike the first's."""
    try:
        return check_values(scene, signature, [record])
    except ModelError as error:
        advice = f" If the scenes are dates of one place, {Option('seasons')} makes them a series."
        raise ModelError(
            Message(f"Training starts from {first.name}. ", error.message, advice)
        ) from error


def _with_common_bands(scenes: Sequence[Scene]) -> list[Scene]:
    """Keep the bands that all scenes have. Stacks must all have the same dates and layers."""
    all_bands = dict.fromkeys(band for scene in scenes for band in scene.bands)
    common = [band for band in all_bands if all(band in scene.bands for scene in scenes)]
    for part in (part for scene in scenes for part in scene.parts):
        for scene in scenes:
            if not set(part.bands) & set(scene.bands):
                raise TrainingError(
                    f"{scene.name} lacks {listed(part.bands)}. "
                    "Train on scenes that have the same dates and layers."
                )
    selected = [scene.select(common) for scene in scenes]
    left_out = [band for band in all_bands if band not in common]
    if left_out:
        selected[0] = selected[0].with_notes(
            f"Some scenes lack {listed(left_out)}, so the model uses only {listed(common)}."
        )
    return selected


def _apply(scene: Scene, result: SceneMatch, group: Sequence[Scene]) -> Scene:
    """Read the scene through its matches, with notes that name it."""
    neighbours = " and ".join(group[int(image)].name for image in result.through)
    matches = [
        DateMatch(spectral, neighbours, result.correlation or 1, date)
        for date, spectral in result.matches.items()
    ]
    matched = matched_scene(scene, matches)
    notes = [Message(f"{scene.name}: ", note) for note in matched.notes[len(scene.notes) :]]
    return replace(matched, notes=(*scene.notes, *notes))
