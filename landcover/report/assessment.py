"""An assessment as tables of text, as a report, and as one table for a spreadsheet."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.assessment.estimates import Estimate, StratifiedSample
from landcover.assessment.result import LEFT_OUT, Assessment
from landcover.report.formats import UNDEFINED, number, percent

Table = tuple[list[str], list[list[Any]]]

_DESIGNS = {
    "recorded": "the stratified random sample that the reference records",
    "stratified": "a sample declared as random within the classes of this map",
    "random": "a sample declared as simple random",
}
_WHOLE_FEATURES = ("unlabelled", "no_geometry", "off_grid")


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
        unit = "points" if kind == "points" else "features" if reason in _WHOLE_FEATURES else "pixels"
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


def counted_classes(result: Assessment) -> Table:
    confusion = result.confusion
    columns = result.names, result.areas.hectares, confusion.users, confusion.producers, confusion.f1
    rows = [
        [name, number(mapped, 1), percent(users), percent(producers), number(f1, 3)]
        for name, mapped, users, producers, f1 in zip(*columns, strict=True)
    ]
    rows.append(["Unmapped", number(result.areas.unmapped_hectares, 1), "", "", ""])
    return ["Class", "Mapped, ha", "User's accuracy", "Producer's accuracy", "F1"], rows


def weighted_classes(result: Assessment, weighted: StratifiedSample) -> Table:
    columns = result.names, result.areas.hectares, weighted.areas, weighted.users, weighted.producers
    rows = [
        [
            name,
            number(mapped, 1),
            _hectares(area),
            _share(users),
            _share(found),
            number(f1, 3),
        ]
        for name, mapped, area, users, found, f1 in zip(*columns, weighted.matrix.f1, strict=True)
    ]
    rows.append(["Unmapped", number(result.areas.unmapped_hectares, 1), "", "", "", ""])
    return ["Class", "Mapped, ha", "Error-adjusted, ha", "User's accuracy", "Producer's accuracy", "F1"], rows


def assessment_page(result: Assessment, map_name: str, reference_name: str | None, area_name: str | None) -> str:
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
    )


def assessment_table(result: Assessment) -> Table:
    """A row for each map class, holding its row of the confusion matrix; then unmapped ground; then the whole map."""
    figures = result.to_json()
    weighted = figures["area_weighted"] or {"classes": [{}] * len(result.classes)}

    def cells(plain: dict[str, Any], by_area: dict[str, Any]) -> dict[str, Any]:
        named = plain | {f"area_weighted_{key}": value for key, value in by_area.items()}
        return {key: value for key, value in named.items() if not isinstance(value, str | list | dict)}

    def counts(row: np.ndarray) -> dict[str, int]:
        by_reference = {f"reference: {name}": int(count) for name, count in zip(result.names, row, strict=True)}
        return by_reference | {"samples": int(row.sum())}

    rows = [
        {"map_class": land["name"], **counts(row), **cells(land, by_area)}
        for land, row, by_area in zip(figures["classes"], result.confusion.counts, weighted["classes"], strict=True)
    ]
    rows.append({"map_class": "(unmapped)", "mapped_hectares": figures.pop("unmapped_hectares")})
    del figures["design"], figures["area_weighted"]
    whole = counts(result.confusion.reference_totals) | cells(figures, weighted)
    rows.append({"map_class": "(all)", "mapped_hectares": result.areas.total_hectares, **whole})
    header = list(dict.fromkeys(key for row in rows for key in row))
    return header, [[row.get(key) for key in header] for row in rows]


def _hectares(area: Estimate) -> str:
    digits = 0 if area.high - area.low >= 20 else 1
    return f"{area.value:,.1f} ({number(area.low, digits)} to {number(area.high, digits)})"


def _share(estimate: Estimate) -> str:
    return (
        UNDEFINED
        if np.isnan(estimate.value)
        else f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"
    )


def _area_chart(result: Assessment, weighted: StratifiedSample) -> str:
    from matplotlib.figure import Figure

    from landcover.report.page import embed

    figure = Figure((9, 1.1 + 0.3 * len(result.classes)), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(result.classes))
    colours = [land.colour for land in result.classes]
    axes.barh(rows, result.areas.hectares, 0.7, color=colours, edgecolor="#777777", linewidth=0.5)
    values, _, low, high = np.transpose(weighted.areas)
    margins = np.abs([low - values, high - values])
    axes.errorbar(values, rows, xerr=margins, fmt="o", color="black", markerfacecolor="white", capsize=3)
    axes.set_yticks(rows, [name if len(name) <= 36 else f"{name[:35]}…" for name in result.names], parse_math=False)
    axes.set(xlabel="Hectares", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)
    return embed(figure)
