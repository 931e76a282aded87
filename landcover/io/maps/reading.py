"""Opening a raster of class codes as a class map."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.legend import MAX_CLASSES, MAX_CODE, LandClass, Legend, default_colours
from landcover.core.places import TrainedPlaces
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.maps.class_map import LEGEND_TAG, PROVENANCE_TAG, TRAINED_TAG, ClassMap, MapInfo
from landcover.io.maps.class_names import names_in_file
from landcover.io.maps.geotiff import (
    trained_file,
)
from landcover.io.rasters import open_raster
from landcover.io.study_area import StudyArea, area_files, read_area

ReadValues = Callable[
    [Window], tuple[np.ndarray, np.ndarray]
]  # what is stored, and where it is not no-data

_DAMAGE = (ValueError, KeyError, TypeError, zlib.error)


class CodeRaster(NamedTuple):
    """A band of class codes as a file or an array stores it, with what it says of them."""

    name: str
    grid: Grid
    read: ReadValues
    tags: Mapping[str, Any]
    trained_source: str  # where `trained_text` is kept, for messages
    trained_text: str | None
    class_names: Mapping[int, str] = {}
    palette: Mapping[int, tuple[int, ...]] = {}


def open_map(source: Path | ClassMap, area: StudyArea | None = None) -> ClassMap:
    """Open a map made here, or any other raster of class codes."""
    class_map = (
        source
        if isinstance(source, ClassMap)
        else replace(decode(_open_file(source)), files=(source,))
    )
    return within(class_map, area) if area else class_map


def _open_file(path: Path) -> CodeRaster:
    with open_raster(path) as dataset:
        if dataset.count != 1:
            raise InputError(
                f"{path} has {dataset.count} bands, but a map has one. Give a raster of class codes."
            )
        names, colours = ({}, {}) if LEGEND_TAG in dataset.tags() else names_in_file(dataset, path)
        return CodeRaster(
            name=str(path),
            grid=Grid.of(dataset),
            read=partial(_read_file, path),
            tags=dataset.tags(),
            trained_source=str(trained_file(path)),
            trained_text=read_trained_file(path),
            class_names=names,
            palette=colours,
        )


def _read_file(path: Path, window: Window) -> tuple[np.ndarray, np.ndarray]:
    with open_raster(path) as dataset:
        values = dataset.read(1, window=window.ranges)
        return values, (dataset.read_masks(1, window=window.ranges) != 0) & np.isfinite(values)


def read_trained_file(path: Path) -> str | None:
    """The text of a map's side file: None if it is missing, and empty if it is unreadable."""
    try:
        return trained_file(path).read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        return None if isinstance(error, FileNotFoundError) else ""


def decode(raster: CodeRaster) -> ClassMap:
    """Give a raster of codes its legend: the one in its tags, or else the values present."""
    ours = LEGEND_TAG in raster.tags
    try:
        stored = Legend.from_json(json.loads(raster.tags[LEGEND_TAG])) if ours else None
        provenance = json.loads(raster.tags[PROVENANCE_TAG]) if ours else {}
        trained, warnings = _trained_places(raster)
    except _DAMAGE as error:
        raise InputError(
            f"The tags of {raster.name} are damaged. Make the map again with `landcover classify`."
        ) from error
    info = MapInfo(raster.grid, stored or _found_legend(raster), trained, provenance)
    indices = np.full(MAX_CODE + 2, -1, np.int16)
    indices[info.legend.codes] = np.arange(len(info.legend.classes))
    return ClassMap(raster.name, info, partial(_read_classes, raster, indices), warnings=warnings)


def _read_classes(raster: CodeRaster, indices: np.ndarray, window: Window) -> np.ndarray:
    classes, part = np.full(window.shape, -1, np.int16), window.intersect(raster.grid.window)
    if part.empty:
        return classes
    values, valid = raster.read(part)
    codes = np.where(valid, values, 0).astype(np.uint16)
    found = indices.take(codes)
    if (strays := valid & ((found < 0) | (codes != values))).any():
        raise InputError(
            f"{raster.name} holds the value {values[strays][0]}, which is not in its legend, so it was changed after "
            f"it was made. Use the original, or remove the tag {LEGEND_TAG} to have its values read as they are."
        )
    np.copyto(classes[part.within(window)], found, where=valid)
    return classes


def _trained_places(raster: CodeRaster) -> tuple[tuple[TrainedPlaces, ...], tuple[str, ...]]:
    """The places that a map was trained on, or a warning that it has lost them."""
    mark = json.loads(raster.tags.get(TRAINED_TAG, "[]"))
    if isinstance(mark, list):  # format 1 kept the places in the tag
        return tuple(map(TrainedPlaces.from_json, mark)), ()
    if not (pixels := int(mark["pixels"])):
        return (), ()
    try:
        stored = json.loads(raster.trained_text or "")
        if stored["map"] == mark:
            return (TrainedPlaces.from_json(stored),), ()
        fault = "belongs to another map"
    except _DAMAGE:
        fault = "is missing" if raster.trained_text is None else "cannot be read"
    warning = (
        f"The map was trained on {pixels:,} of its pixels, but {raster.trained_source}, which says where they lie, "
        f"{fault}. So they are not left out, and flatter any score that counts them. "
        "Put it back, or make the map again."
    )
    return (), (warning,)


def _found_legend(raster: CodeRaster) -> Legend:
    """The legend of someone else's map: the values present, with the names and colours that it has for them."""
    codes = _codes_present(raster)
    names = [raster.class_names.get(code) or str(code) for code in codes]
    names = [
        f"{name} ({code})" if names.count(name) > 1 else name
        for code, name in zip(codes, names, strict=True)
    ]
    colours = [
        f"#{bytes(raster.palette[code][:3]).hex()}" if code in raster.palette else default
        for code, default in zip(codes, default_colours(names), strict=True)
    ]
    return Legend(tuple(map(LandClass, codes, names, colours)))


def _codes_present(raster: CodeRaster) -> list[int]:
    present: set[int] = set()
    for tile in tiles_of(raster.grid.window):
        values, valid = raster.read(tile)
        values = values[valid]
        codes = values.clip(0, np.int64(MAX_CODE)).astype(np.uint16)
        if (codes != values).any():
            raise InputError(
                f"{raster.name} holds the value {values[codes != values][0]}, but class codes are whole numbers from "
                f"0 to {MAX_CODE:,}. Give a raster of class codes, or set this value as its no-data value."
            )
        present.update(np.flatnonzero(np.bincount(codes)).tolist())
        if len(present) > MAX_CLASSES:
            raise InputError(
                f"{raster.name} holds more than {MAX_CLASSES} different values, the most classes that a map may have. "
                "Give a raster of class codes, or merge some classes."
            )
    if not present:
        raise InputError(f"Every pixel of {raster.name} is no-data. Give a map that has classes.")
    return sorted(present)


def within(source: ClassMap, area: StudyArea) -> ClassMap:
    """The map cropped to a study area, with no class outside its polygons."""
    crop, mask = read_area(area, source.info.grid)

    def inside(window: Window) -> np.ndarray:
        return mask(window) & source.inside(window.shift(crop.top, crop.left))

    def read(window: Window) -> np.ndarray:
        return np.where(mask(window), source.read(window.shift(crop.top, crop.left)), np.int16(-1))

    info = replace(source.info, grid=source.info.grid[crop])
    return replace(
        source, info=info, read=read, area=inside, files=(*source.files, *area_files(area))
    )
