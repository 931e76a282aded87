"""The scenes of all dates, on the first one's grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from landcover.changes.pair import COARSER, NoCommonGroundError, Pair, blurred, reflective
from landcover.changes.registration import Shift, register
from landcover.core.scene import Scene


class Timeline(NamedTuple):
    """Scenes in the order given. All lie on the first one's grid, and have its study area."""

    scenes: list[Scene]  # with all their bands and all their detail
    comparable: list[Scene]  # their reflective bands, with no finer detail than the coarsest has
    shifts: list[Shift | None]  # of each later date against the first; None if not measured

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> Timeline:
        """Resample and register each later scene to the first."""
        first, *later = scenes
        pairs = []
        shifts = []
        for scene in later:
            try:
                pair, shift = register(first, scene)
            except NoCommonGroundError:  # as under cloud; other dates may still share its ground
                pair = Pair.of(first, scene)
                shift = None
            pairs.append(pair)
            shifts.append(shift)

        aligned = [first, *(pair.after for pair in pairs)]
        comparable = [reflective(scene) for scene in aligned]
        coarse_grids = [pair.coarse_grid for pair in pairs if pair.coarse_grid]
        if coarse_grids:  # Lost detail is not change.
            coarsest = max(coarse_grids, key=lambda grid: grid.pixel_metres)
            for index, scene in enumerate(scenes):
                if coarsest.pixel_metres > COARSER * scene.grid.pixel_metres:
                    comparable[index] = blurred(comparable[index], coarsest)
        return cls(aligned, comparable, shifts)
