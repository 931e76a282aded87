"""What the commands share: their options, and the way that each is run and shown."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from landcover.errors import LandcoverError, spell

if TYPE_CHECKING:
    from landcover.core.summary import Result

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _PathOrAddress(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """An address stays text, since a Path would fold its slashes."""
        return (
            value if re.match(r"\w{2,}://|/vsi", str(value)) else super().convert(value, param, ctx)
        )


PATH = _PathOrAddress(path_type=Path, readable=False)
WRITTEN = click.Path(
    path_type=Path, readable=False
)  # of an output, which a dialog asks for in another way

object_size = click.option(
    "--object-size", type=float, metavar="PIXELS", help="The wanted mean size of an object."
)
fill_gaps = click.option(
    "--fill-gaps", is_flag=True, default=None, help="Give SLC-off gaps a class from both sides."
)
area = click.option(
    "--area", type=PATH, metavar="FILE", help="Crop and mask to the polygons of a study area."
)
bands = click.option(
    "--bands", metavar="NAMES", help="The scene's bands in order, such as blue,green,red,nir."
)
field = click.option("--field", metavar="NAME", help="The field that holds the class.")
layer = click.option("--layer", metavar="NAME", help="The layer to read, in a file with several.")
target = click.option(
    "--target", required=True, metavar="COLUMN", help="The column that holds the class."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")


def _named_files(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    files: dict[str, str] = {}
    for name, _equals, file in (pair.partition("=") for pair in pairs):
        if not file:
            raise click.BadParameter(
                f"{name!r} is not NAME=FILE. Give it as, for example, elevation=dem.tif."
            )
        if name.strip() in files:
            raise click.BadParameter(f"Two layers are called {name}. Give each a name of its own.")
        files[name.strip()] = file.strip()
    return files


# Of every command that reads a scene. Each has a keyword of the same name in `api.call.SceneOptions`.
_SCENE = (
    bands,
    area,
    click.option(
        "--mask",
        type=PATH,
        metavar="FILE",
        help="Leave out polygons, or the cloud that a raster marks.",
    ),
    click.option(
        "--fill-from",
        type=PATH,
        multiple=True,
        metavar="SCENE",
        help="Fill stripes and cloud from another date; repeat it for more.",
    ),
    click.option(
        "--with",
        "with_",
        type=PATH,
        multiple=True,
        metavar="SCENE",
        help="Add another date; repeat it for more.",
    ),
    click.option(
        "--extra",
        multiple=True,
        metavar="NAME=FILE",
        callback=_named_files,
        help="Add a layer, such as elevation=dem.tif; repeat it for more.",
    ),
)
_COMMON = (
    click.option(
        "--config",
        "config_file",
        type=PATH,
        metavar="FILE.toml",
        help="Settings other than the defaults.",
    ),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="SECTION.KEY=VALUE",
        help="Change one setting.",
    ),
    click.option("--seed", type=int, help="Seeds every random choice.  [default: 0]"),
    click.option("--workers", type=int, help="Cores to use.  [default: all]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
    click.option("--quiet", is_flag=True, help="No progress and no summary; warnings still show."),
)


class Failure(click.ClickException):
    """Its message keeps the options that it names until it is shown."""

    def format_message(self) -> str:
        return spell(self.message)


def scene(metavar: str = "SCENE...", keyword: str = "scene") -> Decorator:
    """The scene, and the options that say how to read it."""
    return _all(
        click.argument(keyword, metavar=metavar, type=PATH, nargs=-1, required=True), *_SCENE
    )


def output(metavar: str, meaning: str, keyword: str = "output") -> Decorator:
    return click.option(
        "-o", "--output", keyword, type=WRITTEN, required=True, metavar=metavar, help=meaning
    )


def labels(meaning: str, required: bool = False) -> Decorator:
    text = f"{meaning} A file or a folder; repeat it for more."
    return click.option(
        "--labels", type=PATH, multiple=True, required=required, metavar="FILE", help=text
    )


def _all(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(
        lambda inner, decorate: decorate(inner), reversed(decorators), function
    )


def _overruled(settings: list[tuple[str, Any]]) -> list[str]:
    """A warning for each setting that the command line gives two values."""
    last = dict(settings)
    return [
        f"{key} is given twice, so {last[key]!r} is used, not {value!r}."
        for key, value in settings
        if value != last[key]
    ]


def common(command: Callable[..., Result]) -> Callable[..., None]:
    """Add the options of every command, call `command` with the `config` that they make, and show its result."""

    @functools.wraps(command)
    def run(
        config_file: Path | None,
        assignments: tuple[str, ...],
        as_json: bool,
        quiet: bool,
        **given: Any,
    ) -> None:
        from landcover.api.call import optional_path
        from landcover.cli.events import Events
        from landcover.cli.terminal import Terminal
        from landcover.config import SHORTHANDS, load_config, parse_assignments
        from landcover.io.outputs import one_run

        if given.get("bands") is not None:
            given["bands"] = [name.strip() for name in given["bands"].split(",")]
        shorthands = {
            key: value
            for name, key in SHORTHANDS.items()
            if (value := given.pop(name, None)) is not None
        }
        display = (
            Events if click.get_current_context().find_root().params.get("events") else Terminal
        )
        try:
            config_file = optional_path(config_file)
            config = load_config(config_file, parse_assignments(assignments) | shorthands)
            with one_run(config_file), display(as_json, quiet) as terminal:
                settings = [
                    pair for one in assignments for pair in parse_assignments([one]).items()
                ]
                terminal.warn(_overruled([*settings, *shorthands.items()]))
                result = command(config=config, **given)
                terminal.show(result)
        except LandcoverError as error:
            raise Failure(error.message) from error
        if failure := result.failure():
            raise Failure(failure)

    return _all(*_COMMON)(run)
