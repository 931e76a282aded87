"""The output folder, which is the state that a run resumes from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from landcover.batch.marks import read_mark
from landcover.errors import OutputError
from landcover.io.maps.geotiff import style_file
from landcover.io.maps.writing import map_files
from landcover.io.outputs import replacing
from landcover.io.qgis.styles import is_users_style


@dataclass(frozen=True)
class Folder:
    """Maps lie at the top. What only `batch` needs is hidden, where `*.tif` does not find it."""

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

    @property
    def overlaps(self) -> Path:
        return self.private / "overlaps"

    def map(self, name: str) -> Path:
        return self.path / f"{name}.tif"

    def confidence(self, name: str) -> Path:
        return self.private / f"{name}.confidence"

    def outdated(self, name: str) -> Path:
        return self.private / f"{name}.outdated"

    def holds(self, name: str, key: str) -> bool:
        """Tell whether the map with this key is here. One that was set aside is put back."""
        if read_mark(self.confidence(name)).get("key") != key:
            return False
        if not self.map(name).exists() and read_mark(self.outdated(name)).get("key") == key:
            move_map(self.outdated(name), self.map(name))
        return read_mark(self.map(name)).get("key") == key

    def set_aside(self, name: str) -> None:
        """Hide an outdated map until it is made again, and remove the table that counts it."""
        if is_batch_map(self.map(name)):
            move_map(self.map(name), self.outdated(name))
            with suppress(OSError):
                self.areas.unlink()

    def drop_outdated(self, name: str) -> None:
        """Remove the map that was set aside, now that a new one is there."""
        for file in map_files(self.outdated(name)):
            if not is_users_style(file):
                file.unlink(missing_ok=True)


def is_batch_map(path: Path) -> bool:
    """Tell whether `batch` made this file, as the map of one input."""
    return "key" in read_mark(path)


def move_map(source: Path, target: Path) -> None:
    """Rename a map with its side files. A style that the user saved stays where it is."""
    try:
        target.parent.mkdir(exist_ok=True)
        for old, new in zip(map_files(source), map_files(target), strict=True):
            if is_users_style(new):
                continue
            if old.exists() and not is_users_style(old):
                old.replace(new)
            else:
                new.unlink(missing_ok=True)  # it belongs to another map
    except OSError as error:
        raise OutputError(
            f"Cannot move {source} to {target}: {error.strerror}. "
            "Close it if QGIS or another program has it open."
        ) from error


@contextmanager
def keeping_style(path: Path, keep: bool) -> Iterator[None]:
    """With `keep`, put back a style that the user saved, after its map has been written again."""
    style = style_file(path)
    if not (keep and is_users_style(style)):
        yield
        return
    saved = style.read_bytes()
    yield
    with replacing(style) as scratch:
        scratch.write_bytes(saved)
