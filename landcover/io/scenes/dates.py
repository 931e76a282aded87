"""Opening the DATES of a command as a series: masked scenes on one grid, in the order of time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from landcover.config.sections import SceneSettings
from landcover.core.grid import Grid, Window
from landcover.core.names import counted, listed
from landcover.core.progress import track
from landcover.core.scene import Pixels, Read, Scene, Status
from landcover.core.tiles import stream
from landcover.errors import ConfigError, InputError, Message, Option
from landcover.io.scenes import harmonising
from landcover.io.scenes.aligning import align, footprint, shows_any
from landcover.io.scenes.bands import NO_QUALITY_BAND
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.dated_scenes import Candidates, describe_dates, list_candidates
from landcover.io.scenes.discovery.files import is_composite
from landcover.io.scenes.joining import with_layer
from landcover.io.scenes.layers import open_extra
from landcover.io.scenes.masking import apply_masks, under_cloud, without_quality_note
from landcover.io.scenes.opening import crop_to_area
from landcover.io.scenes.passed_over import PassedOver
from landcover.io.scenes.reading.local_copies import with_local_copies
from landcover.io.scenes.reading.scenes import open_scene
from landcover.io.scenes.supplements import Supplements
from landcover.io.scenes.user_mask import Mask, SceneLabel, as_fellows, common_masks, masks_of_date
from landcover.io.study_area import StudyArea
from landcover.series.compositing.blocks import sample_windows
from landcover.series.period import ANY_TIME, Period
from landcover.series.series import Series


def find_dates(
    inputs: Sequence[Any], settings: SceneSettings, supplements: Supplements, period: Period
) -> Candidates:
    """List the scenes in `inputs`, which are locations and xarray objects, and open none."""
    masks = [mask.source for mask in supplements.masks if isinstance(mask.source, Path)]
    return list_candidates(inputs, settings, period, masks)


def open_dates(
    inputs: Sequence[Any] | Candidates,
    settings: SceneSettings,
    supplements: Supplements,
    area: StudyArea | None = None,
    period: Period = ANY_TIME,
    workers: int | None = None,
    fetch: bool = True,
) -> Series:
    """Open the dates of `period` as a series. What is needed of remote scenes is fetched now.

    The scenes of one day become one date. The first date holds the study area and the notes of all,
    which name each scene that was passed over. A caller that reads only some of the ground sets
    `fetch=False`, and remote scenes are then read as they are needed.
    """
    if supplements.dates or supplements.donors:
        raise ConfigError(
            f"A series fills its own gaps, so it takes neither {Option('with_')} nor "
            f"{Option('fill_from')}. Give those scenes among its dates."
        )
    if not isinstance(inputs, Candidates):
        inputs = find_dates(inputs, settings, supplements, period)
    passed_over = PassedOver()
    described = describe_dates(inputs.scenes, period, passed_over)
    masks_beside = [Mask(path, is_from_folder=True) for path in dict.fromkeys(inputs.masks)]
    masks = (*supplements.masks, *as_fellows(masks_beside))
    common = _masks_of_all_dates(masks, described, inputs)
    whole_period = _closed(period, described)

    frame = _frame(described, area)
    frame = apply_masks(frame, [mask for mask in common if not mask.is_raster], cloud_values=None)
    described = _within(frame, described, passed_over)
    described, band_notes = harmonising.with_common_bands(described, passed_over)
    if fetch:
        described = _fetched(described, frame.grid, passed_over)
    described, unit_notes = harmonising.with_common_units(described)
    chunk = harmonising.usual_chunk(described, frame.grid)

    def open_masked(description: SceneDescription) -> Scene | InputError | None:
        scene = open_scene(description)
        own_masks = masks_of_date(masks, SceneLabel.of(scene))
        own_masks += [mask for mask in common if mask.is_raster]
        try:
            scene = _masked(scene, own_masks, settings, has_masks=len(masks) > len(common))
            aligned = align(scene, frame.grid)
            return aligned if _shows_ground(aligned, scene.grid, frame) else None
        except InputError as error:
            if any(isinstance(part, Option) for part in error.message.parts):
                raise  # a doubt that the user must settle, and no broken file
            return error

    scenes = []
    opened = track(stream(open_masked, described, workers), "Checking the dates", len(described))
    readable = 0
    for description, outcome in zip(described, opened, strict=True):
        if isinstance(outcome, InputError):
            passed_over.add_broken(description.name, outcome)
            continue
        readable += 1
        if outcome:
            scenes.append(outcome)
        else:
            passed_over.add("all cloud or no-data", description.name)
    passed_over.check(readable)
    if not scenes:
        where = " in the study area" if frame.area else ""
        raise InputError(
            f"Every date {whole_period} is all cloud or no-data{where}: "
            f"{listed([scene.name for scene in described])}. "
            "Give a longer period, or check the masks."
        )

    first, *others = _one_for_each_day(scenes)
    notes = [*_shared_notes(scenes), *band_notes, *unit_notes, *frame.notes, *passed_over.notes()]
    files = [*frame.files, *(file for scene in scenes for file in scene.files)]
    # No output may replace an unused date, but it may replace an earlier composite among them.
    unused = sorted(set(inputs.files) - set(files))
    files += [path for path in unused if path.is_file() and not is_composite(path)]
    first = replace(first, area=frame.area, notes=tuple(notes), files=tuple(dict.fromkeys(files)))
    series = Series((first, *others), period=whole_period, chunk=chunk)
    for name, layer in supplements.layers.items():
        series = with_layer(series, open_extra(name, layer), one_of_many=False)
    return series


def _closed(period: Period, described: Sequence[SceneDescription]) -> Period:
    """Close an open end of the period at the first or the last date."""
    first = described[0].metadata
    last = described[-1].metadata
    start = first.period[0] if first.period else first.date
    end = last.period[1] if last.period else last.date
    return Period.parse(period.start or start, period.end or end)


def _masks_of_all_dates(
    masks: Sequence[Mask], described: Sequence[SceneDescription], inputs: Candidates
) -> list[Mask]:
    """Return the masks that have no date. One of a date that is not in use is not among them."""
    labels = [SceneLabel(scene.name, scene.metadata.date) for scene in described]
    labels += [SceneLabel(scene.name, None) for scene in inputs.scenes]
    common = [mask for mask in common_masks(masks, labels, main_scenes=0) if not mask.has_date]
    rasters = [mask for mask in common if mask.is_raster]
    if len(rasters) > 1 and len(rasters) >= len(described):
        raise InputError(
            f"The masks have no dates in their names, like {rasters[0].source.name}, so each would "
            "hide its cloud on every date. Put each scene's date in the name of its mask."
        )
    return common


def _frame(described: Sequence[SceneDescription], area: StudyArea | None) -> Scene:
    """Return a scene with no bands, which has the grid and the study area of the series."""
    frame = Scene("the series", harmonising.common_grid(described), (), partial(Pixels.blank, 0))
    if area is not None:
        frame = crop_to_area(frame, area)
    harmonising.check_grid_size(frame.grid)
    return frame


def _within(
    frame: Scene, described: Sequence[SceneDescription], passed_over: PassedOver
) -> list[SceneDescription]:
    grids = {scene.grid for scene in described}
    missing = {grid for grid in grids if footprint(frame.grid, grid).empty}
    outside = [scene.name for scene in described if scene.grid in missing]
    if len(outside) == len(described):
        raise InputError(f"No scene reaches the study area: {listed(outside)}. Check both.")
    passed_over.add("outside the study area", *outside)
    return [scene for scene in described if scene.grid not in missing]


def _fetched(
    described: Sequence[SceneDescription], grid: Grid, passed_over: PassedOver
) -> list[SceneDescription]:
    scene_grids = {scene.grid for scene in described}
    windows = {scene_grid: footprint(grid, scene_grid) for scene_grid in scene_grids}
    outcomes = with_local_copies(described, [windows[scene.grid] for scene in described])
    fetched = []
    for scene, outcome in zip(described, outcomes, strict=True):
        if isinstance(outcome, InputError):
            passed_over.add_broken(scene.name, outcome)
        else:
            fetched.append(outcome)
    passed_over.check(len(fetched))
    return fetched


def _masked(scene: Scene, masks: Sequence[Mask], settings: SceneSettings, has_masks: bool) -> Scene:
    """Apply a date's masks. Their notes name no file, so that the dates can share them."""
    if has_masks and not masks and NO_QUALITY_BAND in scene.notes:
        note = "No mask has this date, so cloud and shadow are not masked."
        scene = scene.with_notes(note)
    for mask in masks:
        statuses = mask.statuses(settings.cloud_values)
        masked = under_cloud(scene, statuses)
        added = masked.notes[len(scene.notes) :]
        general = [note.replace(f"The mask {statuses.name} ", "The mask ") for note in added]
        scene = replace(masked, notes=(*scene.notes, *general))
    return without_quality_note(scene) if has_masks or masks else scene


