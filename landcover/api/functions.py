"""The functions of the `landcover` namespace. Each opens its inputs, then imports and calls one workflow."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast, overload

from landcover.api.call import (
    AreaLike,
    Call,
    LabelsLike,
    MapLike,
    ModelLike,
    Options,
    PathLike,
    SceneLike,
    SceneOptions,
    TableLike,
    as_locations,
    as_model,
    as_path,
    as_paths,
    as_table,
    is_a,
    only_paths,
    optional_path,
)
from landcover.errors import ConfigError, InputError, Option
from landcover.io.outputs import check_outputs

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pystac import Item, ItemCollection
    from xarray import DataArray

    from landcover.batch import BatchResult
    from landcover.io.maps.recoding import ClassList
    from landcover.io.zones import ZoneSource
    from landcover.model import Model
    from landcover.report.assessment import Assessment
    from landcover.report.change import Change
    from landcover.workflows.areas import Areas
    from landcover.workflows.classify import Classification
    from landcover.workflows.compare import Comparison
    from landcover.workflows.features import Measurement
    from landcover.workflows.info import ModelInfo, SceneInfo
    from landcover.workflows.prepare import Prepared
    from landcover.workflows.refine import Refinement
    from landcover.workflows.sample import ValidationSample
    from landcover.workflows.segment import Segmentation
    from landcover.workflows.select import Selection
    from landcover.workflows.train import Training


def open_scene(scene: SceneLike, **options: Unpack[SceneOptions]) -> DataArray:
    """A Landsat product, a stack or band files as a Dask-backed float32 array of (band, y, x). No pixel is read yet.

    Bands are named, and values are reflectance where metadata allow. Fill, cloud and all outside `area` are NaN.
    """
    from landcover.io.scenes.arrays import lazy_array

    with Call(options, SceneOptions) as call:
        return lazy_array(call.scene(scene))


def info(scene: SceneLike, **options: Unpack[SceneOptions]) -> SceneInfo | ModelInfo:
    """How much of a scene, or of its `area`, can be used, and what values it holds. Or what a model file holds."""
    from landcover.workflows import info as workflow

    with Call(options, SceneOptions) as call:
        paths = only_paths(scene) or []
        if (
            len(paths) == 1
            and isinstance(paths[0], os.PathLike)
            and workflow.is_model_file(paths[0])
        ):
            return workflow.ModelInfo(load_model(paths[0]))
        return workflow.scene_info(call.scene(scene), call.config.workers)


def prepare(
    scene: SceneLike, folder: PathLike, *, overwrite: bool = False, **options: Unpack[SceneOptions]
) -> Prepared:
    """Fill `folder` with a masked stack, an empty label layer and a QGIS project in which to draw labels."""
    from landcover.workflows.prepare import prepare

    with Call(options, SceneOptions) as call:
        return prepare(
            call.scene(scene), as_path(folder), overwrite=overwrite, workers=call.config.workers
        )


@overload
def segment(
    scene: SceneLike, output: PathLike, *, overwrite: bool = False, **options: Unpack[SceneOptions]
) -> Segmentation: ...
@overload
def segment(
    scene: SceneLike, output: None = None, **options: Unpack[SceneOptions]
) -> DataArray: ...
def segment(
    scene: SceneLike,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> DataArray | Segmentation:
    """Each pixel's object, numbered from 1 with 0 for none. With `output`, a .tif or .gpkg, they go there instead."""
    from landcover.workflows import segment as workflow

    with Call(options, SceneOptions) as call:
        opened = call.scene(scene)
        if output is not None:
            return workflow.segment(opened, as_path(output), call.config, overwrite=overwrite)
        from landcover.io.coordinates import aligned, on_grid

        ids = on_grid(
            workflow.object_ids(opened, call.config), opened.grid, 0, notes=" ".join(opened.notes)
        )
        return aligned(ids.rename("object"), scene)


