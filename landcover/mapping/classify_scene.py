"""A model and a scene to a map, streamed tile by tile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.assessment.areas import ClassAreas, obscured_json
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.legend import Legend
from landcover.core.names import counted, listed
from landcover.core.progress import Timings, track
from landcover.core.scene import Scene, no_valid_pixels
from landcover.core.stripes import is_striped
from landcover.core.tiles import stream, tiles_of
from landcover.errors import Message, Option
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.writing import codes_of, writing_confidence, writing_map
from landcover.io.model_file import fingerprint
from landcover.mapping.classify_tile import (
    ClassifiedObjects,
    TileClasses,
    TileCounts,
    classify_tile,
)
from landcover.mapping.stitching import TileObjects, stitch
from landcover.model import Model

if TYPE_CHECKING:
    from xarray import DataArray

    from landcover.io.maps.object_files import WriteObjects

_Classified = tuple[TileClasses, ClassifiedObjects]

_fingerprint = lru_cache(maxsize=1)(fingerprint)  # a batch writes thousands of maps with one model
_UNFAMILIAR_NOTED, _UNFAMILIAR_WARNED = 0.01, 0.1  # shares of the map


@dataclass(frozen=True, eq=False)
class Mapped:
    """What a map holds."""

    info: MapInfo
    areas: ClassAreas
    obscured: ClassAreas  # the unmapped ground that is cloud or gaps, by the reasons of OBSCURED
    objects: int
    unfamiliar_share: float  # of the mapped pixels
    filled_pixels: int  # from other dates
    notes: list[str]
    warnings: list[str]
    timings: Timings

    @property
    def legend(self) -> Legend:
        return self.info.legend

    def to_json(self) -> dict[str, Any]:
        return {
            "objects": self.objects,
            "unfamiliar_share": self.unfamiliar_share,
            "filled_pixels": self.filled_pixels,
            "areas": self.areas.to_json(self.legend),
            **obscured_json(self.obscured),
            "notes": self.notes,
            "warnings": self.warnings,
            "timings": self.timings,
        }


def classify(
    scene: Scene,
    model: Model,
    output: Path | np.ndarray,
    config: Config,
    confidence: Path | np.ndarray | None = None,
    objects: Path | None = None,
    watchers: Sequence[Callable[[Iterable[TileClasses]], Iterable[TileClasses]]] = (),
) -> Mapped:
    """Write the map to a file or an array, and if asked its confidence and objects. The caller checks the paths."""
    scene = model.prepare(scene, config.map.accept_unfamiliar)
    tiles: Iterable[TileClasses]
    with ExitStack() as stack:
        if objects is None:
            tiles = _classified_tiles(scene, model, config, confidence is not None)
        else:
            from landcover.io.maps.object_files import writing_objects

            write = stack.enter_context(writing_objects(objects, scene.grid, model.legend))
            tiles = _tiles_with_objects(scene, model, config, write)
        for watch in watchers:
            tiles = watch(tiles)
        return write_map(scene, model, tiles, output, config, confidence)


def classify_in_memory(
    scene: Scene, model: Model, config: Config, confidence: bool
) -> tuple[DataArray, Mapped]:
    from landcover.io.maps.arrays import to_array

    shape = scene.grid.window.shape
    codes, sure = (
        np.empty(shape, model.legend.dtype),
        np.empty(shape, np.float32) if confidence else None,
    )
    filled = (
        np.empty(shape, bool) if confidence and (scene.is_filled or config.map.fill_gaps) else None
    )

    def watch(tiles: Iterable[TileClasses]) -> Iterator[TileClasses]:
        for done in tiles:
            if filled is not None:
                filled[done.tile.within(scene.grid.window)] = done.filled
            yield done

    mapped = classify(scene, model, codes, config, sure, watchers=[watch])
    array = to_array(mapped.info, codes, sure).assign_attrs(
        unfamiliar_share=mapped.unfamiliar_share
    )
    return array if filled is None else array.assign_coords(filled=(("y", "x"), filled)), mapped


def _classified_tiles(
    scene: Scene, model: Model, config: Config, confidence: bool
) -> Iterator[TileClasses]:
    tiles = tiles_of(scene.grid.window, config.map.tile_size)

    def classes_of(tile: Window) -> TileClasses:
        return classify_tile(scene, model, tile, config.map.fill_gaps, confidence)[0]

    return track(stream(classes_of, tiles, config.workers), "Classifying", len(tiles))


def _tiles_with_objects(
    scene: Scene, model: Model, config: Config, write: WriteObjects
) -> Iterator[TileClasses]:
    """Yield the same tiles as `_classified_tiles`, passing each one's objects to `write` on the way."""
    names, fill_gaps = np.array(model.legend.names, object), config.map.fill_gaps

    def classify_with_objects(tile: Window) -> tuple[Window, Window, np.ndarray, _Classified]:
        done, objects = classify_tile(scene, model, tile, fill_gaps, confidence=True)
        return tile, objects.window, objects.labels, (done, objects)

    def describe(
        item: tuple[TileObjects, _Classified],
    ) -> tuple[TileClasses, dict[str, np.ndarray], np.ndarray]:
        owned, (done, (_, labels, table, probabilities, familiarity)) = item
        # Stitching may cut an object, at the study area's edge for one; each piece takes after the whole.
        source = np.zeros(owned.labels.max() + 2, np.int32)
        source[owned.labels] = labels
        rows = source[owned.claimed]
        best, second = np.argsort(-probabilities[rows], axis=1, kind="stable")[:, :2].T
        columns = {
            "object": owned.object_ids,
            "class": names[best],
            "class_code": model.legend.codes[best].astype(np.int32),
            "confidence": (probabilities[rows, best] * familiarity[rows]).astype(np.float32),
            "runner_up": names[second],
            "area_ha": owned.hectares(scene.grid),
            **dict(zip(model.feature_names, table[rows].T.astype(np.float32), strict=True)),
        }
        return (
            done._replace(counts=replace(done.counts, objects=len(rows))),
            columns,
            owned.outlines(scene.grid),
        )

    tiles = tiles_of(scene.grid.window, config.map.tile_size)
    stitched = stitch(scene, stream(classify_with_objects, tiles, config.workers))
    for done, columns, outlines in track(map(describe, stitched), "Classifying", len(tiles)):
        write(columns, outlines)
        yield done


