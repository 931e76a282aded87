"""The plan of a run: from the headers of the inputs to a job for each map."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from landcover.batch.keys import Contents, place_of
from landcover.batch.marks import digest
from landcover.batch.neighbours import Footprint, date_in_path, find_neighbours
from landcover.config import Config
from landcover.core.grid import Grid, Window
from landcover.core.names import listed
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.discovery.offsets import settle

Paths = tuple[Location, ...]


class Header(NamedTuple):
    """What a worker finds out about one input, so that the client can plan the run."""

    description: SceneDescription
    contents: Contents
    crop: Window | InputError  # the part to map, or why the study area leaves none


@dataclass(frozen=True)
class Input:
    """All that a worker needs to open an input. Within a run, the name alone identifies it."""

    name: str
    paths: Paths = field(compare=False)
    description: SceneDescription = field(compare=False)


class Job(NamedTuple):
    """One map to make."""

    input: Input
    key: str  # a digest of all that the map depends on
    place: str  # a digest of where the input is
    identity: str  # a digest of what the input holds
    crop: Window  # the part of the input to map
    neighbours: dict[Window, Input]  # that lend their margins, by their windows on the input's grid

    @property
    def name(self) -> str:
        return self.input.name

    @property
    def grid(self) -> Grid:
        """The grid of the map."""
        return self.input.description.grid[self.crop]

    def tiles(self, config: Config) -> list[Window]:
        """Return the tiles of the map, row by row."""
        return tiles_of(Window(0, 0, *self.crop.shape), config.map.tile_size)


class Plan(NamedTuple):
    """The jobs of a run, and what the summary must say of how they were chosen."""

    jobs: list[Job]
    notes: list[str]
    warnings: list[str]


def plan(paths: dict[str, Paths], headers: dict[str, Header], recipe: str, reach: int) -> Plan:
    """Make a job for each input that has land to map. Both dictionaries are by input name.

    `recipe` is the digest of the model and the settings, and `reach` is how many pixels past its
    edge a map reads. What the inputs leave open is decided here, once for all of them.
    """
    descriptions = settle([header.description for header in headers.values()])
    inputs = [
        Input(name, paths[name], description)
        for name, description in zip(headers, descriptions, strict=True)
    ]
    stamps = {source: _stamp(source, headers[source.name]) for source in inputs}
    neighbourhoods = find_neighbours([_footprint(source) for source in inputs], reach)

    jobs = []
    assumed = []
    doubtful = []
    for source, neighbourhood in zip(inputs, neighbourhoods, strict=True):
        header = headers[source.name]
        if not isinstance(header.crop, Window):
            continue
        window_read = header.crop.pad(reach)
        neighbours = {
            window: inputs[index]
            for window, index in neighbourhood.lenders.items()
            if not window.intersect(window_read).empty
        }
        margins = [(window, stamps[neighbour]) for window, neighbour in neighbours.items()]
        job = Job(
            input=source,
            key=digest(recipe, stamps[source], margins),
            place=place_of(source.paths),
            identity=header.contents.identity,
            crop=header.crop,
            neighbours=neighbours,
        )
        jobs.append(job)
        if neighbours and neighbourhood.date_assumed:
            assumed.append(source.name)
        if neighbourhood.date_doubtful:
            doubtful.append(source.name)
    return Plan(jobs, _assumed_note(assumed), _doubtful_warning(doubtful))


def _stamp(source: Input, header: Header) -> str:
    """Return a digest that changes with an input's files, or with how the run reads them."""
    if source.description.inferred:
        return digest(header.contents.stamp, source.description.inferred)
    return header.contents.stamp


def _footprint(source: Input) -> Footprint:
    path = Path(str(source.paths[0]))
    date = source.description.metadata.date or date_in_path(path)
    return Footprint(f"{path.parent.name}/{source.name}", source.description.grid, date)


def _assumed_note(names: list[str]) -> list[str]:
    if not names:
        return []
    return [
        f"{listed(names, 3)}: No day is stated, so tiles that abut were taken for one image and "
        "read their margins from each other. If their dates differ, put those in their names, "
        "as in tile_2020-06-05.tif."
    ]


def _doubtful_warning(names: list[str]) -> list[str]:
    if not names:
        return []
    return [
        f"{listed(names, 3)}: It is not clear which neighbour has the same date, so its margin was "
        "not read and the border may show. Put each tile's date in its name, as in "
        "tile_2020-06-05.tif."
    ]
