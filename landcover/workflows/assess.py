"""`assess`: scoring a map against reference points, polygons or a raster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.assessment.class_pairing import ClassPairing
from landcover.assessment.estimates import StratifiedSample
from landcover.assessment.map_accuracy import LEFT_OUT, MapAccuracy
from landcover.config import Config, load_config
from landcover.core.sinks import Sink
from landcover.core.summary import Result, Table
from landcover.errors import InputError, OutputError
from landcover.io.labels.reading import Labels, LabelSource, PlacedLabels
from landcover.io.labels.sources import label_files
from landcover.io.maps.background import settle_classes
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.maps.recoding import training_warnings
from landcover.io.maps.zone_tally import ZoneTally
from landcover.io.outputs import check_outputs, write_csv, write_text
from landcover.io.study_area import StudyArea
from landcover.io.zone_layer import is_zone_layer, write_zone_layer
from landcover.io.zones import ZoneSource, read_zones
from landcover.report.assessment.figures import assessment_json, assessment_table, zone_fields
from landcover.report.assessment.summary import assessment_summary, describe_left_out
from landcover.validation import designs
from landcover.validation.counting import ConfusionTally
from landcover.validation.reference import (
    RecordedSample,
    Reference,
    check_pairing,
    describe_pairing,
    pair_with_map,
    read_reference,
)

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.core.zones import Zones


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result, MapAccuracy):
    """The result of `assess`. Each of its `zones` is an `Assessment` too."""

    def _summary(self) -> Iterator[str | Table]:
        return assessment_summary(self)

    def _figures(self) -> dict[str, Any]:
        return assessment_json(self)


def assess_map(
    source: Path | ClassMap,
    reference: LabelSource,
    outputs: Sequence[Path] = (),
    config: Config | None = None,
    *,
    design: str | None = None,
    zones: ZoneSource | None = None,
    area: StudyArea | None = None,
    overwrite: bool = False,
) -> Assessment:
    """Score a map, and write each of `outputs` as a report, a table or a layer of zones.

    `design` declares how the points of a reference that records no design were drawn.
    """
    config = config or load_config()
    for output in outputs:
        if is_zone_layer(output, zones):
            continue
        if output.suffix.lower() not in (".html", ".htm", ".csv"):
            raise OutputError(
                f"Cannot tell what to write to {output}. "
                "End it in .html for a report, .csv for a table or .gpkg for a layer of zones."
            )
    parts = _expand_folders(reference)
    reference = parts[0] if len(parts) == 1 else parts
    file = reference if isinstance(reference, Path) else None
    class_map = open_map(source, area)
    districts = read_zones(zones, class_map.info.grid) if zones else None
    inputs = [*class_map.files, *(part for part in parts if isinstance(part, Path))]
    if districts:
        inputs += districts.files
    check_outputs(outputs, inputs, overwrite)

    title = str(file or "the reference")
    truth = read_reference(reference, title, class_map.info.legend, config)
    if design:
        designs.check_declared(design, truth)
    result = _assess(class_map, truth, design, districts, config)

    for output in outputs:
        result.written[str(output)] = output
        if output.suffix.lower() == ".csv":
            write_csv(output, *assessment_table(result))
        elif zones and is_zone_layer(output, zones):
            fields = {name: zone_fields(zone) for name, zone in result.zones.items()}
            write_zone_layer(output, zones, fields)
        else:
            from landcover.report.assessment.page import assessment_page

            page = assessment_page(
                result,
                map_name=Path(class_map.name).name,
                reference_name=file.name if file else None,
                area_name=area.name if area else None,
            )
            write_text(output, page)
    return result


def _expand_folders(reference: LabelSource) -> list[Any]:
    """Return each file, GeoDataFrame or array that the reference consists of."""
    parts: list[Any] = []
    for part in reference if isinstance(reference, list | tuple) else [reference]:
        parts += label_files(part) if isinstance(part, Path) else [part]
    return parts


def _assess(
    class_map: ClassMap,
    reference: Reference,
    declared: str | None,
    zones: Zones | None,
    config: Config,
) -> Assessment:
    """Pair the classes, count the agreement, and weigh it by the sample's design."""
    labels = reference.labels
    class_map, map_notes = settle_classes(class_map, config.legend, labels.legend, labels.has_codes)
    pairing = pair_with_map(reference, class_map)
    placed = labels.on(class_map.info.grid)
    if not len(placed.boxes):
        raise InputError(
            f"No label of {reference.title} falls on the map {class_map.name}. "
            f"{placed.describe_extents()}"
        )

    counts = ConfusionTally(class_map, placed, pairing, zones)
    zone_areas = ZoneTally(zones, class_map) if zones else None
    sinks: list[Sink] = [counts, zone_areas] if zone_areas else [counts]
    areas = class_map.scan("Comparing", config.workers, sinks).padded(len(pairing.classes))
    confusion = counts.total
    left_out = _count_left_out(labels, placed, counts)
    if not confusion.total:
        raise InputError(
            f"Nothing in {reference.title} is left to score. "
            f"{describe_left_out(left_out, labels.kind)} "
            "Draw points of the map's own with `landcover sample`."
        )
    check_pairing(pairing, confusion, reference.title)

    weighted = designs.WeightedSample(None, [])
    if reference.sample:
        points = _points_with_classes(reference.sample, labels, placed, pairing)
        design = reference.sample.design
        weighted = designs.recorded_strata(design, points, class_map, areas, zones, config.workers)
        weighted.warnings.extend(designs.added_points_warnings(design))
    elif declared:
        weighted = designs.WeightedSample(designs.declared_strata(declared, confusion, areas), [])

    notes, warnings = describe_pairing(pairing, class_map.info.legend)
    result = Assessment(
        classes=pairing.classes,
        map_classes=len(class_map.info.legend.classes),
        kind=labels.kind,
        confusion=confusion,
        areas=areas,
        left_out=left_out,
        design=(declared or "recorded") if weighted.sample else None,
        weighted=weighted.sample,
        notes=[*labels.notes, *map_notes, *notes],
        warnings=[*training_warnings(class_map), *labels.warnings, *warnings, *weighted.warnings],
    )
    if weighted.sample:
        result.warnings.extend(designs.design_warnings(weighted.sample, result.names, left_out))
    if zone_areas:
        return _with_zones(result, counts, zone_areas, weighted, declared)
    return result


