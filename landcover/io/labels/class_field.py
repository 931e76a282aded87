"""Finding the field of a layer that holds the class, and the field that gives its codes or names."""

from __future__ import annotations

import re
from typing import NamedTuple

import pandas as pd

from landcover.core.legend import MAX_CLASSES, MAX_CODE
from landcover.core.names import column_key, find_name, listed
from landcover.errors import InputError, Option
from landcover.io.tables.class_column import ClassColumn

_CLASS_LIKE = re.compile(r".*(class|clase|klass|label|cover|landuse|land_use|lulc|categor).*|lc|type")
_CODE_OR_NAME = re.compile(r".*(code|name|nom|value).*|(.*_)?id|dn")
_SERIAL = re.compile(r"(ogc_|orig_)?fid(_\d+)?|object_?id(_\d+)?|[og]id|uu?id|globalid|point|unnamed.*")
_NEVER_CLASS = re.compile(
    r"design_.*|notes?|comments?|remarks?|date|year|colou?r|fill.*|stroke.*|marker_.*|(shape_)?(area|len|leng|length)"
)
_GLANCE = 1000  # rows, enough to rule out most fields of a large layer
_DOZENS = 24
_MANY_SERIALS = 12


class ClassField(NamedTuple):
    name: str
    column: ClassColumn
    codes: list[int] | None  # for each of the column's values
    names: list[str] | None
    partner: str | None  # the field that gave the codes or the names


def choose_field(fields: pd.DataFrame, wanted: str | None, places: int, title: str) -> ClassField:
    """The field `wanted`, or else the one plausible field. `places` counts the features' parts."""
    columns = {
        name: ClassColumn.of(fields[name])
        for name in fields.columns
        if not (_NEVER_CLASS.fullmatch(column_key(name)) or fields[name].dtype.kind in "mM")
        and len(ClassColumn.of(fields[name].head(_GLANCE)).names) <= MAX_CLASSES
    }
    usable = {
        name: column
        for name, column in columns.items()
        if not (_SERIAL.fullmatch(column_key(name)) or _objection(name, column, places))
    }
    name = find_name(wanted, fields.columns) if wanted else _only_plausible(usable, title)
    if name is None:
        empty = [name for name, column in columns.items() if not column.names and is_class_like(name)]
        problem = f"There is no field {wanted!r} in {title}" if wanted else f"No field of {title} looks like classes"
        if empty and not wanted:
            raise InputError(f"The field {empty[0]!r} of {title} is empty. Fill in the class of each feature.")
        if fields.columns.empty:
            raise InputError(f"{problem}: it has no fields. Add one with the class of each feature.")
        raise InputError(
            f"{problem}. Its fields are {listed(fields.columns, 40)}. Name the class field with {Option('field')}."
        )
    column = columns.get(name) or ClassColumn.of(fields[name])
    if objection := _objection(name, column, places):
        others = f", such as {listed(usable)}" if usable else ""
        raise InputError(
            f"The field {name!r} of {title} {objection}. Give {Option('field')} a field of classes{others}."
        )

    partners = [other for other in usable if _are_code_and_name(name, column, other, usable[other])]
    partner = max(partners, key=is_class_like, default=None)
    paired = column.paired_names(usable[partner]) if partner else None
    codes, names = (column.names, paired) if column.integer else (paired, column.names)
    return ClassField(name, column, [int(code) for code in codes] if codes else None, names, partner)


def holds_classes(fields: pd.DataFrame) -> bool:
    """Whether a field is named like a class and filled in, or has a few values that recur."""
    for name in fields.columns:
        if not (_NEVER_CLASS.fullmatch(column_key(name)) or fields[name].dtype.kind in "mM"):
            column = ClassColumn.of(fields[name])
            if not _objection(name, column, len(fields)) and _is_likely(name, column):
                return True
    return False


def _is_likely(name: str, column: ClassColumn) -> bool:
    return is_class_like(name) or 1 < len(column.names) < column.filled


def is_class_like(name: str) -> bool:
    return _CLASS_LIKE.fullmatch(column_key(name)) is not None


def _objection(name: str, column: ClassColumn, places: int) -> str | None:
    """Why a field cannot hold classes."""
    count = len(column.names)
    if not count:
        return "is empty"
    if column.continuous:
        return "holds measurements, not whole numbers or names"
    # One multipolygon for each class also has a value for each feature, but not for each part.
    nearly_unique = count >= 0.8 * column.filled * max(places / len(column.indices), 1)
    if nearly_unique and count >= (_MANY_SERIALS if _SERIAL.fullmatch(column_key(name)) else _DOZENS):
        return f"has {count:,} different values in {column.filled:,} features, so it is an identifier"
    if count > MAX_CLASSES:
        return f"has {count:,} different values, past the limit of {MAX_CLASSES} classes"
    return None


def _only_plausible(usable: dict[str, ClassColumn], title: str) -> str | None:
    # A field with one value, or a new one in each feature, counts only if its name says so or there is no other.
    varied = [name for name, column in usable.items() if len(column.names) > 1]
    likely = [name for name, column in usable.items() if _is_likely(name, column)]
    plausible = likely or varied or list(usable)
    if len(plausible) == 2:
        first, second = plausible
        if _are_code_and_name(first, usable[first], second, usable[second]):
            return max(plausible, key=lambda name: (usable[name].filled, not usable[name].integer))
    if len(plausible) > 1:
        raise InputError(
            f"The class could be in the fields {listed(plausible, 40)} of {title}. Choose with {Option('field')}."
        )
    return plausible[0] if plausible else None


def _are_code_and_name(name: str, column: ClassColumn, other_name: str, other: ClassColumn) -> bool:
    if column.integer == other.integer or len(column.names) < 2 or column.paired_names(other) is None:
        return False
    if not all(0 <= int(code) <= MAX_CODE for code in (column if column.integer else other).names):
        return False
    # With one feature a class any two fields pair, so their names must speak for it.
    return len(column.names) < column.filled or all(
        is_class_like(field) or _CODE_OR_NAME.fullmatch(column_key(field)) for field in (name, other_name)
    )
