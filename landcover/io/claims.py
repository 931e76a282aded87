"""Folders that a run holds while it lives: its claim on outputs, and its temporary files.

The lock is SQLite's, which works between threads and processes on every system, and ends with its process.
"""

from __future__ import annotations

import os
import random
import re
import shutil
import sqlite3
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from landcover.core.names import name_key
from landcover.errors import OutputError

_SCRATCH = re.compile(r"\.(.+)\.\w+\.partial")
_CLAIM = re.compile(r"\.landcover-\w+\.claim")
_LOCK, _NAMES = "lock", "names"


def scratch_for(path: Path) -> Path:
    """A new name for a folder in which to write `path`. Whoever next claims `path` clears it."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def claiming(paths: Iterable[Path], seconds: float = 0.5) -> Iterator[None]:
    """Keep other runs from `paths`, and clear what killed runs left. Refuse if one stays taken for `seconds`."""
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in paths:
        folders[path.parent][name_key(path.name)] = path
    deadline = time.monotonic() + seconds
    while True:
        with ExitStack() as stack:
            taken = [
                path for folder, wanted in folders.items() for path in _claim(stack, folder, wanted)
            ]
            if not taken:
                yield
                return
        if time.monotonic() > deadline:
            raise OutputError(
                f"Another run is writing {taken[0]}. Wait for it to end, or choose another name."
            )
        time.sleep(
            random.SystemRandom().uniform(0, 0.1)
        )  # two that began together have both stepped back


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder among the system's temporary files. Those of this user's killed runs are cleared."""
    folder = Path(tempfile.mkdtemp(prefix="landcover-", suffix=".temporary"))
    with _holding(folder, ()):
        for other in folder.parent.glob("landcover-*.temporary"):
            with suppress(OSError, sqlite3.Error):
                if other.lstat().st_uid == folder.stat().st_uid and not _read_holder(other)[0]:
                    shutil.rmtree(other)
        yield folder


def _claim(stack: ExitStack, folder: Path, wanted: dict[str, Path]) -> list[Path]:
    """Announce the names, and only then look at others' claims, so that of two runs at least one sees the other."""
    own = folder.absolute() / f".landcover-{uuid.uuid4().hex[:12]}.claim"
    try:
        for missing in reversed([parent for parent in own.parents if not parent.exists()]):
            stack.callback(_remove_if_empty, missing)
        own.mkdir(parents=True)
        stack.enter_context(_holding(own, wanted))
    except OSError as error:
        path = next(iter(wanted.values()))
        raise OutputError(
            f"Cannot create {path}: {error.strerror}. Choose another path."
        ) from error
    entries = _hidden_in(own.parent)
    busy: set[str] = set()
    abandoned: set[str] = set()
    for entry in entries:
        if entry != own and _CLAIM.fullmatch(entry.name):
            with suppress(OSError, sqlite3.Error):  # it is only just being made, or has just gone
                alive, names = _read_holder(entry)
                (busy if alive else abandoned).update(names)
                if not alive:
                    shutil.rmtree(entry)
    _clear_scratch(entries, {*wanted, *abandoned} - busy)
    taken = [path for name, path in wanted.items() if name in busy]
    if not taken:
        stack.callback(lambda: _clear_scratch(_hidden_in(own.parent), wanted))
    return taken


@contextmanager
def _holding(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Lock `folder`, list `names` in it, and remove it afterwards."""
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        # On a file system that has no locks the run goes on, and with no list no other takes it for dead.
        with suppress(sqlite3.Error):
            lock = stack.enter_context(
                closing(sqlite3.connect(folder / _LOCK, timeout=0, check_same_thread=False))
            )
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            (folder / _NAMES).write_bytes(os.fsencode("/".join(names)))
        yield


def _read_holder(folder: Path) -> tuple[bool, list[str]]:
    """Whether the run that made `folder` is alive, and the names that it listed."""
    names = os.fsdecode((folder / _NAMES).read_bytes()).split("/")
    try:
        with closing(sqlite3.connect(folder / _LOCK, timeout=0)) as lock:
            lock.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return True, names
    return False, names


def _hidden_in(folder: Path) -> list[Path]:
    return list(folder.glob(".*"))


def _clear_scratch(entries: Iterable[Path], names: Collection[str]) -> None:
    for entry in entries:
        if (match := _SCRATCH.fullmatch(entry.name)) and name_key(match[1]) in names:
            shutil.rmtree(entry, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
