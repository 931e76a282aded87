"""Where the panel's files go, and which of its old maps it deletes.

The files that hold a person's answers are found by their names, and not through the project. So
they are found again after a crash, even if the project was never saved.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from qgis.core import QgsProject, QgsProviderRegistry

from ..layers import file_of
from .labelling import CLASS_FIELD
from .state import Choices


def folder_for_maps(choices: Choices) -> Path | None:
    """Return the chosen folder, or else one beside the labels or the scene, if they are files."""
    if choices.folder:
        return Path(choices.folder)
    for layer_id in (choices.labels_id, choices.scene_id):
        file = _file_of_id(layer_id)
        if file is not None:
            return file.with_name(f"{file.stem}-maps")
    return None


def beside_labels(choices: Choices, ending: str) -> Path | None:
    """Return a path whose name is that of the labels, then a hyphen, then `ending`."""
    labels = QgsProject.instance().mapLayer(choices.labels_id)
    if labels is None:
        return None
    file = file_of(labels)
    if file is None:
        folder = folder_for_maps(choices)
        return folder and folder / f"{_plain(labels.name())}-{ending}"
    parts = QgsProviderRegistry.instance().decodeUri(labels.providerType(), labels.source())
    table = parts.get("layerName")
    # QGIS names the only layer of a file in its source, or not, by the way that it was opened.
    if table and _count_tables(file) > 1:
        ending = f"{_plain(table)}-{ending}"
    return file.with_name(f"{file.stem}-{ending}")


def answers_file(choices: Choices) -> Path | None:
    """Return the file for the answers to suggested points."""
    if choices.class_field == CLASS_FIELD:
        return beside_labels(choices, "answers.gpkg")
    return beside_labels(choices, f"{_plain(choices.class_field)}-answers.gpkg")


def sample_stem(choices: Choices) -> Path | None:
    """Return the path, without number and ending, of the samples for the panel's own maps.

    It names the scene, since the answers for one date say nothing of another.
    """
    scene_file = _file_of_id(choices.scene_id)
    scene_name = scene_file.stem if scene_file else "scene"
    return beside_labels(choices, f"{scene_name}-sample")


def last_numbered(stem: Path, ending: str) -> Path | None:
    """Return the file `STEM-N.ENDING` with the highest number, if there is one."""
    number = _last_number(stem, re.escape(ending) + "$")
    return _numbered(stem, number, ending) if number else None


def next_numbered(stem: Path, ending: str) -> Path:
    """Return a path `STEM-N.ENDING` whose number no file of any ending has."""
    return _numbered(stem, _last_number(stem, r"[.-]") + 1, ending)


class OldMaps:
    """Deletes the maps that were only steps on the way.

    It knows only the maps made since the panel opened, so it never deletes any other file.
    """

    _LATEST_KEPT = 2

    def __init__(self) -> None:
        # The files of each map, with the time at which each was written.
        self._files: dict[Path, dict[Path, int]] = {}
        self._kept: set[Path] = set()

    def add(self, map_file: Path) -> None:
        """Note a new map, and delete those before the last that nobody has kept."""
        self._files[map_file] = _files_of_map(map_file)
        in_folder = [path for path in self._files if path.parent == map_file.parent]
        for old_map in in_folder[: -self._LATEST_KEPT]:
            written = self._files.pop(old_map)
            is_kept = _is_any_open(written) or old_map.resolve() in self._kept
            if not is_kept and _files_of_map(old_map) == written:
                for path in _files_of_map(old_map, with_caches=True):
                    with suppress(OSError):  # On Windows, another program may hold it open.
                        path.unlink()

    def keep(self, map_file: Path) -> None:
        """Never delete this map."""
        self._kept.add(map_file.resolve())

    def keep_open_maps(self, *_: object) -> None:
        """Never delete a map that the open project shows. Call this when it is saved."""
        for map_file, written in self._files.items():
            if _is_any_open(written):
                self.keep(map_file)


def _is_any_open(paths: Iterable[Path]) -> bool:
    open_files = set(map(file_of, QgsProject.instance().mapLayers().values()))
    return any(path.resolve() in open_files for path in paths)


def _files_of_map(map_file: Path, with_caches: bool = False) -> dict[Path, int]:
    """QGIS keeps statistics in the .aux.xml file, so a change to it is not the user's."""
    return {
        path: path.stat().st_mtime_ns
        for path in map_file.parent.glob(f"{map_file.stem}[.-]*")
        if with_caches or not path.name.endswith(".aux.xml")
    }


def _numbered(stem: Path, number: int, ending: str) -> Path:
    return stem.with_name(f"{stem.name}-{number}{ending}")


def _last_number(stem: Path, ending_pattern: str) -> int:
    last_number = 0
    for path in stem.parent.glob(f"{glob.escape(stem.name)}-*"):
        match = re.match(rf"{re.escape(stem.name)}-(\d+){ending_pattern}", path.name)
        if match:
            last_number = max(last_number, int(match[1]))
    return last_number


def _file_of_id(layer_id: str) -> Path | None:
    layer = QgsProject.instance().mapLayer(layer_id)
    return None if layer is None else file_of(layer)


@cache
def _count_tables(file: Path) -> int:
    tables = QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(str(file))
    return sum(table.name() != "layer_styles" for table in tables)


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name)
