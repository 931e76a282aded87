"""How another program, such as the QGIS plugin, runs the command.

`landcover --describe` lists the commands and their options. `landcover --events` reports a run as
lines of JSON.
"""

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
    """List every command with its help and its parameters, from which a dialog can be built."""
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
    return {
        "name": shown.strip("-").replace("-", "_").upper(),
        "flags": flags,
        "kind": _kind_of(parameter),
        "form": parameter.metavar or "",
        "choices": list(getattr(parameter.type, "choices", ())),
        "required": parameter.required,
        "multiple": parameter.multiple or parameter.nargs != 1,
        "help": " ".join((getattr(parameter, "help", None) or "").split()),
    }


def _kind_of(parameter: click.Parameter) -> str:
    if getattr(parameter, "is_flag", False):
        return "flag"
    if parameter.type is WRITTEN:
        return "output"
    for base, kind in _KINDS.items():
        if isinstance(parameter.type, base):
            return kind
    return "text"


class Events(Terminal):
    """Prints all that a terminal would show, as lines of JSON.

    The options that a message names are kept apart from its text, for the caller to spell.
    """

    def show(self, result: Result) -> None:
        self.warn(result.shown_warnings())
        summary: list[Any] = []
        for part in result.findings():
            if isinstance(part, str):
                summary.append(part)
            else:
                summary.append([list(map(_as_text, row)) for row in (part.header, *part.rows)])
        emit(
            "result",
            json=result.to_json(),
            summary=summary,
            files=list(map(str, result.written.values())),
        )

    def status(self, text: str) -> None:
        emit("status", text=text)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            emit("warning", text=warning)

    @contextmanager
    def _bar(self, stage: str, total: int) -> Iterator[Callable[[], None]]:
        done = -1

        def advance() -> None:
            nonlocal done
            done += 1
            emit("progress", stage=stage, done=done, total=total)

        advance()
        yield advance


def emit_error(error: click.ClickException) -> None:
    """Report the error that ended a run."""
    text = error.message if isinstance(error.message, Message) else error.format_message()
    if isinstance(error, click.UsageError) and error.ctx:
        # click names flags in plain text, so they are found and turned into options.
        flags = [flag for parameter in error.ctx.command.params for flag in parameter.opts]
        names = "|".join(flag.removeprefix("--") for flag in flags if flag.startswith("--"))
        pattern = rf"(?<!\S)'?--({names})(?![\w-])'?"
        text = Message(re.sub(pattern, lambda match: f"{Option(match[1])}", text))
    emit("error", text=text)


def stop_when_input_closes() -> None:
    """Stop the run when standard input is closed.

    The caller can cancel in this way on any system, and no run outlives a caller that has crashed.
    """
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


def emit(event: str, **fields: Any) -> None:
    """Print one event as a line of JSON."""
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
