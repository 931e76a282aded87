"""Selecting features, and comparing ways to balance classes, on tables of samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from landcover.api.call import Call, Options
from landcover.api.inputs import PathLike, TableLike, as_list, as_table, optional_path
from landcover.io.patterns import paths_matching

if TYPE_CHECKING:
    from pandas import DataFrame

    from landcover.workflows.compare import Comparison
    from landcover.workflows.select import Selection


def select(
    table: TableLike, target: str, *, test: TableLike | None = None, **options: Unpack[Options]
) -> Selection:
    """Choose the best features of a table, with the Ant Lion search, and score them.

    Rows that share a value in a column named `group` stay on one side of every fold.

    Parameters
    ----------
    table : path or DataFrame
        A row for each sample, and a column for each feature. A file is CSV, a workbook or Parquet.
    target : str
        The column that holds the class.
    test : path or DataFrame, optional
        A table on which to score. By default the score comes from outer folds.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    Selection
        It has the `selected` features, the `search`, the `confusion` matrix, and the score
        `on_all_features`.

    Examples
    --------
    >>> import landcover as lc
    >>> from sklearn.datasets import load_iris
    >>> table = load_iris(as_frame=True).frame
    >>> selection = lc.select(table, "target", config={"search.iterations": 2})
    >>> set(selection.selected) <= set(table.columns)
    True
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
    positive: str | int | Sequence[str | int] = (),
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Comparison:
    """Score ways of balancing classes, with several classifiers, on repeated folds.

    Parameters
    ----------
    tables : path, DataFrame, a list of those, or a dict of them by name
        Tables with a row for each sample. A path may be a pattern, such as "tables/*.csv".
    target : str
        The column that holds the class.
    output : path, optional
        A folder for the scores and a report. Give the same folder again to resume.
    positive : str, int or a list of those, optional
        The class to detect. By default it is the rarer of two, or each of many in turn.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    Comparison
        Its `standings` have the `scores` and the `ranking` of the methods.

    Examples
    --------
    >>> import landcover as lc
    >>> from sklearn.datasets import load_iris
    >>> table = load_iris(as_frame=True).frame
    >>> quick = {"compare.methods": ["none", "smote"], "compare.classifiers": ["svm"]}
    >>> comparison = lc.compare(table[50:120], "target", config=quick)
    >>> "smote" in str(comparison).lower()
    True
    """
    from landcover.workflows.compare import compare

    with Call(options) as call:
        given: Any
        if isinstance(tables, Mapping):
            given = {name: as_table(table) for name, table in tables.items()}
        else:
            given = [match for table in as_list(tables) for match in _matches(as_table(table))]
        return compare(
            given,
            target,
            optional_path(output),
            call.config,
            positive=[str(name) for name in as_list(positive)],
            overwrite=overwrite,
        )


def _matches(table: Path | DataFrame) -> list[Path | DataFrame]:
    """Expand a pattern, which Windows shells leave to the program."""
    if not isinstance(table, Path) or table.exists():
        return [table]
    return [*sorted(paths_matching(table), key=str)] or [table]
