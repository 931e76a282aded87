"""The ledger, in which the runs into one folder keep what they know of its maps.

The folder's table of areas is written from it, so that no run must count the maps of another.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from landcover.batch.folder import Folder
from landcover.batch.marks import Mark, read_mark
from landcover.batch.results import AREA_COLUMNS, area_rows
from landcover.errors import InputError
from landcover.io.claims import claiming
from landcover.io.maps.reading import open_map
from landcover.io.outputs import write_csv, write_text

_LONGEST_WAIT = 600  # seconds, for another run to finish with the table


class LedgerEntry(TypedDict, total=False):
    key: str  # of the map that this entry describes
    place: str  # where its input was last seen; it may have moved since the map was made
    rows: list[Any]  # of the table of areas
    mosaic: str  # the path of the last mosaic that used the map
    kept_by: str  # the last version of landcover that found the map up to date


def read_ledger(folder: Folder) -> dict[str, LedgerEntry]:
    """Return the entries by input. If there are none, runs rely on the maps' own marks."""
    try:
        return dict(json.loads(folder.ledger.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def update_ledger(folder: Folder, entries: Mapping[str, LedgerEntry]) -> dict[str, Mark]:
    """Add `entries`, and write the areas of every map in the folder. Return those maps' marks."""
    with _editing(folder) as ledger:
        for name, entry in entries.items():
            ledger.setdefault(name, {}).update(entry)
        marks = {path.stem: read_mark(path) for path in folder.path.glob("*.tif")}
        marks = {name: map_mark for name, map_mark in marks.items() if "key" in map_mark}
        rows = []
        for name, map_mark in sorted(marks.items()):
            entry = ledger.setdefault(name, {})
            if entry.get("key") != map_mark["key"]:  # its run was stopped, or is still going
                try:
                    entry.update(_count_map(folder.map(name), map_mark))
                except InputError:
                    continue  # it is damaged, or another run has just set it aside
            rows += [(name, *row) for row in entry["rows"]]
        write_csv(folder.areas, AREA_COLUMNS, rows)
    return marks


def _count_map(path: Path, map_mark: Mark) -> LedgerEntry:
    class_map = open_map(path)
    rows = list(area_rows(class_map.info.legend, class_map.scan()))
    return LedgerEntry(key=map_mark["key"], place=map_mark.get("place", ""), rows=rows, kept_by="")


def note_mosaic(folder: Folder, names: Iterable[str], mosaic: Path) -> None:
    """Record that the maps of these inputs were joined into `mosaic`."""
    with _editing(folder) as ledger:
        for name in names:
            ledger.setdefault(name, {})["mosaic"] = str(mosaic.resolve())


@contextmanager
def _editing(folder: Folder) -> Iterator[dict[str, LedgerEntry]]:
    with claiming([folder.areas, folder.ledger], _LONGEST_WAIT):
        ledger = read_ledger(folder)
        yield ledger
        write_text(folder.ledger, json.dumps(ledger))
