"""The output folder, which is the state that a run resumes from.

Each map carries a key of all that it was made from. An input is the same as before if it is in the same place, or if
its files hold the same. A ledger keeps what runs into one folder share, and the table of areas is written from it.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from landcover.batch.results import AREA_COLUMNS, area_rows
from landcover.errors import InputError, OutputError
from landcover.io.claims import claiming
from landcover.io.maps.geotiff import style_file
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import map_files
from landcover.io.network import Address
from landcover.io.outputs import protect_inputs, refuse_existing, replacing, write_csv, write_text
from landcover.io.qgis import styles
from landcover.io.rasters import open_raster
from landcover.io.scenes.discovery.files import Location
from landcover.io.scenes.stac import Item

FORMAT = 2  # maps of format 1 do not say which input they are of, nor mosaics which maps
_BLOCK, _BLOCKS = 2**16, 64
_ADDED_BY_VIEWERS = (".aux.xml", ".ovr")
_LONGEST_WAIT = 600  # seconds, for another run to finish with the table


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True).encode()).hexdigest()[:16]


def mark(**fields: object) -> dict[str, Any]:
    """The provenance by which a later run knows a map for its own."""
    return {"batch": {"format": FORMAT, **fields}}


def read_mark(path: Path) -> dict[str, Any]:
    """The fields given to `mark`, and the model; none for a file that is missing or that batch did not make."""
    try:
        with open_raster(path) as dataset:
            provenance = json.loads(dataset.tags()["LANDCOVER_PROVENANCE"])
        return dict(provenance["batch"], model=provenance.get("model"))
    except (InputError, LookupError, TypeError, ValueError):
        return {}


@dataclass(frozen=True)
class Folder:
    """Maps lie at the top. What only batch needs is in a hidden folder, out of reach of `FOLDER/*.tif`."""

    path: Path

    @property
    def private(self) -> Path:
        return self.path / ".landcover"

    @property
    def areas(self) -> Path:
        return self.path / "areas.csv"

    @property
    def ledger(self) -> Path:
        return self.private / "maps.json"

    def map(self, name: str) -> Path:
        return self.path / f"{name}.tif"

    def confidence(self, name: str) -> Path:
        return self.private / f"{name}.confidence"

    def outdated(self, name: str) -> Path:
        return self.private / f"{name}.outdated"

    def holds(self, name: str, key: str) -> bool:
        """Whether the map made from `key` is here. One that was set aside by a run that failed is put back."""
        if read_mark(self.confidence(name)).get("key") != key:
            return False
        if not self.map(name).exists() and read_mark(self.outdated(name)).get("key") == key:
            move_map(self.outdated(name), self.map(name))
        return read_mark(self.map(name)).get("key") == key

    def set_aside(self, name: str) -> None:
        """Hide an outdated map of ours until it is made again, and remove the table of areas that counts it."""
        if "key" in read_mark(self.map(name)):
            move_map(self.map(name), self.outdated(name))
            with suppress(OSError):
                self.areas.unlink()

    def drop_outdated(self, name: str) -> None:
        remove_map(self.outdated(name))


def check_paths(
    outputs: dict[Path, Callable[[Path], bool]], inputs: Iterable[Path], overwrite: bool
) -> None:
    """Never replace an input, nor without `overwrite` a foreign file. Each output comes with a test that it is ours."""
    protect_inputs(outputs, inputs)
    refuse_existing(
        [path for path, is_ours in outputs.items() if path.exists() and not is_ours(path)],
        overwrite,
    )


def is_area_table(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.readline(100).rstrip() == ",".join(AREA_COLUMNS).encode()
    except OSError:
        return False


@contextmanager
def keeping_style(path: Path, keep: bool) -> Iterator[None]:
    """Let a style that the user saved outlive the rewriting of its map."""
    style = style_file(path)
    saved = style.read_bytes() if keep and _is_users_style(style) else None
    yield
    if saved is not None:
        with replacing(style) as scratch:
            scratch.write_bytes(saved)


def remove_map(path: Path) -> None:
    for file in map_files(path):
        if not _is_users_style(file):
            file.unlink(missing_ok=True)


def _is_users_style(path: Path) -> bool:
    return (
        path.suffix == ".qml"
        and path.is_file()
        and not path.read_bytes().startswith(styles.STYLE_MARK.encode())
    )


def move_map(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(exist_ok=True)
        for old, new in zip(map_files(source), map_files(target), strict=True):
            if old.exists() and not (_is_users_style(old) or _is_users_style(new)):
                old.replace(new)
            elif not _is_users_style(new):
                new.unlink(missing_ok=True)  # it is another map's
    except OSError as error:
        raise OutputError(
            f"Cannot move {source} to {target}: {error.strerror}. Close it if QGIS or another program has it open."
        ) from error


class Contents(NamedTuple):
    identity: str  # the same for a copy, wherever it is
    stamp: str  # changes when a file does


def place_of(places: Iterable[Location]) -> str:
    """A digest, since maps are shared and paths are private."""
    return digest(sorted(set(map(_whereabouts, places))))


def _whereabouts(place: Location) -> str:
    """An item is the same in whichever search it is found, and an address with whichever token."""
    if isinstance(place, Item):
        return f"{place.name} {place.date}"
    return os.path.normcase(place.resolve()) if isinstance(place, Path) else str(place)


def read_contents(files: Iterable[Path], places: Sequence[Location] = ()) -> Contents:
    """`places` are those that led to `files`. A file that lists items may change while an item does not."""
    lists = {place.origin for place in places if isinstance(place, Item)}
    found = [
        (path.name, *_sample_file(path))
        for path in files
        if not path.is_dir() and path not in lists
    ]
    found = sorted(
        [*found, *(_sample_remote(place) for place in places if not isinstance(place, Path))]
    )
    held = sorted(
        sample for name, sample, _ in found if not name.lower().endswith(_ADDED_BY_VIEWERS)
    )
    return Contents(digest(held), digest(found))


def _sample_remote(place: Address | Item) -> tuple[str, str, object]:
    if isinstance(place, Item):
        return place.name, place.version, 0
    if glance := place.glance:
        return place.name, digest(glance.size, glance.start.hex()), glance.version
    return place.name, digest(str(place)), 0


def _sample_file(path: Path) -> tuple[str, object]:
    """A digest of the file's size and of blocks spread over it, which cover a small file, and its time."""
    status = path.stat()
    sample, last = hashlib.sha256(b"%d:" % status.st_size), max(status.st_size - _BLOCK, 0)
    with path.open("rb") as file:
        for start in (*range(0, last, max(_BLOCK, last // _BLOCKS)), last):
            file.seek(start)
            sample.update(file.read(_BLOCK))
    return sample.hexdigest(), status.st_mtime_ns


class LedgerEntry(TypedDict, total=False):
    key: str  # of the map that this entry describes
    place: str  # where its input was last seen; it may have moved since the map was made
    rows: list[Any]  # of the table of areas
    mosaic: str  # the path of the last mosaic that used the map


def read_ledger(folder: Folder) -> dict[str, LedgerEntry]:
    """The entries by input. Without them, maps are counted again and their marks are relied on."""
    try:
        return dict(json.loads(folder.ledger.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def update_ledger(folder: Folder, news: Mapping[str, LedgerEntry]) -> dict[str, dict[str, Any]]:
    """Write the areas of every map in the folder, whichever run made it. Returns the maps' marks."""
    with _editing(folder) as ledger:
        for name, entry in news.items():
            ledger.setdefault(name, {}).update(entry)
        marks = {
            path.stem: found
            for path in folder.path.glob("*.tif")
            if "key" in (found := read_mark(path))
        }
        rows = []
        for name, found in sorted(marks.items()):
            entry = ledger.setdefault(name, {})
            with suppress(InputError):  # it is damaged, or another run has just set it aside
                if (
                    entry.get("key") != found["key"]
                ):  # its run was stopped, is still going, or kept no ledger
                    made = open_map(folder.map(name))
                    counted = list(area_rows(made.info.legend, made.scan()))
                    entry.update(
                        {"key": found["key"], "place": found.get("place", ""), "rows": counted}
                    )
                rows += [(name, *row) for row in entry["rows"]]
        write_csv(folder.areas, AREA_COLUMNS, rows)
    return marks


def note_mosaic(folder: Folder, names: list[str], mosaic: Path) -> None:
    with _editing(folder) as ledger:
        for name in names:
            ledger.setdefault(name, {})["mosaic"] = str(mosaic.resolve())


@contextmanager
def _editing(folder: Folder) -> Iterator[dict[str, LedgerEntry]]:
    with claiming([folder.areas, folder.ledger], _LONGEST_WAIT):
        ledger = read_ledger(folder)
        yield ledger
        write_text(folder.ledger, json.dumps(ledger))
