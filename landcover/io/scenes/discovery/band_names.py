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
    is_data_mask,
    is_derived,
    roles_by_wavelength,
    roles_in_words,
)
from landcover.io.scenes.bands import Names
from landcover.io.scenes.missions import registry

USUAL_EXTRAS = ("thermal", "elevation", "slope")

_SKIP = ("-", "_", "", "skip")
_MOST_LISTED = 12
# What a label that is not understood may hold, if its band has this role.
_HINTS = {
    "blue": r"blue",
    "green": r"green",
    "red": r"red(?![a-z])",
    "nir": r"nir|infra|(?<![a-z])ir(?![a-z])",
    "swir1": r"swir|mir|infra",
    "swir2": r"swir|mir|infra",
}


def parse_band_option(given: Sequence[str] | None) -> Names:
    """Return the names in `--bands` in their standard spelling, with None for a band to skip.

    >>> parse_band_option(["Red", "-", "near infrared"])
    ['red', None, 'nir']
    """
    if not given:
        return ()
    words = [word.strip().lower() for word in given]
    names = _with_nir([None if word in _SKIP else _standard_spelling(word) for word in words])
    for name in filter(None, names):
        is_a_word = re.fullmatch(r"[^\W\d_][\w-]{0,39}", name)
        if not is_a_word or re.fullmatch(r"swir|(sr_)?(b|band)_?\d+", name):
            raise InputError(
                f"{name!r} in {Option('bands')} does not say what the band is. "
                f"Use {', '.join(REFLECTIVE_BANDS)}, one word such as thermal for an extra band, "
                "or - to skip a band."
            )
        if names.count(name) > 1:
            raise InputError(
                f"{Option('bands')} names {name} twice. "
                "Give each band a name of its own, or - to skip it."
            )
    if set(names).isdisjoint(REFLECTIVE_BANDS) and not any(map(is_derived, filter(None, names))):
        raise InputError(
            f"{Option('bands')} must name at least one of {', '.join(REFLECTIVE_BANDS)}, "
            "or an index such as ndvi."
        )
    return names


def _standard_spelling(word: str) -> str:
    """Respell only the common bands, since stored models know the others as they were typed."""
    role = band_called(word)
    if role and role in (*REFLECTIVE_BANDS, *USUAL_EXTRAS, "coastal", "cirrus"):
        return role
    return word


def _with_nir(names: Names) -> list[str | None]:
    """Let the narrow near infrared stand in where there is no other."""
    return ["nir" if name == "nir08" and "nir" not in names else name for name in names]


