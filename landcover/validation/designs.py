"""Turning a reference's sampling design, recorded or declared, into the weights of its points."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion, ratio
from landcover.assessment.estimates import SamplePoints, StratifiedSample
from landcover.core.grid import Grid, Window
from landcover.core.ground import measure_pixels, plane_hectares
from landcover.core.names import counted, listed
from landcover.core.places import trained_mask
from landcover.core.progress import track
from landcover.core.tiles import stream, tiles_of
from landcover.errors import ConfigError, InputError, Message, Option
from landcover.io.labels.sample_points import Design
from landcover.io.maps.class_map import ClassMap
from landcover.validation.reference import Reference

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.core.zones import Zones

DECLARED_DESIGNS = ("stratified", "random")
_NOTABLE_SHARE = 0.007  # of the land; two grids may each measure it 0.3% off
_CHANCE_ERRORS = 3  # standard errors by which a sample may fall short by chance


class WeightedSample(NamedTuple):
    """A recorded sample on the assessed map."""

    sample: StratifiedSample | None
    warnings: list[str]
    point_zones: np.ndarray | None = None  # of the sample's points, if it can speak for zones

    def in_zone(self, zone: int, areas: ClassAreas) -> StratifiedSample | None:
        """Return the sample of the zone with this index, or None if no usable point lies there."""
        if self.sample is None or self.point_zones is None:
            return None
        positions = np.flatnonzero(self.point_zones == zone)
        if not len(positions):
            return None
        return self.sample.part(positions).fitted_to(areas.hectares)


class _MapAtPoints(NamedTuple):
    classes: np.ndarray  # -1 where the map has none
    trained: np.ndarray
    zones: np.ndarray


def check_declared(design: str, reference: Reference) -> None:
    """Raise an error unless the user may declare this design for the reference."""
    if design not in DECLARED_DESIGNS:
        raise ConfigError(f"There is no design {design!r}. Choose from {listed(DECLARED_DESIGNS)}.")
    if reference.sample:
        raise InputError(f"{reference.title} records its own design. Leave out {Option('design')}.")
    if reference.labels.kind != "points":
        raise InputError(
            f"Only points drawn at random have a design, and {reference.title} is not points. "
            f"Leave out {Option('design')}."
        )


def declared_strata(design: str, confusion: Confusion, areas: ClassAreas) -> StratifiedSample:
    """Take the map's classes as the strata.

    They sharpen a simple random sample too, if each class has enough points.
    """
    if design == "random" and (confusion.map_totals[areas.pixels > 0] < 2).any():
        total = areas.hectares.sum(keepdims=True)
        return StratifiedSample.from_counts(confusion.counts[None], total)
    cells = np.nonzero(confusion.counts)
    mapped, reference = (np.repeat(index, confusion.counts[cells]) for index in cells)
    _, strata, sizes = np.unique(mapped, return_inverse=True, return_counts=True)
    points = SamplePoints(strata, mapped, reference, areas.hectares[mapped] / sizes[strata])
    return StratifiedSample(points, sizes, len(areas.hectares), areas.hectares)


def recorded_strata(
    design: Design,
    points: GeoDataFrame,
    class_map: ClassMap,
    areas: ClassAreas,
    zones: Zones | None,
    workers: int | None,
) -> WeightedSample:
    """Weigh the points of a sample from `landcover sample`, on the land that `areas` counts.

    `points` holds all of them, and its column `class_index` is -1 where a point has no class.
    """
    on_points = _look_up(points, class_map, zones, workers)
    reference = points["class_index"].to_numpy()
    drawn = design.strata >= 0
    on_map = drawn & (on_points.classes >= 0)
    usable = on_map & (reference >= 0) & ~on_points.trained
    if not usable.any():
        return WeightedSample(None, [])

    def sum_by_stratum(chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(design.strata[chosen], values[chosen], len(design.hectares))

    ones = np.ones(len(points))
    n_drawn = sum_by_stratum(drawn, ones)
    n_on_map = sum_by_stratum(on_map, ones)
    n_usable = sum_by_stratum(usable, ones)
    scale = _ground_scale(design, points, class_map.info.grid)
    hectares = design.hectares * sum_by_stratum(drawn, scale) / n_drawn
    # The usable points of a stratum share the part of it that lies on the map.
    hectares_per_unit = ratio(hectares * n_on_map / n_drawn, sum_by_stratum(usable, scale))
    present, strata = np.unique(design.strata[usable], return_inverse=True)
    sample_points = SamplePoints(
        strata=strata,
        mapped=on_points.classes[usable],
        reference=reference[usable],
        hectares=scale[usable] * hectares_per_unit[design.strata[usable]],
    )
    # Points off the map need no class, so they count in the same share as the points on it.
    sizes = n_usable + (n_drawn - n_on_map) * ratio(n_usable, n_on_map)
    sample = StratifiedSample(sample_points, sizes[present], len(areas.hectares))

    mapped_hectares = areas.hectares.sum()
    if _falls_short(hectares, n_on_map, n_drawn, mapped_hectares):
        warning = Message(
            f"The area-weighted figures describe {sample.described_hectares:,.0f} of the map's "
            f"{mapped_hectares:,.0f} hectares. The rest was not sampled, or lies in a stratum with "
            f"no usable point. If the sample was drawn with {Option('area')}, give that here too.",
            " Until then no zone has an estimate." if zones else "",
        )
        return WeightedSample(sample, [warning])
    sample = sample.fitted_to(areas.hectares)
    warnings = []
    lost_strata = np.count_nonzero((n_usable == 0) & (n_on_map > 0))
    if lost_strata and not sample.unsampled.any():
        warnings.append(
            f"In {lost_strata} of the sample's strata no point is usable, so other strata speak "
            "for that land. Label some points there."
        )
    return WeightedSample(sample, warnings, on_points.zones[usable])


def _falls_short(
    hectares: np.ndarray, n_on_map: np.ndarray, n_drawn: np.ndarray, mapped_hectares: float
) -> bool:
    """Whether the sample was drawn on only a part of the map. The arrays are by stratum."""
    share_on_map = n_on_map / n_drawn
    point_hectares = hectares / n_drawn
    missing = mapped_hectares * (1 - _NOTABLE_SHARE) - hectares @ share_on_map
    variance = (hectares * point_hectares) @ (share_on_map * (1 - share_on_map))
    # Points that fell elsewhere by chance would have added to the variance, as well as to the land.
    variance += missing * point_hectares[share_on_map < 1].max(initial=0)
    return bool(missing > 0 and missing**2 > _CHANCE_ERRORS**2 * variance)


def _ground_scale(design: Design, points: GeoDataFrame, grid: Grid) -> np.ndarray:
    """Return the true hectares that one hectare of the design stands for, at each point.

    That is 1, except in a sample of release 0.1.0. It measured areas on the projection's plane, so
    its strata are whole numbers of the plane's pixels.
    """
    scale = np.ones(len(points))
    nominal_hectares = plane_hectares(grid.transform, grid.crs)
    pixels = design.hectares / nominal_hectares
    measured_on_plane = np.allclose(pixels, pixels.round(), rtol=0, atol=1e-3)
    pixel_area_varies = np.ndim(grid.pixel_hectares(Window(0, 0, 1, 1))) > 0
    if not (grid.crs and grid.crs.is_projected and measured_on_plane and pixel_area_varies):
        return scale
    bounds = points.to_crs(grid.crs).bounds
    x = bounds["minx"].to_numpy()
    y = bounds["miny"].to_numpy()
    placed = np.isfinite(x + y)
    cols, rows = ~grid.transform * (x[placed], y[placed])
    true_hectares = measure_pixels(grid.transform, grid.crs, rows - 0.5, cols - 0.5)
    scale[placed] = np.nan_to_num(true_hectares / nominal_hectares, nan=1)
    return scale


def design_warnings(
    sample: StratifiedSample, names: list[str], left_out: dict[str, int]
) -> list[str]:
    """Warn of classes and strata with too few usable points, and of points that were left out."""
    warnings = []
    unsampled = [names[index] for index in np.flatnonzero(sample.unsampled)]
    if unsampled:
        warnings.append(
            f"There is no usable point on the {sample.unsampled.sum():,.1f} hectares mapped as "
            f"{listed(unsampled)}. The areas take that land as mapped, the accuracies leave it "
            "out, and the intervals allow it to be anything. Label points there."
        )
    if sample.lone_strata:
        warnings.append(
            f"In {sample.lone_strata} of the strata only one point is usable, so the intervals are "
            "wide there. Label more points."
        )
    if left_out["unlabelled"] or left_out["trained"]:
        warnings.append(
            "The area-weighted figures take the points that are unlabelled or were trained on to "
            "be like the others of their stratum. If those were the hard ones, the map looks "
            "better than it is."
        )
    return warnings


def zone_warnings(samples: dict[str, StratifiedSample | None]) -> list[str]:
    """Warn of zones with too few usable points. `samples` has the zones with mapped land."""
    warnings = []
    empty = [name for name, sample in samples.items() if sample is None]
    if empty:
        warnings.append(
            f"There is no usable point, and so no estimate, in {counted(len(empty), 'zone')}: "
            f"{listed(empty)}."
        )
    thin = [name for name, sample in samples.items() if sample and sample.unsampled.any()]
    if thin:
        warnings.append(
            Message(
                f"Some class has no usable point in {counted(len(thin), 'zone')}: {listed(thin)}. "
                "That land is taken as mapped, and the intervals allow it to be anything. A sample "
                f"drawn with {Option('zones')} has points in every class of every zone."
            )
        )
    return warnings


def added_points_warnings(design: Design) -> list[str]:
    """Warn if features were added to the sample after it was drawn."""
    added = int((design.strata < 0).sum())
    if not added:
        return []
    features = counted(added, "feature")
    return [f"The area-weighted figures leave out {features} added to the sample by hand."]


def _look_up(
    points: GeoDataFrame, class_map: ClassMap, zones: Zones | None, workers: int | None
) -> _MapAtPoints:
    """Read the map at each point. Only the tiles that hold a point are read."""
    from landcover.io.labels.burning import place_shapes

    grid = class_map.info.grid
    is_point = points.geom_type.isin(["Point", "MultiPoint"]) & ~points.is_empty
    point_rows = np.flatnonzero(is_point.to_numpy())
    placed = place_shapes(points.iloc[point_rows], grid)

    def look_up_tile(tile: Window) -> tuple[np.ndarray, _MapAtPoints]:
        pixels = placed.pixels(tile)
        cells = np.ravel_multi_index((pixels.rows - tile.top, pixels.cols - tile.left), tile.shape)
        return point_rows[pixels.places], _MapAtPoints(
            classes=class_map.read(tile).take(cells),
            trained=trained_mask(class_map.info.trained, grid[tile]).take(cells),
            zones=zones.burn(tile).at(cells) if zones else np.zeros_like(cells),
        )

    on_points = _MapAtPoints(
        classes=np.full(len(points), -1),
        trained=np.zeros(len(points), bool),
        zones=np.full(len(points), -1),
    )
    tops = placed.boxes[:, 0]
    lefts = placed.boxes[:, 1]
    tiles = [tile for tile in tiles_of(grid.window) if tile.holds(tops, lefts).any()]
    looked_up = stream(look_up_tile, tiles, workers)
    for rows, in_tile in track(looked_up, "Weighing the points", len(tiles)):
        on_points.classes[rows] = in_tile.classes
        on_points.trained[rows] = in_tile.trained
        on_points.zones[rows] = in_tile.zones
    return on_points
