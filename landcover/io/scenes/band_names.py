"""Telling which band is which, from descriptions, file names and `--bands`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import InputError

_TM = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 6: "thermal", 7: "swir2"}
_OLI = {1: "coastal", 2: "blue", 3: "green", 4: "red", 5: "nir", 6: "swir1", 7: "swir2", 9: "cirrus", 10: "thermal"}
NUMBERING = {"TM": _TM, "ETM": _TM, "OLI_TIRS": _OLI}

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
_NUMBER = re.compile(r"(?:^|[^a-z])(?:(sr|st|toa)_)?(?:band|b)[ _.]?(\d{1,3})(_vcid_[12])?$")
_POSITION = re.compile(r"(?:.*[^a-z])?(?:band|layer)[ _.]?0*(\d{1,4})")
_MISSION = re.compile(r"(?<![a-z0-9])(?:l[cote]0?([45789])(?:_|\d{13})|(?:landsat|lsat|ls|l)[ _-]?0?([45789])(?!\d))")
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


def sensor_named(texts: Iterable[str]) -> str | None:
    """The sensor, if product ids or words such as "landsat8" in `texts` agree on one."""
    missions = {"".join(found) for text in texts for found in _MISSION.findall(text.lower())}
    sensors = {{"4": "TM", "5": "TM", "7": "ETM"}.get(mission, "OLI_TIRS") for mission in missions}
    return sensors.pop() if len(sensors) == 1 else None


def are_positions(labels: Sequence[str]) -> bool:
    """Whether labels only count the bands, as the "Band 1", "Band 2" that programs write by default do."""
    found = [_POSITION.fullmatch(label.lower()) for label in labels]
    counted = all(match and int(match[1]) == position for position, match in enumerate(found, 1))
    return counted and not any("sr_" in label.lower() for label in labels)


def is_numbered(label: str) -> bool:
    return _NUMBER.search(label.lower()) is not None


def recognise(labels: Sequence[str], sensor: str | None) -> tuple[list[str | None], str | None]:
    """The band that each label means, or None; and the numbering that was assumed, if any."""
    named = [band_called(label) for label in labels]
    found = [None if name else _NUMBER.search(label.lower()) for name, label in zip(named, labels, strict=True)]
    numbers = [int(match[2]) if match else None for match in found]
    if not any(numbers) and all(re.fullmatch(r"(nn)?\d\d?", label) for label in labels):
        numbers = [int(label.removeprefix("nn")) for label in labels]
        sensor = (
            sensor if max(int(label[-2:]) for label in labels) > len(labels) else None
        )  # 1, 2, 3 may only count the files
    if {20, 30, 40} & set(numbers):
        # Older products count in tens, with 61 and 62 for the two gains of the thermal band.
        numbers = [number // 10 if number and number % 10 < 2 else None for number in numbers]
    numbers = [None if m and m[3] == "_vcid_2" else n for m, n in zip(found, numbers, strict=True)]
    marks = {(match[1] or match[3], int(match[2])) for match in found if match}
    numbering = _numbering(set(filter(None, numbers)), marks, sensor)
    if numbering is None:
        return named, None
    by_number = NUMBERING[numbering]
    return [name or by_number.get(number or 0) for name, number in zip(named, numbers, strict=True)], numbering


def _numbering(numbers: set[int], marks: set[tuple[str, int]], sensor: str | None) -> str | None:
    """Band 4 is near infrared up to Landsat 7 and red from Landsat 8, so numbers count only with evidence."""
    if not numbers or max(numbers) > 11:
        return None
    if ("sr", 6) in marks or ("st", 10) in marks or (numbers >= {2, 3, 4, 5, 6, 7} and max(numbers) > 8):
        shown = "OLI_TIRS"
    elif marks & {("st", 6), ("_vcid_1", 6)} or numbers - {8} == {1, 2, 3, 4, 5, 7}:
        shown = "ETM"
    elif numbers == {1, 2, 3, 4, 5, 6}:
        return None  # the six reflective bands renumbered, or five of them and the thermal one
    else:
        return sensor or ("OLI_TIRS" if numbers == {2, 3, 4, 5, 6, 7} else None)
    return shown if sensor is None or NUMBERING[sensor] is NUMBERING[shown] else None


def parse_band_option(given: Sequence[str]) -> list[str | None]:
    """The names in `--bands` in their standard spelling, with None for a band to skip."""
    words = [word.strip().lower() for word in given]
    names = [None if word in _SKIP else band_called(word) or word for word in words]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(f"--bands names {name} twice. Give each band a name of its own, or - to skip it.")
        if not re.fullmatch(r"[^\W\d_][\w-]{0,39}", name) or re.fullmatch(r"swir|(sr_)?(b|band)_?\d+", name):
            raise InputError(
                f"{name!r} in --bands does not say what the band is. Use {', '.join(REFLECTIVE_BANDS)}, "
                "one word such as thermal for an extra band, or - to skip a band."
            )
    if not set(names) & set(REFLECTIVE_BANDS):
        raise InputError(f"--bands must name at least one of {', '.join(REFLECTIVE_BANDS)}.")
    return names


def in_scene_order(names: Iterable[str]) -> list[str]:
    """Reflective bands by wavelength, then the others as they come."""
    order = {name: position for position, name in enumerate(REFLECTIVE_BANDS)}
    return sorted(names, key=lambda name: order.get(name, len(order)))