class Naming:
    """Decides the name of each band of a stack, and notes what it assumed.

    Words in the labels count first, then wavelengths, and then band numbers.
    """

    def __init__(
        self,
        place: str,
        labels: Sequence[str],
        wavelengths: Sequence[float | None],
        sensor: str | None,
        are_files: bool,
    ) -> None:
        """`place` is the stack in messages. `are_files` says that its bands have no fixed order."""
        self.labels = labels
        self.notes: list[str] = []
        self._place = place
        self._are_files = are_files
        self._has_wavelengths = any(wavelengths)

        # The bands of a further date, such as red_date2, keep their names.
        of_first_date = [label if undated(label)[1] == 1 else "" for label in labels]
        self._by_word = roles_in_words(of_first_date)
        self._numbers = band_numbers(of_first_date)
        by_wavelength = roles_by_wavelength(wavelengths)
        by_number, self.numbering = self._read_numbers(sensor)
        self._uses_wavelengths = not set(by_wavelength) <= {*self._by_word, None}
        if self._uses_wavelengths and not _agree(by_number, by_wavelength):
            by_number = [None] * len(labels)
            self.numbering = ""
        self._roles = _combine(self._by_word, by_number, by_wavelength)

    def choose(self, given: Names, keep_extras: bool = False) -> Names:
        """Return each band's name, or None to leave it out.

        `given` holds the names of `--bands`, if any. With `keep_extras`, bands that have no role
        are kept under their labels.
        """
        names = self._from_option(given) if given else self._from_labels(keep_extras)
        for name in filter(None, names):
            if names.count(name) > 1:
                raise self._question(f"more than one is {name}")
        return names

    def _read_numbers(self, sensor: str | None) -> tuple[Names, str]:
        """Return the roles that the band numbers mean, and whose numbering that is."""
        reading = registry.read_band_numbers(self._numbers, sensor)
        if not (reading and _agree(reading[0], self._by_word)):
            pairs = zip(self._by_word, self._numbers, strict=True)
            without_words = ["" if role else number for role, number in pairs]
            reading = registry.read_band_numbers(without_words, sensor)
        return reading or ([None] * len(self.labels), "")

    def _from_option(self, given: Names) -> Names:
        own_names = [
            label if label in given else role or label
            for role, label in zip(self._roles, map(str.lower, self.labels), strict=True)
        ]
        names_every_band = len(given) == len(own_names)
        # Files come in the order of the alphabet, so their own names count for more than that.
        if set(given) <= set(own_names) and (self._are_files or not names_every_band):
            return [name if name in given else None for name in own_names]
        if not names_every_band:
            raise self._question(f"{Option('bands')} gives {len(given)} names")
        changes = [
            f"{label} as {name}"
            for label, role, name in zip(self.labels, self._roles, given, strict=True)
            if role and name and role != name
        ]
        if changes:
            self._note(
                f"{Option('bands')} overrules the bands' own names, and takes {', '.join(changes)}."
            )
        return given

    def _from_labels(self, keep_extras: bool) -> Names:
        is_our_index = keep_extras and all(self.labels)
        if set(self._roles).isdisjoint(REFLECTIVE_BANDS) and not is_our_index:
            return self._in_landsat_order()
        names = [self._name(position, keep_extras) for position in range(len(self.labels))]
        is_explained = self.numbering or self._has_wavelengths or keep_extras
        if not is_explained and any(map(self._may_be_missing_band, range(len(names)))):
            raise self._question("only some have a clear name")

        if self.numbering and not set(names) <= {*self._by_word, None}:
            self._note(
                f"Band numbers were read as those of {self.numbering}: {self._pairs(names)}."
            )
        elif self._uses_wavelengths:
            self._note(f"Bands were told by their wavelengths: {self._pairs(names)}.")
        unused = [
            label or "one unnamed"
            for name, label in zip(names, self.labels, strict=True)
            if not name and not _is_mask(label)
        ]
        if unused:
            self._note(
                f"Bands not used: {_listed(unused)}. Name one in {Option('bands')} to add it."
            )
        return names

    def _in_landsat_order(self) -> Names:
        says_nothing = not any(self.labels) and not self._has_wavelengths
        if not says_nothing or len(self.labels) != len(REFLECTIVE_BANDS):
            raise self._question("it does not say which is which")
        order = ", ".join(REFLECTIVE_BANDS)
        self._note(f"The six bands are unnamed, and were taken in Landsat order: {order}.")
        return REFLECTIVE_BANDS

    def _name(self, position: int, keep_extras: bool) -> str | None:
        role = self._roles[position]
        if role in REFLECTIVE_BANDS:
            return role
        if keep_extras:
            return self.labels[position].lower() or None
        # HLS leaves out the red edge, so that one model maps the scenes of both its sensors.
        if role in RED_EDGE_BANDS and not self.numbering.startswith("HLS"):
            return role
        return role if role in USUAL_EXTRAS and self._by_word[position] else None

    def _may_be_missing_band(self, position: int) -> bool:
        """Tell whether a band that was not understood may be a reflective one that is lacking."""
        label = self.labels[position]
        missing = [role for role in REFLECTIVE_BANDS if role not in self._roles]
        if self._roles[position] or not missing or is_derived(label) or _is_mask(label):
            return False
        if not label or self._numbers[position]:
            return True
        return any(re.search(_HINTS[role], label.lower()) for role in missing)

    def _note(self, text: str) -> None:
        self.notes.append(Message(text))

    def _pairs(self, names: Names) -> str:
        pairs = zip(self.labels, names, strict=True)
        return ", ".join(f"{label} is {name}" if label else name for label, name in pairs if name)

    def _question(self, reason: str) -> InputError:
        count = len(self.labels)
        bands = "1 band" if count == 1 else f"{count} bands"
        if any(self.labels):
            bands += f" ({_listed([label or 'unnamed' for label in self.labels])})"
        advice = [self._advice(position) for position in range(count)]
        remedy = f"Name each in order with {Option('bands', ','.join(advice))}"
        if "?" in advice:
            remedy += f", putting one of {', '.join(REFLECTIVE_BANDS)} for each ?"
        return InputError(f"{self._place} has {bands}, and {reason}. {remedy}; a - skips a band.")

    def _advice(self, position: int) -> str:
        """Suggest only what the file itself says, and a ? where only the user can know."""
        role = self._roles[position]
        label = self.labels[position]
        if role and self._roles.count(role) > 1:
            return "?"
        if name := self._name(position, keep_extras=False):
            return name
        if role or is_derived(label) or _is_mask(label):
            return "-"
        knows_a_band = not set(self._roles).isdisjoint(REFLECTIVE_BANDS)
        return "-" if knows_a_band and not self._may_be_missing_band(position) else "?"


def _combine(by_word: Names, by_number: Names, by_wavelength: Names) -> list[str | None]:
    """Merge the three readings. A weaker one gives only roles that no band has yet."""
    roles = list(by_word)
    if _agree(by_number, by_word):
        # The numbers are more exact: they tell which near infrared or red edge a band is.
        roles = [number or word for number, word in zip(by_number, by_word, strict=True)]
    for reading in (by_number, by_wavelength):
        free = [None if role in roles else role for role in reading]
        roles = [role or other for role, other in zip(roles, free, strict=True)]
    repeated_edges = {role for role in RED_EDGE_BANDS if roles.count(role) > 1}
    return _with_nir([None if role in repeated_edges else role for role in roles])


def _agree(names: Names, others: Names) -> bool:
    """Tell whether two readings differ on no band, but for which near infrared or edge it is."""

    def kind(role: str) -> str:
        return re.sub(r"(?<=nir).+|(?<=edge).+", "", role)

    pairs = zip(names, others, strict=True)
    return all(kind(name) == kind(other) for name, other in pairs if name and other)


def _is_mask(label: str) -> bool:
    return is_data_mask(label) or registry.quality_rule(label) is not None


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(labels[:_MOST_LISTED]) + (", ..." if len(labels) > _MOST_LISTED else "")
