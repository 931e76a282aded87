"""Telling which band is which, from descriptions, file names and `--bands`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from landcover.core.band_names import undated
from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS
from landcover.errors import InputError, Message, Option
from landcover.io.scenes.band_labels import (
    band_called,
    band_numbers,
    is_derived,
    roles_by_wavelength,
    roles_in_words,
)
from landcover.io.scenes.bands import Names
from landcover.io.scenes.missions import registry

USUAL_EXTRAS = ("thermal", "elevation", "slope")

_SKIP = ("-", "_", "", "skip")


def parse_band_option(given: Sequence[str] | None) -> Names:
    """The names in `--bands` in their standard spelling, with None for a band to skip."""
    if not given:
        return ()
    words = [word.strip().lower() for word in given]
    names = _with_nir([None if word in _SKIP else _standard(word) for word in words])
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(
                f"{Option('bands')} names {name} twice. Give each band a name of its own, or - to skip it."
            )
        if not re.fullmatch(r"[^\W\d_][\w-]{0,39}", name) or re.fullmatch(
            r"swir|(sr_)?(b|band)_?\d+", name
        ):
            raise InputError(
                f"{name!r} in {Option('bands')} does not say what the band is. Use {', '.join(REFLECTIVE_BANDS)}, "
                "one word such as thermal for an extra band, or - to skip a band."
            )
    if not set(names) & set(REFLECTIVE_BANDS):
        raise InputError(
            f"{Option('bands')} must name at least one of {', '.join(REFLECTIVE_BANDS)}."
        )
    return names


def _standard(word: str) -> str:
    """Only the names of release 0.1.0 are respelt, since a model knows its other bands as they were typed."""
    name = band_called(word)
    respelt = name in (*REFLECTIVE_BANDS, *USUAL_EXTRAS, "coastal", "cirrus") or word == "nir08"
    return name if name and respelt else word


def _with_nir(names: Names) -> list[str | None]:
    """The narrow near infrared stands in where there is no other."""
    return ["nir" if name == "nir08" and "nir" not in names else name for name in names]


class Naming:
    """Decides each band's name, or None to leave it out, and notes what it assumed."""

    def __init__(
        self,
        place: str,
        labels: Sequence[str],
        wavelengths: Sequence[float | None],
        sensor: str | None,
        of_files: bool,
    ) -> None:
        """Words count before wavelengths, and those before band numbers."""
        self.labels, self.sensor = labels, sensor
        self.notes: list[str] = []
        self._place, self._of_files = place, of_files
        labels = [
            label if undated(label)[1] == 1 else "" for label in labels
        ]  # a further date's keep their names
        self._called = roles_in_words(labels)
        measured = roles_by_wavelength(wavelengths)
        numbered, self.numbering = self._read_numbers(band_numbers(labels))
        self._measured = any(measured) and not set(self._called) >= set(measured) - {None}
        if self._measured and not _agree(numbered, measured):
            numbered, self.numbering = [None] * len(labels), ""
        stated = numbered if self.numbering and _agree(numbered, self._called) else self._called
        known = [name or word for name, word in zip(stated, self._called, strict=True)]
        for others in (numbered, measured):
            known = [
                name or (None if new in known else new)
                for name, new in zip(known, others, strict=True)
            ]
        self._known = _with_nir(
            [None if name in RED_EDGE_BANDS and known.count(name) > 1 else name for name in known]
        )
        self._has_wavelengths = any(wavelengths)

    def _read_numbers(self, numbers: Sequence[str]) -> tuple[Names, str]:
        reading = registry.read_band_numbers(numbers, self.sensor)
        if not (reading and _agree(reading[0], self._called)):
            others = [
                "" if name else number for name, number in zip(self._called, numbers, strict=True)
            ]
            reading = registry.read_band_numbers(others, self.sensor)
        return reading or ([None] * len(numbers), "")

    def choose(self, given: Names, keep_extras: bool = False) -> Names:
        names = self._from_option(given) if given else self._from_labels(keep_extras)
        for name in filter(None, names):
            if names.count(name) > 1:
                raise self._ask(f"more than one is {name}")
        return names

    def _from_option(self, given: Names) -> Names:
        typed = zip(self._known, map(str.lower, self.labels), strict=True)
        own = [label if label in given else name or label for name, label in typed]
        by_position = len(given) == len(own)
        # Files come in the alphabet's order, so names that they carry count for more than their order.
        if set(given) <= set(own) and (self._of_files or not by_position):
            return [name if name in given else None for name in own]
        if not by_position:
            raise self._ask(f"{Option('bands')} gives {len(given)} names")
        pairs = zip(self.labels, self._known, given, strict=True)
        if changed := [
            f"{label} as {new}" for label, old, new in pairs if old and new and old != new
        ]:
            self.notes.append(
                Message(
                    f"{Option('bands')} overrules the bands' own names, and takes {', '.join(changed)}."
                )
            )
        return given

    def _from_labels(self, keep_extras: bool) -> Names:
        if not set(self._known) & set(REFLECTIVE_BANDS):
            if (
                len(self.labels) != len(REFLECTIVE_BANDS)
                or self._has_wavelengths
                or any(self.labels)
            ):
                raise self._ask("it does not say which is which")
            self.notes.append(
                f"The six bands are unnamed, and were taken in Landsat order: {self._pairs()}."
            )
            return REFLECTIVE_BANDS
        names: list[str | None] = []
        for name, called, label in zip(self._known, self._called, self.labels, strict=True):
            if keep_extras:
                names.append(name if name in REFLECTIVE_BANDS else label.lower() or None)
            else:
                # HLS leaves out the red edge, so that one model maps the scenes of both its sensors.
                edge = name in RED_EDGE_BANDS and not self.numbering.startswith("HLS")
                names.append(
                    name
                    if name in REFLECTIVE_BANDS or edge or (name in USUAL_EXTRAS and called)
                    else None
                )
        explained = self.numbering or self._has_wavelengths
        unclear = [label for name, label in zip(self._known, self.labels, strict=True) if not name]
        if (
            not set(names) >= set(REFLECTIVE_BANDS)
            and not explained
            and any(map(_may_be_band, unclear))
        ):
            raise self._ask("only some have a clear name")
        if self.numbering and not set(self._called) >= set(names) - {None}:
            self.notes.append(
                f"Band numbers were read as those of {self.numbering}: {self._pairs(names)}."
            )
        elif self._measured:
            self.notes.append(f"Bands were told by their wavelengths: {self._pairs(names)}.")
        unused = [
            label or "one unnamed"
            for name, label in zip(names, self.labels, strict=True)
            if not name
        ]
        if unused := [label for label in unused if not registry.quality_rule(label)]:
            self.notes.append(
                Message(
                    f"Bands not used: {_listed(unused)}. Name one in {Option('bands')} to add it."
                )
            )
        return names

    def _pairs(self, names: Names = REFLECTIVE_BANDS) -> str:
        pairs = zip(self.labels, names, strict=True)
        return ", ".join(f"{label} is {name}" if label else name for label, name in pairs if name)

    def _ask(self, reason: str) -> InputError:
        count = len(self.labels)
        listed = (
            f" ({_listed([label or 'unnamed' for label in self.labels])})"
            if any(self.labels)
            else ""
        )
        example = ",".join([*REFLECTIVE_BANDS, *"--"][:count]) + (",..." if count > 8 else "")
        return InputError(
            f"{self._place} has {count} {'band' if count == 1 else 'bands'}{listed}, and {reason}. "
            f"Name each in order with {Option('bands')}, such as {Option('bands', example)}; a - skips a band."
        )


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(labels[:12]) + (", ..." if len(labels) > 12 else "")


def _agree(names: Names, others: Names) -> bool:
    """Whether two readings differ on no band, but for which near infrared or red edge it is."""
    kinds = [
        [re.sub(r"(?<=nir).+|(?<=edge).+", "", name or "") for name in reading]
        for reading in (names, others)
    ]
    return all(one == other for one, other in zip(*kinds, strict=True) if one and other)


def _may_be_band(label: str) -> bool:
    """Whether a label that was not understood may be that of a reflective band, which would then go missing."""
    if is_derived(label) or registry.quality_rule(label):
        return False
    return not label or bool(
        band_numbers([label])[0]
        or re.search(r"blue|green|red(?![a-z])|nir|swir|mir", label.lower())
    )
