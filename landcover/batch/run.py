"""One whole run of `batch`: check the paths, see what is left to do, classify it, and sum up."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rasterio.crs import CRS

from landcover.assessment.areas import ClassAreas
from landcover.batch import dispatch
from landcover.batch.folder import (
    Folder,
    LedgerEntry,
    check_paths,
    digest,
    is_area_table,
    keeping_style,
    mark,
    move_map,
    note_mosaic,
    place_of,
    read_contents,
    read_ledger,
    read_mark,
    remove_map,
    update_ledger,
)
from landcover.batch.pool import Pool, open_pool
from landcover.batch.results import BatchResult, InputResult, area_rows, write_areas
from landcover.batch.work import Header, Job, Paths, TaskRunner
from landcover.config import Config
from landcover.core.grid import Grid
from landcover.core.names import counted, listed, name_key
from landcover.core.progress import Timings
from landcover.core.tiles import tiles_of
from landcover.errors import (
    ConfigError,
    InputError,
    LandcoverError,
    Message,
    ModelError,
    Option,
    OutputError,
)
from landcover.io.input_files import files_behind
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.geotiff import check_geotiff_name
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import map_files, save_map
from landcover.io.model_file import fingerprint, load_model
from landcover.io.outputs import claim, numbered_spare, one_run, protect_inputs
from landcover.io.scenes.discovery.files import Location, absolute
from landcover.io.scenes.discovery.finding import FoundScene, find_scenes
from landcover.io.scenes.supplements import Supplement, Supplements
from landcover.io.scenes.user_mask import SceneLabel
from landcover.io.study_area import StudyArea, outline_digest
from landcover.mapping.halo import margin_read
from landcover.mapping.mosaic import Part, mosaic_grid, mosaic_of, parse_crs
from landcover.mapping.summary import absent_classes
from landcover.model import Model
from landcover.version import VERSION


@one_run()
def run_batch(
    inputs: Path | str | Sequence[Location | str],
    model: Model | Path,
    folder: Path,
    config: Config,
    *,
    mosaic: Path | None = None,
    crs: str | CRS | None = None,
    scheduler: str | None = None,
    area: StudyArea | None = None,
    supplements: Supplements | None = None,
    overwrite: bool = False,
) -> BatchResult:
    """Write `folder/NAME.tif` for each scene among `inputs`, which are files, folders, patterns, addresses or items.

    Maps that are up to date are kept, unless `overwrite`. A bad input raises nothing: it is listed as failed.
    """
    if crs and not mosaic:
        raise ConfigError(
            f"{Option('crs')} is the CRS of the mosaic; the maps keep their inputs' grids. "
            f"Add {Option('mosaic', 'MAP.tif')}."
        )
    target, timings = parse_crs(crs) if crs else None, Timings()
    given = [inputs] if isinstance(inputs, Path | str) else inputs
    scenes = _by_name(
        find_scenes([Path(one) if isinstance(one, str) else one for one in given], folder)
    )
    out, others = Folder(folder), [path for path in (model, area) if isinstance(path, Path)]
    labels = (SceneLabel.of_input(scene, config.scene) for scene in scenes.values())
    supplements = (supplements or Supplements()).for_run(labels)
    added = list(supplements.each(config.scene))
    others += [path for one in added for path in one.files]
    outputs = _check_outputs(out, scenes, mosaic, others, overwrite)
    model = load_model(model) if isinstance(model, Path) else model
    area = area.absolute() if isinstance(area, Path) else area
    runner = TaskRunner(
        model, config, Folder(folder.absolute()), area, supplements.absolute(), overwrite
    )
    recipe = _recipe(runner, added)
    with timings.stage("maps"), open_pool(runner, scheduler, config.workers) as pool:
        try:
            outcomes, jobs, grids = _make_maps(pool, runner, scenes, recipe, outputs)
        finally:
            runner.stopped.set()
    mapped = {name: outcome.areas for name, outcome in outcomes.items() if outcome.areas}
    news = {
        name: LedgerEntry(
            key=jobs[name].key,
            place=jobs[name].origin["place"],
            rows=list(area_rows(model.legend, areas)),
        )
        for name, areas in mapped.items()
    }
    marks = update_ledger(out, news)
    areas, files = (
        sum(mapped.values(), ClassAreas.empty(len(model.legend.classes))),
        {"areas": out.areas},
    )
    warnings, mosaic_error = (
        [*_grouped(outcomes, "warnings"), *_other_models(out, marks, model)],
        None,
    )
    if mosaic:
        parts = {
            name: Part(out.map(name), out.confidence(name), grids[name]) for name in sorted(mapped)
        }
        try:
            with timings.stage("mosaic"):
                areas = _join(
                    parts,
                    {name: jobs[name].key for name in parts},
                    mosaic,
                    target,
                    runner,
                    warnings,
                )
            files |= {"mosaic": mosaic, "mosaic_areas": _areas_of(mosaic)}
        except LandcoverError as error:
            mosaic_error = error.message
    else:
        warnings += _retire_mosaics(out, {name: jobs[name].key for name in mapped})
    return BatchResult(
        legend=model.legend,
        outcomes={str(scenes[name].shown): outcome for name, outcome in outcomes.items()},
        maps={str(scenes[name].shown): out.map(name) for name in mapped},
        areas=areas,
        written=files,
        mosaic_error=mosaic_error,
        notes=_grouped(outcomes, "notes"),
        warnings=warnings + (absent_classes(model, areas) if mapped else []),
        timings=timings,
    )


def _by_name(scenes: Sequence[FoundScene]) -> dict[str, FoundScene]:
    seen: dict[str, FoundScene] = {}
    for scene in scenes:
        # Windows and macOS do not tell names apart by letter case.
        if (first := seen.setdefault(name_key(scene.name), scene)) is not scene:
            raise InputError(
                f"{first.shown} and {scene.shown} would both be mapped to {scene.name}.tif. "
                "Rename one, leave one out, or run them into separate folders."
            )
    return {scene.name: scene for scene in scenes}


def _areas_of(mosaic: Path) -> Path:
    return mosaic.with_name(f"{mosaic.stem}-areas.csv")


def _is_mosaic_of(folder: Folder, names: Collection[str], path: Path) -> bool:
    """Whether `path` was joined from maps of these names in this folder, though the folder may have moved since."""
    found = read_mark(path)
    if found.get("format") == 1:
        has_maps = any(folder.map(name).exists() for name in names)
        return has_maps and found.get("mosaic_of") == folder.path.resolve().name
    shared = {name: key for name, key in found.get("parts", {}).items() if name in names}
    if shared and found["folder"] == place_of([folder.path]):
        return True
    return any(read_mark(folder.map(name)).get("key") == key for name, key in shared.items())


def _check_outputs(
    folder: Folder,
    scenes: dict[str, FoundScene],
    mosaic: Path | None,
    others: list[Path],
    overwrite: bool,
) -> list[Path]:
    """Claim the outputs, refuse those that would harm a file or each other, and return all, sidecars included."""
    outputs: dict[Path, Callable[[Path], bool]] = dict.fromkeys(
        map(folder.map, scenes), lambda p: "key" in read_mark(p)
    )
    if mosaic:
        check_geotiff_name(mosaic)
        if mosaic.parent.resolve() == folder.path.resolve() and name_key(mosaic.stem) in map(
            name_key, scenes
        ):
            raise OutputError(
                f"The mosaic {mosaic} has the name of an input's map. Give it a name of its own."
            )
        outputs[mosaic] = lambda path: _is_mosaic_of(folder, scenes, path)
    tables = dict.fromkeys([folder.areas, *([_areas_of(mosaic)] if mosaic else [])], is_area_table)
    written = [*tables, *(file for path in outputs for file in map_files(path))]
    # The folder's table is shared with runs on other inputs, and is claimed only while it is written.
    claim([*(path for path in written if path != folder.areas), *map(folder.confidence, scenes)])
    on_disk = [path for scene in scenes.values() for path in scene.paths if isinstance(path, Path)]
    check_paths(outputs | tables, [*others, *on_disk], overwrite)
    return written


def _recipe(runner: TaskRunner, supplements: Sequence[Supplement]) -> str:
    """A digest of all that the maps depend on, except their inputs."""
    if (model := fingerprint(runner.model)) is None:
        raise ModelError(
            "Only a model that can be saved can run in a batch. Train one with the default SVM."
        )
    outline = outline_digest(runner.area) if runner.area else []
    config, stamps = runner.config, [(one.role, _stamp(one)) for one in supplements]
    settings = config.scene.model_dump(), config.map.fill_gaps, config.map.accept_unfamiliar
    if runner.model.missing_sites:  # such maps lack the kriging, and are made again with it
        model += " without its side file"
    return digest(VERSION, model, *settings, outline, *stamps)


def _stamp(supplement: Supplement) -> str:
    """Changes when a supplement does. An array in memory is known by its pixels."""
    if (array := supplement.array) is None:
        return read_contents(
            {*supplement.files, *files_behind(supplement.files)}, supplement.places
        ).stamp
    contents = hashlib.sha256()
    for pixels in map(array.read, tiles_of(array.grid.window)):
        contents.update(pixels.values.tobytes() + pixels.status.tobytes())
    return digest(array.grid.to_json(), array.bands, contents.hexdigest())


def _make_maps(
    pool: Pool, runner: TaskRunner, scenes: dict[str, FoundScene], recipe: str, outputs: list[Path]
) -> tuple[dict[str, InputResult], dict[str, Job], dict[str, Grid]]:
    """Each input's outcome, and the jobs and grids of the maps."""
    model, config, folder = runner.model, runner.config, runner.folder
    inputs = {name: absolute(scene.paths) for name, scene in scenes.items()}
    surveyed = dispatch.survey(pool, inputs)
    headers = {name: found for name, found in surveyed.items() if isinstance(found, Header)}
    outcomes = {name: found for name, found in surveyed.items() if isinstance(found, InputResult)}
    # Only now is it known which files lie behind a product or a VRT.
    protect_inputs(outputs, (file for header in headers.values() for file in header.files))
    missed = {
        name: header.crop for name, header in headers.items() if isinstance(header.crop, InputError)
    }
    if missed and len(missed) == len(headers):
        raise next(iter(missed.values()))
    outcomes |= dict.fromkeys(missed, InputResult("empty", "It lies outside the study area."))
    reach = margin_read(model, config.map.fill_gaps)
    jobs = dispatch.plan(inputs, headers, recipe, reach)
    spared: set[str] = set()
    if not runner.overwrite:
        spared = _maps_of_other_inputs(pool, folder, inputs, jobs, outcomes)
        outcomes |= dispatch.recount(pool, [job for job in jobs if folder.holds(job.name, job.key)])
    # All outdated maps go first, so that even a run that is stopped leaves no mix of old and new.
    for name in scenes:
        if name not in spared and (name not in outcomes or outcomes[name].state != "skipped"):
            try:
                folder.set_aside(name)
            except OutputError as error:
                outcomes[name] = InputResult.failure(error)
    if left := [job for job in jobs if job.name not in outcomes]:
        outcomes |= dispatch.classify_jobs(pool, left, folder, config)
    grids = {job.name: headers[job.name].grid[job.crop] for job in jobs}
    return {name: outcomes[name] for name in scenes}, {job.name: job for job in jobs}, grids


