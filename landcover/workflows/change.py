"""`change`: two scenes or two class maps to a change map, and what goes beside it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from landcover.changes.detection import UNCHANGED, Detector
from landcover.changes.pair import Pair, Shift, register
from landcover.changes.transitions import as_scene, in_common, tabulate, transition_map
from landcover.config import Config
from landcover.core.names import listed
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.geotiff import check_geotiff_name
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import codes_of, map_files, save_map, writing_map
from landcover.io.outputs import check_outputs, write_csv
from landcover.io.qgis import project, styles
from landcover.io.scenes.chunks import release_memory
from landcover.report.beside_map import report_path, write_report
from landcover.report.change import Change, change_page, from_to_rows
from landcover.report.previews import Picture, Previews, map_picture

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels
    from landcover.workflows.train import Training

_DATES = ("before", "after")
_ERRORS_ADD_UP = (
    "The errors of the two maps add up: wherever either is wrong, the ground may pass for changed, and that often "
    "outweighs the real change. Give the two scenes and labels instead, or measure this map with `landcover sample`."
)
_NO_MATCH = (
    "The dates have too few edges in common to tell whether they are shifted against each other. "
    "Check that they show the same ground in the same place."
)
_MUCH_CHANGE = 0.3  # of the common ground


@dataclass(frozen=True)
class Outputs:
    map: Path
    qgis: bool = False
    overwrite: bool = False

    def beside(self, ending: str) -> Path:
        return self.map.with_name(self.map.stem + ending)

    def check(self, inputs: list[Path], scenes: bool, classes: bool) -> None:
        check_geotiff_name(self.map)
        paths = [*map_files(self.map), report_path(self.map)]
        if classes:
            paths.append(self.beside(".csv"))
        if self.qgis:
            paths.append(self.beside(".qgs"))
        for date in _DATES:
            if scenes and classes:
                paths += map_files(self.beside(f"-{date}.tif"))
            if scenes and self.qgis:
                paths.append(project.dated_picture_file(self.map, date))
        check_outputs(paths, inputs, self.overwrite)


def compare_scenes(
    before: Scene, after: Scene, labels: Labels | None, outputs: Outputs, config: Config
) -> Change:
    outputs.check(
        [*before.files, *after.files, *(labels.files if labels else ())],
        scenes=True,
        classes=labels is not None,
    )
    pair, shift = register(Pair.of(before, after), correct=True)
    reflective = pair.reflective()
    detector = Detector.fit(reflective, config)
    found: dict[str, Any] = {"names": (before.name, after.name), "shift": shift}
    notes, warnings = [*pair.before.notes, *pair.after.notes], _doubts(before, after, shift)
    maps: list[ClassMap] = []
    if labels is None:
        changes, pictures = _detect(detector, reflective, outputs.map, config)
        detected = changes.scan(workers=config.workers)
        result = Change(changes.info.legend, detected, **found, written={"map": outputs.map})
    else:
        with TemporaryDirectory(prefix="landcover-") as folder:
            changes, pictures = _detect(detector, reflective, Path(folder) / "detected.tif", config)
            detected = changes.scan(workers=config.workers)
            maps, training, lost = _map_dates(pair, labels, detector, changes, outputs, config)
        result = _cross(maps[0], maps[1], pair, outputs, config, changes.info.provenance, **found)
        result = replace(result, training=training, detected_hectares=float(detected.hectares[1]))
        result.written.update({date: outputs.beside(f"-{date}.tif") for date in _DATES})
        notes, warnings = [*notes, *training.notes], [*warnings, *training.warnings, *lost]
    if detected.shares[1] > _MUCH_CHANGE:
        warnings.append(
            f"The spectra changed on {detected.shares[1]:.0%} of the ground. The dates' relation is learned from the "
            "ground that stayed the same, so some change may be missed. Check that cloud is masked."
        )
    result = replace(result, notes=list(dict.fromkeys(notes)), warnings=warnings)
    return _finish(result, pictures, maps, reflective, outputs, config)


def compare_maps(before: ClassMap, after: ClassMap, outputs: Outputs, config: Config) -> Change:
    outputs.check([*before.files, *after.files], scenes=False, classes=True)
    (before, first_notes), (after, second_notes) = (
        before.without_background(),
        after.without_background(),
    )
    pair, shift = register(Pair.of(as_scene(before), as_scene(after), nearest=True), correct=False)
    first, second, unmatched = in_common(before, after, pair)
    names = Path(before.name).name, Path(after.name).name
    result = _cross(
        first,
        second,
        pair,
        outputs,
        config,
        dict(zip(_DATES, names, strict=True)),
        names=names,
        shift=shift,
    )
    warnings = [
        _ERRORS_ADD_UP,
        *unmatched,
        *before.warnings,
        *after.warnings,
        *([] if shift else [_NO_MATCH]),
    ]
    result = replace(result, notes=[*first_notes, *second_notes], warnings=warnings)
    return _finish(result, [], [before, after], None, outputs, config, shown=[first, second])


def _doubts(before: Scene, after: Scene, shift: Shift | None) -> list[str]:
    warnings = [] if shift else [_NO_MATCH]
    if before.metadata.date and after.metadata.date and after.metadata.date < before.metadata.date:
        warnings.append(
            f"The first scene ({before.metadata.date}) is later than "
            f"the second ({after.metadata.date}): loss reads as gain."
        )
    return warnings


def _detect(
    detector: Detector, pair: Pair, path: Path, config: Config
) -> tuple[ClassMap, list[Picture]]:
    """Write the map of changed ground, and picture each date from the same reading."""
    previews = [Previews(scene) for scene in pair]
    changes = _save(
        detector.map(Pair(*(one.watched_scene for one in previews))),
        path,
        "Finding change",
        pair,
        config,
    )
    return changes, [
        one.scene_picture(f"Scene {date}") for date, one in zip(_DATES, previews, strict=True)
    ]


def _save(class_map: ClassMap, path: Path, stage: str, pair: Pair, config: Config) -> ClassMap:
    """Work a map out in small tiles, and open its file. If the dates have no ground in common, none is written."""
    release_memory()
    tiles, mapped = tiles_of(class_map.info.grid.window, config.map.tile_size), False
    with writing_map(path, class_map.info, config.workers) as write:
        done = track(stream(class_map.read, tiles, config.workers), stage, len(tiles))
        for classes, tile in zip(done, tiles, strict=True):
            write(tile, codes_of(classes, class_map.info.legend))
            mapped |= classes.max() >= 0
        if not mapped:
            raise pair.no_common_ground()
    release_memory()
    return replace(open_map(path), area=class_map.area)


def _map_dates(
    pair: Pair,
    labels: Labels,
    detector: Detector,
    detected: ClassMap,
    outputs: Outputs,
    config: Config,
) -> tuple[list[ClassMap], Training, list[str]]:
    """Train for each date and write both maps. Returns them, the first date's training, and warnings."""
    from landcover.changes.classes import first_map, second_map, train_second_date
    from landcover.workflows.train import train

    def save(class_map: ClassMap, date: str) -> ClassMap:
        return _save(class_map, outputs.beside(f"-{date}.tif"), f"Mapping {date}", pair, config)

    release_memory()
    training, after = (
        train([pair.before], labels, None, config, takes_dates=False),
        pair.reflective().after,
    )
    first = save(first_map(pair.before, training.model, detected), "before")
    classifier = train_second_date(after, labels, first, detected, training.config)
    second = save(second_map(after, classifier, detector.segmenters[1], first, detected), "after")
    lost = [
        labels.legend.names[own]
        for own in training.model.classifier.classes
        if own not in classifier.classes
    ]
    warning = f"No ground of {listed(lost)} is unchanged and clear on the second date, so no change to it can be found."
    return [first, second], training, [warning] if lost else []


