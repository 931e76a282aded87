"""One run of `batch`: check the paths, see what is left to do, classify it, and sum up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from rasterio.crs import CRS

from landcover.assessment.areas import ClassAreas
from landcover.batch import dispatch, joining
from landcover.batch.dates import areas_by_date
from landcover.batch.folder import Folder, is_batch_map
from landcover.batch.jobs import Header, Job, Paths, Plan, plan, settled_inputs
from landcover.batch.keys import Recipes
from landcover.batch.ledger import LedgerEntry, update_ledger
from landcover.batch.linking import Linked, link_inputs
from landcover.batch.marks import Mark
from landcover.batch.pool import Pool, open_threads
from landcover.batch.results import BatchResult, InputResult, area_rows, is_area_table
from landcover.batch.resuming import resume, with_finished_keys
from landcover.batch.series import BatchSeries, is_series
from landcover.batch.work import TaskRunner
from landcover.config import Config
from landcover.core.names import counted, listed, name_key
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.errors import ConfigError, InputError, LandcoverError, Message, Option, OutputError
from landcover.io.maps.geotiff import check_geotiff_name
from landcover.io.maps.writing import map_files
from landcover.io.model_file import fingerprint, load_model, model_files
from landcover.io.outputs import claim, one_run, protect_inputs, refuse_existing
from landcover.io.scenes.discovery.files import Location, absolute
from landcover.io.scenes.discovery.finding import FoundScene, find_scenes
from landcover.io.scenes.supplements import Supplements
from landcover.io.scenes.user_mask import SceneLabel
from landcover.io.study_area import StudyArea
from landcover.mapping.halo import margin_read
from landcover.mapping.mosaic import parse_crs
from landcover.mapping.summary import absent_classes
from landcover.model import Model
from landcover.series.period import ANY_TIME, Period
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
    period: Period = ANY_TIME,
    overwrite: bool = False,
) -> BatchResult:
    """Write `folder/NAME.tif` for each scene among `inputs`.

    The inputs are files, folders, patterns, addresses or STAC items. A bad one raises nothing: it
    is listed as failed. Maps that are up to date are kept, unless `overwrite` is set. They are
    joined into `mosaic`, in `crs`, if that is given. `scheduler` is the address of a Dask cluster
    to work on. The study `area` and the `supplements` apply to every input.

    For a model of seasons, the inputs within `period` are one series, and each cell of its ground
    gets a map.
    """
    if crs and not mosaic:
        raise ConfigError(
            f"{Option('crs')} is the CRS of the mosaic; the maps keep their inputs' grids. "
            f"Add {Option('mosaic', 'MAP.tif')}."
        )
    mosaic_crs = parse_crs(crs) if crs else None
    other_inputs = model_files(model)
    if isinstance(model, Path):
        model = load_model(model)
    given = [inputs] if isinstance(inputs, Path | str) else inputs
    locations = [Path(location) if isinstance(location, str) else location for location in given]
    supplements = supplements or Supplements()

    series = None
    stack = None
    if not supplements.dates and is_series(locations, model, config, folder):
        series = BatchSeries(absolute(locations), period)
        stack = series.open(model, config, supplements, area)
        scenes = series.cells(stack)
        other_inputs += stack.files
    elif period != ANY_TIME:
        raise ConfigError(
            f"{Option('from_')} and {Option('to')} choose the dates of a series, for a model that "
            "was trained on seasons. Here each input is mapped by itself, so leave them out."
        )
    else:
        scenes = _find_inputs(locations, folder)
        labels = (SceneLabel.of_input(scene, config.scene) for scene in scenes.values())
        supplements = supplements.for_run(labels)
    each_supplement = list(supplements.each(config.scene))

    other_inputs += [path for supplement in each_supplement for path in supplement.files]
    if isinstance(area, Path):
        other_inputs.append(area)
        area = area.absolute()
    out = Folder(folder)
    outputs = _check_outputs(out, scenes, mosaic, other_inputs, overwrite)

    # Workers get absolute paths, since they may run in another folder.
    runner = TaskRunner(
        model, config, Folder(folder.absolute()), area, supplements.absolute(), overwrite, series
    )
    recipes = Recipes.of(model, config, area, each_supplement)
    timings = Timings()
    with timings.stage("maps"), _open_pool(runner, scheduler) as pool:
        try:
            if series and stack:
                run_plan, outcomes = _map_cells(pool, runner, series, stack, recipes)
            else:
                run_plan, outcomes = _make_maps(pool, runner, scenes, recipes, outputs, timings)
        finally:
            runner.stopped.set()

    areas_by_name = {name: outcome.areas for name, outcome in outcomes.items() if outcome.areas}
    mapped = [job for job in run_plan.jobs if job.name in areas_by_name]
    entries = {job.name: _ledger_entry(job, outcomes[job.name], model) for job in mapped}
    marks = update_ledger(out, entries)

    areas = sum(areas_by_name.values(), ClassAreas.empty(len(model.legend.classes)))
    written = {"areas": out.areas}
    notes = _grouped({name: outcome.notes for name, outcome in outcomes.items()})
    notes += run_plan.notes
    warnings = _grouped({name: outcome.warnings for name, outcome in outcomes.items()})
    warnings += _other_models(out, marks, model) + run_plan.warnings
    mosaic_error = None
    overlaps = []
    if mosaic:
        try:
            with timings.stage("mosaic"):
                joined = joining.write_mosaic(mosaic, mapped, mosaic_crs, runner)
        except LandcoverError as error:
            mosaic_error = error.message
        else:
            areas = joined.areas
            overlaps = joined.overlaps
            notes += joined.notes
            warnings += joined.warnings
            written |= {"mosaic": mosaic, "mosaic_areas": joining.areas_file(mosaic)}
    else:
        redone = [name for name, outcome in outcomes.items() if outcome.state == "done"]
        warnings += joining.retire_mosaics(out, mapped, redone)
    if mapped:
        warnings += absent_classes(model, areas)
    has_mosaic = "mosaic" in written
    dates, warnings_on_dates = areas_by_date(mapped, areas_by_name, has_mosaic)
    warnings += warnings_on_dates

    return BatchResult(
        legend=model.legend,
        outcomes={str(scenes[name].shown): outcome for name, outcome in outcomes.items()},
        maps={str(scenes[name].shown): out.map(name) for name in areas_by_name},
        areas=areas if has_mosaic or not dates else None,
        dates=dates,
        overlaps=overlaps,
        written=written,
        mosaic_error=mosaic_error,
        notes=notes,
        warnings=warnings,
        timings=timings,
    )


def _find_inputs(locations: Sequence[Location], folder: Path) -> dict[str, FoundScene]:
    """Return the scenes at `locations` by name. Refuse two that would have one map."""
    # Windows and macOS do not tell names apart by letter case.
    by_name_key: dict[str, FoundScene] = {}
    for scene in find_scenes(locations, folder):
        first = by_name_key.setdefault(name_key(scene.name), scene)
        if first is not scene:
            raise InputError(
                f"{first.shown} and {scene.shown} would both be mapped to {scene.name}.tif. "
                "Rename one, leave one out, or run them into separate folders."
            )
    return {scene.name: scene for scene in by_name_key.values()}


def _check_outputs(
    folder: Folder,
    scenes: dict[str, FoundScene],
    mosaic: Path | None,
    other_inputs: list[Path],
    overwrite: bool,
) -> list[Path]:
    """Claim the outputs, and refuse any that would harm a file. Return all, side files too."""
    maps = [folder.map(name) for name in scenes]
    rasters = list(maps)
    tables = [folder.areas]
    if mosaic:
        check_geotiff_name(mosaic)
        is_in_folder = mosaic.parent.resolve() == folder.path.resolve()
        if is_in_folder and name_key(mosaic.stem) in map(name_key, scenes):
            raise OutputError(
                f"The mosaic {mosaic} has the name of an input's map. Give it a name of its own."
            )
        rasters.append(mosaic)
        tables.append(joining.areas_file(mosaic))
    outputs = [*tables, *(file for raster in rasters for file in map_files(raster))]

    # Runs on other inputs share the folder's table, so it is claimed only while it is written.
    claim([*(path for path in outputs if path != folder.areas), *map(folder.confidence, scenes)])
    on_disk = [path for scene in scenes.values() for path in scene.paths if isinstance(path, Path)]
    protect_inputs([*rasters, *tables], [*other_inputs, *on_disk])

    foreign = [path for path in maps if path.exists() and not is_batch_map(path)]
    if mosaic and mosaic.exists() and not joining.is_mosaic_of(folder, scenes, mosaic):
        foreign.append(mosaic)
    foreign += [path for path in tables if path.exists() and not is_area_table(path)]
    refuse_existing(foreign, overwrite)
    if mosaic and not overwrite:
        joining.refuse_fewer_maps(mosaic, scenes)
    return outputs


def _open_pool(runner: TaskRunner, scheduler: str | None) -> AbstractContextManager[Pool]:
    if not scheduler:
        return open_threads(runner, runner.config.workers)
    from landcover.batch.cluster import open_cluster  # Dask is slow to import

    return open_cluster(runner, scheduler)


def _make_maps(
    pool: Pool,
    runner: TaskRunner,
    scenes: dict[str, FoundScene],
    recipes: Recipes,
    outputs: list[Path],
    timings: Timings,
) -> tuple[Plan, dict[str, InputResult]]:
    """Bring the map of every input up to date. Return the plan, and each input's outcome."""
    paths = {name: absolute(scene.paths) for name, scene in scenes.items()}
    headers: dict[str, Header] = {}
    outcomes: dict[str, InputResult] = {}
    for name, header in dispatch.read_headers(pool, paths).items():
        if isinstance(header, Header):
            headers[name] = header
        else:
            outcomes[name] = header
    # Only now is it known which files lie behind a product or a VRT.
    files = [file for header in headers.values() for file in header.description.files]
    protect_inputs(outputs, files)
    outcomes |= _outside_study_area(headers)

    model = runner.model
    settings = runner.config.map
    linked = Linked(settled_inputs(paths, headers))
    if settings.match:
        with timings.stage("matches"):
            linked = link_inputs(
                pool, linked.inputs, model, runner.folder, recipes.of_pixels, runner.overwrite
            )
    reach = margin_read(model, settings.fill_gaps)
    run_plan = plan(linked.inputs, linked.absent, headers, recipes.of_maps, reach)
    outcomes = linked.failures | outcomes

    resumed, kept = _keep_finished(pool, runner, paths, run_plan)
    linked.store(runner.folder)
    return run_plan, _map_the_rest(pool, runner, list(scenes), run_plan, outcomes | resumed, kept)


