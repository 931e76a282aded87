"""The result of `assess`: its figures, its summary, its report and its table for a spreadsheet."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion
from landcover.assessment.estimates import Estimate, StratifiedSample
from landcover.core.legend import LandClass
from landcover.core.summary import Result, Table
from landcover.report.areas import zone_summary
from landcover.report.formats import UNDEFINED, number, percent

Rows = tuple[list[str], list[list[Any]]]  # a header, and the rows under it

LEFT_OUT = {
    "unlabelled": "with no class",
    "no_geometry": "with no geometry",
    "off_grid": "off the map",
    "outside_area": "outside the study area",
    "no_data": "where the map has no data",
    "trained": "used in training",
    "contested": "under labels of different classes",
}
_DESIGNS = {
    "recorded": "the stratified random sample that the reference records",
    "stratified": "a sample declared as random within the classes of this map",
    "random": "a sample declared as simple random",
}
_WHOLE_FEATURES = ("unlabelled", "no_geometry", "off_grid")
_MOST_MATRIX_CLASSES = 12


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """`confusion` is plain counts. `weighted` is there only where the reference has a design."""

    classes: list[LandClass]  # the map's, then those that only the reference has
    map_classes: int  # how many of them are the map's
    kind: str  # of the reference: "points", "polygons" or "raster"
    confusion: Confusion
    areas: ClassAreas
    left_out: dict[str, int]  # by the reasons of LEFT_OUT
    design: str | None  # "recorded", "stratified" or "random"
    weighted: StratifiedSample | None
    zones: dict[str, Assessment] = field(default_factory=dict)  # the same for each zone, by name
    zone: str | None = None  # its name, if this is one

    @property
    def names(self) -> list[str]:
        return [land.name for land in self.classes]

    def _summary(self) -> Iterator[str | Table]:
        colours, weighted = [land.colour for land in self.classes], self.weighted
        yield describe_design(self)
        if weighted:
            yield from _in_lines(headline(weighted.matrix, weighted.overall_accuracy))
            yield Table(*weighted_classes(self, weighted), colours)
        yield describe_counted(self)
        yield from _in_lines(headline(self.confusion))
        if len(self.classes) > _MOST_MATRIX_CLASSES:
            yield f"The confusion matrix of {len(self.classes)} classes is too wide to print; the report holds it."
        else:
            yield "Confusion matrix: rows are the map, columns the reference"
            yield Table(*_lettered_matrix(self.confusion, self.names), colours)
        if not weighted:
            yield Table(*counted_classes(self), colours)
        if self.zones:
            yield from zone_summary(zone_header(self), list(map(zone_classes, self.zones.values())))

    def _figures(self) -> dict[str, Any]:
        zones = [{"zone": name} | zone._own_figures() for name, zone in self.zones.items()]
        return self._own_figures() | ({"zones": zones} if zones else {})

    def _own_figures(self) -> dict[str, Any]:
        """An undefined figure is None."""
        classes = [
            {
                "code": land.code if at < self.map_classes else None,
                "name": land.name,
                "mapped_hectares": hectares,
            }
            | figures
            for at, (land, hectares, figures) in enumerate(
                zip(
                    self.classes,
                    self.areas.hectares.tolist(),
                    _by_class(self.confusion),
                    strict=True,
                )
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
        } | ({"left_out": self.left_out} if self.left_out else {})

    def _weighted_json(self, weighted: StratifiedSample) -> dict[str, Any]:
        matrix = weighted.matrix
        columns = self.names, _by_class(matrix), weighted.users, weighted.producers, weighted.areas
        classes = [
            {"name": name, **figures}
            | self._interval("users_accuracy", users)
            | self._interval("producers_accuracy", producers)
            | self._interval("hectares", area)
            for name, figures, users, producers, area in zip(*columns, strict=True)
        ]
        overall = _overall(matrix) | self._interval("overall_accuracy", weighted.overall_accuracy)
        return overall | {
            "hectares": weighted.described_hectares,
            "confusion_matrix": self._matrix(matrix, "hectares"),
            "classes": classes,
        }

    def _interval(self, name: str, estimate: Estimate) -> dict[str, float | None]:
        """Olofsson's margin is 0 where a zone's few points agree, so there it is the reach of the farther limit."""
        value, _, low, high = estimate
        margin = estimate.margin if self.zone is None else max(value - low, high - value)
        parts = {"": value, "_margin_95": margin, "_low_95": low, "_high_95": high}
        return {name + part: _defined(figure) for part, figure in parts.items()}

    def _matrix(self, confusion: Confusion, unit: str) -> dict[str, Any]:
        return {
            "rows": "map",
            "columns": "reference",
            "classes": self.names,
            unit: confusion.counts.tolist(),
        }


def describe_design(result: Assessment) -> str:
    if result.design:
        return f"Estimated from {_DESIGNS[result.design]}, with 95% intervals in brackets."
    if result.kind == "raster":
        return "These figures are the agreement of the two rasters wherever both have a class."
    return (
        "The reference has no sampling design, so these figures describe its own places and not the whole map. "
        "For that, draw points with `landcover sample`."
    )


def describe_counted(result: Assessment) -> str:
    counted = f"Counted on {result.confusion.total:,} reference {'points' if result.kind == 'points' else 'pixels'}."
    return f"{counted} {describe_left_out(result.left_out, result.kind)}".strip()


def describe_left_out(left_out: Mapping[str, int], kind: str) -> str:
    parts = []
    for reason, wording in LEFT_OUT.items():
        unit = (
            "points" if kind == "points" else "features" if reason in _WHOLE_FEATURES else "pixels"
        )
        if left_out[reason]:
            parts.append(f"{unit} {wording} ({left_out[reason]:,})")
    return f"Left out: {', '.join(parts)}." if parts else ""


def headline(confusion: Confusion, accuracy: Estimate | None = None) -> list[tuple[str, str]]:
    """The overall figures, which are area-weighted if they come with an estimated `accuracy`."""
    return [
        ("Area-weighted accuracy", _share(accuracy))
        if accuracy
        else ("Overall accuracy", percent(confusion.overall_accuracy)),
        ("Area-weighted kappa" if accuracy else "Kappa", number(confusion.kappa, 3)),
        ("Mean F1", number(confusion.macro_f1, 3)),
        ("Quantity disagreement", percent(confusion.quantity_disagreement)),
        ("Allocation disagreement", percent(confusion.allocation_disagreement)),
    ]


def _in_lines(figures: list[tuple[str, str]]) -> list[str]:
    """A `headline` as two lines: the agreement, then the two kinds of disagreement."""
    parts = [f"{name}: {value}." for name, value in figures]
    return [" ".join(parts[:-2]), " ".join(parts[-2:])]


def counted_classes(result: Assessment) -> Rows:
    confusion = result.confusion
    columns = (
        result.names,
        result.areas.hectares,
        confusion.users,
        confusion.producers,
        confusion.f1,
    )
    rows = [
        [name, number(mapped, 1), percent(users), percent(producers), number(f1, 3)]
        for name, mapped, users, producers, f1 in zip(*columns, strict=True)
    ]
    rows.append(["Unmapped", number(result.areas.unmapped_hectares, 1), "", "", ""])
    return ["Class", "Mapped, ha", "User's accuracy", "Producer's accuracy", "F1"], rows


def weighted_classes(result: Assessment, weighted: StratifiedSample) -> Rows:
    columns = (
        result.names,
        result.areas.hectares,
        weighted.areas,
        weighted.users,
        weighted.producers,
    )
    rows = [
        [name, number(mapped, 1), _hectares(area), _share(users), _share(found), number(f1, 3)]
        for name, mapped, area, users, found, f1 in zip(*columns, weighted.matrix.f1, strict=True)
    ]
    rows.append(["Unmapped", number(result.areas.unmapped_hectares, 1), "", "", "", ""])
    return [
        "Class",
        "Mapped, ha",
        "Error-adjusted, ha",
        "User's accuracy",
        "Producer's accuracy",
        "F1",
    ], rows


def zone_header(result: Assessment) -> list[str]:
    adjusted = ["Error-adjusted, ha"] if result.weighted else []
    return ["Zone", "Class", "Mapped, ha", *adjusted, "Checked", "Right"]


def zone_classes(zone: Assessment) -> list[list[str]]:
    """A row for each class that is mapped or was found in a zone, with the count of reference mapped as it."""
    confusion, estimates = zone.confusion, zone.weighted.areas if zone.weighted else None
    rows = []
    for at in np.flatnonzero(zone.areas.pixels + confusion.reference_totals):
        estimate = _hectares(estimates[at]) if estimates else "no estimate"
        adjusted = [estimate] if zone.design else []
        counts = number(confusion.map_totals[at]), number(confusion.counts[at, at])
        rows.append([zone.classes[at].name, number(zone.areas.hectares[at], 1), *adjusted, *counts])
    if zone.areas.unmapped_pixels or not rows:
        rows.append(
            ["Unmapped", number(zone.areas.unmapped_hectares, 1), *[""] * (3 if zone.design else 2)]
        )
    return [[str(zone.zone), *row] for row in rows]


def _lettered_matrix(confusion: Confusion, names: list[str]) -> Rows:
    """Columns are headed by letters, so that long names do not fold the figures."""
    letters = [chr(ord("A") + index) for index in range(len(names))]
    rows = [
        [f"{letter} {name}", *map(number, counts), number(counts.sum()), percent(users)]
        for letter, name, counts, users in zip(
            letters, names, confusion.counts, confusion.users, strict=True
        )
    ]
    rows.append(["Total", *map(number, confusion.reference_totals), number(confusion.total), ""])
    rows.append(["Producer's", *map(percent, confusion.producers), "", ""])
    return ["Map \\ Reference", *letters, "Total", "User's"], rows


def assessment_page(
    result: Assessment, map_name: str, reference_name: str | None, area_name: str | None
) -> str:
    from landcover.report.page import render

    weighted = result.weighted
    return render(
        "assessment.html",
        result=result,
        map_name=map_name,
        reference_name=reference_name,
        area_name=area_name,
        design=describe_design(result),
        counted=describe_counted(result),
        counted_headline=headline(result.confusion),
        counted_classes=counted_classes(result),
        weighted_headline=weighted and headline(weighted.matrix, weighted.overall_accuracy),
        weighted_classes=weighted and weighted_classes(result, weighted),
        area_chart=weighted and _area_chart(result, weighted),
        colours=[land.colour for land in result.classes],
        zone_header=zone_header(result),
        zone_rows=[row for zone in result.zones.values() for row in zone_classes(zone)],
    )


def assessment_table(result: Assessment) -> Rows:
    """The rows of the whole map, after those of any zones."""
    rows = _table_rows(result)
    header = list(dict.fromkeys(key for row in rows for key in row))
    if result.zones:
        header.insert(0, "zone")
        by_zone = [
            {"zone": name} | row for name, zone in result.zones.items() for row in _table_rows(zone)
        ]
        rows = by_zone + [{"zone": "(all)"} | row for row in rows]
    return header, [[row.get(key) for key in header] for row in rows]


def _table_rows(result: Assessment) -> list[dict[str, Any]]:
    """A row for each map class, holding its row of the confusion matrix; then unmapped ground; then their total."""
    figures = result._own_figures()
    weighted = figures["area_weighted"] or {"classes": [{}] * len(result.classes)}

    def cells(plain: dict[str, Any], by_area: dict[str, Any]) -> dict[str, Any]:
        named = plain | {f"area_weighted_{key}": value for key, value in by_area.items()}
        return {
            key: value for key, value in named.items() if not isinstance(value, str | list | dict)
        }

    def counts(row: np.ndarray) -> dict[str, int]:
        by_reference = {
            f"reference: {name}": int(count) for name, count in zip(result.names, row, strict=True)
        }
        return by_reference | {"samples": int(row.sum())}

    rows = [
        {"map_class": land["name"], **counts(row), **cells(land, by_area)}
        for land, row, by_area in zip(
            figures["classes"], result.confusion.counts, weighted["classes"], strict=True
        )
    ]
    rows.append({"map_class": "(unmapped)", "mapped_hectares": figures.pop("unmapped_hectares")})
    del figures["design"], figures["area_weighted"]
    whole = counts(result.confusion.reference_totals) | cells(figures, weighted)
    rows.append({"map_class": "(all)", "mapped_hectares": result.areas.total_hectares, **whole})
    return rows


def _hectares(area: Estimate) -> str:
    digits = 0 if area.high - area.low >= 20 else 1
    return f"{area.value:,.1f} ({number(area.low, digits)} to {number(area.high, digits)})"


def _share(estimate: Estimate) -> str:
    if np.isnan(estimate.value):
        return UNDEFINED
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def _area_chart(result: Assessment, weighted: StratifiedSample) -> str:
    from matplotlib.figure import Figure

    from landcover.report.figures import embed

    figure = Figure((9, 1.1 + 0.3 * len(result.classes)), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(result.classes))
    colours = [land.colour for land in result.classes]
    axes.barh(rows, result.areas.hectares, 0.7, color=colours, edgecolor="#777777", linewidth=0.5)
    values, _, low, high = np.transpose(weighted.areas)
    margins = np.abs([low - values, high - values])
    axes.errorbar(
        values, rows, xerr=margins, fmt="o", color="black", markerfacecolor="white", capsize=3
    )
    axes.set_yticks(
        rows,
        [name if len(name) <= 36 else f"{name[:35]}…" for name in result.names],
        parse_math=False,
    )
    axes.set(xlabel="Hectares", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)
    return embed(figure)


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _overall(confusion: Confusion) -> dict[str, Any]:
    names = (
        "overall_accuracy",
        "kappa",
        "macro_f1",
        "quantity_disagreement",
        "allocation_disagreement",
    )
    return {name: _defined(getattr(confusion, name)) for name in names}


def _by_class(confusion: Confusion) -> list[dict[str, Any]]:
    return [
        {
            "users_accuracy": _defined(users),
            "producers_accuracy": _defined(producers),
            "f1": _defined(f1),
        }
        for users, producers, f1 in zip(
            confusion.users, confusion.producers, confusion.f1, strict=True
        )
    ]
