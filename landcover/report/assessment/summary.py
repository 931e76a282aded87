"""The sentences and tables of `assess`, which the terminal and the report both show.

Where the sample has a design, only area-weighted figures are shown. Plain counts give a rare
stratum too much weight, so their accuracies do not describe the map.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from string import ascii_uppercase

import numpy as np

from landcover.assessment.estimates import Estimate
from landcover.assessment.map_accuracy import LEFT_OUT, MapAccuracy
from landcover.core.summary import Table
from landcover.report.areas import zone_summary
from landcover.report.formats import UNDEFINED, number, percent

_DESIGNS = {
    "recorded": "the stratified random sample that the reference records",
    "stratified": "a sample declared as random within the classes of this map",
    "random": "a sample declared as simple random",
}
_REASONS_FOR_WHOLE_FEATURES = ("unlabelled", "no_geometry", "off_grid")
_MOST_MATRIX_CLASSES = 12


def assessment_summary(result: MapAccuracy) -> Iterator[str | Table]:
    """Yield the summary's sentences and tables."""
    yield describe_design(result)
    figures = [f"{name}: {value}." for name, value in headline(result)]
    yield " ".join(figures[:-2])
    yield " ".join(figures[-2:])
    yield class_table(result)
    yield describe_counted(result)
    if len(result.classes) > _MOST_MATRIX_CLASSES:
        yield (
            f"The confusion matrix of {len(result.classes)} classes is too wide to print; "
            "the report holds it."
        )
    else:
        yield "Confusion matrix: rows are the map, columns the reference"
        yield _lettered_matrix(result)
    if result.zones:
        rows = [zone_rows(zone) for zone in result.zones.values()]
        yield from zone_summary(zone_header(result), rows)


def describe_design(result: MapAccuracy) -> str:
    """Say what the figures describe."""
    if result.design:
        return f"Estimated from {_DESIGNS[result.design]}, with 95% intervals in brackets."
    if result.kind == "raster":
        return "These figures are the agreement of the two rasters wherever both have a class."
    return (
        "The reference has no sampling design, so these figures describe its own places and not "
        "the whole map. For that, draw points with `landcover sample`."
    )


def describe_counted(result: MapAccuracy) -> str:
    """Say how much of the reference was scored, and how much was left out."""
    unit = "points" if result.kind == "points" else "pixels"
    counted = f"Counted on {result.confusion.total:,} reference {unit}."
    return f"{counted} {describe_left_out(result.left_out, result.kind)}".strip()


def describe_left_out(left_out: Mapping[str, int], kind: str) -> str:
    """Say how much of a reference of this kind was left out, for each reason."""
    parts = []
    for reason, wording in LEFT_OUT.items():
        if kind == "points":
            unit = "points"
        elif reason in _REASONS_FOR_WHOLE_FEATURES:
            unit = "features"
        else:
            unit = "pixels"
        if left_out[reason]:
            parts.append(f"{unit} {wording} ({left_out[reason]:,})")
    return f"Left out: {', '.join(parts)}." if parts else ""


def headline(result: MapAccuracy) -> list[tuple[str, str]]:
    """Return the overall figures, each as a name and a text. The last two are disagreements."""
    if result.weighted:
        matrix = result.weighted.matrix
        agreement = [
            ("Area-weighted accuracy", _share(result.weighted.overall_accuracy)),
            ("Area-weighted kappa", number(matrix.kappa, 3)),
        ]
    else:
        matrix = result.confusion
        agreement = [
            ("Overall accuracy", percent(matrix.overall_accuracy)),
            ("Kappa", number(matrix.kappa, 3)),
        ]
    return [
        *agreement,
        ("Mean F1", number(matrix.macro_f1, 3)),
        ("Quantity disagreement", percent(matrix.quantity_disagreement)),
        ("Allocation disagreement", percent(matrix.allocation_disagreement)),
    ]


def class_table(result: MapAccuracy) -> Table:
    """Return the area and the accuracies of each class."""
    columns = {
        "Class": result.names,
        "Mapped, ha": [number(hectares, 1) for hectares in result.areas.hectares],
    }
    sample = result.weighted
    if sample:
        columns["Error-adjusted, ha"] = [_hectares(area) for area in sample.areas]
        columns["User's accuracy"] = [_share(share) for share in sample.users]
        columns["Producer's accuracy"] = [_share(share) for share in sample.producers]
        columns["F1"] = [number(f1, 3) for f1 in sample.matrix.f1]
    else:
        columns["User's accuracy"] = [percent(share) for share in result.confusion.users]
        columns["Producer's accuracy"] = [percent(share) for share in result.confusion.producers]
        columns["F1"] = [number(f1, 3) for f1 in result.confusion.f1]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    rows.append(_unmapped_row(result, len(columns)))
    return Table(list(columns), rows, result.colours)


def zone_header(result: MapAccuracy) -> list[str]:
    """Return the header of the table whose rows come from `zone_rows`."""
    adjusted = ["Error-adjusted, ha"] if result.design else []
    return ["Zone", "Class", "Mapped, ha", *adjusted, "Checked", "Right"]


def zone_rows(zone: MapAccuracy) -> list[list[str]]:
    """Return a row for each class that the map or the reference has in a zone."""
    confusion = zone.confusion
    rows = []
    for index in np.flatnonzero(zone.areas.pixels + confusion.reference_totals):
        row = [zone.classes[index].name, number(zone.areas.hectares[index], 1)]
        if zone.weighted:
            row.append(_hectares(zone.weighted.areas[index]))
        elif zone.design:
            row.append("no estimate")
        row += [number(confusion.map_totals[index]), number(confusion.counts[index, index])]
        rows.append(row)
    if zone.areas.unmapped_pixels or not rows:
        rows.append(_unmapped_row(zone, len(zone_header(zone)) - 1))
    return [[str(zone.zone), *row] for row in rows]


def _unmapped_row(result: MapAccuracy, width: int) -> list[str]:
    return ["Unmapped", number(result.areas.unmapped_hectares, 1)] + [""] * (width - 2)


def _lettered_matrix(result: MapAccuracy) -> Table:
    """Return the counts, with columns headed by letters so that long names do not fold them."""
    confusion = result.confusion
    letters = ascii_uppercase[: len(result.names)]
    rows = [
        [f"{letter} {name}", *map(number, counts), number(counts.sum())]
        for letter, name, counts in zip(letters, result.names, confusion.counts, strict=True)
    ]
    rows.append(["Total", *map(number, confusion.reference_totals), number(confusion.total)])
    return Table(["Map \\ Reference", *letters, "Total"], rows, result.colours)


def _hectares(area: Estimate) -> str:
    digits = 0 if area.high - area.low >= 20 else 1
    return f"{area.value:,.1f} ({number(area.low, digits)} to {number(area.high, digits)})"


def _share(estimate: Estimate) -> str:
    if np.isnan(estimate.value):
        return UNDEFINED
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"
