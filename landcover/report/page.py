"""Filling the templates of the reports. Each report is one HTML file that loads nothing."""

from __future__ import annotations

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from landcover.report.formats import number, percent
from landcover.version import VERSION

_TEMPLATES = Environment(
    loader=PackageLoader("landcover.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(number=number, percent=percent)
_TEMPLATES.globals.update(version=VERSION, zip=zip)


def render(template: str, **context: Any) -> str:
    """Fill a template that extends `base.html`. Users' text is escaped."""
    return _TEMPLATES.get_template(template).render(context)
