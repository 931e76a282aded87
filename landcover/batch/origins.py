"""Telling inputs apart. One is the same as before if it is in the same place, or if its files hold the same."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from landcover.batch.folder import digest

_BLOCK, _BLOCKS = 2**16, 64
_ADDED_BY_VIEWERS = (".aux.xml", ".ovr")


class Contents(NamedTuple):
    identity: str  # the same for a copy, wherever it is
    stamp: str  # changes when a file does


def place_of(paths: Iterable[Path]) -> str:
    """A digest, since maps are shared and paths are private."""
    return digest(sorted({os.path.normcase(path.resolve()) for path in paths}))


def read_contents(files: Iterable[Path]) -> Contents:
    found = sorted((path.name, *_read(path)) for path in files if not path.is_dir())
    held = sorted(sample for name, sample, _ in found if not name.lower().endswith(_ADDED_BY_VIEWERS))
    return Contents(digest(held), digest(found))


def _read(path: Path) -> tuple[str, int]:
    """A digest of the file's size and of blocks spread over it, which cover a small file, and its time."""
    if not path.exists():  # an address on the network
        return digest(str(path)), 0
    status = path.stat()
    sample, last = hashlib.sha256(b"%d:" % status.st_size), max(status.st_size - _BLOCK, 0)
    with path.open("rb") as file:
        for start in (*range(0, last, max(_BLOCK, last // _BLOCKS)), last):
            file.seek(start)
            sample.update(file.read(_BLOCK))
    return sample.hexdigest(), status.st_mtime_ns
