"""Compositing one block of a series."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from landcover.core.band_names import is_imaged
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Scene, Status
from landcover.core.stripes import WIDEST_GAP, count_stripes, find_gaps, gaps_amid_clear
from landcover.core.tiles import count_workers, stream
from landcover.errors import InputError, NetworkError
from landcover.series.compositing import _kernels, _stripe_kernels
from landcover.series.compositing._kernels import CLEAR, DOUBTFUL, LANES, Recipe
from landcover.series.compositing.blocks import Blocks, most_block_pixels, sample_windows
from landcover.series.compositing.levels import Levels, sample_points
from landcover.series.period import Period

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

CLOUD_EDGE = 3  # pixels around masked cloud and shadow, which are used only as a last resort
_STRIPE_HALO = WIDEST_GAP + CLOUD_EDGE
_SIGMAS_IN_A_SEASON = 3
_CONTINUING_SHARE = 0.75  # of the pixels of stripes have another one beside them
_JOBS_FOR_EACH_WORKER = 4


class Block(NamedTuple):
    """One composited window.

    Attributes:
        values: float32 (seasons, bands, rows, cols), with NaN where no date has a clear view.
        views: uint16 (rows, cols). The number of dates on which a pixel is not masked.
    """

    values: np.ndarray
    views: np.ndarray


class _Seen(NamedTuple):
    """What one date shows of a block."""

    is_valid: np.ndarray
    stripes: np.ndarray | None


class Compositor:
    """Makes the blocks of a composite, one at a time. Each is spread over the workers.

    Attributes:
        blocks: The windows that it makes.
        unreadable: Why a date could not be read in some block, by the date's name.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        chunk: Window,
        seasons: Sequence[Period],
        workers: int | None,
    ) -> None:
        """`scenes` have one grid and the same bands, and are in the order of their dates."""
        first = scenes[0]
        self.blocks = Blocks.of(first.grid.window, chunk, len(scenes), len(first.bands))
        self.unreadable: dict[str, str] = {}
        self._scenes = scenes
        self._bands = first.bands
        self._workers = count_workers(workers)
        self._levels: Levels | None = None
        self._cube: np.ndarray | None = None
        # The dates with stripes in the sample. A thin or cloudy block may show too few to tell.
        self._striped_dates: set[int] = set()

        # Days count from the first date, so that float32 holds them exactly.
        days = [datetime.date.fromisoformat(str(scene.metadata.date)) for scene in scenes]
        self._days = np.array([(day - days[0]).days for day in days], np.float32)
        centres = [(season.middle - days[0]).days for season in seasons]
        self._centres = np.array(centres, np.float32)
        self._falloffs = np.zeros(len(seasons), np.float32)  # one season weighs all dates alike
        if len(seasons) > 1:
            sigmas = np.array([season.days for season in seasons]) / _SIGMAS_IN_A_SEASON
            self._falloffs[:] = math.log2(math.e) / (2 * sigmas**2)

    def __call__(self, block: Window) -> Block:
        """Composite one of `blocks`. One that is all outside the study area is not read."""
        if not self._scenes[0].inside(block).any():
            return self._blank(block)
        levels = self._measured_levels()
        window = block.pad(self._halo()).intersect(self.blocks.extent)
        values, views = self._composite(window, levels)
        core = block.within(window)
        return Block(values[:, :, *core], views[core])

    def _blank(self, window: Window) -> Block:
        shape = (len(self._centres), len(self._bands), *window.shape)
        return Block(np.full(shape, np.nan, np.float32), np.zeros(window.shape, np.uint16))

    def _halo(self) -> int:
        """Return the pixels to read around a block, so that stripes are filled across its edge.

        A series that has no memory to spare has so many dates that one hardly moves the median.
        """
        pixels = math.prod(self.blocks.first.pad(_STRIPE_HALO).shape)
        fits = pixels <= most_block_pixels(len(self._scenes), len(self._bands))
        return _STRIPE_HALO if self._striped_dates and fits else 0

    def _composite(self, window: Window, levels: Levels) -> Block:
        size = math.prod(window.shape)
        padded_size = math.ceil(size / LANES) * LANES
        cube = self._empty_cube()
        grades = np.zeros((len(self._scenes), padded_size), np.uint8)
        views = np.zeros(window.shape, np.uint16)
        shown = {}
        read = partial(self._read, window, cube, grades)
        for date, seen in enumerate(stream(read, range(len(self._scenes)), self._workers)):
            if seen:
                views += seen.is_valid
                shown[date] = seen.stripes
        if not shown:
            return self._blank(window)

        dates = np.array(list(shown))
        striped = [(date, stripes) for date, stripes in shown.items() if stripes is not None]
        self._run(partial(self._fill_stripes, cube, grades, dates), striped)
        recipe = self._recipe(dates, levels)
        values = np.empty((len(self._centres), len(self._bands), padded_size), np.float32)
        step = math.ceil(padded_size / LANES / self._workers / _JOBS_FOR_EACH_WORKER) * LANES

        def combine(first: int) -> None:
            last = min(first + step, padded_size)
            _kernels.combine(cube, grades, recipe, first, last, values)

        self._run(combine, range(0, padded_size, step))
        return Block(values[:, :, :size].reshape(*values.shape[:2], *window.shape), views)

    def release(self) -> None:
        """Free the memory that is kept from one block to the next."""
        self._cube = None

    def _run(self, work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> list[Outcome]:
        return list(stream(work, jobs, self._workers))

    def _empty_cube(self) -> np.ndarray:
        if self._cube is None:
            pixels = math.prod(self.blocks.first.pad(self._halo()).shape)
            # An odd number of vectors keeps the bands from sharing one set of the CPU's cache.
            vectors = math.ceil(pixels / LANES) | 1
            shape = (len(self._scenes), len(self._bands), vectors * LANES)
            self._cube = np.zeros(shape, np.float32)
        return self._cube

    def _measured_levels(self) -> Levels:
        if self._levels is None:
            windows = sample_windows(self._scenes[0])
            samples = self._run(partial(self._sample, windows), range(len(self._scenes)))
            readable = [points for points in samples if points is not None]
            unseen = np.full_like(readable[0], np.nan)
            stacked = np.stack([unseen if points is None else points for points in samples])
            self._levels = Levels.of(stacked, [is_imaged(band) for band in self._bands])
        return self._levels

    def _sample(self, windows: Sequence[Window], date: int) -> np.ndarray | None:
        """Return a date's points for `Levels.of`, and note whether it has stripes."""
        scene = self._scenes[date]
        try:
            sampled = [scene.read(window) for window in windows]
        except InputError as error:
            self._pass_over(scene, error)
            return None
        if any(_has_stripes(pixels.status) for pixels in sampled):
            self._striped_dates.add(date)
        return sample_points(sampled)

    def _pass_over(self, scene: Scene, error: InputError) -> None:
        """Note a broken file among many. Any other failure is raised."""
        self.unreadable.setdefault(scene.name, str(error))
        if isinstance(error, NetworkError) or 2 * len(self.unreadable) >= len(self._scenes):
            raise error

    def _read(self, block: Window, cube: np.ndarray, grades: np.ndarray, date: int) -> _Seen | None:
        """Put a date's values and grades in their places, unless it shows nothing of the block."""
        scene = self._scenes[date]
        try:
            pixels = scene.read(block)
        except InputError as error:
            self._pass_over(scene, error)
            return None
        is_valid = pixels.valid
        if not is_valid.any():
            return None
        cube[date, :, : is_valid.size] = pixels.values.reshape(len(self._bands), -1)
        date_grades = _grade(pixels.status, is_valid)
        grades[date, : is_valid.size] = date_grades.ravel()
        if date in self._striped_dates or _has_stripes(pixels.status):
            return _Seen(is_valid, gaps_amid_clear(pixels.status, is_clear=date_grades == CLEAR))
        return _Seen(is_valid, stripes=None)

    def _fill_stripes(
        self, cube: np.ndarray, grades: np.ndarray, dates: np.ndarray, job: tuple[int, np.ndarray]
    ) -> None:
        date, stripes = job
        others = dates[dates != date]
        nearest_first = np.argsort(np.abs(self._days[others] - self._days[date]), kind="stable")
        _stripe_kernels.fill_stripes(cube, grades, date, stripes, others[nearest_first])

    def _recipe(self, dates: np.ndarray, levels: Levels) -> Recipe:
        squares = (self._days.astype(float) - self._centres[:, None]) ** 2
        weights = 2 ** (self._falloffs[:, None] * (squares.min(axis=1, keepdims=True) - squares))
        by_band = np.ascontiguousarray(levels.by_date[dates].T)
        visible, infrared = _bands_that_show_cloud(self._bands)
        longest = self._bands.index("swir1") if "swir1" in self._bands else infrared
        usual_visible = float(levels.usual[visible])
        return Recipe(
            dates=dates,
            days=self._days[dates],
            network=sorting_network(len(dates)),
            centres=self._centres,
            falloffs=self._falloffs,
            levels=np.sort(by_band, axis=1),
            level_order=np.argsort(by_band, axis=1),
            targets=np.array([levels.of_season(row) for row in weights], np.float32),
            visible=visible if usual_visible > 0 else -1,
            infrared=infrared,
            longest=longest,
            usual_visible=usual_visible,
            usual_longest=float(levels.usual[longest]),
            is_rounded=levels.are_whole,
        )


def _bands_that_show_cloud(bands: Sequence[str]) -> tuple[int, int]:
    """Return the indexes of the bluest band and the near infrared, or -1 for both."""
    if "nir" in bands and bands[0] in REFLECTIVE_BANDS[:3]:
        return 0, bands.index("nir")
    return -1, -1


def _grade(status: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Return uint8 (rows, cols): CLEAR, DOUBTFUL on the edge of cloud or shadow, or UNSEEN."""
    is_near = (status == np.uint8(Status.CLOUD)) | (status == np.uint8(Status.SHADOW))
    if is_near.any():
        for _ in range(CLOUD_EDGE):
            is_near[1:] |= is_near[:-1]
            is_near[:-1] |= is_near[1:]
            is_near[:, 1:] |= is_near[:, :-1]
            is_near[:, :-1] |= is_near[:, 1:]
    return is_valid * (np.uint8(CLEAR) - is_near * np.uint8(CLEAR - DOUBTFUL))


def _has_stripes(status: np.ndarray) -> bool:
    """Tell whether the fill pixels of a block's (rows, cols) status form stripes."""
    # The valid rows close the stripes that the block's edge cuts.
    gaps = find_gaps(np.pad(status, ((1, 1), (0, 0))))[1:-1]
    continuing = np.count_nonzero(gaps[:, 1:] & gaps[:, :-1])
    are_long = continuing > _CONTINUING_SHARE * np.count_nonzero(gaps)
    return bool(are_long and count_stripes(gaps))


@cache
def sorting_network(count: int) -> np.ndarray:
    """Return the pairs, as (comparisons, 2), whose ordering in turn sorts `count` values.

    This is Batcher's merge exchange: Algorithm 5.2.2M of Knuth's The Art of Computer Programming,
    with its letters.

    >>> sorting_network(3).tolist()
    [[0, 2], [0, 1], [1, 2]]
    """
    pairs = []
    half = (1 << (count - 1).bit_length()) // 2
    p = half
    while p > 0:
        q = half
        r = 0
        d = p
        while d > 0:
            pairs += [(i, i + d) for i in range(count - d) if i & p == r]
            d = q - p
            q //= 2
            r = p
        p //= 2
    return np.array(pairs, np.intp).reshape(-1, 2)
