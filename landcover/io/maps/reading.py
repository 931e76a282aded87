"""Opening a raster of class codes as a class map, whichever program made it."""

from __future__ import annotations

import json
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.legend import MAX_CODE, MAX_MAP_CLASSES, LandClass, Legend, default_colours
from landcover.core.names import listed
from landcover.core.places import TrainedPlaces
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.maps.class_map import LEGEND_TAG, PROVENANCE_TAG, TRAINED_TAG, ClassMap, MapInfo
from landcover.io.maps.class_names import ClassNames, names_in_file
from landcover.io.maps.geotiff import trained_file
from landcover.io.rasters import open_raster
from landcover.io.study_area import StudyArea, area_files, read_area

# A map of the contiguous United States at 30 m has 17,000 million pixels.
_MAX_SIDE = 500_000
_MAX_PIXELS = 20_000_000_000
# Values that programs write for "no class", often beside another tagged no-data value. None of
# them can be a class code. SCP writes -999, and the others are customary or a type's extremes.
_FILL_VALUES = (
    *(-99, -999, -1000, -9999, -99999),
    *(-128, -32767, -32768, 65535, -(2**31), 2**31 - 1, 2**32 - 1),
)
_FLOAT_FILL = 1e30  # and beyond, with either sign
_DAMAGE = (ValueError, KeyError, TypeError, zlib.error)  # what damaged tags raise

# Returns a window's stored values, and booleans that are False on no-data. Both are (rows, cols).
ReadValues = Callable[[Window], tuple[np.ndarray, np.ndarray]]


class CodeRaster(NamedTuple):
    """A band of class codes as a file or an array stores it, with its metadata."""

    name: str
    grid: Grid
    read: ReadValues
    tags: Mapping[str, Any]
    has_nodata_value: bool
    class_names: ClassNames
    trained_text: str | None  # locates the training pixels; see `read_trained_file`
    trained_source: str  # where `trained_text` is kept, for messages


class _Contents(NamedTuple):
    """What the pixels of a raster hold."""

    codes: list[int]
    fill_values: list[float]
    has_gaps: bool  # whether any pixel is no-data or a fill value


def open_map(source: Path | ClassMap, area: StudyArea | None = None) -> ClassMap:
    """Open a map made here, or any other raster of class codes, and crop it to `area`.

    Every code in the raster is a class. `background.py` removes those that mean "no class".
    """
    if not isinstance(source, ClassMap):
        source = replace(decode(_open_file(source)), files=(source,))
    return within(source, area) if area else source


def within(source: ClassMap, area: StudyArea) -> ClassMap:
    """Return the map cropped to a study area, with no class outside the area's polygons."""
    crop, mask = read_area(area, source.info.grid)

    def inside(window: Window) -> np.ndarray:
        return mask(window) & source.inside(window.shift(crop.top, crop.left))

    def read(window: Window) -> np.ndarray:
        classes = source.read(window.shift(crop.top, crop.left))
        return np.where(mask(window), classes, np.int16(-1))

    return replace(
        source,
        info=replace(source.info, grid=source.info.grid[crop]),
        read=read,
        area=inside,
        notes=(*source.notes, *mask.notes),
        files=(*source.files, *area_files(area)),
        uncropped=source.uncropped or source,
    )


def decode(raster: CodeRaster) -> ClassMap:
    """Turn a raster of codes into a map, with the legend in its tags or of the codes present."""
    _check_size(raster)
    try:
        trained, warnings = _trained_places(raster)
        if LEGEND_TAG in raster.tags:
            legend = Legend.from_json(json.loads(raster.tags[LEGEND_TAG]))
            provenance = json.loads(raster.tags[PROVENANCE_TAG])
            info = MapInfo(raster.grid, legend, trained, provenance)
            return ClassMap(raster.name, info, _class_reader(raster, legend), warnings=warnings)
    except _DAMAGE as error:
        raise InputError(
            f"The tags of {raster.name} are damaged. Make the map again with `landcover classify`."
        ) from error

    contents = _list_contents(raster)
    legend = _legend_of(contents.codes, raster.class_names)
    notes = []
    if contents.fill_values:
        raster = raster._replace(read=partial(_read_without_fill, raster.read))
        values = listed([f"{value:.10g}" for value in contents.fill_values])
        notes.append(f"The value {values} of {Path(raster.name).name} was taken as no-data.")
    return ClassMap(
        raster.name,
        MapInfo(raster.grid, legend, trained),
        _class_reader(raster, legend),
        warnings=warnings,
        notes=tuple(notes),
        marks_nodata=raster.has_nodata_value or contents.has_gaps,
    )


def read_trained_file(path: Path) -> str | None:
    """Return the text of the side file that locates the training pixels of the map at `path`.

    It is None if the file is missing, and empty if the file cannot be read.
    """
    try:
        return trained_file(path).read_text(encoding="utf-8")
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        return ""


def _open_file(path: Path) -> CodeRaster:
    with open_raster(path) as dataset:
        if dataset.count != 1:
            raise InputError(
                f"{path} has {dataset.count} bands, but a map has one. "
                "Give a raster of class codes."
            )
        tags = dataset.tags()
        return CodeRaster(
            name=str(path),
            grid=Grid.of(dataset),
            read=partial(_read_file, path),
            tags=tags,
            has_nodata_value=dataset.nodata is not None,
            class_names=ClassNames({}, {}) if LEGEND_TAG in tags else names_in_file(dataset, path),
            trained_text=read_trained_file(path),
            trained_source=str(trained_file(path)),
        )


