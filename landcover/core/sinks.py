"""One stream of tiles, and the sinks that make outputs from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from landcover.core.grid import Window
from landcover.core.progress import track
from landcover.core.tiles import stream

Tile = TypeVar("Tile")


@dataclass(frozen=True, eq=False)
class MapTile:
    """The classes of one window of a map."""

    window: Window
    classes: np.ndarray  # (rows, cols) indices in the legend; -1 where there is no class


class Sink(ABC):
    """One output that is made from a stream of tiles, such as a file, a picture or a count.

    A sink needs only `add`. It overrides `prepare` to do its slow work in parallel, or to keep
    only a part of the tile in memory. All sinks get the same tile, so none may change it.
    """

    def prepare(self, tile: Any) -> Any:
        """Return what `add` needs of a tile. This runs on several threads, in any order."""
        return tile

    @abstractmethod
    def add(self, tile: Any, /) -> None:
        """Take a tile as `prepare` returned it. This runs on one thread, in the tiles' order."""


class WritingSink(Sink):
    """Calls `write` with a tile's window, and the array that each of `layers` takes from it."""

    def __init__(self, write: Callable[..., None], *layers: Callable[[Any], np.ndarray]) -> None:
        self._write = write
        self._layers = layers

    def prepare(self, tile: Any) -> tuple[Window, list[np.ndarray]]:
        return tile.window, [layer(tile) for layer in self._layers]

    def add(self, prepared: tuple[Window, list[np.ndarray]]) -> None:
        window, arrays = prepared
        self._write(window, *arrays)


def feed(
    sinks: Sequence[Sink],
    make_tile: Callable[[Window], Tile],
    windows: Sequence[Window],
    workers: int | None,
    stage: str | None = None,
) -> None:
    """Make a tile for each window, on `workers` threads, and give it to every sink.

    Only a few prepared tiles wait at any time, so memory does not grow with the map. `stage`
    names the progress bar.

    >>> class PrintRows(Sink):
    ...     def add(self, tile):
    ...         print(tile.window.top, tile.window.bottom)
    >>> def blank_tile(window):
    ...     return MapTile(window, np.full(window.shape, -1))
    >>> feed([PrintRows()], blank_tile, [Window(0, 0, 2, 2), Window(2, 0, 3, 2)], workers=2)
    0 2
    2 3
    """

    def prepare_for_all(window: Window) -> list[Any]:
        tile = make_tile(window)
        return [sink.prepare(tile) for sink in sinks]

    for prepared in track(stream(prepare_for_all, windows, workers), stage, len(windows)):
        for sink, tile in zip(sinks, prepared, strict=True):
            sink.add(tile)