def _map_cells(
    pool: Pool, runner: TaskRunner, series: BatchSeries, stack: Scene, recipes: Recipes
) -> tuple[Plan, dict[str, InputResult]]:
    """Do as `_make_maps` for the cells of a series. They are one image, and so need no linking."""
    run_plan = Plan(series.jobs(stack, recipes.of_maps[0]), notes=[], warnings=[])
    paths = {job.name: series.paths for job in run_plan.jobs}
    resumed, kept = _keep_finished(pool, runner, paths, run_plan)
    return run_plan, _map_the_rest(pool, runner, list(paths), run_plan, resumed, kept)


def _keep_finished(
    pool: Pool, runner: TaskRunner, paths: dict[str, Paths], run_plan: Plan
) -> tuple[dict[str, InputResult], set[str]]:
    """Return the outcomes of the jobs that need no work, and the names of the maps that stay.

    In `run_plan`, such a job gets the key of its finished map.
    """
    if runner.overwrite:
        return {}, set()
    finished = with_finished_keys(runner.folder, run_plan.jobs, runner.config.map.match)
    resumed, kept = resume(pool, runner.folder, paths, finished)
    kept |= {name for name, outcome in resumed.items() if outcome.state == "skipped"}
    for index, job in enumerate(finished):
        if job.name in kept:
            run_plan.jobs[index] = job
    return resumed, kept


