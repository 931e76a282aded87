"""How large a table may be."""

from __future__ import annotations

import zipfile
from pathlib import Path

from landcover.errors import InputError

MAX_BYTES = 2 << 30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 10_000

TableFile = Path | zipfile.Path


def file_size(file: TableFile) -> int:
    """Return the size of a file in bytes, unpacked if it lies in a zip."""
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).file_size


def check_bytes(file: TableFile, unpacked_bytes: int) -> None:
    """Refuse a table that has too many bytes."""
    if unpacked_bytes > MAX_BYTES:
        raise InputError(
            f"{file} holds more than the limit of {MAX_BYTES >> 30} GB for a table. "
            "Keep fewer rows."
        )


def check_shape(file: TableFile, rows: int, columns: int) -> None:
    """Refuse a table that has too many columns or cells."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{file} is past the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. "
            "Keep fewer rows or columns."
        )
