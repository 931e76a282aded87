"""Naming the zones of a layer, and telling apart districts that have the same name."""

from __future__ import annotations

import re

import pandas as pd

from landcover.core.names import (
    EMPTY_SPELLINGS,
    column_key,
    counted,
    find_name,
    listed,
    name_key,
    tidy,
)
from landcover.errors import InputError, Message, Option
from landcover.io.labels.field_names import is_serial_number

NO_NAME = "(no name)"
_NAME_WORDS = ("zone", "district", "name", "nombre", "nome", "nom")
_DISTRICT = re.compile(r"name|nom|distri|county|munic|commun")
_PROVINCE = re.compile(r"country|state(?<!estate)|estado|prov|regi[oó]n|governorate|oblast")
_CODE = re.compile(r"code|cod_|^cod|cve|fips|hasc|iso|(^|_|g|geo|shape)id($|_|\d)")
# The administrative level, as in GADM's `NAME_2` and `GID_2` or in `ADM2_EN` and `admin2Pcode`.
_LEVEL = re.compile(r"(?:name_|g?id_|adm(?:in)?_?)(\d)(?:_?(?:p?code|name|id|[a-z]{2}))?")
_PART_OR_MEASURE = re.compile(
    r"index|part.*|(.*_)?(area|len|leng|length|perimeter|ha|hectares|acres|km2)(_.*)?"
)
# With at least so many names for each feature, the names are the features' own and not groups.
_OWN_NAMES_SHARE = 2 / 3


def name_zones(fields: pd.DataFrame, wanted: str | None, title: str) -> tuple[pd.Series, list[str]]:
    """Return the name of each feature's zone, and notes on how the names were chosen.

    `wanted` is the user's --zone-field. `title` names the layer in messages.
    """
    name_field = find_name(wanted, fields.columns) if wanted else _likeliest_field(fields)
    if wanted and name_field is None:
        others = f"only {listed(fields.columns)}" if len(fields.columns) else "nor any other"
        raise InputError(
            f"{title} has no field {wanted!r}, {others}. Choose one with {Option('zone_field')}."
        )
    if name_field is None:
        note = f"{title} has no field of names, so its zones are numbered."
        return fields.index.to_series().astype(str), [note]

    notes: list[str] = []
    if not wanted and len(fields.columns) > 1:
        notes.append(
            Message(
                f"Zones are named by the field {name_field!r}. "
                f"Choose another with {Option('zone_field')}."
            )
        )
    fields = fields.reset_index(drop=True)
    names = _as_text(fields[name_field]).replace("", NO_NAME)
    if names[names != NO_NAME].is_unique:
        return names, notes
    names, note = _tell_namesakes_apart(names, fields.drop(columns=name_field), name_field)
    return names, [*notes, note]


def _as_text(column: pd.Series) -> pd.Series:
    # An empty cell has turned a field of whole numbers into floats.
    texts = column.convert_dtypes().astype(str).map(tidy)
    return texts.where(column.notna(), "")


def _can_name(column: pd.Series) -> bool:
    """Tell whether a field holds text or whole numbers, and not measurements."""
    return bool(column.notna().any()) and column.convert_dtypes().dtype.kind != "f"


def _likeliest_field(fields: pd.DataFrame) -> str | None:
    """Return a field that is called a name, or else the one that tells most features apart."""

    def merit(field: str) -> tuple[bool, bool, int, bool]:
        key = column_key(field)
        is_text = fields[field].dtype.kind == "O"
        mentions_name = is_text and any(word in key for word in _NAME_WORDS)
        return key in _NAME_WORDS, mentions_name, fields[field].astype(str).nunique(), is_text

    return max((field for field in fields if _can_name(fields[field])), key=merit, default=None)


