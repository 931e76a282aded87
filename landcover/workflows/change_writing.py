"""Writing the rasters, the tables, the QGIS project and the report of `change`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.changes.dates import Date
from landcover.changes.history import History
from landcover.changes.pair import no_common_ground
from landcover.changes.registration import Shift
from landcover.changes.tallies import Tally, TransitionStore, certainty, changed_or_not
from landcover.changes.transitions import CERTAINTY, CHANGED, UNCHANGED, FromTo, when_legend
from landcover.core.grid import Window
from landcover.core.legend import Legend
from landcover.core.scene import Area
from landcover.core.sinks import MapTile, Sink, WritingSink, feed
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.io.maps.companions import PART_OF_CHANGE
from landcover.io.maps.reading import open_map
from landcover.io.maps.strength import as_stored, writing_strength
from landcover.io.maps.writing import map_output
from landcover.io.outputs import write_csv
from landcover.io.qgis import project, styles
from landcover.report.beside_map import write_report
from landcover.report.change import change_page
from landcover.report.previews import Picture, map_picture
from landcover.workflows.change_outputs import AREAS_HEADER, Outputs
from landcover.workflows.change_result import Change


@dataclass(frozen=True)
class ChangeSource:
    """What the outputs are made from, whether the dates are scenes or class maps."""

    dates: list[Date]
    shifts: list[Shift | None]
    info: MapInfo  # of the change map, but with the classes of the dates' maps, or with none
    area: Area | None
    windows: list[Window]
    read: Callable[[Window], History]
    date_infos: Sequence[MapInfo] = ()  # of the dates' maps, if they are to be written


class LayerSink(Sink):
    """Gives one layer of each tile's history to a sink that takes the tiles of a map."""

    def __init__(self, sink: Sink, layer_of: Callable[[History], np.ndarray]) -> None:
        self._sink = sink
        self._layer_of = layer_of

    def prepare(self, tile: History) -> Any:
        return self._sink.prepare(MapTile(tile.window, self._layer_of(tile)))

    def add(self, prepared: Any) -> None:
        self._sink.add(prepared)


def _stored_strength(tile: History) -> np.ndarray:
    assert tile.strength is not None
    return as_stored(tile.strength, tile.mapped)


def classes_on(date: int, tile: History) -> np.ndarray:
    """Return a tile's (rows, cols) classes on one date."""
    assert tile.classes is not None
    return tile.classes[date]


def write_maps(
    source: ChangeSource, staged: Outputs, workers: int | None, more_sinks: Sequence[Sink] = ()
) -> Change:
    """Work out each tile's history once, and write every raster and table from it."""
    info = source.info
    tally = Tally(info.grid, source.area, len(info.legend.classes))
    store = TransitionStore(len(info.legend.classes))
    with ExitStack() as files:
        sinks = [tally, *more_sinks, *_open_rasters(source, staged, files, workers)]
        if staged.has_classes:
            sinks.append(store)
        feed(sinks, source.read, source.windows, workers, "Finding change")
        totals = tally.totals
        if not totals.areas.pixels.any():
            raise no_common_ground([date.name for date in source.dates], source.area is not None)
    result = Change(Legend((UNCHANGED, CHANGED)), totals.areas, source.dates, source.shifts, totals)
    if not staged.has_classes:
        return result

    *steps, from_to = totals.from_to_tables(info.legend)
    legend, lookup = store.legend(from_to)
    with map_output(staged.map, replace(info, legend=legend), workers) as output:
        read_tile = partial(store.read_tile, lookup)
        feed([output], read_tile, source.windows, workers, "Writing the transitions")
    areas = store.areas(from_to, totals)
    _write_from_to(staged.table, from_to)
    if staged.is_series:
        for path, step in zip(staged.step_tables, steps, strict=True):
            _write_from_to(path, step)
    _write_areas(staged.areas_table, source.dates, info.legend, totals.dates)
    return replace(result, legend=legend, areas=areas, from_to=from_to, steps=steps)


