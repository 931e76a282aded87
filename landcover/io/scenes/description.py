"""All that is needed to read a scene, as plain values that can be sent to another process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from landcover.core.grid import Grid
from landcover.core.scene import Metadata
from landcover.io.scenes.bands import Band, reflective_of
from landcover.io.scenes.offset_evidence import OffsetQuestion


@dataclass(frozen=True)
class SceneDescription:
    """What discovery found out about one scene. `reading.scenes.open_scene` reads it."""

    name: str
    bands: Mapping[str, Band]  # by role: the reflective bands by wavelength, then any others
    masks: tuple[Band, ...] = ()  # alpha bands and quality bands
    metadata: Metadata = field(default_factory=Metadata)
    files: tuple[Path, ...] = ()  # everything on disk that the scene depends on
    notes: tuple[str, ...] = ()  # what was inferred, for the summary
    offset_question: OffsetQuestion | None = None  # None once `discovery.offsets.settle` has run
    # What the user or the run's other inputs decided, where the scene's own files did not.
    inferred: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, bands: Mapping[str, Band], masks: Iterable[Band] = ()
    ) -> SceneDescription:
        """Describe the scene that these bands make. They may come in any order."""
        masks = tuple(masks)
        paths = (band.source.path for band in (*bands.values(), *masks))
        return cls(name, {}, masks).with_files(*paths).with_bands(bands)

    @property
    def stored_bands(self) -> tuple[Band, ...]:
        """Every band that is read: the scene's own, then those that only mask."""
        return (*self.bands.values(), *self.masks)

    @property
    def finest_band(self) -> Band:
        """The reflective band with the smallest pixels, or else the first band."""
        candidates = list(reflective_of(self.bands).values()) or list(self.bands.values())[:1]
        return max(candidates, key=lambda band: band.grid.width)

    @property
    def grid(self) -> Grid:
        """The scene's grid. Coarser bands are resampled to it as they are read."""
        return self.finest_band.grid

    def with_bands(self, bands: Mapping[str, Band]) -> SceneDescription:
        """Return the description with other bands, and with their scaling in its metadata."""
        ordered = reflective_of(bands) | dict(bands)
        metadata = self.metadata.without_scaling()
        if any(band.scale != 1 or band.offset != 0 for band in ordered.values()):
            metadata = replace(
                metadata,
                scale=tuple(band.scale for band in ordered.values()),
                offset=tuple(band.offset for band in ordered.values()),
            )
        return replace(self, bands=ordered, metadata=metadata)

    def with_metadata(self, **fields: Any) -> SceneDescription:
        """Return the description with these fields of its metadata replaced."""
        return replace(self, metadata=replace(self.metadata, **fields))

    def with_files(self, *paths: Path) -> SceneDescription:
        """Return the description with further files that the scene depends on."""
        return replace(self, files=tuple(dict.fromkeys([*self.files, *paths])))

    def with_notes(self, *notes: str) -> SceneDescription:
        """Return the description with further notes for the summary."""
        return replace(self, notes=(*self.notes, *notes))


def read_sun(elevation: object, azimuth: object) -> tuple[float, float] | None:
    """Parse the sun's angles in degrees as metadata give them. Return None if one is unusable."""
    try:
        elevation_degrees = float(str(elevation))
        azimuth_degrees = float(str(azimuth))
    except ValueError:
        return None
    if 0 < elevation_degrees <= 90 and abs(azimuth_degrees) <= 360:
        return elevation_degrees, azimuth_degrees
    return None


def read_period(tag: str | None) -> tuple[str, str] | None:
    """Parse the period of a composite as `Metadata.tags` writes it."""
    start, _, end = (tag or "").partition("/")
    return (start, end) if end else None
