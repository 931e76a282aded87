"""`areas`: the hectares of each class of a map, in all and by zone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from landcover.assessment.areas import ClassAreas
from landcover.core.legend import Legend
from landcover.core.summary import Result, Table
from landcover.errors import OutputError
from landcover.io.maps.background import Entries, settle_classes
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.maps.zone_tally import ZoneTally
from landcover.io.outputs import check_outputs, write_csv
from landcover.io.study_area import StudyArea
from landcover.io.zone_layer import is_zone_layer, write_zone_layer
from landcover.io.zones import ZoneSource, read_zones
from landcover.report.areas import area_table, zone_summary
from landcover.report.formats import number

if TYPE_CHECKING:
    from pandas import DataFrame

_SCREEN_COLUMNS = 100
_COLUMN_GAP = 3


@dataclass(frozen=True, eq=False, repr=False)
class Areas(Result):
    """The `areas` of the whole map, those of `zones` by name, and both as one `table`."""

    legend: Legend
    areas: ClassAreas
    zones: dict[str, ClassAreas]
    overlaps: list[dict[str, str]]

    @property
    def table(self) -> DataFrame:
        """A row for each class, or for each class of each zone."""
        import pandas as pd

        header, rows = self._rows()
        return pd.DataFrame(rows, columns=header).astype({"code": "Int64"})

    def _rows(self) -> tuple[list[str], list[list[Any]]]:
        """Return the header and the rows. No row is a total, so any column can be summed."""
        header = ["code", "class", "pixels", "hectares", "share"]
        if not self.zones:
            return header, [list(row.values()) for row in self.areas.to_json(self.legend)]
        rows = [
            [name, *row.values()]
            for name, areas in self.zones.items()
            for row in areas.to_json(self.legend)
        ]
        return ["zone", *header], rows

    def _figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"areas": self.areas.to_json(self.legend)}
        if self.zones:
            figures["zones"] = [
                {"zone": name, "areas": areas.to_json(self.legend)}
                for name, areas in self.zones.items()
            ]
            figures["overlaps"] = self.overlaps
        return figures

    def _summary(self) -> Iterator[str | Table]:
        yield area_table(self.legend, self.areas)
        if self.areas.unmapped_pixels:
            yield f"Not mapped: {number(self.areas.unmapped_hectares, 1)} ha."
        if self.zones:
            yield from self._by_zone()

    def _by_zone(self) -> Iterator[str | Table]:
        """Give each class a column if those fit across a screen, and otherwise a row."""
        header = ["Hectares in", *self.legend.names]
        rows = [
            [zone, *(number(hectares, 1) for hectares in areas.hectares)]
            for zone, areas in self.zones.items()
        ]
        columns = zip(header, *rows, strict=True)
        width = sum(max(map(len, column)) + _COLUMN_GAP for column in columns)
        if width <= _SCREEN_COLUMNS:
            return zone_summary(header, [[row] for row in rows], text_columns=1)
        return zone_summary(["Zone", "Class", "Hectares"], list(map(self._zone_rows, self.zones)))

    def _zone_rows(self, zone: str) -> list[list[str]]:
        rows = [row for row in self.zones[zone].to_json(self.legend) if row["pixels"]]
        return [[zone, row["name"], number(row["hectares"], 1)] for row in rows]

    def _next_steps(self) -> Iterator[str]:
        yield (
            "These are the areas as mapped. "
            "For error-adjusted areas with intervals, use `sample` and `assess`."
        )


def map_areas(
    source: Path | ClassMap,
    output: Path | None = None,
    *,
    zones: ZoneSource | None = None,
    area: StudyArea | None = None,
    legend_entries: Entries | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> Areas:
    """Count the hectares of each class of a map, and write them as a table or a layer of zones."""
    writes_layer = output is not None and is_zone_layer(output, zones)
    if output and not writes_layer and output.suffix.lower() != ".csv":
        raise OutputError(
            f"{output} must end in .csv for a table, or in .gpkg for a layer of zones."
        )
    class_map, notes = settle_classes(open_map(source, area), legend_entries or {})
    districts = read_zones(zones, class_map.info.grid) if zones else None
    check_outputs([output], [*class_map.files, *(districts.files if districts else ())], overwrite)
    legend = class_map.info.legend
    if districts:
        tally = ZoneTally(districts, class_map)
        whole = tally.scan("Counting", workers)
        result = Areas(
            legend,
            whole,
            tally.areas,
            tally.overlaps,
            notes=notes + districts.notes,
            warnings=tally.warnings,
        )
    else:
        result = Areas(legend, class_map.scan("Counting", workers), {}, [], notes=notes)
    if output and zones and writes_layer:
        figures = {
            zone: {f"{row['name']} mapped ha": row["hectares"] for row in areas.to_json(legend)}
            for zone, areas in result.zones.items()
        }
        write_zone_layer(output, zones, figures)
        result.written["zones"] = output
    elif output:
        write_csv(output, *result._rows())
        result.written["table"] = output
    return result
