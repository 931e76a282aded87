"""A scene with no MTL: one raster of several bands, or several rasters of one band each."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.errors import InputError
from landcover.io.scenes import band_names, clouds
from landcover.io.scenes.bands import Band, BandReader, describe_bands, read_bands
from landcover.io.scenes.sources import Source, Variable

MAX_BAND_FILES = 100

_USUAL_EXTRAS = ("thermal", "elevation", "slope")
_LOWEST_MARKER = -9999  # no band that we know measures this or less, so it is fill even with no tag
_LARGEST_REFLECTANCE_SCALE = 0.005  # a byte spread over 0 to 1; larger scales lead to radiance or percent

Names = Sequence[str | None]


def open_stack(source: Source, name: str, given: Names | None, mask_clouds: bool) -> Scene:
    with source.open() as dataset:
        bands, tags = describe_bands(source, dataset), dataset.tags()
        variables = [Variable(source.path, address.rpartition(":")[2], address) for address in dataset.subdatasets]
        parts = [Path(part) for part in dataset.files if os.path.isfile(part)]  # noqa: PTH113
    if not bands:
        return open_band_files(variables, name, given, mask_clouds)
    # The fourth of four byte bands is marked as alpha by default, so a name or a place in --bands overrules that.
    alpha = [band for band in bands if band.is_alpha and band.description.lower() in ("", "alpha")]
    if given and len(given) == len(bands):
        alpha = [band for band in alpha if given[band.index - 1] in (None, "alpha") and not _is_default_alpha(bands)]
    else:
        bands = [band for band in bands if band not in alpha]
    labels = [band.description for band in bands]
    labels = [""] * len(bands) if band_names.are_positions(labels) else labels
    sensor = tags.get("LANDCOVER_SENSOR") or band_names.sensor_named([source.name, *labels])
    naming = _Naming(str(source), labels, sensor if sensor in band_names.NUMBERING else None, of_files=False)
    own = any(tag.startswith("LANDCOVER_") for tag in tags)
    scene = _assemble(name, bands, naming.choose(given, keep_extras=own), naming, alpha, tags, mask_clouds)
    on_disk = parts if type(source) is Source else []
    return replace(scene, files=tuple(dict.fromkeys([source.path, *on_disk])))


def open_band_files(sources: Sequence[Source], name: str, given: Names | None, mask_clouds: bool) -> Scene:
    if not 0 < len(sources) <= MAX_BAND_FILES:
        raise InputError(
            f"{name} holds {len(sources)} rasters, where a scene has from 1 to a limit of {MAX_BAND_FILES}. "
            "Give one scene; for separate tiles use `landcover batch`."
        )
    bands = []
    for source in sources:
        found = [band for band in read_bands(source) if not band.is_alpha]
        if len(found) != 1:
            raise InputError(
                f"{source} has {len(found)} bands, so it is not a band file of {name}. "
                "Give it alone as the scene; for several scenes or tiles use `landcover batch`."
            )
        bands += found
    labels = file_labels([source.name for source in sources])
    if all(band_names.band_called(band.description) for band in bands) and not any(map(band_names.band_called, labels)):
        labels = [band.description for band in bands]
    sensor = band_names.sensor_named(source.name for source in sources)
    naming = _Naming(f"The scene {name}", labels, sensor, of_files=True)
    return _assemble(name, bands, naming.choose(given), naming, [], {}, mask_clouds)


def file_labels(file_names: Sequence[str]) -> list[str]:
    """The part of each file's name that tells its band: "scene_B4_clip.tif" gives "B4"."""
    words = [re.split(r"[_\-. ]+", Path(name).stem) for name in file_names]
    shared = set.intersection(*map(set, words)) if len(words) > 1 else set()
    meaningful = ("sr", "st", "band", "b", "swir")
    labels = []
    for parts in words:
        endings = ["_".join(parts[-count:]) for count in (1, 2)]
        telling = "_".join(part for part in parts if part not in shared or part.lower() in meaningful)
        labels.append(next(filter(band_names.band_called, endings), telling))
    return labels


def _is_default_alpha(bands: Sequence[Band]) -> bool:
    return len(bands) == 4 and bands[3].dtype == "uint8"


