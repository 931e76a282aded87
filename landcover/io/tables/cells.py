"""Cleaning the cells and column names of a table, whatever file it came from."""

from __future__ import annotations

import re
from collections import Counter

import pandas as pd

from landcover.core.names import EMPTY_SPELLINGS, listed, tidy
from landcover.errors import InputError

UNNAMED = "unnamed column"
TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
# The apostrophe that stops a spreadsheet from running a cell as a formula.
_FORMULA_GUARD = r"^'([=+\-@\t\r])"


def column_names(header: list[str], title: str) -> list[str]:
    """Return a tidy name for each column, and refuse a name that occurs twice."""
    names = [
        tidy(re.sub(_FORMULA_GUARD, r"\1", str(cell))) or f"{UNNAMED} {number}"
        for number, cell in enumerate(header, start=1)
    ]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"{title} has more than one column named {listed(repeated)}. "
            "Give it a header with a name for each column."
        )
    return names


def filled_cells(column: pd.Series) -> pd.Series:
    """Return the trimmed cells of a column of text, without the empty ones and `NA` or its like."""
    cells = column.dropna().str.strip().str.replace(_FORMULA_GUARD, r"\1", regex=True)
    return cells[~cells.str.lower().isin(EMPTY_SPELLINGS)]


def without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the empty rows, and the empty columns that have no name."""
    is_filled = table.notna()
    unused = [name for name in table if name.startswith(UNNAMED) and not is_filled[name].any()]
    return table.drop(columns=unused)[is_filled.any(axis=1)]
