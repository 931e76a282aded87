"""How another program, such as the QGIS plugin, runs the command: `landcover --describe` and `landcover --events`."""

from __future__ import annotations

import _thread
import json
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from landcover.cli.options import WRITTEN
from landcover.cli.terminal import Terminal, spelled
from landcover.core.summary import Result
from landcover.errors import Message, Option
from landcover.version import VERSION

_KINDS: dict[type, str] = {
    click.Path: "input",
    click.Choice: "choice",
    type(click.INT): "integer",
    type(click.FLOAT): "number",
}
_printing = threading.Lock()


def describe(commands: Mapping[str, click.Command]) -> dict[str, Any]:
    """Every command with its help and its parameters, from which a dialog can be built."""
    described = {
        name: {
            "help": [
                " ".join(paragraph.split()) for paragraph in (command.help or "").split("\n\n")
            ],
            "parameters": list(map(_describe_parameter, command.params)),
        }
        for name, command in commands.items()
    }
    return {"version": VERSION, "commands": described}


def _describe_parameter(parameter: click.Parameter) -> dict[str, Any]:
    flags = parameter.opts if isinstance(parameter, click.Option) else []
    shown = flags[-1] if flags else parameter.human_readable_name.partition(".")[0]
    kind = next((kind for base, kind in _KINDS.items() if isinstance(parameter.type, base)), "text")
    if parameter.type is WRITTEN:
        kind = "output"
    return {
        "name": shown.strip("-").replace("-", "_").upper(),
        "flags": flags,
        "kind": "flag" if getattr(parameter, "is_flag", False) else kind,
        "form": parameter.metavar or "",
        "choices": list(getattr(parameter.type, "choices", ())),
        "required": parameter.required,
        "multiple": parameter.multiple or parameter.nargs != 1,
        "help": " ".join((getattr(parameter, "help", None) or "").split()),
    }


class Events(Terminal):
    """Prints all that a terminal would show as lines of JSON, in which the options that a message names are data."""

    def show(self, result: Result) -> None:
        self.warn(result.shown_warnings())
        summary = [
            part
            if isinstance(part, str)
            else [list(map(_as_text, row)) for row in (part.header, *part.rows)]
            for part in result.findings()
        ]
        _emit(
            "result",
            json=result.to_json(),
            summary=summary,
            files=list(map(str, result.written.values())),
        )

    def status(self, text: str) -> None:
        _emit("status", text=text)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            _emit("warning", text=warning)

    @contextmanager
    def _bar(self, stage: str, total: int) -> Iterator[Callable[[], None]]:
        done = -1

        def advance() -> None:
            nonlocal done
            done += 1
            _emit("progress", stage=stage, done=done, total=total)

        advance()
        yield advance


def emit_error(error: click.ClickException) -> None:
    text = error.message if isinstance(error.message, Message) else error.format_message()
    if isinstance(error, click.UsageError) and error.ctx:  # whose flags are plain text
        flags = "|".join(
            flag for one in error.ctx.command.params for flag in one.opts if flag.startswith("--")
        )
        text = Message(
            re.sub(rf"(?<!\S)'?({flags})(?![\w-])'?", lambda flag: f"{Option(flag[1][2:])}", text)
        )
    _emit("error", text=text)


def stop_when_input_closes() -> None:
    """The caller cancels in this way on any system, and no run outlives a caller that has crashed."""
    # On Windows, a read that waits on descriptor 0 itself would hang the loading of libraries.
    watched = os.dup(0)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        while os.read(watched, 4096):
            pass
        while True:  # a callback from compiled code can swallow the exception
            _thread.interrupt_main(signal.SIGTERM)
            time.sleep(0.5)

    threading.Thread(target=watch, daemon=True).start()


def _emit(event: str, **fields: Any) -> None:
    line = json.dumps({"event": event, **spelled(fields, _as_data)}, allow_nan=False)
    with _printing:
        print(line, flush=True)


def _as_text(cell: object) -> str:
    return cell if isinstance(cell, str) else str(cell)


def _as_data(text: str) -> Any:
    if not isinstance(text, Message) or all(isinstance(part, str) for part in text.parts):
        return text
    return {
        "$parts": [
            part if isinstance(part, str) else part.as_flag().split(" ", 1) for part in text.parts
        ]
    }
