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
    """Composed accents, single spaces, and none of the invisible marks that pasting leaves."""
    return " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", str(text))).split())


def name_key(text: object) -> str:
    """Equal for names that differ only by case, stray spaces, a final full stop or how their letters are stored."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().rstrip(".")


def column_key(text: object) -> str:
    """Equal also for `Land cover`, `land_cover` and `land-cover`."""
    return re.sub(r"[ \-]", "_", name_key(text))


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `wanted`, in any letter case unless that is ambiguous."""
    matches = [name for name in names if column_key(name) == column_key(wanted)]
    if wanted in matches:
        return wanted
    if len(matches) > 1:
        raise InputError(
            f"{wanted!r} could be any of {listed(matches)}. Give it in its exact spelling."
        )
    return matches[0] if matches else None


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    names = [repr(str(name)) for name in names]
    return ", ".join(names[:most]) + (
        f" and {len(names) - most:,} more" if len(names) > most else ""
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
