"""The files that `change` writes. They appear together, and replace all of an earlier run's."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from landcover.changes.transitions import FROM_TO_HEADING
from landcover.errors import InputError, OutputError
from landcover.io.claims import scratch_for
from landcover.io.input_files import files_behind
from landcover.io.maps.class_map import PROVENANCE_TAG
from landcover.io.maps.geotiff import check_geotiff_name, remove_sidecars
from landcover.io.maps.writing import map_files
from landcover.io.outputs import check_outputs, replacing
from landcover.io.qgis.project import dated_picture_file
from landcover.io.rasters import open_raster
from landcover.report.beside_map import report_path

DATES = ("before", "after")


@dataclass(frozen=True)
class Outputs:
    """Where the change map goes. The other files lie beside it, and are named after it."""

    map: Path
    qgis: bool = False
    overwrite: bool = False

    @property
    def table(self) -> Path:
        return self.map.with_suffix(".csv")

    @property
    def project(self) -> Path:
        return self.map.with_suffix(".qgs")

    def date_map(self, date: str) -> Path:
        return self.map.with_name(f"{self.map.stem}-{date}.tif")

    def scene_picture(self, date: str) -> Path:
        return dated_picture_file(self.map, date)

    @contextmanager
    def staging(
        self, inputs: list[Path], *, has_scenes: bool, has_classes: bool
    ) -> Iterator[Outputs]:
        """Check the outputs, and yield the same outputs in a hidden folder to be written there.

        They are moved into place when the block ends well, so a run that fails or is killed
        leaves the earlier outputs as they were.
        """
        check_geotiff_name(self.map)
        wanted = self._files(has_scenes, has_classes)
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
                if path.suffix.lower() in (".tif", ".tiff"):
                    remove_sidecars(path)
            for path in wanted:
                if staged.map.with_name(path.name).exists():
                    _move(staged.map.with_name(path.name), path)

    def _files(self, has_scenes: bool, has_classes: bool) -> list[Path]:
        files = [*map_files(self.map), report_path(self.map)]
        if has_classes:
            files.append(self.table)
        if self.qgis:
            files.append(self.project)
        for date in DATES:
            if has_scenes and has_classes:
                files += map_files(self.date_map(date))
            if has_scenes and self.qgis:
                files.append(self.scene_picture(date))
        return files

    def _leftovers(self, wanted: list[Path], inputs: list[Path]) -> list[Path]:
        """Return what an earlier run wrote and this one will not. Users' own files are spared."""
        earlier = []
        if _starts_with(self.table, FROM_TO_HEADING):
            earlier.append(self.table)
        if _starts_with(self.project, "<qgis "):  # QGIS itself begins with a document type
            earlier.append(self.project)
        for date in DATES:
            if _is_date_map(self.date_map(date)):
                earlier.append(self.date_map(date))
            if self.scene_picture(date).is_file():
                earlier.append(self.scene_picture(date))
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


def _is_date_map(path: Path) -> bool:
    """Whether `change` wrote this map of one date. Other commands record more of a map's origin."""
    if not path.is_file():
        return False
    try:
        with open_raster(path) as dataset:
            provenance = json.loads(dataset.tags().get(PROVENANCE_TAG, "{}"))
    except (InputError, ValueError):
        return False
    return set(provenance) == {"model", "scene"}
