"""Validating a map."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from landcover.api.call import AreaLike, Call, LabelsLike, MapLike, Options, PathLike, as_path, as_paths
from landcover.assessment import result
from landcover.core.summary import Summarised, Table
from landcover.report import assessment as report
from landcover.workflows.assess import assess_map
from landcover.workflows.sample import EXPECTED_ACCURACY, SampleSize, sample_map

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


class Assessment(Summarised, result.Assessment):
    """`confusion` holds the counts and their figures; `weighted` the area-weighted ones, where there is a design."""

    def _summary(self) -> Iterator[str | Table]:
        colours, weighted = [land.colour for land in self.classes], self.weighted
        yield report.describe_design(self)
        if weighted:
            yield Table(["Figure", "Value"], report.headline(weighted.matrix, weighted.overall_accuracy))
            yield Table(*report.weighted_classes(self, weighted), colours)
        else:
            yield Table(["Figure", "Value"], report.headline(self.confusion))
            yield Table(*report.counted_classes(self), colours)
        yield report.describe_counted(self)
        counts = zip(self.names, self.confusion.counts.tolist(), strict=True)
        rows = [[name, *(f"{count:,}" for count in row)] for name, row in counts]
        yield Table(["Map ↓, reference →", *self.names], rows, colours)


def assess(
    map: MapLike,
    reference: LabelsLike,
    output: PathLike | Sequence[PathLike] = (),
    *,
    design: Literal["stratified", "random"] | None = None,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Assessment:
    """Score a map against points, polygons or a raster, leaving out the pixels that it was trained on.

    `output` names an .html report, a .csv table or both. `design` declares how points not from `sample` were drawn.
    """
    with Call(options) as call:
        given = call.map(map), call.places(reference), as_paths(output or ()), call.config
        fields = call.fields_of(assess_map(*given, design=design, area=call.area(area), overwrite=overwrite))
        fields["warnings"] += _untagged(map)
        return Assessment(**fields)


def sample(
    map: MapLike,
    count: int | None = None,
    output: PathLike | None = None,
    *,
    standard_error: float | None = None,
    expected_accuracy: float = EXPECTED_ACCURACY,
    floor: int | None = None,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> GeoDataFrame:
    """Draw `count` random points, or enough for `standard_error`, stratified by mapped class and off trained pixels.

    Fill in their column `class` and give them to `assess`. `output` keeps them as a .gpkg to label in QGIS.
    """
    import geopandas as gpd

    with Call(options) as call:
        size = SampleSize(count, standard_error, floor, expected_accuracy)
        path = call.scratch("points.gpkg") if output is None else as_path(output)
        drawn = sample_map(call.map(map), size, path, call.config, area=call.area(area), overwrite=overwrite)
        points = gpd.read_file(path, layer=0)
        points.attrs["warnings"] = call.reworded(drawn.warnings) + _untagged(map)
        return points


def _untagged(map: MapLike) -> list[str]:
    if isinstance(map, str | os.PathLike) or "LANDCOVER_TRAINED" in map.attrs:
        return []
    from landcover.api.map_arrays import trained_text

    if trained_text(map):
        return []
    return [
        "The array does not say which pixels were trained on, so none is left out. "
        "If it derives from a map made here, give it that map's coordinates with .assign_coords()."
    ]
