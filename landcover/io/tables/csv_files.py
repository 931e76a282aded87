"""Reading a CSV file as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import itertools
from typing import Any

import pandas as pd

from landcover.errors import InputError
from landcover.io.tables.cells import UNNAMED, column_names, filled_cells, without_blanks
from landcover.io.tables.header import HEAD_ROWS, Expected, Header, IsHeader, find_header
from landcover.io.tables.limits import TableFile, check_shape, file_size
from landcover.io.tables.numbers import has_comma_numbers, parse_numbers

_ENCODING = "utf-8-sig"  # UTF-8, with or without a byte-order mark
_HEAD_CHARACTERS = 4 << 20
_SEPARATORS = "\t;|,"  # The comma comes last and loses a tie, as it may be a decimal mark.
# Before 3.1, the default parser of pandas can miss a number's last digit.
_EXACT_FLOATS = (
    {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
)


def read_csv(file: TableFile, expected: Expected) -> pd.DataFrame:
    """Read a table with any common separator and decimal mark."""
    with file.open(encoding=_ENCODING, newline="") as text:
        head = text.read(_HEAD_CHARACTERS)
    if "\0" in head:
        raise InputError(f"{file} is not UTF-8 text. Save it again as CSV UTF-8.")
    separator, header = _find_separator(head, expected.is_header)
    if not header.names:
        raise InputError(
            f"{file} has no columns. Give a table with a header, "
            "its cells separated by commas, semicolons or tabs."
        )
    header.check(str(file))
    estimated_rows = head.count("\n") * file_size(file) // len(head.encode())
    check_shape(file, estimated_rows, header.width)

    names = column_names(header.names + [""] * (header.width - len(header.names)), str(file))
    options: dict[str, Any] = {"sep": separator, "names": names}
    if header.title == "wpt":
        options["nrows"] = _waypoint_count(file, separator, header)
    # pandas would read -0 as the integer 0.
    as_text = dict.fromkeys(expected.minus_zero_columns(names), str)
    table, texts = _read_cells(file, header, dtype=as_text or None, **options)
    if any(map(has_comma_numbers, texts.values())):
        # Now 1.234 may be a thousand and more, so no column can be left to the fast parser.
        table, texts = _read_cells(file, header, dtype=str, **options)
    numbers = parse_numbers(texts, expected.numeric_columns(names), str(file))
    for name, cells in (texts | numbers).items():
        table[name] = cells

    table = without_blanks(table)
    last_column = table.columns[-1]
    if last_column.startswith(UNNAMED):
        raise InputError(
            f"Row {table[last_column].first_valid_index()} of {file} has more cells than the "
            f"header has names. Name every column, and put quotes around cells that hold a "
            f"{separator!r}."
        )
    return table


def _find_separator(head: str, is_header: IsHeader) -> tuple[str, Header]:
    """Return the separator that gives the best header, and that header.

    `csv.Sniffer` is misled by titles above the header and by decimal commas.
    """
    # The outline of a district in WKT is often longer than the default limit of a cell.
    csv.field_size_limit(max(csv.field_size_limit(), _HEAD_CHARACTERS))
    headers = {}
    for separator in _SEPARATORS:
        lines = io.StringIO(head, newline="")
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        headers[separator] = find_header(list(itertools.islice(rows, HEAD_ROWS)), is_header)
    best = max(headers, key=lambda mark: (headers[mark].is_expected, headers[mark].fitting_rows))
    return best, headers[best]


def _waypoint_count(file: TableFile, separator: str, header: Header) -> int:
    """Garmin's BaseCamp writes many tables into one file, with an empty row after each."""
    with file.open(encoding=_ENCODING, newline="") as text:
        rows = itertools.islice(csv.reader(text, delimiter=separator), header.row + 1, None)
        return sum(1 for _ in itertools.takewhile(any, rows))


def _read_cells(
    file: TableFile, header: Header, **options: Any
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Return the table, and the filled cells of each column that was not read as numbers."""
    with file.open("rb") as content:
        table = pd.read_csv(
            content,
            encoding=_ENCODING,
            skiprows=header.row + 1,
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["", "NA", "NaN", "nan"],
            low_memory=False,
            **_EXACT_FLOATS,
            **options,
        )
    table = header.number_rows(table)
    text_columns = [name for name in table if pd.api.types.infer_dtype(table[name]) == "string"]
    return table, {name: filled_cells(table[name]) for name in text_columns}
