"""Turning a reference's sampling design, recorded or declared, into the strata that weigh its points."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion, ratio
from landcover.assessment.estimates import StratifiedSample
from landcover.core.grid import Grid, Window
from landcover.core.ground import measure_pixels, plane_hectares
from landcover.core.names import counted, listed
from landcover.core.places import trained_mask
from landcover.core.progress import track
from landcover.core.tiles import stream, tiles_of
from landcover.errors import Message, Option
from landcover.io.labels.sample_points import Design
from landcover.io.maps.class_map import ClassMap

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.core.zones import Zones

DECLARED_DESIGNS = ("stratified", "random")
_NOTABLE_SHARE = 0.007  # of the ground; two grids may each measure it 0.3% off
_CHANCE_ERRORS = 3


class Weighed(NamedTuple):
    """`in_zone(index, areas)` gives the sample of one zone, or None if it says nothing of that zone."""

    sample: StratifiedSample | None
    warnings: list[str]
    in_zone: Callable[[int, ClassAreas], StratifiedSample | None] = lambda zone, areas: None


def declared_strata(design: str, confusion: Confusion, areas: ClassAreas) -> StratifiedSample:
    """The map's classes are the strata. They sharpen a simple random sample too, if each has points enough."""
    if design == "random" and (confusion.map_totals[areas.pixels > 0] < 2).any():
        return StratifiedSample(confusion.counts[None], areas.hectares.sum(keepdims=True))
    return StratifiedSample(confusion.counts[None], np.ones(1)).fitted_to(areas.hectares)


