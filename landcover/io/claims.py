"""Folders that a run holds while it lives: its claim on outputs, and its temporary files.

Each holds a lock file. The lock works between threads and processes, and ends with its process.
"""

from __future__ import annotations

import os
import random
import re
import shutil
import tempfile
import time
import uuid
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from landcover.core.names import name_key
from landcover.errors import OutputError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_SCRATCH = re.compile(r"\.(.+)\.\w+\.partial")
_CLAIM = re.compile(r"\.landcover-\w+\.claim")
_LOCK_FILE = "lock"
# Release 0.2.0 has another kind of lock, and calls its list "names". With another name for the
# list, neither release takes the other's live folders for abandoned.
_NAMES_FILE = "claimed"
_REMOVAL_TRIES = 20

_held_folders: set[Path] = set()  # by this process


class _Holder(NamedTuple):
    """The run that made a folder."""

    is_alive: bool
    names: list[str]  # of the outputs that it claimed


def scratch_for(path: Path) -> Path:
    """Name a new folder in which to write `path`. Whoever next claims `path` clears it."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def claiming(paths: Iterable[Path], seconds: float = 0.5) -> Iterator[None]:
    """Keep other runs from `paths`, and clear what killed runs left of them.

    Raise an OutputError if another run holds one of them for longer than `seconds`.
    """
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in paths:
        folders[path.parent][name_key(path.name)] = path
    deadline = time.monotonic() + seconds
    while True:
        with ExitStack() as stack:
            taken = []
            for folder, wanted in folders.items():
                taken += _claim(stack, folder, wanted)
            if not taken:
                yield
                return
        if time.monotonic() > deadline:
            raise OutputError(
                f"Another run is writing {taken[0]}. Wait for it to end, or choose another name."
            )
        # Two runs that began together have both stepped back. Chance decides which goes first.
        time.sleep(random.SystemRandom().uniform(0, 0.1))


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a private temporary folder, and clear those of this user's killed runs."""
    folder = Path(tempfile.mkdtemp(prefix="landcover-", suffix=".temporary"))
    with _holding(folder, ()):
        for other in folder.parent.glob("landcover-*.temporary"):
            with suppress(OSError):
                if other != folder and other.lstat().st_uid == folder.stat().st_uid:
                    _clear_if_abandoned(other)
        yield folder


class KeptFolder:
    """A `temporary_folder` that is removed when this object is freed, or else at exit."""

    def __init__(self) -> None:
        clean_up = ExitStack()
        weakref.finalize(self, clean_up.close)
        self.path = clean_up.enter_context(temporary_folder())


def remove_own_folders() -> None:
    """Remove this process's claims and unfinished files, just before it ends with no clean-up.

    What is still open on Windows stays, and the next run clears it.
    """
    for folder in list(_held_folders):
        with suppress(OSError):
            _clear_scratch(_hidden_in(folder.parent), _names_claimed_in(folder))
        if os.name != "nt":  # or the list of names would go, and the open lock file would stay
            shutil.rmtree(folder, ignore_errors=True)


def _claim(stack: ExitStack, folder: Path, wanted: dict[str, Path]) -> list[Path]:
    """Claim outputs in one folder until `stack` closes, and return those that another run holds.

    The names are announced first, and only then are other claims read. So of two runs that start
    together, at least one sees the other.
    """
    claim = folder.absolute() / f".landcover-{uuid.uuid4().hex[:12]}.claim"
    try:
        for missing in reversed([parent for parent in claim.parents if not parent.exists()]):
            stack.callback(_remove_if_empty, missing)
        claim.mkdir(parents=True)
        stack.enter_context(_holding(claim, wanted))
    except OSError as error:
        path = next(iter(wanted.values()))
        raise OutputError(
            f"Cannot create {path}: {error.strerror}. Choose another path."
        ) from error
    entries = _hidden_in(claim.parent)
    busy: set[str] = set()
    abandoned: set[str] = set()
    for entry in entries:
        if entry != claim and _CLAIM.fullmatch(entry.name):
            with suppress(OSError):  # it is only just being made, or has just gone
                holder = _clear_if_abandoned(entry)
                if holder.is_alive:
                    busy.update(holder.names)
                else:
                    abandoned.update(holder.names)
    _clear_scratch(entries, {*wanted, *abandoned} - busy)
    taken = [path for name, path in wanted.items() if name in busy]
    if not taken:
        stack.callback(lambda: _clear_scratch(_hidden_in(claim.parent), wanted))
    return taken


@contextmanager
def _holding(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Lock `folder`, list `names` in it, and remove it afterwards."""
    with ExitStack() as stack:
        _held_folders.add(folder)
        stack.callback(_held_folders.discard, folder)
        stack.callback(_remove, folder)
        try:
            stack.enter_context(_lock_of(folder))
        except (OSError, NotImplementedError):
            pass  # The file system has no locks. With no list, no run takes this one for dead.
        else:
            (folder / _NAMES_FILE).write_bytes(os.fsencode("/".join(names)))
        yield


def _clear_if_abandoned(folder: Path) -> _Holder:
    """Remove `folder` if the run that made it has ended, and say what is known of that run."""
    names = _names_claimed_in(folder)
    try:
        with _lock_of(folder):
            pass
    except TimeoutError:
        return _Holder(is_alive=True, names=names)
    _remove(folder)
    return _Holder(is_alive=False, names=names)


def _names_claimed_in(folder: Path) -> list[str]:
    return os.fsdecode((folder / _NAMES_FILE).read_bytes()).split("/")


def _lock_of(folder: Path) -> BaseFileLock:
    from filelock import FileLock

    # The last user of a temporary folder may be on another thread than the first. A soft lock
    # would outlive a killed run.
    return FileLock(folder / _LOCK_FILE, timeout=0, thread_local=False, fallback_to_soft=False)


def _remove(folder: Path) -> None:
    """Remove a folder whose lock is released.

    Windows cannot do so while another run has the lock file open, which it does only for a moment.
    """
    for _ in range(_REMOVAL_TRIES):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):  # noqa: PTH110
            return
        time.sleep(0.01)


def _hidden_in(folder: Path) -> list[Path]:
    return list(folder.glob(".*"))


def _clear_scratch(entries: Iterable[Path], names: Collection[str]) -> None:
    for entry in entries:
        if (match := _SCRATCH.fullmatch(entry.name)) and name_key(match[1]) in names:
            shutil.rmtree(entry, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
