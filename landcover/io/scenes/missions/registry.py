"""The satellite missions whose products are read. To add one, write a module like `landsat` and list it in MISSIONS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from landcover.core.scene import Scene
from landcover.io.scenes import band_labels
from landcover.io.scenes.bands import Band, Calibrated, Names
from landcover.io.scenes.missions import hls, landsat, sentinel2
from landcover.io.scenes.reading.cloud_and_fill import QualityRule
from landcover.io.scenes.sources import ProductFile, Source


class Mission(Protocol):
    """One mission's rules. They see only names and `Source`s, and so hold wherever the files are kept."""

    NAME: str
    SENSORS: dict[str, str]  # each `Scene.sensor`, with the name that users see
    FOLDERS: tuple[str, ...]  # patterns for the folders inside a product that hold its files

    def recognise(self, file_name: str) -> ProductFile | None:
        """The file's place in a product, if it is one of this mission's."""

    def open_product(
        self, metadata: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool, /
    ) -> Scene:
        """The scene among `sources`, given its metadata file if any. With no `names`, it has its usual bands."""

    def sensor_named(self, texts: Sequence[str]) -> str | None:
        """The sensor that file names or band labels point to."""

    def read_band_numbers(
        self, labels: Sequence[str], sensor: str | None
    ) -> tuple[Names, str] | None:
        """The bands that labels such as "B4" mean, and whose numbering that is; None without evidence."""

    def quality_rule(self, label: str, seen: np.ndarray, sensor: str | None) -> QualityRule | None:
        """How to read a stack's band with this plain label, if it is a quality band and can hold the values `seen`."""

    def calibrate(
        self, bands: Mapping[str, Band], sensor: str | None, clues: str
    ) -> Calibrated | None:
        """A stack's bands in reflectance, if it is this mission's. `clues` is its names and tags in lower case."""


# HLS comes first, since its names and labels resemble those of both the others.
MISSIONS: list[Mission] = [hls, landsat, sentinel2]


def mission_names() -> str:
    *others, last = sorted(
        (mission.NAME for mission in MISSIONS), key=lambda name: name != landsat.NAME
    )
    return f"{', '.join(others)} or {last}"


def product_folders() -> list[str]:
    return [pattern for mission in MISSIONS for pattern in mission.FOLDERS]


def display_name(sensor: str | None) -> str | None:
    return next(
        (mission.SENSORS[sensor] for mission in MISSIONS if sensor in mission.SENSORS), None
    )


def recognise(file_name: str) -> ProductFile | None:
    return next(filter(None, (mission.recognise(file_name) for mission in MISSIONS)), None)


def open_product(
    metadata: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> Scene:
    telling = [metadata] if metadata else sources
    mission = next(
        mission for mission in MISSIONS if any(mission.recognise(source.name) for source in telling)
    )
    bands = [
        name for name in names if name and not quality_rule(name)
    ]  # a product finds its own quality band
    return mission.open_product(metadata, sources, bands, mask_clouds)


def sensor_named(texts: Sequence[str]) -> str | None:
    return next(filter(None, (mission.sensor_named(texts) for mission in MISSIONS)), None)


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    """Where the sensor is known, only its mission is asked. Otherwise the numbers must suit just one."""
    own = [
        mission.read_band_numbers(labels, sensor)
        for mission in MISSIONS
        if sensor in mission.SENSORS
    ]
    readings = list(
        filter(None, own or [mission.read_band_numbers(labels, None) for mission in MISSIONS])
    )
    return readings[0] if len(readings) == 1 else None


def quality_rule(
    label: str, seen: np.ndarray | None = None, sensor: str | None = None
) -> QualityRule | None:
    """With `seen`, some of the band's values, these choose among the codings that share a name, or rule out all."""
    values = np.empty(0) if seen is None else seen
    if band_labels.is_derived(label) or (values % 1).any():
        return None
    rules = (
        mission.quality_rule(band_labels.plain(label), values.astype(int), sensor)
        for mission in MISSIONS
    )
    return next(filter(None, rules), None)


def calibrate(bands: Mapping[str, Band], sensor: str | None, clues: str) -> Calibrated | None:
    return next(
        filter(None, (mission.calibrate(bands, sensor, clues) for mission in MISSIONS)), None
    )
