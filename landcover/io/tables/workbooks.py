"""Reading the sheets of an Excel or OpenDocument workbook."""

from __future__ import annotations

import io
import re
import zipfile
from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from landcover.core.names import find_name, listed
from landcover.errors import InputError
from landcover.io.tables.cells import column_names, filled_cells, without_blanks
from landcover.io.tables.header import HEAD_ROWS, Expected, Header, find_header
from landcover.io.tables.limits import TableFile, check_bytes, check_shape
from landcover.io.tables.numbers import parse_numbers

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_Rows = list[list[Any]]
_Merge = tuple[tuple[int, int], tuple[int, int]]  # the row and column of its first and last cell


def read_workbook(
    file: TableFile, expected: Expected, wanted: str | None
) -> dict[str, pd.DataFrame]:
    """Return the sheets that have an expected header, or else all that hold a table."""
    sheets = _read_rows(file, wanted)
    headers = {}
    for name, rows in sheets.items():
        head = [[str(cell) for cell in row] for row in rows[:HEAD_ROWS]]
        header = find_header(head, expected.is_header)
        # No rows fit where the sheet is empty or a single column, such as a list of classes.
        if header.fitting_rows:
            headers[name] = header
    marked = {name: header for name, header in headers.items() if header.is_expected}
    may_be_notes = not marked and len(headers) > 1
    tables = {}
    for name, header in (marked or headers).items():
        title = f"the sheet {name!r} of {file}"
        try:
            tables[name] = _sheet_table(sheets[name], header, expected, title)
        except InputError:
            if not may_be_notes:
                raise
    return tables


def _read_rows(file: TableFile, wanted: str | None) -> dict[str, _Rows]:
    """Return the rows of the wanted sheet, or of each sheet that is not hidden."""
    from python_calamine import CalamineError, CalamineWorkbook

    content = io.BytesIO(file.read_bytes())
    ods_merges = None
    if zipfile.is_zipfile(content):
        with zipfile.ZipFile(content) as archive:
            check_bytes(file, sum(member.file_size for member in archive.infolist()))
            if "content.xml" in archive.namelist():
                ods_merges = _ods_merges(archive)
    content.seek(0)
    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(content)
        for name in _sheet_names(book, file, wanted):
            sheet = book.get_sheet_by_name(name, load_merged_cells=ods_merges is None)
            last_row, last_column = sheet.end or (0, 0)
            check_shape(file, last_row, last_column)
            sheets[name] = sheet.to_python(skip_empty_area=False)
            merges = sheet.merged_cell_ranges if ods_merges is None else ods_merges[name]
            _repeat_merged_cells(sheets[name], merges or [])
    except CalamineError as error:
        raise ValueError(error) from error
    return sheets


def _sheet_names(book: Any, file: TableFile, wanted: str | None) -> list[str]:
    from python_calamine import SheetVisibleEnum

    if not wanted:
        sheets = book.sheets_metadata
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    name = find_name(wanted, book.sheet_names)
    if name is None:
        raise InputError(
            f"{file} has no sheet {wanted!r}, only {listed(book.sheet_names)}. Name one of those."
        )
    return [name]


def _repeat_merged_cells(rows: _Rows, merges: list[_Merge]) -> None:
    """Copy each merged cell into the rows that it spans."""
    for (top, left), (bottom, _) in merges:
        column = slice(left, left + 1)  # A slice, since an empty merged cell may lie past the rows.
        for row in rows[top + 1 : bottom + 1]:
            row[column] = rows[top][column]


def _ods_merges(archive: zipfile.ZipFile) -> defaultdict[str, list[_Merge]]:
    """Return the cells that are merged downwards, by sheet. Calamine skips those of an .ods."""
    merges = defaultdict(list)
    sheet = ""
    row = 0
    with archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, events=("start", "end")):
            if event == "start" and element.tag == f"{_ODS}table":
                sheet = element.get(f"{_ODS}name", "")
                row = 0
            elif event == "end" and element.tag == f"{_ODS}table-row":
                column = 0
                for cell in element:
                    span = int(cell.get(f"{_ODS}number-rows-spanned", 1))
                    if span > 1:
                        merges[sheet].append(((row, column), (row + span - 1, column)))
                    column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                row += int(element.get(f"{_ODS}number-rows-repeated", 1))
                element.clear()
    return merges


def _sheet_table(rows: _Rows, header: Header, expected: Expected, title: str) -> pd.DataFrame:
    header.check(title)
    # A column may be named by a year or a band's number, which the workbook stores as a float.
    names = [re.sub(r"^(\d+)\.0$", r"\1", name) for name in header.names]
    table = pd.DataFrame(rows[header.row + 1 :], columns=column_names(names, title), dtype=object)
    table = header.number_rows(table)
    is_number = table.map(type).isin([int, float])
    texts = {}
    for name in table.columns[~is_number.all()]:
        # A stored number has no doubtful decimal mark. A 0 stands in, so that it counts as one.
        texts[name] = filled_cells(table[name].mask(is_number[name], "0").astype(str))
    numbers = parse_numbers(texts, expected.numeric_columns(list(table.columns)), title)
    for name, cells in (texts | numbers).items():
        table[name] = table[name].where(is_number[name], cells.astype(object).reindex(table.index))
    return without_blanks(table.infer_objects())
