"""Each command's help and its arguments, which are named like its API function's keywords."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

import landcover as lc
from landcover.cli import options
from landcover.cli.options import PATH, WRITTEN
from landcover.cli.running import Command, with_common_options

if TYPE_CHECKING:
    from collections.abc import Callable

    from landcover.core.summary import Result

COMMANDS: dict[str, click.Command] = {}  # in the order of --help


def command(function: Callable[..., Any]) -> click.Command:
    """Make a command of `function`, and list it under the function's name."""
    COMMANDS[function.__name__] = click.command(cls=Command)(function)
    return COMMANDS[function.__name__]


@command
@options.scene()
@options.labels("Train on these labels.")
@click.option("--model", type=PATH, metavar="MODEL", help="Apply this saved model instead.")
@click.option(
    "--like",
    type=PATH,
    metavar="MODEL",
    help="Train with this model's objects and features, and compare.",
)
@options.output("MAP.tif", "The map. A run that trains also writes the report MAP.html.")
@options.field
@options.layer
@click.option("--save-model", type=WRITTEN, metavar="MODEL", help="Keep the trained model.")
@click.option(
    "--confidence", type=WRITTEN, metavar="FILE.tif", help="Write each pixel's confidence."
)
@click.option(
    "--probabilities",
    type=WRITTEN,
    metavar="FILE.tif",
    help="Write each pixel's probability of every class.",
)
@click.option(
    "--objects", type=WRITTEN, metavar="FILE.gpkg", help="Write the objects with their classes."
)
@click.option(
    "--suggest", type=WRITTEN, metavar="POINTS.gpkg", help="Write the points to label next."
)
@click.option("--qgis", is_flag=True, help="Write the QGIS project MAP.qgs.")
@options.fill_gaps
@options.period()
@options.seasons
@options.object_size
@options.overwrite
@with_common_options
def classify(labels: tuple[Path, ...], model: Path | None, output: Path, **given: Any) -> Result:
    """Make a land-cover map, from labels or a saved model.

    SCENE is a Landsat product, a stack, or one file for each band. Scenes of several dates are a
    series, which is cut into cloud-free seasons.
    """
    if model and click.get_current_context().params["object_size"]:
        raise click.UsageError(
            "A model keeps the object size that it was trained with. Leave out --object-size."
        )
    return lc.classify(model=model, labels=labels or None, output=output, **given)


@command
@options.scene()
@options.labels("The labels to train on.", required=True)
@options.output("MODEL", "The model to write.")
@options.field
@options.layer
@options.period()
@options.seasons
@options.object_size
@options.overwrite
@with_common_options
def train(**given: Any) -> Result:
    """Train a model on one or more scenes or tiles.

    With --seasons, the scenes are the dates of one series.
    """
    return lc.train(**given)


@command
@options.scene("INPUT...", "inputs")
@click.option(
    "--model", type=PATH, metavar="MODEL", required=True, help="The saved model to apply."
)
@options.output("FOLDER", "Where to put a map for each input, and areas.csv.", "folder")
@click.option("--mosaic", type=WRITTEN, metavar="MAP.tif", help="Also join the maps into one.")
@click.option(
    "--crs",
    metavar="CRS",
    help="The mosaic's CRS, such as EPSG:32636.  [default: that of most pixels]",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.  [default: local threads]"
)
@options.period()
@options.fill_gaps
@click.option(
    "--overwrite",
    is_flag=True,
    help="Redo every map, and replace other inputs' maps and other files.",
)
@with_common_options
def batch(**given: Any) -> Result:
    """Classify many tiles or products, on one machine or a cluster.

    INPUT is a scene, a folder of scenes or a pattern. Run it again to resume: maps that are up to
    date are skipped. For a model of seasons, the inputs are the dates of one series.
    """
    return lc.classify_many(**given)


