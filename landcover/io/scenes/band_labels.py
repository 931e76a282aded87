"""What a band's label says of it: a role in words, a wavelength, or a sensor's band number."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from pathlib import Path
from typing import NamedTuple

_SWIR = "(swir|shortwave(ir|infrared(swir)?)|mid(dle)?(ir|infrared)|mir)"
_SPELLINGS = {
    "blue": "blue|blu",
    "green": "green|grn|greenii",
    "red": "red",
    "nir": "nir|nir1|nearir1?|nearinfrared(nir|1)?|nirbroad|broadnir",
    "swir1": rf"{_SWIR}(1|1[56]\d\d|16)",
    "swir2": rf"{_SWIR}(2|2[12]\d\d|22)",
    "rededge1": "(veg|vegetation)?rededge(1|70)?|v?re1",
    "rededge2": "(veg|vegetation)?rededge(2|74)|v?re2",
    "rededge3": "(veg|vegetation)?rededge(3|78)|v?re3",
    "nir08": "nir08|(nir|nearir|nearinfrared)2|nirnarrow|narrownir|rededge4",
    "thermal": "thermal(infrared)?|tir|tirs?1|lwir|lwir11",
    "coastal": "coastal(aerosol|blue)?|ultrablue",
    "vapour": "nir09|(water)?vapou?r",
    "cirrus": "cirrus",
    "elevation": "elevation|elev|dem",
    "slope": "slope",
}
_ROLE = re.compile("|".join(f"(?P<{name}>{spellings})" for name, spellings in _SPELLINGS.items()))
_MOST_WORDS_IN_A_ROLE = 5
# The symbols of spectral formulas. They count only in a set that has R and G.
_LETTERS = {"b": "blue", "g": "green", "r": "red", "n": "nir", "s1": "swir1", "s2": "swir2"}

# In nanometres: the least, the best and the greatest centre of a band in each role.
_WAVELENGTHS = {
    "blue": (455, 485, 515),
    "green": (525, 560, 590),
    "red": (620, 660, 690),
    "rededge1": (695, 705, 725),
    "rededge2": (730, 740, 755),
    "rededge3": (770, 783, 790),
    "nir": (791, 835, 900),
    "nir08": (850, 865, 880),
    "swir1": (1540, 1610, 1750),
    "swir2": (2080, 2200, 2350),
}
_WAVELENGTH_TAGS = ("wavelength", "central_wavelength", "center_wavelength", "radiation_wavelength")
_WAVELENGTH = re.compile(
    r"(\d+(?:\.\d+)?)[ _]?(?:nm|nanomet|[uµμ]m|micro)"
    r"|^(?:rho[st]|rrs|wl)_(\d{3,4})$"
)
_PADDING = re.compile(
    r"\(.*\)|(?<![a-z])((band|b)[ _]?\d+|sr|toa|surface|reflectance|band)(?![a-z])"
)
_NUMBER = re.compile(
    r"(?<![a-z])(?<!s2)(?:(sr|st|toa)_?)?(?:band|b|e?tm|oli)[ _.]?"
    r"(0?8a(?![a-z])|\d{1,3}(?!\d))(_vcid_[12])?"
)
# Words of a layer that is computed from bands, or describes one, and so is not a band itself.
_INDEX = r"m?nd[a-z]{1,3}\d?|[a-z]{0,3}(?<!mo)vi\d?|nbr\d?|bsi|nirv"
_DERIVED = re.compile(
    rf"{_INDEX}|ci|index|ratio|diff(erence)?|"
    r"minus|over|pca?|std(dev)?|stdev|sd|var(iance)?|count|range|amp(litude)?|phase|trend|rmse|"
    r"contrast|ent(ropy)?|asm|idm|corr|diss|savg|glcm|texture|conf(idence)?|prob(ability)?|"
    r"uncertainty|zenith|azimuth|angle|detector|footprint"
)
_POSITION = re.compile(
    r"(?P<stem>.*[^a-z](?:band|layer|lyr)|band|layer|lyr|.*[^\d](?=[ _.]))"
    r"[ _.]?0*(?P<position>\d{1,4})"
)
_DATA_MASK = re.compile(r"(^|_)(alpha|data_?mask|valid_?mask)(_raw)?$")
# Words that belong to a band's label even if every file of the scene has them.
_BAND_WORDS = ("sr", "st", "toa", "band", "b", "swir", "rhos", "rhot", "rrs", "nm")


class _Reading(NamedTuple):
    """What one label means, and the other words in it."""

    meaning: str | None
    affixes: tuple[str, ...] = ()


def band_called(label: str) -> str | None:
    """Return the role that a whole label names, or None.

    >>> band_called("Band 4 (Red)"), band_called("SWIR_1"), band_called("red_max")
    ('red', 'swir1', None)
    """
    text = label.lower()
    for wording in (_PADDING.sub("", text), *re.findall(r"\((.*?)\)", text)):
        if match := _ROLE.fullmatch(re.sub(r"[\W_]", "", wording)):
            return match.lastgroup
    return None


def plain(label: str) -> str:
    """Return the label in lower case, with _ between its words.

    >>> plain("medianNIR (2020)")
    'median_nir_2020'
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label)
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


