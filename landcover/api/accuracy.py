"""Drawing a validation sample, and assessing a map's accuracy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from landcover.api.call import Call, Options
from landcover.api.inputs import (
    AreaLike,
    LabelsLike,
    MapLike,
    PathLike,
    SceneLike,
    as_area,
    as_label_source,
    as_map,
    as_paths,
    as_zones,
    optional_path,
)

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.workflows.assess import Assessment
    from landcover.workflows.sample import ValidationSample


class SampleOptions(Options, total=False):
    """The keywords of `sample`, which describes them."""

    standard_error: float | None
    expected_accuracy: float | None
    floor: int | None
    zones: PathLike | GeoDataFrame | None
    zone_field: str | None
    qgis: bool
    scene: SceneLike | None
    area: AreaLike | None
    overwrite: bool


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
    """Score a map against reference data. The pixels that it was trained on are left out.

    Parameters
    ----------
    map : path or DataArray
        A raster of class codes.
    reference : path, GeoDataFrame, a list of those, or DataArray
        Points, lines, polygons or a raster with the true classes.
    output : path or list of paths, optional
        Any of an .html report, a .csv table, and a .gpkg of the zones with their figures.
    design : {"stratified", "random"}, optional
        How the points were drawn, if not by `sample`: at random within each class of this map, or
        over all of it.
    zones : path or GeoDataFrame, optional
        The polygons of districts.
    zone_field : str, optional
        The field that names the zones.
    area : path, GeoDataFrame or GeoSeries, optional
        The polygons of a study area. All outside them is left out.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    Assessment
        Its `confusion` has the matrix, `kappa` and the other figures. For a random sample,
        `weighted` has the area-weighted estimates. `zones` has the same for each district.

    Examples
    --------
    >>> import landcover as lc
    >>> assessment = lc.assess(
    ...     "sample_scenes/raleigh/reference.tif", "sample_scenes/raleigh/points.gpkg", field="id"
    ... )
    >>> bool(assessment.confusion.kappa > 0.8)
    True
    """
    from landcover.workflows.assess import assess_map

    with Call(options) as call:
        return assess_map(
            as_map(map),
            as_label_source(reference),
            as_paths(output or ()),
            call.config,
            design=design,
            zones=as_zones(zones, zone_field),
            area=as_area(area),
            overwrite=overwrite,
        )


def sample(
    map: MapLike,
    count: int | None = None,
    output: PathLike | None = None,
    **options: Unpack[SampleOptions],
) -> GeoDataFrame:
    """Draw random points with which to validate a map.

    The points are stratified by mapped class, and avoid the pixels that the map was trained on.
    Fill in their column `class`, and give them to `assess`.

    Parameters
    ----------
    map : path or DataArray
        A raster of class codes.
    count : int, optional
        The number of points. Give either this or `standard_error`.
    output : path, optional
        A .gpkg in which to keep the points, to label them in QGIS.
    standard_error : float, optional
        The wanted standard error of the overall accuracy, such as 0.02.
    expected_accuracy : float, default 0.7
        A guess at the overall accuracy, for `standard_error`.
    floor : int, optional
        The fewest points of a class. By default it is up to 50.
    zones : path or GeoDataFrame, optional
        The polygons of districts.
    zone_field : str, optional
        The field that names the zones.
    qgis : bool, default False
        Write a QGIS project beside `output`.
    scene : path or list of paths, optional
        The scene on which that project shows the points.
    area : path, GeoDataFrame or GeoSeries, optional
        The polygons of a study area. All outside them is left out.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    geopandas.GeoDataFrame
        A row for each point. With `zones`, each class of each district has points.

    Examples
    --------
    >>> import landcover as lc
    >>> points = lc.sample("sample_scenes/raleigh/reference.tif", 140)
    >>> len(points)
    140
    """
    return draw_sample(map, count, output, **options).points


def draw_sample(
    map: MapLike, count: int | None, output: PathLike | None, **options: Unpack[SampleOptions]
) -> ValidationSample:
    """Do the work of `sample`, and return the whole result, which the command shows."""
    from landcover.assessment.sample_size import EXPECTED_ACCURACY, SampleSize
    from landcover.workflows.sample import sample_map

    expected_accuracy = options.get("expected_accuracy")
    if expected_accuracy is None:
        expected_accuracy = EXPECTED_ACCURACY
    with Call(options, SampleOptions) as call:
        scene = None
        source = options.get("scene")
        if source is not None:
            # The area limits the points. The project shows the whole scene around them.
            scene = Call({"config": call.config}).scene(source)
        return sample_map(
            as_map(map),
            SampleSize(
                count, options.get("standard_error"), options.get("floor"), expected_accuracy
            ),
            optional_path(output),
            call.config,
            zones=as_zones(options.get("zones"), options.get("zone_field")),
            qgis=options.get("qgis", False),
            scene=scene,
            area=as_area(options.get("area")),
            overwrite=options.get("overwrite", False),
        )
