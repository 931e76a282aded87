"""Names as people type them: of classes, fields and layers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from landcover.errors import InputError

EMPTY_SPELLINGS = frozenset(
    ["", "na", "n/a", "n.a", "#n/a", "<na>", "nan", "null", "<null>", "-", "--", "–", "—", "?"]
)


def tidy(text: object) -> str:
    """Compose accents, make spaces single, and remove the invisible marks that pasting leaves."""
    composed = unicodedata.normalize("NFC", str(text))
    visible = re.sub("[\u200b\ufeff]", "", composed)
    return " ".join(visible.split())


def name_key(text: object) -> str:
    """Return a key for comparing names.

    It ignores letter case, extra spaces, a final full stop and the Unicode form of the letters.
    """
    return unicodedata.normalize("NFKC", tidy(text)).casefold().rstrip(". ")


def column_key(text: object) -> str:
    """Return a key like `name_key` that is also equal for `Land cover` and `land_cover`.

    A hyphen counts as a space too.
    """
    return re.sub(r"[ \-]", "_", name_key(text))


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """Return the name in `names` that has the `column_key` of `wanted`, or None.

    An exact match wins. Without one, several matches raise an `InputError`.
    """
    matches = [name for name in names if column_key(name) == column_key(wanted)]
    if wanted in matches:
        return wanted
    if len(matches) > 1:
        raise InputError(
            f"{wanted!r} could be any of {listed(matches)}. Give it in its exact spelling."
        )
    return matches[0] if matches else None


def listed(names: Iterable[object], most: int = 12) -> str:
    """Quote and join names for a message. Those after the first `most` are only counted."""
    quoted = [repr(str(name)) for name in names]
    text = ", ".join(quoted[:most])
    if len(quoted) > most:
        text += f" and {len(quoted) - most:,} more"
    return text


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 scene" or "1,200 scenes"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"