def write_map(
    scene: Scene,
    model: Model,
    tiles: Iterable[TileClasses],
    output: Path | np.ndarray,
    config: Config,
    confidence: Path | np.ndarray | None = None,
    provenance: dict[str, Any] | None = None,
) -> Mapped:
    """Write classified tiles, wherever they were made. A scene with no valid pixel raises, and leaves no file."""
    legend, fill_gaps = model.legend, config.map.fill_gaps
    made_by = {
        "model": _fingerprint(model),
        "features": model.feature_names,
        "fill_gaps": fill_gaps,
        **model.record,
    }
    info = MapInfo(
        scene.grid, legend, model.trained, made_by | {"scene": scene.name} | (provenance or {})
    )
    timings, by_tile = Timings(), []
    with timings.stage("map"), ExitStack() as stack:
        write = stack.enter_context(writing_map(output, info, config.workers))
        if confidence is not None:
            writing = writing_confidence(
                confidence, scene.grid, config.workers, gaps=fill_gaps or scene.is_filled
            )
            write_confidence = stack.enter_context(writing)
        for done in tiles:
            write(done.tile, codes_of(done.classes, legend))
            if confidence is not None and done.confidence is not None:
                write_confidence(done.tile, done.confidence, done.filled)
            by_tile.append(done.counts)
        counts = sum(by_tile[1:], by_tile[0])
        if not counts.areas.pixels.any():
            raise no_valid_pixels(scene)
    return _summarise(scene, model, config, info, counts, timings)


def _summarise(
    scene: Scene, model: Model, config: Config, info: MapInfo, counts: TileCounts, timings: Timings
) -> Mapped:
    areas, gaps, imaged = counts.areas, counts.stripe_pixels, counts.imaged_pixels
    notes, warnings = list(scene.notes), _unheeded_settings(model, config)
    if scene.is_filled:
        filled, share = (
            counted(counts.filled_pixels, "pixel"),
            counts.filled_pixels / areas.pixels.sum(),
        )
        notes.append(f"Filled from another date: {filled}, {share:.1%} of the map.")
    if is_striped(gaps, imaged):
        stripes = f"The scene has SLC-off stripes, over {gaps / (gaps + imaged):.1%} of it."
        if config.map.fill_gaps:
            notes.append(f"{stripes} They took their classes from both sides.")
        else:
            warnings.append(
                Message(
                    f"{stripes} They stay no-data in the map; {Option('fill_gaps', True)} gives them a class."
                )
            )
    if (share := counts.unfamiliar_pixels / int(areas.pixels.sum())) >= _UNFAMILIAR_NOTED:
        (warnings if share >= _UNFAMILIAR_WARNED else notes).append(
            f"{share:.1%} of the map is unfamiliar: unlike anything that the model saw in training. "
            "Its classes there are guesses, and its confidence is lowered."
        )
    warnings += model.warnings_for(scene)
    warnings += absent_classes(model, areas)
    return Mapped(
        info,
        areas,
        counts.obscured,
        counts.objects,
        share,
        counts.filled_pixels,
        notes,
        warnings,
        timings,
    )


def _unheeded_settings(model: Model, config: Config) -> list[str]:
    """A warning if settings were given that only training uses."""
    given, trained = config.model_dump(exclude_unset=True), model.record.get("settings", {})
    names = [
        f"{section}.{key}"
        for section in ("segmentation", "features", "balancing", "search", "svm", "map")
        for key, value in given.get(section, {}).items()
        if key not in ("fill_gaps", "tile_size", "accept_unfamiliar")
        and value not in ("auto", trained.get(section, {}).get(key))
    ]
    if config.legend and config.model_dump(exclude_none=True)["legend"] != trained.get("legend"):
        names.append("legend")
    warning = f"A model keeps the settings that it was trained with. To change {listed(names)}, train again."
    return [warning] if names else []


def absent_classes(model: Model, areas: ClassAreas, but: Sequence[str] = ()) -> list[str]:
    """A warning if a class of the model covers no ground."""
    lacked = (
        model.legend.names[index] for index in model.classifier.classes if not areas.pixels[index]
    )
    absent = [name for name in lacked if name not in but]
    warning = f"The model was trained on {listed(absent)}, which the map lacks. If it is there, label more of it."
    return [warning] if absent else []
