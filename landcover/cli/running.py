"""How every command is run: read its settings, call it, and show its result or its error."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from landcover.cli import options
from landcover.errors import LandcoverError, redact, spell

if TYPE_CHECKING:
    from landcover.core.summary import Result


class Failure(click.ClickException):
    """An error whose message keeps the options that it names until it is shown."""

    def format_message(self) -> str:
        return spell(self.message)


class _Text(click.types.StringParamType):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return redact(super().convert(value, param, ctx))


class Command(click.Command):
    """A command whose options for plain text drop the token of an address given there by mistake.

    Such text is split at "=" or ",", after which a message could not tell that it shows a token.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for parameter in self.params:
            if parameter.type is click.STRING:
                parameter.type = _Text()


def with_common_options(command: Callable[..., Result]) -> Callable[..., None]:
    """Add the options of every command, and call `command` with the `config` that they make."""

    @functools.wraps(command)
    def run(
        config_file: Path | None,
        assignments: tuple[str, ...],
        as_json: bool,
        quiet: bool,
        **given: Any,
    ) -> None:
        from landcover.api.inputs import optional_path
        from landcover.cli.events import Events
        from landcover.cli.terminal import Terminal
        from landcover.config import SHORTHANDS, load_config, parse_assignments, shorthand_settings
        from landcover.io.outputs import one_run

        shorthands = shorthand_settings(given)
        keywords = {name: value for name, value in given.items() if name not in SHORTHANDS}
        wants_events = click.get_current_context().find_root().params.get("events")
        display = Events if wants_events else Terminal
        try:
            config_file = optional_path(config_file)
            config = load_config(config_file, parse_assignments(assignments) | shorthands)
            with one_run(config_file), display(as_json, quiet) as terminal:
                settings = [
                    pair for text in assignments for pair in parse_assignments([text]).items()
                ]
                terminal.warn(_overruled([*settings, *shorthands.items()]))
                result = command(config=config, **keywords)
                terminal.show(result)
        except LandcoverError as error:
            raise Failure(error.message) from error
        if failure := result.failure():
            raise Failure(failure)

    return options.combine(*options.COMMON)(run)


def _overruled(settings: list[tuple[str, Any]]) -> list[str]:
    """Word a warning for each setting that the command line gives two values."""
    last = dict(settings)
    return [
        f"{key} is given twice, so {last[key]!r} is used, not {value!r}."
        for key, value in settings
        if value != last[key]
    ]
