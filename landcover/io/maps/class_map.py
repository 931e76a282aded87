"""A class map, from a file or an array: reading it, streaming over it, and writing it with its confidence."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from xml.etree import ElementTree

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Grid, Window
from landcover.core.legend import MAX_CLASSES, MAX_CODE, LandClass, Legend, default_colours
from landcover.core.names import listed, name_key
from landcover.core.places import TrainedPlaces, trained_on
from landcover.core.progress import track
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError
from landcover.io.maps.class_names import names_in_file
from landcover.io.maps.geotiff import (
    WriteWindow,
    aux_file,
    style_file,
    trained_file,
    writing_raster,
)
from landcover.io.qgis import styles
from landcover.io.rasters import open_raster
from landcover.io.study_area import StudyArea, area_files, read_area
from landcover.version import VERSION

Result = TypeVar("Result")
ReadValues = Callable[
    [Window], tuple[np.ndarray, np.ndarray]
]  # what is stored, and where it is not no-data

NO_CONFIDENCE = 255

_LEGEND, TRAINED_TAG, _PROVENANCE = "LANDCOVER_LEGEND", "LANDCOVER_TRAINED", "LANDCOVER_PROVENANCE"
_NO_CLASS = re.compile(
    r"(un|not?)[ _-]?(classified|class|data|mapped|defined|labell?ed)|background|masked( pixels)?",
    re.I,
)
_DAMAGE = (ValueError, KeyError, TypeError, zlib.error)


@dataclass(frozen=True)
class MapInfo:
    """All that a map says of itself. `provenance` is anything that JSON can hold."""

    grid: Grid
    legend: Legend
    trained: tuple[TrainedPlaces, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def tags(self) -> dict[str, Any]:
        """Tags travel with a shared map, so they give the number of trained pixels but not their places."""
        stored = {
            _LEGEND: self.legend.to_json(),
            TRAINED_TAG: self._trained_mark,
            _PROVENANCE: self.provenance,
        }
        return {tag: json.dumps(value) for tag, value in stored.items()} | {
            "LANDCOVER_VERSION": VERSION
        }

    @property
    def trained_text(self) -> str | None:
        """The text of the side file that locates the trained pixels, if any is on the map."""
        places = self._trained_here
        return (
            json.dumps({"map": self._trained_mark, **places.to_json()}) if places.pixels else None
        )

    @property
    def _trained_mark(self) -> dict[str, Any]:
        """In both the map and its side file, so that another map's is not taken for it."""
        return {"pixels": self._trained_here.pixels, "model": self.provenance.get("model")}

    @cached_property
    def _trained_here(self) -> TrainedPlaces:
        return trained_on(self.trained, self.grid)


@dataclass(frozen=True)
class ClassMap:
    """A file, an array, a mosaic, or another map with a step applied to it.

    `read` gives a new array of each pixel's index in the legend, -1 where it has no class or is not `inside`. It is
    safe to call from several threads, and takes any window, also past the edge. So a step on a finished map is a
    function that returns `replace(source, read=...)`, and gets a margin from `source.read(window.pad(margin))`.
    """

    name: str  # for messages
    info: MapInfo
    read: Callable[[Window], np.ndarray]
    area: Callable[[Window], np.ndarray] | None = None  # True inside the study area
    files: tuple[Path, ...] = ()  # everything on disk that `read` depends on
    warnings: tuple[str, ...] = ()  # about `info.trained`

    def inside(self, window: Window) -> np.ndarray:
        return self.info.grid.inside(window, self.area)

    def scan(
        self,
        stage: str | None = None,
        workers: int | None = 1,
        work: Callable[[Window, np.ndarray], Result] | None = None,
        collect: Callable[[Result], object] | None = None,
    ) -> ClassAreas:
        """Stream over the map once, and return its areas. `stage` names the progress bar.

        `work(tile, classes)` runs on the threads, and `collect` gets its results in the tiles' order.
        """
        grid, n_classes = self.info.grid, len(self.info.legend.classes)

        def scan_tile(tile: Window) -> tuple[ClassAreas, Any]:
            classes, inside = self.read(tile), self.area(tile) if self.area else None
            counted = ClassAreas.count(classes, inside, grid.pixel_hectares(tile), n_classes)
            return counted, work(tile, classes) if work else None

        tiles, areas = tiles_of(grid.window), ClassAreas.empty(n_classes)
        for counted, result in track(stream(scan_tile, tiles, workers), stage, len(tiles)):
            areas += counted
            if collect:
                collect(result)
        return areas

    def within(self, area: StudyArea) -> ClassMap:
        """The map cropped to a study area, with no class outside its polygons."""
        crop, mask = read_area(area, self.info.grid)

        def inside(window: Window) -> np.ndarray:
            return mask(window) & self.inside(window.shift(crop.top, crop.left))

        def read(window: Window) -> np.ndarray:
            return np.where(
                mask(window), self.read(window.shift(crop.top, crop.left)), np.int16(-1)
            )

        info = replace(self.info, grid=self.info.grid[crop])
        return replace(
            self, info=info, read=read, area=inside, files=(*self.files, *area_files(area))
        )

    def without_background(
        self, reference: Legend | None = None, has_codes: bool = False
    ) -> tuple[ClassMap, list[str]]:
        """The map without what other programs write for "no class" and leave untagged, and a note if it had any.

        That is a 0 with no name, or a class named Unclassified or the like, unless the reference has it too.
        """
        classes, theirs = self.info.legend.classes, reference.classes if reference else ()
        names = {name_key(land.name) for land in theirs}
        blank = [
            land
            for land in classes
            if (land.name == "0" or _NO_CLASS.fullmatch(land.name))
            and name_key(land.name) not in names
            and not (has_codes and land.code == 0 and any(other.code == 0 for other in theirs))
        ]
        if self.info.provenance or not 0 < len(blank) < len(classes):
            return self, []
        kept = [land for land in classes if land not in blank]
        indices = np.array(
            [*(kept.index(land) if land in kept else -1 for land in classes), -1], np.int16
        )
        note = (
            f"The value {listed([str(land.code) for land in blank])} of {Path(self.name).name} was taken as no-data. "
            "If it is a class, give it a name of its own among the raster's category names."
        )
        info = replace(self.info, legend=Legend(tuple(kept)))
        return replace(self, info=info, read=lambda window: indices.take(self.read(window))), [note]


