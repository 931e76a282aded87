"""How a result shows itself: the same sentences and tables on the terminal, at a prompt and in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, NamedTuple


class Detail(str):
    """A note on the method's workings. The report and the JSON have it, and the summary does not."""


class Table(NamedTuple):
    """The first rows get a swatch of `colours`. The columns after `text_columns` are figures, set to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    colours: Sequence[str] = ()
    text_columns: int = 1

    def text(self) -> str:
        cells = [list(map(str, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        formats = [
            f"{'<' if index < self.text_columns else '>'}{width}"
            for index, width in enumerate(widths)
        ]
        return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)

    def html(self) -> str:
        swatches = [f'<span style="color: {escape(colour)}">■</span> ' for colour in self.colours]
        swatches += [""] * (len(self.rows) - len(swatches))
        body = "".join(
            self._row("td", row, swatch) for row, swatch in zip(self.rows, swatches, strict=True)
        )
        return f"<table><thead>{self._row('th', self.header)}</thead><tbody>{body}</tbody></table>"

    def _row(self, tag: str, cells: Sequence[object], swatch: str = "") -> str:
        texts = [swatch + escape(str(cells[0])), *(escape(str(cell)) for cell in cells[1:])]
        sides = ["left" if index < self.text_columns else "right" for index in range(len(texts))]
        row = (
            f'<{tag} style="text-align: {side}">{text}</{tag}>'
            for side, text in zip(sides, texts, strict=True)
        )
        return f"<tr>{''.join(row)}</tr>"


class Summarised:
    """Shows the sentences and tables of `_summary` as text or as HTML."""

    def _summary(self) -> Iterable[str | Table]:
        raise NotImplementedError

    def _parts(self) -> list[str | Table]:
        return list(self._summary())

    def __repr__(self) -> str:
        return "\n".join(part.text() if isinstance(part, Table) else part for part in self._parts())

    def _repr_html_(self) -> str:
        parts = (
            part.html() if isinstance(part, Table) else f"<p>{escape(part)}</p>"
            for part in self._parts()
        )
        # The classes keep MathJax from reading dollar signs in users' text.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Summarised):
    """What a command returns. A subclass gives its `_summary` and its `_figures`."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    written: dict[str, Path] = field(default_factory=dict)  # by kind, such as "map"

    def summary(self) -> list[str | Table]:
        """All that is shown of the result but its warnings, which a terminal keeps apart."""
        wrote = [f"Wrote {', '.join(map(str, self.written.values()))}"] if self.written else []
        return [*self.findings(), *wrote, *self._next_steps()]

    def findings(self) -> list[str | Table]:
        """The summary without what to type next, which would mean nothing in a dialog."""
        return [
            *self._shown([note for note in self.notes if not isinstance(note, Detail)]),
            *self._summary(),
        ]

    def shown_warnings(self) -> list[str]:
        return self._shown(self.warnings)

    def failure(self) -> str | None:
        """What part of the work failed without raising. The command then exits with an error."""
        return None

    def to_json(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return self._figures() | {"notes": self.notes, "warnings": self.warnings}

    def _figures(self) -> dict[str, Any]:
        raise NotImplementedError

    def _files(self) -> dict[str, str]:
        return {kind: str(path) for kind, path in self.written.items()}

    def _next_steps(self) -> Iterable[str]:
        return ()

    def _shown(self, messages: list[str]) -> list[str]:
        return messages

    def _parts(self) -> list[str | Table]:
        return [*self.summary(), *(f"Warning: {warning}" for warning in self.shown_warnings())]
