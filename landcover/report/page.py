"""Filling the reports' templates. A report is one HTML file that holds all of its figures."""

from __future__ import annotations

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from landcover.errors import spell
from landcover.report.formats import number, percent
from landcover.version import VERSION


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
_TEMPLATES.filters.update(number=number, percent=percent, with_code=_with_code)
# The pages' security policy names the viewer's script by its hash, so that no other can run.
_SCRIPT = (files("landcover.report") / "templates" / "viewer.js").read_text(encoding="utf-8")
_SCRIPT_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}"
_TEMPLATES.globals.update(
    version=VERSION, zip=zip, viewer_script={"text": Markup(_SCRIPT), "hash": _SCRIPT_HASH}
)


def render(template: str, **context: Any) -> str:
    """Fill a template that extends `base.html`. Users' text is escaped."""
    return _TEMPLATES.get_template(template).render(context)
