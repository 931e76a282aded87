"""The report beside a map. It ends in a checksum, so that an edited one is never replaced as our own."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from landcover.errors import OutputError
from landcover.io.outputs import write_text


def report_path(map_path: Path) -> Path:
    return map_path.with_suffix(".html")


def write_report(map_path: Path, page: str) -> Path:
    write_text(report_path(map_path), f"{page}\n{_checksum(page.encode(), map_path)}")
    return report_path(map_path)


def own_report(map_path: Path) -> Path | None:
    """The report beside a map, if it is just as `write_report` left it. Any other file of that name is the user's."""
    path = report_path(map_path)
    if not (os.access(path, os.R_OK) and path.is_file()):
        return None
    page, _, last_line = path.read_bytes().rpartition(b"\n")
    return path if last_line == _checksum(page, map_path).encode() else None


def remove_own_report(map_path: Path) -> None:
    """Once a map is replaced, its old report would pass for the new one's."""
    if path := own_report(map_path):
        try:
            path.unlink()
        except OSError as error:
            raise OutputError(
                f"Cannot remove {path}, the report of the old map: {error.strerror}. Delete it."
            ) from error


def _checksum(page: bytes, map_path: Path) -> str:
    """It names the map's suffix, since map.tif and map.tiff would share one report."""
    return f"<!-- landcover report of the {map_path.suffix.lower()} map: {hashlib.sha256(page).hexdigest()} -->"
