"""A table of features and classes, as arrays to learn from."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from landcover.core.legend import MAX_CLASSES
from landcover.core.names import column_key, counted, find_name, listed, name_key
from landcover.errors import InputError, Option
from landcover.io.tables.cells import UNNAMED
from landcover.io.tables.class_column import ClassColumn
from landcover.io.tables.reading import read_table

_IDENTIFIER = re.compile(
    r"(.*[_.])?(id|fid|uid|uuid)|id_.*|(object|obj|segment|seg|sample|point|plot|polygon|feature|row)_?(id|no|number)"
    rf"|object|segment|sample|point|plot|polygon|oid|gid|cat|(system:)?index|unnamed:_\d+|{column_key(UNNAMED)}_\d+"
)
_COORDINATE = re.compile(
    r"(.*_)?(lon|lng|longitude|lat|latitude|easting|northing)|[xy]_?(coord|coordinate|utm|centroid|centre|center)"
    r"|(coord|utm|point|centroid|centre|center)s?[_.]?[xy]|coords\.x[12]"
)
# Alone, each of these could be a feature.
_COORDINATE_PAIRS = ({"x", "y"}, {"row", "col"}, {"row", "column"}, {"long", "lat"})
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_MIN_COUNTER_ROWS = 20
_LARGEST = 1e38
_NO_DATA_MARKS = (-9999, -32768, -99999, -999999, -2147483648)
_MEASURED_SHARE = (
    0.98  # of a column's values that differ, if it is a measurement too fine to repeat by chance
)


@dataclass(frozen=True, eq=False)
class Samples:
    x: np.ndarray  # (rows, columns) float64, NaN where a cell is empty
    y: np.ndarray  # indices into `classes`
    classes: list[str]
    columns: list[str]
    groups: np.ndarray | None  # rows with one number stay on one side of every fold
    dropped: dict[str, str]  # the reason for each column that is not a feature
    warnings: list[str]


def read_samples(source: Path | pd.DataFrame, target: str, like: Samples | None = None) -> Samples:
    """The labelled rows of a table. With `like`, a test table is read with the columns and classes of that one."""
    if isinstance(source, pd.DataFrame):
        table, title = source.rename(columns=str), "the table"
        if not table.columns.is_unique:
            raise InputError("The table has columns of the same name. Give each its own.")
    else:
        table, title = read_table(source, [target]), str(source)
    target_name = find_name(target, table.columns)
    if target_name is None:
        raise InputError(
            f"There is no column {target!r} in {title}, only {listed(table.columns[::-1])}. "
            f"Name the column of classes with {Option('target')}."
        )
    table, footers = _without_footer(table, target_name, title)
    classes = ClassColumn.of(table[target_name])
    _check_classes(classes, f"The column {target_name!r} of {title}")
    labelled = classes.indices >= 0
    warnings = [*footers, *classes.notes]
    if not labelled.all():
        warnings.append(
            f"Skipped {counted(int((~labelled).sum()), 'row')} of {title} with no class."
        )

    table = table.drop(columns=target_name)
    group_name = find_name("group", table.columns)
    groups = _number_groups(table.pop(group_name)[labelled]) if group_name else None
    y = classes.indices[labelled]
    if like:
        y = _class_positions(classes.names, like.classes, title)[y]
        columns, dropped = _same_columns(table, like.columns, title), {}
    else:
        reasons = {name: _why_no_feature(table, name, labelled, y) for name in table.columns}
        columns = [name for name, reason in reasons.items() if not reason]
        dropped = {name: reason for name, reason in reasons.items() if reason}
        if not columns:
            found = (
                listed(f"{name}: {reason}" for name, reason in dropped.items())
                or "it has no other column"
            )
            raise InputError(
                f"No column of {title} can be a feature ({found}). Add columns of numbers."
            )

    features = table.loc[labelled, columns]
    x = np.column_stack([_numbers(features[name]) for name in columns])
    warnings += _describe_holes(features, x, title)
    x[np.isinf(x)] = np.nan
    if like:
        fresh = ~_seen_before(x, like.x)
        if not fresh.any():
            raise InputError(
                f"Every row of {title} is in the training table. Give {Option('test')} other rows, or leave it out."
            )
        if not fresh.all():
            warnings.append(
                f"Left out {counted(int((~fresh).sum()), 'row')} of {title} that the training table has."
            )
        x, y, groups = x[fresh], y[fresh], None
    else:
        identifiers = table.loc[
            labelled, [name for name, reason in dropped.items() if reason == "identifier"]
        ]
        if groups is None and (place := _place_column(identifiers, y)):
            groups = _number_groups(identifiers[place])
            warnings.append(
                f"Rows of {title} with the same {place!r} stay on one side of every fold, as a group."
            )
        firsts = _first_copies(x)
        if copies := int((firsts != np.arange(len(x))).sum()):
            groups = _join_groups(firsts, groups)
            warnings.append(
                f"Found {counted(copies, 'repeated row')} in {title}. Each stays in its original's fold."
            )
    names, columns = (like.classes, like.columns) if like else (classes.names, columns)
    return Samples(x, y, names, columns, groups, dropped, warnings)


def _without_footer(table: pd.DataFrame, target: str, title: str) -> tuple[pd.DataFrame, list[str]]:
    """A total or a note under the rows would become a class of its own."""
    warnings = []
    while len(table) > 1:
        last = table.iloc[-1]
        text = str(last[target]).strip()
        is_note = last.notna().sum() == 1 < len(last)
        if not (is_note or _TOTAL.fullmatch(text)) or (table[target] == last[target]).sum() != 1:
            break
        warnings.append(f"Skipped row {last.name} of {title}, {text!r}, as a total or a note.")
        table = table.iloc[:-1]
    return table, warnings


def _check_classes(classes: ClassColumn, column: str) -> None:
    count = len(classes.names)
    if classes.continuous:
        problem = f"holds measurements such as {next(name for name in classes.names if not name.isdigit())}"
    elif count > MAX_CLASSES:
        problem = f"has {count:,} different values, past the limit of {MAX_CLASSES} classes"
    elif count < 2:
        problem = f"has only the class {classes.names[0]!r}" if count else "is empty"
    else:
        return
    raise InputError(
        f"{column} {problem}. Give {Option('target')} a column with two or more class names or whole numbers."
    )


def _number_groups(column: pd.Series) -> np.ndarray:
    """A row with no group is a group of its own."""
    groups = ClassColumn.of(column)
    return np.where(
        groups.indices >= 0, groups.indices, len(groups.names) + np.cumsum(groups.indices < 0) - 1
    )


def _place_column(identifiers: pd.DataFrame, y: np.ndarray) -> str | None:
    """The identifier that rows of one polygon or plot share: it repeats, within one class, and each has several."""
    counts = {}
    for name in identifiers:
        places = _number_groups(identifiers[name])
        count, classes = len(np.unique(places)), np.unique([places, y], axis=1)[1]
        if len(classes) == count < len(y) and np.median(np.bincount(classes)) >= 2:
            counts[name] = count
    return min(counts, key=counts.__getitem__, default=None)


def _first_copies(x: np.ndarray) -> np.ndarray:
    """For each row, the first that it is a copy of, or itself. Coarse values agree by chance, and make no copies."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(x), index=False).to_numpy()
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    fine = (len(pd.unique(column[firsts])) >= _MEASURED_SHARE * len(firsts) for column in x.T)
    has_copies = _MIN_COUNTER_ROWS <= len(firsts) < len(x) and x.shape[1] > 1 and any(fine)
    return firsts[inverse] if has_copies else np.arange(len(x))


