"""Reading a table from Parquet, or from CSV as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from landcover.core.names import EMPTY_SPELLINGS, column_key, listed, tidy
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


MAX_BYTES = 2 << 30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 10_000
UNNAMED = "unnamed column"
_HEAD_ROWS = 200
_HEAD_CHARACTERS = 4 << 20
_SEPARATORS = "\t;|,"  # the comma comes last and loses a tie, as it may be a decimal mark
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
# Before 3.1, the default parser of pandas can miss a number's last digit.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
_GUARD = r"^'([=+\-@\t\r])"  # the apostrophe that stops a spreadsheet from running a cell as a formula


class _Layout(NamedTuple):
    fit: tuple[bool, int]  # whether the header has an expected name, and how many rows suit it
    separator: str
    header_row: int  # from 0
    header: list[str]
    width: int


def read_table(path: Path, expect: Collection[str] = ()) -> pd.DataFrame:
    """A table whose index is the row number that a spreadsheet shows. `expect` names columns that mark the header.

    Empty cells are NaN. A column of numbers with stray words keeps both, in a column of objects.
    """
    path = Path(path)
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save its sheet as CSV UTF-8, and give that file.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB for a table. Keep fewer rows.")
        table = _read_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _read_csv(path, expect)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror or error}. Check its path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as a table ({tidy(error)}). Mend it, or export it again.") from error
    if table.empty:
        raise InputError(f"{path} has no rows of data. Give a table with a header and one row for each sample.")
    return table


def _check_size(path: Path, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{path} is past the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. Keep fewer rows or columns."
        )


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with path.open("rb") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        _check_size(path, parquet.metadata.num_rows, parquet.metadata.num_columns)
        table = parquet.read().to_pandas()
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(_column_names(list(table.columns), path), axis=1).set_axis(table.index + 1)


def _read_csv(path: Path, expect: Collection[str]) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = file.read(_HEAD_CHARACTERS)
    if "\0" in head:
        raise InputError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.")
    keys = {column_key(name) for name in expect}
    layout = max((_find_layout(head, separator, keys) for separator in _SEPARATORS), key=lambda found: found.fit)
    if not layout.header:
        raise InputError(
            f"{path} has no columns. Give a table with a header, its cells separated by commas, semicolons or tabs."
        )
    rows = head.count("\n") * path.stat().st_size // len(head.encode())  # an estimate, to refuse before reading
    _check_size(path, rows, layout.width)

    table, texts = _read_cells(path, layout)
    if any(map(has_comma_numbers, texts.values())):
        # Now 1.234 may be a thousand and more, so no column can be left to the fast parser.
        table, texts = _read_cells(path, layout, dtype=str)
    for name, cells in (texts | parse_numbers(texts, str(path))).items():
        table[name] = cells
    filled = table.notna()
    unused = [name for name in table if name.startswith(UNNAMED) and not filled[name].any()]
    table = table.drop(columns=unused)[filled.any(axis=1)]

    beyond = [name for name in table.columns[-1:] if name.startswith(UNNAMED)]
    if beyond:
        raise InputError(
            f"Row {table[beyond[0]].first_valid_index()} of {path} has more cells than the header has names. "
            f"Name every column, and put quotes around cells that hold a {layout.separator!r}."
        )
    return table


def _find_layout(head: str, separator: str, expect: set[str]) -> _Layout:
    """The header is the first row that is as wide as the rows usually are, by choice one with an expected name."""
    lines = io.StringIO(head, newline="")
    try:
        rows = list(itertools.islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _HEAD_ROWS))
    except csv.Error:  # a cell without end: the separator is wrong, or a quote is not closed
        rows = []
    reaches = [max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0) for row in rows]
    wide = [number for number, reach in enumerate(reaches) if reach > 1]
    if not wide:
        return _Layout((False, 0), separator, 0, [], 0)
    usual = statistics.median_low(reaches[number] for number in wide)
    full = [number for number in wide if reaches[number] >= usual]
    named = [number for number in wide if _is_header(rows[number], expect)]
    first = ([number for number in named if number in full] or named or full)[0]
    fitting = sum(reaches[number] <= reaches[first] for number in wide if number >= first)
    return _Layout((bool(named), fitting), separator, first, rows[first], max(map(len, rows[first:])))


def _is_header(row: list[str], expect: set[str]) -> bool:
    """A row with numbers is data, even if its class is spelled like an expected column."""
    has_number = any(re.fullmatch(r"\s*-?[\d.,]+\s*", cell) for cell in row)
    return not has_number and not expect.isdisjoint(map(column_key, row))


def _read_cells(path: Path, layout: _Layout, **options: Any) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """The table, and the trimmed, non-empty cells of each column that was not read as numbers."""
    names = _column_names(layout.header + [""] * (layout.width - len(layout.header)), path)
    table = pd.read_csv(
        path,
        sep=layout.separator,
        encoding="utf-8-sig",
        skiprows=layout.header_row + 1,
        names=names,
        index_col=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=["", "NA", "NaN", "nan"],
        low_memory=False,
        **_EXACT_FLOATS,
        **options,
    )
    table.index += layout.header_row + 2
    # Tables that were joined end to end repeat their header.
    table = table[~(table.iloc[:, :2] == layout.header[:2]).all(axis=1)]
    texts = {}
    for name in table.columns[[pd.api.types.infer_dtype(table[name]) == "string" for name in table]]:
        cells = table[name].dropna().str.strip().str.replace(_GUARD, r"\1", regex=True)
        texts[name] = cells[~cells.str.lower().isin(EMPTY_SPELLINGS)]
    return table.copy(), texts


def _column_names(header: list[str], path: Path) -> list[str]:
    names = [tidy(re.sub(_GUARD, r"\1", str(cell))) or f"{UNNAMED} {at}" for at, cell in enumerate(header, 1)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"{path} has more than one column named {listed(repeated)}. Give it a header with a name for each column."
        )
    return names
