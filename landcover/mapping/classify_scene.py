"""From a model and a scene to a map: one stream of classified tiles, and a sink for each output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.progress import Timings
from landcover.core.scene import Scene, no_valid_pixels
from landcover.core.sinks import MapTile, Sink, feed
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.writing import map_output
from landcover.io.model_file import fingerprint
from landcover.mapping.classified_tile import ClassifiedTile
from landcover.mapping.classify_tile import classify_tile
from landcover.mapping.sinks import (
    ArraySink,
    CountSink,
    ObjectSink,
    confidence_file,
    object_file,
    probability_file,
)
from landcover.mapping.summary import Mapped, summarise
from landcover.matching.scene_match import matches_json
from landcover.model import Model

if TYPE_CHECKING:
    from xarray import DataArray

# Opens a sink. If the sink writes a file, that file appears when the context ends without an error.
Output = AbstractContextManager[Sink]

_fingerprint = lru_cache(maxsize=1)(fingerprint)  # a batch writes thousands of maps with one model


class EmptyMapError(InputError):
    """The scene has no valid pixel to map."""


def classify(
    scene: Scene,
    model: Model,
    output: Path | np.ndarray,
    config: Config,
    confidence: Path | None = None,
    objects: Path | None = None,
    sinks: Sequence[Sink] = (),
    probabilities: Path | None = None,
) -> Mapped:
    """Map a scene to a file, or to an array of its shape. The caller has checked the paths.

    `confidence`, `objects` and `probabilities` are further files to write. Every tile also goes to
    each of `sinks`.
    """
    scene = model.prepare(scene, config.map.accept_unfamiliar, match=config.map.match)
    outputs: list[Output] = [nullcontext(sink) for sink in sinks]
    if confidence:
        has_filled_pixels = _has_filled_pixels(scene, config)
        outputs.append(confidence_file(confidence, scene, has_filled_pixels, config.workers))
    if objects:
        outputs.append(object_file(objects, scene, model))
    if probabilities:
        outputs.append(probability_file(probabilities, scene, model.legend, config.workers))
    make_tile = partial(classify_tile, scene, model, fill_gaps=config.map.fill_gaps)
    mapped = write_map(scene, model, make_tile, output, config, outputs, stage="Classifying")
    if confidence or probabilities:
        mapped.notes.append(model.calibration_note)
    return mapped


def classify_in_memory(
    scene: Scene,
    model: Model,
    config: Config,
    confidence: bool,
    probabilities: bool = False,
    further_sinks: Sequence[Sink] = (),
) -> tuple[DataArray, Mapped]:
    """Return a scene's map as an array of class codes, and its summary.

    With `confidence`, the array has that as a coordinate, and `filled` too if pixels may be filled.
    With `probabilities`, the array holds those, and the map is its coordinate `class`.
    """
    from landcover.io.maps.arrays import to_array, to_probability_array

    shape = scene.grid.window.shape
    codes = np.empty(shape, model.legend.dtype)
    confidences = None
    filled = None
    sinks = list(further_sinks)
    if confidence:
        confidences = np.empty(shape, np.float32)
        sinks.append(ArraySink(confidences, ClassifiedTile.confidence))
    if confidence and _has_filled_pixels(scene, config):
        filled = np.empty(shape, bool)
        sinks.append(ArraySink(filled, attrgetter("filled")))
    if probabilities:
        by_class = np.empty((len(model.legend.classes), *shape), np.float32)
        sinks.append(ArraySink(by_class, ClassifiedTile.pixel_probabilities))

    mapped = classify(scene, model, codes, config, sinks=sinks)
    if confidence or probabilities:
        mapped.notes.append(model.calibration_note)
    array = to_array(mapped.info, codes, confidences)
    array = array.assign_attrs(unfamiliar_share=mapped.unfamiliar_share)
    if filled is not None:
        array = array.assign_coords(filled=(("y", "x"), filled))
    if probabilities:
        array = to_probability_array(mapped.info, by_class, array)
    return array, mapped


def write_map(
    scene: Scene,
    model: Model,
    make_tile: Callable[[Window], MapTile],
    target: Path | np.ndarray,
    config: Config,
    outputs: Sequence[Output] = (),
    *,
    provenance: dict[str, Any] | None = None,
    stage: str | None = None,
) -> Mapped:
    """Stream a scene's tiles into a map and into the other `outputs`.

    `make_tile` classifies a window, or loads one that was classified elsewhere. Its tiles have
    `counts`, and all that the outputs need. `provenance` is added to the map's tags, and `stage`
    names the progress bar. The map appears last, so a map that exists has all its other outputs.
    A scene with no valid pixel raises `EmptyMapError`, and leaves no file.
    """
    made_from = {
        "model": _fingerprint(model),
        "features": model.feature_names,
        "fill_gaps": config.map.fill_gaps,
        **model.record,
        "scene": scene.name,
        **(provenance or {}),
    }
    matches = matches_json(scene)
    if matches:
        made_from["matches"] = matches
    if model.has_unknown_labels_on(scene):
        made_from["trained_unknown"] = True
    info = MapInfo(scene.grid, model.legend, model.trained, made_from)
    windows = tiles_of(scene.grid.window, config.map.tile_size)
    counter = CountSink()
    timings = Timings()
    with timings.stage("map"), ExitStack() as stack:
        outputs = [map_output(target, info, config.workers), *outputs]
        sinks = [stack.enter_context(output) for output in outputs]
        feed([counter, *sinks], make_tile, windows, config.workers, stage)
        counts = counter.total()
        if not counts.areas.pixels.any():
            raise EmptyMapError(no_valid_pixels(scene).message)
    for sink in sinks:
        if isinstance(sink, ObjectSink):  # its file also counts the pieces of cut objects
            counts = replace(counts, objects=sink.count)
    return summarise(scene, model, config, info, counts, timings)


def _has_filled_pixels(scene: Scene, config: Config) -> bool:
    return scene.is_filled or bool(scene.parts) or config.map.fill_gaps
