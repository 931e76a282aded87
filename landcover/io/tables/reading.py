"""Reading a table from Parquet, or from a workbook or CSV as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import itertools
import re
import statistics
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from landcover.core.names import EMPTY_SPELLINGS, column_key, find_name, listed, tidy
from landcover.errors import InputError, Option

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_WITH_POINT = (
    rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"
)
_WITH_COMMA = (
    rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]*)?|,[0-9]+){_EXPONENT}"
)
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
        point, comma = (
            cells.str.fullmatch(f"{_WITH_POINT}|{_INFINITE}"),
            cells.str.fullmatch(_WITH_COMMA),
        )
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
        digits = cells.str.replace(",", "").mask(
            comma, cells.str.replace(".", "").str.replace(",", ".")
        )
        numbers = digits[point | comma].astype(np.float64)
        words = columns[name][cells.index[~(point | comma)]]
        parsed[name] = (
            pd.concat([numbers.astype(object), words.astype(object)]) if len(words) else numbers
        )
    return parsed


def _plain(cells: pd.Series) -> pd.Series:
    """With ASCII digits, a leading minus in place of an accountant's (1.5) or 1.5-, and no spaces in a number."""
    odd = cells.str.contains(r"[^ -~]|[)-]$")
    if odd.any():
        mended = cells[odd].str.normalize("NFKC").str.replace("−", "-")
        cells = cells.mask(
            odd, mended.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)
        )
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
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_HEAD_ROWS = 200
_HEAD_CHARACTERS = 4 << 20
_SEPARATORS = "\t;|,"  # the comma comes last and loses a tie, as it may be a decimal mark
# Before 3.1, the default parser of pandas can miss a number's last digit.
_EXACT_FLOATS = (
    {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
)
_GUARD = (
    r"^'([=+\-@\t\r])"  # the apostrophe that stops a spreadsheet from running a cell as a formula
)


IsHeader = Callable[[list[str]], bool]
_File = Path | zipfile.Path
_Merge = tuple[
    tuple[int, int], tuple[int, int]
]  # the row and column of its first cell and of its last


class _Layout(NamedTuple):
    fit: tuple[bool, int]  # whether the header has an expected name, and how many rows suit it
    separator: str
    header_row: int  # from 0; the lower one, if the header has two
    header: list[str]
    width: int
    section: str = ""  # the word that stands alone above the header


def read_table(path: Path, expect: Collection[str] = ()) -> pd.DataFrame:
    """A table whose index is the row number that a spreadsheet shows. `expect` names columns that mark the header.

    Empty cells are NaN. A column of numbers with stray words keeps both, in a column of objects.
    """
    keys = {column_key(name) for name in expect}
    tables = read_sheets(path, lambda row: not keys.isdisjoint(map(column_key, row)))
    if len(tables) == 1:
        return next(iter(tables.values()))
    marked = {
        name: table[[one for one in table if column_key(one) in keys]]
        for name, table in tables.items()
    }
    # A legend or a summary has the column of classes too, but each class only once.
    sheets = [name for name, classes in marked.items() if classes.dropna().duplicated().any()]
    if len(sheets) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {listed(sheets)}. Save one in a file of its own."
        )
    return tables[sheets[0]] if sheets else max(tables.values(), key=len)