@command
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.argument("later", type=PATH, nargs=-1)
@options.labels("Labels, to say from which class to which. They may have a date or a year.")
@options.output("CHANGE.tif", "The change map. The report CHANGE.html goes beside it.")
@options.field
@options.layer
@options.bands
@options.area
@click.option(
    "--mask",
    type=PATH,
    multiple=True,
    metavar="FILE|FOLDER",
    help="Cloud or polygons to leave out. A raster whose name has a scene's date goes with that "
    "scene. Give any other once for all dates, or once for each.",
)
@click.option("--qgis", is_flag=True, help="Write the QGIS project CHANGE.qgs.")
@options.object_size
@options.overwrite
@with_common_options
def change(
    before: Path, after: Path, later: tuple[Path, ...], labels: tuple[Path, ...], **given: Any
) -> Result:
    """Map what changed over two dates or more, and when.

    The dates are scenes, each a product, a stack or a composite, or else class maps. They are
    used in the order given. With --labels it also writes each date's map and the from-to tables.
    """
    result = lc.change([before, after, *later], labels=labels or None, **given)
    return cast("Result", result)  # since there is an output


@command
@options.class_map
@click.option(
    "--reference",
    type=PATH,
    required=True,
    metavar="FILE",
    help="Points, lines, polygons or a raster.",
)
@options.field
@options.layer
@click.option(
    "--design",
    type=click.Choice(["stratified", "random"], case_sensitive=False),
    help="Declare that the points were drawn at random: within each class of this map, or over "
    "all of it.",
)
@options.zones
@options.zone_field
@options.area
@click.option(
    "-o",
    "--output",
    type=WRITTEN,
    multiple=True,
    metavar="REPORT.html|TABLE.csv",
    help="Write a report or a table. A .gpkg gets the zones with their figures. May be repeated.",
)
@options.overwrite
@with_common_options
def assess(**given: Any) -> Result:
    """Score a map against reference data.

    Points from `landcover sample` also give area-weighted accuracy and error-adjusted areas, with
    95% intervals.
    """
    return lc.assess(**given)


@command
@options.class_map
@click.option("-n", "--count", type=int, metavar="COUNT", help="The number of points.")
@click.option(
    "--standard-error",
    type=float,
    metavar="S",
    help="Or the wanted standard error of overall accuracy, such as 0.02.",
)
@click.option(
    "--expected-accuracy",
    type=float,
    metavar="SHARE",
    help="A guess at the accuracy, for --standard-error.  [default: 0.7]",
)
@click.option(
    "--floor", type=int, metavar="COUNT", help="The fewest points of a class.  [default: up to 50]"
)
@options.output("POINTS.gpkg", "The points to label.")
@options.zones
@options.zone_field
@click.option(
    "--qgis",
    is_flag=True,
    help="Write the QGIS project POINTS.qgs, with the scene and without the map.",
)
@click.option(
    "--scene",
    type=PATH,
    multiple=True,
    metavar="SCENE",
    help="The project's scene; repeat it for band files.",
)
@options.bands
@options.area
@options.overwrite
@with_common_options
def sample(scene: tuple[Path, ...], **given: Any) -> Result:
    """Draw random points with which to validate a map.

    The sample is stratified by mapped class. Fill in the field `class` in QGIS, then run
    `landcover assess`.
    """
    from landcover.api.accuracy import draw_sample

    return draw_sample(scene=scene or None, **given)


@command
@options.class_map
@options.zones
@options.zone_field
@options.area
@click.option(
    "-o",
    "--output",
    type=WRITTEN,
    metavar="TABLE.csv",
    help="Write a row for each zone and class. A .gpkg gets the zones with their figures.",
)
@options.overwrite
@with_common_options
def areas(**given: Any) -> Result:
    """Add up the hectares of each class, in all or by district."""
    return lc.areas(**given)


@command
@options.class_map
@click.option(
    "--merge",
    multiple=True,
    metavar="NAME=CLASS,CLASS",
    help="Join classes under a name. May be repeated.",
)
@click.option(
    "--min-area", type=float, metavar="HECTARES", help="Join smaller patches to their neighbours."
)
@click.option(
    "--spare", multiple=True, metavar="CLASS,CLASS", help="Classes that keep their small patches."
)
@options.area
@options.output("OUT.tif|.gpkg", "The map, or a polygon for each of its patches.")
@options.overwrite
@with_common_options
def refine(output: Path, **given: Any) -> Result:
    """Merge a map's classes, and apply a minimum mapping unit.

    A class is given by its name or code. The legend of --config renames and recolours classes.
    """
    return lc.refine(output=output, **given)


