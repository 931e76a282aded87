"""`assess`: scoring a map against reference points, polygons or a raster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.assessment.class_pairing import ClassPairing, follow_merges, is_named, pair_classes
from landcover.assessment.confusion import Confusion
from landcover.assessment.map_accuracy import LEFT_OUT, MapAccuracy
from landcover.config import Config, load_config
from landcover.core.grid import Window
from landcover.core.legend import MAX_MAP_CLASSES, Legend
from landcover.core.names import column_key, find_name, listed, name_key
from landcover.core.places import trained_mask
from landcover.core.sinks import MapTile, Sink
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError, InputError, Option, OutputError
from landcover.io.labels.reading import Labels, LabelSource, PlacedLabels, is_raster, read_labels
from landcover.io.labels.sample_points import CLASS_FIELD, ZONE_FIELD, Design, read_design
from landcover.io.labels.sources import label_files
from landcover.io.maps.background import settle_classes
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.maps.recoding import former_classes, training_warnings
from landcover.io.outputs import check_outputs, write_csv, write_text
from landcover.io.study_area import StudyArea
from landcover.io.zones import ZoneSource, ZoneTally, read_zones
from landcover.report.assessment.figures import assessment_json, assessment_table
from landcover.report.assessment.summary import assessment_summary, describe_left_out
from landcover.workflows import designs

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.core.zones import Zones

_FAR_BETTER = 0.2  # in overall accuracy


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
    """Score a map, and write each of `outputs` as a report or a table. `design` declares how points were drawn."""
    config = config or load_config()
    reference = Path(reference) if isinstance(reference, str) else reference
    given = reference if isinstance(reference, list | tuple) else [reference]
    given = [
        one for item in given for one in (label_files(item) if isinstance(item, Path) else [item])
    ]
    reference = given[0] if len(given) == 1 else given
    file = reference if isinstance(reference, Path) else None
    for output in outputs:
        if output.suffix.lower() not in (".html", ".htm", ".csv"):
            raise OutputError(
                f"Cannot tell what to write to {output}. End it in .html for a report or .csv for a table."
            )
    class_map = open_map(source, area)
    districts = read_zones(zones, class_map.info.grid) if zones else None
    inputs = [*class_map.files, *(districts.files if districts else ())]
    check_outputs(
        outputs, [*inputs, *(item for item in given if isinstance(item, Path))], overwrite
    )
    result = _assess(class_map, reference, str(file or "the reference"), design, districts, config)
    for output in outputs:
        result.written[str(output)] = output
        if output.suffix.lower() == ".csv":
            write_csv(output, *assessment_table(result))
        else:
            from landcover.report.assessment.page import assessment_page

            names = (
                Path(class_map.name).name,
                file.name if file else None,
                area.name if area else None,
            )
            write_text(output, assessment_page(result, *names))
    return result


def _assess(
    class_map: ClassMap,
    reference: LabelSource,
    title: str,
    declared: str | None,
    zones: Zones | None,
    config: Config,
) -> Assessment:
    labels, features, recorded = _read_reference(reference, title, class_map, config)
    if declared:
        _check_declared(declared, labels, recorded, title)
    class_map, background = settle_classes(
        class_map, config.legend, labels.legend, labels.has_codes
    )
    pairing, notes, warnings = _match(class_map, labels, title)
    placed = labels.on(class_map.info.grid)
    if not len(placed.boxes):
        raise InputError(
            f"No label of {title} falls on the map {class_map.name}. {placed.describe_extents()}"
        )
    tally = ZoneTally(zones, class_map) if zones else None
    by_zone, areas, left_out = _count(class_map, placed, pairing, tally, config.workers)
    confusion = Confusion(by_zone.sum(axis=0))
    unlabelled = labels.skipped.get("no class", 0)
    left_out.update(
        unlabelled=unlabelled,
        no_geometry=sum(labels.skipped.values()) - unlabelled,
        off_grid=placed.off_grid,
    )
    if not confusion.total:
        raise InputError(
            f"Nothing in {title} is left to score. {describe_left_out(left_out, labels.kind)} "
            "Draw points of the map's own with `landcover sample`."
        )

    _check_pairing(pairing, confusion, title)

    by_design = designs.WeightedSample(None, [])
    weighted = None
    if recorded and features is not None and labels.places is not None:
        classes = (
            labels.places.groupby("feature")["class_index"]
            .first()
            .reindex(features.index, fill_value=-1)
        )
        points = features[[features.geometry.name]].set_crs(placed.crs, allow_override=True)
        points["class_index"] = np.append(pairing.indices, -1)[classes]
        by_design = designs.recorded_strata(
            recorded, points, class_map, areas, zones, config.workers
        )
        weighted = by_design.sample
        warnings += [*by_design.warnings, *designs.added_points_warnings(recorded)]
    elif declared:
        weighted = designs.declared_strata(declared, confusion, areas)
    if weighted:
        warnings += designs.design_warnings(weighted, [land.name for land in pairing.classes])
        if unlabelled or left_out["trained"]:
            warnings.append(
                "The area-weighted figures take the points that are unlabelled or were trained on to be like the "
                "others of their stratum. If those were the hard ones, the map looks better than it is."
            )
    whole = Assessment(
        classes=pairing.classes,
        map_classes=len(class_map.info.legend.classes),
        kind=labels.kind,
        confusion=confusion,
        areas=areas,
        left_out={reason: int(left_out[reason]) for reason in LEFT_OUT},
        design=(declared or "recorded") if weighted else None,
        weighted=weighted,
        notes=[*labels.notes, *background, *notes],
        warnings=[*training_warnings(class_map), *labels.warnings, *warnings],
    )
    if tally is None:
        return whole
    parts = {}
    for index, (name, zone_areas) in enumerate(tally.areas.items()):
        counts, padded = Confusion(by_zone[index]), zone_areas.padded(len(whole.classes))
        sample = (
            designs.declared_strata(declared, counts, padded)
            if declared and counts.total
            else by_design.in_zone(index, padded)
        )
        own = {
            "confusion": counts,
            "areas": padded,
            "weighted": sample,
            "left_out": {},
            "notes": [],
            "warnings": [],
        }
        parts[name] = replace(whole, zone=name, written={}, **own)  # type: ignore[arg-type]
    samples = {name: part.weighted for name, part in parts.items() if part.areas.pixels.any()}
    whole.notes.extend(tally.zones.notes)
    whole.warnings.extend(
        tally.warnings + (designs.zone_warnings(samples) if any(samples.values()) else [])
    )
    return replace(whole, zones=parts)


def _read_reference(
    reference: LabelSource, title: str, class_map: ClassMap, config: Config
) -> tuple[Labels, GeoDataFrame | None, Design | None]:
    """The labels, and for a sample its design with all of its points, labelled or not."""
    settings, features, design = config.labels, None, None
    if isinstance(reference, Sequence):
        labels = read_labels(
            reference, settings, config.legend, min_classes=1, max_classes=MAX_MAP_CLASSES
        )
        if sampled := [
            one.source.name
            for one in labels.layers
            if read_design(one.source.features, one.source.name)
        ]:
            raise InputError(
                f"{sampled[0]} is a sample with a design of its own. Assess against it alone."
            )
        return labels, None, None
    if not isinstance(reference, Path | ClassMap):
        features = reference = (
            reference if reference.index.is_unique else reference.reset_index(drop=True)
        )
    elif (
        isinstance(reference, Path)
        and not is_raster(reference)
        and name_key(settings.field) != "folder"
    ):
        from landcover.io.vectors import read_vector

        features = read_vector(reference, settings.layer)
    if features is not None and (design := read_design(features, title)) and not settings.field:
        field = find_name(CLASS_FIELD, features.columns)
        if field and features[field].notna().any():
            settings = settings.model_copy(update={"field": field})
        elif field and ZONE_FIELD in features:  # which would be taken for the classes
            raise InputError(
                f"The field {field!r} of {title} is empty. Fill it in, or name another with {Option('field')}."
            )
    return (
        read_labels(
            reference,
            settings,
            config.legend,
            min_classes=1,
            max_classes=MAX_MAP_CLASSES,
            against=class_map.info.legend,
        ),
        features,
        design,
    )


def _check_declared(declared: str, labels: Labels, recorded: Design | None, title: str) -> None:
    if declared not in designs.DECLARED_DESIGNS:
        raise ConfigError(
            f"There is no design {declared!r}. Choose from {listed(designs.DECLARED_DESIGNS)}."
        )
    if recorded:
        raise InputError(f"{title} records its own design. Leave out {Option('design')}.")
    if labels.kind != "points":
        raise InputError(
            f"Only points drawn at random have a design, and {title} is not points. Leave out {Option('design')}."
        )


def _match(
    class_map: ClassMap, labels: Labels, title: str
) -> tuple[ClassPairing, list[str], list[str]]:
    """The classes in common, with notes and warnings on how they were found."""
    legend = class_map.info.legend
    former = former_classes(class_map.info)
    # Where a name or code is both former and present, the later one, which is the present one, counts.
    known = Legend((*former, *legend.classes))
    pairing = follow_merges(
        pair_classes(known, labels.legend, labels.has_codes, column_key), former
    )
    lacking = [land.name for land in pairing.classes[len(legend.classes) :]]
    if len(lacking) == len(labels.legend.classes):
        raise InputError(
            f"No class of {title} ({listed(lacking)}) has the name or code of a class of the map "
            f"({listed(legend.names)}). Choose another {Option('field')}, "
            "or give the classes their codes in a config's legend."
        )
    notes: list[str] = []
    warnings = []
    if lacking:
        warnings.append(
            f"The map has no class {listed(lacking)}, so all such reference counts as error."
        )
    # Where the reference names a map's bare codes, the tables show the pairing already.
    if pairs := [(theirs, ours) for theirs, ours in pairing.by_code if is_named(ours)]:
        clash = any(not theirs.name.isdecimal() for theirs, _ in pairs)
        pairs_text = ", ".join(f"{theirs.name} as {ours.name}" for theirs, ours in pairs)
        (warnings if clash else notes).append(
            f"Reference classes were matched by code, not by name: {pairs_text}."
        )
    return pairing, notes, warnings


def _check_pairing(pairing: ClassPairing, confusion: Confusion, title: str) -> None:
    """Two legends with no name in common may be translations, or may just both count from 1."""
    if not any(is_named(ours) and not theirs.name.isdecimal() for theirs, ours in pairing.by_code):
        return
    from scipy.optimize import linear_sum_assignment

    best = (
        confusion.counts[linear_sum_assignment(confusion.counts, maximize=True)].sum()
        / confusion.total
    )
    if best > confusion.overall_accuracy + _FAR_BETTER:
        raise InputError(
            f"{title} shares no class name with the map, and its codes seem to mean other classes: by code they agree "
            f"on {confusion.overall_accuracy:.0%}, and paired otherwise on {best:.0%}. Give its classes the map's "
            f"names ({listed([ours.name for _, ours in pairing.by_code])})."
        )


def _count(
    class_map: ClassMap,
    placed: PlacedLabels,
    pairing: ClassPairing,
    tally: ZoneTally | None,
    workers: int | None,
) -> tuple[np.ndarray, ClassAreas, Counter[str]]:
    """One pass over the map: each zone's confusion matrix, the mapped areas, and the reference pixels left out."""
    grid, n_classes = class_map.info.grid, len(pairing.classes)
    counts = np.zeros((len(tally.zones.names) if tally else 1, n_classes, n_classes), np.int64)
    left_out = Counter[str]()

    def count_tile(tile: Window, classes: np.ndarray) -> Callable[[], None]:
        found = placed.pixels(tile)
        cells = (found.rows - tile.top) * tile.shape[1] + (found.cols - tile.left)
        mapped = classes.take(cells)
        trained = trained_mask(class_map.info.trained if len(cells) else (), grid[tile]).take(
            cells
        ) & (mapped >= 0)
        usable = (mapped >= 0) & ~trained
        outside = int((~class_map.inside(tile).take(cells)).sum()) if len(cells) else 0
        reasons = {
            "outside_area": outside,
            "no_data": int((mapped < 0).sum()) - outside,
            "trained": int(trained.sum()),
            "contested": found.contested,
        }
        present, local, add_areas = np.zeros(1, np.intp), 0, None
        if tally:
            burnt = tally.zones.burn(tile)
            present, local = burnt.present, burnt.local.take(cells[usable])
            add_areas = tally.count(tile, classes, burnt)
        shape = len(present), n_classes, n_classes
        pairs = np.ravel_multi_index(
            (local, mapped[usable], pairing.indices[found.classes[usable]]), shape
        )
        matrices = np.bincount(pairs, minlength=np.prod(shape)).reshape(shape)

        def add() -> None:
            counts[present] += matrices
            left_out.update(reasons)
            if add_areas:
                add_areas()

        return add

    class Comparison(Sink):
        def prepare(self, tile: MapTile) -> Callable[[], None]:
            return count_tile(tile.window, tile.classes)

        def add(self, add_counts: Callable[[], None]) -> None:
            add_counts()

    areas = class_map.scan("Comparing", workers, [Comparison()])
    return counts, areas.padded(n_classes), left_out
