"""Opening a described scene. Nothing is decided here that its description does not say."""

from __future__ import annotations

from collections.abc import Mapping

from landcover.core.scene import Scene
from landcover.io.scenes.bands import Band
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.reading.band_reader import BandReader


def open_scene(description: SceneDescription) -> Scene:
    """Return the scene that `description` stands for. No file is opened until a window is read."""
    assert description.offset_question is None, "Settle the descriptions of a run first."
    return Scene(
        name=description.name,
        grid=description.grid,
        bands=tuple(description.bands),
        read=BandReader.of(description),
        metadata=description.metadata,
        files=description.files,
        notes=description.notes,
    )


def open_bands(name: str, bands: Mapping[str, Band]) -> Scene:
    """Return a scene of exactly these bands, under the names that they are given."""
    return open_scene(SceneDescription.of(name, bands))
