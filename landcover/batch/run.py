"""One whole run of `batch`: check the paths, see what is left to do, classify it, and sum up."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from rasterio.crs import CRS

from landcover.assessment.areas import ClassAreas
from landcover.batch import dispatch
from landcover.batch.cluster import Pool, open_pool
from landcover.batch.folder import (
    Folder,
    check_paths,
    digest,
    is_area_table,
    keeping_style,
    mark,
    read_mark,
    remove_map,
)
from landcover.batch.mosaic import Part, mosaic_grid, parse_crs, write_mosaic
from landcover.batch.results import BatchResult, Outcome, write_areas
from landcover.batch.work import Header, Workshop
from landcover.config import Config
from landcover.errors import ConfigError, InputError, LandcoverError, ModelError, OutputError
from landcover.gaps import MAX_GAP
from landcover.grid import Grid
from landcover.io.maps import MapInfo, map_files, open_map
from landcover.io.model_file import fingerprint, load_model
from landcover.io.names import counted, listed, name_key
from landcover.io.scenes import FoundScene, find_scenes
from landcover.model import Model
from landcover.progress import Timings
from landcover.version import VERSION
from landcover.workflows.classify import absent_classes
from landcover.workflows.tiling import halo


def run_batch(
    inputs: Path | str | Sequence[Path | str],
    model: Model | Path,
    folder: Path,
    config: Config,
    *,
    mosaic: Path | None = None,
    crs: str | CRS | None = None,
    scheduler: str | None = None,
    area: Path | None = None,
    overwrite: bool = False,
) -> BatchResult:
    """Write `folder/NAME.tif` for each scene among `inputs`, which are files, folders or patterns.

    Maps that are up to date are kept, unless `overwrite`. A bad input raises nothing: it is listed as failed.
    """
    if crs and not mosaic:
        raise ConfigError("--crs is the CRS of the mosaic; the maps keep their inputs' grids. Add --mosaic MAP.tif.")
    target, timings = parse_crs(crs) if crs else None, Timings()
    scenes = _by_name(
        find_scenes([Path(inputs)] if isinstance(inputs, Path | str) else list(map(Path, inputs)), folder)
    )
    out, others = Folder(folder), [path for path in (model, area) if isinstance(path, Path)]
    outputs = _check_outputs(out, scenes, mosaic, others, overwrite)
    model = load_model(model) if isinstance(model, Path) else model
    workshop = Workshop(model, config, Folder(folder.absolute()), area and area.absolute(), overwrite)
    recipe = _recipe(workshop)
    out.clear_scratch(outputs, scenes)
    try:
        with timings.stage("maps"), open_pool(workshop, scheduler, config.workers) as pool:
            outcomes, grids = _make_maps(pool, workshop, scenes, recipe, outputs)
    finally:
        out.clear_scratch(outputs, scenes)
    mapped = {name: outcome.areas for name, outcome in outcomes.items() if outcome.areas}
    write_areas(out.areas, model.legend, mapped.items())
    areas, files = sum(mapped.values(), ClassAreas.empty(len(model.legend.classes))), {"areas": out.areas}
    warnings, mosaic_error = [*_grouped(outcomes, "warnings"), *_other_models(out, scenes, model)], None
    if mosaic:
        parts = {name: Part(out.map(name), out.confidence(name), grids[name]) for name in sorted(mapped)}
        try:
            with timings.stage("mosaic"):
                areas = _join(parts, mosaic, target, workshop, warnings)
            files |= {"mosaic": mosaic, "mosaic_areas": _areas_of(mosaic)}
        except LandcoverError as error:
            mosaic_error = str(error)
    return BatchResult(
        legend=model.legend,
        outcomes={str(scenes[name].shown): outcome for name, outcome in outcomes.items()},
        maps={str(scenes[name].shown): out.map(name) for name in mapped},
        areas=areas,
        files=files,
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


def _is_mosaic_of(folder: Folder, path: Path) -> bool:
    return read_mark(path).get("mosaic_of") == folder.path.resolve().name


def _check_outputs(
    folder: Folder, scenes: dict[str, FoundScene], mosaic: Path | None, others: list[Path], overwrite: bool
) -> list[Path]:
    """Refuse outputs that would harm a file or each other, and return all, sidecars included."""
    outputs: dict[Path, Callable[[Path], bool]] = dict.fromkeys(
        map(folder.map, scenes), lambda p: "key" in read_mark(p)
    )
    if mosaic:
        if mosaic.suffix.lower() not in (".tif", ".tiff"):
            raise OutputError(f"{mosaic} will be a GeoTIFF. End its name in .tif.")
        if mosaic.parent.resolve() == folder.path.resolve() and name_key(mosaic.stem) in map(name_key, scenes):
            raise OutputError(f"The mosaic {mosaic} has the name of an input's map. Give it a name of its own.")
        outputs[mosaic] = lambda path: _is_mosaic_of(folder, path)
    tables = dict.fromkeys([folder.areas, *([_areas_of(mosaic)] if mosaic else [])], is_area_table)
    check_paths(outputs | tables, [*others, *(path for scene in scenes.values() for path in scene.paths)], overwrite)
    return [*tables, *(file for path in outputs for file in map_files(path))]


def _recipe(workshop: Workshop) -> str:
    """A name for all that the maps depend on, but for their own pixels."""
    if (model := fingerprint(workshop.model)) is None:
        raise ModelError("Only a model that can be saved can run in a batch. Train one with the default SVM.")
    outline = []
    if workshop.area:
        from landcover.io.vectors import read_vector

        shapes = read_vector(workshop.area).geometry.dropna()
        outline = [str(shapes.crs), hashlib.sha256(b"".join(shapes.to_wkb())).hexdigest()]
    return digest(VERSION, model, workshop.config.scene.model_dump(), workshop.config.map.fill_gaps, outline)


def _make_maps(
    pool: Pool, workshop: Workshop, scenes: dict[str, FoundScene], recipe: str, outputs: list[Path]
) -> tuple[dict[str, Outcome], dict[str, Grid]]:
    """Each input's outcome, and the grids of the maps."""
    model, config, folder = workshop.model, workshop.config, workshop.folder
    inputs = {name: tuple(path.absolute() for path in scene.paths) for name, scene in scenes.items()}
    surveyed = dispatch.survey(pool, inputs)
    headers = {name: found for name, found in surveyed.items() if isinstance(found, Header)}
    outcomes = {name: found for name, found in surveyed.items() if isinstance(found, Outcome)}
    # Only now is it known which files lie behind a product or a VRT.
    read = (file for header in headers.values() for file in header.files)
    check_paths(dict.fromkeys(outputs, lambda _: True), read, overwrite=True)
    missed = {name: header.crop for name, header in headers.items() if isinstance(header.crop, InputError)}
    if missed and len(missed) == len(headers):
        raise next(iter(missed.values()))
    outcomes |= dict.fromkeys(missed, Outcome("empty", "It lies outside the study area."))
    reach = max(halo(model.segmenter, model.features, model.smoothing, config.map.fill_gaps), MAX_GAP)
    jobs = dispatch.plan(inputs, headers, recipe, reach)
    if not workshop.overwrite:
        outcomes |= dispatch.recount(pool, [job for job in jobs if folder.holds(job.name, job.key)])
    # All outdated maps go first, so that even a run that is stopped leaves no mix of old and new.
    for name in scenes:
        if name not in outcomes or outcomes[name].state != "skipped":
            try:
                folder.set_aside(name)
            except OutputError as error:
                outcomes[name] = Outcome.failure(error)
    if left := [job for job in jobs if job.name not in outcomes]:
        outcomes |= dispatch.classify_jobs(pool, left, folder, config)
    return {name: outcomes[name] for name in scenes}, {job.name: headers[job.name].grid[job.crop] for job in jobs}


