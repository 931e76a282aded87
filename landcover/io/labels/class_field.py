"""Finding the field of a layer that holds the class, and the field that gives its codes, names or colours."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from landcover.core.legend import MAX_CLASSES, MAX_CODE
from landcover.core.names import column_key, find_name, listed
from landcover.errors import InputError, Option
from landcover.io.tables.class_column import ClassColumn

_CLASS_LIKE = re.compile(
    r".*(class|clase|klass|label|cover|landuse|land_use|lulc|categor).*|lc|type"
)
_CODE_OR_NAME = re.compile(r".*(code|name|nom|value).*|(.*_)?id|dn")
_SERIAL = re.compile(
    r"(ogc_|orig_)?fid(_\d+)?|object_?id(_\d+)?|[og]id|uu?id|globalid|point|unnamed.*"
)
_NEVER_CLASS = re.compile(
    r"design_.*|notes?|comments?|remarks?|date|year|(.*_)?colou?r|fill.*|stroke.*|marker_.*|(shape_)?(area|len|leng|length)"
)
# A name that leaves no doubt, also after a form's group or question number.
_SURELY_CLASS = re.compile(
    r"(.*[/:]|\d+_|(group|grp|data)\w*_)?((land_?(cover|use)|cover|lulc|lc)(_?(class|type))?|class(e|_?name)?|clase|klasse)"
)
# What GPS units and survey tools record by themselves. Such a field is the class only if no other can be.
_BOOKKEEPING = re.compile(
    r"_.*|pl_.*|meta[_/:].*|system:.*|ec5_.*|(.*_)?(accuracy|altitude|precision|srs)(_.*)?|utm_.*|sym|symbol|ele|fix|sat"
    r"|[hvp]dop|count|operator|email|flagged.*|(user|submitter|device|subscriber|sim|instance)_?(name|id|serial)"
    r"|creator|editor|(created|uploaded|submitted|edited)_(at|by)|(creation|edit|submission)_?(date|time)|start|end|today"
    r"|time|status|review_?state|edits|form_?version|attachments.*|imagery_.*|collection_time|analysis_duration"
    r"|actively_saved.*|plot_file|(plot|sample)_?id|(gpxx|wptx1|ctx)_.*|displaymode"
)
# The fields of other programs' training files: the one to use, then the one that goes with it.
_TRAINING_FILES = (
    ("classname", "classvalue"),  # ArcGIS
    ("classname", "value"),
    ("mc_id", "mc_name"),  # the macroclasses of the Semi-Automatic Classification Plugin
    ("mc_id", "mc_info"),
    ("macroclass_id", "macroclass_name"),
    ("macroclass_id", "class_id"),
    ("land_use_category_label", "land_use_category"),  # Collect Earth
)
_RGB = ("red", "green", "blue")
_GLANCE = 1000  # rows, enough to rule out most fields of a large layer
_DOZENS = 24
_MANY_SERIALS = 12


class ClassField(NamedTuple):
    name: str
    column: ClassColumn
    codes: list[int] | None  # for each of the column's values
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
    """The field `wanted`, or else the one plausible field. `places` counts the features' parts."""
    keys = {column_key(name): name for name in fields.columns}
    rgb = [keys[key] for key in _RGB] if keys.keys() >= {"classname", *_RGB} else []
    columns = {
        name: ClassColumn.of(fields[name])
        for name in fields.columns
        if not (_NEVER_CLASS.fullmatch(column_key(name)) or fields[name].dtype.kind in "mM")
        and name not in rgb
        and len(ClassColumn.of(fields[name].head(_GLANCE)).names) <= max_classes
    }
    from_gps = "name" in keys and not keys.keys().isdisjoint({"sym", "symbol"})
    if from_gps:  # waypoints, whose `type` a GPS unit fills with "user"
        columns = {
            name: column for name, column in columns.items() if len(column.names) > 1
        } or columns
    stems = _without_serials(fields[keys["name"]], places, from_gps) if "name" in keys else None
    if stems:
        columns[keys["name"]] = stems
    usable = {
        name: column
        for name, column in columns.items()
        if not (
            _SERIAL.fullmatch(column_key(name)) or _objection(name, column, places, max_classes)
        )
    }
    known = [(keys[a], keys[b]) for a, b in _TRAINING_FILES if keys.get(a) in usable and b in keys]
    if wanted:
        name = find_name(wanted, fields.columns)
    else:
        name = (
            known[0][0]
            if known
            else _only_plausible(usable, keys["name"] if stems else None, title)
        )
    empty = [name for name, column in columns.items() if not column.names and is_class_like(name)]
    lone_points = points and places <= len(fields)
    if name is None or (
        not wanted and _numbers_the_features(name, usable[name], bool(empty), lone_points)
    ):
        problem = (
            f"There is no field {wanted!r} in {title}"
            if wanted
            else f"No field of {title} looks like classes"
        )
        if empty and not wanted:
            raise InputError(
                f"The field {empty[0]!r} of {title} is empty. Fill in the class of each feature."
            )
        if fields.columns.empty:
            raise InputError(
                f"{problem}: it has no fields. Add one with the class of each feature."
            )
        raise InputError(
            f"{problem}. Its fields are {listed(fields.columns, 40)}. Name the class field with {Option('field')}."
        )
    column = columns.get(name) or ClassColumn.of(fields[name])
    if objection := _objection(name, column, places, max_classes):
        others = f", such as {listed(usable)}" if usable else ""
        raise InputError(
            f"The field {name!r} of {title} {objection}. Give {Option('field')} a field of classes{others}."
        )

    partners = [other for other in usable if _are_code_and_name(name, column, other, usable[other])]
    partners = [other for other in partners if not _BOOKKEEPING.fullmatch(column_key(other))]
    partner = max(
        partners,
        key=lambda other: (
            {name, other} in map(set, known),
            is_class_like(other),
            other[:2] == name[:2],
        ),
        default=None,
    )
    paired = column.paired_names(usable[partner]) if partner else None
    codes, names = (column.names, paired) if column.integer else (paired, column.names)
    colours = _colours(fields, column, rgb)
    return ClassField(
        name, column, [int(code) for code in codes] if codes else None, names, partner, colours
    )