def _count_left_out(labels: Labels, placed: PlacedLabels, counts: ConfusionTally) -> dict[str, int]:
    unlabelled = labels.skipped.get("no class", 0)
    by_reason = counts.left_out + Counter(
        unlabelled=unlabelled,
        no_geometry=sum(labels.skipped.values()) - unlabelled,
        off_grid=placed.off_grid,
    )
    return {reason: int(by_reason[reason]) for reason in LEFT_OUT}


def _points_with_classes(
    sample: RecordedSample, labels: Labels, placed: PlacedLabels, pairing: ClassPairing
) -> GeoDataFrame:
    """Return all of a sample's points with the column `class_index`, which is -1 for no class."""
    assert labels.places is not None  # a sample is points, not a raster
    labelled = labels.places.groupby("feature")["class_index"].first()
    in_reference_legend = labelled.reindex(sample.points.index, fill_value=-1)
    points = sample.points[[sample.points.geometry.name]].set_crs(placed.crs, allow_override=True)
    points["class_index"] = np.append(pairing.indices, -1)[in_reference_legend]
    return points


def _with_zones(
    whole: Assessment,
    counts: ConfusionTally,
    tally: ZoneTally,
    weighted: designs.WeightedSample,
    declared: str | None,
) -> Assessment:
    """Add an assessment of each zone to that of the whole map."""
    zones = {}
    for index, (name, areas) in enumerate(tally.areas.items()):
        confusion = counts.in_zone(index)
        areas = areas.padded(len(whole.classes))
        sample: StratifiedSample | None
        if declared and confusion.total:
            sample = designs.declared_strata(declared, confusion, areas)
        else:
            sample = weighted.in_zone(index, areas)
        zones[name] = replace(
            whole,
            zone=name,
            confusion=confusion,
            areas=areas,
            weighted=sample,
            left_out={},
            notes=[],
            warnings=[],
            written={},
        )
    warnings = [*whole.warnings, *tally.warnings]
    samples = {name: zone.weighted for name, zone in zones.items() if zone.areas.pixels.any()}
    if any(samples.values()):
        warnings += designs.zone_warnings(samples)
    return replace(whole, zones=zones, notes=[*whole.notes, *tally.zones.notes], warnings=warnings)
