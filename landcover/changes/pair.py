"""Two dates on one grid, and how to give them the same sharpness."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.patch import Patch
from landcover.core.scene import REFLECTIVE_BANDS, Pixels, Read, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.scenes.aligning import align, footprint

# Most of a small study area may have changed, so at least this many pixels a side are sampled.
_LEAST_SAMPLED_SIDE = 512
COARSER = 1.1  # the ratio of pixel sizes from which the second date counts as coarser


@dataclass(frozen=True, eq=False)
class Pair:
    """Two scenes. Both lie on the first one's grid, and have its study area."""

    before: Scene
    after: Scene
    coarse_grid: Grid | None = None  # the second date's own grid, if its pixels are larger

    @classmethod
    def of(cls, before: Scene, after: Scene, nearest: bool = False) -> Pair:
        """Resample `after` to the grid of `before`. `nearest` is for bands that hold classes."""
        aligned = align(after, before.grid, nearest)
        if footprint(after.grid, before.grid).empty:
            raise InputError(
                f"{before.name} and {after.name} do not overlap. Give two dates of the same ground."
            )
        is_coarser = after.grid.pixel_metres > COARSER * before.grid.pixel_metres
        coarse_grid = after.grid if is_coarser and not nearest else None
        return cls(before, replace(aligned, area=before.area), coarse_grid)

    def reflective(self) -> Pair:
        """Return the pair with only its reflective bands."""
        return replace(self, before=reflective(self.before), after=reflective(self.after))

    def sample(self, size: int, seed: int) -> Iterator[tuple[Patch, Patch]]:
        """Read the windows of `size` pixels a side that hold common ground, in random order.

        In both patches, `valid` is the ground that both dates show.
        """
        for window in random_windows(self.before.grid, size, seed):
            before = Patch.read(self.before, window)
            after = Patch.read(self.after, window)
            common = before.valid & after.valid
            if common.any():
                yield before._replace(valid=common), after._replace(valid=common)


def random_windows(grid: Grid, size: int, seed: int) -> list[Window]:
    """Return the windows of `size` pixels a side that cover a grid, in random order.

    The windows of a small study area also cover the ground around it.
    """
    margin = max(_LEAST_SAMPLED_SIDE - max(grid.window.shape), 0) // 2
    windows = tiles_of(grid.window.pad(margin), size)
    return [windows[index] for index in np.random.default_rng(seed).permutation(len(windows))]


def blurred(scene: Scene, coarse_grid: Grid) -> Scene:
    """Return a scene on its own grid, with no finer detail than `coarse_grid` holds."""
    without_detail = align(averaged(scene, coarse_grid), scene.grid)
    return scene.wrap(partial(_BlurredReader, without_detail))


def averaged(scene: Scene, coarse_grid: Grid) -> Scene:
    """Return a scene on a coarser grid, with the ground that is sampled around a study area."""
    widened = replace(scene, area=None).crop(scene.grid.window.pad(_LEAST_SAMPLED_SIDE))
    return align(widened, coarse_grid)


class NoCommonGroundError(InputError):
    """The dates never show the same pixel."""


def no_common_ground(names: Sequence[str], has_area: bool) -> NoCommonGroundError:
    """Return the error for dates of which no two show the same pixel."""
    where = " in the study area" if has_area else ""
    return NoCommonGroundError(
        f"{', '.join(names[:-1])} and {names[-1]} have no valid pixel in common{where}: "
        "wherever one has data, the other is no-data or cloud. Choose other dates."
    )


def reflective(scene: Scene) -> Scene:
    """Return a scene with only the bands that are compared."""
    return scene.select([band for band in scene.bands if band in REFLECTIVE_BANDS])


@dataclass(frozen=True)
class _BlurredReader:
    """Reads the blurred scene, and keeps the cloud and no-data of the sharp one."""

    blurred: Scene
    read_sharp: Read

    def __call__(self, window: Window) -> Pixels:
        pixels = self.blurred.read(window)
        return pixels._replace(status=pixels.status | self.read_sharp(window).status)
