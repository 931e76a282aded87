"""The figures of `assess` for programs: its JSON, and its table for a spreadsheet."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.assessment.estimates import Estimate, StratifiedSample
from landcover.assessment.map_accuracy import MapAccuracy

Figures = dict[str, Any]


def assessment_json(result: MapAccuracy) -> Figures:
    """Return the figures of the map and of its zones. An undefined figure is None."""
    figures = _figures(result)
    if result.zones:
        figures["zones"] = [{"zone": name} | _figures(zone) for name, zone in result.zones.items()]
    return figures


def assessment_table(result: MapAccuracy) -> tuple[list[str], list[list[Any]]]:
    """Return a header and rows. The rows of the whole map follow those of any zones."""
    rows = _table_rows(result)
    header = list(dict.fromkeys(key for row in rows for key in row))
    if result.zones:
        header.insert(0, "zone")
        parts = [*result.zones.items(), ("(all)", result)]
        rows = [{"zone": name} | row for name, part in parts for row in _table_rows(part)]
    return header, [[row.get(key) for key in header] for row in rows]


def zone_fields(zone: MapAccuracy) -> Figures:
    """Return a zone's accuracy and each class's hectares, as the fields of a layer of zones."""
    figures = _figures(zone)
    weighted = figures["area_weighted"]
    fields = {"samples": figures["samples"]}
    if weighted:
        fields["accuracy"] = weighted["overall_accuracy"]
        fields["accuracy low 95"] = weighted["overall_accuracy_low_95"]
        fields["accuracy high 95"] = weighted["overall_accuracy_high_95"]
    else:
        fields["unweighted accuracy"] = figures["overall_accuracy"]
    for index, name in enumerate(zone.names):
        fields[f"{name} mapped ha"] = figures["classes"][index]["mapped_hectares"]
        if weighted:
            estimates = weighted["classes"][index]
            fields[f"{name} estimated ha"] = estimates["hectares"]
            fields[f"{name} low 95 ha"] = estimates["hectares_low_95"]
            fields[f"{name} high 95 ha"] = estimates["hectares_high_95"]
    return fields


def _figures(result: MapAccuracy) -> Figures:
    classes = [
        {
            "code": land.code if index < result.map_classes else None,
            "name": land.name,
            "mapped_hectares": float(result.areas.hectares[index]),
            **counted,
        }
        for index, (land, counted) in enumerate(
            zip(result.classes, _by_class(result.confusion), strict=True)
        )
    ]
    figures = {
        "design": result.design,
        "area_weighted": result.weighted and _weighted_figures(result, result.weighted),
        "samples": result.confusion.total,
        **_overall(result.confusion),
        "confusion_matrix": _matrix(result.confusion, result.names, "counts"),
        "classes": classes,
        "unmapped_hectares": result.areas.unmapped_hectares,
    }
    if result.left_out:
        figures["left_out"] = result.left_out
    return figures


def _weighted_figures(result: MapAccuracy, sample: StratifiedSample) -> Figures:
    is_zone = result.zone is not None
    classes = [
        {
            "name": result.names[index],
            **figures,
            **_interval("users_accuracy", sample.users[index], is_zone),
            **_interval("producers_accuracy", sample.producers[index], is_zone),
            **_interval("hectares", sample.areas[index], is_zone),
        }
        for index, figures in enumerate(_by_class(sample.matrix))
    ]
    return {
        **_overall(sample.matrix),
        **_interval("overall_accuracy", sample.overall_accuracy, is_zone),
        "hectares": sample.described_hectares,
        "confusion_matrix": _matrix(sample.matrix, result.names, "hectares"),
        "classes": classes,
    }


def _interval(name: str, estimate: Estimate, is_zone: bool) -> Figures:
    margin = estimate.margin
    if is_zone:
        # Olofsson's margin is 0 where a zone's few points agree, so the farther limit stands in.
        margin = max(estimate.value - estimate.low, estimate.high - estimate.value)
    return {
        name: _defined(estimate.value),
        f"{name}_margin_95": _defined(margin),
        f"{name}_low_95": _defined(estimate.low),
        f"{name}_high_95": _defined(estimate.high),
    }


def _matrix(confusion: Confusion, names: list[str], unit: str) -> Figures:
    return {
        "rows": "map",
        "columns": "reference",
        "classes": names,
        unit: confusion.counts.tolist(),
    }


def _overall(confusion: Confusion) -> Figures:
    return {
        "overall_accuracy": _defined(confusion.overall_accuracy),
        "kappa": _defined(confusion.kappa),
        "macro_f1": _defined(confusion.macro_f1),
        "quantity_disagreement": _defined(confusion.quantity_disagreement),
        "allocation_disagreement": _defined(confusion.allocation_disagreement),
    }


def _by_class(confusion: Confusion) -> list[Figures]:
    columns = zip(confusion.users, confusion.producers, confusion.f1, strict=True)
    return [
        {
            "users_accuracy": _defined(users),
            "producers_accuracy": _defined(producers),
            "f1": _defined(f1),
        }
        for users, producers, f1 in columns
    ]


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _table_rows(result: MapAccuracy) -> list[Figures]:
    """Return a row for each map class, then one for unmapped land, and then their total."""
    figures = _figures(result)
    weighted = figures["area_weighted"] or {"classes": [{}] * len(result.classes)}
    rows = [
        {
            "map_class": name,
            **_reference_counts(result.confusion.counts[index], result.names),
            **_numbers(figures["classes"][index]),
            **_numbers(weighted["classes"][index], prefix="area_weighted_"),
        }
        for index, name in enumerate(result.names)
    ]
    unmapped = {"map_class": "(unmapped)", "mapped_hectares": result.areas.unmapped_hectares}
    total = {
        "map_class": "(all)",
        "mapped_hectares": result.areas.total_hectares,
        **_reference_counts(result.confusion.reference_totals, result.names),
        **_overall(result.confusion),
        **_numbers(weighted, prefix="area_weighted_"),
    }
    return [*rows, unmapped, total]


def _reference_counts(counts: np.ndarray, names: list[str]) -> Figures:
    cells = {f"reference: {name}": int(count) for name, count in zip(names, counts, strict=True)}
    return cells | {"samples": int(counts.sum())}


def _numbers(figures: Figures, prefix: str = "") -> Figures:
    """Return those of the figures that are single numbers, defined or not."""
    return {
        prefix + key: value
        for key, value in figures.items()
        if not isinstance(value, str | list | dict)
    }
