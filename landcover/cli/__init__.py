"""The command line. Heavy packages load only once a command runs, so `--help` is quick."""

from __future__ import annotations

import json
from copy import copy
from typing import Any

import click

from landcover.cli.assisting import assist
from landcover.cli.commands import COMMANDS
from landcover.errors import redact
from landcover.version import VERSION


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows click would expand even a quoted pattern, as in --with "bands/*.tif".
        return super().main(*args, **kwargs, windows_expand_args=False)

    def invoke(self, ctx: click.Context) -> Any:
        if not ctx.params["events"]:
            return self._invoke_without_secrets(ctx)
        from landcover.cli.events import emit_error, stop_when_input_closes

        stop_when_input_closes()
        try:
            return self._invoke_without_secrets(ctx)
        except click.ClickException as error:
            emit_error(error)
            ctx.exit(error.exit_code)

    def _invoke_without_secrets(self, ctx: click.Context) -> Any:
        """Run the command. click's usage errors quote what was typed, which may hold a token."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message = error.format_message()
            if redact(message) == message:
                raise
            raise click.UsageError(redact(message), error.ctx) from None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, words)
        return name, command, words


def _refuse_repeats(command: click.Command, words: list[str]) -> None:
    """Refuse two values for an option that takes one, of which click would drop the first."""
    parameters = list(map(copy, command.params))
    single_valued = [
        option
        for option in parameters
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
    ]
    for option in single_valued:
        option.multiple = True
    probe = click.Command(command.name, params=parameters)
    parser = probe.make_parser(click.Context(probe, resilient_parsing=True))
    given, _, _ = parser.parse_args(list(words))
    for option in single_valued:
        values = list(dict.fromkeys(given.get(option.name or "", ())))
        if len(values) > 1:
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
    commands=COMMANDS | {"assist": assist},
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
