"""Finding the field that holds the class, and the fields that give its codes, names or colours."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple, NoReturn

import pandas as pd

from landcover.core.legend import MAX_CLASSES, MAX_CODE
from landcover.core.names import column_key, find_name, listed
from landcover.errors import InputError, Option
from landcover.io.labels import field_names
from landcover.io.labels.field_names import is_bookkeeping, is_class_like, is_serial_number
from landcover.io.tables.class_column import ClassColumn

_RGB = ("red", "green", "blue")
_ROWS_TRIED = 1000  # enough to rule out most fields of a large layer
# A field is an identifier if nearly every feature has its own value, and there are so many values.
_IDENTIFIER_SHARE = 0.8
_IDENTIFIER_VALUES = 24
_SERIAL_NUMBER_VALUES = 12  # if the field is also named like a serial number
_MOST_FIELDS_LISTED = 40

_Columns = dict[str, ClassColumn]


class ClassField(NamedTuple):
    """The class field. `codes`, `names` and `colours` have an item for each of its values."""

    name: str
    column: ClassColumn
    codes: list[int] | None
    names: list[str] | None
    partner: str | None  # the field that gave the codes or the names
    colours: list[str] | None


def choose_field(
    fields: pd.DataFrame,
    wanted: str | None,
    places: int,
    title: str,
    points: bool = False,
    max_classes: int = MAX_CLASSES,
) -> ClassField:
    """Return the field `wanted`, or else the one plausible field.

    `places` counts the single parts of the features, and `points` says that all are points.
    """
    columns, numbered_field = _candidate_columns(fields, places, max_classes)
    usable = {
        name: column
        for name, column in columns.items()
        if not (is_serial_number(name) or _objection(name, column, places, max_classes))
    }
    known_pairs = _training_file_pairs(fields, usable)
    if wanted:
        name = find_name(wanted, fields.columns)
        if name is None:
            _refuse_with_fields(f"There is no field {wanted!r} in {title}", fields)
    else:
        name = known_pairs[0][0] if known_pairs else _only_plausible(usable, numbered_field, title)
        empty = [field for field in columns if is_class_like(field) and not columns[field].names]
        single_points = points and places <= len(fields)
        if name is None or _numbers_the_features(name, usable[name], bool(empty), single_points):
            if empty:
                raise InputError(
                    f"The field {empty[0]!r} of {title} is empty. "
                    "Fill in the class of each feature."
                )
            _refuse_with_fields(f"No field of {title} looks like classes", fields)

    column = columns.get(name) or ClassColumn.of(fields[name])
    objection = _objection(name, column, places, max_classes)
    if objection:
        examples = f", such as {listed(usable)}" if usable else ""
        raise InputError(
            f"The field {name!r} of {title} {objection}. "
            f"Give {Option('field')} a field of classes{examples}."
        )
    partner = _partner(name, column, usable, known_pairs)
    partner_values = column.paired_names(usable[partner]) if partner else None
    codes = column.names if column.integer else partner_values
    return ClassField(
        name=name,
        column=column,
        codes=[int(code) for code in codes] if codes else None,
        names=partner_values if column.integer else column.names,
        partner=partner,
        colours=_colours(fields, column),
    )


def holds_classes(fields: pd.DataFrame) -> bool:
    """Tell whether a field is named like a class and filled in, or has a few values that recur."""
    for name in fields.columns:
        if _may_be_class(fields[name]):
            column = ClassColumn.of(fields[name])
            if not _objection(name, column, len(fields)) and _is_likely(name, column):
                return True
    return False


def _may_be_class(cells: pd.Series) -> bool:
    is_time = cells.dtype.kind in "mM"
    return not (is_time or field_names.is_never_class(str(cells.name)))


def _refuse_with_fields(problem: str, fields: pd.DataFrame) -> NoReturn:
    if fields.columns.empty:
        raise InputError(f"{problem}: it has no fields. Add one with the class of each feature.")
    raise InputError(
        f"{problem}. Its fields are {listed(fields.columns, _MOST_FIELDS_LISTED)}. "
        f"Name the class field with {Option('field')}."
    )


def _by_key(fields: pd.DataFrame) -> dict[str, str]:
    return {column_key(name): name for name in fields.columns}


def _rgb_fields(fields: pd.DataFrame) -> list[str]:
    """Return the three fields in which ArcGIS keeps a class's colour, or none."""
    by_key = _by_key(fields)
    return [by_key[key] for key in _RGB] if by_key.keys() >= {"classname", *_RGB} else []


