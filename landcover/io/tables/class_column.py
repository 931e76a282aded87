"""A column of a table or a field of a layer, read as classes."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landcover.core.names import EMPTY_SPELLINGS, listed, name_key, tidy


@dataclass(frozen=True, eq=False)
class ClassColumn:
    names: list[str]  # in numeric order if all are integers, else in alphabetical order
    indices: np.ndarray  # into `names` for each row, -1 where the cell is empty
    notes: list[str]  # on the spellings that were merged

    @classmethod
    def of(cls, column: pd.Series) -> ClassColumn:
        """Merge spellings of one name under the commonest, and read 3, 3.0 and "03" as one integer."""
        try:
            cells, values = pd.factorize(column)
        except (TypeError, NotImplementedError):  # lists, as GeoJSON and Parquet allow
            cells, values = pd.factorize(column.map(str, na_action="ignore"))
        texts = [_as_text(value) for value in values.tolist()]
        keys = [name_key(text) for text in texts]
        spellings: dict[str, Counter[str]] = {}
        for key, text, count in zip(
            keys, texts, np.bincount(cells[cells >= 0]).tolist(), strict=True
        ):
            if key not in EMPTY_SPELLINGS:
                spellings.setdefault(key, Counter())[text] += count
        order = sorted(spellings, key=int if all(map(_is_integer, spellings)) else str)
        names = [
            max(spellings[key], key=lambda text: (spellings[key][text], text)) for key in order
        ]
        positions = {key: position for position, key in enumerate(order)}
        notes = [
            f"The spellings {listed(sorted(spellings[key]))} are read as one class, {name!r}."
            for key, name in zip(order, names, strict=True)
            if len(spellings[key]) > 1
        ]
        return cls(names, np.array([*(positions.get(key, -1) for key in keys), -1])[cells], notes)

    @property
    def filled(self) -> int:
        return int((self.indices >= 0).sum())

    @property
    def integer(self) -> bool:
        return all(map(_is_integer, self.names))

    @property
    def continuous(self) -> bool:
        """Whether it holds measurements: numbers, some of them with a fraction."""
        return not self.integer and all(
            re.fullmatch(r"-?(\d+(\.\d+)?(e[-+]\d+)?|inf)", name) for name in self.names
        )

    def paired_names(self, other: ClassColumn) -> list[str] | None:
        """For each name, the other column's name for the same rows; None unless the two pair one to one."""
        if len(self.names) != len(other.names):
            return None
        both = (self.indices >= 0) & (other.indices >= 0)
        ours, theirs = np.divmod(
            np.unique(self.indices[both] * len(self.names) + other.indices[both]), len(self.names)
        )
        if not len(ours) == len(set(ours)) == len(set(theirs)) == len(self.names):
            return None
        return [other.names[index] for index in theirs]


def _is_integer(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,30}", text) is not None


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = tidy(value)
    whole = re.fullmatch(r"([-+]?[0-9]{1,30})(\.0*)?", text)
    return str(int(whole[1])) if whole else text
