"""Opening a scene, and looking at it and its objects."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, overload

import numpy as np

from landcover.api.call import AreaLike, Call, LabelsLike, Options, PathLike, SceneLike, as_path
from landcover.core.summary import Summarised, Table
from landcover.io.outputs import check_outputs
from landcover.report.formats import percent
from landcover.workflows import info as survey

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from xarray import DataArray

    from landcover.workflows.describe import Described
    from landcover.workflows.prepare import Prepared


class Survey(Summarised, survey.Survey):
    """A scene's `pixels` by kind, and each band's `mean` over the valid ones."""

    def _summary(self) -> Iterator[str | Table]:
        scene = self.scene
        facts = filter(None, (scene.units or "no units stated", scene.sensor, scene.level, scene.date))
        yield f"{scene.name}: {scene.grid.width:,} × {scene.grid.height:,} pixels, {', '.join(facts)}."
        kinds = [(kind, f"{count:,}", percent(self.shares[kind])) for kind, count in self.pixels.items()]
        yield Table(["Pixels", "Count", "Share"], kinds)
        yield Table(["Band", "Mean"], [(band, "" if x is None else f"{x:.4g}") for band, x in self.mean.items()])
        yield from scene.notes


def open_scene(scene: SceneLike, *, area: AreaLike | None = None, **options: Unpack[Options]) -> DataArray:
    """A Landsat product, a stack or band files as a Dask-backed float32 array of (band, y, x). No pixel is read yet.

    Bands are named, and values are reflectance where metadata allow. Fill, cloud and all outside `area` are NaN.
    """
    from landcover.io.scenes.arrays import lazy_array

    with Call(options) as call:
        return lazy_array(call.scene(scene, area))


def info(scene: SceneLike, *, area: AreaLike | None = None, **options: Unpack[Options]) -> Survey:
    """How much of a scene can be used, and what values it holds."""
    with Call(options) as call:
        return Survey(**vars(survey.survey_scene(call.scene(scene, area), call.config.workers)))


def prepare(
    scene: SceneLike,
    folder: PathLike,
    *,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Prepared:
    """Fill `folder` with a masked stack, an empty label layer and a QGIS project in which to draw labels."""
    from landcover.workflows import prepare as workflow

    with Call(options) as call:
        opened = call.scene(scene, area)
        return workflow.prepare(opened, as_path(folder), overwrite=overwrite, workers=call.config.workers)


@overload
def segment(
    scene: SceneLike, output: None = None, *, area: AreaLike | None = None, **options: Unpack[Options]
) -> DataArray: ...
@overload
def segment(
    scene: SceneLike,
    output: PathLike,
    *,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Described: ...
def segment(
    scene: SceneLike,
    output: PathLike | None = None,
    *,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> DataArray | Described:
    """Each pixel's object, numbered from 1 with 0 for none. With `output`, a .tif or .gpkg, they go there instead."""
    from landcover.workflows import describe

    with Call(options) as call:
        opened = call.scene(scene, area)
        if output is not None:
            return describe.segment(opened, _checked(output, opened.files, overwrite), call.config)
        from landcover.io.coordinates import aligned, on_grid

        ids = np.zeros(opened.grid.window.shape, np.uint32)
        for share in describe.object_shares(opened, call.config):
            ids[share.tile.within(opened.grid.window)] = share.ids
        return aligned(on_grid(ids, opened.grid, 0, notes=" ".join(opened.notes)).rename("object"), scene)


@overload
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    output: None = None,
    *,
    outlines: bool = True,
    area: AreaLike | None = None,
    **options: Unpack[Options],
) -> GeoDataFrame: ...
@overload
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    *,
    output: PathLike,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Described: ...
def measure(
    scene: SceneLike,
    labels: LabelsLike | None = None,
    output: PathLike | None = None,
    *,
    outlines: bool = True,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> GeoDataFrame | Described:
    """The features of a scene's objects, a row for each. With `output`, a .csv, .parquet or .gpkg, they go there.

    `labels` adds the columns `class` and `group`. The geometry is each object's outline, or with `outlines=False`,
    which is faster, its centre. The table's `attrs` hold `features`, each with its family, `notes` and `warnings`.
    """
    from landcover.features import catalogue
    from landcover.workflows import describe

    with Call(options) as call:
        opened, places = call.scene(scene, area), None if labels is None else call.labels(labels, min_classes=1)
        if output is not None:
            path = _checked(output, (*opened.files, *(places.files if places else ())), overwrite)
            return describe.write_features(opened, path, call.config, places)
        import geopandas as gpd

        features = catalogue(opened.bands)
        tiles, shapes = zip(*describe.object_rows(opened, call.config, features, outlines, places), strict=True)
        columns = {name: np.concatenate([tile.pop(name) for tile in tiles]) for name in list(tiles[0])}
        geometry = np.concatenate(shapes) if outlines else gpd.points_from_xy(columns["x"], columns["y"])
        table = gpd.GeoDataFrame(columns, geometry=geometry, crs=opened.grid.crs, copy=False)
        table.attrs = {
            "features": {feature.name: feature.family for feature in features},
            "notes": call.reworded([*opened.notes, *(places.notes if places else ())]),
            "warnings": call.reworded(places.warnings if places else ()),
        }
        return table


def _checked(output: PathLike, inputs: tuple[Path, ...], overwrite: bool) -> Path:
    check_outputs([path := as_path(output)], inputs, overwrite)
    return path
