"""CSV files that are safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path

from landcover.io.outputs import replacing

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_text(value: object) -> str:
    """A cell: empty for None and NaN, and with an apostrophe before text that a spreadsheet would run as a formula."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return ""
    text = str(value)
    is_formula = not isinstance(value, Real) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def write_csv(path: Path, header: Sequence[object], rows: Iterable[Iterable[object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
