"""Choosing, among the items that a server sent, those that belong in a series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import shapely

from landcover.io.search.place import Place
from landcover.io.search.records import Record
from landcover.series.period import Period

# Why a scene is left out, in words that follow "scenes".
REASONS = {
    "tier_2": "of Tier 2, which is not registered well enough for a series",
    "cloud": "with too much cloud",
    "reprocessed": "that a newer processing replaces",
}


@dataclass(frozen=True)
class Selection:
    """The records that remain after each condition in turn."""

    in_place_and_period: list[Record]
    well_registered: list[Record]
    clear_enough: list[Record]
    kept: list[Record]  # in the order of their dates

    def left_out(self) -> dict[str, int]:
        """Count the scenes of the place and the period that each later condition left out."""
        return {
            "tier_2": len(self.in_place_and_period) - len(self.well_registered),
            "cloud": len(self.well_registered) - len(self.clear_enough),
            "reprocessed": len(self.clear_enough) - len(self.kept),
        }


def select(
    records: Sequence[Record], place: Place, period: Period, max_cloud: float | None
) -> Selection:
    """Apply every condition, whether or not the server did. Cloud that is not stated passes."""
    in_place_and_period = [
        record for record in records if record.date in period and place.meets(record.footprint)
    ]
    well_registered = [record for record in in_place_and_period if not record.is_tier_2]
    clear_enough = well_registered
    if max_cloud is not None:
        clear_enough = [record for record in well_registered if (record.cloud or 0) <= max_cloud]
    kept = _without_older_versions(clear_enough, place)
    kept.sort(key=lambda record: (record.date, record.id))
    return Selection(in_place_and_period, well_registered, clear_enough, kept)


def _without_older_versions(records: Sequence[Record], place: Place) -> list[Record]:
    """Leave out an item if newer ones of the same tile and pass hold all its land in the area.

    Two such items need not be versions of one another. Sentinel-2 may deliver a tile in two
    datastrips, each with a part of the land.
    """
    kept = []
    covered: dict[tuple[str, ...], shapely.Geometry] = {}
    for record in sorted(records, key=lambda record: (record.processed, record.id), reverse=True):
        by_newer = covered.get(record.acquisition, shapely.Polygon())
        if place.meets(record.footprint.difference(by_newer)):
            kept.append(record)
            covered[record.acquisition] = by_newer.union(record.footprint)
    return kept
