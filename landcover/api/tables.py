"""Selecting features, and comparing ways to balance classes, on tables of samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from landcover.api.call import (
    Call,
    Options,
    PathLike,
    TableLike,
    as_table,
    optional_path,
)

if TYPE_CHECKING:
    from landcover.workflows.compare import Comparison
    from landcover.workflows.select import Selection


def select(
    table: TableLike, target: str, *, test: TableLike | None = None, **options: Unpack[Options]
) -> Selection:
    """Choose the best features for the classes in the column `target`, and score them on outer folds or on `test`.

    Rows that share a value in a column named `group` stay on one side of every fold.
    """
    from landcover.io.tables.samples import read_samples
    from landcover.workflows.select import select

    with Call(options) as call:
        samples = read_samples(as_table(table), target)
        tested = None if test is None else read_samples(as_table(test), target, like=samples)
        return select(samples, call.config, tested)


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
    from landcover.workflows.compare import compare

    with Call(options) as call:
        given: Any
        if isinstance(tables, Mapping):
            given = {name: as_table(table) for name, table in tables.items()}
        else:
            given = [
                as_table(table)
                for table in (tables if isinstance(tables, list | tuple) else [tables])
            ]
        return compare(
            given,
            target,
            optional_path(output),
            call.config,
            positive=positive,
            overwrite=overwrite,
        )