def is_derived(label: str) -> bool:
    """Tell whether a label is that of an index, a ratio, a spread, a texture or an angle."""
    words = [*plain(label).split("_"), *re.split(r"[\W_]+", label.lower())]
    return any(map(_DERIVED.fullmatch, words))


def index_called(label: str) -> str | None:
    """Return the spectral index that a label or a file's name speaks of.

    >>> index_called("MOD13Q1_NDVI_2012-06-09.tif"), index_called("red")
    ('ndvi', None)
    """
    words = re.findall(r"[a-z]+(?:\d(?!\d))?", label.lower())
    return next((word for word in words if re.fullmatch(_INDEX, word)), None)


def is_data_mask(label: str) -> bool:
    """Tell whether a label is that of a mask which is 0 where there is no data."""
    return _DATA_MASK.search(plain(label)) is not None


def roles_in_words(labels: Sequence[str]) -> list[str | None]:
    """Return each label's role, whatever prefix or suffix the labels share.

    >>> roles_in_words(["red_median", "nir_median", "green_cover"])
    ['red', 'nir', None]
    """
    readings = [_read_role(label) for label in _without_shared_prefix(labels)]
    family_sizes = Counter(reading.affixes for reading in readings if reading.meaning)
    # Where several labels have one role, it goes to the one whose affixes most others share.
    weights = []
    heaviest: Counter[str | None] = Counter()
    for role, affixes in readings:
        is_band = role and (not affixes or family_sizes[affixes] > 1)
        weight = family_sizes[affixes] if is_band else 0
        weights.append(weight)
        heaviest[role] = max(heaviest[role], weight)
    roles = [
        role if 0 < weight == heaviest[role] else None
        for (role, _), weight in zip(readings, weights, strict=True)
    ]
    return _with_letters(labels, _with_swir_counted_from_2(labels, roles))


def _with_swir_counted_from_2(labels: Sequence[str], roles: list[str | None]) -> list[str | None]:
    """Geoscience Australia calls Sentinel-2's two shortwave bands swir_2 and swir_3."""
    third = [bool(re.search(r"swir_?3(_|$)", plain(label))) for label in labels]
    if not any(third) or "swir1" in roles:
        return roles
    roles = ["swir1" if role == "swir2" else role for role in roles]
    return ["swir2" if is_third else role for role, is_third in zip(roles, third, strict=True)]


def _with_letters(labels: Sequence[str], roles: list[str | None]) -> list[str | None]:
    letters = [label.lower() for label in labels]
    if not {"r", "g"} <= set(letters):
        return roles
    return [role or _LETTERS.get(letter) for role, letter in zip(roles, letters, strict=True)]


def _without_shared_prefix(labels: Sequence[str]) -> list[str]:
    """Drop a prefix that all share, such as "Red_River_". A derived layer's label is emptied."""
    prefix = ""
    if len(labels) > 2:
        prefix = re.sub(r"[^_]*$", "", commonprefix(list(labels)))  # noqa: RUF071
        prefix = re.sub(r"(?i)(?<![a-z])(sr|st|toa|band|b)_(band_|b_)?$", "", prefix)
    shortened = [label.removeprefix(prefix) for label in labels]
    return ["" if is_derived(label) else label for label in shortened]


def _read_role(label: str) -> _Reading:
    words = re.findall(r"[^\W\d_]+|\d+", plain(label))
    roles = set()
    affixes = []
    while words:
        role, length = _role_at_start(words)
        if role:
            roles.add(role)
        elif not words[0].isdigit() and words[0] not in ("a", "b", "band"):
            affixes.append(words[0])
        del words[:length]
    if len(roles) > 1:
        return _Reading(None)
    if role := band_called(label):
        return _Reading(role)
    return _Reading(roles.pop() if roles else None, tuple(affixes))