def _read_file(path: Path, window: Window) -> tuple[np.ndarray, np.ndarray]:
    with open_raster(path) as dataset:
        values = dataset.read(1, window=window.ranges)
        unmasked = dataset.read_masks(1, window=window.ranges) != 0
        return values, unmasked & np.isfinite(values)


def _check_size(raster: CodeRaster) -> None:
    height, width = raster.grid.window.shape
    if max(height, width) > _MAX_SIDE or height * width > _MAX_PIXELS:
        raise InputError(
            f"{raster.name} has {width:,} by {height:,} pixels, past the limit for a map of "
            f"{_MAX_SIDE:,} a side and {_MAX_PIXELS // 10**6:,} million in all. "
            "Cut out the part that you need, for example with gdal_translate."
        )


def _class_reader(raster: CodeRaster, legend: Legend) -> Callable[[Window], np.ndarray]:
    index_of_code = np.full(MAX_CODE + 2, -1, np.int16)
    index_of_code[legend.codes] = np.arange(len(legend.classes))
    return partial(_read_classes, raster, index_of_code)


def _read_classes(raster: CodeRaster, index_of_code: np.ndarray, window: Window) -> np.ndarray:
    classes = np.full(window.shape, -1, np.int16)
    on_grid = window.intersect(raster.grid.window)
    if on_grid.empty:
        return classes
    values, valid = raster.read(on_grid)
    codes = np.where(valid, values, 0).astype(np.uint16)
    indices = index_of_code.take(codes)
    unknown = valid & ((indices < 0) | (codes != values))
    if unknown.any():
        raise InputError(
            f"{raster.name} holds the value {values[unknown][0]}, which is not in its legend, so "
            f"it was changed after it was made. Use the original, or remove the tag {LEGEND_TAG} "
            "to have its values read as they are."
        )
    np.copyto(classes[on_grid.within(window)], indices, where=valid)
    return classes


def _trained_places(raster: CodeRaster) -> tuple[tuple[TrainedPlaces, ...], tuple[str, ...]]:
    """Return the places that a map was trained on, and a warning if it has lost them."""
    mark = json.loads(raster.tags.get(TRAINED_TAG, "[]"))
    if isinstance(mark, list):  # format 1 kept the places in the tag
        return tuple(map(TrainedPlaces.from_json, mark)), ()
    pixels = int(mark["pixels"])
    if "trained_unknown" in json.loads(raster.tags.get(PROVENANCE_TAG, "{}")):
        warning = (
            "The map was made without its model's side file, which says where the model was "
            "trained. So those pixels are not left out, and any score that counts them is too "
            "high. Make the map again with the side file beside the model."
        )
        return (), (warning,)
    if not pixels:
        return (), ()
    try:
        stored = json.loads(raster.trained_text or "")
        if stored["map"] == mark:
            return (TrainedPlaces.from_json(stored),), ()
        fault = "belongs to another map"
    except _DAMAGE:
        fault = "is missing" if raster.trained_text is None else "cannot be read"
    warning = (
        f"The map was trained on {pixels:,} of its pixels, but {raster.trained_source}, which "
        f"says where they lie, {fault}. So they are not left out, and any score that counts them "
        "is too high. Put it back, or make the map again."
    )
    return (), (warning,)


def _list_contents(raster: CodeRaster) -> _Contents:
    """Read every pixel to find the class codes, and refuse a raster that is no class map."""
    present: set[int] = set()
    fill_values: set[float] = set()
    has_gaps = False
    for tile in tiles_of(raster.grid.window):
        values, valid = raster.read(tile)
        values = values[valid]
        codes = values.clip(0, np.int64(MAX_CODE)).astype(np.uint16)
        is_code = codes == values
        if not is_code.all():
            others = np.unique(values[~is_code])
            _check_all_fill(others, raster.name)
            fill_values.update(others.tolist())
            codes = codes[is_code]
        has_gaps |= codes.size < valid.size
        present.update(np.flatnonzero(np.bincount(codes)).tolist())
        if len(present) > MAX_MAP_CLASSES:
            raise InputError(
                f"{raster.name} holds more than {MAX_MAP_CLASSES} different values, the most "
                "classes that a map may have. Give a raster of class codes, or merge some classes."
            )
    if not present:
        raise InputError(f"Every pixel of {raster.name} is no-data. Give a map that has classes.")
    return _Contents(sorted(present), sorted(fill_values), has_gaps)


def _is_fill(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    return np.isin(values, _FILL_VALUES) | (np.abs(values) >= _FLOAT_FILL)


def _check_all_fill(values: np.ndarray, raster_name: str) -> None:
    unexplained = values[~_is_fill(values)]
    if len(unexplained):
        raise InputError(
            f"{raster_name} holds the value {unexplained[0]}, but class codes are whole numbers "
            f"from 0 to {MAX_CODE:,}. Give a raster of class codes, or set this value as its "
            "no-data value."
        )


def _read_without_fill(read: ReadValues, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Read a raster whose values are known to be either class codes or fill values."""
    values, valid = read(window)
    return values, valid & (values >= 0) & (values <= np.int64(MAX_CODE))


def _legend_of(codes: list[int], stated: ClassNames) -> Legend:
    """Make a legend with the stated names and colours. A class with no name is called its code."""
    names = [stated.names.get(code) or str(code) for code in codes]
    uses = Counter(names)
    for index, code in enumerate(codes):
        if uses[names[index]] > 1:
            names[index] += f" ({code})"
    colours = default_colours(names)
    for index, code in enumerate(codes):
        if code in stated.colours:
            colours[index] = "#" + bytes(stated.colours[code][:3]).hex()
    return Legend(tuple(map(LandClass, codes, names, colours)))
