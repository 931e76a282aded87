"""The summary of a result: the same sentences and tables in a terminal and in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, NamedTuple


class Detail(str):
    """A technical note. It appears in the report and the JSON, but not in the summary."""


class Table(NamedTuple):
    """A table in a summary.

    In HTML, each of the first rows gets a swatch from `colours`. The first `text_columns` columns
    are aligned left. The others hold numbers and are aligned right.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    colours: Sequence[str] = ()
    text_columns: int = 1

    def text(self) -> str:
        """Return the table as plain text, with its columns padded by spaces."""
        rows = [[str(cell) for cell in row] for row in (self.header, *self.rows)]
        formats = []
        for index, column in enumerate(zip(*rows, strict=True)):
            alignment = "<" if index < self.text_columns else ">"
            width = max(len(cell) for cell in column)
            formats.append(f"{alignment}{width}")
        return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)

    def html(self) -> str:
        """Return the table as HTML, with all text escaped."""
        swatches = [f'<span style="color: {escape(colour)}">■</span> ' for colour in self.colours]
        swatches += [""] * (len(self.rows) - len(swatches))
        body = "".join(
            self._row("td", row, swatch) for row, swatch in zip(self.rows, swatches, strict=True)
        )
        return f"<table><thead>{self._row('th', self.header)}</thead><tbody>{body}</tbody></table>"

    def _row(self, tag: str, cells: Sequence[object], swatch: str = "") -> str:
        texts = [escape(str(cell)) for cell in cells]
        texts[0] = swatch + texts[0]
        row = ""
        for index, text in enumerate(texts):
            side = "left" if index < self.text_columns else "right"
            row += f'<{tag} style="text-align: {side}">{text}</{tag}>'
        return f"<tr>{row}</tr>"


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
    """What a command returns.

    A subclass defines `_summary`, for people to read, and `_figures`, for the JSON.
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    written: dict[str, Path] = field(default_factory=dict)  # by kind, such as "map"

    def summary(self) -> list[str | Table]:
        """Return all that is shown of the result, except the warnings."""
        parts = self.findings()
        if self.written:
            paths = ", ".join(str(path) for path in self.written.values())
            parts = [*parts, f"Wrote {paths}"]
        return [*parts, *self._next_steps()]

    def findings(self) -> list[str | Table]:
        """Return the summary without the files written and the commands to type next."""
        notes = [note for note in self.notes if not isinstance(note, Detail)]
        return [*self._shown(notes), *self._summary()]

    def shown_warnings(self) -> list[str]:
        return self._shown(self.warnings)

    def failure(self) -> str | None:
        """Describe any part of the work that failed, so that the command exits with an error."""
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