class _Naming:
    """Decides each band's name, or None to leave it out, and notes what it assumed."""

    def __init__(self, place: str, labels: Sequence[str], sensor: str | None, of_files: bool) -> None:
        self.labels = labels
        self.notes: list[str] = []
        self._place, self._of_files = place, of_files
        self._known, self._numbering = band_names.recognise(labels, sensor)

    def choose(self, given: Names | None, keep_extras: bool = False) -> Names:
        names = self._from_option(given) if given else self._from_labels(keep_extras)
        for name in filter(None, names):
            if names.count(name) > 1:
                raise self._ask(f"more than one is {name}")
        return names

    def _from_option(self, given: Names) -> Names:
        own = [name or label.lower() for name, label in zip(self._known, self.labels, strict=True)]
        by_position = len(given) == len(own)
        # Files come in the alphabet's order, so names that they carry count for more than their order.
        if set(given) <= set(own) and (self._of_files or not by_position):
            return [name if name in given else None for name in own]
        if not by_position:
            raise self._ask(f"--bands gives {len(given)} names")
        pairs = zip(self.labels, self._known, given, strict=True)
        if changed := [f"{label} as {new}" for label, old, new in pairs if old and new and old != new]:
            self.notes.append(f"--bands overrules the bands' own names, and takes {', '.join(changed)}.")
        return given

    def _from_labels(self, keep_extras: bool) -> Names:
        if not set(self._known) & set(REFLECTIVE_BANDS):
            if len(self.labels) != len(REFLECTIVE_BANDS) or any(self._known) or any(map(_tells_band, self.labels)):
                raise self._ask("it does not say which is which")
            self.notes.append(f"The six bands are unnamed, and were taken in Landsat order: {self._pairs()}.")
            return REFLECTIVE_BANDS
        names: list[str | None] = []
        for name, label in zip(self._known, self.labels, strict=True):
            if keep_extras:
                names.append(name or label.lower() or None)
            else:
                usual = name in _USUAL_EXTRAS and band_names.band_called(label)
                names.append(name if name in REFLECTIVE_BANDS or usual else None)
        if not set(names) >= set(REFLECTIVE_BANDS) and any(
            not name and (not label or _tells_band(label)) and not self._numbering
            for name, label in zip(self._known, self.labels, strict=True)
        ):
            raise self._ask("only some have a clear name")
        if self._numbering:
            missions = "Landsat 8 and 9" if self._numbering == "OLI_TIRS" else "Landsat 4 to 7"
            self.notes.append(f"Band numbers were read as those of {missions}: {self._pairs(names)}.")
        unused = [label or "one unnamed" for name, label in zip(names, self.labels, strict=True) if not name]
        if unused := [label for label in unused if not _is_quality(label)]:
            self.notes.append(f"Bands not used: {_listed(unused)}. Name one in --bands to add it.")
        return names

    def _pairs(self, names: Names = REFLECTIVE_BANDS) -> str:
        pairs = zip(self.labels, names, strict=True)
        return ", ".join(f"{label} is {name}" if label else name for label, name in pairs if name)

    def _ask(self, reason: str) -> InputError:
        count = len(self.labels)
        listed = f" ({_listed([label or 'unnamed' for label in self.labels])})" if any(self.labels) else ""
        example = ",".join([*REFLECTIVE_BANDS, *"--"][:count]) + (",..." if count > 8 else "")
        return InputError(
            f"{self._place} has {count} band{'s' * (count != 1)}{listed}, and {reason}. "
            f"Name each in order with --bands, such as --bands {example}; a - skips a band."
        )


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(labels[:12]) + (", ..." if len(labels) > 12 else "")


def _tells_band(label: str) -> bool:
    """Whether a label that was not understood still says something of its band, which a guess could contradict."""
    return band_names.is_numbered(label) or re.search(r"(?i)blue|green|red(?![a-z])|nir|swir|mir", label) is not None


def _is_quality(label: str) -> bool:
    return label.upper().endswith(clouds.COLLECTION_2)


def _assemble(
    name: str,
    bands: Sequence[Band],
    names: Names,
    naming: _Naming,
    alpha: Sequence[Band],
    tags: Mapping[str, str],
    mask_clouds: bool,
) -> Scene:
    named = {name: band for name, band in zip(names, bands, strict=True) if name and band not in alpha}
    chosen = {name: _with_fill_rules(name, named[name]) for name in band_names.in_scene_order(named)}
    quality = [
        (band, clouds.COLLECTION_2)
        for band, label in zip(bands, naming.labels, strict=True)
        if mask_clouds and _is_quality(label)
    ]
    reader = BandReader.of(chosen, alpha, quality[0] if quality else None)
    in_reflectance = all(_is_reflectance(band) for band in reader.layers[: reader.reflective])
    return Scene(
        name=name,
        grid=reader.grid,
        bands=tuple(chosen),
        read=reader,
        read_unscaled=reader.unscaled(),
        units="reflectance" if in_reflectance or tags.get("LANDCOVER_UNITS") == "reflectance" else None,
        sensor=tags.get("LANDCOVER_SENSOR") or None,
        level=tags.get("LANDCOVER_LEVEL") or None,
        date=tags.get("LANDCOVER_DATE") or None,
        files=tuple(dict.fromkeys(band.source.path for band in reader.layers)),
        notes=tuple(naming.notes),
    )


def _with_fill_rules(name: str, band: Band) -> Band:
    if name in ("elevation", "slope") and band.nodata == 0:
        # A stack has one tag for all its bands, and here 0 is sea level or flat ground.
        band = replace(band, nodata=None)
    return replace(band, floor=_LOWEST_MARKER) if name in (*REFLECTIVE_BANDS, *_USUAL_EXTRAS) else band


def _is_reflectance(band: Band) -> bool:
    unit = band.unit.lower()
    if unit not in ("", "1", "unitless") and "reflectance" not in unit:
        return False
    return 0 < band.scale <= _LARGEST_REFLECTANCE_SCALE or (unit == "reflectance" and band.dtype.startswith("float"))