def read_sheets(
    path: Path, is_header: IsHeader, sheet: str | None = None
) -> dict[str, pd.DataFrame]:
    """Tables as `read_table` gives them, by sheet: those with the expected header, or else all. A CSV's sheet is ""."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix == ".numbers":
        raise InputError(
            f"{path} is a file of Apple's Numbers. Export it for Excel or as CSV, and give that file."
        )
    try:
        with ExitStack() as stack:
            file = (
                _only_table(stack.enter_context(zipfile.ZipFile(path)))
                if suffix == ".zip"
                else path
            )
            if _size(file) > MAX_BYTES:
                raise InputError(
                    f"{file} is larger than the limit of {MAX_BYTES >> 30} GB for a table. Keep fewer rows."
                )
            if file.suffix.lower() in WORKBOOK_SUFFIXES:
                tables = _read_workbook(file, is_header, sheet)
            else:
                tables = {
                    "": _read_parquet(path)
                    if suffix in (".parquet", ".pq")
                    else _read_csv(file, is_header)
                }
    except OSError as error:
        raise InputError(
            f"Cannot read the table {path}: {error.strerror or error}. Check its path."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.") from error
    except (ValueError, csv.Error, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise InputError(
            f"Cannot read {path} as a table ({tidy(error)}). Mend it, or export it again."
        ) from error
    if not (tables := {name: table for name, table in tables.items() if not table.empty}):
        raise InputError(
            f"{path} has no rows of data. Give a table with a header and one row for each sample."
        )
    return tables


def zipped_tables(archive: zipfile.ZipFile) -> list[zipfile.Path]:
    """Beside any other table, a .txt is taken for a note. The names that macOS and Excel add begin with . or ~."""
    files = [zipfile.Path(archive, name) for name in archive.namelist()]
    files = [
        file for file in files if file.suffix.lower() in TABLE_SUFFIXES and file.name[0] not in ".~"
    ]
    return [file for file in files if file.suffix.lower() != ".txt"] or files


def _only_table(archive: zipfile.ZipFile) -> zipfile.Path:
    if len(files := zipped_tables(archive)) != 1:
        held = f"the tables {listed(file.at for file in files)}" if files else "no CSV or workbook"
        raise InputError(f"{archive.filename} holds {held}. Unpack it, and give the file to use.")
    try:
        files[0].open("rb").close()
    except RuntimeError as error:
        raise InputError(
            f"{archive.filename} has a password or an unusual compression. Unpack it first."
        ) from error
    return files[0]


def _size(file: _File) -> int:
    return file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size


def _check_size(path: _File, rows: int, columns: int) -> None:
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
    return table.set_axis(_column_names(list(table.columns), path), axis=1).set_axis(
        table.index + 1
    )


def _read_workbook(path: _File, is_header: IsHeader, wanted: str | None) -> dict[str, pd.DataFrame]:
    sheets = _sheet_cells(path, wanted)
    layouts = {
        name: _layout_of([[str(cell) for cell in row] for row in rows[:_HEAD_ROWS]], "", is_header)
        for name, rows in sheets.items()
    }
    layouts = {name: layout for name, layout in layouts.items() if layout.header}
    expected = {name: layout for name, layout in layouts.items() if layout.fit[0]}
    tables = {}
    for name, layout in (expected or layouts).items():
        with suppress(
            *[] if expected or len(layouts) == 1 else [InputError]
        ):  # a page of notes need be no table
            tables[name] = _sheet_table(sheets[name], layout, f"the sheet {name!r} of {path}")
    return tables


def _sheet_cells(path: _File, wanted: str | None) -> dict[str, list[list[Any]]]:
    """The rows of one sheet, or of each that is not hidden. A merged cell is repeated in the rows that it spans."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    content, ods_merges = io.BytesIO(path.read_bytes()), None
    if zipfile.is_zipfile(content):
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GB. Keep fewer rows."
                )
            if "content.xml" in archive.namelist():
                ods_merges = list(_ods_merges(archive))
    try:
        content.seek(0)
        book = CalamineWorkbook.from_filelike(content)
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        if wanted and not (names := list(filter(None, [find_name(wanted, book.sheet_names)]))):
            raise InputError(
                f"{path} has no sheet {wanted!r}, only {listed(book.sheet_names)}. Choose one with {Option('layer')}."
            )
        sheets = {}
        for name in names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=ods_merges is None)
            _check_size(path, *(sheet.end or (0, 0)))
            rows = sheets[name] = sheet.to_python(skip_empty_area=False)
            merges = (
                sheet.merged_cell_ranges
                if ods_merges is None
                else [at for of, at in ods_merges if of == name]
            )
            for (top, left), (bottom, _) in merges or ():
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
    except CalamineError as error:
        raise ValueError(error) from error
    return sheets