def _open_rasters(
    source: ChangeSource, staged: Outputs, files: ExitStack, workers: int | None
) -> list[Sink]:
    """Open the rasters that are written tile by tile. They are finished when `files` closes."""
    sinks: list[Sink] = []

    def add_map(path: Path, info: MapInfo, layer_of: Callable[[History], np.ndarray]) -> None:
        sinks.append(LayerSink(files.enter_context(map_output(path, info, workers)), layer_of))

    def beside(kind: str, legend: Legend) -> MapInfo:
        return replace(source.info, legend=legend, provenance={PART_OF_CHANGE: kind})

    if not staged.has_classes:
        info = replace(source.info, legend=Legend((UNCHANGED, CHANGED)))
        add_map(staged.map, info, changed_or_not)
    for index, info in enumerate(source.date_infos):
        add_map(staged.date_map(source.dates[index].key), info, partial(classes_on, index))
    if staged.is_series:
        add_map(staged.when, beside("when", when_legend(source.dates)), History.first_change)
        add_map(staged.uncertain, beside("uncertain", CERTAINTY), certainty)
    if staged.has_scenes:
        write = files.enter_context(writing_strength(staged.strength, source.info.grid, workers))
        sinks.append(WritingSink(write, _stored_strength))
    return sinks


def _write_from_to(path: Path, from_to: FromTo) -> None:
    header, rows = from_to.with_totals()
    write_csv(path, header, [[name, *(round(cell, 4) for cell in cells)] for name, cells in rows])


def _write_areas(
    path: Path, dates: Sequence[Date], legend: Legend, areas: Sequence[ClassAreas]
) -> None:
    rows = [
        [date.title, land.code, land.name, round(hectares, 4)]
        for date, date_areas in zip(dates, areas, strict=True)
        for land, hectares in zip(legend.classes, date_areas.hectares.tolist(), strict=True)
    ]
    write_csv(path, list(AREAS_HEADER), rows)


def map_layer(title: str, class_map: ClassMap, shown: bool) -> project.Layer:
    """Return the QGIS layer of a map that is a file."""
    style = styles.class_style(class_map.info.legend)
    return project.Layer(title, class_map.files[0], class_map.info.grid.crs, [style], shown=shown)


def write_project(
    result: Change, date_layers: list[project.Layer], staged: Outputs, outputs: Outputs
) -> None:
    """Write the QGIS project, with the maps of change above the `date_layers`."""
    grid = open_map(staged.map).info.grid
    style = styles.class_style(result.legend, clear=UNCHANGED.code)
    layers = [project.Layer("Change", staged.map, grid.crs, [style])]
    if staged.is_series:
        layers.append(map_layer("When", open_map(staged.when), shown=False))
        layers.append(map_layer("Certainty of the date", open_map(staged.uncertain), shown=False))
    if staged.has_scenes:
        style = styles.strength_style()
        layers.append(project.Layer("Strength", staged.strength, grid.crs, [style], shown=False))
    final_layers = []
    for layer in [*layers, *date_layers]:
        if layer.path.parent == staged.map.parent:
            layer = replace(layer, path=outputs.map.with_name(layer.path.name))
        final_layers.append(layer)
    project.write_project(
        staged.project, outputs.map.stem, grid, final_layers, folder=outputs.map.parent
    )


def write_change_report(
    result: Change, scene_pictures: list[Picture], date_pictures: list[Picture], staged: Outputs
) -> None:
    """Write the report, with a picture of each date's scene and of its map, where they exist."""
    change_map = open_map(staged.map)
    maps = {"Change": change_map}
    if staged.is_series:
        maps["When"] = open_map(staged.when)
    if result.totals.uncertain:
        maps["Certainty of the date"] = open_map(staged.uncertain)
    page = change_page(
        result,
        staged.map.name,
        change_map.info.grid,
        dates=result.dates,
        totals=result.totals,
        change_pictures=[
            (map_picture(title, class_map), class_map.info.legend)
            for title, class_map in maps.items()
        ],
        scene_pictures=scene_pictures,
        date_pictures=date_pictures,
        from_to=result.from_to,
        steps=result.steps,
    )
    write_report(staged.map, page)
