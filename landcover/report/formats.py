"""How figures are written, the same on the terminal and in a report."""

from __future__ import annotations

import math

UNDEFINED = "undefined"


def percent(share: float | None) -> str:
    return UNDEFINED if share is None or math.isnan(share) else f"{share:.1%}"


def number(value: float | None, decimals: int = 0) -> str:
    return UNDEFINED if value is None or math.isnan(value) else f"{value:,.{decimals}f}"