def _shows_ground(aligned: Scene, source: Grid, frame: Scene) -> bool:
    """Tell whether a date is valid anywhere. A small window settles that for most dates."""
    for window in sample_windows(frame):
        if (aligned.read(window).valid & frame.inside(window)).any():
            return True
    return shows_any(aligned, source, frame)


def _shared_notes(scenes: Sequence[Scene]) -> list[str]:
    """Return each note once. One that holds for only some scenes names them."""
    names_by_note = defaultdict(list)
    for scene in scenes:
        for note in dict.fromkeys(scene.notes):
            names_by_note[note].append(scene.name)
    notes = []
    for note, names in names_by_note.items():
        if len(names) < len(scenes):
            note = Message(f"For {counted(len(names), 'scene')} ({listed(names, 3)}): ", note)
        notes.append(note)
    return notes


def _one_for_each_day(scenes: Sequence[Scene]) -> list[Scene]:
    by_day = defaultdict(list)
    for scene in scenes:
        by_day[scene.metadata.date].append(scene)
    dates = []
    for first, *others in by_day.values():
        if others:
            reads = tuple(scene.read for scene in (first, *others))
            files = (*first.files, *(file for scene in others for file in scene.files))
            sensors = {scene.metadata.sensor for scene in (first, *others)}
            metadata = first.metadata.without_scaling()
            metadata = replace(metadata, sensor=metadata.sensor if len(sensors) == 1 else None)
            first = replace(first, read=partial(_read_day, reads), files=files, metadata=metadata)
        dates.append(first)
    return dates


def _read_day(reads: Sequence[Read], window: Window) -> Pixels:
    """Read the scenes of one day. Where they overlap, the first with a clear view gives it."""
    day = reads[0](window)
    for read in reads[1:]:
        is_open = ~day.valid
        if not is_open.any():
            break
        pixels = read(window)
        is_taken = is_open & (pixels.status != np.uint8(Status.FILL))
        if is_taken.any():
            np.copyto(day.values, pixels.values, where=is_taken)
            np.copyto(day.status, pixels.status, where=is_taken)
    return day