def _seen_before(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    return _first_copies(np.vstack([known, x]))[len(known) :] < len(known)


def _join_groups(firsts: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Groups in which no row is parted from the one that it copies."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if groups is None:
        return firsts
    links = coo_array(
        (np.ones(len(groups)), (groups, groups[firsts])), shape=(groups.max() + 1,) * 2
    )
    return connected_components(links, directed=False)[1][groups]


def _class_positions(names: list[str], known: list[str], title: str) -> np.ndarray:
    positions = {name_key(name): position for position, name in enumerate(known)}
    if unknown := [name for name in names if name_key(name) not in positions]:
        raise InputError(
            f"The training table has no class {listed(unknown)}, which {title} has. "
            f"Its classes are {listed(known)}. Use the same names in both."
        )
    return np.array([positions[name_key(name)] for name in names])


def _same_columns(table: pd.DataFrame, wanted: list[str], title: str) -> list[str]:
    found = {
        name: name if name in table.columns else find_name(name, table.columns) for name in wanted
    }
    if missing := [name for name, match in found.items() if match is None]:
        raise InputError(
            f"The training table has {listed(missing)}, which {title} lacks. Give both the same columns."
        )
    return [match for match in found.values() if match]


def _numbers(column: pd.Series) -> np.ndarray:
    """NaN for each cell that is not a number, and infinity for no-data written as the largest float or -9999."""
    if column.dtype.kind not in "biuf":
        column = pd.to_numeric(
            column.astype(object).where(column.map(np.isscalar).astype(bool)), errors="coerce"
        )
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    missing, marked = np.abs(numbers) > _LARGEST, np.isin(numbers, _NO_DATA_MARKS)
    # Among values that reach as low, such as depths, it is a measurement.
    if marked.any() and not (numbers[~marked & ~missing] < numbers[marked].max() / 2).any():
        missing |= marked
    return np.where(missing, np.inf, numbers)


def _why_no_feature(
    table: pd.DataFrame, name: str, labelled: np.ndarray, y: np.ndarray
) -> str | None:
    key = column_key(name)
    pairs = [pair for pair in _COORDINATE_PAIRS if key in pair]
    if _COORDINATE.fullmatch(key) or any(
        pair <= set(map(column_key, table.columns)) for pair in pairs
    ):
        return "coordinate"
    numbers = _numbers(table[name])
    if _IDENTIFIER.fullmatch(key) or _is_counter(numbers):
        return "identifier"
    numbers, filled = numbers[labelled], table[name].notna().to_numpy()[labelled].sum()
    if not filled:
        return "empty"
    if 2 * (~np.isnan(numbers)).sum() <= filled:
        return "text"
    finite = np.isfinite(numbers)
    distinct = np.unique(numbers[finite])
    if len(distinct) < 2:
        return "constant"
    if (
        len(distinct) == y.max() + 1
        and finite.all()
        and len(set(zip(numbers, y, strict=True))) == len(distinct)
    ):
        return "the class under another name"
    return None


def _is_counter(numbers: np.ndarray) -> bool:
    """Whether whole numbers fill over half of their range with no repeat, which measurements do not do by chance."""
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < _MIN_COUNTER_ROWS:
        return len(numbers) > 4 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return bool(
        np.ptp(numbers) < 2 * len(numbers)
        and not (numbers % 1).any()
        and pd.Index(numbers).is_unique
    )


def _describe_holes(features: pd.DataFrame, x: np.ndarray, title: str) -> list[str]:
    empty = features.isna().to_numpy()
    words = np.isnan(x) & ~empty
    sentences = []
    for kind, where in (("empty cell", empty), ("infinite or no-data value", np.isinf(x))):
        if where.any():
            sentences.append(
                f"Read {counted(int(where.sum()), kind)} of {title} as missing, "
                f"in {listed(features.columns[where.any(axis=0)])}."
            )
    for at in np.flatnonzero(words.any(axis=0)):
        stray = features.iloc[words[:, at], at]
        sentences.append(
            f"The column {stray.name!r} of {title} has text among its numbers, such as {str(stray.iloc[0])!r} "
            f"in row {stray.index[0]}. Read {counted(len(stray), 'such cell')} as missing."
        )
    return sentences
