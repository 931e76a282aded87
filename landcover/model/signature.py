"""The input that a model expects: its bands, their units and ranges, and its dates."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from landcover.core.band_names import count_dates, spectrum_of
from landcover.core.scene import Scene
from landcover.series.period import Period
from landcover.series.seasons import seasons_of
from landcover.series.stacking import date_labels


@dataclass(frozen=True)
class Signature:
    """What all the training scenes of a model have in common, once they are converted."""

    bands: tuple[str, ...]
    units: str | None
    low: tuple[float, ...]  # each band's 1st percentile
    high: tuple[float, ...]  # each band's 99th percentile
    # Empty for one date. For several, each one's day as YYYY-MM-DD, or else its scene's name.
    dates: tuple[str, ...] = ()
    # The period of each date, if all are composites. They are moved by whole years for a series.
    seasons: tuple[Period, ...] = ()

    @classmethod
    def of(cls, scene: Scene, values: np.ndarray) -> Signature:
        """Describe `scene`. The ranges are those of `values`, valid pixels as (pixels, bands)."""
        low, high = np.percentile(values, (1, 99), axis=0).tolist()
        dates = date_labels(scene)
        return cls(
            bands=scene.bands,
            units=scene.metadata.units,
            low=tuple(low),
            high=tuple(high),
            dates=tuple(dates) if len(dates) > 1 else (),
            seasons=seasons_of(scene),
        )

    @property
    def reflective(self) -> list[int]:
        """The indices of the first date's reflective bands, or of an index in their place."""
        return [self.bands.index(band) for band in spectrum_of(self.bands)]

    def to_json(self) -> dict[str, Any]:
        return {
            "bands": list(self.bands),
            "units": self.units,
            "low": list(self.low),
            "high": list(self.high),
            "dates": list(self.dates),
            "seasons": [[str(season.start), str(season.end)] for season in self.seasons],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Signature:
        """Read what `to_json` wrote. Raise a ValueError if its parts do not fit together."""
        signature = cls(
            bands=tuple(map(str, stored["bands"])),
            units=stored["units"] and str(stored["units"]),
            low=tuple(map(float, stored["low"])),
            high=tuple(map(float, stored["high"])),
            dates=tuple(map(str, stored.get("dates", ()))),
            seasons=tuple(_read_season(*ends) for ends in stored.get("seasons", ())),
        )
        count = len(signature.bands)
        lengths_match = count == len(signature.low) == len(signature.high)
        if not (lengths_match and len(set(signature.bands)) == count and signature.reflective):
            raise ValueError("its bands and their ranges do not match")
        if len(signature.seasons) not in (0, count_dates(signature.bands)):
            raise ValueError("its seasons and its bands do not match")
        return signature


def _read_season(start: str, end: str) -> Period:
    if end < start:
        raise ValueError("one of its seasons ends before it starts")
    return Period(datetime.date.fromisoformat(start), datetime.date.fromisoformat(end))