def _map_the_rest(
    pool: Pool,
    runner: TaskRunner,
    names: Sequence[str],
    run_plan: Plan,
    outcomes: dict[str, InputResult],
    kept: set[str],
) -> dict[str, InputResult]:
    """Run the jobs that have no outcome yet, and return the outcomes of all `names`."""
    # All outdated maps go first, so that even a run that is stopped leaves no mix of old and new.
    for name in names:
        if name not in kept:
            try:
                runner.folder.set_aside(name)
            except OutputError as error:
                outcomes[name] = InputResult.failure(error)

    to_do = [job for job in run_plan.jobs if job.name not in outcomes]
    if to_do:
        outcomes |= dispatch.classify_jobs(pool, to_do, runner.folder, runner.config)
    return {name: outcomes[name] for name in names}


def _outside_study_area(headers: dict[str, Header]) -> dict[str, InputResult]:
    """Return the outcomes of the inputs that the study area misses. Raise if it misses all."""
    reasons = {
        name: header.crop for name, header in headers.items() if isinstance(header.crop, InputError)
    }
    if reasons and len(reasons) == len(headers):
        raise next(iter(reasons.values()))
    return dict.fromkeys(reasons, InputResult("empty", "It lies outside the study area."))


def _ledger_entry(job: Job, outcome: InputResult, model: Model) -> LedgerEntry:
    assert outcome.areas is not None
    return LedgerEntry(
        key=job.key,
        place=job.place,
        rows=list(area_rows(model.legend, outcome.areas)),
        kept_by=VERSION if outcome.state == "skipped" else "",
    )


def _grouped(messages: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each of the inputs' messages once, after the names of the inputs that it is about."""
    names_by_text = defaultdict(list)
    for name, texts in messages.items():
        for text in texts:
            names_by_text[text].append(name)
    return [Message(f"{listed(names, 3)}: ", text) for text, names in names_by_text.items()]


def _other_models(folder: Folder, marks: dict[str, Mark], model: Model) -> list[str]:
    """Return a warning if the folder holds maps that another model made."""
    model_name = fingerprint(model)
    others = [folder.map(name).name for name in sorted(marks) if marks[name]["model"] != model_name]
    if not others:
        return []
    return [
        f"{folder.path} also holds {counted(len(others), 'map')} made by a different model: "
        f"{listed(others, 3)}. Add their inputs to redo them, or remove them."
    ]