@overload
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    *,
    output: PathLike,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Measurement: ...
@overload
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    *,
    outlines: bool = True,
    **options: Unpack[SceneOptions],
) -> GeoDataFrame: ...
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    output: PathLike | None = None,
    *,
    outlines: bool = True,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> GeoDataFrame | Measurement:
    """The features of a scene's objects, a row for each. With `output`, a .csv, .parquet or .gpkg, they go there.

    `labels` adds the columns `class` and `group`. The geometry is each object's outline, or with `outlines=False`,
    which is faster, its centre. The table's `attrs` hold `features`, each with its family, `notes` and `warnings`.
    """
    from landcover.workflows import features as workflow

    with Call(options, SceneOptions) as call:
        opened, places = (
            call.scene(scene),
            None if labels is None else call.labels(labels, min_classes=1),
        )
        if output is None:
            return workflow.feature_table(opened, places, call.config, outlines=outlines)
        return workflow.write_features(
            opened, places, as_path(output), call.config, overwrite=overwrite
        )


def train(
    scene: SceneLike | Sequence[SceneLike],
    labels: LabelsLike,
    output: PathLike | None = None,
    *,
    estimator: Any = None,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Training:
    """Train on one scene or several, and score the result on held-out places. `output` keeps the model as a file.

    `estimator` is a scikit-learn classifier with `predict_proba`, to stand in for the final SVM. A copy is fitted.
    """
    from landcover.workflows.train import train

    with Call(options, SceneOptions) as call:
        scenes, places = call.scenes(scene), call.labels(labels)
        return train(
            scenes,
            places,
            optional_path(output),
            call.config,
            estimator=estimator,
            overwrite=overwrite,
        )


def load_model(path: PathLike) -> Model:
    """Open a model file. It holds no pickle, so this runs none of its author's code."""
    from landcover.io.model_file import load_model

    return load_model(as_path(path))


def save_model(model: Model | Training, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the file that `classify --model` reads. A model trained with an `estimator` cannot be saved."""
    from landcover.io.model_file import model_files, save_model

    with Call({}):
        check_outputs(model_files(as_path(path)), [], overwrite)
        save_model(_loaded(model), as_path(path))


def _loaded(given: ModelLike | None) -> Model:
    model = as_model(given)
    return load_model(model) if isinstance(model, os.PathLike) else model


@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: PathLike,
    *,
    confidence: PathLike | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Classification: ...
@overload
def classify(
    scene: SceneLike,
    model: ModelLike | None = None,
    *,
    output: PathLike,
    labels: LabelsLike | None,
    like: ModelLike | None = None,
    save_model: PathLike | None = None,
    confidence: PathLike | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> Classification: ...
@overload
def classify(
    scene: SceneLike,
    model: ModelLike,
    output: None = None,
    *,
    confidence: bool = False,
    **options: Unpack[SceneOptions],
) -> DataArray: ...
def classify(
    scene: SceneLike,
    model: ModelLike | None = None,
    output: PathLike | None = None,
    *,
    labels: LabelsLike | None = None,
    like: ModelLike | None = None,
    save_model: PathLike | None = None,
    confidence: PathLike | bool | None = None,
    objects: PathLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> DataArray | Classification:
    """Map a scene with a model, a model file or the result of `train`.

    Without `output`, the map is a georeferenced array of class codes, and `confidence=True` adds each pixel's
    probability as its coordinate `confidence`. With `output`, the styled map is streamed to that file, and
    `confidence` and `objects` name more files. With `labels` in place of a model, it trains first and writes the
    report beside the map, and `save_model` names a file for the model. `like` is an earlier model, whose objects,
    features and settings are used with no search; the result's `comparison` then says what the labels have changed.
    """
    from landcover.workflows import classify as workflow

    if (model is None) == (labels is None) or (model is None and output is None):
        raise ConfigError(
            "Give either a model, or `labels` and `output`. To map in memory from labels, `train` first."
        )
    if save_model and labels is None:
        raise ConfigError(
            "`save_model` keeps a model trained with `labels`; with a model nothing is trained."
        )
    if like is not None and labels is None:
        raise ConfigError("`like` trains again, so it goes with `labels`.")
    confidence_file = as_path(confidence) if isinstance(confidence, str | os.PathLike) else None
    if output is None and (confidence_file or objects or qgis):
        raise ConfigError(
            "Files of confidence, objects and a QGIS project go beside a map file. Give `output` too."
        )
    if output is not None and confidence and not confidence_file:
        raise ConfigError(
            'With `output`, confidence goes to a file. Give its name, as confidence="confidence.tif".'
        )
    with Call(options, SceneOptions) as call:
        if earlier := None if like is None else _loaded(like):
            from landcover.training.retraining import settings_like

            call.config = settings_like(earlier, call.config)
        opened = call.scene(scene)
        if output is None:
            from landcover.io.coordinates import aligned
            from landcover.mapping.classify_scene import classify_in_memory

            array, mapped = classify_in_memory(
                opened, _loaded(model), call.config, bool(confidence)
            )
            array.attrs |= {"notes": " ".join(mapped.notes), "warnings": " ".join(mapped.warnings)}
            return aligned(array, scene)
        outputs = workflow.Outputs(
            as_path(output),
            confidence_file,
            optional_path(objects),
            optional_path(save_model),
            qgis,
            overwrite,
        )
        if labels is None:
            return workflow.apply_model(opened, as_model(model), outputs, call.config)
        like_file = as_path(like) if isinstance(like, str | os.PathLike) else None
        return workflow.train_and_map(
            opened, call.labels(labels), outputs, call.config, earlier, like_file
        )


def classify_many(
    inputs: PathLike | Sequence[PathLike | Item] | ItemCollection,
    model: ModelLike,
    folder: PathLike,
    *,
    mosaic: PathLike | None = None,
    crs: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Unpack[SceneOptions],
) -> BatchResult:
    """Map many scenes or tiles into `folder`, as `landcover batch` does. Run it again to resume."""
    from landcover.batch import run_batch

    with Call(options, SceneOptions) as call:
        return run_batch(
            as_locations(inputs),
            as_model(model),
            as_path(folder),
            call.config,
            mosaic=optional_path(mosaic),
            crs=crs,
            scheduler=scheduler,
            area=call.area(options.get("area")),
            supplements=call.supplements(),
            overwrite=overwrite,
        )


def _zones(zones: PathLike | GeoDataFrame | None, field: str | None) -> ZoneSource | None:
    from landcover.io.zones import ZoneSource

    if zones is None:
        if field:
            raise ConfigError(
                f"{Option('zone_field')} is a field of the zones. Give {Option('zones')} too."
            )
        return None
    if isinstance(zones, str | os.PathLike):
        return ZoneSource(as_path(zones), field)
    if not is_a(zones, "geopandas", "GeoDataFrame"):
        raise InputError(f"Zones are a path or a GeoDataFrame, not {type(zones).__name__}.")
    return ZoneSource(zones, field)


def change(
    before: SceneLike | MapLike,
    after: SceneLike | MapLike,
    output: PathLike,
    *,
    labels: LabelsLike | None = None,
    mask: AreaLike | DataArray | Sequence[AreaLike | DataArray] | None = None,
    area: AreaLike | None = None,
    qgis: bool = False,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Change:
    """Map where the ground changed between two scenes, or cross-tabulate two class maps. The report goes beside it.

    With `labels` for the first scene, it also says from what to what, and writes both dates' maps. `mask` is one
    for both dates, or a list of one for each.
    """
    from landcover.io.maps.reading import open_map
    from landcover.workflows import change as workflow

    with Call(options) as call:
        outputs, maps = (
            workflow.Outputs(as_path(output), qgis, overwrite),
            [_is_map(before), _is_map(after)],
        )
        masks = [
            one for one in (mask if isinstance(mask, list | tuple) else [mask]) if one is not None
        ]
        if not any(maps):
            if len(masks) > 2:
                raise ConfigError(
                    f"Give {Option('mask')} once for both dates, or once for each in their order."
                )
            first_mask, second_mask = (masks[0], masks[-1]) if masks else (None, None)
            first = Call(
                {"config": call.config, "mask": first_mask, "area": area}, SceneOptions
            ).scene(before)
            second = Call({"config": call.config, "mask": second_mask}, SceneOptions).scene(after)
            places = None if labels is None else call.labels(labels)
            return workflow.compare_scenes(first, second, places, outputs, call.config)
        if not all(maps):
            call.scene(after if maps[0] else before)  # which may be no scene either
            raise InputError(
                f"The {'first' if maps[0] else 'second'} date has one band, as a class map has, and the other has "
                "more. Give two scenes or two class maps."
            )
        if labels is not None or masks:
            option = Option("mask" if masks else "labels")
            raise ConfigError(
                f"Class maps are compared as they are. Leave out {option}, or give two scenes."
            )
        earlier = open_map(call.map(cast("MapLike", before), "first map"), call.area(area))
        later = open_map(call.map(cast("MapLike", after), "second map"))
        return workflow.compare_maps(earlier, later, outputs, call.config)


def _is_map(source: Any) -> bool:
    """Whether it is a raster of one band."""
    from landcover.io.rasters import open_raster

    if is_a(source, "xarray", "DataArray"):
        return source.squeeze().ndim <= 2
    if isinstance(source, str | os.PathLike):
        with (
            suppress(InputError),
            open_raster(as_path(source)) as dataset,
        ):  # else a product, or its reader says why
            return dataset.count == 1
    return False


def assess(
    map: MapLike,
    reference: LabelsLike,
    output: PathLike | Sequence[PathLike] = (),
    *,
    design: Literal["stratified", "random"] | None = None,
    zones: PathLike | GeoDataFrame | None = None,
    zone_field: str | None = None,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Assessment:
    """Score a map against points, polygons or a raster, leaving out the pixels that it was trained on.

    `output` names an .html report, a .csv table or both. `design` declares how points not from `sample` were drawn.
    `zones` adds the figures of each district, as `.zones`.
    """
    from landcover.workflows.assess import assess_map

    with Call(options) as call:
        return assess_map(
            call.map(map),
            call.places(reference),
            as_paths(output or ()),
            call.config,
            design=design,
            zones=_zones(zones, zone_field),
            area=call.area(area),
            overwrite=overwrite,
        )


def sample(
    map: MapLike,
    count: int | None = None,
    output: PathLike | None = None,
    *,
    standard_error: float | None = None,
    expected_accuracy: float | None = None,
    floor: int | None = None,
    zones: PathLike | GeoDataFrame | None = None,
    zone_field: str | None = None,
    qgis: bool = False,
    scene: SceneLike | None = None,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> GeoDataFrame:
    """Draw `count` random points, or enough for `standard_error`, stratified by mapped class and off trained pixels.

    Fill in their column `class` and give them to `assess`. `output` keeps them as a .gpkg to label in QGIS, and `qgis`
    adds a project that shows them on `scene`. With `zones`, each class of each district gets points.
    """
    size = standard_error, expected_accuracy, floor
    return draw_sample(
        map, count, output, *size, zones, zone_field, qgis, scene, area, overwrite, **options
    ).points


def draw_sample(
    map: MapLike,
    count: int | None,
    output: PathLike | None,
    standard_error: float | None,
    expected_accuracy: float | None,
    floor: int | None,
    zones: PathLike | GeoDataFrame | None,
    zone_field: str | None,
    qgis: bool,
    scene: SceneLike | None,
    area: AreaLike | None,
    overwrite: bool,
    **options: Unpack[Options],
) -> ValidationSample:
    """The whole result of `sample`, which the command shows."""
    from landcover.workflows.sample import EXPECTED_ACCURACY, SampleSize, sample_map

    with Call(options) as call:
        size = SampleSize(
            count,
            standard_error,
            floor,
            EXPECTED_ACCURACY if expected_accuracy is None else expected_accuracy,
        )
        return sample_map(
            call.map(map),
            size,
            optional_path(output),
            call.config,
            zones=_zones(zones, zone_field),
            qgis=qgis,
            scene=None if scene is None else call.scene(scene),
            area=call.area(area),
            overwrite=overwrite,
        )


def areas(
    map: MapLike,
    output: PathLike | None = None,
    *,
    zones: PathLike | GeoDataFrame | None = None,
    zone_field: str | None = None,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Areas:
    """The hectares of each class, in all and in each of `zones`. Its `.table` is a DataFrame, and `output` a .csv."""
    from landcover.workflows.areas import map_areas

    with Call(options) as call:
        return map_areas(
            call.map(map),
            optional_path(output),
            zones=_zones(zones, zone_field),
            area=call.area(area),
            overwrite=overwrite,
            workers=call.config.workers,
        )


@overload
def refine(
    map: MapLike,
    output: PathLike,
    *,
    merge: Mapping[str, ClassList] | Sequence[str] = (),
    min_area: float | None = None,
    spare: ClassList = (),
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Refinement: ...
@overload
def refine(
    map: MapLike,
    output: None = None,
    *,
    merge: Mapping[str, ClassList] | Sequence[str] = (),
    min_area: float | None = None,
    spare: ClassList = (),
    area: AreaLike | None = None,
    **options: Unpack[Options],
) -> DataArray: ...
def refine(
    map: MapLike,
    output: PathLike | None = None,
    *,
    merge: Mapping[str, ClassList] | Sequence[str] = (),
    min_area: float | None = None,
    spare: ClassList = (),
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> DataArray | Refinement:
    """Merge classes, as `{"green": ["forest", "grass"]}`, then join patches under `min_area` hectares to a neighbour.

    The classes in `spare` keep their small patches, and the config's legend renames and recolours. With `output`, a
    .tif or a .gpkg of dissolved polygons, the result goes there instead of into an array.
    """
    from landcover.workflows import refine as workflow

    with Call(options) as call:
        steps = workflow.Steps(workflow.parse_merges(merge), min_area, spare, call.area(area))
        if output is not None:
            return workflow.refine(call.map(map), as_path(output), steps, call.config, overwrite)
        from landcover.io.coordinates import aligned

        return aligned(workflow.refine_in_memory(call.map(map), steps, call.config), map)


def select(
    table: TableLike, target: str, *, test: TableLike | None = None, **options: Unpack[Options]
) -> Selection:
    """Choose the best features for the classes in the column `target`, and score them on outer folds or on `test`.

    Rows that share a value in a column named `group` stay on one side of every fold.
    """
    from landcover.io.tables.samples import read_samples
    from landcover.workflows.select import select

    with Call(options) as call:
        samples = read_samples(as_table(table), target)
        tested = None if test is None else read_samples(as_table(test), target, like=samples)
        return select(samples, call.config, tested)


def compare(
    tables: TableLike | Sequence[TableLike] | Mapping[str, TableLike],
    target: str,
    output: PathLike | None = None,
    *,
    positive: str | Sequence[str] = (),
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Comparison:
    """Score ways of balancing classes on repeated folds. The folder `output` gets the scores and a report."""
    from landcover.workflows.compare import compare

    with Call(options) as call:
        given: Any
        if isinstance(tables, Mapping):
            given = {name: as_table(table) for name, table in tables.items()}
        else:
            given = [
                as_table(table)
                for table in (tables if isinstance(tables, list | tuple) else [tables])
            ]
        return compare(
            given,
            target,
            optional_path(output),
            call.config,
            positive=positive,
            overwrite=overwrite,
        )
