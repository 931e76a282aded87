"""The HTML report of `assess`."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from landcover.assessment.estimates import StratifiedSample
from landcover.assessment.map_accuracy import MapAccuracy
from landcover.report.assessment import summary
from landcover.report.figures import embed
from landcover.report.formats import number
from landcover.report.page import render

_LONGEST_NAME = 36


def assessment_page(
    result: MapAccuracy, map_name: str, reference_name: str | None, area_name: str | None
) -> str:
    """Return the report as one page that needs no network."""
    return render(
        "assessment.html",
        result=result,
        map_name=map_name,
        reference_name=reference_name,
        area_name=area_name,
        design=summary.describe_design(result),
        counted=summary.describe_counted(result),
        headline=summary.headline(result),
        classes=summary.class_table(result),
        area_chart=result.weighted and _area_chart(result, result.weighted),
        zone_header=_zone_header(result),
        zones=[_zone_rows(zone) for zone in result.zones.values()],
    )


def _zone_header(result: MapAccuracy) -> list[str]:
    adjusted = ["Error-adjusted, ha (95% interval)"] if result.design else []
    return ["Zone and class", "Mapped, ha", *adjusted, "Checked", "Right"]


def _zone_rows(zone: MapAccuracy) -> list[list[str]]:
    """Return a row with the zone's name and its totals, and then a row for each of its classes."""
    total = [f"{zone.zone}, all mapped", number(zone.areas.hectares.sum(), 1)]
    if zone.weighted:
        total.append(number(zone.weighted.described_hectares, 1))
    elif zone.design:
        total.append("no estimate")
    total += [number(zone.confusion.total), number(zone.confusion.counts.trace())]
    return [total, *(row[1:] for row in summary.zone_rows(zone))]


def _area_chart(result: MapAccuracy, sample: StratifiedSample) -> str:
    """Draw the mapped areas as bars, and the error-adjusted areas as dots with their intervals."""
    figure = Figure((9, 1.1 + 0.3 * len(result.classes)), layout="constrained")
    axes = figure.subplots()
    rows = np.arange(len(result.classes))
    axes.barh(
        rows, result.areas.hectares, 0.7, color=result.colours, edgecolor="#777777", linewidth=0.5
    )
    values, _, low, high = np.transpose(sample.areas)
    margins = np.abs([low - values, high - values])
    axes.errorbar(
        values, rows, xerr=margins, fmt="o", color="black", markerfacecolor="white", capsize=3
    )
    axes.set_yticks(rows, [_shortened(name) for name in result.names], parse_math=False)
    axes.set(xlabel="Hectares", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)
    return embed(figure)


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 1]}…"
