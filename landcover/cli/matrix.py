"""A confusion matrix on the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from landcover.report.formats import number, percent

if TYPE_CHECKING:
    from landcover.assessment.confusion import Confusion
    from landcover.cli.terminal import Terminal

_MOST_CLASSES = 12


def print_confusion(terminal: Terminal, confusion: Confusion, names: Sequence[str]) -> None:
    """Columns are headed by letters, so that long names do not fold the figures."""
    if len(names) > _MOST_CLASSES:
        terminal.line(f"The confusion matrix of {len(names)} classes is too wide to print; the report holds it.")
        return
    letters = [chr(ord("A") + index) for index in range(len(names))]
    rows = [
        [f"{letter} {name}", *map(number, counts), number(counts.sum()), percent(users)]
        for letter, name, counts, users in zip(letters, names, confusion.counts, confusion.users, strict=True)
    ]
    rows.append(["Total", *map(number, confusion.reference_totals), number(confusion.total), ""])
    rows.append(["Producer's", *map(percent, confusion.producers), "", ""])
    terminal.line("Confusion matrix: rows are the map, columns the reference")
    terminal.table(["Map \\ Reference", *letters, "Total", "User's"], rows)
