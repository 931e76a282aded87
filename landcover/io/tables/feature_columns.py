"""Which columns of a table of samples are features, and their values as numbers."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from landcover.core.names import column_key, counted, listed
from landcover.io.tables.cells import UNNAMED

IDENTIFIER = "identifier"
_IDENTIFIER_NAME = re.compile(
    r"(.*[_.])?(id|fid|uid|uuid)|id_.*"
    r"|(object|obj|segment|seg|sample|point|plot|polygon|feature|row)_?(id|no|number)"
    r"|object|segment|sample|point|plot|polygon|oid|gid|cat|(system:)?index"
    rf"|unnamed:_\d+|{column_key(UNNAMED)}_\d+"
)
_COORDINATE_NAME = re.compile(
    r"(.*_)?(lon|lng|longitude|lat|latitude|easting|northing)"
    r"|[xy]_?(coord|coordinate|utm|centroid|centre|center)"
    r"|(coord|utm|point|centroid|centre|center)s?[_.]?[xy]|coords\.x[12]"
)
# Alone, each of these could be a feature.
_COORDINATE_PAIRS = ({"x", "y"}, {"row", "col"}, {"row", "column"}, {"long", "lat"})
_FEW_ROWS = 20
_LARGEST = 1e38
_NO_DATA_VALUES = (-9999, -32768, -99999, -999999, -2147483648)


def as_numbers(column: pd.Series) -> np.ndarray:
    """Return a column as floats: NaN for what is no number, and infinity for a no-data value."""
    if column.dtype.kind not in "biuf":
        is_scalar = column.map(np.isscalar).astype(bool)
        column = pd.to_numeric(column.astype(object).where(is_scalar), errors="coerce")
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    is_no_data = np.abs(numbers) > _LARGEST
    is_marked = np.isin(numbers, _NO_DATA_VALUES)
    if is_marked.any():
        # Among other values that reach as low, such as depths, -9999 is a measurement.
        others = numbers[~is_marked & ~is_no_data]
        if not (others < numbers[is_marked].max() / 2).any():
            is_no_data |= is_marked
    return np.where(is_no_data, np.inf, numbers)


def why_no_feature(
    table: pd.DataFrame, name: str, labelled: np.ndarray, y: np.ndarray
) -> str | None:
    """Say why a column is not a feature, or return None if it is one.

    `labelled` marks the rows that have a class, and `y` gives the classes of those rows.
    """
    if _is_coordinate(name, table):
        return "coordinate"
    numbers = as_numbers(table[name])
    if _IDENTIFIER_NAME.fullmatch(column_key(name)) or _is_counter(numbers):
        return IDENTIFIER
    numbers = numbers[labelled]
    filled = table[name].notna().to_numpy()[labelled].sum()
    if not filled:
        return "empty"
    if 2 * (~np.isnan(numbers)).sum() <= filled:
        return "text"
    is_finite = np.isfinite(numbers)
    value_count = len(np.unique(numbers[is_finite]))
    if value_count < 2:
        return "constant"
    has_a_value_per_class = value_count == y.max() + 1 and is_finite.all()
    if has_a_value_per_class and len(set(zip(numbers, y, strict=True))) == value_count:
        return "the class under another name"
    return None


def _is_coordinate(name: str, table: pd.DataFrame) -> bool:
    key = column_key(name)
    if _COORDINATE_NAME.fullmatch(key):
        return True
    pairs = [pair for pair in _COORDINATE_PAIRS if key in pair]
    return any(pair <= set(map(column_key, table.columns)) for pair in pairs)


def _is_counter(numbers: np.ndarray) -> bool:
    """Tell whether whole numbers fill over half of their range with no repeat.

    Measurements do not do that by chance. A few rows must count up from 0 or 1.
    """
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < _FEW_ROWS:
        return len(numbers) > 4 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    if np.ptp(numbers) >= 2 * len(numbers) or (numbers % 1).any():
        return False
    return bool(pd.Index(numbers).is_unique)


def describe_missing(features: pd.DataFrame, x: np.ndarray, title: str) -> list[str]:
    """Return warnings on the cells that are read as missing. `x` comes from `as_numbers`."""
    is_empty = features.isna().to_numpy()
    warnings = []
    for kind, cells in (("empty cell", is_empty), ("infinite or no-data value", np.isinf(x))):
        if cells.any():
            warnings.append(
                f"Read {counted(int(cells.sum()), kind)} of {title} as missing, "
                f"in {listed(features.columns[cells.any(axis=0)])}."
            )
    is_word = np.isnan(x) & ~is_empty
    for column in np.flatnonzero(is_word.any(axis=0)):
        words = features.iloc[is_word[:, column], column]
        warnings.append(
            f"The column {words.name!r} of {title} has text among its numbers, such as "
            f"{str(words.iloc[0])!r} in row {words.index[0]}. "
            f"Read {counted(len(words), 'such cell')} as missing."
        )
    return warnings
