"""Mistakes that a user can mend. Each message names the cause and the remedy.

A message never spells a setting itself, since the terminal has `--overwrite` where Python has `overwrite=True`:

    raise OutputError(f"{path} already exists. Pass {Option('overwrite', True)}.")
    notes.append(Message(f"Name it in {Option('bands')}."))
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

_MARK = "\0"  # which no path can hold
_MARKED = re.compile(f'{_MARK}(\\["[^{_MARK}]*\\]){_MARK}')


class Option(NamedTuple):
    """A setting that a message names: a keyword of the API or a dotted key of the config, with any value to suggest."""

    name: str
    value: str | int | bool | None = None

    def __format__(self, spec: str) -> str:
        """A placeholder, which `Message` turns back into the option."""
        return f"{_MARK}{json.dumps(self)}{_MARK}"

    def as_keyword(self) -> str:
        if self.value is None:
            return f"`{self.name}`"
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f'config={{"{self.name}": {value}}}' if "." in self.name else f"{self.name}={value}"

    def as_flag(self) -> str:
        if "." in self.name:
            return f"--set {self.name}={str(self.value).lower() if isinstance(self.value, bool) else self.value}"
        flag = "-n" if self.name == "count" else f"--{self.name.rstrip('_').replace('_', '-')}"
        return flag if self.value is None or self.value is True else f"{flag} {self.value}"


class Message(str):
    """Text that names options. It reads as Python spells them, and keeps them in `parts` for other interfaces.

    Join messages with `Message(first, second)`: an f-string or `+` would keep only their text.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *texts: str) -> Message:
        parts: list[str | Option] = []
        for text in texts:
            pieces = enumerate(_MARKED.split(text))  # text and placeholders in turn
            parts += getattr(
                text, "parts", [Option(*json.loads(one)) if at % 2 else one for at, one in pieces]
            )
        message = super().__new__(cls, _join(parts, Option.as_keyword))
        message.parts = tuple(parts)
        return message


def spell(text: str) -> str:
    """`text` with its options as the command line names them."""
    return _join(list(text.parts), Option.as_flag) if isinstance(text, Message) else text


def _join(parts: list[str | Option], spelling: Callable[[Option], str]) -> str:
    return "".join(spelling(part) if isinstance(part, Option) else part for part in parts)


class LandcoverError(Exception):
    """Base of every error that the command line shows as one message, with no traceback."""

    def __init__(self, *texts: str) -> None:
        self.message = Message(*texts)
        super().__init__(self.message)


class InputError(LandcoverError):
    """A scene, label file, table or map is missing, unreadable, ambiguous or past a limit."""


class NetworkError(InputError):
    """An address on the network could not be read."""


class BrokenTransferError(NetworkError):
    """A connection broke off, which GDAL does not try again."""


class OutputError(LandcoverError):
    """A result cannot be written where it was asked for."""


class ConfigError(LandcoverError):
    """A setting is unknown or has a bad value."""


class ModelError(LandcoverError):
    """A model is damaged, or does not suit the scene."""


class TrainingError(LandcoverError):
    """The labelled samples cannot train a classifier."""


@contextmanager
def ignoring(category: type[Warning], message: str = "") -> Iterator[None]:
    """Silence a library's warning for a while. `catch_warnings` in two threads can leave a filter behind for good."""
    filters: Any = warnings.filters
    rule = ("ignore", re.compile(message), category, None, 0)
    filters.insert(0, rule)
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(rule)