def _tell_namesakes_apart(
    names: pd.Series, other_fields: pd.DataFrame, name_field: str
) -> tuple[pd.Series, str]:
    """Add a province or a code to each name that several districts have: "San Pedro (Norte)"."""
    texts = pd.DataFrame(
        {
            field: _as_text(column)
            for field, column in other_fields.items()
            if _can_name(column) and column.dtype.kind not in "mM" and not _is_of_one_part(field)
        },
        index=names.index,
    )
    # A name reads better than a code, and a near parent better than a far one.
    identifying = sorted(
        _identifying_fields(names, texts, name_field),
        key=lambda field: (_is_code(field), not _is_province(field), -(_level(field) or 0)),
    )
    zones = names
    used = []
    for field in identifying:
        values = texts[field]
        keys = values.map({value: name_key(value) for value in values.unique()})
        has_blank = keys.isin(EMPTY_SPELLINGS).groupby(zones).transform("any")
        differs = keys.groupby(zones).transform("nunique") > 1
        differs &= ~has_blank & (names != NO_NAME)
        if differs.any():
            first_spellings = values.groupby(keys).transform("first")
            zones = zones.mask(differs, zones + " (" + first_spellings + ")")
            used.append(field)
    if not used:
        return zones, f"Features with the same {name_field!r} are added up as one zone."
    shared_names = names[zones != names].unique()
    note = (
        f"Different zones share {counted(len(shared_names), 'name')}, so they are told apart by "
        f"{listed(used)}: {listed(shared_names)}."
    )
    return zones, note


def _identifying_fields(names: pd.Series, texts: pd.DataFrame, name_field: str) -> list[str]:
    """Return the fields in which features of one name differ only if they are different zones.

    Districts of one name in two provinces are two zones. But where the names are those of the
    provinces, the districts of a province differ in their fields and are still one zone.
    """
    level = _level(name_field)
    if level is not None:
        stated = [field for field in texts if _identifies_level(field, level)]
        if stated:
            return stated

    codes = [field for field in texts if _is_code(field) and _has_one_name(texts[field], names)]
    name_count = names.nunique()
    if name_count > 1 and any(texts[code].nunique() == name_count for code in codes):
        return []  # Each name has one code, so the file states that it is one zone.
    if _is_province(name_field):
        return []

    # Parts that share every field count as one feature.
    feature_count = len(pd.concat([names, texts], axis=1).drop_duplicates())
    if name_count >= _OWN_NAMES_SHARE * feature_count:
        is_text = {field: not texts[field].str.fullmatch(r"-?\d*").all() for field in texts}
        return [
            field for field in texts if is_text[field] or _is_code(field) or _is_province(field)
        ]

    # The names group the features. A code of the groups has one value in most of them.
    is_grouped = names.duplicated(keep=False)
    values_per_group = texts[is_grouped].groupby(names[is_grouped]).nunique()
    identifying = [code for code in codes if (values_per_group[code] == 1).mean() > 0.5]
    if _DISTRICT.search(column_key(name_field)):
        identifying += [field for field in texts if _is_province(field)]
    return identifying


def _has_one_name(values: pd.Series, names: pd.Series) -> bool:
    """Tell whether each value goes with only one name."""
    return bool((names.groupby(values).nunique() == 1).all())


def _identifies_level(field: str, level: int) -> bool:
    """Tell whether a field names a parent of an administrative level, or holds its code."""
    field_level = _level(field)
    if field_level is None:
        return False
    return field_level < level or (field_level == level and _is_code(field))


def _level(field: str) -> int | None:
    match = _LEVEL.fullmatch(column_key(field))
    return int(match[1]) if match else None


def _is_of_one_part(field: str) -> bool:
    """Tell whether a GIS gives each part of a district its own value of a field."""
    return is_serial_number(field) or bool(_PART_OR_MEASURE.fullmatch(column_key(field)))


def _is_code(field: str) -> bool:
    return _CODE.search(column_key(field)) is not None


def _is_province(field: str) -> bool:
    return _PROVINCE.search(column_key(field)) is not None
