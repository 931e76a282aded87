"""A table of features and classes, as arrays to learn from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from landcover.core.legend import MAX_CLASSES
from landcover.core.names import counted, find_name, listed, name_key
from landcover.errors import InputError, Option
from landcover.io.tables import row_groups
from landcover.io.tables.cells import TOTAL
from landcover.io.tables.class_column import ClassColumn
from landcover.io.tables.feature_columns import (
    IDENTIFIER,
    as_numbers,
    describe_missing,
    why_no_feature,
)
from landcover.io.tables.reading import read_table


@dataclass(frozen=True, eq=False)
class Samples:
    """The labelled rows of a table."""

    x: np.ndarray  # (rows, columns) float64, NaN where a cell is empty
    y: np.ndarray  # indices into `classes`
    classes: list[str]
    columns: list[str]
    groups: np.ndarray | None  # rows with one number stay on one side of every fold
    dropped: dict[str, str]  # the reason for each column that is not a feature
    warnings: list[str]


def read_samples(source: Path | pd.DataFrame, target: str, like: Samples | None = None) -> Samples:
    """Return the rows of a table that have a class in the column `target`.

    With `like`, it is a test table: it is read with the columns and classes of that training
    table, and without the rows that it repeats from there.
    """
    table, title = _open_table(source, target)
    target_name = find_name(target, table.columns)
    if target_name is None:
        raise InputError(
            f"There is no column {target!r} in {title}, only {listed(table.columns[::-1])}. "
            f"Name the column of classes with {Option('target')}."
        )
    table, warnings = _without_footer(table, target_name, title)
    classes = ClassColumn.of(table[target_name])
    _check_classes(classes, f"The column {target_name!r} of {title}")
    warnings += classes.notes
    unlabelled = len(table) - classes.filled
    if unlabelled:
        warnings.append(f"Skipped {counted(unlabelled, 'row')} of {title} with no class.")

    table = table.drop(columns=target_name)
    group_name = find_name("group", table.columns)
    group_column = table.pop(group_name) if group_name else None
    if like:
        samples = _test_samples(table, classes, like, title)
    else:
        samples = _training_samples(table, classes, group_column, title)
    return replace(samples, warnings=warnings + samples.warnings)


def _open_table(source: Path | pd.DataFrame, target: str) -> tuple[pd.DataFrame, str]:
    """Return the table, and its title for messages."""
    if not isinstance(source, pd.DataFrame):
        return read_table(source, [target]), str(source)
    table = source.rename(columns=str)
    if not table.columns.is_unique:
        raise InputError("The table has columns of the same name. Give each its own.")
    return table, "the table"


def _training_samples(
    table: pd.DataFrame, classes: ClassColumn, group_column: pd.Series | None, title: str
) -> Samples:
    labelled = classes.indices >= 0
    y = classes.indices[labelled]
    reasons = {name: why_no_feature(table, name, labelled, y) for name in table.columns}
    columns = [name for name, reason in reasons.items() if not reason]
    dropped = {name: reason for name, reason in reasons.items() if reason}
    if not columns:
        why = listed(f"{name}: {reason}" for name, reason in dropped.items())
        raise InputError(
            f"No column of {title} can be a feature ({why or 'it has no other column'}). "
            "Add columns of numbers."
        )
    x, warnings = _feature_values(table.loc[labelled, columns], title)

    if group_column is None:
        identifiers = [name for name, reason in dropped.items() if reason == IDENTIFIER]
        group_name = row_groups.polygon_column(table.loc[labelled, identifiers], y)
        if group_name:
            group_column = table[group_name]
            warnings.append(
                f"Rows of {title} with the same {group_name!r} stay on one side of every fold, "
                "as a group."
            )
    groups = None if group_column is None else row_groups.number_groups(group_column[labelled])
    firsts = row_groups.first_copies(x)
    copies = int((firsts != np.arange(len(x))).sum())
    if copies:
        groups = row_groups.join_groups(firsts, groups)
        warnings.append(
            f"Found {counted(copies, 'repeated row')} in {title}. "
            "Each stays in its original's fold."
        )
    return Samples(x, y, classes.names, columns, groups, dropped, warnings)


def _test_samples(
    table: pd.DataFrame, classes: ClassColumn, training: Samples, title: str
) -> Samples:
    labelled = classes.indices >= 0
    y = _class_positions(classes.names, training.classes, title)[classes.indices[labelled]]
    columns = _same_columns(table, training.columns, title)
    x, warnings = _feature_values(table.loc[labelled, columns], title)
    is_repeat = row_groups.seen_before(x, training.x)
    if is_repeat.all():
        raise InputError(
            f"Every row of {title} is in the training table. "
            f"Give {Option('test')} other rows, or leave it out."
        )
    if is_repeat.any():
        repeats = counted(int(is_repeat.sum()), "row")
        warnings.append(f"Left out {repeats} of {title} that the training table has.")
    return replace(
        training, x=x[~is_repeat], y=y[~is_repeat], groups=None, dropped={}, warnings=warnings
    )


def _feature_values(features: pd.DataFrame, title: str) -> tuple[np.ndarray, list[str]]:
    """Return the (rows, columns) values, and warnings on those that are missing."""
    x = np.column_stack([as_numbers(features[name]) for name in features.columns])
    warnings = describe_missing(features, x, title)
    x[np.isinf(x)] = np.nan
    return x, warnings


def _without_footer(table: pd.DataFrame, target: str, title: str) -> tuple[pd.DataFrame, list[str]]:
    """Drop totals and notes under the rows, each of which would become a class of its own."""
    warnings = []
    while len(table) > 1:
        last = table.iloc[-1]
        text = str(last[target]).strip()
        is_note = len(last) > 1 and last.notna().sum() == 1
        if not (is_note or TOTAL.fullmatch(text)):
            break
        if (table[target] == last[target]).sum() != 1:
            break  # Other rows have this class too.
        warnings.append(f"Skipped row {last.name} of {title}, {text!r}, as a total or a note.")
        table = table.iloc[:-1]
    return table, warnings


def _check_classes(classes: ClassColumn, column_title: str) -> None:
    count = len(classes.names)
    if classes.continuous:
        example = next(name for name in classes.names if not name.isdigit())
        problem = f"holds measurements such as {example}"
    elif count > MAX_CLASSES:
        problem = f"has {count:,} different values, past the limit of {MAX_CLASSES} classes"
    elif count == 1:
        problem = f"has only the class {classes.names[0]!r}"
    elif count == 0:
        problem = "is empty"
    else:
        return
    raise InputError(
        f"{column_title} {problem}. "
        f"Give {Option('target')} a column with two or more class names or whole numbers."
    )


def _class_positions(names: list[str], known: list[str], title: str) -> np.ndarray:
    """Return where each class of a test table stands among those of the training table."""
    positions = {name_key(name): position for position, name in enumerate(known)}
    unknown = [name for name in names if name_key(name) not in positions]
    if unknown:
        raise InputError(
            f"The training table has no class {listed(unknown)}, which {title} has. "
            f"Its classes are {listed(known)}. Use the same names in both."
        )
    return np.array([positions[name_key(name)] for name in names])


def _same_columns(table: pd.DataFrame, wanted: list[str], title: str) -> list[str]:
    """Return the columns of the training table as a test table spells them."""
    spellings = {
        name: name if name in table.columns else find_name(name, table.columns) for name in wanted
    }
    missing = [name for name, spelling in spellings.items() if spelling is None]
    if missing:
        raise InputError(
            f"The training table has {listed(missing)}, which {title} lacks. "
            "Give both the same columns."
        )
    return [spelling for spelling in spellings.values() if spelling]