def _maps_of_other_inputs(
    pool: Pool,
    folder: Folder,
    inputs: dict[str, Paths],
    jobs: list[Job],
    outcomes: dict[str, InputResult],
) -> set[str]:
    """The names whose maps are not known to be of these inputs. Refuses the run if it would replace one."""
    ledger, marks = read_ledger(folder), {name: read_mark(folder.map(name)) for name in inputs}
    doubtful = set()
    for name, found in marks.items():
        entry = ledger.get(name, {})
        last_seen = (
            entry.get("place") if entry.get("key") == found.get("key") else found.get("place")
        )
        if found and last_seen != place_of(inputs[name]):
            doubtful.add(name)
    doubtful -= {job.name for job in jobs if marks[job.name].get("input") == job.origin["input"]}
    unmarked = [job for job in jobs if marks[job.name].get("format") == 1]
    for name, verdict in dispatch.reproduce(pool, unmarked).items():
        if isinstance(verdict, Exception):
            outcomes[name] = InputResult.failure(verdict)
        elif verdict:
            doubtful.remove(name)
    if at_stake := [job for job in jobs if job.name in doubtful and job.name not in outcomes]:
        first = at_stake[0]
        source = (
            "another input, model or area" if first in unmarked else "another input of that name"
        )
        more = (
            f", and the same holds for {counted(len(at_stake) - 1, 'more map')}"
            if len(at_stake) > 1
            else ""
        )
        raise OutputError(
            f"{folder.map(first.name)} is not this run's map of {first.paths[0]}: it was made from {source}{more}. "
            f"Choose another output folder, or pass {Option('overwrite', True)} to replace them."
        )
    return doubtful


