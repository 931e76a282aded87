"""When two values of a class field mean the same class."""

from typing import Any


def spelling(value: Any) -> str:
    """Return a text that is equal for the values of a class field that mean the same class.

    As in the command, letter case, extra spaces and a final full stop do not count.
    """
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split()).lower().rstrip(". ")
