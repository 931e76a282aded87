"""The classes of a map: their codes, names and colours."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MAX_CODE = 65_534
MAX_CLASSES = 64

# The first pattern that begins a word of the name wins, so "forested wetland" is wetland and "bare field" is bare.
# Each kind has several shades, for legends with more than one class of that kind.
_CUSTOMARY = (
    (r"no[nt] ?(forest|urban|water|crop|veg)", "#e3d9b0 #cfc48f"),
    (r"shadow|sombra|ombre|schatten", "#33333d"),
    (r"cloud|nube|nuvem|nuage|wolke", "#f2f2f2"),
    (r"snow|ice\b|glaci|nieve|neige|schnee", "#d6f0fa #a9dbee"),
    (r"burn|fire|queima|quema", "#5c2a2a #8a4038"),
    (r"mangr|mangl", "#0b8f78"),
    (r"wetland|marsh|swamp|bog\b|peat|flood|humedal|pantan|marais|moor\b", "#5fb8b0 #8fd3c7 #3a8f8f"),
    (r"clear|defores|logg|fallen|dead|desmat", "#d9a066 #8c6239 #b97f45"),
    (r"bare|barren|soil|sand|sedim|desert|beach|dune|suelo|solo\b|sol\b|boden", "#cdb891 #e8d9b5 #a68f68"),
    (r"water|river|lake|sea\b|ocean|pond|pool|reservo|agua|eaux?\b|\w*wasser|rio\b", "#2b6fd6 #73b2f0 #173f8f"),
    (r"road|asphalt|concrete|rock|mine\b|mining|quarr", "#808080 #b3b3b3 #555555"),
    (r"urban|built|build|develop|settle|resid|industr|commerc|city|town|village|imperv|artific|bati|siedl",
     "#d7301f #f58a78 #8f1414 #c9579b"),
    (r"shrub|scrub|bush|heath|savann|matorral|cerrado", "#a3a847 #7d8030 #c4c47a"),
    (r"\w*forest|wood|tree|conifer|decid|evergreen|broadl|plantation|florest|bosque|foret|\w*wald|mata\b",
     "#1b7837 #58a85a #0b4a22 #7fc98b"),
    (r"crop|agri|farm|arable|cultiv|cultur|rice|padd|wheat|maize|corn|soy|cotton|orchard|vine|fallow|acker",
     "#f0c93b #e69a28 #f7e887 #b8901c"),
    (r"grass|herb|pastur|past[oa]|meadow|range|veget|prairie|wiese|grunland", "#a6d96a #d3eb9c #78bf3c"),
)  # fmt: skip
# Paul Tol's muted and vibrant schemes, which colour-blind readers can tell apart.
_NEUTRAL = "#cc6677 #332288 #ddcc77 #117733 #88ccee #882255 #44aa99 #999933 #aa4499 #ee7733 #0077bb #bbbbbb"
_MIN_DISTANCE = 30  # in RGB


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
        return cls(
            tuple(
                LandClass(int(land["code"]), str(land["name"]), str(land["colour"]))
                for land in stored
            )
        )


def default_colours(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """One `#rrggbb` for each name: the customary one if it is known, and unlike the others and those `taken`."""
    used = list(taken)
    shades = [_shades(name) for name in names]
    colours = [""] * len(names)
    # Known names choose first, so that an unknown one never takes the blue of water.
    for index in sorted(range(len(names)), key=lambda index: not shades[index]):
        colours[index] = _first_distinct(shades[index] + _NEUTRAL.split(), used)
        used.append(colours[index])
    return colours


def _shades(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-\d]", " ", name)
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced)).casefold()
    return next(
        (shades.split() for words, shades in _CUSTOMARY if re.search(rf"\b(?:{words})", plain)), []
    )


def _first_distinct(wanted: list[str], used: list[str]) -> str:
    """The first wanted colour that is clear of those used, or else the colour farthest from all of them."""
    if not used:
        return wanted[0]
    clear = np.flatnonzero(_distances(wanted, used) >= _MIN_DISTANCE)
    if len(clear):
        return wanted[clear[0]]
    lattice = ["#" + bytes(rgb).hex() for rgb in itertools.product(range(30, 231, 40), repeat=3)]
    return lattice[_distances(lattice, used).argmax()]


def _distances(colours: list[str], others: list[str]) -> np.ndarray:
    """From each colour to the nearest of the others."""
    ours, theirs = (
        np.frombuffer(bytes.fromhex("".join(group).replace("#", "")), np.uint8)
        .reshape(-1, 3)
        .astype(float)
        for group in (colours, others)
    )
    return np.linalg.norm(ours[:, None] - theirs, axis=2).min(axis=1)
