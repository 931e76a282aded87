"""How numbers and commands are written, the same in the terminal and in a report."""

from __future__ import annotations

import math
import os
import shlex
from subprocess import list2cmdline

UNDEFINED = "undefined"


def percent(share: float | None) -> str:
    """Write a share from 0 to 1 as a percentage, such as "12.5%"."""
    return UNDEFINED if share is None or math.isnan(share) else f"{share:.1%}"


def number(value: float | None, decimals: int = 0) -> str:
    """Write a number with thousands separators, such as "1,200"."""
    return UNDEFINED if value is None or math.isnan(value) else f"{value:,.{decimals}f}"


def command_line(*words: object) -> str:
    """A `landcover` command, quoted for this system's shell."""
    join = list2cmdline if os.name == "nt" else shlex.join
    return join(["landcover", *map(str, words)])
