"""One run of `batch`: check the paths, see what is left to do, classify it, and sum up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rasterio.crs import CRS

from landcover.batch import dispatch, joining
from landcover.batch.folder import Folder, is_batch_map
from landcover.batch.jobs import Header, Job, Paths, Plan, plan, settled_inputs
from landcover.batch.joining import Joined
from landcover.batch.keys import Recipes
from landcover.batch.ledger import LedgerEntry, update_ledger
from landcover.batch.linking import Linked, link_inputs
from landcover.batch.marks import Mark
from landcover.batch.pool import Pool, open_threads
from landcover.batch.results import BatchResult, InputResult, area_rows, is_area_table
from landcover.batch.resuming import resume, with_finished_keys
from landcover.batch.series import BatchSeries, is_series, stack_like
from landcover.batch.summary import sum_up
from landcover.batch.work import TaskRunner
from landcover.config import Config
from landcover.core.names import name_key
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.errors import ConfigError, InputError, LandcoverError, Option, OutputError
from landcover.io.maps.geotiff import check_geotiff_name
from landcover.io.maps.writing import map_files
from landcover.io.model_file import load_model, model_files
from landcover.io.outputs import claim, one_run, protect_inputs, refuse_existing
from landcover.io.scenes.discovery.files import Location, absolute
from landcover.io.scenes.discovery.finding import FoundScene, find_scenes
from landcover.io.scenes.supplements import Supplement, Supplements
from landcover.io.scenes.user_mask import SceneLabel
from landcover.io.study_area import StudyArea
from landcover.mapping.halo import margin_read
from landcover.mapping.mosaic import parse_crs
from landcover.model import Model
from landcover.series.period import ANY_TIME, Period
from landcover.version import VERSION


class _Found(NamedTuple):
    """What the inputs of a run come to."""

    scenes: dict[str, FoundScene]  # by the names of their maps; for a series, its cells
    supplements: Supplements
    series: BatchSeries | None = None
    stack: Scene | None = None  # of the seasons of that series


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
    mosaic_crs = _mosaic_crs(crs, mosaic)
    other_inputs = model_files(model)
    if isinstance(model, Path):
        model = load_model(model)
    found = _find_inputs(inputs, model, folder, config, area, supplements or Supplements(), period)
    supplements_used = list(found.supplements.each(config.scene))

    out = Folder(folder)
    other_inputs += _files_read(found, supplements_used, area)
    outputs = _check_outputs(out, found.scenes, mosaic, other_inputs, overwrite)

    runner = _task_runner(model, config, folder, area, found, overwrite)
    recipes = Recipes.of(model, config, runner.area, supplements_used)
    timings = Timings()
    with timings.stage("maps"), _open_pool(runner, scheduler) as pool:
        if found.stack:
            run_plan, outcomes = _map_cells(pool, runner, found.stack, recipes)
        else:
            run_plan, outcomes = _map_scenes(pool, runner, found.scenes, recipes, outputs, timings)

    mapped = [job for job in run_plan.jobs if outcomes[job.name].areas]
    marks = _record_maps(out, mapped, outcomes, model)
    if mosaic:
        with timings.stage("mosaic"):
            joined = _try_mosaic(mosaic, mapped, mosaic_crs, runner)
    else:
        redone = [name for name, outcome in outcomes.items() if outcome.state == "done"]
        joined = Joined(warnings=joining.retire_mosaics(out, mapped, redone))
    return sum_up(out, model, found.scenes, run_plan, outcomes, marks, joined, timings)


def _mosaic_crs(crs: str | CRS | None, mosaic: Path | None) -> CRS | None:
    if not crs:
        return None
    if not mosaic:
        raise ConfigError(
            f"{Option('crs')} is the CRS of the mosaic; the maps keep their inputs' grids. "
            f"Add {Option('mosaic', 'MAP.tif')}."
        )
    return parse_crs(crs)


def _find_inputs(
    inputs: Path | str | Sequence[Location | str],
    model: Model,
    folder: Path,
    config: Config,
    area: StudyArea | None,
    supplements: Supplements,
    period: Period,
) -> _Found:
    """Take the inputs as the dates of one series, or else as scenes that each get a map."""
    given = [inputs] if isinstance(inputs, Path | str) else inputs
    locations = [Path(location) if isinstance(location, str) else location for location in given]
    if not supplements.dates and is_series(locations, model, config, folder):
        series = BatchSeries(absolute(locations), period)
        dates = series.open(config, supplements, area)
        stack = stack_like(model, dates, config.workers)
        supplements = supplements.for_run(map(SceneLabel.of, dates.scenes))
        return _Found(series.cells(stack), supplements, series, stack)
    if period != ANY_TIME:
        raise ConfigError(
            f"{Option('from_')} and {Option('to')} choose the dates of a series, for a model that "
            "was trained on seasons. Here each input is mapped by itself, so leave them out."
        )
    scenes = _scenes_by_name(locations, folder)
    labels = (SceneLabel.of_input(scene, config.scene) for scene in scenes.values())
    return _Found(scenes, supplements.for_run(labels))


def _scenes_by_name(locations: Sequence[Location], folder: Path) -> dict[str, FoundScene]:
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


def _files_read(
    found: _Found, supplements: Sequence[Supplement], area: StudyArea | None
) -> list[Path]:
    """Return the files of a series, of the supplements and of the study area."""
    files = list(found.stack.files) if found.stack else []
    files += [path for supplement in supplements for path in supplement.files]
    if isinstance(area, Path):
        files.append(area)
    return files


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


def _task_runner(
    model: Model,
    config: Config,
    folder: Path,
    area: StudyArea | None,
    found: _Found,
    overwrite: bool,
) -> TaskRunner:
    """Return what the workers share. Its paths are absolute, since they may run elsewhere."""
    if isinstance(area, Path):
        area = area.absolute()
    out = Folder(folder.absolute())
    supplements = found.supplements.absolute()
    return TaskRunner(model, config, out, area, supplements, overwrite, found.series)


@contextmanager
def _open_pool(runner: TaskRunner, scheduler: str | None) -> Iterator[Pool]:
    """Open threads or a cluster. When it closes, the tasks that still run in this process end."""
    if scheduler:
        from landcover.batch.cluster import open_cluster  # Dask is slow to import

        workers = open_cluster(runner, scheduler)
    else:
        workers = open_threads(runner, runner.config.workers)
    with workers as pool:
        try:
            yield pool
        finally:
            runner.stopped.set()


def _map_scenes(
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
    pool: Pool, runner: TaskRunner, stack: Scene, recipes: Recipes
) -> tuple[Plan, dict[str, InputResult]]:
    """Do as `_map_scenes` for the cells of a series. They are one image, and so need no linking."""
    series = runner.series
    assert series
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


def _record_maps(
    folder: Folder, mapped: Sequence[Job], outcomes: Mapping[str, InputResult], model: Model
) -> dict[str, Mark]:
    """Enter the run's maps in the ledger. Return the marks of all the maps in the folder."""
    entries = {}
    for job in mapped:
        outcome = outcomes[job.name]
        assert outcome.areas is not None
        entries[job.name] = LedgerEntry(
            key=job.key,
            place=job.place,
            rows=list(area_rows(model.legend, outcome.areas)),
            kept_by=VERSION if outcome.state == "skipped" else "",
        )
    return update_ledger(folder, entries)


def _try_mosaic(path: Path, mapped: Sequence[Job], crs: CRS | None, runner: TaskRunner) -> Joined:
    """Write the mosaic, or say why that failed. The maps are a result even without it."""
    try:
        return joining.write_mosaic(path, mapped, crs, runner)
    except LandcoverError as error:
        return Joined(error=error.message)
