"""Joining the labels of several files into one table, with one CRS and one class field."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import pandas as pd
import pyproj
import shapely

from landcover.core.names import column_key, find_name, listed
from landcover.errors import InputError, Option
from landcover.io.labels.class_field import choose_field, holds_classes
from landcover.io.labels.field_names import is_class_like
from landcover.io.labels.sources import VectorSource
from landcover.io.layer_paths import split_layer
from landcover.io.projecting import could_be_degrees

_CLASS = "class"


class Joined(NamedTuple):
    """The features of all sources. With several, each is indexed as `file:number`."""

    features: gpd.GeoDataFrame
    field: str | None  # the class field, if the user or the joining settled it
    source_fields: list[str | None] | None  # that of each source, if it is not the joined table's
    notes: list[str]


class _ClassTables(NamedTuple):
    tables: list[pd.DataFrame]  # one for each source, all with the same columns
    source_fields: list[str | None] | None
    notes: list[str]


def join(sources: Sequence[VectorSource], field: str | None) -> Joined:
    """Join the sources in the CRS of the first. `field` is the user's --field."""
    if len(sources) == 1:
        return Joined(sources[0].features, field, None, [])
    crs = _common_crs(sources)
    tables, source_fields, notes = _class_tables(sources, field)
    names = [Path(source.name).name for source in sources]
    if len(set(names)) < len(names):
        names = [source.name for source in sources]
    parts = []
    for source, name, table in zip(sources, names, tables, strict=True):
        shapes = source.features.geometry.to_crs(crs) if crs else source.features.geometry
        part = gpd.GeoDataFrame(table.reset_index(drop=True), geometry=shapes.to_numpy(), crs=crs)
        parts.append(part.set_axis([f"{name}:{number}" for number in source.features.index]))
    return Joined(pd.concat(parts), _CLASS if source_fields else field, source_fields, notes)


def _common_crs(sources: Sequence[VectorSource]) -> pyproj.CRS | None:
    unknown = [source.name for source in sources if source.features.crs is None]
    if not unknown:
        return sources[0].features.crs
    in_degrees = {
        could_be_degrees(shapely.get_coordinates(source.features.geometry.to_numpy()))
        for source in sources
    }
    if len(unknown) < len(sources) or len(in_degrees) > 1:
        raise unstated_crs(listed(unknown))
    return None


def unstated_crs(title: str) -> InputError:
    """Return the error for labels that have no CRS, and cannot be joined to the others."""
    return InputError(
        f"The CRS of {title} is not stated, and may not be that of the other labels. "
        f"Give it, as in {Option('labels.crs', 'EPSG:32617')}."
    )


def _class_tables(sources: Sequence[VectorSource], field: str | None) -> _ClassTables:
    """Keep the fields that all sources share if the class is among them, or else one of each."""
    tables = [source.fields for source in sources]
    if field:
        lacking = [source.name for source in sources if not find_name(field, source.fields)]
        if lacking:
            raise InputError(
                f"There is no field {field!r} in {listed(lacking)}. "
                f"Add it, or leave out {Option('field')}."
            )
        return _ClassTables(_shared_fields(tables), None, [])
    if not any(map(holds_classes, tables)) and all(source.path for source in sources):
        return _classes_from_file_names(sources)

    shared = _shared_fields(tables)
    if any(is_class_like(name) for table in tables for name in table):
        class_is_shared = any(map(is_class_like, shared[0]))
    else:
        class_is_shared = any(map(holds_classes, shared))
    if class_is_shared:
        return _ClassTables(shared, None, [])
    return _class_field_of_each(sources)


def _shared_fields(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Return the fields that every table has, spelled as in the first."""
    spellings = {column_key(name): name for table in reversed(tables) for name in table}
    renamed = [table.rename(columns=lambda name: spellings[column_key(name)]) for table in tables]
    renamed = [table.loc[:, ~table.columns.duplicated()] for table in renamed]
    shared = [name for name in renamed[0] if all(name in table for table in renamed)]
    return [table[shared] for table in renamed]


def _classes_from_file_names(sources: Sequence[VectorSource]) -> _ClassTables:
    """Each file's name is its class, or the layer's name where the path names one."""
    tables = []
    for source in sources:
        file, layer = split_layer(Path(source.name))
        tables.append(pd.DataFrame({_CLASS: layer or file.stem}, index=source.features.index))
    note = "No file has a field of classes, so each file's name is its class."
    return _ClassTables(tables, [None] * len(sources), [note])


def _class_field_of_each(sources: Sequence[VectorSource]) -> _ClassTables:
    lacking = [source.name for source in sources if not holds_classes(source.fields)]
    if lacking:
        raise InputError(
            f"No field of {listed(lacking)} looks like classes, as in the other labels. "
            "Add one: class."
        )
    tables = []
    fields = []
    for source in sources:
        field = choose_field(source.fields, None, len(source.features), source.name)
        tables.append(source.fields[[field.name]].set_axis([_CLASS], axis=1))
        fields.append(field)
    described = ", ".join(
        f"{field.name!r} of {source.name}" for source, field in zip(sources, fields, strict=True)
    )
    if len({field.column.integer for field in fields}) > 1:
        raise InputError(
            f"Some labels have codes and others names: {described}. "
            "Give them all one kind of class field."
        )
    note = f"Classes come from the fields {described}."
    return _ClassTables(tables, [field.name for field in fields], [note])
