"""Matching the inputs of a run to the model, through their overlaps.

The workers read a few pixels of each input, and the client solves all the matches together.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from landcover.batch.folder import Folder
from landcover.batch.jobs import Input
from landcover.batch.marks import digest
from landcover.batch.pool import Pool, Task
from landcover.batch.records import (
    Record,
    read_records,
    read_solution,
    write_record,
    write_solution,
)
from landcover.batch.results import InputResult
from landcover.core.names import listed
from landcover.core.progress import track
from landcover.errors import NetworkError
from landcover.io.scenes.description import SceneDescription
from landcover.matching.contacts import Places, find_contacts, places_by_scene
from landcover.matching.footprints import Footprint, product_of
from landcover.matching.region import SceneMatch, match_region, readings_of_sample
from landcover.matching.scene_match import DateMatch
from landcover.model import Model
from landcover.model.training_scene import TrainingScene
from landcover.version import VERSION


@dataclass
class Linked:
    """The inputs of a run with their matches, and what is to be stored for the next run."""

    inputs: list[Input]
    absent: list[Input] = field(default_factory=list)  # of earlier runs; they cannot be opened
    failures: dict[str, InputResult] = field(default_factory=dict)
    recipe: str = ""
    new_records: dict[str, Record] = field(default_factory=dict)
    new_solution: tuple[str, dict[str, SceneMatch]] | None = None  # with its evidence

    def store(self, folder: Folder) -> None:
        """Keep what was read and solved. A run that is refused must not call this."""
        for name, record in self.new_records.items():
            write_record(folder, name, self.recipe, record)
        if self.new_solution:
            write_solution(folder, *self.new_solution)
        self.new_records.clear()


def link_inputs(
    pool: Pool, inputs: Sequence[Input], model: Model, folder: Folder, recipe: str, overwrite: bool
) -> Linked:
    """Give each input its match. The inputs of earlier runs into `folder` take part too.

    `recipe` is a digest of all that the inputs' pixels depend on, besides their files.
    """
    # No input's name has a slash.
    trained = {f"/{index}": scene for index, scene in enumerate(model.domain.scenes)}
    samples = {name: scene.sample for name, scene in trained.items() if len(scene.sample.places)}
    if not samples:  # as in a model of format 1
        return Linked(list(inputs))

    earlier = read_records(folder, recipe)
    records = dict(earlier)
    for source in inputs:
        record = earlier.get(source.name)
        if overwrite or not record or (record.stamp, record.version) != (source.stamp, VERSION):
            record = Record(source.footprint, source.stamp, VERSION, {})
        records[source.name] = record._replace(footprint=source.footprint)
    footprints = [records[name].footprint._replace(name=name) for name in sorted(records)]
    for name in samples:
        metadata = trained[name].metadata
        footprints.append(Footprint(name, trained[name].grid, metadata.date, product_of(metadata)))

    contacts = find_contacts(footprints, samples)
    failures = _read_missing(pool, inputs, places_by_scene(contacts), records)
    states = {name: _state(record) for name, record in records.items()}
    evidence = digest(recipe, VERSION, states)
    solution = None if overwrite else read_solution(folder, evidence)
    new_solution = None
    if solution is None:
        readings = {name: record.readings for name, record in records.items()}
        readings |= {name: readings_of_sample(sample) for name, sample in samples.items()}
        recorded = {
            name: {match.date: match.spectral for match in trained[name].matches if match.spectral}
            for name in samples
        }
        solution = match_region(
            footprints,
            contacts,
            readings,
            fixed=recorded,
            reference=model.domain.values,
            bands=model.signature.bands,
            sampled=samples,
        )
        new_solution = (evidence, solution)

    # Where a lone scene lies on a training scene, the model has the last word, as in `classify`.
    tile_counts = Counter(match.image for match in solution.values())
    for contact in contacts:
        match = solution[contact.second]
        if contact.first in samples and match.poor and tile_counts[match.image] == 1:
            solution = solution | {contact.second: SceneMatch(match.image, False, {})}

    given = {source.name for source in inputs}
    absent = [
        Input(name, (), SceneDescription(name, {}), record.stamp, record.footprint)
        for name, record in sorted(records.items())
        if name not in given
    ]
    return Linked(
        inputs=[_with_match(source, solution[source.name], trained) for source in inputs],
        absent=[_with_match(source, solution[source.name], trained) for source in absent],
        failures=failures,
        recipe=recipe,
        new_records={
            name: records[name]
            for name in given
            if overwrite or name not in earlier or _state(earlier[name]) != states[name]
        },
        new_solution=new_solution,
    )


def _state(record: Record) -> list[object]:
    """Return all by which two records of one input can differ."""
    footprint = record.footprint
    return [record.stamp, record.version, footprint.name, footprint.date, sorted(record.readings)]


def _read_missing(
    pool: Pool,
    inputs: Sequence[Input],
    wanted: Mapping[str, list[Places]],
    records: dict[str, Record],
) -> dict[str, InputResult]:
    """Add to `records` the pixels that they lack. Return the inputs that could not be reached."""
    tasks = []
    for source in inputs:
        known = records[source.name].readings
        missing = [places for places in wanted.get(source.name, ()) if places.key not in known]
        if missing:
            tasks.append(Task(source.name, "read_overlaps", (source, missing)))
    if not tasks:
        return {}
    failures = {}
    for name, result in track(pool.run(tasks), "Reading the overlaps", len(tasks)):
        if isinstance(result, NetworkError):  # a second try might map it without its match
            failures[name] = InputResult.failure(result)
        elif not isinstance(result, Exception):  # any other fault shows when it is mapped
            records[name] = records[name]._replace(readings={**records[name].readings, **result})
    return failures


def _with_match(source: Input, match: SceneMatch, trained: Mapping[str, TrainingScene]) -> Input:
    source = replace(source, image=match.image, poor=match.poor)
    if not match.is_linked:
        return source
    titles = [trained[name].title for name in match.through if name in trained]
    neighbours = [name for name in match.through if name not in trained]
    if neighbours:
        titles.append(listed(neighbours, 3))
    matched_to = " and ".join(dict.fromkeys(titles))
    solved = {1: DateMatch(None, matched_to, 1.0)}
    for date, spectral in match.matches.items():
        solved[date] = DateMatch(spectral, matched_to, match.correlation or 1.0, date)
    if match.image in trained:  # it has the matches that the image had in training
        solved |= {recorded.date: recorded for recorded in trained[match.image].matches}
    return replace(source, matches=tuple(solved.values()))
