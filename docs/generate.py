"""Rewrite the parts of the manual that come from the code: `python docs/generate.py`."""

import json
import re
import textwrap
from pathlib import Path

import click

from landcover.cli import COMMANDS, main
from landcover.config import Config
from landcover.config.automatic import AUTOMATIC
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
    """Each command with the names of its options. Their meanings are left to `--help`."""
    context = click.Context(main)
    by_name = {name: main.get_command(context, name) for name in COMMANDS}
    options = {
        name: [
            max(parameter.opts, key=len)
            for parameter in command.params
            if isinstance(parameter, click.Option)
        ]
        for name, command in by_name.items()
    }
    common = [flag for flag in options["info"] if all(flag in flags for flags in options.values())]
    scene = [flag for flag in options["info"] if flag not in common]

    def listed(flags: list[str]) -> str:
        return ", ".join(f"`{flag}`" for flag in flags)

    rows = []
    for name, command in by_name.items():
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        flags = [flag for flag in options[name] if flag not in common]
        cells = [listed(flags)]
        if set(scene) <= set(flags):
            cells = ["Scene options", listed([flag for flag in flags if flag not in scene])]
        rows.append([f"`{usage}`", command.get_short_help_str(200), ", ".join(filter(None, cells))])
    return (
        f"Every command takes {listed(common)}. The scene options are {listed(scene)}.\n\n"
        + table(["Command", "What it does", "Options"], rows)
    )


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
    """A table for each family. Of the three scales of the surroundings, only the first shows."""
    parts = []
    for family in dict.fromkeys(feature.family for feature in catalogue()):
        members = [feature for feature in catalogue() if feature.family == family]
        rows = [
            [f"`{feature.name}`", feature.unit, feature.meaning]
            for feature in members
            if not feature.name.startswith(("middle_", "wide_"))
        ]
        title = f"## {family.capitalize()} ({len(members)})"
        parts.append(f"{title}\n\n{table(['Name', 'Unit', 'Meaning'], rows)}")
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
