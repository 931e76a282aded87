"""All that a comparison of a map with its reference has found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion
from landcover.assessment.estimates import StratifiedSample
from landcover.core.legend import LandClass

# Why a part of the reference was not scored, by JSON key.
LEFT_OUT = {
    "unlabelled": "with no class",
    "no_geometry": "with no geometry",
    "off_grid": "off the map",
    "outside_area": "outside the study area",
    "no_data": "where the map has no data",
    "trained": "used in training",
    "contested": "under labels of different classes",
}


@dataclass(frozen=True, eq=False, repr=False)
class MapAccuracy:
    """The accuracy of a map, or of one of its zones."""

    classes: list[LandClass]  # the map's, then those that only the reference has
    map_classes: int  # how many of them are the map's
    kind: str  # of the reference: "points", "polygons" or "raster"
    confusion: Confusion  # plain counts
    areas: ClassAreas
    left_out: dict[str, int]  # by the reasons of LEFT_OUT
    design: str | None  # "recorded", "stratified" or "random"
    weighted: StratifiedSample | None  # only where the reference has a sampling design
    zones: Mapping[str, MapAccuracy] = field(default_factory=dict)  # by name
    zone: str | None = None  # its name, if this is a zone

    @property
    def names(self) -> list[str]:
        return [land.name for land in self.classes]

    @property
    def colours(self) -> list[str]:
        return [land.colour for land in self.classes]
