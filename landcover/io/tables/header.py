"""Finding the header among the first rows of a sheet or a CSV file."""

from __future__ import annotations

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from landcover.core.names import listed
from landcover.errors import InputError

HEAD_ROWS = 200  # The header is looked for in so many rows.

IsHeader = Callable[[list[str]], bool]
ChooseColumns = Callable[[list[str]], list[str]]


class Expected(NamedTuple):
    """What a caller looks for in a table. Each function is given the names of the columns."""

    is_header: IsHeader  # whether a row has a name that marks the header
    # The columns whose numbers are used, and so must have a clear decimal mark. By default, all.
    numeric_columns: ChooseColumns = list
    # The columns in which -0 must stay apart from 0.
    minus_zero_columns: ChooseColumns = lambda names: []


class Header(NamedTuple):
    """A table's header. `names` is empty if the rows hold no table."""

    names: list[str]
    row: int = 0  # counted from 0; the lower one, if the header has two rows
    is_expected: bool = False  # whether it has a name that the caller expects
    fitting_rows: int = 0  # how many rows, from this one on, are no wider than it
    width: int = 0  # the number of cells in the widest of the rows
    title: str = ""  # the text in the row above it

    def check(self, table_title: str) -> None:
        """Refuse a row of data. Numbers such as wavelengths may stand beside an expected name."""
        numbers = sum(_has_number([name]) for name in self.names)
        if not self.is_expected and 2 * numbers >= min(len(self.names), 4):
            raise InputError(
                f"{table_title} seems to have no header: row {self.row + 1} holds "
                f"{listed(self.names)}. Put a row above it that names each column, such as lon, "
                "lat and class."
            )

    def number_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Index the rows under the header as a spreadsheet numbers them.

        Tables that were joined end to end repeat their header, and those rows are dropped.
        """
        table.index += self.row + 2
        compared = [column for column, name in enumerate(self.names) if name.strip()][:2]
        cells = table.iloc[:, compared].to_numpy(object)
        repeats_header = (cells == np.array(self.names, object)[compared]).all(axis=1)
        return table[~repeats_header].copy()


def find_header(rows: list[list[str]], is_header: IsHeader) -> Header:
    """Return the first row that is as wide as most rows, preferring one with an expected name."""
    widths = [_filled_width(row) for row in rows]
    table_rows = [number for number, width in enumerate(widths) if width > 1]
    if not table_rows:
        return _header_of_one_column(rows, is_header)
    usual_width = statistics.median_low(widths[number] for number in table_rows)
    full_rows = [number for number in table_rows if widths[number] >= usual_width]
    # A row with numbers is data, even if its class is spelled like an expected column.
    expected_rows = [
        number for number in table_rows if not _has_number(rows[number]) and is_header(rows[number])
    ]
    if not expected_rows and is_header(rows[full_rows[0]]):
        expected_rows = [full_rows[0]]
    full_and_expected = [number for number in expected_rows if number in full_rows]
    first = (full_and_expected or expected_rows or full_rows)[0]

    last, names = _with_second_row(rows, first)
    return Header(
        names=names,
        row=last,
        is_expected=bool(expected_rows),
        fitting_rows=sum(widths[row] <= widths[first] for row in table_rows if row >= first),
        width=max(map(len, rows[first:])),
        title="".join(rows[first - 1]).strip() if first else "",
    )


def _header_of_one_column(rows: list[list[str]], is_header: IsHeader) -> Header:
    """A single column is a table only under an expected name, as a study area under `WKT` is."""
    for number, row in enumerate(rows):
        if is_header(row):
            return Header(row, number, is_expected=True, width=max(map(len, rows[number:])))
    return Header([])


def _filled_width(row: list[str]) -> int:
    return max((number for number, cell in enumerate(row, start=1) if cell.strip()), default=0)


def _has_number(row: list[str]) -> bool:
    return any(re.fullmatch(r"\s*-?[\d.,]+\s*", cell) for cell in row)


def _with_second_row(rows: list[list[str]], header_row: int) -> tuple[int, list[str]]:
    """Return the header's last row and its names, whether it has one row or two."""
    for top in (header_row, header_row - 1):
        if top < 0 or top + 2 >= len(rows):
            continue
        upper, lower, below = rows[top : top + 3]
        if _has_number(upper) or _has_number(lower) or not _has_number(below):
            continue
        names = _merged_names(upper, lower)
        if names:
            return top + 1, names
    return header_row, rows[header_row]


def _merged_names(upper_row: list[str], lower_row: list[str]) -> list[str] | None:
    """Return the names of a header where "Position" is merged over "Lat" and "Lon", or None."""
    lower_counts = Counter(cell.strip() for cell in lower_row)
    names = []
    groups = set()
    group = ""
    has_merged_cell = False
    for upper_cell, lower_cell in itertools.zip_longest(upper_row, lower_row, fillvalue=""):
        upper = upper_cell.strip()
        lower = lower_cell.strip()
        if upper:
            group = upper
            groups.add(upper)
        elif group and lower:
            has_merged_cell = True
        if lower and lower_counts[lower] > 1:
            names.append(f"{group} {lower}")
        else:
            names.append(lower or upper)
    # A single cell over the whole row is a title.
    return names if has_merged_cell and len(groups) > 1 else None
