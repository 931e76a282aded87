"""`change`: from scenes or class maps of two dates or more to the maps of what changed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.changes.comparisons import Comparisons
from landcover.changes.dates import Date, name_dates, order_warnings
from landcover.changes.history import history_of_maps, history_of_scenes
from landcover.changes.map_series import MapSeries
from landcover.changes.timeline import Timeline
from landcover.config import Config
from landcover.core.legend import Legend
from landcover.core.names import listed
from landcover.core.scene import Scene
from landcover.core.tiles import tiles_of
from landcover.errors import TrainingError
from landcover.io.maps.background import certain_classes, settle_classes
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.io.maps.companions import Companions
from landcover.io.maps.reading import open_map
from landcover.io.maps.recoding import INHERITED_WARNINGS, training_warnings
from landcover.io.qgis import project
from landcover.io.scenes.reading.chunks import release_memory
from landcover.report.previews import Previews, map_picture, preview_step
from landcover.workflows.change_outputs import DATES_IN_PROVENANCE, Outputs
from landcover.workflows.change_result import Change
from landcover.workflows.change_writing import (
    ChangeSource,
    LayerSink,
    classes_on,
    map_layer,
    write_change_report,
    write_maps,
    write_project,
)

if TYPE_CHECKING:
    from landcover.changes.classes import DateClassifiers
    from landcover.io.labels.reading import Labels
    from landcover.workflows.train import Training

_ERRORS_ADD_UP = (
    "The errors of the {maps} add up: wherever one is wrong, the ground may pass for changed, and "
    "that often outweighs the real change. Give the scenes and labels instead, or measure this map "
    "with `landcover sample`."
)
_MUCH_CHANGE = 0.3  # of the mapped ground, in one step
# With more dates than these, pictures and tiles get smaller, so that memory does not grow.
_FULL_PICTURES = 4
_FULL_TILES = 16


def compare_scenes(
    scenes: Sequence[Scene], labels: Labels | None, outputs: Outputs, config: Config
) -> Change:
    """Map where and when the scenes changed. With `labels`, also map from what to what."""
    dates = name_dates([scene.name for scene in scenes], [scene.metadata.date for scene in scenes])
    outputs = outputs.of_run(dates, has_scenes=True, has_classes=labels is not None)
    inputs = [file for part in (*scenes, labels) if part for file in part.files]
    with outputs.staging(inputs) as staged:
        timeline = Timeline.of(scenes)
        comparisons = Comparisons(timeline.comparable, config)
        first = timeline.scenes[0]
        info = MapInfo(first.grid, Legend(()), provenance=_provenance(dates, outputs))
        notes = [note for scene in timeline.scenes for note in scene.notes]
        warnings = [*order_warnings(dates), *_unused_date_warnings(dates, comparisons)]
        training = None
        classifiers = None
        date_infos = []
        if labels is not None:
            training, classifiers = _train(timeline, dates, labels, comparisons, config)
            trained = (*training.model.trained, *classifiers.labels.corrected_pixels(first.grid))
            info = replace(info, legend=training.model.legend, trained=trained)
            date_infos = _date_infos(info, dates, training)
            notes += [*classifiers.labels.notes, *training.notes]
            warnings += [*classifiers.labels.warnings, *training.warnings]
            warnings += _unlearned_warnings(dates, classifiers)
        release_memory()

        # The pictures are gathered from the same reading as the changes.
        step = preview_step(first.grid, math.sqrt(min(_FULL_PICTURES / len(dates), 1)))
        previews = [Previews(scene, step) for scene in timeline.comparable]
        watched = [preview.watched_scene for preview in previews]
        map_previews = [
            LayerSink(previews[index], partial(classes_on, index))
            for index in range(len(date_infos))
        ]
        tile_size = int(config.map.tile_size * math.sqrt(min(_FULL_TILES / len(dates), 1)))
        source = ChangeSource(
            dates,
            timeline.shifts,
            info,
            first.area,
            windows=tiles_of(first.grid.window, tile_size),
            read=partial(history_of_scenes, watched, comparisons, classifiers),
            date_infos=date_infos,
        )
        result = write_maps(source, staged, config.workers, map_previews)
        release_memory()
        result = replace(
            result,
            training=training,
            notes=list(dict.fromkeys(notes)),
            warnings=[*_shift_warnings(result), *warnings, *_much_change_warnings(result)],
            written=outputs.by_kind(),
        )
        if outputs.qgis:
            layers = _date_layers(dates, timeline.comparable, staged, config)
            write_project(result, layers, staged, outputs)
        if outputs.has_report:
            scene_pictures = [
                preview.scene_picture(f"Scene {date.key}")
                for date, preview in zip(dates, previews, strict=True)
            ]
            date_pictures = [
                previews[index].map_picture(info.legend)._replace(title=f"Map {dates[index].key}")
                for index in range(len(date_infos))
            ]
            write_change_report(result, scene_pictures, date_pictures, staged)
    return result


def compare_maps(maps: Sequence[ClassMap], outputs: Outputs, config: Config) -> Change:
    """Cross-tabulate class maps, and map the transitions between them."""
    dates = name_dates([Path(class_map.name).name for class_map in maps], [None] * len(maps))
    outputs = outputs.of_run(dates, has_scenes=False, has_classes=True)
    with outputs.staging([file for class_map in maps for file in class_map.files]) as staged:
        settled: list[ClassMap] = []
        notes = []
        for index, class_map in enumerate(maps):
            # A 0 that is plainly a class on one date is a class on the next too.
            other = settled[-1] if settled else maps[index + 1]
            class_map, map_notes = settle_classes(class_map, config.legend, certain_classes(other))
            settled.append(class_map)
            notes += map_notes
        series = MapSeries.of(settled)
        first = series.maps[0]
        trained = tuple(places for class_map in series.maps for places in class_map.info.trained)
        inherited = [warning for class_map in maps for warning in training_warnings(class_map)]
        provenance = _provenance(dates, outputs) | {INHERITED_WARNINGS: inherited}
        info = replace(first.info, trained=trained, provenance=provenance)
        source = ChangeSource(
            dates,
            series.shifts,
            info,
            first.area,
            windows=tiles_of(info.grid.window),
            read=partial(history_of_maps, series.maps),
        )
        result = write_maps(source, staged, config.workers)
        warnings = [
            _ERRORS_ADD_UP.format(maps="maps" if result.is_series else "two maps"),
            *order_warnings(dates),
            *series.warnings,
            *inherited,
            *_shift_warnings(result),
        ]
        result = replace(result, notes=notes, warnings=warnings, written=outputs.by_kind())
        if outputs.qgis:
            layers = [
                map_layer(f"Map {date.key}", class_map, shown=True)
                for date, class_map in zip(dates, settled, strict=True)
                if class_map.files and class_map.name == str(class_map.files[0])  # not an array
            ]
            write_project(result, layers[::-1], staged, outputs)
        if outputs.has_report:
            date_pictures = [
                map_picture(f"Map {date.key}", class_map)
                for date, class_map in zip(dates, series.maps, strict=True)
            ]
            write_change_report(result, [], date_pictures, staged)
    return result


def _train(
    timeline: Timeline, dates: list[Date], labels: Labels, comparisons: Comparisons, config: Config
) -> tuple[Training, DateClassifiers]:
    """Train the model of the first date, and then a classifier of spectra for each date."""
    from landcover.changes.date_samples import DateSamples, labelled_pixels
    from landcover.changes.date_training import train_dates
    from landcover.changes.dated_labels import DatedLabels
    from landcover.workflows.train import train

    first = timeline.scenes[0]
    dated = DatedLabels.of(labels, dates, config.labels.date_field, first.grid)
    pixels = labelled_pixels(dated, first.grid.window, np.random.default_rng(config.seed))
    samples = DateSamples.read(pixels, timeline.comparable, comparisons, config.workers)
    first_places = np.union1d(dated.places[0], samples.places_usable_on(0))
    if dated.is_dated.any() and not len(first_places):
        raise TrainingError(
            f"No label is for {first.name}, or lies on ground that is the same on that date, so "
            "it cannot be mapped. Label at least two classes on that date."
        )
    training = train([first], labels.take(first_places), None, config, takes_dates=False)
    classifiers = train_dates(
        timeline.comparable, first, training.model, dated, samples, comparisons, training.config
    )
    if not any(classifiers.spectral[1:]):
        raise TrainingError(
            "Fewer than two classes are left on ground that is unchanged and clear in "
            f"{dates[-1].name}, so its classes cannot be learned. "
            "Label at least two classes on such ground."
        )
    return training, classifiers


def _provenance(dates: Sequence[Date], outputs: Outputs) -> dict[str, Any]:
    provenance: dict[str, Any] = {DATES_IN_PROVENANCE: {date.key: date.name for date in dates}}
    if outputs.has_scenes:
        pictures = {f"Scene {date.key}": outputs.scene_picture(date.key) for date in dates}
        companions = Companions(outputs.strength, pictures if outputs.qgis else {})
        provenance |= companions.provenance(outputs.map)
    return provenance


def _date_infos(info: MapInfo, dates: Sequence[Date], training: Training) -> list[MapInfo]:
    from landcover.io.model_file import fingerprint

    model = fingerprint(training.model)
    return [replace(info, provenance={"model": model, "scene": date.name}) for date in dates]


def _date_layers(
    dates: Sequence[Date], scenes: Sequence[Scene], staged: Outputs, config: Config
) -> list[project.Layer]:
    """Write a picture of each scene. Return the dates' maps and then those, the latest first."""
    maps = []
    pictures = []
    for date, scene in zip(dates, scenes, strict=True):
        if staged.has_classes:
            maps.append(map_layer(f"Map {date.key}", open_map(staged.date_map(date.key)), False))
        path = staged.scene_picture(date.key)
        pictures.append(project.write_picture(path, scene, config.workers, f"Scene {date.key}"))
    return [*reversed(maps), *reversed(pictures)]


