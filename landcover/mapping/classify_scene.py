"""A model and a scene to a map, streamed tile by tile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from landcover.assessment.areas import ClassAreas, obscured_json
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.legend import Legend
from landcover.core.names import listed
from landcover.core.progress import Timings, track
from landcover.core.scene import Scene, no_valid_pixels
from landcover.core.stripes import is_striped
from landcover.core.tiles import stream, tiles_of
from landcover.errors import Message, Option
from landcover.io.maps.class_map import MapInfo, writing_confidence, writing_map
from landcover.io.model_file import fingerprint
from landcover.mapping.classify_tile import TileClasses, classify_tile
from landcover.model import Model

_fingerprint = lru_cache(maxsize=1)(fingerprint)  # a batch writes thousands of maps with one model
_UNFAMILIAR_NOTED, _UNFAMILIAR_WARNED = 0.01, 0.1  # shares of the map


@dataclass(frozen=True, eq=False)
class Mapped:
    """What a map holds."""

    legend: Legend
    areas: ClassAreas
    obscured: ClassAreas  # the unmapped ground that is cloud or gaps, by the reasons of OBSCURED
    objects: int
    unfamiliar_share: float  # of the mapped pixels
    notes: list[str]
    warnings: list[str]
    timings: Timings

    def to_json(self) -> dict[str, Any]:
        areas = zip(
            self.legend.classes,
            self.areas.pixels.tolist(),
            self.areas.hectares.tolist(),
            self.areas.shares.tolist(),
            strict=True,
        )
        rows = [
            {"code": land.code, "name": land.name, "pixels": n, "hectares": ha, "share": share}
            for land, n, ha, share in areas
        ]
        unmapped = {"pixels": self.areas.unmapped_pixels, "hectares": self.areas.unmapped_hectares, "share": None}
        return {
            "objects": self.objects,
            "unfamiliar_share": self.unfamiliar_share,
            "areas": [*rows, {"code": None, "name": "unmapped"} | unmapped],
            **obscured_json(self.obscured),
            "notes": self.notes,
            "warnings": self.warnings,
            "timings": self.timings,
        }


def classify(
    scene: Scene,
    model: Model,
    output: Path,
    config: Config,
    confidence: Path | None = None,
    objects: Path | None = None,
    watch: Callable[[Iterable[TileClasses]], Iterable[TileClasses]] = iter,
) -> Mapped:
    """Write the map, and if asked a raster of confidence and a file of the objects. Paths are the caller's to check."""
    scene = model.admit(scene, config.map.accept_unfamiliar)
    if objects is None:
        tiles = watch(classified_tiles(scene, model, config, confidence is not None))
        return write_map(scene, model, tiles, output, config, confidence)
    from landcover.io.maps.object_files import writing_objects
    from landcover.mapping.object_table import tiles_with_objects

    with writing_objects(objects, scene.grid, model.legend) as write:
        tiles = watch(tiles_with_objects(scene, model, config, write))
        return write_map(scene, model, tiles, output, config, confidence)


def classified_tiles(scene: Scene, model: Model, config: Config, confidence: bool) -> Iterator[TileClasses]:
    tiles = tiles_of(scene.grid.window, config.map.tile_size)

    def classes_of(tile: Window) -> TileClasses:
        return classify_tile(scene, model, tile, config.map.fill_gaps, confidence)[0]

    return track(stream(classes_of, tiles, config.workers), "Classifying", len(tiles))


def write_map(
    scene: Scene,
    model: Model,
    tiles: Iterable[TileClasses],
    output: Path,
    config: Config,
    confidence: Path | None = None,
    provenance: dict[str, Any] | None = None,
) -> Mapped:
    """Write classified tiles, wherever they were made. A scene with no valid pixel raises, and leaves no file."""
    legend, fill_gaps = model.legend, config.map.fill_gaps
    made_by = {"model": _fingerprint(model), "features": model.feature_names, "fill_gaps": fill_gaps, **model.record}
    info = MapInfo(scene.grid, legend, model.trained, made_by | {"scene": scene.name} | (provenance or {}))
    codes, timings = np.append(legend.codes, legend.nodata).astype(legend.dtype), Timings()
    with timings.stage("map"), ExitStack() as stack:
        write = stack.enter_context(writing_map(output, info, config.workers))
        if confidence:
            write_confidence = stack.enter_context(
                writing_confidence(confidence, scene.grid, config.workers, gaps=fill_gaps)
            )

        def store(done: TileClasses) -> None:
            write(done.tile, codes.take(done.classes))
            if confidence and done.confidence is not None:
                write_confidence(done.tile, done.confidence, done.filled)

        return tally(scene, model, tiles, store, config, timings)


def tally(
    scene: Scene,
    model: Model,
    tiles: Iterable[TileClasses],
    store: Callable[[TileClasses], None],
    config: Config,
    timings: Timings,
) -> Mapped:
    """Pass each tile to `store`, and add up what the map holds."""
    counted = []
    for done in tiles:
        store(done)
        counted.append(done.counts)
    counts = sum(counted[1:], counted[0])
    areas, gaps, imaged = counts.areas, counts.stripe_pixels, counts.imaged_pixels
    if not areas.pixels.any():
        raise no_valid_pixels(scene)
    notes, warnings = list(scene.notes), _unheeded_settings(model, config)
    if is_striped(gaps, imaged):
        stripes = f"The scene has SLC-off stripes, over {gaps / (gaps + imaged):.1%} of it."
        if config.map.fill_gaps:
            notes.append(f"{stripes} They took their classes from both sides.")
        else:
            warnings.append(
                Message(f"{stripes} They stay no-data in the map; {Option('fill_gaps', True)} gives them a class.")
            )
    if (share := counts.unfamiliar_pixels / int(areas.pixels.sum())) >= _UNFAMILIAR_NOTED:
        (warnings if share >= _UNFAMILIAR_WARNED else notes).append(
            f"{share:.1%} of the map is unfamiliar: unlike anything that the model saw in training. "
            "Its classes there are guesses, and its confidence is lowered."
        )
    return Mapped(
        model.legend,
        areas,
        counts.obscured,
        counts.objects,
        share,
        notes,
        [*warnings, *absent_classes(model, areas)],
        timings,
    )


def _unheeded_settings(model: Model, config: Config) -> list[str]:
    """The warning, if there is need of one, that settings were given which only training heeds."""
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


def absent_classes(model: Model, areas: ClassAreas) -> list[str]:
    """The warning, if there is need of one, that a class of the model covers no ground."""
    absent = [model.legend.names[index] for index in model.classifier.classes if not areas.pixels[index]]
    warning = f"The model was trained on {listed(absent)}, which the map lacks. If it is there, label more of it."
    return [warning] if absent else []
