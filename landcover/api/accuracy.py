"""Drawing a validation sample, and assessing a map's accuracy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from landcover.api.call import (
    AreaLike,
    Call,
    LabelsLike,
    MapLike,
    Options,
    PathLike,
    SceneLike,
    as_paths,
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
            zones=call.zones(zones, zone_field),
            area=call.area(area),
            overwrite=overwrite,
        )


def sample(
    map: MapLike,
    count: int | None = None,
    output: PathLike | None = None,
    **options: Unpack[SampleOptions],
) -> GeoDataFrame:
    """Draw random points with which to validate a map."""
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
        if options.get("scene") is not None:
            # The area limits the points. The project shows the whole scene around them.
            scene = Call({"config": call.config}).scene(options["scene"])
        return sample_map(
            call.map(map),
            SampleSize(
                count, options.get("standard_error"), options.get("floor"), expected_accuracy
            ),
            optional_path(output),
            call.config,
            zones=call.zones(options.get("zones"), options.get("zone_field")),
            qgis=options.get("qgis", False),
            scene=scene,
            area=call.area(options.get("area")),
            overwrite=options.get("overwrite", False),
        )