def _role_at_start(words: Sequence[str]) -> tuple[str | None, int]:
    """Return the role that most of the first words spell, and how many words that takes."""
    for length in range(min(_MOST_WORDS_IN_A_ROLE, len(words)), 0, -1):
        if match := _ROLE.fullmatch("".join(words[:length])):
            return match.lastgroup, length
    return None, 1


def band_numbers(labels: Sequence[str]) -> list[str]:
    """Cut each label down to its band number, or to "" if it has none or several.

    Where bare numbers stand beside labels that add words to them, the latter are not bands.

    >>> band_numbers(["SR_B4_median", "B5_B4"]), band_numbers(["B2", "B3", "saturated_B2"])
    (['sr_b4', ''], ['b2', 'b3', ''])
    """
    shortened = _without_shared_prefix(labels)
    readings = [_read_number(*pair) for pair in zip(labels, shortened, strict=True)]
    bare = {number for number, affixes in readings if number and not affixes}
    repeating = {affixes for number, affixes in readings if affixes and number in bare}
    return ["" if affixes in repeating else number or "" for number, affixes in readings]


def _read_number(label: str, shortened: str) -> _Reading:
    text = re.sub(r"(?<=[a-z])(?=B\d)", "_", shortened).lower()
    # ENVI calls a stacked band "Layer (Band 1:scene_B4.TIF)", after its place in its first file.
    numbers = set(_NUMBER.findall(re.sub(r"band \d+:", "", text)) or _NUMBER.findall(text))
    if len(numbers) == 1:
        kind, number, gain = numbers.pop()
        affixes = re.findall(r"[a-z]+", _NUMBER.sub(" ", text))
        return _Reading(f"{kind}_b{number}{gain}".lstrip("_"), tuple(affixes))
    is_only_a_number = re.fullmatch(r"(nn)?\d\d?", label.lower())
    return _Reading(label.lower() if is_only_a_number else None)


def nanometres(label: str, tags: Mapping[str, str]) -> float | None:
    """Return a band's central wavelength, from its tags or else from its label.

    The size of the number tells its unit, which files state in many ways or not at all.
    """
    texts = [
        text for key, text in tags.items() if key.lower().removesuffix("_um") in _WAVELENGTH_TAGS
    ]
    texts += ["".join(groups) for groups in _WAVELENGTH.findall(label.lower())]
    for text in texts:
        number = re.match(r"\s*\d*\.?\d+(e[-+]?\d\d?)?", text.lower())
        if not number:
            continue
        value = float(number[0])
        if value < 1e-4:
            return value * 1e9
        return value * 1000 if value < 100 else value
    return None


def roles_by_wavelength(wavelengths: Sequence[float | None]) -> list[str | None]:
    """Give each role to the band whose wavelength, in nanometres, is nearest to it."""
    roles: list[str | None] = [None] * len(wavelengths)
    for role, (least, best, greatest) in _WAVELENGTHS.items():
        distances = {
            position: abs(wavelength - best)
            for position, wavelength in enumerate(wavelengths)
            if wavelength and least <= wavelength <= greatest and not roles[position]
        }
        if distances:
            roles[min(distances, key=distances.__getitem__)] = role
    return roles


def are_positions(labels: Sequence[str]) -> bool:
    """Tell whether labels only count the bands, as a default "Band 1" or "stack_1" does."""
    stems = set()
    for position, label in enumerate(labels, start=1):
        match = _POSITION.fullmatch(label.lower())
        if not match or int(match["position"]) != position:
            return False
        stems.add(match["stem"])
    return len(stems) <= 1 and not any(map(_says_what_it_is, stems))


def _says_what_it_is(stem: str) -> bool:
    return bool(re.search(r"sr_|toa_|(?<![a-z])b$", stem) or is_derived(stem) or band_called(stem))


def file_labels(file_names: Sequence[str]) -> list[str]:
    """Return the part of each file's name that tells its band.

    >>> file_labels(["scene_B4_clip.tif", "scene_B5_clip.tif"])
    ['B4', 'B5']
    """
    words_of_files = [re.split(r"[_\-. ]+", Path(name).stem) for name in file_names]
    shared = set.intersection(*map(set, words_of_files)) if len(file_names) > 1 else set()
    labels = []
    for words in words_of_files:
        kept = []
        for position, word in enumerate(words):
            # Only the first use of a shared word is the scene's name, as in "red_river_red".
            is_repeated_role = band_called(word) and word in words[:position]
            if word not in shared or word.lower() in _BAND_WORDS or is_repeated_role:
                kept.append(word)
        labels.append("_".join(kept))
    return labels