def _candidate_columns(
    fields: pd.DataFrame, places: int, max_classes: int
) -> tuple[_Columns, str | None]:
    """Return the fields that may hold classes, and the one whose serial numbers were removed."""
    rgb_fields = _rgb_fields(fields)
    columns = {
        name: ClassColumn.of(fields[name])
        for name in fields.columns
        if _may_be_class(fields[name])
        and name not in rgb_fields
        and len(ClassColumn.of(fields[name].head(_ROWS_TRIED)).names) <= max_classes
    }
    by_key = _by_key(fields)
    name_field = by_key.get("name")
    if name_field is None:
        return columns, None
    are_waypoints = "sym" in by_key or "symbol" in by_key
    if are_waypoints:
        # A GPS unit fills their `type` with "user".
        varied = {name: column for name, column in columns.items() if len(column.names) > 1}
        columns = varied or columns
    stems = _without_serial_numbers(fields[name_field], places, are_waypoints)
    if stems is None:
        return columns, None
    return columns | {name_field: stems}, name_field


def _without_serial_numbers(
    names: pd.Series, places: int, are_waypoints: bool
) -> ClassColumn | None:
    """Return the classes in names such as "forest 1", since a GPS unit takes no name twice."""
    whole_names = ClassColumn.of(names)
    if are_waypoints and whole_names.repeats:
        return None
    if not are_waypoints and not _objection("name", whole_names, places):
        return None
    texts = names.dropna().astype(str).str.replace(r"[\s_#-]*\d+$", "", regex=True)
    stems = ClassColumn.of(texts.reindex(names.index))
    if not 1 < len(stems.names) <= stems.filled / 2:
        return None
    note = "The number at the end of each name is not taken as part of its class."
    return replace(stems, notes=[*stems.notes, note])


def _training_file_pairs(fields: pd.DataFrame, usable: _Columns) -> list[tuple[str, str]]:
    by_key = _by_key(fields)
    return [
        (by_key[class_key], by_key[partner_key])
        for class_key, partner_key in field_names.TRAINING_FILE_FIELDS
        if by_key.get(class_key) in usable and partner_key in by_key
    ]


def _objection(
    name: str, column: ClassColumn, places: int, max_classes: int = MAX_CLASSES
) -> str | None:
    """Say why a field cannot hold classes, or return None if it can."""
    count = len(column.names)
    if not count:
        return "is empty"
    if column.continuous:
        return "holds measurements, not whole numbers or names"
    # One multipolygon for each class also has a value for each feature, but not for each part.
    parts_per_feature = max(places / len(column.indices), 1)
    nearly_unique = count >= _IDENTIFIER_SHARE * column.filled * parts_per_feature
    many = _SERIAL_NUMBER_VALUES if is_serial_number(name) else _IDENTIFIER_VALUES
    if nearly_unique and count >= many:
        return (
            f"has {count:,} different values in {column.filled:,} features, so it is an identifier"
        )
    if count > max_classes:
        return f"has {count:,} different values, past the limit of {max_classes} classes"
    return None


def _numbers_the_features(
    name: str, column: ClassColumn, beside_empty_class: bool, single_points: bool
) -> bool:
    """Tell whether a field with another whole number in each feature is a mere numbering.

    One polygon may stand for each class, but one point hardly does, unless the name says so.
    """
    if is_class_like(name) or not column.integer or column.repeats:
        return False
    if beside_empty_class:
        return True
    return single_points and column.filled > 3 and not field_names.is_code(name)


def _is_likely(name: str, column: ClassColumn) -> bool:
    return is_class_like(name) or (len(column.names) > 1 and column.repeats)


def _is_sure(name: str, column: ClassColumn) -> bool:
    is_percentage = column.integer and field_names.is_cover_of_something(name)
    return field_names.is_surely_class(name) and column.repeats and not is_percentage