@command
@options.scene()
@options.output("OBJECTS.tif|.gpkg", "A raster of object ids, or their outlines.")
@options.object_size
@options.overwrite
@with_common_options
def segment(output: Path, **given: Any) -> Result:
    """Cut a scene into objects."""
    return lc.segment(output=output, **given)


@command
@options.scene()
@options.labels("Add the columns class and group.")
@options.output("TABLE.csv|.parquet|.gpkg", "One row for each object.")
@options.field
@options.layer
@options.object_size
@options.overwrite
@with_common_options
def features(labels: tuple[Path, ...], output: Path, **given: Any) -> Result:
    """Measure the 70 features of a scene's objects."""
    return lc.measure(labels=labels or None, output=output, **given)


@command
@click.argument("table", type=PATH)
@options.target
@click.option(
    "--test", type=PATH, metavar="TABLE", help="Score on this table, in place of outer folds."
)
@with_common_options
def select(**given: Any) -> Result:
    """Choose the best features of a CSV, workbook or Parquet table.

    Rows that share a value in a column named `group` stay on one side of every fold.
    """
    return lc.select(**given)


@command
@click.argument("tables", nargs=-1, required=True, type=PATH, metavar="TABLE...")
@options.target
@click.option(
    "--positive",
    multiple=True,
    metavar="CLASS",
    help="The class to detect; repeat it if the tables spell it differently.  "
    "[default: the rarer of two, or each of many in turn]",
)
@options.output("FOLDER", "Where the scores and the report go. Give the same folder to resume.")
@options.overwrite
@with_common_options
def compare(**given: Any) -> Result:
    """Find which way of balancing classes suits your tables.

    Scores 15 methods with 5 classifiers on repeated folds of tables. Narrow it with, for example,
    --set compare.methods=none,smote,kmfos or --set compare.classifiers=svm.
    """
    try:
        return lc.compare(**given)
    except KeyboardInterrupt:
        click.echo("Stopped. Run the same command again to resume.", err=True)
        raise


@command
@click.option(
    "--area", type=PATH, required=True, metavar="FILE", help="The polygons of the study area."
)
@options.period(required=True)
@click.option(
    "--collection",
    default="landsat",
    metavar="NAME",
    help="landsat, sentinel2 or hls; or with --api, any collection's id.  [default: landsat]",
)
@click.option(
    "--api",
    type=click.UNPROCESSED,  # plain text would lose the key that a service may need
    metavar="URL",
    help="The STAC API to ask.  [default: Microsoft's Planetary Computer]",
)
@click.option(
    "--max-cloud",
    type=float,
    metavar="PERCENT",
    help="Leave out scenes with more cloud than this.  [default: keep all]",
)
@options.output("ITEMS.json", "The STAC items of the scenes.")
@options.overwrite
@with_common_options
def search(**given: Any) -> Result:
    """Find the scenes of a place and a period.

    It asks a STAC API, and fetches no pixels. Give ITEMS.json to `landcover composite` or
    `landcover classify`.
    """
    return lc.search(**given)


@command
@click.argument("dates", metavar="DATES...", type=PATH, nargs=-1, required=True)
@options.period()
@options.seasons
@options.bands
@options.area
@options.mask
@options.output("STACK.tif", "The stack. Its number of clear views goes to STACK_views.tif.")
@options.overwrite
@with_common_options
def composite(output: Path, **given: Any) -> Result:
    """Make one cloud-free stack from many dates.

    DATES are files, products, a folder, STAC items, a netCDF cube, or a stack with dates in its
    band names. Every command takes the stack.
    """
    return lc.composite(output=output, **given)


@command
@options.scene()
@options.output("FOLDER", "Where to put the stack, the label layer and the project.", "folder")
@options.overwrite
@with_common_options
def prepare(**given: Any) -> Result:
    """Set a scene up for drawing labels in QGIS.

    SCENE is a Landsat product, a stack, or one file for each band. Labels already in FOLDER are
    always kept.
    """
    return lc.prepare(**given)


@command
@options.scene("SCENE...|MODEL")
@with_common_options
def info(**given: Any) -> Result:
    """Describe a scene or a model."""
    return lc.info(**given)
