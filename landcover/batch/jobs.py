"""The plan of a run: from the headers of the inputs to a job for each map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from landcover.batch.keys import Contents, match_digest, place_of
from landcover.batch.marks import digest
from landcover.batch.neighbours import Neighbourhood, date_in_path, find_neighbours
from landcover.config import Config
from landcover.core.grid import Grid, Window
from landcover.core.names import listed
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.discovery.offsets import settle
from landcover.matching.footprints import Footprint, product_of
from landcover.matching.scene_match import DateMatch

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
    stamp: str = field(compare=False)  # changes with its files, or with how the run reads them
    footprint: Footprint = field(compare=False)
    # The rest is what matching has found. A date with no entry is left to the model.
    matches: tuple[DateMatch, ...] = field(default=(), compare=False)
    image: str | None = field(default=None, compare=False)  # the same for tiles of one image
    poor: str | None = field(default=None, compare=False)  # why it has no match

    @property
    def is_matched(self) -> bool:
        return any(match.spectral for match in self.matches)

    @property
    def is_labelled_image(self) -> bool:
        """Whether it is known to be a tile of a training image that needs no match."""
        return bool(self.matches) and not self.is_matched

    @property
    def matched_stamp(self) -> str:
        """A digest that also changes with its match."""
        if self.poor:
            return digest(self.stamp, "poor match")
        matches = [
            (match.date, match_digest(match.spectral)) for match in self.matches if match.spectral
        ]
        return digest(self.stamp, matches) if matches else self.stamp


class Job(NamedTuple):
    """One map to make."""

    input: Input
    key: str  # a digest of all that the map depends on
    place: str  # a digest of where the input is
    identity: str  # a digest of what the input holds
    crop: Window  # the part of the input to map
    neighbours: dict[Window, Input]  # that lend their margins, by their windows on the input's grid
    other_keys: tuple[str, ...] = ()  # a finished map with one of these is as good, or better

    @property
    def name(self) -> str:
        return self.input.name

    @property
    def grid(self) -> Grid:
        """The grid of the map."""
        return self.input.footprint.grid[self.crop]

    def tiles(self, config: Config) -> list[Window]:
        """Return the tiles of the map, row by row."""
        return tiles_of(Window(0, 0, *self.crop.shape), config.map.tile_size)


class Plan(NamedTuple):
    """The jobs of a run, and what the summary must say of how they were chosen."""

    jobs: list[Job]
    notes: list[str]
    warnings: list[str]


def settled_inputs(paths: dict[str, Paths], headers: dict[str, Header]) -> list[Input]:
    """Return the inputs that have a header. What they leave open is decided here, once for all."""
    descriptions = settle([header.description for header in headers.values()])
    inputs = []
    for (name, header), description in zip(headers.items(), descriptions, strict=True):
        stamp = header.contents.stamp
        if description.inferred:
            stamp = digest(stamp, description.inferred)
        path = Path(str(paths[name][0]))
        metadata = description.metadata
        date = metadata.date or date_in_path(path)
        footprint = Footprint(
            f"{path.parent.name}/{name}", description.grid, date, product_of(metadata)
        )
        inputs.append(Input(name, paths[name], description, stamp, footprint))
    return inputs


def plan(
    inputs: Sequence[Input],
    absent: Sequence[Input],
    headers: dict[str, Header],
    recipes: Sequence[str],
    reach: int,
) -> Plan:
    """Make a job for each input that has land to map.

    Args:
        inputs: Those of this run.
        absent: Those of earlier runs only. A map that has read their margins is kept.
        headers: By input name.
        recipes: The digest of the model and the settings, and then any that will do as well.
        reach: How many pixels past its edge a map reads.
    """
    neighbourhoods = find_neighbours([source.footprint for source in inputs], reach)
    known = [*inputs, *absent]
    with_absent = neighbourhoods
    if absent:
        with_absent = find_neighbours([source.footprint for source in known], reach)
    stamps = {source: source.matched_stamp for source in known}

    def lenders(source: Input, neighbourhood: Neighbourhood, crop: Window) -> dict[Window, Input]:
        return {
            window: known[index]
            for window, index in neighbourhood.lenders.items()
            if not window.intersect(crop.pad(reach)).empty and _lends(known[index], source, window)
        }

    def key(recipe: str, source: Input, neighbours: dict[Window, Input]) -> str:
        margins = [(window, stamps[neighbour]) for window, neighbour in neighbours.items()]
        return digest(recipe, stamps[source], margins)

    jobs = []
    assumed = []
    doubtful = []
    for source, neighbourhood, fuller in zip(inputs, neighbourhoods, with_absent, strict=False):
        header = headers[source.name]
        if not isinstance(header.crop, Window):
            continue
        neighbours = lenders(source, neighbourhood, header.crop)
        own_key = key(recipes[0], source, neighbours)
        other_keys = {
            key(recipe, source, lenders(source, fuller, header.crop)) for recipe in recipes
        }
        job = Job(
            input=source,
            key=own_key,
            place=place_of(source.paths),
            identity=header.contents.identity,
            crop=header.crop,
            neighbours=neighbours,
            other_keys=tuple(other_keys - {own_key}),
        )
        jobs.append(job)
        images = {neighbour.image for neighbour in neighbours.values()}
        if neighbourhood.date_assumed and source.image in images:
            assumed.append(source.name)
        if neighbourhood.date_doubtful:
            doubtful.append(source.name)
    return Plan(jobs, _assumed_note(assumed), _doubtful_warning(doubtful))


def _lends(neighbour: Input, source: Input, window: Window) -> bool:
    """Tell whether a neighbour on `window` is read. One with another match must touch the input."""
    has_match = source.is_matched or neighbour.is_matched
    if neighbour.image == source.image or not has_match:
        return True
    return not window.intersect(source.footprint.grid.window.pad(1)).empty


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
