"""`search`: the scenes of a place and a period, as STAC items that other commands read."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import pystac

from landcover.core import progress
from landcover.core.names import counted
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError, InputError, Option, OutputError
from landcover.io.outputs import check_outputs, write_text
from landcover.io.scenes.discovery.stac import MAX_BYTES
from landcover.io.search.client import Api, Query
from landcover.io.search.empty import why_empty
from landcover.io.search.place import Place
from landcover.io.search.records import Record, as_item_collection
from landcover.io.search.selection import REASONS, select
from landcover.io.search.services import choose_service, is_short_name
from landcover.io.study_area import StudyArea, area_files
from landcover.report.formats import command_line
from landcover.series.period import Period

_LEAST_SHARE_TO_WARN_OF = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class Search(Result):
    """The scenes that a search found."""

    records: Sequence[Record]
    left_out: dict[str, int]  # by the keys of REASONS
    api: str  # with no token
    collections: tuple[str, ...]
    period: Period
    max_cloud: float | None
    area: StudyArea

    @property
    def items(self) -> pystac.ItemCollection:
        """The scenes as pystac's items, in the order of their dates."""
        items = [
            pystac.Item.from_dict(json.loads(record.text), migrate=False, preserve_dict=False)
            for record in self.records
        ]
        return pystac.ItemCollection(items, clone_items=False)

    @property
    def dates(self) -> list[str]:
        """The days that have a scene, as YYYY-MM-DD."""
        return sorted({record.date for record in self.records})

    @property
    def by_month(self) -> dict[str, dict[str, int]]:
        """The number of scenes of each sensor in each month, from the first scene to the last."""
        months: dict[str, Counter[str]] = {}
        first = self.dates[0][:7]
        last = self.dates[-1][:7]
        for year in range(int(first[:4]), int(last[:4]) + 1):
            for number in range(1, 13):
                month = f"{year}-{number:02}"
                if first <= month <= last:
                    months[month] = Counter()
        for record in self.records:
            months[record.date[:7]][record.sensor] += 1
        return {month: dict(counts) for month, counts in months.items()}

    def _figures(self) -> dict[str, Any]:
        return {
            "api": self.api,
            "collections": list(self.collections),
            "from": str(self.period.start),
            "to": str(self.period.end),
            "max_cloud": self.max_cloud,
            "scenes": len(self.records),
            "dates": self.dates,
            "by_month": self.by_month,
            "left_out": self.left_out,
            "files": self._files(),
        }

    def _summary(self) -> Iterator[str | Table]:
        conditions = str(self.period)
        if self.max_cloud is not None:
            conditions += f", with at most {self.max_cloud:g}% cloud"
        yield f"Searched {', '.join(self.collections)} at {self.api}, {conditions}."
        yield f"Found {counted(len(self.records), 'scene')} on {counted(len(self.dates), 'day')}."
        sensors = sorted({record.sensor for record in self.records})
        rows = [
            [month, *(counts.get(sensor, 0) for sensor in sensors)]
            for month, counts in self.by_month.items()
        ]
        yield Table(["Month", *sensors], rows)
        for reason, number in self.left_out.items():
            if number:
                yield f"Left out {counted(number, 'scene')} {REASONS[reason]}."

    def _next_steps(self) -> Iterator[str]:
        if not (self.written and isinstance(self.area, Path)):
            return
        series = (self.written["items"], "--area", self.area)
        yield "For a cloud-free image to look at and to draw labels on, run:"
        yield f"  {command_line('composite', *series, '-o', 'composite.tif')}"
        yield "For a map, run:"
        yield f"  {command_line('classify', *series, '--labels', 'labels.gpkg', '-o', 'map.tif')}"


def search(
    area: StudyArea,
    period: Period,
    output: Path | None,
    *,
    collection: str,
    api: str | None,
    max_cloud: float | None,
    overwrite: bool,
) -> Search:
    """Find the scenes of an area, and write their items to `output`.

    If there is none, nothing is written, and the error names the condition that left none.
    """
    _check_arguments(period, output, max_cloud)
    service = choose_service(collection, api)
    check_outputs([output], area_files(area), overwrite)
    place = Place(area)

    server = Api(service.api)
    query = Query(service.collections, place.outline(), period, max_cloud)
    if api and is_short_name(collection) and not server.has_any(Query(query.collections)):
        query = replace(query, collections=(collection,))  # it may be an id at this server
    records, malformed = _fetch_records(server, query)
    selection = select(records, place, period, max_cloud)
    if not selection.kept:
        raise InputError(why_empty(server, query, place, selection))

    written = {}
    if output:
        write_text(output, as_item_collection(selection.kept))
        written["items"] = output
    return Search(
        records=selection.kept,
        left_out=selection.left_out(),
        api=str(server.address),
        collections=query.collections,
        period=period,
        max_cloud=max_cloud,
        area=area,
        notes=place.notes,
        warnings=list(_warnings(selection.kept, malformed, place)),
        written=written,
    )


def _check_arguments(period: Period, output: Path | None, max_cloud: float | None) -> None:
    if not (period.start and period.end):
        raise ConfigError(f"A search needs both {Option('from_')} and {Option('to')}.")
    if max_cloud is not None and not (isinstance(max_cloud, Real) and 0 <= max_cloud <= 100):
        raise ConfigError(f"{Option('max_cloud')} is a number from 0 to 100, not {max_cloud!r}.")
    if output and output.suffix.lower() not in (".json", ".geojson"):
        raise OutputError(f"Cannot write items to {output}. End its name in .json.")


def _fetch_records(server: Api, query: Query) -> tuple[list[Record], list[str]]:
    """Return the items that the server sends, and the ids of those that cannot be read."""
    records = []
    malformed = []
    size = 0
    # One step, since a server need not say how many items will come.
    with progress.display.get()("Searching", 1):
        for item in server.items(query):
            record = server.read(item)
            if record is None:
                malformed.append(str(item.get("id")))
                continue
            records.append(record)
            size += len(record.text) + len(",\n")
            if size > MAX_BYTES:
                raise InputError(
                    f"The search is past the limit of {MAX_BYTES // 2**20} MB of items. "
                    "Search a shorter period or a smaller area."
                )
    if malformed and not records:
        raise InputError(
            f"Every item that {server.address} sent is malformed, beginning with {malformed[0]!r}. "
            f"Search another {Option('collection')} or {Option('api')}."
        )
    return records, malformed


def _warnings(records: Sequence[Record], malformed: list[str], place: Place) -> Iterator[str]:
    if malformed:
        items = counted(len(malformed), "malformed item")
        yield f"Passed over {items}, beginning with {malformed[0]!r}."
    share_outside = place.share_outside([record.footprint for record in records])
    if share_outside > _LEAST_SHARE_TO_WARN_OF:
        yield f"About {share_outside:.0%} of the area lies in none of these scenes."
    if any(record.lost_token for record in records):
        yield (
            "The service put tokens in the addresses of its files. Tokens are never stored, so "
            "reading the files may need a login in your .netrc file."
        )
