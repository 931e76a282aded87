"""The files that `change` writes. They appear together, and replace all of an earlier run's."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from landcover.changes.dates import BEFORE_AND_AFTER, Date
from landcover.changes.transitions import FROM_TO_HEADING
from landcover.errors import InputError, OutputError
from landcover.io.claims import scratch_for
from landcover.io.input_files import files_behind
from landcover.io.maps.class_map import PROVENANCE_TAG
from landcover.io.maps.companions import PART_OF_CHANGE
from landcover.io.maps.geotiff import check_geotiff_name, remove_sidecars
from landcover.io.maps.writing import map_files
from landcover.io.outputs import check_outputs, replacing
from landcover.io.qgis.project import dated_picture_file
from landcover.io.rasters import open_raster
from landcover.report.beside_map import report_path

AREAS_HEADER = ("date", "class_code", "class", "hectares")
DATES_IN_PROVENANCE = "dates"


@dataclass(frozen=True)
class Outputs:
    """Where the change map goes. The other files lie beside it, and are named after it."""

    map: Path
    qgis: bool = False
    overwrite: bool = False
    has_report: bool = True
    # These depend on the inputs, and are set by `of_run`.
    keys: tuple[str, ...] = BEFORE_AND_AFTER  # of the dates
    has_scenes: bool = True
    has_classes: bool = True

    def of_run(self, dates: Sequence[Date], *, has_scenes: bool, has_classes: bool) -> Outputs:
        """Return the outputs of a run on these dates."""
        keys = tuple(date.key for date in dates)
        return replace(self, keys=keys, has_scenes=has_scenes, has_classes=has_classes)

    @property
    def is_series(self) -> bool:
        return len(self.keys) > 2

    @property
    def table(self) -> Path:
        return self.map.with_suffix(".csv")

    @property
    def project(self) -> Path:
        return self.map.with_suffix(".qgs")

    @property
    def areas_table(self) -> Path:
        return self._beside("areas.csv")

    @property
    def step_tables(self) -> list[Path]:
        return [self._beside(f"{before}-to-{after}.csv") for before, after in pairwise(self.keys)]

    @property
    def strength(self) -> Path:
        return self._beside("strength.tif")

    @property
    def when(self) -> Path:
        return self._beside("when.tif")

    @property
    def uncertain(self) -> Path:
        return self._beside("uncertain.tif")

    def date_map(self, key: str) -> Path:
        return self._beside(f"{key}.tif")

    def scene_picture(self, key: str) -> Path:
        return dated_picture_file(self.map, key)

    def by_kind(self) -> dict[str, Path]:
        """Return the files that a result lists, which are all but side files and pictures."""
        files = {"map": self.map}
        if self.is_series:
            files |= {"when": self.when, "uncertain": self.uncertain}
        if self.has_classes:
            files |= {"table": self.table, "areas": self.areas_table}
        if self.has_classes and self.is_series:
            steps = zip(pairwise(self.keys), self.step_tables, strict=True)
            files |= {f"{before} to {after}": path for (before, after), path in steps}
        if self.has_classes and self.has_scenes:
            files |= {key: self.date_map(key) for key in self.keys}
        if self.has_scenes:
            files["strength"] = self.strength
        if self.qgis:
            files["project"] = self.project
        if self.has_report:
            files["report"] = report_path(self.map)
        return files

    @contextmanager
    def staging(self, inputs: list[Path]) -> Iterator[Outputs]:
        """Check the outputs, and yield the same outputs in a hidden folder to be written there.

        They are moved into place when the block ends well, so a run that fails or is killed
        leaves the earlier outputs as they were.
        """
        check_geotiff_name(self.map)
        wanted = self._files()
        leftovers = self._leftovers(wanted, inputs)
        check_outputs([*wanted, *leftovers], inputs, self.overwrite)
        with _hidden_folder(self.map) as folder:
            staged = replace(self, map=folder / self.map.name)
            yield staged
            # The map goes first, since it is the likeliest to be locked by another program.
            _move(staged.map, self.map)
            for path in leftovers:
                path.unlink(missing_ok=True)
            for path in [*wanted, *leftovers]:
                if _is_raster(path):
                    remove_sidecars(path)
            for path in wanted:
                if staged.map.with_name(path.name).exists():
                    _move(staged.map.with_name(path.name), path)

    def _beside(self, ending: str) -> Path:
        return self.map.with_name(f"{self.map.stem}-{ending}")

    def _files(self) -> list[Path]:
        files = []
        for path in self.by_kind().values():
            files += map_files(path) if _is_raster(path) else [path]
        if self.has_scenes and self.qgis:
            files += map(self.scene_picture, self.keys)
        return files

    def _leftovers(self, wanted: list[Path], inputs: list[Path]) -> list[Path]:
        """Return what an earlier run wrote and this one will not. Users' own files are spared."""
        stored_keys = _provenance(self.map).get(DATES_IN_PROVENANCE, ())
        keys = tuple(key for key in stored_keys if re.fullmatch(r"[\d-]+", key))
        that_run = replace(self, keys=keys or BEFORE_AND_AFTER)
        tables = [self.table, *that_run.step_tables]
        earlier = [path for path in tables if _starts_with(path, FROM_TO_HEADING)]
        if _starts_with(self.areas_table, ",".join(AREAS_HEADER)):
            earlier.append(self.areas_table)
        if _starts_with(self.project, "<qgis "):  # QGIS itself begins with a document type
            earlier.append(self.project)
        for path in (self.strength, self.when, self.uncertain):
            if PART_OF_CHANGE in _provenance(path):
                earlier.append(path)
        for key in that_run.keys:
            # Other commands record more of a map's origin.
            if set(_provenance(self.date_map(key))) == {"model", "scene"}:
                earlier.append(self.date_map(key))
            if self.scene_picture(key).is_file():
                earlier.append(self.scene_picture(key))
        earlier = [path for path in earlier if path not in wanted]
        if not earlier:
            return []
        in_use = {path.resolve() for path in files_behind(inputs)}
        return [path for path in earlier if path.resolve() not in in_use]


@contextmanager
def _hidden_folder(path: Path) -> Iterator[Path]:
    """Yield a folder beside `path`. If the run is killed, the next run on `path` clears it."""
    folder = scratch_for(path)
    try:
        folder.mkdir(parents=True)
        yield folder
    except OSError as error:
        raise OutputError(
            f"Cannot write the files of {path}: {error.strerror or error}. Check the folder's "
            "free space, and that no other program has them open."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    with replacing(target) as scratch:
        source.replace(scratch)


def _starts_with(path: Path, text: str) -> bool:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(len(text)) == text
    except OSError:
        return False


def _is_raster(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def _provenance(path: Path) -> dict[str, Any]:
    """Return what a raster says of its origin, which is nothing if it cannot be read."""
    if not path.is_file():
        return {}
    try:
        with open_raster(path) as dataset:
            return dict(json.loads(dataset.tags().get(PROVENANCE_TAG, "{}")))
    except (InputError, ValueError, TypeError):
        return {}