def _join(
    parts: dict[str, Part],
    keys: dict[str, str],
    path: Path,
    crs: CRS | None,
    runner: TaskRunner,
    warnings: list[str],
) -> ClassAreas:
    """Write the mosaic and its areas, adding to `warnings`. If that fails, no earlier mosaic is left to mislead."""
    placed = [part for part in parts.values() if part.grid.crs]
    if (placed or crs) and (lost := [name for name, part in parts.items() if not part.grid.crs]):
        warnings.append(f"The mosaic leaves out {listed(lost)}, for lack of a CRS.")
    chosen = placed if placed or crs else list(parts.values())
    try:
        if not chosen:
            raise InputError(
                "There is no map to make a mosaic of. See the reasons given for the inputs."
            )
        first = open_map(chosen[0].map).info
        provenance = (
            first.provenance
            | {"scene": path.stem}
            | mark(folder=place_of([runner.folder.path]), parts=keys)
        )
        grid = mosaic_grid([part.grid for part in chosen], crs)
        info = MapInfo(grid, first.legend, runner.model.trained, provenance)
        with keeping_style(path, not runner.overwrite):
            areas = save_map(
                mosaic_of(chosen, info), path, "Joining the mosaic", runner.config.workers
            )
    except LandcoverError:
        if read_mark(path).get("folder") == place_of([runner.folder.path]):
            with suppress(OSError):
                remove_map(path)
                _areas_of(path).unlink()
        raise
    write_areas(_areas_of(path), info.legend, [(path.stem, areas)])
    note_mosaic(runner.folder, list(parts), path)
    return ClassAreas(
        areas.pixels, areas.hectares
    )  # ground between the inputs is not counted as unmapped


