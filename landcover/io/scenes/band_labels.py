"""What a band's label says of it: a role in words, a wavelength, a sensor's band number, or only its position."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from pathlib import Path

_SPELLINGS = {
    "blue": "blue|blu",
    "green": "green|grn",
    "red": "red",
    "nir": "nir|nir1|nearir|nearinfrared(nir)?|nirbroad|broadnir",
    "swir1": "(swir|shortwaveinfrared(swir)?)(1|16)",
    "swir2": "(swir|shortwaveinfrared(swir)?)(2|22)",
    "rededge1": "(vegetation)?rededge(1|70)?|v?re1",
    "rededge2": "(vegetation)?rededge(2|74)|v?re2",
    "rededge3": "(vegetation)?rededge(3|78)|v?re3",
    "nir08": "nir08|nir2|nirnarrow|narrownir|rededge4",
    "thermal": "thermal(infrared)?|tir|tirs?1|lwir|lwir11",
    "coastal": "coastal(aerosol|blue)?|ultrablue",
    "vapour": "nir09|(water)?vapou?r",
    "cirrus": "cirrus",
    "elevation": "elevation|elev|dem",
    "slope": "slope",
}
_ROLE = re.compile("|".join(f"(?P<{name}>{spellings})" for name, spellings in _SPELLINGS.items()))
# Nanometres: the least, the best and the greatest centre of a band in each role.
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
    r"(\d+(?:\.\d+)?)[ _]?(?:nm|nanomet|[uµμ]m|micro)|^(?:rho[st]|rrs|wl)_(\d{3,4})$"
)
_PADDING = re.compile(
    r"\(.*\)|(?<![a-z])((band|b)[ _]?\d+|sr|toa|surface|reflectance|band)(?![a-z])"
)
_NUMBER = re.compile(
    r"(?<![a-z])(?<!s2)(?:(sr|st|toa)_?)?(?:band|b|e?tm|oli)[ _.]?(0?8a(?![a-z])|\d{1,3}(?!\d))(_vcid_[12])?"
)
# Words of a layer that is computed from bands, or describes one, and so is not a band itself.
_DERIVED = re.compile(
    r"m?nd[a-z]{1,3}\d?|[a-z]{0,3}(?<!mo)vi\d?|nbr\d?|bsi|ci|nirv|index|ratio|diff(erence)?|minus|over|pca?|"
    r"std(dev)?|stdev|sd|var(iance)?|count|range|amp(litude)?|phase|trend|rmse|"
    r"contrast|ent(ropy)?|asm|idm|corr|diss|savg|glcm|texture|conf(idence)?|prob(ability)?|uncertainty"
)
_POSITION = re.compile(
    r"(.*[^a-z](?:band|layer|lyr)|band|layer|lyr|.*[^\d](?=[ _.]))[ _.]?0*(\d{1,4})"
)
_LONGEST_ROLE = 5  # words


def band_called(label: str) -> str | None:
    """The band that words such as "NIR", "swir_1" or "Band 4 (Red)" name, with nothing else in the label."""
    text = label.lower()
    for wording in (_PADDING.sub("", text), *re.findall(r"\((.*?)\)", text)):
        if match := _ROLE.fullmatch(re.sub(r"[\W_]", "", wording)):
            return match.lastgroup
    return None


def plain(label: str) -> str:
    """In lower case, with _ between its words: "medianNIR (2020)" gives "median_nir_2020"."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label).lower()))


def is_derived(label: str) -> bool:
    """Whether this is an index, a ratio, a spread or a texture, whichever bands its name mentions."""
    words = [*plain(label).split("_"), *re.split(r"[\W_]+", label.lower())]
    return any(map(_DERIVED.fullmatch, words))


def roles_in_words(labels: Sequence[str]) -> list[str | None]:
    """Each label's role, whatever prefix or suffix the labels share, as in "nbart_red" or "red_median"."""
    found = [_role_and_affixes(label) for label in _own_parts(labels)]
    shared = Counter(affixes for role, affixes in found if role)
    # One "green_cover" is no band, and "red" is preferred to "red_max" where the other bands have no suffix.
    weights = [
        shared[affixes] if role and (not affixes or shared[affixes] > 1) else 0
        for role, affixes in found
    ]
    roles = [role if weight else None for (role, _), weight in zip(found, weights, strict=True)]
    best = {
        role: max(w for r, w in zip(roles, weights, strict=True) if r == role)
        for role in set(roles)
    }
    roles = [
        role if weight == best[role] else None for role, weight in zip(roles, weights, strict=True)
    ]
    third = [bool(re.search(r"swir_?3(_|$)", plain(label))) for label in labels]
    if any(third) and "swir1" not in roles:  # Geoscience Australia counts Sentinel-2's from 2
        return [
            "swir2" if last else "swir1" if r == "swir2" else r
            for r, last in zip(roles, third, strict=True)
        ]
    return roles


