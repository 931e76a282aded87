"""A config as the text of a TOML file that loads as the same config."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Collection, Iterator
from typing import Any

from pydantic import BaseModel

_WIDTH = 100


def as_toml(config: BaseModel, comments: bool, leave_out: Collection[str] = ()) -> str:
    """Every setting that has a value. With `comments`, each stands under its description, unset ones commented out."""
    return ("\n\n" if comments else "\n").join(_entries(config, (), comments, leave_out)).strip() + "\n"


def _entries(
    section: BaseModel, path: tuple[str, ...], comments: bool, leave_out: Collection[str] = ()
) -> Iterator[str]:
    lines, tables = [], {}
    for name, field in type(section).model_fields.items():
        if name in leave_out:
            continue
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            tables[(*path, name)] = value
        elif isinstance(value, dict):
            tables |= {(*path, name, key): entry for key, entry in value.items()}
        elif comments or value is not None:
            description = textwrap.wrap(field.description or "", _WIDTH, initial_indent="# ", subsequent_indent="# ")
            line = f"# {name} =" if value is None else f"{name} = {_literal(value)}"
            lines.append("\n".join([*description, line]) if comments else line)
    if path:
        # A blank line sets each table apart.
        yield f"\n[{'.'.join(map(_key, path))}]"
    yield from lines
    for table_path, table in tables.items():
        yield from _entries(table, table_path, comments)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _literal(name)


def _literal(value: Any) -> str:
    """JSON's numbers, strings and lists are also TOML's, except that TOML wants DEL escaped too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
