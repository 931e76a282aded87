"""`composite`: one cloud-free stack from a series, and the number of views behind each pixel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from landcover.core.grid import Window
from landcover.core.names import counted
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.summary import Result, Table
from landcover.errors import InputError
from landcover.io.maps.geotiff import check_geotiff_name, writing_raster
from landcover.io.outputs import check_outputs
from landcover.io.scenes.discovery.files import VIEWS_BAND
from landcover.io.scenes.prepared_stacks import stack_tags
from landcover.report.formats import command_line, percent
from landcover.series.period import Period
from landcover.series.series import Series

OUTSIDE = 65_535  # the no-data value of the views

_VIEW_RANGES = ((0, 0), (1, 1), (2, 2), (3, 5), (6, 10), (11, 20), (21, 50), (51, OUTSIDE))
_FEW_VIEWS = 3  # with fewer, a median cannot outvote cloud that the masks missed
_MOST_SHARE_WITH_FEW = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Composite(Result):
    """What a composite was made of.

    Attributes:
        bands: The names of the stack's bands.
        dates: The days that were used, as YYYY-MM-DD.
        seasons: The period of each season. A plain composite has one.
        pixels_by_views: At index n, the number of pixels with n clear views.
    """

    bands: tuple[str, ...]
    dates: tuple[str, ...]
    seasons: tuple[Period, ...]
    pixels_by_views: tuple[int, ...]

    @property
    def period(self) -> Period:
        return Period(self.seasons[0].start, self.seasons[-1].end)

    @property
    def valid_pixels(self) -> int:
        return sum(self.pixels_by_views[1:])

    @property
    def clear_views(self) -> dict[str, int]:
        """The least, the median and the most clear views of a valid pixel."""
        cumulated = np.cumsum(self.pixels_by_views[1:])
        ranks = {"min": 1, "median": (self.valid_pixels + 1) // 2, "max": self.valid_pixels}
        return {name: int(np.searchsorted(cumulated, rank)) + 1 for name, rank in ranks.items()}

    def _dates_in(self, season: Period) -> int:
        return sum(date in season for date in self.dates)

    def _figures(self) -> dict[str, Any]:
        return {
            "files": self._files(),
            "bands": list(self.bands),
            "period": {"from": str(self.period.start), "to": str(self.period.end)},
            "dates": list(self.dates),
            "seasons": [
                {"from": str(season.start), "to": str(season.end), "dates": self._dates_in(season)}
                for season in self.seasons
            ],
            "valid_pixels": self.valid_pixels,
            "unseen_pixels": self.pixels_by_views[0],
            "clear_views": self.clear_views,
            "pixels_by_views": list(self.pixels_by_views),
        }

    def _summary(self) -> Iterator[str | Table]:
        views = self.clear_views
        yield (
            f"A composite of {counted(len(self.dates), 'date')} {self.period}. Its pixels had from "
            f"{views['min']} to {views['max']} clear views, with a median of {views['median']}."
        )
        if len(self.seasons) > 1:
            seasons = [(str(season), self._dates_in(season)) for season in self.seasons]
            yield Table(("Season", "Dates"), seasons)
        rows = []
        for least, most in _VIEW_RANGES:
            most = min(most, views["max"])
            if count := sum(self.pixels_by_views[least : most + 1]):
                label = f"{least} to {most}" if most > least else str(least or "0 (no-data)")
                rows.append((label, f"{count:,}", percent(count / sum(self.pixels_by_views))))
        yield Table(("Clear views", "Pixels", "Share"), rows)

    def _next_steps(self) -> Iterator[str]:
        if stack := self.written.get("stack"):
            yield "To draw labels on it in QGIS, run:"
            yield f"  {command_line('prepare', stack, '-o', stack.with_name('labelling'))}"


def views_file(stack: Path) -> Path:
    """Return the path of the raster that counts the clear views of a composite."""
    return stack.with_name(f"{stack.stem}_views.tif")


def check_composite_outputs(output: Path, inputs: tuple[Path, ...], overwrite: bool) -> None:
    """Refuse an output that cannot be written. Call it early too, before anything is fetched."""
    check_geotiff_name(output)
    check_outputs([output, views_file(output)], inputs, overwrite)


def write_composite(
    series: Series, seasons: int, output: Path, *, overwrite: bool, workers: int | None
) -> Composite:
    """Write the composite of `series` as a float32 stack, with its clear views beside it."""
    job = _Job(series, seasons, workers)
    stack = job.stack
    check_composite_outputs(output, stack.files, overwrite)
    tags = stack_tags(stack)
    views = views_file(output)
    with (
        writing_raster(
            views, stack.grid, "uint16", OUTSIDE, bands=[VIEWS_BAND], workers=workers
        ) as write_views,
        writing_raster(
            output, stack.grid, "float32", np.nan, bands=stack.bands, tags=tags, workers=workers
        ) as write_values,
    ):
        result = job.run(write_values, write_views)
    return replace(result, written={"stack": output, "views": views})


def composite_in_memory(
    series: Series, seasons: int, workers: int | None
) -> tuple[Scene, np.ndarray, np.ndarray, Composite]:
    """Return the stack's description, its values (bands, rows, cols), its views and a summary."""
    job = _Job(series, seasons, workers)
    shape = job.stack.grid.window.shape
    values = np.empty((len(job.stack.bands), *shape), np.float32)
    views = np.empty(shape, np.uint16)

    def keep_values(block: Window, block_values: np.ndarray) -> None:
        values[:, *block.within(job.stack.grid.window)] = block_values

    def keep_views(block: Window, block_views: np.ndarray) -> None:
        views[block.within(job.stack.grid.window)] = np.where(
            block_views == OUTSIDE, 0, block_views
        )

    result = job.run(keep_values, keep_views)
    return job.stack, values, views, result


