"""The satellite missions whose products are read.

To add one, write a module like `hls` that meets `Mission`, and list it in MISSIONS.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import Band, Names, QualityRule
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.missions import hls, landsat, sentinel2
from landcover.io.scenes.missions.products import Calibrated
from landcover.io.scenes.sources import ProductFile, Source


class Mission(Protocol):
    """One mission's rules. They see only names and `Source`s, so they hold wherever files lie."""

    NAME: str
    SENSORS: dict[str, str]  # each value of `Metadata.sensor`, with the name that users see
    FOLDERS: tuple[str, ...]  # patterns for the folders inside a product that hold its files

    def recognise(self, file_name: str) -> ProductFile | None:
        """Tell a file's place in a product from its name, if it is one of this mission's."""

    def describe_product(
        self, metadata: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool, /
    ) -> SceneDescription:
        """Describe the product among `sources`, given its metadata file if it has one.

        The scene has the bands in `names`, or the mission's usual bands if that is empty.
        """

    def sensor_named(self, texts: Sequence[str]) -> str | None:
        """Return the sensor that file names or band labels point to."""

    def read_band_numbers(
        self, labels: Sequence[str], sensor: str | None
    ) -> tuple[Names, str] | None:
        """Return the roles that labels such as "B4" mean, and whose numbering that is.

        Return None unless `sensor` or the set of numbers shows that the numbering is this one.
        """

    def quality_rule(
        self, label: str, sample: np.ndarray, sensor: str | None
    ) -> QualityRule | None:
        """Return the rule of a quality band that has this label and holds the values `sample`."""

    def calibrate(
        self, bands: Mapping[str, Band], sensor: str | None, clues: str, masks: Sequence[Band]
    ) -> Calibrated | None:
        """Return a stack's bands in reflectance, if the stack is this mission's.

        `clues` is its names and tags in lower case. `masks` keep cloud out of any sample.
        """


# HLS comes first, since its names and labels resemble those of both the others.
MISSIONS: list[Mission] = [hls, landsat, sentinel2]


def mission_names() -> str:
    """List the missions for a message, with Landsat first."""
    names = [mission.NAME for mission in MISSIONS if mission is not landsat]
    *others, last = [landsat.NAME, *names]
    return f"{', '.join(others)} or {last}"


def product_folders() -> list[str]:
    """Return the patterns for all inner folders that hold a product's files."""
    return [pattern for mission in MISSIONS for pattern in mission.FOLDERS]


def display_name(sensor: str | None) -> str | None:
    """Return the name under which users know a sensor."""
    for mission in MISSIONS:
        if sensor in mission.SENSORS:
            return mission.SENSORS[sensor]
    return None


def recognise(file_name: str) -> ProductFile | None:
    """Tell a file's place in a product of any mission from its name."""
    return next(filter(None, (mission.recognise(file_name) for mission in MISSIONS)), None)


def describe_product(
    metadata: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> SceneDescription:
    """Describe a product by the rules of the mission that knows its files."""
    files = [metadata] if metadata else sources
    mission = next(
        mission for mission in MISSIONS if any(mission.recognise(file.name) for file in files)
    )
    # A product finds its own quality band.
    bands = [name for name in names if name and not quality_rule(name)]
    return mission.describe_product(metadata, sources, bands, mask_clouds)


def sensor_named(texts: Sequence[str]) -> str | None:
    """Return the sensor of any mission that file names or band labels point to."""
    return next(filter(None, (mission.sensor_named(texts) for mission in MISSIONS)), None)


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    """Read band numbers by the mission of `sensor`, or else by the only one that they suit."""
    missions = [mission for mission in MISSIONS if sensor in mission.SENSORS]
    if not missions:
        missions = MISSIONS
        sensor = None
    readings = [mission.read_band_numbers(labels, sensor) for mission in missions]
    fitting = [reading for reading in readings if reading]
    return fitting[0] if len(fitting) == 1 else None


def quality_rule(
    label: str, sample: np.ndarray | None = None, sensor: str | None = None
) -> QualityRule | None:
    """Return the rule of the quality band with this label, or None if it is no such band.

    `sample` holds some of its values. They choose among codings that share a name, or rule out all.
    """
    values = np.empty(0) if sample is None else sample
    if band_labels.is_derived(label) or (values % 1).any():
        return None
    label = band_labels.plain(label)
    rules = (mission.quality_rule(label, values.astype(int), sensor) for mission in MISSIONS)
    return next(filter(None, rules), None)


def calibrate(
    bands: Mapping[str, Band], sensor: str | None, clues: str, masks: Sequence[Band]
) -> Calibrated | None:
    """Return a stack's bands in reflectance, if any mission knows how they are coded."""
    results = (mission.calibrate(bands, sensor, clues, masks) for mission in MISSIONS)
    return next(filter(None, results), None)
