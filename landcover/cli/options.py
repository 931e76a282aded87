"""The options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _PathOrAddress(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Leave an address as text, since a Path would fold its slashes."""
        if re.match(r"\w{2,}://|/vsi", str(value)):
            return value
        return super().convert(value, param, ctx)


PATH = _PathOrAddress(path_type=Path, readable=False)
# The path of an output, which the plugin's dialogs ask for in another way.
WRITTEN = click.Path(path_type=Path, readable=False)

object_size = click.option(
    "--object-size", type=float, metavar="PIXELS", help="The wanted mean size of an object."
)
fill_gaps = click.option(
    "--fill-gaps", is_flag=True, default=None, help="Give SLC-off gaps a class from both sides."
)
area = click.option(
    "--area", type=PATH, metavar="FILE", help="Crop and mask to the polygons of a study area."
)
mask = click.option(
    "--mask",
    type=PATH,
    multiple=True,
    metavar="FILE|FOLDER",
    help="Leave out polygons, or the cloud that a raster marks; repeat it for more. A raster "
    "whose name has a scene's date goes with that scene.",
)
bands = click.option(
    "--bands", metavar="NAMES", help="The scene's bands in order, such as blue,green,red,nir."
)
field = click.option("--field", metavar="NAME", help="The field that holds the class.")
layer = click.option("--layer", metavar="NAME", help="The layer to read, in a file with several.")
target = click.option(
    "--target", required=True, metavar="COLUMN", help="The column that holds the class."
)
seasons = click.option(
    "--seasons",
    type=int,
    metavar="N",
    help="Cut the period into N parts, and make each one cloud-free date.",
)
zones = click.option(
    "--zones",
    type=PATH,
    metavar="FILE",
    help="The polygons of districts, to treat each separately.",
)
zone_field = click.option("--zone-field", metavar="NAME", help="The field that names the zones.")
class_map = click.argument("map", metavar="MAP.tif", type=PATH)
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")


def _named_files(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    files: dict[str, str] = {}
    for pair in pairs:
        name, _equals, file = pair.partition("=")
        if not file:
            raise click.BadParameter(
                f"{name!r} is not NAME=FILE. Give it as, for example, elevation=dem.tif."
            )
        if name.strip() in files:
            raise click.BadParameter(f"Two layers are called {name}. Give each a name of its own.")
        files[name.strip()] = file.strip()
    return files


# The options of every command that reads a scene. Each has a keyword of the same name in
# `api.call.SceneOptions`.
_SCENE = (
    bands,
    area,
    mask,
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
        help="Add a layer, such as elevation=dem.tif, or a folder of its tiles; repeat it for "
        "more.",
    ),
)
COMMON = (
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


def scene(metavar: str = "SCENE...", keyword: str = "scene") -> Decorator:
    """Add the argument for a scene, and the options that say how to read it."""
    return combine(
        click.argument(keyword, metavar=metavar, type=PATH, nargs=-1, required=True), *_SCENE
    )


def output(metavar: str, meaning: str, keyword: str = "output") -> Decorator:
    """Add the required option -o, with `meaning` as its help. The command gets it as `keyword`."""
    return click.option(
        "-o", "--output", keyword, type=WRITTEN, required=True, metavar=metavar, help=meaning
    )


def period(required: bool = False) -> Decorator:
    """Add the options --from and --to, which `Period.parse` reads."""
    return combine(
        click.option(
            "--from",
            "from_",
            required=required,
            metavar="DAY",
            help="The first day, month or year, such as 2012-06-01, 2012-06 or 2012.",
        ),
        click.option("--to", required=required, metavar="DAY", help="The last day, month or year."),
    )


def labels(meaning: str, required: bool = False) -> Decorator:
    """Add the option --labels, whose help begins with `meaning`."""
    text = f"{meaning} A file or a folder; repeat it for more."
    return click.option(
        "--labels", type=PATH, multiple=True, required=required, metavar="FILE", help=text
    )


def combine(*decorators: Decorator) -> Decorator:
    """Make one decorator that acts like these, written one above the other."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate
