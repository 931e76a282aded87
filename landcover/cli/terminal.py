"""What a command shows: results on standard output, progress and warnings on standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table as RichTable

from landcover._numba import compiling
from landcover.core import progress
from landcover.core.summary import Result, Table
from landcover.errors import spell


class Terminal:
    """Shows a run's progress and result. Users' text is printed as it is, never read as markup."""

    def __init__(self, as_json: bool, quiet: bool) -> None:
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        plain: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
        self._as_json = as_json
        self._quiet = quiet
        self._out = Console(quiet=quiet, width=None if sys.stdout.isatty() else 120, **plain)
        self._err = Console(stderr=True, **plain)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
        )
        self._bars = Progress(*columns, TimeRemainingColumn(), console=self._err, transient=True)

    def __enter__(self) -> Terminal:
        self._token = progress.display.set(self._bar)
        compiling.listeners[:] = [self._say_compiling]
        return self

    def __exit__(self, *exception: object) -> None:
        progress.display.reset(self._token)
        compiling.listeners.clear()
        if self._bars.live.is_started:
            self._bars.stop()

    def show(self, result: Result) -> None:
        """Print a result. Its warnings come last, where they stay on the screen."""
        if self._as_json:
            print(json.dumps(spelled(result.to_json()), allow_nan=False))
        else:
            for part in result.summary():
                if isinstance(part, str):
                    self._out.print(spell(part), soft_wrap=True)
                else:
                    self._out.print(_drawn(part))
        self.warn(result.shown_warnings())

    def status(self, text: str) -> None:
        """Say what is going on, where the progress is shown."""
        if not self._quiet:
            self._err.print(text, soft_wrap=True)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self._err.print(f"Warning: {spell(warning)}", style="yellow", soft_wrap=True)

    def _say_compiling(self) -> None:
        compiling.listeners.clear()
        self.status(
            "Compiling for this computer. It takes up to a minute, and only the first time a step "
            "runs."
        )

    @contextmanager
    def _bar(self, stage: str, total: int) -> Iterator[Callable[[], None]]:
        if self._quiet or not self._err.is_terminal:
            self.status(f"{stage} ...")
            yield lambda: None
            return
        self._bars.start()
        task = self._bars.add_task(stage, total=total)
        try:
            yield lambda: self._bars.advance(task)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()


def _drawn(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(table.header):
        drawn.add_column(
            name, justify="left" if index < table.text_columns else "right", overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*map(str, spelled(list(row))))
    return drawn


def spelled(value: Any, spelling: Callable[[str], Any] = spell) -> Any:
    """Spell the options in every message within `value`, by default as the command line does."""
    if isinstance(value, dict):
        return {key: spelled(item, spelling) for key, item in value.items()}
    if isinstance(value, list):
        return [spelled(item, spelling) for item in value]
    return spelling(value) if isinstance(value, str) else value
