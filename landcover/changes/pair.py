"""Two dates on one grid, read with the same sharpness."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from landcover.core.grid import Grid, Window
from landcover.core.patch import Patch
from landcover.core.scene import REFLECTIVE_BANDS, Pixels, Read, Scene
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.scenes.aligning import align, footprint

# Most of a small study area may have changed, so at least this many pixels a side are sampled.
_LEAST_SAMPLED_SIDE = 512
_COARSER = 1.1  # the ratio of pixel sizes from which the second date counts as coarser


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
        is_coarser = after.grid.pixel_metres > _COARSER * before.grid.pixel_metres
        coarse_grid = after.grid if is_coarser and not nearest else None
        return cls(before, replace(aligned, area=before.area), coarse_grid)

    def reflective(self) -> Pair:
        """Return the pair with only its reflective bands."""
        return replace(self, before=_reflective(self.before), after=_reflective(self.after))

    def read(self, window: Window) -> tuple[Patch, Patch]:
        """Read both dates. In both patches, `valid` is the ground that both dates show."""
        before = Patch.read(self._comparable_before, window)
        after = Patch.read(self.after, window)
        common = before.valid & after.valid
        return before._replace(valid=common), after._replace(valid=common)

    def sample(self, size: int, seed: int) -> Iterator[tuple[Patch, Patch]]:
        """Read the windows of `size` pixels a side that hold common ground, in random order.

        The windows of a small study area also cover the ground around it.
        """
        whole = self.before.grid.window
        margin = max(_LEAST_SAMPLED_SIDE - max(whole.shape), 0) // 2
        windows = tiles_of(whole.pad(margin), size)
        for index in np.random.default_rng(seed).permutation(len(windows)):
            before, after = self.read(windows[index])
            if before.valid.any():
                yield before, after

    @cached_property
    def _comparable_before(self) -> Scene:
        """The first date, with no finer detail than the second. Lost detail is not change."""
        if self.coarse_grid is None:
            return self.before
        blurred = align(averaged(self.before, self.coarse_grid), self.before.grid)
        return self.before.wrap(partial(_BlurredReader, blurred))


def averaged(scene: Scene, coarse_grid: Grid) -> Scene:
    """Return a scene on a coarser grid, with the ground that is sampled around a study area."""
    widened = replace(scene, area=None).crop(scene.grid.window.pad(_LEAST_SAMPLED_SIDE))
    return align(widened, coarse_grid)


def no_common_ground(before_name: str, after_name: str, has_area: bool) -> InputError:
    """Return the error for two dates that never show the same pixel."""
    where = " in the study area" if has_area else ""
    return InputError(
        f"{before_name} and {after_name} have no valid pixel in common{where}: "
        "wherever one has data, the other is no-data or cloud. Choose other dates."
    )


def _reflective(scene: Scene) -> Scene:
    return scene.select([band for band in scene.bands if band in REFLECTIVE_BANDS])


@dataclass(frozen=True)
class _BlurredReader:
    """Reads the blurred scene, and keeps the cloud and no-data of the sharp one."""

    blurred: Scene
    read_sharp: Read

    def __call__(self, window: Window) -> Pixels:
        pixels = self.blurred.read(window)
        return pixels._replace(status=pixels.status | self.read_sharp(window).status)
