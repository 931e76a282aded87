"""What a run like an earlier model has changed: in the map, and in the score."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.legend import Legend
from landcover.core.scene import Scene
from landcover.core.sinks import MapTile, Sink
from landcover.core.tiles import tiles_of
from landcover.mapping.classify_tile import classify_tile
from landcover.model import Model
from landcover.report.formats import percent
from landcover.training.retraining import indices_in
from landcover.training.scoring import Paired, finite

_TRANSITIONS_SHOWN = 3
# Mapping a large scene again with the earlier model would double the time, so a sample is
# compared: a quarter of every so many tiles.
_PIXELS_COMPARED_WHOLE = 1_000_000
_TILES_FOR_EACH_COMPARED = 5


class Transition(NamedTuple):
    """Pixels that had one class in the earlier model's map, and have another now."""

    before: str
    after: str
    share: float  # of the pixels that both maps have


class Rerun(Sink):
    """Compares the tiles of the new map with the earlier model's map of them.

    The earlier model has prepared `scene`. `legend` is the new model's, and `paired` has both
    models' scores on the sample sites that both held out.
    """

    def __init__(
        self, scene: Scene, earlier: Model, legend: Legend, paired: Paired | None, config: Config
    ) -> None:
        self.paired = paired
        self._scene = scene
        self._earlier = earlier
        self._legend = legend
        self._new_index = indices_in(legend, earlier, config)
        self._fill_gaps = config.map.fill_gaps
        self._tile_size = config.map.tile_size
        grid = scene.grid
        self._is_sampled = (
            grid.height * grid.width > _PIXELS_COMPARED_WHOLE
            and len(tiles_of(grid.window, self._tile_size)) > _TILES_FOR_EACH_COMPARED
        )
        # A row for each earlier class, and a column for each new one.
        self._pixels = np.zeros((len(earlier.legend.classes), len(legend.classes)), np.int64)

    def prepare(self, tile: MapTile) -> np.ndarray:
        window = self._compared_part(tile.window)
        if window is None:
            return np.zeros_like(self._pixels)
        before = classify_tile(self._scene, self._earlier, window, self._fill_gaps).classes
        after = tile.classes[window.within(tile.window)]
        in_both = (before >= 0) & (after >= 0)
        cells = before[in_both].astype(int) * len(self._legend.classes) + after[in_both]
        return np.bincount(cells, minlength=self._pixels.size).reshape(self._pixels.shape)

    def _compared_part(self, tile: Window) -> Window | None:
        """Choose tiles in a slanting lattice, so that they are spread over the scene."""
        if not self._is_sampled:
            return tile
        row = tile.top // self._tile_size
        col = tile.left // self._tile_size
        if (2 * row + col) % _TILES_FOR_EACH_COMPARED:
            return None
        height, width = tile.shape
        return tile._replace(top=tile.top + height // 2, left=tile.left + width // 2)

    def add(self, pixels: np.ndarray) -> None:
        self._pixels += pixels

    @property
    def transitions(self) -> list[Transition]:
        """The changes of class, largest first."""
        shares = self._pixels / max(self._pixels.sum(), 1)
        transitions = [
            Transition(
                before=self._earlier.legend.names[before],
                after=self._legend.names[after],
                share=float(shares[before, after]),
            )
            for before, after in np.argwhere(shares)
            if self._new_index[before] != after
        ]
        return sorted(transitions, key=lambda transition: -transition.share)

    @property
    def changed_share(self) -> float:
        return sum(transition.share for transition in self.transitions)

    @property
    def text(self) -> str:
        return f"{self._describe_map()} {self._describe_score()}"

    def _describe_map(self) -> str:
        if not self._pixels.any():
            return "The maps could not be compared."
        compared = "a sample of the map" if self._is_sampled else "the map"
        if not self.transitions:
            return f"{compared.capitalize()} is unchanged."
        largest = ", ".join(
            f"{before} to {after} {percent(share)}"
            for before, after, share in self.transitions[:_TRANSITIONS_SHOWN]
        )
        return f"{percent(self.changed_share)} of {compared} changed: most of all {largest}."

    def _describe_score(self) -> str:
        paired = self.paired
        if paired is None:
            return "The scores cannot be compared, since no place was held out in both runs."
        low, high = paired.interval
        if low == high == 0:
            return "Judged by today's labels, the new map and the earlier one score the same."
        if low > 0:
            verdict = "better than"
        elif high < 0:
            verdict = "worse than"
        else:
            verdict = "not clearly better or worse than"
        # A second pair of kappas would contradict the scores that the user has seen.
        return (
            f"Judged by today's labels, the new map is {verdict} the earlier one "
            f"(difference in kappa {paired.after - paired.before:+.3f}, 95% interval {low:+.3f} "
            f"to {high:+.3f}, on {paired.places:,} places). Editing the labels moves the score "
            "by itself, so do not compare it with the earlier score."
        )

    def to_json(self) -> dict[str, Any]:
        paired = self.paired
        return {
            "changed_share": self.changed_share,
            "is_sampled": self._is_sampled,
            "transitions": [
                {"from": before, "to": after, "share": share}
                for before, after, share in self.transitions
            ],
            "places": paired.places if paired else 0,
            "kappa_before": finite(paired.before) if paired else None,
            "kappa_after": finite(paired.after) if paired else None,
            "difference_interval": [finite(end) for end in paired.interval] if paired else None,
            "text": self.text,
        }
