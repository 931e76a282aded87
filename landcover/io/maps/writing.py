"""Writing a class map, its side files, its confidence and its probabilities."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.sinks import MapTile, Sink
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.io.maps.geotiff import (
    WriteWindow,
    aux_file,
    style_file,
    trained_file,
    writing_raster,
)
from landcover.io.qgis import styles

NO_CONFIDENCE = 255


def map_files(path: Path) -> list[Path]:
    """Return the path of a map, and those of all the side files that it may have."""
    return [path, style_file(path), aux_file(path), trained_file(path)]


def side_files(path: Path, info: MapInfo) -> dict[Path, str]:
    """Return the text of each file that goes beside a map."""
    texts = {
        style_file(path): styles.qml(styles.class_style(info.legend)),
        aux_file(path): _category_names(info.legend),
        trained_file(path): info.trained_text,
    }
    return {file: text for file, text in texts.items() if text}


def confidence_files(path: Path) -> list[Path]:
    """Return the paths of a confidence raster and its style."""
    return [path, style_file(path)]


def save_map(
    class_map: ClassMap, target: Path | np.ndarray, stage: str | None, workers: int | None
) -> ClassAreas:
    """Write any map to a file or an array, and return its areas."""
    with map_output(target, class_map.info, workers) as output:
        return class_map.scan(stage, workers, [output])


def codes_of(classes: np.ndarray, legend: Legend) -> np.ndarray:
    """Turn legend indices into the codes that a raster stores, and -1 into its no-data value."""
    return np.append(legend.codes, legend.nodata).astype(legend.dtype).take(classes)


def writing_map(
    target: Path | np.ndarray, info: MapInfo, workers: int | None = None
) -> AbstractContextManager[WriteWindow]:
    """Yield `write(window, codes)`, which takes (rows, cols) codes as `codes_of` returns them."""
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


class MapSink(Sink):
    """Writes the class codes of each tile."""

    def __init__(self, write: WriteWindow, legend: Legend) -> None:
        self._write = write
        self._legend = legend

    def prepare(self, tile: MapTile) -> tuple[Window, np.ndarray]:
        return tile.window, codes_of(tile.classes, self._legend)

    def add(self, tile: tuple[Window, np.ndarray]) -> None:
        window, codes = tile
        self._write(window, codes)


@contextmanager
def map_output(target: Path | np.ndarray, info: MapInfo, workers: int | None) -> Iterator[MapSink]:
    """Open a map, in a file or an array, as a sink. A file appears when the context ends."""
    with writing_map(target, info, workers) as write:
        yield MapSink(write, info.legend)


@contextmanager
def writing_confidence(
    target: Path, grid: Grid, workers: int | None = None, *, gaps: bool = False
) -> Iterator[Callable[[Window, np.ndarray, np.ndarray | None], None]]:
    """Yield `write(window, confidence, filled)`, which stores confidence in percent.

    `confidence` is (rows, cols), from 0 to 1 or NaN. With `gaps`, a second band is 1 where
    `filled` says that the scene lacks the pixel.
    """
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
                is_filled = np.zeros(window.shape, bool) if filled is None else filled > 0
                layers.append(is_filled.astype(np.uint8))
            write(window, np.where(missing, np.uint8(NO_CONFIDENCE), np.stack(layers)))

        yield write_percent


def writing_probabilities(
    target: Path, grid: Grid, legend: Legend, workers: int | None = None
) -> AbstractContextManager[WriteWindow]:
    """Yield `write(window, probabilities)`, which takes (classes, rows, cols) with NaN for none.

    Each band is named after its class, and a tag lists the bands' class codes.
    """
    tags = {"LANDCOVER_PROBABILITIES": json.dumps(legend.codes.tolist())}
    return writing_raster(
        target, grid, "float32", np.nan, bands=legend.names, tags=tags, workers=workers
    )


def _write_array(target: np.ndarray, window: Window, values: np.ndarray) -> None:
    target[window.top : window.bottom, window.left : window.right] = values


def _category_names(legend: Legend) -> str:
    """Return the text of GDAL's .aux.xml file, in which a name's position is its code."""
    root = ElementTree.Element("PAMDataset")
    categories = styles.add(styles.add(root, "PAMRasterBand", band=1), "CategoryNames")
    names = {land.code: land.name for land in legend.classes}
    for code in range(max(names) + 1):
        styles.add(categories, "Category", names.get(code))
    return styles.xml_text(root)