def _retire_mosaics(folder: Folder, keys: dict[str, str]) -> list[str]:
    """Rename the last mosaic of these maps if one has been redone, so that it is not taken for theirs, and say so."""
    ledger, warnings = read_ledger(folder), list[str]()
    for path in {Path(ledger[name]["mosaic"]) for name in keys if "mosaic" in ledger.get(name, {})}:
        found = read_mark(path)
        redone = any(keys.get(name, key) != key for name, key in found.get("parts", {}).items())
        if redone and found["folder"] == place_of([folder.path]):
            spare = numbered_spare(path.with_stem(f"{path.stem}-outdated"))
            try:
                move_map(path, spare)
                with suppress(OSError):
                    _areas_of(path).rename(_areas_of(spare))
                warnings.append(
                    Message(
                        f"Maps of the mosaic {path} were redone, so it is now {spare.name}. "
                        f"Renew it with {Option('mosaic')}."
                    )
                )
            except OutputError as error:
                warnings.append(Message(f"The mosaic {path} is out of date. ", error.message))
    return warnings


def _grouped(outcomes: dict[str, InputResult], kind: str) -> list[str]:
    """Each note or warning once, with the inputs that it is about."""
    names = defaultdict(list)
    for name, outcome in outcomes.items():
        for text in getattr(outcome, kind):
            names[text].append(name)
    return [Message(f"{listed(about, 3)}: ", text) for text, about in names.items()]


def _other_models(folder: Folder, marks: dict[str, dict[str, Any]], model: Model) -> list[str]:
    """A warning if the folder holds maps that another model made."""
    own = fingerprint(model)
    unlike = [folder.map(name).name for name in sorted(marks) if marks[name]["model"] != own]
    warning = (
        f"{folder.path} also holds {counted(len(unlike), 'map')} made by a different model: {listed(unlike, 3)}. "
        "Add their inputs to redo them, or remove them."
    )
    return [warning] if unlike else []
