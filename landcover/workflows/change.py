"""`change`: from two scenes or two class maps to a change map, its table and its report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from landcover.assessment.areas import ClassAreas
from landcover.changes.detection import UNCHANGED, Detector
from landcover.changes.map_pair import pair_maps
from landcover.changes.pair import Pair, no_common_ground
from landcover.changes.registration import Shift, register
from landcover.changes.transitions import FromTo, Transition, tabulate, transition_map
from landcover.config import Config
from landcover.core.legend import Legend
from landcover.core.names import listed
from landcover.core.scene import Scene
from landcover.core.sinks import MapTile, Sink, feed
from landcover.core.summary import Result, Table
from landcover.core.tiles import tiles_of
from landcover.io.maps.background import certain_classes, settle_classes
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import map_output, save_map
from landcover.io.outputs import write_csv
from landcover.io.qgis import project, styles
from landcover.io.scenes.reading.chunks import release_memory
from landcover.report.beside_map import report_path, write_report
from landcover.report.change import balance_table, change_page, transition_table
from landcover.report.formats import command_line, number, percent
from landcover.report.previews import Picture, Previews, map_picture
from landcover.workflows.change_outputs import DATES, Outputs

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels
    from landcover.workflows.train import Training

_ERRORS_ADD_UP = (
    "The errors of the two maps add up: wherever either is wrong, the ground may pass for changed, "
    "and that often outweighs the real change. Give the two scenes and labels instead, or measure "
    "this map with `landcover sample`."
)
_SHIFT_UNKNOWN = (
    "The dates have too few edges in common to tell whether they are shifted against each other. "
    "Check that they show the same ground in the same place."
)
_MUCH_CHANGE = 0.3  # of the common ground
_TRANSITIONS_IN_SUMMARY = 5
_LEAST_SHOWN_HECTARES = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Change(Result):
    """The `changed_hectares`, the files `written`, and the `transitions` if there are classes."""

    legend: Legend  # of the change map, whose first class is the unchanged ground
    areas: ClassAreas
    names: tuple[str, str]  # of the dates
    shift: Shift | None  # None if it could not be measured
    from_to: FromTo | None = None
    training: Training | None = None  # of the first date
    detected_hectares: float | None = None  # where the spectra changed, even if the class did not

    @property
    def changed_hectares(self) -> float:
        return float(self.areas.hectares[1:].sum())

    @property
    def changed_share(self) -> float:
        """The changed part of the ground that both dates show, from 0 to 1."""
        return float(self.areas.shares[1:].sum())

    @property
    def transitions(self) -> list[Transition]:
        return self.from_to.transitions if self.from_to else []

    def describe(self) -> Iterator[str]:
        """Yield the sentences on how much changed."""
        yield (
            f"Changed: {number(self.changed_hectares, 1)} ha, {percent(self.changed_share)} of the "
            f"{number(self.areas.hectares.sum(), 1)} ha that both dates show."
        )
        same_class = (self.detected_hectares or 0) - self.changed_hectares
        if same_class >= _LEAST_SHOWN_HECTARES:
            yield (
                f"Another {number(same_class, 1)} ha changed in spectrum but kept their class, "
                "and count as unchanged."
            )
        if self.areas.unmapped_pixels:
            unmapped = number(self.areas.unmapped_hectares, 1)
            yield f"No-data: {unmapped} ha that one date or both lack."

    def _summary(self) -> Iterator[str | Table]:
        yield from self.describe()
        if self.from_to and self.transitions:
            yield transition_table(self.from_to, _TRANSITIONS_IN_SUMMARY)
            unlisted = len(self.transitions) - _TRANSITIONS_IN_SUMMARY
            if unlisted > 0:
                yield f"The report and the table have the other {unlisted:,}."
            yield balance_table(self.from_to)

    def _next_steps(self) -> Iterator[str]:
        if self.changed_hectares:
            sample = command_line("sample", self.written["map"], "-n", 500, "-o", "points.gpkg")
            yield (
                f"These areas hold the map's errors. For areas with intervals, start with: {sample}"
            )

    def _figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {
            "changed_hectares": self.changed_hectares,
            "unchanged_hectares": float(self.areas.hectares[0]),
            "unmapped_hectares": self.areas.unmapped_hectares,
        }
        if self.from_to:
            figures["transitions"] = [transition.to_json() for transition in self.transitions]
        figures["shift_pixels"] = self.shift.pixels if self.shift else None
        figures["files"] = self._files()
        return figures


def compare_scenes(
    before: Scene, after: Scene, labels: Labels | None, outputs: Outputs, config: Config
) -> Change:
    """Map where two scenes differ. With `labels` for the first, also map from what to what."""
    inputs = [*before.files, *after.files, *(labels.files if labels else ())]
    with outputs.staging(inputs, has_scenes=True, has_classes=labels is not None) as staged:
        pair, shift = register(before, after)
        reflective = pair.reflective()
        detector = Detector.fit(reflective, config)
        detected_file = staged.map if labels is None else staged.date_map("detected")
        detected, pictures = _detect(detector, reflective, detected_file, config)
        detected_areas = detected.scan(workers=config.workers)
        result = Change(
            detected.info.legend,
            detected_areas,
            names=(before.name, after.name),
            shift=shift,
            notes=list(dict.fromkeys([*pair.before.notes, *pair.after.notes])),
            warnings=_scene_warnings(before, after, shift, detected_areas),
            written={"map": outputs.map},
        )
        date_maps: list[ClassMap] = []
        if labels is not None:
            date_maps, training, warnings = _map_dates(
                pair, labels, detector, detected, staged, config
            )
            from_to, legend, areas = _write_transitions(
                date_maps, result.names, detected.info.provenance, staged, config
            )
            date_files = {date: outputs.date_map(date) for date in DATES}
            result = replace(
                result,
                legend=legend,
                areas=areas,
                from_to=from_to,
                training=training,
                detected_hectares=result.changed_hectares,
                notes=list(dict.fromkeys([*result.notes, *training.notes])),
                warnings=[*result.warnings, *training.warnings, *warnings],
                written=result.written | {"table": outputs.table} | date_files,
            )
        if outputs.qgis:
            layers = _scene_layers(reflective, date_maps, staged, config)
            _write_project(result, layers, staged, outputs)
        _write_report(result, pictures, date_maps, staged, outputs)
    return result


def compare_maps(before: ClassMap, after: ClassMap, outputs: Outputs, config: Config) -> Change:
    """Cross-tabulate two class maps, and map the transitions between them."""
    inputs = [*before.files, *after.files]
    with outputs.staging(inputs, has_scenes=False, has_classes=True) as staged:
        # A 0 that is plainly a class on one date is a class on the other too.
        earlier, earlier_notes = settle_classes(before, config.legend, certain_classes(after))
        later, later_notes = settle_classes(after, config.legend, certain_classes(before))
        pair = pair_maps(earlier, later)
        names = (Path(before.name).name, Path(after.name).name)
        provenance = dict(zip(DATES, names, strict=True))
        date_maps = [pair.before, pair.after]
        from_to, legend, areas = _write_transitions(date_maps, names, provenance, staged, config)
        warnings = [_ERRORS_ADD_UP, *pair.warnings, *before.warnings, *after.warnings]
        if pair.shift is None:
            warnings.append(_SHIFT_UNKNOWN)
        result = Change(
            legend,
            areas,
            names,
            pair.shift,
            from_to,
            notes=[*earlier_notes, *later_notes],
            warnings=warnings,
            written={"map": outputs.map, "table": outputs.table},
        )
        if outputs.qgis:
            _write_project(result, _map_layers([earlier, later], shown=True), staged, outputs)
        _write_report(result, [], date_maps, staged, outputs)
    return result


def _scene_warnings(
    before: Scene, after: Scene, shift: Shift | None, detected: ClassAreas
) -> list[str]:
    warnings = []
    if shift is None:
        warnings.append(_SHIFT_UNKNOWN)
    first_date = before.metadata.date
    second_date = after.metadata.date
    if first_date and second_date and second_date < first_date:
        warnings.append(
            f"The first scene ({first_date}) is later than the second ({second_date}): "
            "loss reads as gain."
        )
    if detected.shares[1] > _MUCH_CHANGE:
        warnings.append(
            f"The spectra changed on {detected.shares[1]:.0%} of the ground. How the dates relate "
            "is learned from the ground that stayed the same, so some change may be missed. "
            "Check that cloud is masked."
        )
    return warnings


def _detect(
    detector: Detector, pair: Pair, path: Path, config: Config
) -> tuple[ClassMap, list[Picture]]:
    """Write the map of changed ground, and picture each date from the same reading."""
    before = Previews(pair.before)
    after = Previews(pair.after)
    watched = replace(pair, before=before.watched_scene, after=after.watched_scene)
    detected = _save(detector.map(watched), path, "Finding change", pair, config)
    return detected, [before.scene_picture("Scene before"), after.scene_picture("Scene after")]


class _CoverageCheck(Sink):
    """Notices whether any pixel has a class."""

    any_mapped = False

    def prepare(self, tile: MapTile) -> bool:
        return bool(tile.classes.max() >= 0)

    def add(self, is_mapped: bool) -> None:
        self.any_mapped |= is_mapped


def _save(class_map: ClassMap, path: Path, stage: str, pair: Pair, config: Config) -> ClassMap:
    """Work a map out in the small tiles that scenes are read in, write it, and open the file."""
    release_memory()
    windows = tiles_of(class_map.info.grid.window, config.map.tile_size)
    coverage = _CoverageCheck()
    with map_output(path, class_map.info, config.workers) as output:
        feed([output, coverage], class_map.read_tile, windows, config.workers, stage)
        if not coverage.any_mapped:
            raise no_common_ground(pair.before.name, pair.after.name, class_map.area is not None)
    release_memory()
    return replace(open_map(path), area=class_map.area)


def _map_dates(
    pair: Pair,
    labels: Labels,
    detector: Detector,
    detected: ClassMap,
    staged: Outputs,
    config: Config,
) -> tuple[list[ClassMap], Training, list[str]]:
    """Train for each date and write both maps. Return them, the first training, and warnings."""
    from landcover.changes.classes import first_map, second_map, train_second_date
    from landcover.workflows.train import train

    release_memory()
    training = train([pair.before], labels, None, config, takes_dates=False)
    first = first_map(pair.before, training.model, detected)
    first = _save(first, staged.date_map("before"), "Mapping before", pair, config)

    after = pair.reflective().after
    classifier = train_second_date(after, labels, first, detected, training.config)
    second = second_map(after, classifier, detector.after_segmenter, first, detected)
    second = _save(second, staged.date_map("after"), "Mapping after", pair, config)

    unlearned = [
        labels.legend.names[index]
        for index in training.model.classifier.classes
        if index not in classifier.classes
    ]
    warnings = []
    if unlearned:
        warnings.append(
            f"No ground of {listed(unlearned)} is unchanged and clear on the second date, "
            "so no change to it can be found."
        )
    return [first, second], training, warnings


def _write_transitions(
    date_maps: Sequence[ClassMap],
    names: tuple[str, str],
    provenance: dict[str, Any],
    staged: Outputs,
    config: Config,
) -> tuple[FromTo, Legend, ClassAreas]:
    """Write the from-to table and the change map. Return the table, the legend and the areas."""
    before, after = date_maps
    from_to = tabulate(before, after, config.workers)
    if not from_to.hectares.any():
        raise no_common_ground(*names, has_area=before.area is not None)
    change_map = transition_map(before, after, from_to, provenance)
    areas = save_map(change_map, staged.map, "Writing the transitions", config.workers)
    header, rows = from_to.with_totals()
    rounded = [[name, *(round(cell, 4) for cell in cells)] for name, cells in rows]
    write_csv(staged.table, header, rounded)
    return from_to, change_map.info.legend, areas


def _map_layers(date_maps: Sequence[ClassMap], shown: bool) -> list[project.Layer]:
    """Return a QGIS layer for each date's map, with the later one on top."""
    layers: list[project.Layer] = []
    for date, class_map in zip(DATES, date_maps, strict=False):
        is_file = class_map.files and class_map.name == str(class_map.files[0])
        if is_file:  # and not an array
            style = styles.class_style(class_map.info.legend)
            crs = class_map.info.grid.crs
            layers.insert(
                0, project.Layer(f"Map {date}", class_map.files[0], crs, [style], shown=shown)
            )
    return layers


