"""What the runs into one folder know between them, and the table of areas that is written from it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict

from landcover.batch.folder import Folder, read_mark
from landcover.batch.results import AREA_COLUMNS, area_rows
from landcover.errors import InputError
from landcover.io.claims import claiming
from landcover.io.maps.class_map import open_map
from landcover.io.outputs import write_csv, write_text

_LONGEST_WAIT = 600  # seconds, for another run to finish with the table


class Entry(TypedDict, total=False):
    key: str  # of the map that `place` and `rows` are about
    place: str  # where its input was last seen, which its own mark cannot know
    rows: list[Any]  # of the table of areas
    mosaic: str  # the last that was made with it


def read_ledger(folder: Folder) -> dict[str, Entry]:
    """The entries by input. Without them, maps are counted again and their marks are relied on."""
    try:
        return dict(json.loads(folder.ledger.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def update_ledger(folder: Folder, news: Mapping[str, Entry]) -> dict[str, dict[str, Any]]:
    """Write the areas of every map in the folder, whichever run made it. Returns the maps' marks."""
    with _editing(folder) as ledger:
        for name, entry in news.items():
            ledger.setdefault(name, {}).update(entry)
        marks = {path.stem: found for path in folder.path.glob("*.tif") if "key" in (found := read_mark(path))}
        rows = []
        for name, found in sorted(marks.items()):
            entry = ledger.setdefault(name, {})
            with suppress(InputError):  # it is damaged, or another run has just set it aside
                if entry.get("key") != found["key"]:  # its run was stopped, is still going, or kept no ledger
                    made = open_map(folder.map(name))
                    counted = list(area_rows(made.info.legend, made.scan()))
                    entry.update({"key": found["key"], "place": found.get("place", ""), "rows": counted})
                rows += [(name, *row) for row in entry["rows"]]
        write_csv(folder.areas, AREA_COLUMNS, rows)
    return marks


def note_mosaic(folder: Folder, names: list[str], mosaic: Path) -> None:
    with _editing(folder) as ledger:
        for name in names:
            ledger.setdefault(name, {})["mosaic"] = str(mosaic.resolve())


@contextmanager
def _editing(folder: Folder) -> Iterator[dict[str, Entry]]:
    with claiming([folder.areas, folder.ledger], _LONGEST_WAIT):
        ledger = read_ledger(folder)
        yield ledger
        write_text(folder.ledger, json.dumps(ledger))