def _without_serials(names: pd.Series, places: int, from_gps: bool) -> ClassColumn | None:
    """The classes in names such as "forest 1" and "forest 2", since a GPS unit takes no name twice."""
    whole = ClassColumn.of(names)
    if not (len(whole.names) == whole.filled if from_gps else _objection("name", whole, places)):
        return None
    stems = ClassColumn.of(
        names.dropna().astype(str).str.replace(r"[\s_#-]*\d+$", "", regex=True).reindex(names.index)
    )
    if not 1 < len(stems.names) <= stems.filled / 2:
        return None
    return replace(
        stems,
        notes=[
            *stems.notes,
            "The number at the end of each name is not taken as part of its class.",
        ],
    )


def _colours(fields: pd.DataFrame, column: ClassColumn, rgb: list[str]) -> list[str] | None:
    """A colour for each class, from ArcGIS's three fields or one of `#rrggbb`, if no two classes share one."""
    candidates = [
        fields[name] for name in fields.columns if re.fullmatch(r"(.*_)?colou?r", column_key(name))
    ]
    if rgb:
        levels = fields[rgb].apply(pd.to_numeric, errors="coerce").fillna(-1).astype(int)
        candidates.insert(
            0, pd.Series(["#{:02x}{:02x}{:02x}".format(*row) for row in levels.to_numpy()])
        )
    for cells in candidates:
        firsts = cells.groupby(column.indices).first().drop(-1, errors="ignore")
        colours = [str(colour).lower() for colour in firsts]
        if len(set(colours)) == len(column.names) and all(
            re.fullmatch("#[0-9a-f]{6}", one) for one in colours
        ):
            return colours
    return None


def holds_classes(fields: pd.DataFrame) -> bool:
    """Whether a field is named like a class and filled in, or has a few values that recur."""
    for name in fields.columns:
        if not (_NEVER_CLASS.fullmatch(column_key(name)) or fields[name].dtype.kind in "mM"):
            column = ClassColumn.of(fields[name])
            if not _objection(name, column, len(fields)) and _is_likely(name, column):
                return True
    return False


