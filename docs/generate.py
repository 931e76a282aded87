"""Rewrite the parts of the manual that come from the code: `python docs/generate.py`."""

import json
import re
import textwrap
from pathlib import Path

import click

from landcover.cli import COMMANDS, main
from landcover.config import AUTOMATIC, Config
from landcover.config.sections import LegendEntry, Section
from landcover.features import catalogue

ROOT = Path(__file__).parents[1]
_PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_DEFAULTS_TITLE = (
    "# Every setting with its default. "
    "Keep only the lines that you change, and pass the file as --config.\n\n"
)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = (
        " | ".join(cell.replace("|", r"\|") for cell in row)
        for row in [header, ["---"] * len(header), *rows]
    )
    return "".join(f"| {line} |\n" for line in lines)


def literal(value: object) -> str:
    return "" if value is None else f"`{json.dumps(value)}`"


def commands() -> str:
    context = click.Context(main)
    found = {name: main.get_command(context, name) for name in COMMANDS}
    options = {
        name: [
            one.get_help_record(context) for one in command.params if isinstance(one, click.Option)
        ]
        for name, command in found.items()
    }
    common = [
        record for record in options["info"] if all(record in others for others in options.values())
    ]

    def listed(records: list[tuple[str, str]]) -> str:
        return table(
            ["Option", "Meaning"],
            [[f"`{usage}`", " ".join(meaning.split())] for usage, meaning in records],
        )

    parts = [f"Every command takes these options:\n\n{listed(common)}"]
    for name, command in found.items():
        arguments = " ".join(command.collect_usage_pieces(context)[1:])
        own = listed([record for record in options[name] if record not in common])
        parts.append(
            f"### `landcover {name} {arguments}`\n\n{command.get_short_help_str(200)}\n\n{own}"
        )
    return "\n".join(parts)


def settings() -> str:
    def rows(section: Section, prefix: str) -> list[list[str]]:
        found = []
        for name, field in type(section).model_fields.items():
            value = getattr(section, name)
            if isinstance(value, dict):
                found += rows(LegendEntry(), f"{name}.CLASS.")
            elif isinstance(value, Section):
                found += rows(value, f"{name}.")
            else:
                shown = (
                    "all"
                    if isinstance(value, list) and isinstance(value[0], str)
                    else literal(value)
                )
                found.append([f"`{prefix}{name}`", shown, field.description])
        return found

    return table(["Setting", "Default", "Meaning"], rows(Config(), ""))


def automatic() -> str:
    rows = [[f"`{'.'.join(name)}`", *map(literal, values)] for name, values in AUTOMATIC.items()]
    return table(["Setting", "Scattered labels, and tables", "Hand-picked labels"], rows)


def features() -> str:
    parts = []
    for family in dict.fromkeys(feature.family for feature in catalogue()):
        rows = [
            [f"`{one.name}`", one.unit, one.meaning] for one in catalogue() if one.family == family
        ]
        parts.append(
            f"## {family.capitalize()} ({len(rows)})\n\n{table(['Name', 'Unit', 'Meaning'], rows)}"
        )
    return "\n".join(parts)


def defaults(section: Section) -> str:
    """Each setting under its description, as TOML. One with no default is commented out."""
    entries = []
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            entries.append(f"\n[{name}]\n\n{defaults(value)}")
        elif not isinstance(value, dict):
            comment = textwrap.fill(
                field.description, 100, initial_indent="# ", subsequent_indent="# "
            )
            line = f"# {name} =" if value is None else f"{name} = {json.dumps(value)}"
            entries.append(f"{comment}\n{line}\n")
    return "\n".join(entries)


def current_texts() -> dict[Path, str]:
    makers = {make.__name__: make for make in (commands, settings, automatic, features)}
    texts = {
        page: _PART.sub(
            lambda part: part[1] + makers[part[2]]() + part[3], page.read_text(encoding="utf-8")
        )
        for page in (ROOT / "docs").glob("*.md")
    }
    return texts | {ROOT / "configs" / "defaults.toml": _DEFAULTS_TITLE + defaults(Config())}


if __name__ == "__main__":
    for path, text in current_texts().items():
        path.write_text(text, encoding="utf-8", newline="")
