"""Reading a table from a CSV file, a workbook or Parquet, also in a zip."""

from __future__ import annotations

import csv
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from landcover.core.names import column_key, listed, tidy
from landcover.errors import InputError
from landcover.io.tables.cells import column_names
from landcover.io.tables.csv_files import read_csv
from landcover.io.tables.header import Expected
from landcover.io.tables.limits import TableFile, check_bytes, check_shape, file_size
from landcover.io.tables.workbooks import WORKBOOK_SUFFIXES, read_workbook

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
_PARQUET_SUFFIXES = (".parquet", ".pq")
_DAMAGE = (ValueError, csv.Error, zipfile.BadZipFile, zlib.error, ElementTree.ParseError)


def read_table(path: Path, expect: Collection[str] = ()) -> pd.DataFrame:
    """Return a table whose index is the row number that a spreadsheet shows.

    `expect` names columns that mark the header, and the sheet to use. Empty cells are NaN. A
    column of numbers with stray words keeps both, as objects.
    """
    keys = {column_key(name) for name in expect}
    tables = read_sheets(path, Expected(lambda row: not keys.isdisjoint(map(column_key, row))))
    if len(tables) == 1:
        return next(iter(tables.values()))
    sheets = []
    for sheet, table in tables.items():
        classes = table[[name for name in table if column_key(name) in keys]]
        # A legend or a summary has the column of classes too, but each class only once.
        if classes.dropna().duplicated().any():
            sheets.append(sheet)
    if len(sheets) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {listed(sheets)}. "
            "Save one in a file of its own."
        )
    return tables[sheets[0]] if sheets else max(tables.values(), key=len)


def read_sheets(
    path: Path, expected: Expected, sheet: str | None = None
) -> dict[str, pd.DataFrame]:
    """Return tables as `read_table` does, by sheet. The sheet of a CSV or Parquet file is "".

    Of a workbook, these are the named `sheet`, or those with an expected header, or else all.
    """
    path = Path(path)
    if path.suffix.lower() == ".numbers":
        raise InputError(
            f"{path} is a file of Apple's Numbers. "
            "Export it for Excel or as CSV, and give that file."
        )
    with _opened(path) as file:
        check_bytes(file, file_size(file))
        if file.suffix.lower() in WORKBOOK_SUFFIXES:
            tables = read_workbook(file, expected, sheet)
        elif path.suffix.lower() in _PARQUET_SUFFIXES:
            tables = {"": _read_parquet(path)}
        else:
            tables = {"": read_csv(file, expected)}
    tables = {name: table for name, table in tables.items() if not table.empty}
    if not tables:
        raise InputError(
            f"{path} has no rows of data. Give a table with a header and one row for each sample."
        )
    return tables


@contextmanager
def _opened(path: Path) -> Iterator[TableFile]:
    """Yield the file or the one table in a zip, and turn failures to read it into messages."""
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                yield _only_table(archive)
        else:
            yield path
    except OSError as error:
        raise InputError(
            f"Cannot read the table {path}: {error.strerror or error}. Check its path."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.") from error
    except _DAMAGE as error:
        raise InputError(
            f"Cannot read {path} as a table ({tidy(error)}). Mend it, or export it again."
        ) from error


def zipped_tables(archive: zipfile.ZipFile) -> list[zipfile.Path]:
    """Return the tables in a zip. Beside any other table, a .txt file is taken for a note."""
    files = [zipfile.Path(archive, name) for name in archive.namelist()]
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    # macOS and Excel add files whose names begin with these.
    tables = [file for file in tables if not file.name.startswith((".", "~"))]
    return [file for file in tables if file.suffix.lower() != ".txt"] or tables


def _only_table(archive: zipfile.ZipFile) -> zipfile.Path:
    files = zipped_tables(archive)
    if len(files) != 1:
        held = f"the tables {listed(file.at for file in files)}" if files else "no CSV or workbook"
        raise InputError(f"{archive.filename} holds {held}. Unpack it, and give the file to use.")
    try:
        files[0].open("rb").close()
    except RuntimeError as error:
        raise InputError(
            f"{archive.filename} has a password or an unusual compression. Unpack it first."
        ) from error
    return files[0]


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with path.open("rb") as content:
        parquet = pyarrow.parquet.ParquetFile(content)
        check_shape(path, parquet.metadata.num_rows, parquet.metadata.num_columns)
        table = parquet.read().to_pandas()
    has_named_index = any(table.index.names)
    table = table.reset_index(drop=not has_named_index)
    table.columns = column_names(list(table.columns), str(path))
    table.index += 1
    return table