def _scene_layers(
    pair: Pair, date_maps: Sequence[ClassMap], staged: Outputs, config: Config
) -> list[project.Layer]:
    """Write a picture of each scene. Return their layers, below those of the dates' maps."""
    layers = _map_layers(date_maps, shown=False)
    for date, scene in (("after", pair.after), ("before", pair.before)):
        path = staged.scene_picture(date)
        layers.append(project.write_picture(path, scene, config.workers, f"Scene {date}"))
    return layers


def _write_project(
    result: Change, layers: list[project.Layer], staged: Outputs, outputs: Outputs
) -> None:
    """Write the QGIS project, with the change map above the other `layers`."""
    grid = open_map(staged.map).info.grid
    style = styles.class_style(result.legend, clear=UNCHANGED.code)
    final_layers = []
    for layer in [project.Layer("Change", staged.map, grid.crs, [style]), *layers]:
        if layer.path.parent == staged.map.parent:
            layer = replace(layer, path=outputs.map.with_name(layer.path.name))
        final_layers.append(layer)
    project.write_project(
        staged.project, outputs.map.stem, grid, final_layers, folder=outputs.map.parent
    )
    result.written["project"] = outputs.project


def _write_report(
    result: Change,
    scene_pictures: list[Picture],
    date_maps: Sequence[ClassMap],
    staged: Outputs,
    outputs: Outputs,
) -> None:
    change_map = open_map(staged.map)
    date_pictures = [
        map_picture(f"Map {date}", class_map)
        for date, class_map in zip(DATES, date_maps, strict=False)
    ]
    page = change_page(
        result,
        outputs.map.name,
        change_map.info,
        change_picture=map_picture("Change", change_map),
        scene_pictures=scene_pictures,
        date_pictures=date_pictures,
        from_to=result.from_to,
    )
    write_report(staged.map, page)
    result.written["report"] = report_path(outputs.map)
