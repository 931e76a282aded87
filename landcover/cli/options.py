"""Options that several commands share, declared once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from landcover.errors import LandcoverError

PATH = click.Path(path_type=Path, readable=False)

scene = click.argument("sources", metavar="SCENE...", type=PATH, nargs=-1, required=True)
object_size = click.option("--object-size", type=float, metavar="PIXELS", help="The wanted mean size of an object.")
fill_gaps = click.option("--fill-gaps", is_flag=True, default=None, help="Give SLC-off gaps a class from both sides.")
area = click.option("--area", type=PATH, metavar="FILE", help="Crop and mask to the polygons of a study area.")
bands = click.option("--bands", metavar="NAMES", help="The scene's bands in order, such as blue,green,red,nir.")
field = click.option("--field", metavar="NAME", help="The field that holds the class.")
layer = click.option("--layer", metavar="NAME", help="The layer to read, in a file with several.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")

_COMMON = (
    click.option("--config", "config_file", type=PATH, metavar="FILE.toml", help="Settings other than the defaults."),
    click.option("--set", "assignments", multiple=True, metavar="SECTION.KEY=VALUE", help="Change one setting."),
    click.option("--seed", type=int, help="Seeds every random choice.  [default: 0]"),
    click.option("--workers", type=int, help="Cores to use.  [default: all]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
    click.option("--quiet", is_flag=True, help="No progress and no summary; warnings still show."),
)


def output(metavar: str, meaning: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option("-o", "--output", type=PATH, required=True, metavar=metavar, help=meaning)


def labels(meaning: str, required: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    text = f"{meaning} A file or a folder; repeat it for more."
    return click.option("--labels", type=PATH, multiple=True, required=required, metavar="FILE", help=text)


def _overruled(settings: list[tuple[str, Any]]) -> list[str]:
    """A warning for each setting that the command line gives two values."""
    last = dict(settings)
    return [
        f"{key} is given twice, so {last[key]!r} is used, not {value!r}."
        for key, value in settings
        if value != last[key]
    ]


def common(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of every command, and call `command` with a `config` and a `terminal` in their place."""

    @functools.wraps(command)
    def run(config_file: Path | None, assignments: tuple[str, ...], as_json: bool, quiet: bool, **given: Any) -> None:
        from landcover.cli.terminal import Terminal
        from landcover.config import SHORTHANDS, load_config, parse_assignments
        from landcover.io.outputs import one_run

        if given.get("bands") is not None:
            given["bands"] = [name.strip() for name in given["bands"].split(",")]
        shorthands = {key: value for name, key in SHORTHANDS.items() if (value := given.pop(name, None)) is not None}
        try:
            config = load_config(config_file, parse_assignments(assignments) | shorthands)
            with one_run(config_file), Terminal(as_json, quiet) as terminal:
                settings = [pair for one in assignments for pair in parse_assignments([one]).items()]
                terminal.warn(_overruled([*settings, *shorthands.items()]))
                command(config=config, terminal=terminal, **given)
        except LandcoverError as error:
            raise click.ClickException(str(error)) from error

    for option in reversed(_COMMON):
        run = option(run)
    return run