def _numbers_the_features(
    name: str, column: ClassColumn, beside_empty_class: bool, lone_points: bool
) -> bool:
    """One polygon may stand for each class, but one point hardly does, unless the field's name says so."""
    if is_class_like(name) or not (column.integer and len(column.names) == column.filled):
        return False
    says_class = re.fullmatch(r".*(code|value).*|dn", column_key(name))
    return beside_empty_class or (lone_points and not says_class and column.filled > 3)


def _is_likely(name: str, column: ClassColumn) -> bool:
    return is_class_like(name) or 1 < len(column.names) < column.filled


def is_class_like(name: str) -> bool:
    return _CLASS_LIKE.fullmatch(column_key(name)) is not None


def _objection(
    name: str, column: ClassColumn, places: int, max_classes: int = MAX_CLASSES
) -> str | None:
    """Why a field cannot hold classes."""
    count = len(column.names)
    if not count:
        return "is empty"
    if column.continuous:
        return "holds measurements, not whole numbers or names"
    # One multipolygon for each class also has a value for each feature, but not for each part.
    nearly_unique = count >= 0.8 * column.filled * max(places / len(column.indices), 1)
    if nearly_unique and count >= (
        _MANY_SERIALS if _SERIAL.fullmatch(column_key(name)) else _DOZENS
    ):
        return (
            f"has {count:,} different values in {column.filled:,} features, so it is an identifier"
        )
    if count > max_classes:
        return f"has {count:,} different values, past the limit of {max_classes} classes"
    return None


def _only_plausible(usable: dict[str, ClassColumn], numbered: str | None, title: str) -> str | None:
    """`numbered` is the field whose names lost their serial numbers, which comes after any other that is likely."""
    own = {
        name: column
        for name, column in usable.items()
        if not _BOOKKEEPING.fullmatch(column_key(name))
    }
    usable = own if any(len(own[name].names) > 1 or is_class_like(name) for name in own) else usable
    # A field with one value, or a new one in each feature, counts only if its name says so or there is no other.
    varied = [name for name, column in usable.items() if len(column.names) > 1]
    likely = [name for name, column in usable.items() if _is_likely(name, column)]
    plausible = [name for name in likely if name != numbered] or likely or varied or list(usable)
    copies = {
        (*usable[name].names, usable[name].indices.tobytes()): name for name in reversed(plausible)
    }
    plausible = [name for name in plausible if name in copies.values()]
    if not _are_a_pair(plausible, usable) and any(
        _is_sure(name, usable[name]) for name in plausible
    ):
        plausible = list(filter(is_class_like, plausible)) or plausible
    if _are_a_pair(plausible, usable):
        return max(plausible, key=lambda name: (usable[name].filled, not usable[name].integer))
    if len(plausible) > 1:
        raise InputError(
            f"The class could be in the fields {listed(plausible, 40)} of {title}. Choose with {Option('field')}."
        )
    return plausible[0] if plausible else None


def _is_sure(name: str, column: ClassColumn) -> bool:
    is_percentage = column.integer and re.search(r"(?<!land)(?<!land_)cover$", column_key(name))
    return (
        bool(_SURELY_CLASS.fullmatch(column_key(name)))
        and len(column.names) < column.filled
        and not is_percentage
    )


def _are_a_pair(names: list[str], columns: dict[str, ClassColumn]) -> bool:
    return len(names) == 2 and _are_code_and_name(
        names[0], columns[names[0]], names[1], columns[names[1]]
    )


def _are_code_and_name(name: str, column: ClassColumn, other_name: str, other: ClassColumn) -> bool:
    if (
        column.integer == other.integer
        or len(column.names) < 2
        or column.paired_names(other) is None
    ):
        return False
    if not all(0 <= int(code) <= MAX_CODE for code in (column if column.integer else other).names):
        return False
    # With one feature a class any two fields pair, so their names must speak for it.
    return len(column.names) < column.filled or all(
        is_class_like(field) or _CODE_OR_NAME.fullmatch(column_key(field))
        for field in (name, other_name)
    )
