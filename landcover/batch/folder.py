"""The output folder. Each map carries a key of all that it was made from, so the maps are the state to resume from."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from landcover.batch.results import AREA_COLUMNS
from landcover.core.grid import Grid, Window
from landcover.errors import InputError, OutputError
from landcover.io.maps.class_map import map_files
from landcover.io.maps.geotiff import style_file
from landcover.io.outputs import protect_inputs, refuse_existing, replacing
from landcover.io.qgis import styles
from landcover.io.rasters import open_raster

FORMAT = 2  # maps of format 1 do not say which input they are of, nor mosaics which maps


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True).encode()).hexdigest()[:16]


def mark(**fields: object) -> dict[str, Any]:
    """The provenance by which a later run knows a map for its own."""
    return {"batch": {"format": FORMAT, **fields}}


def read_mark(path: Path) -> dict[str, Any]:
    """The fields given to `mark`, and the model; none for a file that is missing or that batch did not make."""
    try:
        with open_raster(path) as dataset:
            provenance = json.loads(dataset.tags()["LANDCOVER_PROVENANCE"])
        return dict(provenance["batch"], model=provenance.get("model"))
    except (InputError, LookupError, TypeError, ValueError):
        return {}


@dataclass(frozen=True)
class Folder:
    """Maps lie at the top. What only batch needs is in a hidden folder, out of reach of `FOLDER/*.tif`."""

    path: Path

    @property
    def private(self) -> Path:
        return self.path / ".landcover"

    @property
    def areas(self) -> Path:
        return self.path / "areas.csv"

    @property
    def ledger(self) -> Path:
        return self.private / "maps.json"

    def map(self, name: str) -> Path:
        return self.path / f"{name}.tif"

    def confidence(self, name: str) -> Path:
        return self.private / f"{name}.confidence"

    def outdated(self, name: str) -> Path:
        return self.private / f"{name}.outdated"

    def holds(self, name: str, key: str) -> bool:
        """Whether the map made from `key` is here. One that was set aside by a run that failed is put back."""
        if read_mark(self.confidence(name)).get("key") != key:
            return False
        if not self.map(name).exists() and read_mark(self.outdated(name)).get("key") == key:
            move_map(self.outdated(name), self.map(name))
        return read_mark(self.map(name)).get("key") == key

    def set_aside(self, name: str) -> None:
        """Take our own map out of sight until it is made again, and the table that counts it."""
        if "key" in read_mark(self.map(name)):
            move_map(self.map(name), self.outdated(name))
            with suppress(OSError):
                self.areas.unlink()

    def drop_outdated(self, name: str) -> None:
        remove_map(self.outdated(name))

    @contextmanager
    def writing_confidence(self, name: str, key: str, grid: Grid) -> Iterator[Callable[[Window, np.ndarray], None]]:
        """Yield `write(window, levels)`. Only the mosaic reads this file, so it is spared the cost of a COG."""
        layout = {
            "count": 1,
            "dtype": "uint8",
            "tiled": True,
            "compress": "zstd",
            "zstd_level": 1,
            "bigtiff": "if_safer",
        }
        with (
            replacing(self.confidence(name)) as scratch,
            closing(rasterio.open(scratch, "w", "GTiff", **layout, **grid.profile)) as dataset,
        ):
            dataset.update_tags(LANDCOVER_PROVENANCE=json.dumps(mark(key=key)))
            yield lambda window, levels: dataset.write(levels[None], window=window.ranges)


def check_paths(outputs: dict[Path, Callable[[Path], bool]], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse to replace an input, or without `overwrite` a file that its test does not find to be batch's own."""
    protect_inputs(outputs, inputs)
    refuse_existing([path for path, is_ours in outputs.items() if path.exists() and not is_ours(path)], overwrite)


def is_area_table(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.readline(100).rstrip() == ",".join(AREA_COLUMNS).encode()
    except OSError:
        return False


@contextmanager
def keeping_style(path: Path, keep: bool) -> Iterator[None]:
    """Let a style that the user saved outlive the rewriting of its map."""
    style = style_file(path)
    saved = style.read_bytes() if keep and _is_users_style(style) else None
    yield
    if saved is not None:
        with replacing(style) as scratch:
            scratch.write_bytes(saved)


def remove_map(path: Path) -> None:
    for file in map_files(path):
        if not _is_users_style(file):
            file.unlink(missing_ok=True)


def _is_users_style(path: Path) -> bool:
    return path.suffix == ".qml" and path.is_file() and not path.read_bytes().startswith(styles.STYLE_MARK.encode())


def move_map(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(exist_ok=True)
        for old, new in zip(map_files(source), map_files(target), strict=True):
            if old.exists() and not (_is_users_style(old) or _is_users_style(new)):
                old.replace(new)
            elif not _is_users_style(new):
                new.unlink(missing_ok=True)  # it is another map's
    except OSError as error:
        raise OutputError(
            f"Cannot move {source} to {target}: {error.strerror}. Close it if QGIS or another program has it open."
        ) from error