def _ods_merges(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Merge]]:
    """The cells that are merged downwards, each with its sheet's name. Calamine does not read those of an .ods."""
    sheet, top = "", 0
    with archive.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if (event, element.tag) == ("start", f"{_ODS}table"):
                sheet, top = element.get(f"{_ODS}name", ""), 0
            elif (event, element.tag) == ("end", f"{_ODS}table-row"):
                left = 0
                for cell in element:
                    if (span := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                        yield sheet, ((top, left), (top + span - 1, left))
                    left += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                top += int(element.get(f"{_ODS}number-rows-repeated", 1))
                element.clear()


def _sheet_table(rows: list[list[Any]], layout: _Layout, title: str) -> pd.DataFrame:
    _check_header(layout, title)
    header = [
        re.sub(r"^(\d+)\.0$", r"\1", name) for name in layout.header
    ]  # a year, or a band's number
    table = pd.DataFrame(
        rows[layout.header_row + 1 :], columns=_column_names(header, title), dtype=object
    )
    table = _numbered(table, layout)
    kinds = table.map(type)
    is_number, texts = kinds.isin([int, float]), {}
    for name in table.columns[~is_number.all()]:
        # A number is safe from doubts about decimal marks. A 0 stands in for it, so that it still counts as one.
        texts[name] = _filled_cells(table[name].mask(is_number[name], "0").astype(str))
    for name, cells in (texts | parse_numbers(texts, title)).items():
        table[name] = table[name].where(is_number[name], cells.astype(object).reindex(table.index))
    return _without_blanks(table.infer_objects())


def _read_csv(path: _File, is_header: IsHeader) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = file.read(_HEAD_CHARACTERS)
    if "\0" in head:
        raise InputError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.")
    layout = max(
        (_find_layout(head, separator, is_header) for separator in _SEPARATORS),
        key=lambda found: found.fit,
    )
    if not layout.header:
        raise InputError(
            f"{path} has no columns. Give a table with a header, its cells separated by commas, semicolons or tabs."
        )
    _check_header(layout, str(path))
    rows = (
        head.count("\n") * _size(path) // len(head.encode())
    )  # an estimate, to refuse before reading
    _check_size(path, rows, layout.width)

    length = _section_length(path, layout) if layout.section == "wpt" else None
    table, texts = _read_cells(path, layout, nrows=length)
    if any(map(has_comma_numbers, texts.values())):
        # Now 1.234 may be a thousand and more, so no column can be left to the fast parser.
        table, texts = _read_cells(path, layout, nrows=length, dtype=str)
    for name, cells in (texts | parse_numbers(texts, str(path))).items():
        table[name] = cells
    table = _without_blanks(table)
    if beyond := [name for name in table.columns[-1:] if name.startswith(UNNAMED)]:
        raise InputError(
            f"Row {table[beyond[0]].first_valid_index()} of {path} has more cells than the header has names. "
            f"Name every column, and put quotes around cells that hold a {layout.separator!r}."
        )
    return table


def _section_length(path: _File, layout: _Layout) -> int:
    """Garmin's BaseCamp writes many tables into one file, with an empty row after each."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = itertools.islice(
            csv.reader(file, delimiter=layout.separator), layout.header_row + 1, None
        )
        return sum(1 for _ in itertools.takewhile(any, rows))


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    filled = table.notna()
    unused = [name for name in table if name.startswith(UNNAMED) and not filled[name].any()]
    return table.drop(columns=unused)[filled.any(axis=1)]


def _find_layout(head: str, separator: str, is_header: IsHeader) -> _Layout:
    lines = io.StringIO(head, newline="")
    try:
        rows = list(
            itertools.islice(
                csv.reader(lines, delimiter=separator, skipinitialspace=True), _HEAD_ROWS
            )
        )
    except csv.Error:  # a cell without end: the separator is wrong, or a quote is not closed
        rows = []
    return _layout_of(rows, separator, is_header)


def _layout_of(rows: list[list[str]], separator: str, is_header: IsHeader) -> _Layout:
    """The header is the first row that is as wide as the rows usually are, by choice one with an expected name."""
    reaches = [
        max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0) for row in rows
    ]
    wide = [number for number, reach in enumerate(reaches) if reach > 1]
    if not wide:
        return _Layout((False, 0), separator, 0, [], 0)
    usual = statistics.median_low(reaches[number] for number in wide)
    full = [number for number in wide if reaches[number] >= usual]
    # A row with numbers is data, even if its class is spelled like an expected column.
    named = [number for number in wide if not _has_number(rows[number]) and is_header(rows[number])]
    named = named or [number for number in full[:1] if is_header(rows[number])]
    first = ([number for number in named if number in full] or named or full)[0]
    fitting = sum(reaches[number] <= reaches[first] for number in wide if number >= first)
    section = "".join(rows[first - 1]).strip() if first else ""
    last, header = _whole_header(rows, first)
    return _Layout(
        (bool(named), fitting), separator, last, header, max(map(len, rows[first:])), section
    )


def _whole_header(rows: list[list[str]], found: int) -> tuple[int, list[str]]:
    """The header's last row and its names. It has two rows where "Position" is merged over "Lat" and "Lon"."""
    for top in (found, found - 1):
        if (
            not 0 <= top < len(rows) - 2
            or any(map(_has_number, rows[top : top + 2]))
            or not _has_number(rows[top + 2])
        ):
            continue
        pairs = [
            (a.strip(), b.strip())
            for a, b in itertools.zip_longest(*rows[top : top + 2], fillvalue="")
        ]
        groups = (
            pd.Series([upper or None for upper, _ in pairs], dtype="string")
            .ffill()
            .fillna("")
            .tolist()
        )
        merged = any(
            group and lower and not upper
            for group, (upper, lower) in zip(groups, pairs, strict=True)
        )
        if merged and len(set(groups) - {""}) > 1:
            counts = Counter(lower for _, lower in pairs)
            return top + 1, [
                f"{group} {lower}" if lower and counts[lower] > 1 else lower or upper
                for group, (upper, lower) in zip(groups, pairs, strict=True)
            ]
    return found, rows[found]


def _check_header(layout: _Layout, title: str) -> None:
    """Columns may be named by numbers, such as wavelengths, if the header also has a name that is expected."""
    if not layout.fit[0] and 2 * sum(_has_number([cell]) for cell in layout.header) >= min(
        len(layout.header), 4
    ):
        raise InputError(
            f"{title} seems to have no header: row {layout.header_row + 1} holds {listed(layout.header)}. "
            "Put a row above it that names each column, such as lon, lat and class."
        )


def _has_number(row: list[str]) -> bool:
    return any(re.fullmatch(r"\s*-?[\d.,]+\s*", cell) for cell in row)


def _read_cells(
    path: _File, layout: _Layout, **options: Any
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """The table, and the trimmed, non-empty cells of each column that was not read as numbers."""
    names = _column_names(layout.header + [""] * (layout.width - len(layout.header)), path)
    with path.open("rb") as file:
        table = pd.read_csv(
            file,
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
    table = _numbered(table, layout)
    is_text = [pd.api.types.infer_dtype(table[name]) == "string" for name in table]
    return table, {name: _filled_cells(table[name]) for name in table.columns[is_text]}


def _numbered(table: pd.DataFrame, layout: _Layout) -> pd.DataFrame:
    table.index += layout.header_row + 2
    # Tables that were joined end to end repeat their header.
    named = [at for at, name in enumerate(layout.header) if name.strip()][:2]
    repeats = table.iloc[:, named].to_numpy(object) == np.array(layout.header, object)[named]
    return table[~repeats.all(axis=1)].copy()


def _filled_cells(column: pd.Series) -> pd.Series:
    cells = column.dropna().str.strip().str.replace(_GUARD, r"\1", regex=True)
    return cells[~cells.str.lower().isin(EMPTY_SPELLINGS)]


def _column_names(header: list[str], path: _File | str) -> list[str]:
    names = [
        tidy(re.sub(_GUARD, r"\1", str(cell))) or f"{UNNAMED} {at}"
        for at, cell in enumerate(header, 1)
    ]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"{path} has more than one column named {listed(repeated)}. Give it a header with a name for each column."
        )
    return names
