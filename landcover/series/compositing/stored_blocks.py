"""Reading any window of a composite. Each block is made once, and kept in a temporary file.

A map reads its tiles several times, each with a halo. The seasons of a whole scene take gigabytes,
so the system's file cache decides how much of them stays in memory.
"""

from __future__ import annotations

import math
import tempfile
import threading
import weakref
from typing import IO, Any

import numpy as np

from landcover.core.grid import Window
from landcover.core.scene import Pixels, Status
from landcover.errors import OutputError
from landcover.series.compositing.compositor import Compositor


class StoredBlocks:
    """The blocks of one composite. A copy that is sent to another process starts empty."""

    def __init__(self, compositor: Compositor, seasons: int, bands: int) -> None:
        self.compositor = compositor
        self._seasons = seasons
        self._bands = bands
        self._offsets: dict[Window, int] = {}
        self._file: IO[bytes] | None = None
        self._making = threading.Lock()
        self._seeking = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._making:
            self.compositor.release()
        return StoredBlocks, (self.compositor, self._seasons, self._bands)

    def read(self, season: int, window: Window) -> Pixels:
        """Read a window of one season. What no date saw is FILL."""
        pixels = Pixels.blank(self._bands, window)
        for block in self.compositor.blocks.under(window):
            part = block.intersect(window)
            stored = self._mapped(block, season)[:, *part.within(block)]
            values = pixels.values[:, *part.within(window)]
            values[:] = stored
            is_unseen = np.isnan(values[0])
            pixels.status[part.within(window)] = is_unseen * np.uint8(Status.FILL)
            if is_unseen.any():
                np.copyto(values, np.float32(0), where=is_unseen)
        return pixels

    def _mapped(self, block: Window, season: int) -> np.ndarray:
        if block not in self._offsets:
            self._make(block)
        assert self._file
        shape = (self._bands, *block.shape)
        offset = self._offsets[block] + season * 4 * math.prod(shape)
        with self._seeking:
            return np.memmap(self._file, np.float32, "r", offset, shape)

    def _make(self, block: Window) -> None:
        with self._making:
            if block in self._offsets:
                return  # another thread has made it meanwhile
            values = np.ascontiguousarray(self.compositor(block).values)
            try:
                self._offsets[block] = self._append(values)
            except OSError as error:
                raise OutputError(
                    f"Cannot keep the seasons in {tempfile.gettempdir()}: {error.strerror}. "
                    "Free some space there, or name another folder in the variable TMPDIR."
                ) from error
            blocks = self.compositor.blocks
            if len(self._offsets) == len(blocks.under(blocks.extent)):
                self.compositor.release()

    def _append(self, values: np.ndarray) -> int:
        """Write values at the end of the file, and return where they start."""
        with self._seeking:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="landcover-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, 2)
            self._file.write(values.data)
            self._file.flush()
        return offset