def _only_plausible(usable: _Columns, numbered_field: str | None, title: str) -> str | None:
    """Return the one field that can be the class, None if there is none, or refuse several.

    `numbered_field` lost its serial numbers, and comes after any other field that is likely.
    """
    entered = {name: column for name, column in usable.items() if not is_bookkeeping(name)}
    if any(len(column.names) > 1 or is_class_like(name) for name, column in entered.items()):
        usable = entered
    # A field with one value, or a new one in each feature, counts only if its name says so or if
    # there is no other.
    likely = [name for name, column in usable.items() if _is_likely(name, column)]
    varied = [name for name, column in usable.items() if len(column.names) > 1]
    unnumbered = [name for name in likely if name != numbered_field]
    plausible = _without_copies(unnumbered or likely or varied or list(usable), usable)

    has_sure_field = any(_is_sure(name, usable[name]) for name in plausible)
    if has_sure_field and not _are_a_pair(plausible, usable):
        plausible = [name for name in plausible if is_class_like(name)] or plausible
    if _are_a_pair(plausible, usable):
        return max(plausible, key=lambda name: (usable[name].filled, not usable[name].integer))
    if len(plausible) > 1:
        raise InputError(
            f"The class could be in the fields {listed(plausible, _MOST_FIELDS_LISTED)} of "
            f"{title}. Choose with {Option('field')}."
        )
    return plausible[0] if plausible else None


def _without_copies(names: list[str], columns: _Columns) -> list[str]:
    """Of fields that hold the very same values, keep the first."""
    first_with_content: dict[tuple[tuple[str, ...], bytes], str] = {}
    for name in names:
        content = (tuple(columns[name].names), columns[name].indices.tobytes())
        first_with_content.setdefault(content, name)
    return list(first_with_content.values())


def _are_a_pair(names: list[str], columns: _Columns) -> bool:
    if len(names) != 2:
        return False
    first, second = names
    return _are_code_and_name(first, columns[first], second, columns[second])


def _are_code_and_name(name: str, column: ClassColumn, other_name: str, other: ClassColumn) -> bool:
    if column.integer == other.integer or len(column.names) < 2:
        return False
    if column.paired_names(other) is None:
        return False
    codes = column.names if column.integer else other.names
    if not all(0 <= int(code) <= MAX_CODE for code in codes):
        return False
    # With one feature for each class any two fields pair, so their names must speak for it.
    return column.repeats or all(
        is_class_like(field) or field_names.is_code_or_name(field) for field in (name, other_name)
    )


def _partner(
    name: str, column: ClassColumn, usable: _Columns, known_pairs: list[tuple[str, str]]
) -> str | None:
    """Return the field that has the names of a field of codes, or the codes of one of names."""

    def merit(other: str) -> tuple[bool, bool, bool]:
        is_known_pair = (name, other) in known_pairs or (other, name) in known_pairs
        begins_alike = other[:2] == name[:2]
        return is_known_pair, is_class_like(other), begins_alike

    partners = [
        other
        for other in usable
        if _are_code_and_name(name, column, other, usable[other]) and not is_bookkeeping(other)
    ]
    return max(partners, key=merit, default=None)


def _colours(fields: pd.DataFrame, column: ClassColumn) -> list[str] | None:
    """Return a different `#rrggbb` for each class, if one field or ArcGIS's three give them."""
    candidates = [fields[name] for name in fields.columns if field_names.is_colour(name)]
    rgb_fields = _rgb_fields(fields)
    if rgb_fields:
        levels = fields[rgb_fields].apply(pd.to_numeric, errors="coerce").fillna(-1).astype(int)
        texts = [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in levels.to_numpy()]
        candidates.insert(0, pd.Series(texts))
    for cells in candidates:
        first_of_class = cells.groupby(column.indices).first().drop(-1, errors="ignore")
        colours = [str(colour).lower() for colour in first_of_class]
        are_valid = all(re.fullmatch("#[0-9a-f]{6}", colour) for colour in colours)
        if are_valid and len(set(colours)) == len(column.names):
            return colours
    return None
