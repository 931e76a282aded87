"""Running `landcover --events`, and passing on what it says in the words of a dialog."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from . import installation, process
from .parameters import name_algorithms

SET_IT_UP = "Open Raster > Landcover and press Set up."


class ResultFeedback(QgsProcessingFeedback):
    """The feedback of a caller that shows the result itself, and has its own names for options."""

    def spell(self, flag: str, value: str | None = None) -> str:
        """Return the caller's name for an option."""
        raise NotImplementedError

    def take_result(self, result: dict[str, Any], name_layers: Callable[[str], str]) -> None:
        """Take the `result` event. `name_layers` replaces the temporary files in a message."""
        raise NotImplementedError


def read_event(line: str, spell: Callable[..., str]) -> dict[str, Any] | None:
    """Return the event on a line, with the options in its messages spelled, or else None."""

    def join_message(item: dict[str, Any]) -> Any:
        if "$parts" not in item:
            return item
        return "".join(part if isinstance(part, str) else spell(*part) for part in item["$parts"])

    if not line.startswith('{"event"'):
        return None
    return json.loads(line, object_hook=join_message)


def run(
    words: Sequence[str],
    feedback: QgsProcessingFeedback,
    spell: Callable[..., str],
    layer_names: Mapping[str, str],
) -> dict[str, Any]:
    """Run a command to its end, and return its `result` event.

    Args:
        words: The command's name, options and arguments.
        feedback: Gets the progress and the messages, and may cancel the run.
        spell: Gives the dialog's name for an option, from its flag and any value.
        layer_names: The name of the layer that each temporary file stands for.
    """
    try:
        program = installation.find(feedback.isCanceled)
    except installation.NotInstalled as error:
        raise QgsProcessingException(f"{error} {SET_IT_UP}") from None
    if isinstance(feedback, ResultFeedback):
        spell = feedback.spell
    listener = _Listener(feedback, spell, layer_names)
    ended = process.run([*program, "--events", *words], feedback.isCanceled, listener.read_line)
    if listener.error:
        raise QgsProcessingException(listener.error)
    if ended.code or not listener.result:
        cause = listener.last_plain_line or "The computer may have run out of memory."
        raise QgsProcessingException(
            f"landcover stopped unexpectedly, with code {ended.code}. {cause}"
        )
    if isinstance(feedback, ResultFeedback):
        feedback.take_result(listener.result, listener.name_layers)
    return listener.result


class _Listener:
    """Reads the command's events, shows them, and keeps how the run ended."""

    def __init__(
        self,
        feedback: QgsProcessingFeedback,
        spell: Callable[..., str],
        layer_names: Mapping[str, str],
    ) -> None:
        self._feedback = feedback
        self._spell = spell
        self._layer_names = layer_names
        self.result: dict[str, Any] = {}
        self.error = ""
        self.last_plain_line = ""

    def read_line(self, line: str) -> None:
        event = read_event(line, self._spell)
        if event is None:
            self.last_plain_line = line
            self._feedback.pushConsoleInfo(line)
            return
        kind = event["event"]
        if kind == "progress":
            if event["done"] == 0:
                self._feedback.setProgressText(event["stage"])
            self._feedback.setProgress(100 * event["done"] / max(event["total"], 1))
        elif kind == "status":
            self._feedback.setProgressText(event["text"])
        elif kind == "warning":
            self._feedback.pushWarning(self._reword(event["text"]))
        elif kind == "error":
            self.error = self._reword(event["text"])
        elif kind == "result":
            self.result = event
            self._show_summary(event["summary"])

    def _show_summary(self, summary: list[Any]) -> None:
        for part in summary:
            if isinstance(part, str):
                self._feedback.pushInfo(self._reword(part))
            else:
                self._feedback.pushConsoleInfo(_table_text(part))

    def _reword(self, text: str) -> str:
        text = self.name_layers(text)
        if isinstance(self._feedback, ResultFeedback):
            return text  # That caller has its own names for the commands.
        return name_algorithms(text)

    def name_layers(self, text: str) -> str:
        for path, name in self._layer_names.items():
            text = text.replace(path, name)
        return text


def _table_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    # The log is HTML, in which plain spaces would close up.
    return "\n".join(lines).replace(" ", "\N{NO-BREAK SPACE}")
