"""A column of a table or a field of a layer, read as classes."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landcover.core.names import EMPTY_SPELLINGS, listed, name_key, tidy

_NUMBER = re.compile(r"-?(\d+(\.\d+)?(e[-+]\d+)?|inf)")


@dataclass(frozen=True, eq=False)
class ClassColumn:
    """The different values of a column, and which of them each row has."""

    names: list[str]  # in numeric order if all are integers, else in alphabetical order
    indices: np.ndarray  # into `names` for each row, -1 where the cell is empty
    notes: list[str]  # on the spellings that were merged

    @classmethod
    def of(cls, column: pd.Series) -> ClassColumn:
        """Read a column. Spellings of one name take the commonest, and 3.0 and "03" are 3."""
        try:
            cells, values = pd.factorize(column)
        except (TypeError, NotImplementedError):  # GeoJSON and Parquet allow lists.
            cells, values = pd.factorize(column.map(str, na_action="ignore"))
        texts = [_as_text(value) for value in values.tolist()]
        keys = [name_key(text) for text in texts]
        counts = np.bincount(cells[cells >= 0]).tolist()
        spellings: dict[str, Counter[str]] = {}
        for key, text, count in zip(keys, texts, counts, strict=True):
            if key not in EMPTY_SPELLINGS:
                spellings.setdefault(key, Counter())[text] += count

        order = sorted(spellings, key=int if all(map(_is_integer, spellings)) else str)
        names = [_commonest(spellings[key]) for key in order]
        notes = [
            f"The spellings {listed(sorted(spellings[key]))} are read as one class, {name!r}."
            for key, name in zip(order, names, strict=True)
            if len(spellings[key]) > 1
        ]
        positions = {key: position for position, key in enumerate(order)}
        # An empty cell is -1, which picks the -1 at the end.
        value_indices = np.array([*(positions.get(key, -1) for key in keys), -1])
        return cls(names, value_indices[cells], notes)

    @property
    def filled(self) -> int:
        """The number of rows that have a value."""
        return int((self.indices >= 0).sum())

    @property
    def integer(self) -> bool:
        """Whether all values are whole numbers."""
        return all(map(_is_integer, self.names))

    @property
    def continuous(self) -> bool:
        """Whether it holds measurements: numbers, some of them with a fraction."""
        return not self.integer and all(map(_NUMBER.fullmatch, self.names))

    @property
    def repeats(self) -> bool:
        """Whether some value occurs in more than one row."""
        return len(self.names) < self.filled

    def paired_names(self, other: ClassColumn) -> list[str] | None:
        """Return the other column's name for each of ours, or None unless they pair one to one."""
        count = len(self.names)
        if count != len(other.names):
            return None
        both = (self.indices >= 0) & (other.indices >= 0)
        pairs = np.unique(self.indices[both] * count + other.indices[both])
        ours, theirs = np.divmod(pairs, count)
        if not len(pairs) == len(set(ours)) == len(set(theirs)) == count:
            return None
        return [other.names[index] for index in theirs]


def _commonest(spellings: Counter[str]) -> str:
    """Of equally common spellings the last in sort order wins, which prefers lower case."""
    return max(spellings, key=lambda text: (spellings[text], text))


def _is_integer(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,30}", text) is not None


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = tidy(value)
    whole_number = re.fullmatch(r"([-+]?[0-9]{1,30})(\.0*)?", text)
    return str(int(whole_number[1])) if whole_number else text