def _join(parts: dict[str, Part], path: Path, crs: CRS | None, workshop: Workshop, warnings: list[str]) -> ClassAreas:
    """Write the mosaic and its areas, adding to `warnings`. If that fails, no earlier mosaic is left to mislead."""
    placed = [part for part in parts.values() if part.grid.crs]
    if (placed or crs) and (lost := [name for name, part in parts.items() if not part.grid.crs]):
        warnings.append(f"The mosaic leaves out {listed(lost)}, for lack of a CRS.")
    chosen = placed if placed or crs else list(parts.values())
    try:
        if not chosen:
            raise InputError("There is no map to make a mosaic of. See the reasons given for the inputs.")
        first = open_map(chosen[0].map).info
        provenance = first.provenance | {"scene": path.stem} | mark(mosaic_of=workshop.folder.path.resolve().name)
        grid = mosaic_grid([part.grid for part in chosen], crs)
        info = MapInfo(grid, first.legend, workshop.model.trained, provenance)
        with keeping_style(path, not workshop.overwrite):
            areas = write_mosaic(chosen, path, info, workshop.config.workers)
    except LandcoverError:
        if _is_mosaic_of(workshop.folder, path):
            with suppress(OSError):
                remove_map(path)
                _areas_of(path).unlink()
        raise
    write_areas(_areas_of(path), info.legend, [(path.stem, areas)])
    return areas


def _grouped(outcomes: dict[str, Outcome], kind: str) -> list[str]:
    """Each note or warning once, with the inputs that it is about."""
    names = defaultdict(list)
    for name, outcome in outcomes.items():
        for text in getattr(outcome, kind):
            names[text].append(name)
    return [f"{listed(about, 3)}: {text}" for text, about in names.items()]


def _other_models(folder: Folder, scenes: dict[str, FoundScene], model: Model) -> list[str]:
    """The warning, if there is need of one, that maps left by earlier runs do not go with these."""
    earlier = [
        path for path in sorted(folder.path.glob("*.tif")) if path.stem not in scenes and "key" in read_mark(path)
    ]
    own = fingerprint(model)
    unlike = [path.name for path in earlier if read_mark(path).get("model") != own]
    warning = (
        f"{folder.path} also holds {counted(len(unlike), 'map')} made by a different model: {listed(unlike, 3)}. "
        "Add their inputs to redo them, or remove them."
    )
    return [warning] if unlike else []
