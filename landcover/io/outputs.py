"""Outputs are checked before the work starts, and appear only when they are whole."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from landcover.errors import OutputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse an output that is an input, is named twice, exists without `overwrite`, or cannot be created."""
    sources = [path for path in inputs if path and path.exists()]
    seen: set[Path] = set()
    for path in filter(None, outputs):
        if path.resolve() in seen:
            raise OutputError(f"Two outputs would both be written to {path}. Give each a name of its own.")
        seen.add(path.resolve())
        try:
            _check_output(path, sources, overwrite)
        except OSError as error:
            raise OutputError(f"Cannot create {path}: {error.strerror}. Choose another path.") from error


def _check_output(path: Path, sources: list[Path], overwrite: bool) -> None:
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists():
        if any(path.samefile(source) for source in sources):
            raise OutputError(f"{path} is an input of this run, and inputs are never replaced. Choose another name.")
        if not overwrite:
            raise OutputError(f"{path} already exists. Choose another name, or pass --overwrite to replace it.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write; it becomes `path` if the block ends well, and vanishes if not.

    The scratch file is alone in a hidden folder, which the writer may use for other files too.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
        try:
            # The usual ending stays off until the file is whole, unless the driver insists on it.
            scratch = folder / ("partial.gpkg" if path.suffix.lower() == ".gpkg" else "partial")
            yield scratch
            _rename(scratch, path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}. Check the folder's free space.") from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def _rename(scratch: Path, path: Path) -> None:
    try:
        os.replace(scratch, path)  # noqa: PTH105
    except PermissionError as error:
        spare = next(other for n in count(1) if not (other := path.with_stem(f"{path.stem}-{n}")).exists())
        scratch.rename(spare)
        raise OutputError(
            f"Cannot replace {path}; another program, such as QGIS, may have it open. The result is kept as {spare}."
        ) from error
