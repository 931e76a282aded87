"""How a model or a result shows itself: as text at a prompt, and as HTML in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple


class Table(NamedTuple):
    """The first rows get a swatch of `colours`."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    colours: Sequence[str] = ()

    def text(self) -> str:
        cells = [list(map(str, row)) for row in (self.header, *self.rows)]
        first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in cells)

    def html(self) -> str:
        swatches = [f'<span style="color: {escape(colour)}">■</span> ' for colour in self.colours]
        swatches += [""] * (len(self.rows) - len(swatches))
        body = "".join(_row("td", row, swatch) for row, swatch in zip(self.rows, swatches, strict=True))
        return f"<table><thead>{_row('th', self.header)}</thead><tbody>{body}</tbody></table>"


class Summarised:
    """A subclass gives its sentences and tables; its `notes` and `warnings` follow them."""

    def _summary(self) -> Iterable[str | Table]:
        raise NotImplementedError

    def _remarks(self) -> Sequence[str]:
        return getattr(self, "notes", ())

    def _parts(self) -> list[str | Table]:
        warnings = (f"Warning: {warning}" for warning in getattr(self, "warnings", ()))
        return [*self._summary(), *self._remarks(), *warnings]

    def __repr__(self) -> str:
        return "\n".join(part.text() if isinstance(part, Table) else part for part in self._parts())

    def _repr_html_(self) -> str:
        parts = (part.html() if isinstance(part, Table) else f"<p>{escape(part)}</p>" for part in self._parts())
        # The classes keep MathJax from reading dollar signs in users' text.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(tag: str, cells: Sequence[object], swatch: str = "") -> str:
    first, *others = (escape(str(cell)) for cell in cells)
    figures = "".join(f'<{tag} style="text-align: right">{cell}</{tag}>' for cell in others)
    return f'<tr><{tag} style="text-align: left">{swatch}{first}</{tag}>{figures}</tr>'
