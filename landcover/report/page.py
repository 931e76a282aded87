"""Filling the reports' templates. A report is one HTML file that holds all of its figures."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from landcover.errors import spell
from landcover.report.formats import number, percent
from landcover.version import VERSION

_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z'`-])")
# An option, or a command or a setting between backticks.
_ADVICE = re.compile(r"(?<!\w)--[a-z]|`")


def _gives_advice(message: str) -> bool:
    return bool(_ADVICE.search(spell(message)))


def _without_advice(message: str) -> str:
    """Return the sentences of a message that name no option, setting or command."""
    sentences = _SENTENCE_END.split(spell(message))
    return " ".join(sentence for sentence in sentences if not _gives_advice(sentence))


def _column_digits(rows: Sequence[Sequence[object]]) -> float:
    """Return the mean width, in characters, of a table's columns after the first."""
    _, *columns = zip(*rows, strict=True)
    return sum(max(len(str(cell)) for cell in column) for column in columns) / len(columns)


def _with_code(message: str) -> Markup:
    """Escape a note or a warning, and set the words between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(spell(message)))))


_TEMPLATES = Environment(
    loader=PackageLoader("landcover.report"),
    autoescape=True,
    finalize=spell,  # reports name options as the command line does
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    number=number,
    percent=percent,
    with_code=_with_code,
    without_advice=_without_advice,
    column_digits=_column_digits,
)
_TEMPLATES.tests.update(advice=_gives_advice)
# The pages' security policy names the viewer's script by its hash, so that no other can run.
_SCRIPT = (files("landcover.report") / "templates" / "viewer.js").read_text(encoding="utf-8")
_SCRIPT_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}"
_TEMPLATES.globals.update(
    version=VERSION, zip=zip, viewer_script={"text": Markup(_SCRIPT), "hash": _SCRIPT_HASH}
)


def render(template: str, **context: Any) -> str:
    """Fill a template that extends `base.html`. Users' text is escaped."""
    return _TEMPLATES.get_template(template).render(context)
