"""The map file and its confidence raster: writing them, and reading a map back."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.legend import MAX_CLASSES, MAX_CODE, LandClass, Legend, default_colours
from landcover.core.names import listed, name_key
from landcover.core.places import TrainedPlaces, trained_on
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.maps.geotiff import WriteWindow, aux_file, style_file, trained_file, writing_raster
from landcover.io.qgis import styles
from landcover.io.rasters import open_raster
from landcover.version import VERSION

__all__ = [
    "ClassMap",
    "MapInfo",
    "confidence_files",
    "map_files",
    "open_map",
    "side_files",
    "writing_confidence",
    "writing_map",
    "writing_raster",
]

NO_CONFIDENCE = 255

_LEGEND, _TRAINED, _PROVENANCE = "LANDCOVER_LEGEND", "LANDCOVER_TRAINED", "LANDCOVER_PROVENANCE"
_NO_CLASS = re.compile(
    r"(un|not?)[ _-]?(classified|class|data|mapped|defined|labell?ed)|background|masked( pixels)?", re.I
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
        """They go wherever the map is sent, so they count the trained pixels and never say where those lie."""
        stored = {_LEGEND: self.legend.to_json(), _TRAINED: self._trained_mark, _PROVENANCE: self.provenance}
        return {tag: json.dumps(value) for tag, value in stored.items()}

    @property
    def trained_text(self) -> str | None:
        """The side file that says where they lie, if any is on the map."""
        places = self._trained_here
        return json.dumps({"map": self._trained_mark, **places.to_json()}) if places.pixels else None

    @property
    def _trained_mark(self) -> dict[str, Any]:
        """In both the map and its side file, so that another map's is not taken for it."""
        return {"pixels": self._trained_here.pixels, "model": self.provenance.get("model")}

    @cached_property
    def _trained_here(self) -> TrainedPlaces:
        return trained_on(self.trained, self.grid)


