"""All that an assessment found."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion
from landcover.assessment.estimates import Estimate, StratifiedSample
from landcover.core.legend import LandClass

LEFT_OUT = {
    "unlabelled": "with no class",
    "no_geometry": "that are neither point nor polygon",
    "off_grid": "off the map",
    "outside_area": "outside the study area",
    "no_data": "where the map has no data",
    "trained": "used in training",
    "contested": "under labels of different classes",
}


@dataclass(frozen=True, eq=False)
class Assessment:
    """`confusion` is plain counts. `weighted` is there only where the reference has a design."""

    classes: list[LandClass]  # the map's, then those that only the reference has
    map_classes: int  # how many of them are the map's
    kind: str  # of the reference: "points", "polygons" or "raster"
    confusion: Confusion
    areas: ClassAreas
    left_out: dict[str, int]  # by the reasons of LEFT_OUT
    design: str | None  # "recorded", "stratified" or "random"
    weighted: StratifiedSample | None
    notes: list[str]
    warnings: list[str]

    @property
    def names(self) -> list[str]:
        return [land.name for land in self.classes]

    def to_json(self) -> dict[str, Any]:
        """An undefined figure is None."""
        classes = [
            {"code": land.code if at < self.map_classes else None, "name": land.name, "mapped_hectares": hectares}
            | figures
            for at, (land, hectares, figures) in enumerate(
                zip(self.classes, self.areas.hectares.tolist(), _by_class(self.confusion), strict=True)
            )
        ]
        return {
            "design": self.design,
            "area_weighted": self._weighted_json(self.weighted) if self.weighted else None,
            "samples": self.confusion.total,
            **_overall(self.confusion),
            "confusion_matrix": self._matrix(self.confusion, "counts"),
            "classes": classes,
            "unmapped_hectares": self.areas.unmapped_hectares,
            "left_out": self.left_out,
            "notes": self.notes,
            "warnings": self.warnings,
        }

    def _weighted_json(self, weighted: StratifiedSample) -> dict[str, Any]:
        matrix = weighted.matrix
        columns = self.names, _by_class(matrix), weighted.users, weighted.producers, weighted.areas
        classes = [
            {"name": name, **figures}
            | _interval("users_accuracy", users)
            | _interval("producers_accuracy", producers)
            | _interval("hectares", area)
            for name, figures, users, producers, area in zip(*columns, strict=True)
        ]
        overall = _overall(matrix) | _interval("overall_accuracy", weighted.overall_accuracy)
        return overall | {
            "hectares": weighted.described_hectares,
            "confusion_matrix": self._matrix(matrix, "hectares"),
            "classes": classes,
        }

    def _matrix(self, confusion: Confusion, unit: str) -> dict[str, Any]:
        return {"rows": "map", "columns": "reference", "classes": self.names, unit: confusion.counts.tolist()}


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _interval(name: str, estimate: Estimate) -> dict[str, float | None]:
    parts = {"": estimate.value, "_margin_95": estimate.margin, "_low_95": estimate.low, "_high_95": estimate.high}
    return {name + part: _defined(value) for part, value in parts.items()}


def _overall(confusion: Confusion) -> dict[str, Any]:
    names = ("overall_accuracy", "kappa", "macro_f1", "quantity_disagreement", "allocation_disagreement")
    return {name: _defined(getattr(confusion, name)) for name in names}


def _by_class(confusion: Confusion) -> list[dict[str, Any]]:
    return [
        {"users_accuracy": _defined(users), "producers_accuracy": _defined(producers), "f1": _defined(f1)}
        for users, producers, f1 in zip(confusion.users, confusion.producers, confusion.f1, strict=True)
    ]
