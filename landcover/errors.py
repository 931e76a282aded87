"""Mistakes that a user can mend. Each message names the cause and the remedy."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class LandcoverError(Exception):
    """Base of every error that the command line shows as one message, with no traceback."""


class InputError(LandcoverError):
    """A scene, label file, table or map is missing, unreadable, ambiguous or past a limit."""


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
