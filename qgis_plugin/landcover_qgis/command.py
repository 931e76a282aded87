"""Running `landcover --events`, and passing on what it says in the terms of a dialog."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from . import installation, process

SET_IT_UP = "Open Raster > Landcover and press Set up."
Spelling = Callable[..., str]  # given an option's flag, and any value


def run(
    words: Sequence[str], feedback: QgsProcessingFeedback, spell: Spelling, names: Mapping[str, str]
) -> dict[str, Any]:
    """The command's `result` event. `names` gives the layer that each temporary file stands for."""
    events: dict[str, Any] = {}
    stray: list[str] = []

    def join(item: dict[str, Any]) -> Any:
        parts = item.get("$parts")
        return (
            item
            if parts is None
            else "".join(part if isinstance(part, str) else spell(*part) for part in parts)
        )

    def shown(text: str) -> str:
        for path, name in names.items():
            text = text.replace(path, name)
        return text

    def hear(line: str) -> None:
        if not line.startswith('{"event"'):
            stray.append(line)
            feedback.pushConsoleInfo(line)
            return
        event = json.loads(line, object_hook=join)
        kind = event["event"]
        if kind == "progress":
            if not event["done"]:
                feedback.setProgressText(event["stage"])
            feedback.setProgress(100 * event["done"] / max(event["total"], 1))
        elif kind == "status":
            feedback.setProgressText(event["text"])
        elif kind == "warning":
            feedback.pushWarning(shown(event["text"]))
        elif kind == "result":
            for part in event["summary"]:
                feedback.pushInfo(shown(part)) if isinstance(
                    part, str
                ) else feedback.pushConsoleInfo(_table(part))
        events[kind] = event

    try:
        program = installation.find(feedback.isCanceled)
    except installation.NotInstalled as error:
        raise QgsProcessingException(f"{error} {SET_IT_UP}") from None
    ended = process.run([*program, "--events", *words], feedback.isCanceled, hear)
    if "error" in events:
        raise QgsProcessingException(shown(events["error"]["text"]))
    if ended.code or "result" not in events:
        cause = stray[-1] if stray else "The computer may have run out of memory."
        raise QgsProcessingException(
            f"landcover stopped unexpectedly, with code {ended.code}. {cause}"
        )
    return events["result"]


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    # The log is HTML, in which plain spaces would close up.
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows).replace(
        " ", "\xa0"
    )
