"""The command line. Each command is a module that parses, calls one function and prints.

Heavy packages are imported inside the commands, so that `--help` answers at once.
"""

from __future__ import annotations

from importlib import import_module

import click

from landcover.version import VERSION

COMMANDS = (
    "classify",
    "train",
    "batch",
    "assess",
    "sample",
    "segment",
    "features",
    "select",
    "compare",
    "prepare",
    "info",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"landcover.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="landcover")
def main() -> None:
    """Object-based land-cover maps from Landsat scenes.

    \b
    Start with:
      landcover classify SCENE --labels LABELS.gpkg -o map.tif
    """
