"""The options that several commands share."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    pass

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
        multiple=True,
        metavar="FILE|FOLDER",
        help="Leave out polygons, or the cloud that a raster marks; repeat it for more. A raster "
        "whose name has a scene's date goes with that scene.",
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
        help="Add a layer, such as elevation=dem.tif, or a folder of its tiles; repeat it for more.",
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
    """The scene, and the options that say how to read it."""
    return combine(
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


def combine(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(
        lambda inner, decorate: decorate(inner), reversed(decorators), function
    )
