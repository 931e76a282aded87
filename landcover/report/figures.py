"""What the matplotlib figures share, in a report or a notebook."""

from __future__ import annotations

import base64
import io
from typing import TYPE_CHECKING

from landcover.errors import ignoring

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 160


def as_plain(text: str) -> str:
    """Escape the dollar signs in users' text, which matplotlib would read as mathematics."""
    return text.replace("$", r"\$")


def embed(figure: Figure) -> str:
    """Return the figure as a PNG data URI.

    Pass users' text in it through `as_plain`, or set it with `parse_math=False`.
    """
    picture = io.BytesIO()
    # The page's own text shows names in scripts that matplotlib's font lacks.
    with ignoring(UserWarning, "Glyph .* missing from"):
        figure.savefig(picture, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode("ascii")
