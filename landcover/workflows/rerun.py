"""What a run like an earlier model has changed: in the map, and in the score."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from landcover.config import Config
from landcover.core.legend import Legend
from landcover.core.scene import Scene
from landcover.core.tiles import stream
from landcover.mapping.classify_tile import TileClasses, classify_tile
from landcover.model import Model
from landcover.report.formats import percent
from landcover.training.retraining import Paired, indices_in
from landcover.training.scoring import finite

_TRANSITIONS_SHOWN = 3


class Rerun:
    def __init__(
        self, scene: Scene, earlier: Model, legend: Legend, paired: Paired | None, config: Config
    ) -> None:
        self._scene, self._earlier, self._legend, self._config = scene, earlier, legend, config
        self.paired = paired
        self._pixels = np.zeros((len(earlier.legend.classes), len(legend.classes)), np.int64)

    def watch(self, tiles: Iterable[TileClasses]) -> Iterator[TileClasses]:
        """Pass the new map's tiles on, setting each beside the earlier model's map of it."""

        def beside(new: TileClasses) -> tuple[TileClasses, np.ndarray]:
            old = classify_tile(self._scene, self._earlier, new.tile, self._config.map.fill_gaps)[
                0
            ].classes
            both = (old >= 0) & (new.classes >= 0)
            pairs = old[both].astype(int) * self._pixels.shape[1] + new.classes[both]
            return new, np.bincount(pairs, minlength=self._pixels.size).reshape(self._pixels.shape)

        for new, pixels in stream(beside, tiles, self._config.workers):
            self._pixels += pixels
            yield new

    @property
    def transitions(self) -> list[tuple[str, str, float]]:
        """From, to and the share of the map, largest first."""
        same, shares = (
            indices_in(self._legend, self._earlier.legend),
            self._pixels / max(self._pixels.sum(), 1),
        )
        found = [
            (self._earlier.legend.names[old], self._legend.names[new], float(shares[old, new]))
            for old, new in np.argwhere(shares)
            if same[old] != new
        ]
        return sorted(found, key=lambda transition: -transition[2])

    @property
    def changed_share(self) -> float:
        return sum(share for *_, share in self.transitions)

    @property
    def text(self) -> str:
        largest = ", ".join(
            f"{old} to {new} {percent(share)}"
            for old, new, share in self.transitions[:_TRANSITIONS_SHOWN]
        )
        changed = (
            f"{percent(self.changed_share)} of the map changed: most of all {largest}."
            if largest
            else "The map is unchanged."
        )
        if self.paired is None:
            return f"{changed} The scores cannot be compared, since no place was held out in both runs."
        places, before, after, (low, high) = self.paired
        verdict = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
        return (
            f"{changed} On the {places:,} places held out in both runs, kappa went from {before:.3f} to {after:.3f}: "
            f"{verdict} (95% interval of the difference {low:+.3f} to {high:+.3f})."
        )

    def to_json(self) -> dict[str, Any]:
        paired = self.paired
        return {
            "changed_share": self.changed_share,
            "transitions": [
                dict(zip(("from", "to", "share"), one, strict=True)) for one in self.transitions
            ],
            "places": paired.places if paired else 0,
            "kappa_before": paired and finite(paired.before),
            "kappa_after": paired and finite(paired.after),
            "difference_interval": paired and list(map(finite, paired.interval)),
            "text": self.text,
        }