@dataclass(frozen=True)
class ClassMap:
    """A map on disk, cropped to a study area if one was given. Safe to read from several threads."""

    path: Path
    info: MapInfo
    crop: Window  # where `info.grid` lies in the file
    area: Callable[[Window], np.ndarray] | None = None
    warnings: tuple[str, ...] = ()  # for whoever needs `info.trained`
    background: tuple[int, ...] = ()  # values that mean no class, though the file does not tag them so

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
        info = replace(self.info, legend=Legend(tuple(land for land in classes if land not in blank)))
        codes = tuple(land.code for land in blank)
        note = (
            f"The value {listed(map(str, codes))} of {self.path.name} was taken as no-data. If it is a class, give it "
            "a name of its own among the raster's category names."
        )
        return replace(self, info=info, background=codes), [note]

    def inside(self, window: Window) -> np.ndarray:
        return self.info.grid.inside(window, self.area)

    def read(self, window: Window) -> np.ndarray:
        """Each pixel's index in the legend, or -1 where it has no class or is not `inside`."""
        classes = np.full(window.shape, -1, np.int16)
        part = window.intersect(self.info.grid.window)
        if not part.empty:
            with open_raster(self.path) as dataset:
                values, valid = _read_values(dataset, part.shift(self.crop.top, self.crop.left))
            if self.background:
                valid &= ~np.isin(values, self.background)
            classes[part.within(window)] = self._indices(values, valid & self.inside(part))
        return classes

    def _indices(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        table = np.full(MAX_CODE + 2, -1, np.int16)
        table[self.info.legend.codes] = np.arange(len(self.info.legend.classes))
        codes = np.where(valid, values, 0).astype(np.uint16)
        indices = table.take(codes)
        strays = valid & ((indices < 0) | (codes != values))
        if strays.any():
            raise InputError(
                f"{self.path} holds the value {values[strays][0]}, which is not in its legend, so it was changed after "
                f"it was made. Use the original, or remove the tag {_LEGEND} to have its values read as they are."
            )
        indices[~valid] = -1
        return indices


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


def writing_map(path: Path, info: MapInfo, workers: int | None = None) -> AbstractContextManager[WriteWindow]:
    """Yield `write(window, codes)`, where `codes` holds the legend's codes and its no-data value."""
    legend = info.legend
    return writing_raster(
        path,
        info.grid,
        legend.dtype,
        legend.nodata,
        bands=["class"],
        tags=info.tags | {"LANDCOVER_VERSION": VERSION},
        palette={land.code: styles.rgb(land.colour) for land in legend.classes},
        sidecars=side_files(path, info),
        workers=workers,
    )


@contextmanager
def writing_confidence(
    path: Path, grid: Grid, workers: int | None = None, *, gaps: bool = False
) -> Iterator[Callable[[Window, np.ndarray, np.ndarray | None], None]]:
    """Yield `write(window, confidence, filled)`. Confidence comes as 0 to 1, or NaN, and is stored as a percentage.

    With `gaps`, a second band is 1 where `filled` says that the class was carried across an SLC-off gap.
    """
    bands = ["confidence_percent", "filled_gap"] if gaps else ["confidence_percent"]
    style = {style_file(path): styles.qml(styles.confidence_style())}
    with writing_raster(path, grid, "uint8", NO_CONFIDENCE, bands=bands, sidecars=style, workers=workers) as write:

        def write_percent(window: Window, confidence: np.ndarray, filled: np.ndarray | None = None) -> None:
            missing = np.isnan(confidence)
            layers = [np.where(missing, 0, np.rint(confidence * 100)).astype(np.uint8)]
            if gaps:
                layers.append(np.zeros_like(missing) if filled is None else filled)
            write(window, np.where(missing, np.uint8(NO_CONFIDENCE), np.stack(layers)))

        yield write_percent


def open_map(path: Path, area: Path | None = None) -> ClassMap:
    """Open a map made here, or any other raster of class codes."""
    with open_raster(path) as dataset:
        if dataset.count != 1:
            raise InputError(f"{path} has {dataset.count} bands, but a map has one. Give a raster of class codes.")
        grid, tags = Grid.of(dataset), dataset.tags()
        info = _stored_info(path, grid, tags) if _LEGEND in tags else MapInfo(grid, _found_legend(path, dataset))
    trained, warnings = _read_trained(path, tags)
    info = replace(info, trained=trained)
    if area is None:
        return ClassMap(path, info, grid.window, warnings=warnings)
    from landcover.io.study_area import read_area

    crop, inside = read_area(area, grid)
    return ClassMap(path, replace(info, grid=grid[crop]), crop, inside, warnings)


def _stored_info(path: Path, grid: Grid, tags: dict[str, str]) -> MapInfo:
    with _reading_tags(path):
        return MapInfo(grid, Legend.from_json(json.loads(tags[_LEGEND])), (), json.loads(tags[_PROVENANCE]))


def _read_trained(path: Path, tags: dict[str, str]) -> tuple[tuple[TrainedPlaces, ...], tuple[str, ...]]:
    """The places that a map was trained on, or a warning that it has lost them."""
    with _reading_tags(path):
        mark = json.loads(tags.get(_TRAINED, "[]"))
        if isinstance(mark, list):  # format 1 kept the places in the tag
            return tuple(map(TrainedPlaces.from_json, mark)), ()
        if not (pixels := int(mark["pixels"])):
            return (), ()
    file = trained_file(path)
    try:
        stored = json.loads(file.read_text(encoding="utf-8"))
        if stored["map"] == mark:
            return (TrainedPlaces.from_json(stored),), ()
        fault = "belongs to another map"
    except (OSError, *_DAMAGE):
        fault = "cannot be read" if file.exists() else "is missing"
    warning = (
        f"The map was trained on {pixels:,} of its pixels, but {file}, which says where they lie, {fault}. "
        "So they are not left out, and flatter any score that counts them. Put that file back, or make the map again."
    )
    return (), (warning,)


@contextmanager
def _reading_tags(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"The tags of {path} are damaged. Make the map again with `landcover classify`.") from error


def _read_values(dataset: Any, window: Window) -> tuple[np.ndarray, np.ndarray]:
    values = dataset.read(1, window=window.ranges)
    return values, (dataset.read_masks(1, window=window.ranges) != 0) & np.isfinite(values)


def _found_legend(path: Path, dataset: Any) -> Legend:
    """The legend of someone else's map: the values present, with the names and colours that it has for them."""
    codes = _codes_present(path, dataset)
    known = _read_category_names(path)
    names = [known.get(code) or str(code) for code in codes]
    names = [f"{name} ({code})" if names.count(name) > 1 else name for code, name in zip(codes, names, strict=True)]
    palette = dataset.colormap(1) if dataset.colorinterp[0].name == "palette" else {}
    colours = [
        f"#{bytes(palette[code][:3]).hex()}" if code in palette else default
        for code, default in zip(codes, default_colours(names), strict=True)
    ]
    return Legend(tuple(map(LandClass, codes, names, colours)))


def _codes_present(path: Path, dataset: Any) -> list[int]:
    present: set[int] = set()
    for tile in tiles_of(Grid.of(dataset).window):
        values, valid = _read_values(dataset, tile)
        values = values[valid]
        codes = values.clip(0, np.int64(MAX_CODE)).astype(np.uint16)
        if (codes != values).any():
            raise InputError(
                f"{path} holds the value {values[codes != values][0]}, but class codes are whole numbers from 0 to "
                f"{MAX_CODE:,}. Give a raster of class codes, or set this value as its no-data value."
            )
        present.update(np.flatnonzero(np.bincount(codes)).tolist())
        if len(present) > MAX_CLASSES:
            raise InputError(
                f"{path} holds more than {MAX_CLASSES} different values, the most classes that a map may have. "
                "Give a raster of class codes, or merge some classes."
            )
    if not present:
        raise InputError(f"Every pixel of {path} is no-data. Give a map that has classes.")
    return sorted(present)


def _category_names(legend: Legend) -> str:
    """GDAL's sidecar, in which a name's position is its code."""
    root = ElementTree.Element("PAMDataset")
    categories = styles.add(styles.add(root, "PAMRasterBand", band=1), "CategoryNames")
    names = {land.code: land.name for land in legend.classes}
    for code in range(max(names) + 1):
        styles.add(categories, "Category", names.get(code))
    return styles.xml_text(root)


def _read_category_names(path: Path) -> dict[int, str]:
    try:
        categories = ElementTree.parse(aux_file(path)).iterfind("PAMRasterBand/CategoryNames/Category")
    except (OSError, ElementTree.ParseError):
        return {}
    return {code: (category.text or "").strip() for code, category in enumerate(categories)}
