"""Why a search found no scene. The server is asked again, with fewer conditions."""

from __future__ import annotations

import math
from dataclasses import replace

from landcover.errors import Option
from landcover.io.search.client import Api, Query
from landcover.io.search.place import Place
from landcover.io.search.records import Record
from landcover.io.search.selection import REASONS, Selection, select


def why_empty(server: Api, query: Query, place: Place, selection: Selection) -> str:
    """Name the condition that left no scene in `selection`, and say what to change."""
    period = query.period
    assert period is not None
    if query.max_cloud is not None and server.can_filter:
        with_cloudy_scenes = _sample(server, replace(query, max_cloud=None))
        selection = select(with_cloudy_scenes, place, period, query.max_cloud)
    if selection.well_registered:
        least_cloud = min(record.cloud or 0 for record in selection.well_registered)
        return (
            f"Every scene of the area {period} has more than {query.max_cloud:g}% cloud. "
            f"Raise {Option('max_cloud')} to {math.ceil(least_cloud)} or more, or leave it out."
        )
    if selection.in_place_and_period:
        return (
            f"The area has only scenes {REASONS['tier_2']}, {period}. "
            f"Search a longer period, or another {Option('collection')}."
        )
    names = ", ".join(query.collections)
    if not server.has_any(Query(query.collections)):
        return (
            f"{server.address} has no collection {names}, or it is empty. "
            f"Give {Option('collection')} an id that the service lists."
        )
    of_any_time = _sample(server, Query(query.collections, query.outline))
    dates = [record.date for record in of_any_time if place.meets(record.footprint)]
    if dates:
        return (
            f"{names} has no scene of the area {period}, though it has some of other days, such "
            f"as {max(dates)}. Change {Option('from_')} and {Option('to')}."
        )
    return (
        f"{names} has no scene of the area at any time. The area spans {place}. "
        f"Check that {Option('area')} is the right place, and has the right CRS."
    )


def _sample(server: Api, query: Query) -> list[Record]:
    records = map(server.read, server.first_items(query))
    return [record for record in records if record]
