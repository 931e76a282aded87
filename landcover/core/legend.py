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
MAX_CLASSES = 64  # that a model can learn
MAX_MAP_CLASSES = 256  # in a map from another program, and in the reference that scores it

# The first pattern that begins a word of the name wins. So "forested wetland" is wetland, and
# "bare field" is bare. Each kind has several shades, for legends with more than one such class.
_CUSTOMARY = (
    (r"no[nt] ?(forest|urban|water|crop|veg)", "#e3d9b0 #cfc48f"),
    (r"loss\b|perda|perdida|perte|verlust", "#e31a8d #9c0f5f"),
    (r"shadow|sombra|ombre|schatten", "#33333d"),
    (r"cloud|nube|nuvem|nuage|wolke", "#f2f2f2"),
    (r"snow|ice\b|glaci|nieve|neige|schnee", "#d6f0fa #a9dbee"),
    (r"burn|fire|queima|quema", "#5c2a2a #8a4038"),
    (r"mangr|mangl", "#0b8f78"),
    (r"wetland|marsh|swamp|bog\b|peat|flood|humedal|pantan|marais|moor\b",
     "#5fb8b0 #8fd3c7 #3a8f8f"),
    (r"clear|defores|logg|fallen|dead|desmat", "#d9a066 #8c6239 #b97f45"),
    (r"bare|barren|soil|sand|sedim|desert|beach|dune|suelo|solo\b|sol\b|boden",
     "#cdb891 #e8d9b5 #a68f68"),
    (r"water|river|lake|sea\b|ocean|pond|pool|reservo|agua|eaux?\b|\w*wasser|rio\b",
     "#2b6fd6 #73b2f0 #173f8f"),
    (r"road|asphalt|concrete|rock|mine\b|mining|quarr", "#808080 #b3b3b3 #555555"),
    (r"urban|built|build|develop|settle|resid|industr|commerc|city|town|village|imperv|artific"
     r"|bati|siedl",
     "#d7301f #f58a78 #8f1414 #c9579b"),
    (r"shrub|scrub|bush|heath|savann|matorral|cerrado", "#a3a847 #7d8030 #c4c47a"),
    (r"\w*forest|wood|tree|conifer|decid|evergreen|broadl|plantation|florest|bosque|foret|\w*wald"
     r"|mata\b",
     "#1b7837 #58a85a #0b4a22 #7fc98b"),
    (r"crop|agri|farm|arable|cultiv|cultur|rice|padd|wheat|maize|corn|soy|cotton|orchard|vine"
     r"|fallow|acker",
     "#f0c93b #e69a28 #f7e887 #b8901c"),
    (r"grass|herb|pastur|past[oa]|meadow|range|veget|prairie|wiese|grunland",
     "#a6d96a #d3eb9c #78bf3c"),
)  # fmt: skip
# Paul Tol's muted and vibrant schemes, which colour-blind readers can tell apart.
_NEUTRAL = [
    "#cc6677", "#332288", "#ddcc77", "#117733", "#88ccee", "#882255",
    "#44aa99", "#999933", "#aa4499", "#ee7733", "#0077bb", "#bbbbbb",
]  # fmt: skip
_MIN_DISTANCE = 30  # between two colours that can be told apart, in RGB


class LandClass(NamedTuple):
    """One class of a map. `code` is its value in the raster."""

    code: int
    name: str
    colour: str  # "#rrggbb"


@dataclass(frozen=True)
class Legend:
    """A map's classes, in order of code. Arrays of classes in memory hold indices in this order."""

    classes: tuple[LandClass, ...]

    @property
    def codes(self) -> np.ndarray:
        return np.array([land.code for land in self.classes], self.dtype)

    @property
    def names(self) -> list[str]:
        return [land.name for land in self.classes]

    @property
    def colours(self) -> list[str]:
        return [land.colour for land in self.classes]

    @property
    def dtype(self) -> str:
        """The smallest type that holds every code and a no-data value."""
        return "uint8" if all(land.code < 255 for land in self.classes) else "uint16"

    @property
    def nodata(self) -> int:
        """A value that no class uses: 0, or the type's largest where 0 is a class."""
        return 0 if all(land.code for land in self.classes) else int(np.iinfo(self.dtype).max)

    def to_json(self) -> list[dict[str, Any]]:
        return [land._asdict() for land in self.classes]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Legend:
        classes = [
            LandClass(int(land["code"]), str(land["name"]), str(land["colour"])) for land in stored
        ]
        return cls(tuple(classes))


def default_colours(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Return a `#rrggbb` colour for each name, unlike the others and unlike those `taken`.

    A name that is known, in any of several languages, gets its customary colour.

    >>> default_colours(["water", "forest"])
    ['#2b6fd6', '#1b7837']
    """
    palette = _Palette()
    for colour in taken:
        palette.use(colour)
    shades = [customary_shades(name) for name in names]
    colours = [""] * len(names)
    # Known names choose first, so that an unknown one never takes the blue of water.
    for index in sorted(range(len(names)), key=lambda index: not shades[index]):
        colours[index] = palette.first_distinct(shades[index] + _NEUTRAL)
        palette.use(colours[index])
    return colours


def customary_shades(name: str) -> list[str]:
    """Return the colours that maps usually give a class of this name, or none if it is unknown."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-\d]", " ", name)
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", words)).casefold()
    for pattern, shades in _CUSTOMARY:
        if re.search(rf"\b(?:{pattern})", unaccented):
            return shades.split()
    return []


class _Palette:
    """Hands out colours that differ from those in use."""

    def __init__(self) -> None:
        self._used = np.empty((0, 3))
        self._spares = np.array(list(itertools.product(range(30, 231, 40), repeat=3)), np.uint8)
        self._spare_distances = np.full(len(self._spares), np.inf)  # to the nearest colour in use

    def use(self, colour: str) -> None:
        rgb = _to_rgb(colour)
        self._used = np.vstack([self._used, rgb])
        distances = np.linalg.norm(self._spares - rgb, axis=1)
        self._spare_distances = np.minimum(self._spare_distances, distances)

    def first_distinct(self, wanted: list[str]) -> str:
        """Return the first wanted colour that is distinct, or else the most distinct spare."""
        if not self._spare_distances.any():  # every spare is in use, so colours must repeat
            return _to_hex(self._spares[len(self._used) % len(self._spares)])
        for colour in wanted:
            if (np.linalg.norm(self._used - _to_rgb(colour), axis=1) >= _MIN_DISTANCE).all():
                return colour
        return _to_hex(self._spares[self._spare_distances.argmax()])


def _to_rgb(colour: str) -> np.ndarray:
    return np.array(list(bytes.fromhex(colour.removeprefix("#"))), float)


def _to_hex(rgb: np.ndarray) -> str:
    return "#" + rgb.tobytes().hex()