def _cross(
    before: ClassMap,
    after: ClassMap,
    pair: Pair,
    outputs: Outputs,
    config: Config,
    provenance: dict[str, Any],
    **found: Any,
) -> Change:
    """Write the map of transitions and the from-to table."""
    table = tabulate(before, after, config.workers)
    if not table.hectares.any():
        raise pair.no_common_ground()
    transitions = transition_map(before, after, table, provenance)
    areas = save_map(transitions, outputs.map, "Writing the transitions", config.workers)
    header, *rows = from_to_rows(table)
    write_csv(
        outputs.beside(".csv"),
        header,
        ([name, *(round(cell, 4) for cell in cells)] for name, *cells in rows),
    )
    written = {"map": outputs.map, "table": outputs.beside(".csv")}
    return Change(transitions.info.legend, areas, from_to=table, written=written, **found)


def _finish(
    result: Change,
    scene_pictures: list[Picture],
    maps: list[ClassMap],
    scenes: Pair | None,
    outputs: Outputs,
    config: Config,
    shown: list[ClassMap] | None = None,
) -> Change:
    """Write the project, with the dates' `maps` as they are stored, and the report, with them as they are `shown`."""
    change_map = open_map(outputs.map)
    grid = change_map.info.grid
    if outputs.qgis:
        layers = [
            project.Layer(
                "Change",
                outputs.map,
                grid.crs,
                [styles.class_style(result.legend, clear=UNCHANGED.code)],
            )
        ]
        for date, one in reversed(list(zip(_DATES, maps, strict=False))):
            if one.files and one.name == str(one.files[0]):  # a map in memory has no file to show
                style = styles.class_style(one.info.legend)
                layers.append(
                    project.Layer(
                        f"Map {date}", one.files[0], one.info.grid.crs, [style], shown=not scenes
                    )
                )
        for date, scene in reversed(list(zip(_DATES, scenes or (), strict=False))):
            picture = project.dated_picture_file(outputs.map, date)
            layers.append(project.write_picture(picture, scene, config.workers, f"Scene {date}"))
        project.write_project(outputs.beside(".qgs"), outputs.map.stem, grid, layers)
        result.written["project"] = outputs.beside(".qgs")
    dates = [
        map_picture(f"Map {date}", one) for date, one in zip(_DATES, shown or maps, strict=False)
    ]
    page = change_page(
        result, outputs.map.name, grid, [map_picture("Change", change_map), *scene_pictures, *dates]
    )
    result.written["report"] = write_report(outputs.map, page)
    return result