def recorded_strata(
    design: Design,
    points: GeoDataFrame,
    class_map: ClassMap,
    areas: ClassAreas,
    zones: Zones | None,
    workers: int | None,
) -> Weighed:
    """The sample on the ground that `areas` counts. `points` has a `class_index` of -1 for no class."""
    mapped, trained, point_zones = _look_up(points, class_map, zones, workers)
    reference, strata = points["class_index"].to_numpy(), design.strata
    n_strata, n_classes = len(design.hectares), len(areas.hectares)
    drawn = strata >= 0
    on_map = drawn & (mapped >= 0)
    usable = on_map & (reference >= 0) & ~trained
    if not usable.any():
        return Weighed(None, [])
    sizes, inside, used = (
        np.bincount(strata[which], minlength=n_strata) for which in (drawn, on_map, usable)
    )
    scale = _ground_scale(design, points, class_map.info.grid)
    hectares = design.hectares * np.bincount(strata[drawn], scale[drawn]) / sizes
    sampled = used > 0
    weights = scale * ratio(used, np.bincount(strata[usable], scale[usable], n_strata))[strata]

    def count(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The strata of some points, numbered among those `sampled`, and the points' counts in each."""
        present, among = np.unique(strata[chosen], return_inverse=True)
        counts = np.zeros((len(present), n_classes, n_classes))
        np.add.at(counts, (among, mapped[chosen], reference[chosen]), weights[chosen])
        return np.cumsum(sampled)[present] - 1, counts

    def in_zone(zone: int, zone_areas: ClassAreas) -> StratifiedSample | None:
        chosen = np.flatnonzero(usable & (point_zones == zone))
        return sample.part(*count(chosen)).fitted_to(zone_areas.hectares) if len(chosen) else None

    # A point off the map tells as much with no class as with one, so those are thinned to match the points on it.
    sample = StratifiedSample(
        count(usable)[1], hectares[sampled], ((sizes - inside) * ratio(used, inside))[sampled]
    )
    whole = areas.hectares.sum()
    if _falls_short(hectares, inside, sizes, whole):
        partial = Message(
            f"The area-weighted figures describe {sample.described_hectares:,.0f} of the map's {whole:,.0f} hectares. "
            "The rest was not sampled, or lies in a stratum with no usable point. If the sample was drawn with "
            f"{Option('area')}, give that here too.",
            " Until then no zone has an estimate." if zones else "",
        )
        return Weighed(sample, [partial])
    fitted, lost = sample.fitted_to(areas.hectares), int((~sampled & (inside > 0)).sum())
    warning = f"In {lost} of the sample's strata no point is usable, so others speak for that ground. Label some there."
    return Weighed(fitted, [warning] if lost and not np.any(fitted.unsampled) else [], in_zone)


def _falls_short(hectares: np.ndarray, inside: np.ndarray, sizes: np.ndarray, whole: float) -> bool:
    """Whether the sample was drawn on only a part of `whole`, judging by how many of its points lie there."""
    share, weights = inside / sizes, hectares / sizes
    missing = whole * (1 - _NOTABLE_SHARE) - hectares @ share
    # Points that fell elsewhere by chance would have added to the variance, as well as to the ground.
    variance = (hectares * weights) @ (share * (1 - share)) + missing * weights[share < 1].max(
        initial=0
    )
    return bool(missing > 0 and missing**2 > _CHANCE_ERRORS**2 * variance)


def _ground_scale(design: Design, points: GeoDataFrame, grid: Grid) -> np.ndarray:
    """The ground that a hectare of the design stands for, at each point.

    It is 1, but release 0.1.0 drew and measured on the projection's plane, so that its strata are whole numbers of the
    plane's pixels.
    """
    plane, scale = plane_hectares(grid.transform, grid.crs), np.ones(len(points))
    pixels = design.hectares / plane
    on_plane = np.allclose(pixels, pixels.round(), rtol=0, atol=1e-3)
    if (
        grid.crs
        and grid.crs.is_projected
        and on_plane
        and np.ndim(grid.pixel_hectares(Window(0, 0, 1, 1)))
    ):
        x, y = points.to_crs(grid.crs).bounds.to_numpy().T[:2]
        placed = np.isfinite(x + y)
        cols, rows = ~grid.transform * (x[placed], y[placed])
        scale[placed] = np.nan_to_num(
            measure_pixels(grid.transform, grid.crs, rows - 0.5, cols - 0.5) / plane, nan=1
        )
    return scale


def design_warnings(sample: StratifiedSample, names: list[str]) -> list[str]:
    warnings = []
    if unsampled := [names[index] for index in np.flatnonzero(sample.unsampled)]:
        warnings.append(
            f"There is no usable point on the {np.sum(sample.unsampled):,.1f} hectares mapped as {listed(unsampled)}. "
            "The areas take that ground as mapped, the accuracies leave it out, and the intervals allow it to be "
            "anything. Label points there."
        )
    if lone := int((sample.sizes < 2).sum()):
        warnings.append(
            f"In {lone} of the strata only one point is usable, so the intervals are wide there. Label more points."
        )
    return warnings


def zone_warnings(samples: dict[str, StratifiedSample | None]) -> list[str]:
    """`samples` is of the zones that have mapped ground."""
    warnings = []
    if empty := [name for name, sample in samples.items() if sample is None]:
        warnings.append(
            f"There is no usable point, and so no estimate, in {counted(len(empty), 'zone')}: {listed(empty)}."
        )
    if thin := [name for name, sample in samples.items() if sample and np.any(sample.unsampled)]:
        warnings.append(
            Message(
                f"Some class has no usable point in {counted(len(thin), 'zone')}: {listed(thin)}. That ground is taken "
                f"as mapped, and the intervals allow it to be anything. A sample drawn with {Option('zones')} has "
                "points in every class of every zone."
            )
        )
    return warnings


def added_points_warnings(design: Design) -> list[str]:
    added = int((design.strata < 0).sum())
    warning = f"The area-weighted figures leave out {counted(added, 'feature')} added to the sample by hand."
    return [warning] if added else []


def _look_up(
    points: GeoDataFrame, class_map: ClassMap, zones: Zones | None, workers: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mapped class of each point, -1 where there is none, whether it was trained on, and its zone."""
    from landcover.io.labels.burning import place_shapes

    grid = class_map.info.grid
    drawn = np.flatnonzero(
        (points.geom_type.isin(["Point", "MultiPoint"]) & ~points.is_empty).to_numpy()
    )
    placed = place_shapes(points.iloc[drawn], grid)

    def look_up_tile(tile: Window) -> tuple[np.ndarray, ...]:
        found = placed.pixels(tile)
        at = found.rows - tile.top, found.cols - tile.left
        zone = (
            zones.burn(tile).at(np.ravel_multi_index(at, tile.shape))
            if zones
            else np.zeros_like(found.places)
        )
        return (
            found.places,
            class_map.read(tile)[at],
            trained_mask(class_map.info.trained, grid[tile])[at],
            zone,
        )

    mapped, trained, point_zones = (
        np.full(len(points), -1),
        np.zeros(len(points), bool),
        np.full(len(points), -1),
    )
    tiles = [tile for tile in tiles_of(grid.window) if tile.holds(*placed.boxes.T[:2]).any()]
    for places, classes, used, zone in track(
        stream(look_up_tile, tiles, workers), "Weighing the points", len(tiles)
    ):
        mapped[drawn[places]], trained[drawn[places]], point_zones[drawn[places]] = (
            classes,
            used,
            zone,
        )
    return mapped, trained, point_zones
