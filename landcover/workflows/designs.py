"""Turning a reference's sampling design, recorded or declared, into the strata that weigh its points."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.assessment.confusion import Confusion, ratio
from landcover.assessment.estimates import StratifiedSample
from landcover.assessment.trained import trained_mask
from landcover.grid import Window
from landcover.io.maps import ClassMap
from landcover.io.names import counted
from landcover.io.sample_points import Design
from landcover.progress import track
from landcover.tiles import stream, tiles_of

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

DECLARED_DESIGNS = ("stratified", "random")
_NOTABLE_SHARE = 0.001


def declared_strata(design: str, confusion: Confusion, areas: ClassAreas) -> StratifiedSample:
    """The map's classes are the strata. They sharpen a simple random sample too, if each has points enough."""
    if design == "random" and (confusion.map_totals[areas.pixels > 0] < 2).any():
        return StratifiedSample(confusion.counts[None], areas.hectares.sum(keepdims=True))
    counts = np.eye(len(confusion.counts), dtype=int)[:, :, None] * confusion.counts
    sampled = confusion.map_totals > 0
    return StratifiedSample(counts[sampled], areas.hectares[sampled])


def recorded_strata(
    design: Design, points: GeoDataFrame, class_map: ClassMap, n_classes: int, workers: int | None
) -> StratifiedSample:
    """`points` is the whole sample, with a `class_index` of -1 where a point has no class."""
    mapped, trained = _look_up(points, class_map, workers)
    reference, strata, n_strata = points["class_index"].to_numpy(), design.strata, len(design.hectares)
    on_map = (strata >= 0) & (mapped >= 0)
    usable = on_map & (reference >= 0) & ~trained
    counts = np.zeros((n_strata, n_classes, n_classes), np.int64)
    np.add.at(counts, (strata[usable], mapped[usable], reference[usable]), 1)
    inside, outside = (np.bincount(strata[which], minlength=n_strata) for which in (on_map, (strata >= 0) & ~on_map))
    # A point off the map tells as much with no class as with one, so those are thinned to match the points on it.
    usable_share = ratio(counts.sum(axis=(1, 2)), inside)
    sampled = usable_share > 0
    return StratifiedSample(counts[sampled], design.hectares[sampled], (outside * usable_share)[sampled])


def design_warnings(sample: StratifiedSample, areas: ClassAreas) -> list[str]:
    warnings = []
    covered, mapped = sample.assessed_area, areas.hectares.sum()
    # Points off the map make the covered area an estimate, which may stray a few standard errors by chance.
    if mapped - covered.value > 2 * covered.margin + _NOTABLE_SHARE * mapped:
        warnings.append(
            f"The area-weighted figures describe {covered.value:,.0f} of the map's {mapped:,.0f} hectares. "
            "The rest was not sampled, or lies in a stratum with no usable point."
        )
    if lone := int((sample.sizes < 2).sum()):
        warnings.append(
            f"In {lone} of the strata only one point is usable, so the intervals assume the worst there. "
            "Label more points."
        )
    return warnings


def added_points_warnings(design: Design) -> list[str]:
    added = int((design.strata < 0).sum())
    return [f"The area-weighted figures leave out {counted(added, 'feature')} added to the sample by hand."] * (
        added > 0
    )


def _look_up(points: GeoDataFrame, class_map: ClassMap, workers: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The mapped class of each point, -1 where there is none, and whether it was trained on."""
    from landcover.io.burning import place_shapes

    grid = class_map.info.grid
    drawn = np.flatnonzero((points.geom_type.isin(["Point", "MultiPoint"]) & ~points.is_empty).to_numpy())
    placed = place_shapes(points.iloc[drawn], grid)

    def look_up_tile(tile: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = placed.pixels(tile)
        at = found.rows - tile.top, found.cols - tile.left
        return found.places, class_map.read(tile)[at], trained_mask(class_map.info.trained, grid[tile])[at]

    mapped, trained = np.full(len(points), -1), np.zeros(len(points), bool)
    tiles = [tile for tile in tiles_of(grid.window) if tile.holds(*placed.boxes.T[:2]).any()]
    for places, classes, used in track(stream(look_up_tile, tiles, workers), "Weighing the points", len(tiles)):
        mapped[drawn[places]], trained[drawn[places]] = classes, used
    return mapped, trained
