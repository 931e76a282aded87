"""The command line. Heavy packages load only once a command runs, so that `--help` answers at once."""

from __future__ import annotations

import json
from copy import copy
from typing import Any

import click

from landcover.cli.commands import COMMANDS
from landcover.version import VERSION


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def invoke(self, ctx: click.Context) -> Any:
        if not ctx.params["events"]:
            return super().invoke(ctx)
        from landcover.cli.events import emit_error, stop_when_input_closes

        stop_when_input_closes()
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            emit_error(error)
            ctx.exit(error.exit_code)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, words)
        return name, command, words


def _refuse_repeats(command: click.Command, words: list[str]) -> None:
    """Of an option that takes one value and is given two, click would drop the first without a word."""
    params = list(map(copy, command.params))
    single = [
        one for one in params if isinstance(one, click.Option) and not (one.multiple or one.is_flag)
    ]
    for option in single:
        option.multiple = True
    probe = click.Command(command.name, params=params)
    given = probe.make_parser(click.Context(probe, resilient_parsing=True)).parse_args(list(words))[
        0
    ]
    for option in single:
        if len(values := list(dict.fromkeys(given.get(option.name or "", ())))) > 1:
            raise click.UsageError(
                f"{option.opts[-1]} takes one value, but got {' and '.join(values)}. Give it once."
            )


def _describe(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from landcover.cli.events import describe

        print(json.dumps(describe(COMMANDS)))
        ctx.exit()


@click.group(
    cls=_Commands,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(VERSION, prog_name="landcover")
@click.option(
    "--describe", is_flag=True, is_eager=True, expose_value=False, hidden=True, callback=_describe
)
@click.option("--events", is_flag=True, hidden=True)
def main(events: bool) -> None:
    """Object-based land-cover maps from Landsat scenes.

    \b
    Start with:
      landcover classify SCENE --labels LABELS.gpkg -o map.tif
    """
