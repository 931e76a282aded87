"""Mistakes that a user can mend. Each message names the cause and the remedy.

A message never spells a setting itself, since the terminal has `--overwrite` where Python has
`overwrite=True`:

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
_ADDRESS = re.compile(r"(?i)(?:\b(?:https?|ftp|s3|gs|az):[/\\]|/vsi\w+[/?])[^\s\0]*")
_LOGIN = re.compile(r"(:[/\\]+)[^/\\]*@")


def redact(text: str) -> str:
    """Take the password and the query, where tokens travel, out of each address in `text`."""

    def shorten(match: re.Match[str]) -> str:
        address = match[0].rstrip(".,:;)]'\"")
        punctuation = match[0][len(address) :]
        return _LOGIN.sub(r"\1", address).partition("?")[0] + punctuation

    return _ADDRESS.sub(shorten, text)


class Option(NamedTuple):
    """A setting that a message names, with any value to suggest.

    `name` is a keyword of the API, or a dotted key of the config.
    """

    name: str
    value: str | int | bool | None = None

    def __format__(self, spec: str) -> str:
        """Give a placeholder, which `Message` turns back into the option."""
        return f"{_MARK}{json.dumps(self)}{_MARK}"

    def as_keyword(self) -> str:
        """Spell the option as a caller in Python gives it."""
        if self.value is None:
            return f"`{self.name}`"
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f'config={{"{self.name}": {value}}}' if "." in self.name else f"{self.name}={value}"

    def as_flag(self) -> str:
        """Spell the option as the command line takes it."""
        if "." in self.name:
            value = str(self.value).lower() if isinstance(self.value, bool) else self.value
            return f"--set {self.name}={value}"
        flag = "-n" if self.name == "count" else f"--{self.name.rstrip('_').replace('_', '-')}"
        if self.value is None or self.value is True:
            return flag
        return f"{flag} {self.value}"


class Message(str):
    """Text that names options, and shows no address with its token.

    It reads as Python spells the options, and keeps them in `parts` for other interfaces. Join
    messages with `Message(first, second)`: an f-string or `+` would keep only their text.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *texts: str) -> Message:
        parts = [part for text in texts for part in _parts_of(text)]
        message = super().__new__(cls, _join(parts, Option.as_keyword))
        message.parts = tuple(parts)
        return message


def _parts_of(text: str) -> Iterator[str | Option]:
    if isinstance(text, Message):
        yield from text.parts
        return
    # Splitting gives plain text and placeholders in turn.
    for position, piece in enumerate(_MARKED.split(text)):
        if position % 2:
            yield Option(*json.loads(piece))
        else:
            yield redact(piece)


def spell(text: str) -> str:
    """Give `text` with its options spelled as the command line names them."""
    return _join(list(text.parts), Option.as_flag) if isinstance(text, Message) else text


def _join(parts: list[str | Option], spelling: Callable[[Option], str]) -> str:
    return "".join(spelling(part) if isinstance(part, Option) else part for part in parts)


class LandcoverError(Exception):
    """A mistake that the user can mend. Its message names the cause and the remedy.

    Every such error of the package is of this class. The command line shows it with no traceback.

    Parameters
    ----------
    *texts : str
        The parts of the message.

    Examples
    --------
    >>> import landcover as lc
    >>> try:
    ...     lc.open_scene("missing.tif")
    ... except lc.LandcoverError as error:
    ...     print(error)
    missing.tif does not exist. Check the path.
    """

    def __init__(self, *texts: str) -> None:
        self.message = Message(*texts)
        super().__init__(self.message)


class InputError(LandcoverError):
    """A scene, label file, table or map is missing, unreadable, ambiguous or past a limit."""


class SeriesLimitError(InputError):
    """A series has too many scenes or dates."""


class NetworkError(InputError):
    """An address on the network could not be read."""


class BrokenTransferError(NetworkError):
    """A connection broke off, which GDAL does not try again."""


class FileReplacedError(NetworkError):
    """A file on the network was replaced while it was being read."""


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
    """Silence a library's warning for a while.

    `warnings.catch_warnings` is not used, since in two threads it can leave a filter behind.
    """
    filters: Any = warnings.filters
    rule = ("ignore", re.compile(message), category, None, 0)
    filters.insert(0, rule)
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(rule)
