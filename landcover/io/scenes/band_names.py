"""Telling which band is which, from descriptions, file names and `--bands`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import InputError, Message, Option
from landcover.io.scenes import sensors
from landcover.io.scenes.bands import Names

USUAL_EXTRAS = ("thermal", "elevation", "slope")

_SPELLINGS = {
    "blue": "blue|blu",
    "green": "green|grn",
    "red": "red",
    "nir": "nir|nir08|nir1|nearir|nearinfrared(nir)?",
    "swir1": "(swir|shortwaveinfrared(swir)?)(1|16)",
    "swir2": "(swir|shortwaveinfrared(swir)?)(2|22)",
    "thermal": "thermal(infrared)?|tir|tirs?1|lwir|lwir11",
    "coastal": "coastal(aerosol)?",
    "cirrus": "cirrus",
    "elevation": "elevation|elev|dem",
    "slope": "slope",
}
_PADDING = re.compile(r"\(.*\)|(?<![a-z])((band|b)[ _]?\d+|sr|toa|surface|reflectance|band)(?![a-z])")
_BAND_WORDS = re.compile(r"blue|green|red(?![a-z])|nir|swir|mir|(?<![a-z])(band|b)[ _.]?\d{1,3}(_[a-z]+_\d)?$")
_POSITION = re.compile(r"(?:.*[^a-z])?(?:band|layer)[ _.]?0*(\d{1,4})")
_SKIP = ("-", "_", "", "skip")


def band_called(label: str) -> str | None:
    """The band that words such as "NIR", "swir_1" or "Band 4 (Red)" name."""
    text = label.lower()
    for wording in (_PADDING.sub("", text), *re.findall(r"\((.*?)\)", text)):
        word = re.sub(r"[\W_]", "", wording)
        for name, spellings in _SPELLINGS.items():
            if re.fullmatch(spellings, word):
                return name
    return None


def are_positions(labels: Sequence[str]) -> bool:
    """Whether labels only count the bands, as the "Band 1", "Band 2" that programs write by default do."""
    found = [_POSITION.fullmatch(label.lower()) for label in labels]
    counted = all(match and int(match[1]) == position for position, match in enumerate(found, 1))
    return counted and not any("sr_" in label.lower() for label in labels)


def file_labels(file_names: Sequence[str]) -> list[str]:
    """The part of each file's name that tells its band: "scene_B4_clip.tif" gives "B4"."""
    words = [re.split(r"[_\-. ]+", Path(name).stem) for name in file_names]
    shared = set.intersection(*map(set, words)) if len(words) > 1 else set()
    meaningful = ("sr", "st", "band", "b", "swir")
    labels = []
    for parts in words:
        endings = ["_".join(parts[-count:]) for count in (1, 2)]
        telling = "_".join(part for part in parts if part not in shared or part.lower() in meaningful)
        labels.append(next(filter(band_called, endings), telling))
    return labels


def parse_band_option(given: Sequence[str] | None) -> Names:
    """The names in `--bands` in their standard spelling, with None for a band to skip."""
    if not given:
        return ()
    words = [word.strip().lower() for word in given]
    names = [None if word in _SKIP else band_called(word) or word for word in words]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(
                f"{Option('bands')} names {name} twice. Give each band a name of its own, or - to skip it."
            )
        if not re.fullmatch(r"[^\W\d_][\w-]{0,39}", name) or re.fullmatch(r"swir|(sr_)?(b|band)_?\d+", name):
            raise InputError(
                f"{name!r} in {Option('bands')} does not say what the band is. Use {', '.join(REFLECTIVE_BANDS)}, "
                "one word such as thermal for an extra band, or - to skip a band."
            )
    if not set(names) & set(REFLECTIVE_BANDS):
        raise InputError(f"{Option('bands')} must name at least one of {', '.join(REFLECTIVE_BANDS)}.")
    return names


class Naming:
    """Decides each band's name, or None to leave it out, and notes what it assumed."""

    def __init__(self, place: str, labels: Sequence[str], sensor: str | None, of_files: bool) -> None:
        self.labels = labels
        self.notes: list[str] = []
        self._place, self._of_files = place, of_files
        called = [band_called(label) for label in labels]
        others = ["" if name else label for name, label in zip(called, labels, strict=True)]
        numbered, self._numbering = sensors.read_band_numbers(others, sensor) or (called, "")
        self._known = [name or by_number for name, by_number in zip(called, numbered, strict=True)]

    def choose(self, given: Names, keep_extras: bool = False) -> Names:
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
            raise self._ask(f"{Option('bands')} gives {len(given)} names")
        pairs = zip(self.labels, self._known, given, strict=True)
        if changed := [f"{label} as {new}" for label, old, new in pairs if old and new and old != new]:
            self.notes.append(
                Message(f"{Option('bands')} overrules the bands' own names, and takes {', '.join(changed)}.")
            )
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
                usual = name in USUAL_EXTRAS and band_called(label)
                names.append(name if name in REFLECTIVE_BANDS or usual else None)
        if not set(names) >= set(REFLECTIVE_BANDS) and any(
            not name and (not label or _tells_band(label)) and not self._numbering
            for name, label in zip(self._known, self.labels, strict=True)
        ):
            raise self._ask("only some have a clear name")
        if self._numbering:
            self.notes.append(f"Band numbers were read as those of {self._numbering}: {self._pairs(names)}.")
        unused = [label or "one unnamed" for name, label in zip(names, self.labels, strict=True) if not name]
        if unused := [label for label in unused if not sensors.quality_rule(label)]:
            self.notes.append(Message(f"Bands not used: {_listed(unused)}. Name one in {Option('bands')} to add it."))
        return names

    def _pairs(self, names: Names = REFLECTIVE_BANDS) -> str:
        pairs = zip(self.labels, names, strict=True)
        return ", ".join(f"{label} is {name}" if label else name for label, name in pairs if name)

    def _ask(self, reason: str) -> InputError:
        count = len(self.labels)
        listed = f" ({_listed([label or 'unnamed' for label in self.labels])})" if any(self.labels) else ""
        example = ",".join([*REFLECTIVE_BANDS, *"--"][:count]) + (",..." if count > 8 else "")
        return InputError(
            f"{self._place} has {count} {'band' if count == 1 else 'bands'}{listed}, and {reason}. "
            f"Name each in order with {Option('bands')}, such as {Option('bands', example)}; a - skips a band."
        )


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(labels[:12]) + (", ..." if len(labels) > 12 else "")


def _tells_band(label: str) -> bool:
    """Whether a label that was not understood still says something of its band, which a guess could contradict."""
    return _BAND_WORDS.search(label.lower()) is not None
