"""The map file and its confidence raster: writing them, and reading a map back."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from landcover.errors import InputError
from landcover.grid import Grid, Window
from landcover.io import styles
from landcover.io.raster_output import WriteWindow, aux_file, style_file, writing_raster
from landcover.io.rasters import open_raster
from landcover.legend import MAX_CLASSES, MAX_CODE, LandClass, Legend
from landcover.places import TrainedPlaces
from landcover.tiles import tiles_of
from landcover.version import VERSION

__all__ = [
    "ClassMap",
    "MapInfo",
    "confidence_files",
    "map_files",
    "open_map",
    "writing_confidence",
    "writing_map",
    "writing_raster",
]

NO_CONFIDENCE = 255

_LEGEND, _TRAINED, _PROVENANCE = "LANDCOVER_LEGEND", "LANDCOVER_TRAINED", "LANDCOVER_PROVENANCE"


@dataclass(frozen=True)
class MapInfo:
    """All that a map says of itself. `provenance` is anything that JSON can hold."""

    grid: Grid
    legend: Legend
    trained: tuple[TrainedPlaces, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def tags(self) -> dict[str, Any]:
        trained = [places.to_json() for places in self.trained]
        stored = {_LEGEND: self.legend.to_json(), _TRAINED: trained, _PROVENANCE: self.provenance}
        return {tag: json.dumps(value) for tag, value in stored.items()}


@dataclass(frozen=True)
class ClassMap:
    """A map on disk, cropped to a study area if one was given. Safe to read from several threads."""

    path: Path
    info: MapInfo
    crop: Window  # where `info.grid` lies in the file
    area: Callable[[Window], np.ndarray] | None = None

    def inside(self, window: Window) -> np.ndarray:
        return self.info.grid.inside(window, self.area)

    def read(self, window: Window) -> np.ndarray:
        """Each pixel's index in the legend, or -1 where it has no class or is not `inside`."""
        classes = np.full(window.shape, -1, np.int16)
        part = window.intersect(self.info.grid.window)
        if not part.empty:
            with open_raster(self.path) as dataset:
                values, valid = _read_values(dataset, part.shift(self.crop.top, self.crop.left))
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
    return [path, style_file(path), aux_file(path)]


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
        sidecars={style_file(path): styles.qml(styles.class_style(legend)), aux_file(path): _category_names(legend)},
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
    if area is None:
        return ClassMap(path, info, grid.window)
    from landcover.io.area import read_area

    crop, inside = read_area(area, grid)
    return ClassMap(path, replace(info, grid=grid[crop]), crop, inside)


def _stored_info(path: Path, grid: Grid, tags: dict[str, str]) -> MapInfo:
    try:
        trained = tuple(map(TrainedPlaces.from_json, json.loads(tags[_TRAINED])))
        return MapInfo(grid, Legend.from_json(json.loads(tags[_LEGEND])), trained, json.loads(tags[_PROVENANCE]))
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise InputError(f"The tags of {path} are damaged. Make the map again with `landcover classify`.") from error


def _read_values(dataset: Any, window: Window) -> tuple[np.ndarray, np.ndarray]:
    values = dataset.read(1, window=window.ranges)
    return values, (dataset.read_masks(1, window=window.ranges) != 0) & np.isfinite(values)


def _found_legend(path: Path, dataset: Any) -> Legend:
    """The legend of someone else's map: the values present, with the names and colours that it has for them."""
    from landcover.colours import default_colours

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
