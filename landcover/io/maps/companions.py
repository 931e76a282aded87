"""The files that go with a change map, and with every map that is refined from it.

A map's provenance names them by paths from its own folder.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from landcover.io.maps.class_map import ClassMap
from landcover.io.outputs import path_from

PART_OF_CHANGE = "part_of_change"  # in the provenance of the rasters beside a change map
_KEY = "companions"


class Companions(NamedTuple):
    """The raster of the strength of change, and the pictures of the scenes by title."""

    strength: Path | None
    pictures: dict[str, Path]

    @classmethod
    def of(cls, class_map: ClassMap) -> Companions:
        """Return the files that a map names. They may have been moved or deleted since."""
        stored = class_map.info.provenance.get(_KEY)
        if not (stored and class_map.files):
            return cls(None, {})
        folder = class_map.files[0].parent
        pictures = {title: folder / path for title, path in stored["pictures"].items()}
        return cls(folder / stored["strength"], pictures)

    def provenance(self, map_path: Path) -> dict[str, Any]:
        """Return the entry for the provenance of the map at `map_path`."""
        if self.strength is None:
            return {_KEY: None}
        folder = map_path.resolve().parent
        strength = path_from(folder, self.strength).as_posix()
        pictures = {
            title: path_from(folder, path).as_posix() for title, path in self.pictures.items()
        }
        return {_KEY: {"strength": strength, "pictures": pictures}}


def saved_as(class_map: ClassMap, path: Path) -> ClassMap:
    """Return a map that will still find its companions when it is saved at `path`."""
    if _KEY not in class_map.info.provenance:
        return class_map
    provenance = class_map.info.provenance | Companions.of(class_map).provenance(path)
    return replace(class_map, info=replace(class_map.info, provenance=provenance))