def map_files(path: Path) -> list[Path]:
    return [path, style_file(path), aux_file(path), trained_file(path)]


def side_files(path: Path, info: MapInfo) -> dict[Path, str]:
    """The text of each file that goes beside a map."""
    texts = {
        style_file(path): styles.qml(styles.class_style(info.legend)),
        aux_file(path): _category_names(info.legend),
        trained_file(path): info.trained_text,
    }
    return {file: text for file, text in texts.items() if text}


def confidence_files(path: Path) -> list[Path]:
    return [path, style_file(path)]


def save_map(
    class_map: ClassMap, target: Path | np.ndarray, stage: str | None, workers: int | None
) -> ClassAreas:
    """Write any map to a file or an array, and return its areas."""
    legend = class_map.info.legend
    with writing_map(target, class_map.info, workers) as write:
        return class_map.scan(
            stage,
            workers,
            lambda tile, classes: (tile, codes_of(classes, legend)),
            lambda done: write(*done),
        )


def codes_of(classes: np.ndarray, legend: Legend) -> np.ndarray:
    """The stored values of legend indices."""
    return np.append(legend.codes, legend.nodata).astype(legend.dtype).take(classes)


def writing_map(
    target: Path | np.ndarray, info: MapInfo, workers: int | None = None
) -> AbstractContextManager[WriteWindow]:
    """Yield `write(window, codes)`, where `codes` holds the legend's codes and its no-data value."""
    if isinstance(target, np.ndarray):
        return nullcontext(partial(_write_array, target))
    legend = info.legend
    return writing_raster(
        target,
        info.grid,
        legend.dtype,
        legend.nodata,
        bands=["class"],
        tags=info.tags,
        palette={land.code: styles.rgb(land.colour) for land in legend.classes},
        sidecars=side_files(target, info),
        workers=workers,
    )


@contextmanager
def writing_confidence(
    target: Path | np.ndarray, grid: Grid, workers: int | None = None, *, gaps: bool = False
) -> Iterator[Callable[[Window, np.ndarray, np.ndarray | None], None]]:
    """Yield `write(window, confidence, filled)`. Confidence comes as 0 to 1, or NaN, and a file stores percentages.

    With `gaps`, a second band is 1 where `filled` says that the scene lacks the pixel.
    """
    if isinstance(target, np.ndarray):
        yield lambda window, confidence, filled: _write_array(target, window, confidence)
        return
    bands = ["confidence_percent", "filled_gap"] if gaps else ["confidence_percent"]
    style = {style_file(target): styles.qml(styles.confidence_style())}
    with writing_raster(
        target, grid, "uint8", NO_CONFIDENCE, bands=bands, sidecars=style, workers=workers
    ) as write:

        def write_percent(
            window: Window, confidence: np.ndarray, filled: np.ndarray | None = None
        ) -> None:
            missing = np.isnan(confidence)
            layers = [np.where(missing, 0, np.rint(confidence * 100)).astype(np.uint8)]
            if gaps:
                layers.append(
                    np.zeros_like(layers[0]) if filled is None else (filled > 0).astype(np.uint8)
                )
            write(window, np.where(missing, np.uint8(NO_CONFIDENCE), np.stack(layers)))

        yield write_percent


def _write_array(target: np.ndarray, window: Window, values: np.ndarray) -> None:
    target[window.top : window.bottom, window.left : window.right] = values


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
    return class_map.within(area) if area else class_map


def _open_file(path: Path) -> CodeRaster:
    with open_raster(path) as dataset:
        if dataset.count != 1:
            raise InputError(
                f"{path} has {dataset.count} bands, but a map has one. Give a raster of class codes."
            )
        names, colours = ({}, {}) if _LEGEND in dataset.tags() else names_in_file(dataset, path)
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
    ours = _LEGEND in raster.tags
    try:
        stored = Legend.from_json(json.loads(raster.tags[_LEGEND])) if ours else None
        provenance = json.loads(raster.tags[_PROVENANCE]) if ours else {}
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
            f"it was made. Use the original, or remove the tag {_LEGEND} to have its values read as they are."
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


def _category_names(legend: Legend) -> str:
    """GDAL's sidecar, in which a name's position is its code."""
    root = ElementTree.Element("PAMDataset")
    categories = styles.add(styles.add(root, "PAMRasterBand", band=1), "CategoryNames")
    names = {land.code: land.name for land in legend.classes}
    for code in range(max(names) + 1):
        styles.add(categories, "Category", names.get(code))
    return styles.xml_text(root)
