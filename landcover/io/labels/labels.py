"""Labels as they were read, whether from features or from a class raster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from landcover.core.grid import Grid
from landcover.core.legend import Legend
from landcover.io.labels.placing import PlacedLabels

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.io.labels.answers import Answer
    from landcover.io.labels.sources import VectorSource


class LabelLayer(NamedTuple):
    """Where some of the labels came from."""

    source: VectorSource
    field: str | None  # None where the file's name is the class
    classes: np.ndarray  # of each feature, as an index into the legend; -1 for none


@dataclass(frozen=True, eq=False)
class Labels:
    """Labels as they were read, in their own CRS. `on(grid)` lays them on a grid."""

    legend: Legend  # every class in the file, on the scene or not
    field: str | None
    kind: Literal["points", "polygons", "raster"]  # "polygons" if any label is a polygon or a line
    has_codes: bool  # the codes came from the file or the config, not from sorting names
    notes: list[str]
    warnings: list[str]
    skipped: dict[str, int]  # features, by reason: "no class" or "no geometry"
    files: tuple[Path, ...]
    # A row for each single polygon, line or point: `feature`, `class_index` and `geometry`, and
    # the `position` of its feature among those of all `layers`. `suggested` marks suggested points.
    places: GeoDataFrame | None
    on: Callable[[Grid], PlacedLabels]
    layers: tuple[LabelLayer, ...] = ()
    field_values: tuple[str | int, ...] = ()  # what `field` holds for each class of the legend
    answers: tuple[Answer, ...] = ()  # one for each suggested point, also if it has no class

    @property
    def unanswered(self) -> tuple[tuple[float, float], ...]:
        """The x and y of the suggested points that have no class, in the CRS of their scene."""
        suggestions = [answer.suggestion for answer in self.answers if answer.class_index < 0]
        return tuple((suggestion.x, suggestion.y) for suggestion in suggestions)

    def is_suggested(self, places: np.ndarray) -> np.ndarray:
        """Tell for each of these rows of `self.places` whether it is a suggested point."""
        if self.places is None or not self.answers:
            return np.zeros(len(places), bool)
        return self.places["suggested"].to_numpy()[places]

    def take(self, rows: np.ndarray) -> Labels:
        """Return the labels at these rows of `places`, with the whole legend."""
        from landcover.io.labels.burning import place_shapes

        if self.places is None or len(rows) == len(self.places):
            return self
        places = self.places.iloc[rows].reset_index(drop=True)
        return replace(self, places=places, on=partial(place_shapes, places))
