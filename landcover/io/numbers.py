"""Numbers as spreadsheets write them: with a decimal comma or point, and with or without thousands marks."""

from __future__ import annotations

import numpy as np
import pandas as pd

from landcover.errors import InputError

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_WITH_POINT = rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"
_WITH_COMMA = rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]*)?|,[0-9]+){_EXPONENT}"
_SPACED = "[-+]?[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[.,][0-9]*)?"
_INFINITE = r"[-+]?(?i:inf(?:inity)?)"
# These stand for an empty cell only among numbers: elsewhere "none" may be a class.
_NO_NUMBER = r"(?i:none|nil|missing|no ?data|\.|#[a-z/0]+[!?])"


def has_comma_numbers(cells: pd.Series) -> bool:
    cells = _plain(cells[cells.str.contains(",", regex=False)])
    return bool(cells.str.fullmatch(f"{_WITH_POINT}|{_WITH_COMMA}").any())


def parse_numbers(columns: dict[str, pd.Series], source: str) -> dict[str, pd.Series]:
    """Convert those columns of text, given without their empty cells, that mostly hold numbers.

    Stray words among the numbers stay as text, for the caller to name. A cell such as 1,234 is read with the decimal
    mark that the rest of its column shows, or failing that the rest of the table.
    """
    readings = {}
    for name, cells in columns.items():
        cells = _plain(cells[~cells.str.fullmatch(_NO_NUMBER)])
        point, comma = cells.str.fullmatch(f"{_WITH_POINT}|{_INFINITE}"), cells.str.fullmatch(_WITH_COMMA)
        if 2 * (point | comma).sum() > len(cells):
            readings[name] = cells, point, comma
    marks = {name: _decimal_marks(*reading) for name, reading in readings.items()}
    table_marks = set().union(*marks.values())

    parsed = {}
    for name, (cells, point, comma) in readings.items():
        shown = marks[name] or table_marks
        if len(shown) != 1:
            unclear = cells[point & comma & cells.str.contains("[.,]" if shown else ",")]
            if len(unclear):
                raise InputError(
                    f"In {source}, row {unclear.index[0]}, column {name!r}, {unclear.iloc[0]} could have a decimal "
                    "mark or a thousands mark. Save the table with decimal points and no thousands marks."
                )
        comma = comma if shown == {","} else comma & ~point
        digits = cells.str.replace(",", "").mask(comma, cells.str.replace(".", "").str.replace(",", "."))
        numbers = digits[point | comma].astype(np.float64)
        words = columns[name][cells.index[~(point | comma)]]
        parsed[name] = pd.concat([numbers.astype(object), words.astype(object)]) if len(words) else numbers
    return parsed


def _plain(cells: pd.Series) -> pd.Series:
    """With ASCII digits, a leading minus in place of an accountant's (1.5) or 1.5-, and no spaces in a number."""
    odd = cells.str.contains(r"[^ -~]|[)-]$")
    if odd.any():
        mended = cells[odd].str.normalize("NFKC").str.replace("−", "-")
        cells = cells.mask(odd, mended.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True))
    spaced = cells.str.fullmatch(_SPACED)
    return cells.mask(spaced, cells.str.replace("[ '’]", "", regex=True)) if spaced.any() else cells


def _decimal_marks(cells: pd.Series, point: pd.Series, comma: pd.Series) -> set[str]:
    """The marks shown by cells that can be read in one way only."""
    shown = {".": point & ~comma & cells.str.contains("[.,]"), ",": comma & ~point}
    return {mark for mark, where in shown.items() if where.any()}
