"""Outputs are checked before the work starts, and appear only when they are whole."""

from __future__ import annotations

import csv
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import count
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from landcover.errors import Option, OutputError
from landcover.io.claims import claiming, scratch_for

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class _Run(NamedTuple):
    inputs: list[Path | None]
    claimed: set[Path]
    claims: ExitStack


_run: ContextVar[_Run] = ContextVar("run")


@contextmanager
def one_run(*inputs: Path | None) -> Iterator[_Run]:
    """Mark the span of one command or call. Inside another run, this joins that run.

    The outputs that the run checks are its own until it ends, and none may be one of `inputs`.
    """
    with ExitStack() as stack:
        run = _run.get(None)
        if run is None:
            run = _Run(inputs=[], claimed=set(), claims=stack)
            token = _run.set(run)
            stack.callback(_run.reset, token)
        run.inputs.extend(inputs)
        yield run


def claim(outputs: Iterable[Path]) -> None:
    """Keep other runs from `outputs` until this one ends.

    Raise an OutputError for one that another run holds, or that cannot be created.
    """
    with one_run() as run:
        wanted = [path for path in outputs if path not in run.claimed]
        run.claims.enter_context(claiming(wanted))
        run.claimed.update(wanted)


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], overwrite: bool
) -> None:
    """Claim the outputs of a run before its work starts. None stands for no file.

    Raise an OutputError for one that is an input, is named twice, exists without `overwrite`, or
    cannot be created.
    """
    paths = [path for path in outputs if path]
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise OutputError(
                f"Two outputs would both be written to {path}. Give each a name of its own."
            )
        seen.add(path.resolve())
    protect_inputs(paths, inputs)
    claim(paths)
    refuse_existing(paths, overwrite)  # only now, since another run may have just ended


def refuse_existing(outputs: Iterable[Path], overwrite: bool) -> None:
    """Raise an OutputError for an output that is a folder, or exists without `overwrite`."""
    for path in filter(os.path.exists, outputs):
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Give the name of a file to write.")
        if not overwrite:
            raise OutputError(
                f"{path} already exists. "
                f"Choose another name, or pass {Option('overwrite', True)} to replace it."
            )


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is one of `inputs`, or a file behind one, under whatever name."""
    existing = list(filter(os.path.isfile, outputs))
    if not existing:
        return
    from landcover.io.input_files import files_behind

    with one_run() as run:
        sources = set(map(_identity, files_behind(filter(None, [*inputs, *run.inputs]))))
    for path in existing:
        if _identity(path) in sources:
            raise OutputError(
                f"{path} is an input of this run, and inputs are never replaced. "
                "Choose another name."
            )


def _identity(path: Path) -> object:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write; it becomes `path` if the block ends well, and vanishes if not.

    The scratch file is alone in a hidden folder, which the writer may use for other files too.
    """
    try:
        # Not `mkdtemp`: on Windows, what is renamed out of its folder stays private to its author.
        folder = scratch_for(path)
        folder.mkdir(parents=True)
        try:
            # The usual ending stays off until the file is whole, unless the driver insists on it.
            scratch = folder / ("partial.gpkg" if path.suffix.lower() == ".gpkg" else "partial")
            yield scratch
            _rename(scratch, path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder's free space."
        ) from error


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, which appears only when it is whole."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def numbered_spare(path: Path) -> Path:
    """Give the first of NAME-1, NAME-2 and so on that is free."""
    spares = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
    return next(spare for spare in spares if not spare.exists())


def path_from(folder: Path, path: Path) -> Path:
    """Give the path by which a file in `folder` names `path`. It is relative wherever it can be."""
    folder = folder.resolve()
    path = path.resolve()
    if path.drive != folder.drive:  # On Windows, no relative path leads to another drive.
        return path
    return Path(os.path.relpath(path, folder))


def _rename(scratch: Path, path: Path) -> None:
    try:
        os.replace(scratch, path)  # noqa: PTH105
    except PermissionError as error:
        spare = numbered_spare(path)
        scratch.rename(spare)
        raise OutputError(
            f"Cannot replace {path}; another program, such as QGIS, may have it open. "
            f"The result is kept as {spare}."
        ) from error


def as_text(value: object) -> str:
    """Give the text of a table's cell, which is empty for None and NaN.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return ""
    text = str(value)
    is_formula = (
        not isinstance(value, Real) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    )
    return f"'{text}" if is_formula else text


def write_csv(path: Path, header: Sequence[object], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file that is safe to open in a spreadsheet."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