class _Job:
    """Makes each block of a composite once, and hands it on."""

    def __init__(self, series: Series, seasons: int, workers: int | None) -> None:
        assert series.period
        self._dates = tuple(str(scene.metadata.date) for scene in series.scenes)
        self._periods = tuple(series.period.split(seasons))
        seasonal = series.seasons(self._periods, workers)
        assert seasonal.compositor
        self._compositor = seasonal.compositor
        self.stack = seasonal.stacked()

    def run(
        self,
        write_values: Callable[[Window, np.ndarray], None],
        write_views: Callable[[Window, np.ndarray], None],
    ) -> Composite:
        stack = self.stack
        blocks = self._compositor.blocks.under(stack.grid.window)
        pixels_by_views = np.zeros(len(self._dates) + 1, np.int64)
        for block in track(blocks, "Compositing", len(blocks)):
            values, views = self._compositor(block)
            inside = stack.inside(block)
            pixels_by_views += np.bincount(views[inside], minlength=len(pixels_by_views))
            if not inside.all():
                values[:, :, ~inside] = np.nan
                views[~inside] = OUTSIDE
            write_values(block, values.reshape(len(stack.bands), *block.shape))
            write_views(block, views)
        self._compositor.release()
        if not pixels_by_views[1:].any():
            raise InputError("No date has a clear view of any pixel. Check the masks and the area.")
        return Composite(
            stack.bands,
            self._dates,
            self._periods,
            tuple(pixels_by_views.tolist()),
            notes=[*stack.notes, *self._notes(pixels_by_views)],
            warnings=stack.warnings_on_reading(),
        )

    def _notes(self, pixels_by_views: np.ndarray) -> Iterator[str]:
        share = pixels_by_views[1:_FEW_VIEWS].sum() / pixels_by_views[1:].sum()
        if share > _MOST_SHARE_WITH_FEW:
            yield (
                f"{percent(share)} of the pixels had only one or two clear views, so cloud that "
                "the masks missed may show there."
            )
        for period in self._periods:
            if not any(date in period for date in self._dates):
                yield f"The season {period} has no date, so it is taken from the nearest dates."
