"""Numbers as people and spreadsheets write them: 1,234.5 or 1.234,5 or 1 234,5 or (1.5)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from landcover.errors import InputError


def _number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    whole_part = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands_mark}][0-9]{{3}})+)"
    digits = rf"(?:{whole_part}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)"
    return rf"[-+]?{digits}(?:[eE][-+]?[0-9]+)?"


_WITH_POINT = _number_pattern(decimal_mark=".", thousands_mark=",")
_WITH_COMMA = _number_pattern(decimal_mark=",", thousands_mark=".")
_WITH_SPACES = "[-+]?[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[.,][0-9]*)?"
_INFINITE = r"[-+]?(?i:inf(?:inity)?)"
# These stand for an empty cell only among numbers. Elsewhere "none" may be a class.
_NO_NUMBER = r"(?i:none|nil|missing|no ?data|\.|#[a-z/0]+[!?])"


class _NumberColumn(NamedTuple):
    cells: pd.Series
    fits_point: pd.Series  # whether each cell is a number if the decimal mark is a point
    fits_comma: pd.Series

    def decimal_marks(self) -> set[str]:
        """Return the marks shown by the cells that can be read in one way only."""
        marks = set()
        if (self.fits_point & ~self.fits_comma & self.cells.str.contains("[.,]")).any():
            marks.add(".")
        if (self.fits_comma & ~self.fits_point).any():
            marks.add(",")
        return marks

    def ambiguous_cells(self, marks: set[str]) -> pd.Series:
        """Return the cells such as 1,234, unless the table shows exactly one decimal mark."""
        if len(marks) == 1:
            return self.cells.iloc[:0]
        # With no sign of decimal commas, 1.234 has a decimal point.
        doubtful_marks = "[.,]" if marks else ","
        return self.cells[
            self.fits_point & self.fits_comma & self.cells.str.contains(doubtful_marks)
        ]

    def numbers(self, marks: set[str]) -> pd.Series:
        """Return the cells that are numbers, as floats."""
        has_comma = self.fits_comma if marks == {","} else self.fits_comma & ~self.fits_point
        from_point = self.cells.str.replace(",", "")
        from_comma = self.cells.str.replace(".", "").str.replace(",", ".")
        digits = from_point.mask(has_comma, from_comma)
        return digits[self.fits_point | self.fits_comma].astype(np.float64)


def has_comma_numbers(cells: pd.Series) -> bool:
    """Tell whether a column of text holds a number with a comma in it."""
    cells = _normalised(cells[cells.str.contains(",", regex=False)])
    return bool(cells.str.fullmatch(f"{_WITH_POINT}|{_WITH_COMMA}").any())


def parse_numbers(
    columns: dict[str, pd.Series], needed: list[str], title: str
) -> dict[str, pd.Series]:
    """Convert those columns of text, given without their empty cells, that mostly hold numbers.

    Stray words among the numbers stay as text, for the caller to name. A cell such as 1,234 is
    read with the decimal mark that the rest of its column shows, or else the rest of the table.
    If neither does, a column among the `needed` ones is refused, and any other stays text.
    """
    number_columns = {}
    for name, texts in columns.items():
        cells = _normalised(texts[~texts.str.fullmatch(_NO_NUMBER)])
        fits_point = cells.str.fullmatch(f"{_WITH_POINT}|{_INFINITE}")
        fits_comma = cells.str.fullmatch(_WITH_COMMA)
        if 2 * (fits_point | fits_comma).sum() > len(cells):
            number_columns[name] = _NumberColumn(cells, fits_point, fits_comma)
    column_marks = {name: column.decimal_marks() for name, column in number_columns.items()}
    table_marks = set().union(*column_marks.values())

    parsed = {}
    for name, column in number_columns.items():
        marks = column_marks[name] or table_marks
        ambiguous = column.ambiguous_cells(marks)
        if len(ambiguous):
            if name not in needed:
                continue
            raise InputError(
                f"In {title}, row {ambiguous.index[0]}, column {name!r}, {ambiguous.iloc[0]} "
                "could have a decimal mark or a thousands mark. "
                "Save the table with decimal points and no thousands marks."
            )
        parsed[name] = column.numbers(marks)
        word_rows = column.cells.index[~(column.fits_point | column.fits_comma)]
        if len(word_rows):
            words = columns[name][word_rows]
            parsed[name] = pd.concat([parsed[name].astype(object), words.astype(object)])
    return parsed


def _normalised(cells: pd.Series) -> pd.Series:
    """Use ASCII digits, a leading minus for an accountant's (1.5) or 1.5-, and no spaces."""
    is_unusual = cells.str.contains(r"[^ -~]|[)-]$")
    if is_unusual.any():
        mended = cells[is_unusual].str.normalize("NFKC").str.replace("−", "-")
        mended = mended.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)
        cells = cells.mask(is_unusual, mended)
    has_spaces = cells.str.fullmatch(_WITH_SPACES)
    if has_spaces.any():
        cells = cells.mask(has_spaces, cells.str.replace("[ '’]", "", regex=True))
    return cells
