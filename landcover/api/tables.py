"""The feature search and the balancing study, on any labelled tables."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, Unpack

import pandas as pd

from landcover.api.call import Call, Options, PathLike, as_path, optional_path
from landcover.core.summary import Summarised, Table
from landcover.errors import InputError
from landcover.io.tables.samples import read_samples
from landcover.report.comparison import ranking_table
from landcover.study.standings import MEASURES
from landcover.workflows import compare as comparing
from landcover.workflows import select as selecting

TableLike: TypeAlias = PathLike | pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Summarised, selecting.Selection):
    """The `selected` columns, the `search`, and held-out matrices: `confusion` and `on_all_features`."""

    classes: list[str]  # in the order of the matrices

    def _summary(self) -> Iterator[str | Table]:
        count = f"{len(self.selected)} of {len(self.columns)} features"
        yield f"{count}, after {self.search.evaluations:,} evaluations: {', '.join(self.selected)}."
        if self.confusion and self.on_all_features:
            yield f"Held-out kappa {self.confusion.kappa:.3f}, against {self.on_all_features.kappa:.3f} with all."
        yield self.score_method
        if self.dropped:
            yield f"Not features: {', '.join(f'{name} ({why})' for name, why in self.dropped.items())}."


class Comparison(Summarised, comparing.Comparison):
    """`standings.scores` has every score, and `standings.ranking` the methods, best first."""

    def _summary(self) -> Iterator[str | Table]:
        yield f"Mean {MEASURES[self.standings.measure]} of held-out predictions, best method first."
        yield Table(*ranking_table(self.standings))

    def _remarks(self) -> list[str]:
        return []  # its notes are a table, which a warning sums up


def select(table: TableLike, target: str, *, test: TableLike | None = None, **options: Unpack[Options]) -> Selection:
    """Choose the best features for the classes in the column `target`, and score them on outer folds or on `test`.

    Rows that share a value in a column named `group` stay on one side of every fold.
    """
    with Call(options) as call:
        samples = read_samples(_table(table), target)
        tested = None if test is None else read_samples(_table(test), target, like=samples)
        return Selection(**call.fields_of(selecting.select(samples, call.config, tested)), classes=samples.classes)


def compare(
    tables: TableLike | Sequence[TableLike] | Mapping[str, TableLike],
    target: str,
    output: PathLike | None = None,
    *,
    positive: str | Sequence[str] = (),
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Comparison:
    """Score ways of balancing classes on repeated folds. The folder `output` gets the scores and a report."""
    with Call(options) as call:
        given: list[Path | pd.DataFrame] | dict[str, Path | pd.DataFrame]
        if isinstance(tables, Mapping):
            given = {name: _table(table) for name, table in tables.items()}
        else:
            given = list(map(_table, tables if isinstance(tables, list | tuple) else [tables]))
        folder = optional_path(output)
        done = comparing.compare(given, target, folder, call.config, positive=positive, overwrite=overwrite)
        return Comparison(**vars(replace(done, warnings=call.reworded(done.warnings))))


def _table(table: object) -> Path | pd.DataFrame:
    if isinstance(table, str | os.PathLike):
        return as_path(table)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"A table is a path or a DataFrame, not {type(table).__name__}. For arrays use AloSelector.")
    return pd.DataFrame(table.select_dtypes(exclude="geometry")) if hasattr(table, "crs") else table
