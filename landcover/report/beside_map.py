"""The report beside a map. It ends in a checksum, so that one that was edited is never replaced."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from landcover.errors import OutputError
from landcover.io.outputs import write_text


def report_path(map_path: Path) -> Path:
    """Return where the report of a map goes."""
    return map_path.with_suffix(".html")


def write_report(map_path: Path, page: str) -> Path:
    """Write the HTML `page` beside a map, and return its path."""
    write_text(report_path(map_path), f"{page}\n{_checksum(page.encode(), map_path)}")
    return report_path(map_path)


def own_report(map_path: Path) -> Path | None:
    """Return the report beside a map, if it is just as `write_report` left it.

    Any other file of that name is the user's.
    """
    path = report_path(map_path)
    if not (os.access(path, os.R_OK) and path.is_file()):
        return None
    page, _, last_line = path.read_bytes().rpartition(b"\n")
    return path if last_line == _checksum(page, map_path).encode() else None


def remove_own_report(map_path: Path) -> None:
    """Remove the report of a map that was replaced, or it would be taken for the new map's."""
    path = own_report(map_path)
    if path is None:
        return
    try:
        path.unlink()
    except OSError as error:
        raise OutputError(
            f"Cannot remove {path}, the report of the old map: {error.strerror}. Delete it."
        ) from error


def _checksum(page: bytes, map_path: Path) -> str:
    """Return the last line. It names the suffix, since map.tif and map.tiff share one report."""
    digest = hashlib.sha256(page).hexdigest()
    return f"<!-- landcover report of the {map_path.suffix.lower()} map: {digest} -->"
