"""The classes of a map: their codes, names and colours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MAX_CODE = 65_534
MAX_CLASSES = 64


class LandClass(NamedTuple):
    code: int
    name: str
    colour: str  # "#rrggbb"


@dataclass(frozen=True)
class Legend:
    """Classes in order of code. A class's index in this order is what the learning code calls its class."""

    classes: tuple[LandClass, ...]

    @property
    def codes(self) -> np.ndarray:
        return np.array([land.code for land in self.classes], self.dtype)

    @property
    def names(self) -> list[str]:
        return [land.name for land in self.classes]

    @property
    def dtype(self) -> str:
        return "uint8" if all(land.code < 255 for land in self.classes) else "uint16"

    @property
    def nodata(self) -> int:
        """A value that no class uses: 0, or the type's largest where 0 is a class."""
        return 0 if all(land.code for land in self.classes) else int(np.iinfo(self.dtype).max)

    def to_json(self) -> list[dict[str, Any]]:
        return [land._asdict() for land in self.classes]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Legend:
        return cls(tuple(LandClass(int(land["code"]), str(land["name"]), str(land["colour"])) for land in stored))