def _own_parts(labels: Sequence[str]) -> list[str]:
    """Without a prefix that all share, which may be a place such as "Red_River_". A derived layer's is empty."""
    prefix = re.sub(r"[^_]*$", "", commonprefix(list(labels))) if len(labels) > 2 else ""  # noqa: RUF071
    prefix = re.sub(r"(?i)(?<![a-z])(sr|st|toa|band|b)_(band_|b_)?$", "", prefix)
    return ["" if is_derived(own := label.removeprefix(prefix)) else own for label in labels]


def _role_and_affixes(label: str) -> tuple[str | None, tuple[str, ...]]:
    words = re.findall(r"[^\W\d_]+|\d+", plain(label))
    roles, others, at = set(), [], 0
    while at < len(words):
        ends = range(min(at + _LONGEST_ROLE, len(words)), at, -1)
        end, match = next(
            ((end, m) for end in ends if (m := _ROLE.fullmatch("".join(words[at:end])))),
            (at + 1, None),
        )
        if match:
            roles.add(match.lastgroup)
        elif not words[at].isdigit() and words[at] not in ("a", "b", "band"):
            others.append(words[at])
        at = end
    if len(roles) > 1:
        return None, ()
    if role := band_called(label):
        return role, ()
    return (roles.pop() if roles else None), tuple(others)


def band_numbers(labels: Sequence[str]) -> list[str]:
    """Each label cut down to its band number, as "sr_b4" for "SR_B4_median"; "" if it has none, or several."""
    numbers = []
    for whole, label in zip(labels, _own_parts(labels), strict=True):
        text = re.sub(r"(?<=[a-z])(?=B\d)", "_", label).lower()
        # ENVI calls a stacked band "Layer (Band 1:scene_B4.TIF)", after the first band of the file that it came from.
        found = set(_NUMBER.findall(re.sub(r"band \d+:", "", text)) or _NUMBER.findall(text))
        if len(found) == 1:
            kind, number, gain = found.pop()
            numbers.append(f"{kind}_b{number}{gain}".lstrip("_"))
        else:
            numbers.append(whole.lower() if re.fullmatch(r"(nn)?\d\d?", whole.lower()) else "")
    return numbers


def nanometres(label: str, tags: Mapping[str, str]) -> float | None:
    """A band's central wavelength. Its size tells the unit, which files state in many ways or not at all."""
    stated = [
        text for key, text in tags.items() if key.lower().removesuffix("_um") in _WAVELENGTH_TAGS
    ]
    for text in (*stated, *map("".join, _WAVELENGTH.findall(label.lower()))):
        if number := re.match(r"\s*\d*\.?\d+(e[-+]?\d\d?)?", text.lower()):
            value = float(number[0])
            return value * (1e9 if value < 1e-4 else 1000 if value < 100 else 1)
    return None


def roles_by_wavelength(wavelengths: Sequence[float | None]) -> list[str | None]:
    """Each role goes to the band nearest to it."""
    roles: list[str | None] = [None] * len(wavelengths)
    for role, (least, best, greatest) in _WAVELENGTHS.items():
        fitting = [
            (abs(nm - best), at)
            for at, nm in enumerate(wavelengths)
            if nm and least <= nm <= greatest
        ]
        if free := [(distance, at) for distance, at in fitting if not roles[at]]:
            roles[min(free)[1]] = role
    return roles


def are_positions(labels: Sequence[str]) -> bool:
    """Whether labels only count the bands, as the "Band 1" or "stack_1" that programs write by default do."""
    found = [_POSITION.fullmatch(label.lower()) for label in labels]
    if not all(match and int(match[2]) == position for position, match in enumerate(found, 1)):
        return False
    stems = {match[1] for match in found if match}
    telling = (
        re.search(r"sr_|toa_|(?<![a-z])b$", stem) or is_derived(stem) or band_called(stem)
        for stem in stems
    )
    return len(stems) <= 1 and not any(telling)


def file_labels(file_names: Sequence[str]) -> list[str]:
    """The part of each file's name that tells its band: "scene_B4_clip.tif" gives "B4"."""
    words = [re.split(r"[_\-. ]+", Path(name).stem) for name in file_names]
    shared = set.intersection(*map(set, words)) if len(words) > 1 else set()
    meaningful = ("sr", "st", "toa", "band", "b", "swir", "rhos", "rhot", "rrs", "nm")
    labels = []
    for parts in words:
        # Only the first use of a shared word is the scene's name, as in "red_river_red".
        own = [
            part
            for at, part in enumerate(parts)
            if part not in shared
            or part.lower() in meaningful
            or (band_called(part) and part in parts[:at])
        ]
        labels.append("_".join(own))
    return labels