def _shift_warnings(result: Change) -> list[str]:
    later_dates = zip(result.dates[1:], result.shifts, strict=True)
    unmeasured = [date.title for date, shift in later_dates if shift is None]
    if not unmeasured:
        return []
    which = f"The first date and {listed(unmeasured)}" if result.is_series else "The dates"
    return [
        f"{which} have too few edges in common to tell whether they are shifted against each "
        "other. Check that they show the same ground in the same place."
    ]


def _unused_date_warnings(dates: Sequence[Date], comparisons: Comparisons) -> list[str]:
    segmenters = zip(dates, comparisons.segmenters, strict=True)
    unused = [date.title for date, segmenter in segmenters if segmenter is None]
    if not unused:
        return []
    return [f"Almost no pixel is clear on {listed(unused)}, so the dates around stand in."]


def _unlearned_warnings(dates: Sequence[Date], classifiers: DateClassifiers) -> Iterator[str]:
    model = classifiers.model
    for date, spectral in zip(dates[1:], classifiers.spectral[1:], strict=True):
        if spectral is None:
            yield f"The classes of {date.title} cannot be learned, so its map repeats the last."
            continue
        learned = spectral.classifier.classes
        unlearned = [
            model.legend.names[index] for index in model.classifier.classes if index not in learned
        ]
        if unlearned:
            yield (
                f"No ground of {listed(unlearned)} is unchanged and clear on {date.title}, so no "
                "change to it can be found on that date."
            )


def _much_change_warnings(result: Change) -> list[str]:
    share = result.totals.departed / result.areas.hectares.sum() / (len(result.dates) - 1)
    if share <= _MUCH_CHANGE:
        return []
    each_step = ", for each step" if result.is_series else ""
    return [
        f"The spectra changed on {share:.0%} of the ground{each_step}. How the dates relate is "
        "learned from the ground that stayed the same, so some change may be missed. Check that "
        "cloud is masked."
    ]
