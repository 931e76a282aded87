"""What a run has read of each input in order to match it, kept for later runs.

With these records a run reads only the inputs that are new, and a run on some of the inputs finds
the same matches as a run on all. A record that is missing or damaged is made again.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from landcover.batch.folder import Folder
from landcover.batch.ledger import read_ledger
from landcover.core.grid import Grid
from landcover.io.outputs import replacing, write_text
from landcover.matching.contacts import Readings
from landcover.matching.footprints import Footprint
from landcover.matching.region import SceneMatch
from landcover.matching.spectral_match import SpectralMatch

_DAMAGED = (OSError, EOFError, BadZipFile, LookupError, TypeError, ValueError)


class Record(NamedTuple):
    """One input, as matching knows it."""

    footprint: Footprint
    stamp: str  # a digest of its files
    version: str  # of the landcover that read it
    readings: Readings


def read_records(folder: Folder, recipe: str) -> dict[str, Record]:
    """Return the records that were made with `recipe`, by input name.

    An input is forgotten once the user has removed its map.
    """
    removed = {
        name
        for name in read_ledger(folder)
        if not folder.map(name).exists() and not folder.outdated(name).exists()
    }
    return {name: record for name, record in _records(folder, recipe) if name not in removed}


def _records(folder: Folder, recipe: str) -> Iterator[tuple[str, Record]]:
    for path in folder.overlaps.glob("*.pixels"):
        try:
            with path.open("rb") as file:
                about = json.loads(file.readline())
                if about["recipe"] != recipe:
                    continue
                readings = {key: np.load(file) for key in about["places"]}
            grid = Grid.from_json(about["grid"])
            footprint = Footprint(about["name"], grid, about["date"], about["product"])
            yield path.stem, Record(footprint, about["stamp"], about["version"], readings)
        except _DAMAGED:
            continue


def write_record(folder: Folder, name: str, recipe: str, record: Record) -> None:
    """Store a record as a line of JSON, followed by its arrays."""
    about = {
        **record.footprint._asdict(),
        "grid": record.footprint.grid.to_json(),
        "recipe": recipe,
        "stamp": record.stamp,
        "version": record.version,
        "places": list(record.readings),
    }
    with replacing(folder.overlaps / f"{name}.pixels") as scratch, scratch.open("wb") as file:
        file.write(json.dumps(about).encode() + b"\n")
        for values in record.readings.values():
            np.save(file, values)


def read_solution(folder: Folder, evidence: str) -> dict[str, SceneMatch] | None:
    """Return the matches of the last run, if they were solved from the same `evidence`."""
    try:
        stored = json.loads(_solution_file(folder).read_bytes())
        if stored["evidence"] != evidence:
            return None
        matches = [_match_from_json(match) for match in stored["matches"]]
        return {name: matches[index] for name, index in stored["inputs"].items()}
    except _DAMAGED:
        return None


def write_solution(folder: Folder, evidence: str, solution: Mapping[str, SceneMatch]) -> None:
    """Store the matches of all inputs. The match that several tiles share is stored once."""
    indexes: dict[tuple[Any, ...], int] = {}
    matches: list[dict[str, Any]] = []
    inputs = {}
    for name, match in solution.items():
        identity = (match.image, match.is_linked, match.poor, *match.matches.items())
        if identity not in indexes:
            indexes[identity] = len(matches)
            matches.append(_match_to_json(match))
        inputs[name] = indexes[identity]
    stored = {"evidence": evidence, "inputs": inputs, "matches": matches}
    write_text(_solution_file(folder), json.dumps(stored))


def _solution_file(folder: Folder) -> Path:
    return folder.overlaps / "matches.json"


def _match_to_json(match: SceneMatch) -> dict[str, Any]:
    matches = {
        date: {name: array.tolist() for name, array in vars(spectral).items()}
        for date, spectral in match.matches.items()
    }
    return match._asdict() | {"matches": matches}


def _match_from_json(stored: dict[str, Any]) -> SceneMatch:
    matches = {}
    for date, lists in stored["matches"].items():
        arrays = {name: np.array(numbers, np.float32) for name, numbers in lists.items()}
        matches[int(date)] = SpectralMatch(**arrays)
    return SceneMatch(**stored)._replace(matches=matches, through=tuple(stored["through"]))
